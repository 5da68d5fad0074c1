"""Tables whose rows depend on one another.

    python benchmarks/series.py lagged,null,undeclared,scoring --methods tscm,pcmci+ --seeds 0:10

lagged      F1 over (cause, effect, lag) on six mixed series of 1,000 steps, with lags of 0 to 2. A column's
            own past is not counted
null        edges between five unrelated series, with the time declared
undeclared  edges between five unrelated columns of each kind, with nothing declared
scoring     seconds to score a million steps of a written model, and by hand

PCMCI+ needs the package tigramite.
"""

import argparse
import time
import timeit
import warnings

import numpy as np
import pandas as pd

import tscm

SHAPES = [
    np.tanh,
    lambda x: np.abs(x).clip(max=2) - 0.8,
    lambda x: np.sin(1.5 * x),
    lambda x: (x > 0.3) - 0.4,
    lambda x: x.clip(-3, 3) / 2,
]
CELLS = {
    "continuous": lambda x: x,
    "discrete": lambda x: (4 * x).astype(int),
    "categorical": lambda x: np.array(list("bca"))[x.astype(int) + 1],
}
NAMES, WARM_UP = list("abcde"), 100


def lagged_table(seed, steps=1000, columns=6, edges=7):
    """A table, its types, and its edges as (cause, effect, lag)."""
    rng = np.random.default_rng(seed)
    kinds = rng.permutation((["continuous"] * 3 + ["discrete"] + ["categorical"] * 2) * (columns // 6))
    names = [f"x{i}" for i in rng.permutation(columns)]
    links = [(a, b, lag) for a, b, lag in np.ndindex(columns, columns, 3) if a != b and (lag or a < b)]
    effects = {
        links[i]: (SHAPES[rng.integers(5)], rng.uniform(0.7, 1.3) * rng.choice([-1, 1]))
        for i in rng.choice(len(links), edges, replace=False)
    }
    memory, x = rng.uniform(0.2, 0.8, columns), np.zeros((steps + WARM_UP, columns))
    for t in range(2, len(x)):
        for b, kind in enumerate(kinds):
            causes = [weight * f(x[t - lag, a]) for (a, to, lag), (f, weight) in effects.items() if to == b]
            mean = memory[b] * x[t - 1, b] + sum(causes)
            if kind == "categorical":
                x[t, b] = np.argmax(1.5 * mean * np.array([-1, 0, 1]) + rng.gumbel(size=3)) - 1
            else:
                value = mean + rng.laplace(0, 0.5)
                x[t, b] = np.round(4 * value) / 4 if kind == "discrete" else value
    types = dict(zip(names, map(str, kinds), strict=True))
    frame = pd.DataFrame({name: CELLS[types[name]](x[WARM_UP:, i]) for i, name in enumerate(names)})
    return frame.sort_index(axis=1), types, {(names[a], names[b], lag) for a, b, lag in effects}


def autoregressions(seed, memory, steps=500):
    shocks, x = np.random.default_rng(seed).normal(size=(steps, 5)), np.zeros((steps, 5))
    for t in range(1, steps):
        x[t] = memory * x[t - 1] + shocks[t]
    return pd.DataFrame(x, columns=NAMES)


def seasonal(seed, steps=500):
    """Unrelated noise around trends and a weekly pattern."""
    rng, t = np.random.default_rng(seed), np.arange(steps)
    trends = np.outer(t / steps, rng.normal(0, 4, 5)) + np.outer(np.sin(4 * t / steps), rng.normal(size=5))
    return autoregressions(seed, 0.3, steps) + trends + rng.normal(size=(7, 5))[t % 7]


def panel(seed, patients, visits):
    rng = np.random.default_rng(seed)
    patient = np.arange(patients).repeat(visits)
    values = rng.normal(0, 1.5, (patients, 5))[patient] + rng.normal(size=(len(patient), 5))
    return pd.DataFrame(values, columns=NAMES).assign(patient=patient)


def with_tscm(frame, types):
    edges = tscm.discover(frame.assign(step=range(len(frame))), types, time="step", lags=2).edges
    return {(e.cause, e.effect, e.lag): 1.0 for e in edges.itertuples() if e.cause != e.effect}


def with_pcmci(frame, types):
    """PCMCI+, with its regression test for mixed data. An unoriented edge counts half each way."""
    from tigramite.data_processing import DataFrame
    from tigramite.independence_tests.regressionCI import RegressionCI
    from tigramite.pcmci import PCMCI

    names, is_level = list(frame), [types[name] == "categorical" for name in frame]
    columns = [pd.factorize(frame[x])[0] if own else frame[x] for x, own in zip(names, is_level, strict=True)]
    kinds = np.tile(np.array(is_level, int), (len(frame), 1))
    with warnings.catch_warnings(action="ignore"):
        data = DataFrame(np.array(columns, float).T, data_type=kinds)
        graph = PCMCI(data, RegressionCI()).run_pcmciplus(tau_max=2, pc_alpha=0.01)["graph"]
    weights = {"-->": 1.0, "o-o": 0.5, "x-x": 0.5}
    marks = np.ndenumerate(graph)
    return {(names[a], names[b], lag): weights[x] for (a, b, lag), x in marks if a != b and x in weights}


METHODS = {"tscm": with_tscm, "pcmci+": with_pcmci}


def lagged(method, seeds):
    scores = []
    for frame, types, truth in map(lagged_table, seeds):
        found = method(frame, types)
        scores.append(2 * sum(found.get(edge, 0) for edge in truth) / (sum(found.values()) + len(truth)))
    return {"F1": np.mean(scores)}


def null(method, seeds):
    types = dict.fromkeys(NAMES, "continuous")
    kinds = {
        "walks and AR(0.9)": lambda seed: autoregressions(seed, (1.0, 0.9)[seed % 2]),
        "seasonal": seasonal,
    }
    return {
        kind: np.mean([sum(method(make(s), types).values()) for s in seeds]) for kind, make in kinds.items()
    }


def undeclared(_, seeds):
    kinds = {
        "walks": lambda seed: autoregressions(seed, 1.0),
        "AR(0.9)": lambda seed: autoregressions(seed, 0.9),
        "50 patients x 10": lambda seed: panel(seed, 50, 10),
        "200 patients x 3": lambda seed: panel(seed, 200, 3),
    }
    return {kind: np.mean([len(tscm.discover(make(s)).edges) for s in seeds]) for kind, make in kinds.items()}


def scoring(_, seeds):
    import jax
    import numpyro.distributions as dist

    x, y = tscm.Linear({"x[t-1]": 0.8}), tscm.Linear({"y[t-1]": 0.5, "x": 1.0})
    model = tscm.DynamicTSCM({"x": tscm.Continuous(x), "y": tscm.Continuous(y)})
    arrays = model.draw(jax.random.key(seeds[0]), 1_000_000)

    def by_hand(arrays):
        x, y = arrays["x"], arrays["y"]
        return dist.Normal(0.8 * x[:-1]).log_prob(x[1:]) + dist.Normal(0.5 * y[:-1] + x[1:]).log_prob(y[1:])

    def microseconds(score):
        return 1e6 * min(timeit.repeat(lambda: score(arrays).block_until_ready(), number=1, repeat=200))

    return {"model, µs": microseconds(jax.jit(model.log_prob)), "by hand, µs": microseconds(jax.jit(by_hand))}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tasks", nargs="?", default="lagged,null,undeclared,scoring")
    parser.add_argument("--methods", default="tscm", help=f"comma separated, of: {', '.join(METHODS)}")
    parser.add_argument("--seeds", default="0:10")
    options = parser.parse_args()
    tasks = {task.__name__: task for task in (lagged, null, undeclared, scoring)}
    for task in options.tasks.split(","):
        for method in options.methods.split(",") if task in ("lagged", "null") else ["tscm"]:
            wall, cpu = time.perf_counter(), time.process_time()
            figures = tasks[task](METHODS[method], range(*map(int, options.seeds.split(":"))))
            text = "  ".join(f"{name} {value:.2f}" for name, value in figures.items())
            spent = f"{time.perf_counter() - wall:.1f} s, {time.process_time() - cpu:.1f} s of CPU"
            print(f"{task:11}{method:7}{text}  ({spent})", flush=True)
