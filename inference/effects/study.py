"""The rows that an effect is estimated from: their order, their weights, their units and their folds."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd

from tscm._util.errors import InputError
from tscm.data.columns import Column
from tscm.inference.effects.regressions.learners import Vector
from tscm.inference.effects.regressions.stacking import FOLDS, Folds

MOST_COPIES = 100_000  # rows that frequencies are spread over; past it, one row stands for several copies


@dataclass(frozen=True, eq=False)
class Study:
    """Rows in an order that depends on their values alone, with frequencies spelled out as copies."""

    columns: tuple[Column, ...]  # of the covariates
    covariates: Annotated[np.ndarray, "columns rows"]  # NaN where missing, as in the next two
    treatment: Vector
    outcome: Vector
    weights: Vector  # with mean 1
    units: Annotated[np.ndarray, "rows"]  # rows of different units are independent
    copies: Annotated[np.ndarray, "units"]  # independent copies that each unit stands for
    source: Annotated[np.ndarray, "rows"]  # positions in the user's table
    folds: Folds

    @property
    def seen(self) -> np.ndarray:
        """The rows that hold both the treatment and the outcome."""
        return ~np.isnan(self.treatment + self.outcome)

    def variance(self, influence: Vector) -> tuple[float, float]:
        """The variance of a sum of the rows' influences, and its degrees of freedom.

        Units are summed first (Liang and Zeger, 1986). The degrees of freedom are Satterthwaite's: they
        equal the number of units for normal influences, and fall where a few units carry the sum.
        """
        squares = np.bincount(self.units, influence) ** 2 / self.copies
        count = self.copies[squares > 0].sum()
        if count < 2:
            return 0.0, 1.0
        shares = squares / squares.sum()
        return squares.sum() * count / (count - 1), min(count - 1, 3 / (shares**2 / self.copies).sum())


def study_of(
    columns: tuple[Column, ...],
    values: Annotated[np.ndarray, "treatment+outcome+columns rows"],
    weights: Vector,
    frequencies: bool,
    units: np.ndarray | None,
    seed: int,
) -> Study:
    """Arrange the rows whose weight is not 0."""
    source = np.flatnonzero(weights)
    weights, copies = weights[source], np.ones(len(source))
    if frequencies:
        thinning = max(1.0, weights.sum() / MOST_COPIES)
        pieces = np.ceil(weights / thinning).astype(int)
        source, copies = np.repeat(source, pieces), np.repeat(weights / pieces, pieces)
        weights = copies
    order = np.lexsort([weights, *values[::-1, source]])
    source, weights, copies = source[order], weights[order], copies[order]
    values = values[:, source]

    if units is None:
        units, groups = np.arange(len(source)), _twins(values)
    else:
        units = groups = pd.factorize(units[source])[0]
        copies = np.ones(units.max() + 1)
        if len(copies) < FOLDS:
            raise InputError(f"The rows have {len(copies)} units, and an interval needs {FOLDS} or more.")
    folds = _folds(groups, np.random.default_rng(seed))
    return Study(
        columns, values[2:], values[0], values[1], weights / weights.mean(), units, copies, source, folds
    )


def _twins(values: Annotated[np.ndarray, "columns rows"]) -> np.ndarray:
    """Number sorted rows so that copies share a number, and hence a fold: no row vouches for its twin.

    Rows that agree by chance, as in a table of categories, stay apart. A copy is told from them by a value
    that no other row has.
    """
    filled = np.nan_to_num(values, nan=np.inf)
    first = np.append(True, (filled[:, 1:] != filled[:, :-1]).any(axis=0))
    if first.all():
        return np.arange(len(first))
    has_own_value = np.zeros(first.sum(), bool)
    for column in filled[:, first]:
        has_own_value |= ~pd.Series(column).duplicated(keep=False).to_numpy()
    if has_own_value.sum() < 10 * FOLDS:
        return np.arange(len(first))
    return np.cumsum(first | ~has_own_value[np.cumsum(first) - 1]) - 1


def _folds(groups: np.ndarray, generator: np.random.Generator) -> Folds:
    """Deal groups out in rounds. They are sorted by treatment and outcome, so every fold gets its share."""
    rounds = np.tile(np.arange(FOLDS), (groups.max() // FOLDS + 1, 1))
    return Folds(generator.permuted(rounds, axis=1).ravel()[groups], generator.permutation(len(groups)))
