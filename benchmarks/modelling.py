"""Speed and memory of the model layer, each beside what a user would otherwise write.

    python benchmarks/modelling.py [regions] [gradient] [kde] [memory] [gcm] [--sizes 4 16 64 256 1024]

With no part named, it runs `regions`, `kde` and `memory`. `memory` needs Linux and `gcm` needs DoWhy.
The version written by hand takes minutes to compile for `gradient`, and at 1,024 regions.
"""

import argparse
import multiprocessing
import re
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer.util import log_density
from scipy import stats

import tscm

clock = time.perf_counter


def first_and_later(*calls, repeats=9):
    """Seconds for the first call of each function, and the median of later ones, taken in turns."""
    seconds = np.empty((repeats + 1, len(calls)))
    for turn, index in np.ndindex(seconds.shape):
        start = clock()
        jax.block_until_ready(calls[index]())
        seconds[turn, index] = clock() - start
    return seconds[0], np.median(seconds[1:], axis=0)


def against_numpyro(regions, wrap, rows=200_000, children=10):
    """Each child has a full tree of linear leaves on the three variables before it."""
    rng = np.random.default_rng(0)
    names = [f"v{index}" for index in range(children + 3)]
    data = {name: jnp.asarray(rng.normal(size=rows), float) for name in names}
    weights = rng.normal(size=(children, regions, 4)).astype("f")
    asked, cuts = rng.integers(3, size=(children, regions)), rng.normal(size=(children, regions))

    def grow(child, fork, leaf, start=0, stop=regions):
        if stop - start == 1:
            return leaf(names[child : child + 3], (child, start))
        middle = (start + stop) // 2
        sides = grow(child, fork, leaf, start, middle), grow(child, fork, leaf, middle, stop)
        return fork(names[child + asked[child, middle]], cuts[child, middle].item(), *sides)

    def by_hand(weights, data):
        def fork(parent, cut, left, right):
            return jnp.where(data[parent] <= cut, left, right)

        def leaf(parents, at):
            return weights[*at, 3] + sum(weights[*at, j] * data[parent] for j, parent in enumerate(parents))

        for name, mean in zip(names, [0.0] * 3 + [grow(c, fork, leaf) for c in range(children)], strict=True):
            numpyro.sample(name, dist.Normal(mean), obs=data[name])

    def linear(parents, at):
        return tscm.Linear(dict(zip(parents, weights[at], strict=False)), weights[*at, 3])

    means = [0.0] * 3 + [grow(child, tscm.Split, linear) for child in range(children)]
    model = tscm.TSCM(dict(zip(names, map(tscm.Continuous, means), strict=True)))
    theirs = jax.jit(wrap(lambda weights, data: log_density(by_hand, (weights, data), {}, {})[0]))
    ours = jax.jit(wrap(lambda model, data: model.log_prob(data).sum()))
    first, later = first_and_later(lambda: theirs(weights, data), lambda: ours(model, data))
    values = (jax.tree.leaves(result)[0] for result in (theirs(weights, data), ours(model, data)))
    np.testing.assert_allclose(*values, rtol=1e-3)
    print(
        f"{regions:5} regions: first call {first[1]:.2f} s ({first[0] / first[1]:.1f} times as fast), "
        f"later calls {later[1] * 1e3:.1f} ms ({later[0] / later[1]:.2f} times)"
    )


def regions(sizes):
    for size in sizes or (4, 16, 64, 256):
        against_numpyro(size, lambda function: function)


def gradient(sizes):
    for size in sizes or (64,):
        against_numpyro(size, jax.value_and_grad)


def kde(_):
    points, queries = np.random.default_rng(0).gamma(3.0, size=(2, 10_000)).astype("f")
    queries = queries.clip(points.min(), points.max())
    ours, theirs = tscm.KDE(points), jax.scipy.stats.gaussian_kde(points)
    tabulated, direct = jax.jit(tscm.KDE.log_prob), jax.jit(lambda kde, x: kde.logpdf(x))
    calls = lambda: direct(theirs, queries), lambda: tabulated(ours, queries), lambda: tscm.KDE(points)
    later = first_and_later(*calls, repeats=5)[1]
    error = np.abs(tabulated(ours, queries) - stats.gaussian_kde(points).logpdf(queries)).max()
    print(
        f"log_prob {later[1] * 1e3:.2f} ms ({later[0] / later[1]:.0f} times as fast as gaussian_kde), "
        f"after {later[2] * 1e3:.1f} ms to build; largest error {error:.1g} nats"
    )


def memory(_):
    for call in ("sample", "draw"):
        process = multiprocessing.get_context("spawn").Process(target=peak_memory, args=(call,))
        process.start()
        process.join()


def peak_memory(call, rows=10_000_000):
    def gigabytes(field="VmHWM"):
        return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e9

    model = tscm.random_model(10, 10, leaves="linear")
    model.log_prob(model.sample(10))
    before, start = gigabytes("VmRSS"), clock()
    data = (
        model.sample(rows) if call == "sample" else jax.block_until_ready(model.draw(jax.random.key(0), rows))
    )
    held = sum(data[name].nbytes for name in model.names) / 1e9
    print(f"{call}: {clock() - start:.1f} s, {gigabytes() - before - held:.2f} GB beyond its output")
    start = clock()
    held += jax.block_until_ready(model.log_prob(data)).nbytes / 1e9
    print(f"then log_prob: {clock() - start:.1f} s, {gigabytes() - before - held:.2f} GB beyond both")


def gcm(_):
    from dowhy import gcm

    gcm.config.disable_progress_bars()
    truth = tscm.random_model(10, 10, seed=0)
    table = truth.sample(1000)
    table = table.astype({name: str for name, kind in truth.types.items() if kind == "categorical"})
    peer = gcm.StructuralCausalModel(truth.graph)

    def assign_and_fit():
        gcm.auto.assign_causal_mechanisms(peer, table, override_models=True)
        gcm.fit(peer, table)

    fitting = first_and_later(assign_and_fit, lambda: tscm.fit(table, truth.graph), repeats=1)[1]
    model = tscm.fit(table, truth.graph)
    sampling = first_and_later(
        lambda: gcm.draw_samples(peer, 100_000), lambda: model.sample(100_000), repeats=3
    )[1]
    for what, (theirs, ours) in [("fitting 1,000 rows", fitting), ("sampling 100,000 rows", sampling)]:
        print(f"{what}: {ours:.3f} s, against {theirs:.2f} s ({theirs / ours:.0f} times as fast)")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (regions, gradient, kde, memory, gcm)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["regions", "kde", "memory"], help=", ".join(parts))
    parser.add_argument("--sizes", type=int, nargs="+", help="numbers of regions")
    arguments = parser.parse_args()
    for name in arguments.parts:
        print(f"{name}:", flush=True)
        parts[name](arguments.sizes)
