"""Columns that follow exactly from others: copies, other units, relabellings, dummies and totals.

Each search screens a sample of the rows and confirms on all of them.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from typing import Annotated

import numpy as np
import pandas as pd

from tscm.data.columns import Column, Name

Values = Annotated[np.ndarray, "columns rows"]
_SAMPLE = 2_000
_SPARE_ROWS = 8  # rows beyond the number of coefficients, so that a fit is not exact by chance


def redundant(
    columns: Sequence[Column], values: Values, wanted: Collection[Name]
) -> tuple[dict[Name, Name], list[list[Name]]]:
    """The copies to set aside, each with its twin, and the dependent groups among the other columns."""
    names = [column.name for column in columns]

    @cache
    def preference(index: int) -> tuple[bool, int, bool, int]:
        """Of two copies, keep the one that the user named, then the fuller, the number and the first."""
        return names[index] not in wanted, np.isnan(values[index]).sum(), columns[index].is_categorical, index

    pairs = [sorted(pair, key=preference) for pair in copies(columns, values)]
    original: dict[int, int] = {}
    for best, copy in sorted(pairs, key=lambda pair: preference(pair[0])):
        original.setdefault(copy, original.get(best, best))

    twins: dict[Name, Name] = {}
    kept_together: dict[int, list[int]] = {}
    for copy, best in sorted(original.items()):
        if names[copy] in wanted:
            kept_together.setdefault(best, [best]).append(copy)
        else:
            twins[names[copy]] = names[best]
    distinct = {index for index in range(len(columns)) if index not in original}
    groups = [*kept_together.values(), *sums(columns, values, distinct)]
    return twins, [[names[index] for index in group] for group in groups]


def copies(columns: Sequence[Column], values: Values) -> list[tuple[int, int]]:
    """The pairs of columns that hold the same information."""
    return sorted({*_rescaled(columns, values), *_relabelled(columns, values)})


def sums(columns: Sequence[Column], values: Values, among: Collection[int]) -> list[list[int]]:
    """The groups of three or more columns in which each is a weighted sum of the rest."""
    linear = [index for index in _linear(columns) if index in among]
    sample = _sample(values)[linear]
    missing = np.isnan(sample)
    if missing.any():  # take the fullest columns, as many as leave enough complete rows
        order = np.argsort(missing.sum(axis=1), kind="stable")
        complete = ~np.logical_or.accumulate(missing[order])
        count = np.sum(complete.sum(axis=1) > np.arange(len(order)) + _SPARE_ROWS)
        linear, sample = [linear[i] for i in order[:count]], sample[order[:count]][:, complete[count - 1]]
    if not 3 <= len(linear) <= sample.shape[1] - _SPARE_ROWS:
        return []

    sample = _standardised(sample)
    gram = sample @ sample.T
    if np.linalg.eigvalsh(gram)[0] > 1e-9:
        return []
    # Regress each column on the independent ones before it. No residual means that it is their sum.
    groups, free = [], np.zeros(len(linear), bool)
    for i in np.flatnonzero(gram.diagonal()):
        weights = np.linalg.solve(gram[np.ix_(free, free)], gram[free, i])
        if gram[i, i] - weights @ gram[free, i] > 1e-9:
            free[i] = True
            continue
        group = [linear[j] for j in (*np.flatnonzero(free)[np.abs(weights) > 1e-6], i)]
        if len(group) > 2 and _is_linear(values[group]):
            groups.append(sorted(group))
    return groups


def _rescaled(columns: Sequence[Column], values: Values) -> Iterator[tuple[int, int]]:
    linear = _linear(columns)
    sample = _sample(values)[linear]
    seen = ~np.isnan(sample)
    if seen.all():
        sample = _standardised(sample)
        products = sample @ sample.T
        variances = np.broadcast_to(products.diagonal()[:, None], products.shape)
    else:  # each pair's moments, on the rows that it shares
        counts = np.maximum(seen.sum(axis=1, keepdims=True), 1)
        sample = np.where(seen, sample - np.nansum(sample, axis=1, keepdims=True) / counts, 0)
        sample, seen = _standardised(sample), seen.astype(float)
        shared, totals = np.maximum(seen @ seen.T, 1), sample @ seen.T
        products = sample @ sample.T - totals * totals.T / shared
        variances = sample**2 @ seen.T - totals**2 / shared
    flat = variances < 1e-18  # a column that is mostly one value can be constant in the sample
    close = (products**2 >= (1 - 1e-4) * variances * variances.T) & (flat == flat.T)
    for i, j in np.argwhere(np.triu(close, 1)):
        if _is_linear(values[[linear[i], linear[j]]], rounded=True):
            yield linear[i], linear[j]


def _relabelled(columns: Sequence[Column], values: Values) -> Iterator[tuple[int, int]]:
    """Pairs of a category and a column with one value for each of its levels."""
    if not any(len(column.levels) > 2 for column in columns):
        return
    alike: dict[bytes, list[int]] = {}
    for j, sample in enumerate(_sample(values)):
        codes, found = pd.factorize(sample)  # numbered by first appearance, so labels do not matter
        if len(found) <= min(len(sample) / 2, len(sample) - _SPARE_ROWS):
            for i in alike.setdefault(codes.tobytes(), []):
                labelled = columns[i].is_categorical or columns[j].is_categorical
                if labelled and np.array_equal(pd.factorize(values[i])[0], pd.factorize(values[j])[0]):
                    yield i, j
            alike[codes.tobytes()].append(j)


def _is_linear(group: Values, rounded: bool = False) -> bool:
    """Whether the last column is an affine function of the others in every row that they share."""
    seen = ~np.isnan(group)
    group = group[:, seen.all(axis=0)]
    needed = len(group) + _SPARE_ROWS
    if rounded:  # a copy shares at least half of the cells of the emptier column
        needed = max(needed, seen.sum(axis=1).min() / 2)
    if group.shape[1] < needed:
        return False
    group = _standardised(group)
    if not group.any(axis=1).all():
        return False
    weights = np.linalg.lstsq(group[:-1].T, group[-1])[0]
    worst = np.abs(group[-1] - weights @ group[:-1]).max()
    distinct = [np.unique(column) for column in group]
    slack = 1e-4 * np.median(np.abs(distinct[-1] - np.median(distinct[-1])))  # no outlier can widen this
    if rounded:  # rounding moves a value by up to half of its column's step
        slack += 0.6 * sum(np.diff(column).min() for column in distinct if len(column) > 20)
    return bool(worst <= slack)


def _linear(columns: Sequence[Column]) -> list[int]:
    """The columns whose codes can be added up: numbers, and categories of two levels."""
    return [index for index, column in enumerate(columns) if column.is_numeric or len(column.levels) == 2]


def _sample(values: Values) -> Values:
    step = math.ceil(values.shape[1] / _SAMPLE)
    return values[:, ::step]


def _standardised(values: Values) -> Values:
    """Each column centred and of length one, or zero if it is constant."""
    centred = values - values[:, :1]
    centred -= centred.mean(axis=1, keepdims=True)
    lengths = np.sqrt(np.einsum("ij,ij->i", centred, centred))
    return centred / np.where(lengths > 0, lengths, 1)[:, None]
