"""Whether a column that was not declared to name units does so, as in repeated rows of some subjects.

Where two columns have intraclass correlations a and b in units of m rows, the variance of their correlation
is multiplied by 1 + (m - 1) ab (Moulton, 1986), and false edges follow.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import Annotated, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csc_array
from scipy.special import ndtr, ndtri

from tscm.data.columns import Name
from tscm.data.counting import fingerprints
from tscm.data.series.context import as_one_number, unit_level
from tscm.data.series.settings import DETECTION
from tscm.data.table import Table

CLIPPED = 0.02  # the share of each column's cells, at each end, that is drawn in so that no outlier decides
WINSORISED = 0.85  # the quantile at which squared contrasts are capped, so that a few jumps do not count
WINSORISED_MEAN = 0.76  # of a chi-squared variable with one degree of freedom, capped there
WINSORISED_ERROR = 1.9  # its relative standard error, times the root of the number of overlapping contrasts


class Subjects(NamedTuple):
    """The column that names the units, and whether it is a mere identifier rather than a cause."""

    name: Name
    units: Annotated[np.ndarray, "rows"]
    is_identifier: bool


def find_subjects(table: Table, unused: Mapping[Name, pd.Series]) -> Subjects | None:
    """The column, usable or `unused`, whose groups of rows share the most. The rows' order plays no part."""
    best, most = None, 0.0
    on_every_row = cache(lambda: _signals(table))
    groupings = list(_groupings(table, unused))
    # In a wide table the bar is higher, by as much as keeps the number of tests that pass by chance.
    tests = max(len(groupings) * len(table.columns), DETECTION.few_tests)
    least_z = -ndtri(ndtr(-DETECTION.unit_z) * DETECTION.few_tests / tests)
    for name, units, numbers in groupings:
        sizes = np.bincount(units)
        balanced = bool(sizes.var() < sizes.mean() / 3)  # a random sample's variance is the mean or more
        many = len(sizes) >= DETECTION.many_units
        could_be_units = (balanced or many) if numbers is None else _look_like_identifiers(numbers, sizes)
        if not could_be_units:
            continue

        rows = _first_units(units, sizes)
        signals, prints = on_every_row() if len(rows) == table.rows else _signals(table.take(rows))
        others = [index for index, column in enumerate(table.columns) if column.name != name]
        kept = np.ones(len(rows), bool)
        if any(table.columns[index].is_continuous for index in others):  # then a copy is no second visit
            kept = ~pd.Index(prints + units[rows].astype(np.uint64)).duplicated()
        correlations = _intraclass_correlations(
            signals, units[rows], kept, least_z, smooth=numbers is not None
        )

        # A mere cause sets a few columns, so for a possible one the largest correlations are passed over.
        passed_over = 0 if balanced or name in unused else int(DETECTION.caused_share * len(others))
        largest = np.sort([0, 0, *correlations[others]])[::-1]
        shared = largest[passed_over] * largest[passed_over + 1]
        size = sizes @ sizes / sizes.sum() * kept.mean()  # of the average row's unit
        inflation = 1 + (size - 1) * shared
        if inflation >= DETECTION.unit_inflation and shared > most:
            is_identifier = name in unused or (many and (balanced or sizes.mean() <= DETECTION.few_rows))
            if is_identifier and not (name in unused or numbers is None or _are_consecutive(numbers)):
                # A number may name the units and measure them too, as the length of a route does.
                whole = _intraclass_correlations(signals, units[rows], kept, least_z, smooth=False)
                # IDs are often given out by site or by date, but those do not vary within a unit.
                fixed = unit_level(replace(table.take(rows), units=units[rows]))
                varying = [index for index in others if table.names[index] not in fixed]
                is_identifier = (whole - correlations)[varying].max(initial=0) < DETECTION.smooth_share
            best, most = Subjects(name, units, is_identifier), shared
    return best


