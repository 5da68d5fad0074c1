"""Generators of pairs in which x causes y. Each is called with a random generator and a number of rows."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from numpy.random import Generator

Values = tuple[np.ndarray, np.ndarray]
Model = Callable[[Generator, int], Values]


def standard(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() or 1)


def curve(rng: Generator, *inputs: np.ndarray, bend: float = 1.0) -> np.ndarray:
    """A random smooth function: a draw from a Gaussian process, by random features."""
    angles = np.column_stack(inputs) @ rng.normal(0, bend, (len(inputs), 30)) + rng.uniform(0, 2 * np.pi, 30)
    return standard(np.cos(angles) @ rng.normal(size=30))


def rising(rng: Generator, values: np.ndarray) -> np.ndarray:
    grid = np.linspace(values.min(), values.max(), 200)
    return standard(np.interp(values, grid, np.exp(rng.uniform(0.2, 1) * curve(rng, grid)).cumsum()))


def source(rng: Generator, rows: int) -> np.ndarray:
    """Gaussian, uniform, skewed, heavy-tailed, mixed or warped values."""
    draws = [
        lambda: rng.normal(size=rows),
        lambda: rng.random(rows),
        lambda: rng.gamma(rng.uniform(1.5, 8), size=rows) * rng.choice([-1, 1]),
        lambda: rng.standard_t(6, rows),
        lambda: rng.normal(rng.choice(rng.normal(0, 1.5, 3), rows)),
        lambda: rising(rng, rng.normal(size=rows)),
    ]
    return standard(draws[rng.integers(len(draws))]())


def noise(rng: Generator, rows: int) -> np.ndarray:
    return rng.uniform(0.2, 1) * source(rng, rows)


def labels(rng: Generator, rows: int) -> np.ndarray:
    levels = rng.integers(2, 9)
    return rng.choice(levels, rows, p=rng.dirichlet(np.full(levels, 4.0)))


def choose(rng: Generator, weights: np.ndarray) -> np.ndarray:
    totals = weights.cumsum(axis=1)
    return (rng.random((len(totals), 1)) * totals[:, -1:] > totals[:, :-1]).sum(axis=1)


def additive(rng: Generator, rows: int) -> Values:
    x = source(rng, rows)
    return x, curve(rng, x, bend=rng.uniform(0.2, 1)) + noise(rng, rows)


def location_scale(rng: Generator, rows: int) -> Values:
    x = source(rng, rows)
    return x, curve(rng, x, bend=rng.uniform(0.2, 1)) + np.exp(0.4 * curve(rng, x, bend=0.5)) * noise(
        rng, rows
    )


def monotone(rng: Generator, rows: int) -> Values:
    x = source(rng, rows)
    return x, rising(rng, x) + noise(rng, rows)


def measured(rng: Generator, rows: int) -> Values:
    """Outside the model: the noise enters the function, and both columns are measured with error."""
    x = source(rng, rows)
    y = curve(rng, x, noise(rng, rows), bend=rng.uniform(0.2, 0.8))
    return tuple(values + rng.normal(0, rng.uniform(0.02, 0.2), rows) for values in (x, y))


def pieces(rng: Generator, rows: int) -> Values:
    """A line on each side of a cut."""
    x = source(rng, rows)
    slope, level = rng.normal(size=(2, 2))[:, (x > np.quantile(x, rng.uniform(0.2, 0.8))) * 1]
    return x, standard(slope * x + level) + noise(rng, rows)


def linear_gaussian(rng: Generator, rows: int) -> Values:
    x = rng.normal(size=rows)
    return x, x + rng.normal(0, rng.uniform(0.2, 2), rows)


def shifted(rng: Generator, rows: int) -> Values:
    """Each level moves the number, and half of the time scales its noise too."""
    x = labels(rng, rows)
    scales = np.exp(rng.normal(0, rng.choice([0, 0.4]), x.max() + 1))
    return x, standard(rng.normal(size=x.max() + 1)[x]) + 2 * scales[x] * noise(rng, rows)


def softmax(rng: Generator, rows: int) -> Values:
    x = source(rng, rows)
    logits = [rng.uniform(0.5, 2) * curve(rng, x, bend=0.6) for _ in range(rng.integers(2, 6))]
    return x, choose(rng, np.exp(np.column_stack(logits)))


def regions(rng: Generator, rows: int) -> Values:
    x = source(rng, rows)
    region = np.digitize(x, np.quantile(x, np.sort(rng.uniform(0.15, 0.85, rng.integers(1, 4)))))
    return x, choose(rng, rng.dirichlet(np.ones(rng.integers(2, 6)), 4)[region])


def grouped(rng: Generator, rows: int) -> Values:
    """The levels of x act in groups, as the TRACER paper's condition B.3 asks."""
    levels = rng.integers(4, 13)
    x = rng.choice(levels, rows, p=rng.dirichlet(np.full(levels, 4.0)))
    groups = rng.integers(2, levels // 2 + 1)
    return x, choose(rng, rng.dirichlet(np.ones(rng.integers(3, 13)), groups)[x % groups])


def favoured(rng: Generator, rows: int) -> Values:
    """The TRACER paper's appendix C.1: each level favours one class."""
    x, classes = labels(rng, rows), rng.integers(2, 6)
    favourites = np.append([0, 1], rng.integers(classes, size=x.max()))[x]
    return x, (
        favourites + (rng.random(rows) > rng.uniform(0.6, 0.9)) * rng.integers(1, classes, rows)
    ) % classes


def any_table(rng: Generator, rows: int) -> Values:
    """A joint distribution that is drawn whole, so that neither column is the cause."""
    height, width = rng.integers(2, 13, 2)
    return np.divmod(rng.choice(height * width, rows, p=rng.dirichlet(np.ones(height * width))), width)


def distributions(rng: Generator, domain: int, *shape: int) -> np.ndarray:
    weights = rng.integers(1, domain // 4 + 1, shape)
    return weights / weights.sum(axis=-1, keepdims=True)


def mapped(errors: range, rng: Generator, rows: int, size: int = 30) -> Values:
    """The DC paper's section 5.1: a random map of 30 values to 30, plus noise."""
    x = rng.choice(size, rows, p=distributions(rng, size, size))
    y = rng.integers(size, size=size)[x] + rng.choice(errors, rows, p=distributions(rng, size, len(errors)))
    return x, y - y.min()


def referenced(size: int, rng: Generator, rows: int) -> Values:
    """The DC paper's section 5.2: each value of x takes its P(Y | x) from a small set of distributions."""
    x = rng.choice(size, rows, p=distributions(rng, size, size))
    return x, choose(rng, rng.choice(distributions(rng, size, size // 4, size), size)[x])


def independent(rng: Generator, rows: int) -> Values:
    return tuple((labels if rng.random() < 0.35 else source)(rng, rows) for _ in "xy")


NUMBER_AND_CATEGORY = {"shifted": shifted, "softmax": softmax, "regions": regions}
CAUSAL: dict[str, Model] = {
    "additive": additive,
    "location-scale": location_scale,
    "monotone": monotone,
    "pieces": pieces,
    "measured": measured,
    **NUMBER_AND_CATEGORY,
    "grouped": grouped,
    "favoured": favoured,
    "referenced": partial(referenced, 15),
}
NO_DIRECTION: dict[str, Model] = {
    "independent": independent,
    "linear Gaussian": linear_gaussian,
    "any table": any_table,
}


def generate(model: Model, rows: int, seed: int) -> tuple[pd.DataFrame, dict[str, str], str]:
    """A table, its types and its cause, which is x or y by chance. A third of the numbers are rounded."""
    rng = np.random.default_rng(seed)
    columns, types, names = {}, {}, rng.permutation(["x", "y"]).tolist()
    for name, values in zip(names, model(rng, rows), strict=True):
        if values.dtype.kind == "i":
            columns[name], types[name] = rng.permutation(values.max() + 1)[values].astype(str), "categorical"
        elif rng.random() < 1 / 3:
            columns[name], types[name] = np.round(standard(values) * rng.uniform(2, 20)), "discrete"
        else:
            columns[name], types[name] = standard(values), "continuous"
    return pd.DataFrame(columns)[["x", "y"]], types, names[0]
