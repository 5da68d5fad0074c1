"""The DC paper's experiments on generated pairs: figures 2 to 6 (sections 5.1 to 5.5)."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import dcor
import numpy as np
import pandas as pd
from generated_pairs import Model, Values, mapped, referenced
from results import curves, options, panels, publish
from small_baselines import dr

from tscm.search.dc import crosstab, dependences

ROWS = [200, 300, 500, 1000, 2000, 4000]


def tables(pairs: list[Values]) -> np.ndarray:
    size = 1 + max(values.max() for pair in pairs for values in pair)
    return np.array([np.pad(t, [(0, size - n) for n in t.shape]) for t in (crosstab(*p) for p in pairs)])


def dc(pairs: list[Values]) -> np.ndarray:
    """D(Y -> X) - D(X -> Y) for each pair: positive where DC is right."""
    return np.diff(dependences(tables(pairs)))[:, 0]


METHODS = {"DC": dc, "DR": lambda pairs: np.array([dr(*pair) for pair in pairs])}
NOISES = {
    f"noise {n[0]} to {n[-1]}": partial(mapped, n) for n in [range(2), *(range(-k, k + 1) for k in (1, 2, 3))]
}
DOMAINS = {f"{size} by {size}": partial(referenced, size) for size in (12, 15, 18, 20)}
TWO_DOMAINS = {name: DOMAINS[name] for name in ("15 by 15", "20 by 20")}


def draw(model: Model, rows: int, count: int, seed: int) -> list[Values]:
    return [model(np.random.default_rng([seed, index]), rows) for index in range(count)]


def accuracy(method: Callable, pairs: list[Values]) -> float:
    return (np.sign(method(pairs)).mean() + 1) / 2  # a tie is a coin toss


def seconds(method: Callable, pairs: list) -> float:
    method(pairs[:1])  # compiles
    start = time.process_time()
    method(pairs)
    return time.process_time() - start


def by_rows(
    out: Path, name: str, models: dict, measure: Callable, count: int, seed: int, **axis: object
) -> None:
    figure, grid = panels(1, len(models), sharey=True)
    found = {}
    for axes, (title, model) in zip(grid, models.items(), strict=True):
        samples = (draw(model, rows, count, seed) for rows in ROWS)
        values = [{key: measure(method, pairs) for key, method in METHODS.items()} for pairs in samples]
        found[title] = pd.DataFrame(values, pd.Index(ROWS, name="rows"))
        curves(axes, found[title], title=title)
    grid[0].set(**axis)
    publish(out, name, pd.concat(found, axis=1), figure)


def thresholds(out: Path, count: int, seed: int) -> None:
    figure, grid = panels(1, 2, sharey=True)
    found = {}
    for axes, (title, model) in zip(grid, TWO_DOMAINS.items(), strict=True):
        gaps, epsilons = dc(draw(model, 4000, count, seed)), pd.Index([0, 0.01, 0.05, 0.1], name="epsilon")
        shares = [[np.mean(gaps > e), np.mean(gaps < -e), np.mean(abs(gaps) <= e)] for e in epsilons]
        found[title] = pd.DataFrame(shares, epsilons, ["right", "wrong", "undecided"])
        found[title].plot.bar(ax=axes, title=title, rot=0, legend=False, ylabel="share of models")
    publish(out, "dc-epsilon", pd.concat(found, axis=1), figure)


def decision_rates(out: Path, count: int, seed: int) -> None:
    rates = pd.Index(np.arange(1, 11) / 10, name="decision rate")
    found = pd.DataFrame(index=rates)
    for title, model in TWO_DOMAINS.items():
        gaps = dc(draw(model, 5000, count, seed))
        right = gaps[np.argsort(-abs(gaps))] > 0
        found[title] = [right[: int(np.ceil(rate * count))].mean() for rate in rates]
    figure, (axes,) = panels(1, 1, width=4)
    curves(axes, found, ylabel="right decisions", ylim=(0.5, 1.02))
    publish(out, "dc-decision-rate", found, figure)


def beside_dcor(out: Path, seed: int) -> None:
    def loop(counts: np.ndarray) -> list[list[float]]:
        def one(table: np.ndarray) -> float:
            table = table[table.any(axis=1)]
            totals = table.sum(axis=1, keepdims=True)
            return dcor.distance_correlation(totals / totals.sum(), table / totals)

        return [[one(table), one(table.T)] for table in counts]

    counts = tables(draw(DOMAINS["20 by 20"], 4000, 1000, seed))
    found = {
        "CPU seconds, kernel": seconds(dependences, counts),
        "CPU seconds, loop over dcor": seconds(loop, counts),
        "largest difference, millionths": 1e6 * np.abs(dependences(counts) - loop(counts)).max(),
    }
    publish(out, "dc-dcor", pd.Series(found).to_frame("1,000 pairs"))


if __name__ == "__main__":
    parser = options(__doc__)
    parser.add_argument("--models", type=int, default=500, help="for each setting; the paper has 500")
    args = parser.parse_args()
    out, count, seed = args.out, args.models, args.seed
    beside_dcor(out, seed)
    thresholds(out, count, seed)
    decision_rates(out, count, seed)
    by_rows(out, "dc-time", TWO_DOMAINS, seconds, 100, seed, ylabel="CPU seconds, 100 pairs", yscale="log")
    for name, models in {"dc-reference": DOMAINS, "dc-additive": NOISES}.items():
        by_rows(out, name, models, accuracy, count, seed, ylabel="accuracy", ylim=(0, 1.03))