def _groupings(
    table: Table, unused: Mapping[Name, pd.Series]
) -> Iterator[tuple[Name, np.ndarray, np.ndarray | None]]:
    """Each complete column of repeated labels or whole numbers, with its codes and its distinct numbers."""
    candidates: dict[Name, pd.Series | np.ndarray] = {}
    for column, values in zip(table.columns, table.values, strict=True):
        whole = column.is_integer or (column.is_continuous and not (column.in_units(values[:99]) % 1).any())
        if (whole and not column.is_date) or len(column.levels) >= DETECTION.fewest_units:
            candidates[column.name] = values
    labelled = {column.name for column in table.columns if column.is_categorical}
    for name, cells in unused.items():
        if cells.dtype.kind in "iu":
            candidates[name] = cells.to_numpy(float, na_value=np.nan)
        elif pd.api.types.is_string_dtype(cells):
            candidates[name] = cells
            labelled.add(name)
    for name, cells in candidates.items():
        units, distinct = pd.factorize(cells, sort=True)
        if units.min() >= 0 and DETECTION.fewest_units <= len(distinct) <= table.rows / 1.5:
            yield name, units, None if name in labelled else np.asarray(distinct)


def _look_like_identifiers(numbers: np.ndarray, sizes: np.ndarray) -> bool:
    """A measurement has rare values at an end of its range, or stray ones between common ones."""
    tenth = len(sizes) // 10 + 1
    has_tail = min(sizes[:tenth].mean(), sizes[-tenth:].mean()) < 0.2 * sizes.mean()
    return bool(not has_tail and (_are_consecutive(numbers) or np.mean(sizes == 1) < 0.2))


def _are_consecutive(numbers: np.ndarray) -> bool:
    return bool(np.mean(np.diff(numbers) == 1) > 0.8)


def _first_units(units: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The rows that the test reads: those of the first units, thinned if even a few units are too large."""
    last = max(np.searchsorted(sizes.cumsum(), DETECTION.unit_rows), 2 * DETECTION.many_units)
    rows = np.flatnonzero(units <= last)
    return rows[:: max(len(rows) // DETECTION.unit_rows, 1)]


def _signals(table: Table) -> tuple[Annotated[np.ndarray, "rows 3*columns"], Annotated[np.ndarray, "rows"]]:
    """Whether each cell is there, its standard score and the square of that; and the rows' fingerprints."""
    numbers = np.array(list(map(as_one_number, table.columns, table.values)))
    low, high = pd.DataFrame(numbers.T, copy=False).quantile([CLIPPED, 1 - CLIPPED]).to_numpy()[..., None]
    seen, counts = table.observed, table.observed.sum(axis=1, keepdims=True).clip(1)
    clipped = np.where(seen, numbers.clip(low, high) - low, 0)
    centred = seen * (clipped - clipped.sum(axis=1, keepdims=True) / counts)
    spreads = np.sqrt((centred**2).sum(axis=1, keepdims=True) / counts)
    scores = centred / np.where(spreads > 0, spreads, 1)
    return np.vstack([seen, scores, scores**2]).T.copy(), fingerprints(table.values)


def _intraclass_correlations(
    signals: np.ndarray, units: np.ndarray, kept: np.ndarray, least_z: float, smooth: bool
) -> Annotated[np.ndarray, "columns"]:
    """Each column's share of variance between units, or 0 if chance or a `smooth` effect explains it."""
    members = csc_array((kept.astype(float), units, np.arange(len(units) + 1)))
    counts, sums, squares = np.hsplit(members @ signals, 3)
    means = np.where(counts > 0, sums / counts.clip(1), np.nan)
    within = (squares - sums**2 / counts.clip(1)).sum(axis=0) / (counts - 1).clip(0).sum(axis=0).clip(1)
    chance = within.clip(1e-3) / counts.clip(1)  # the variance of each mean, were the rows independent

    contrasts, scale = means, 1.0
    if smooth:  # each mean against its two neighbours, with 1 + 1/4 + 1/4 times the variance
        contrasts, scale = means[1:-1] - (means[:-2] + means[2:]) / 2, 1.5
        chance = chance[1:-1] + (chance[:-2] + chance[2:]) / 4
    ratios = np.sort(np.nan_to_num(contrasts**2 / chance), axis=0)
    ratio = np.minimum(ratios, ratios[int(WINSORISED * len(ratios))]).mean(axis=0) / WINSORISED_MEAN
    correlations = ((ratio - 1) / (scale * (1 / chance).mean(axis=0))).clip(0, 1)
    # The cube root of a mean of squares is nearly normal (Wilson and Hilferty, 1931).
    error = WINSORISED_ERROR / np.sqrt(len(ratios)) / 3
    significant = np.cbrt(ratio) > 1 + least_z * error
    return correlations * (significant & (correlations >= DETECTION.least_correlation))
