"""Residuals of any variable, and tests of them.

No fitted mechanism is exact, and enough rows would reject each one. So a p-value here is for a misfit
beyond a small tolerance.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated

import numpy as np
from scipy import special, stats

from tscm.data.columns import Column
from tscm.data.counting import pooled
from tscm.data.encoding import dtype_of
from tscm.inference.ladder.variables import Number

CLASSES = 6  # a category's rarer levels are pooled to leave this many
SHAPES = 4  # polynomials of a number's quantile: its place, spread, skew and tails
MISFIT = 0.004  # nats a row
CORRELATION = 0.02
Rows = Annotated[np.ndarray, "rows"]
Terms = Annotated[np.ndarray, "rows terms"]


def quantiles(column: Column, values: Rows, draws: Terms, rng: np.random.Generator) -> Rows:
    """Where each value falls among its draws. Ties break at random, so a right model makes this uniform."""
    number = Number(column, values, len(values))
    reach = number.gaps[number.rank, None] / 2  # a draw that would be rounded to the value ties with it
    offsets = draws - values.astype(dtype_of(column))[:, None]
    below, tied = (offsets < -reach).sum(axis=1), (np.abs(offsets) <= reach).sum(axis=1)
    return (below + rng.random(len(values)) * (tied + 1)) / (draws.shape[1] + 1)


def shapes(quantile: Rows) -> Terms:
    """Legendre polynomials, which have mean 0 and unit covariance if the quantiles are uniform."""
    terms = np.polynomial.legendre.legvander(2 * quantile - 1, SHAPES)[:, 1:]
    return terms * np.sqrt(2 * np.arange(1, SHAPES + 1) + 1)


def surprises(codes: Rows, probabilities: Terms) -> tuple[Terms, Terms]:
    """Each common level's indicator less its probability, and those probabilities."""
    counts = np.bincount(codes.astype(int), minlength=probabilities.shape[1])
    common = np.argsort(-counts, kind="stable")[: max(min(len(counts), CLASSES) - 1, 1)]
    expected = probabilities[:, common].astype(float)
    return (codes[:, None] == common) - expected, expected


def centred_test(residuals: Terms, cells: Rows, probabilities: Terms | None = None) -> float:
    """Whether residuals have mean 0 in every cell: a category's, or else ones of unit covariance.

    One is added to each variance, so that a single rare event cannot raise an alarm.
    """
    statistic, freedom, unit = 0.0, 0.0, np.eye(residuals.shape[1])
    for cell in np.unique(cells):
        inside = cells == cell
        total, covariance = residuals[inside].sum(axis=0), inside.sum() * unit
        if probabilities is not None:
            chances = probabilities[inside]
            covariance = np.diag(chances.sum(axis=0)) - chances.T @ chances
        inverse = np.linalg.inv(covariance + unit)
        statistic, freedom = statistic + total @ inverse @ total, freedom + np.trace(inverse @ covariance)
    return float(stats.ncx2.sf(statistic, max(freedom, 1.0), 2 * MISFIT * len(cells)))


def regional_test(
    residuals: Terms, parents: Mapping[Column, Rows], probabilities: Terms | None = None
) -> float:
    """The same within ranges of each parent and of each pair of parents, allowing for how many are tried."""
    tests = [centred_test(residuals, cells, probabilities) for cells in _partitions(parents)]
    return min(min(tests) * len(tests), 1.0) if tests else np.nan


def _partitions(parents: Mapping[Column, Rows]) -> Iterator[Rows]:
    for column, values in parents.items():
        yield _bins(column, values, 8)
    for first, second in itertools.combinations(parents.items(), 2):
        yield 3 * _bins(*first, 3) + _bins(*second, 3)


def _bins(column: Column, values: Rows, count: int) -> Rows:
    """Ranges with about equal numbers of rows, or the commonest levels and the rest."""
    _, codes, sizes = np.unique(values, return_inverse=True, return_counts=True)
    if column.is_categorical or len(sizes) <= count:
        return pooled(values, count)
    return (count * (sizes.cumsum() - sizes / 2) / len(values)).astype(int)[codes]


def pair_tests(residuals: Sequence[Terms]) -> Iterator[tuple[int, int, float, float]]:
    """Each pair of variables, the correlation of their most dependent terms, and the p-value of that.

    A row that does not inform a variable holds zeros.
    """
    terms = np.concatenate(residuals, axis=1)
    sums, squares, seen = terms.T @ terms, terms**2, (terms != 0).astype(float)
    z = np.abs(sums) / np.sqrt(squares.T @ squares + 1) - CORRELATION * np.sqrt(seen.T @ seen)
    spread = squares.T @ seen
    correlations = np.abs(sums) / np.sqrt(spread * spread.T + 1e-12)
    ends = itertools.pairwise(np.cumsum([0, *(own.shape[1] for own in residuals)]))
    for (a, rows), (b, columns) in itertools.combinations(enumerate(itertools.starmap(slice, ends)), 2):
        block = z[rows, columns]
        p = min(2 * block.size * special.ndtr(-block.max()), 1.0)
        yield a, b, float(correlations[rows, columns].flat[block.argmax()]), float(p)
