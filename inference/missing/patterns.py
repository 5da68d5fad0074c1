"""What the holes in a column depend on.

They are taken to be missing at random (Rubin, 1976): they may depend on other columns, but not on their
own value.
"""

from typing import Annotated

import numpy as np
from scipy.special import chdtrc

from tscm.data.table import Table
from tscm.inference.scoring.moments import Moments
from tscm.inference.settings import MISSINGNESS

MAX_DRIVERS = 4


def incomplete_columns(table: Table) -> list[int]:
    return np.flatnonzero(table.observed.any(axis=1) & ~table.observed.all(axis=1)).tolist()


def selections(moments: Moments) -> list[frozenset[int]]:
    """For each column, the others whose holes it is related to: the rows that hold those misrepresent it."""
    related: list[set[int]] = [set() for _ in moments.sizes]
    for index in incomplete_columns(moments.table):
        holes = moments.observed[index] - moments.observed[index].mean()
        p_values = chdtrc(moments.sizes, _chi_squared(moments, moments.terms, holes))
        for column in np.flatnonzero(p_values < MISSINGNESS.significance):
            related[column].add(index)
    return list(map(frozenset, related))


def _chi_squared(
    moments: Moments, terms: np.ndarray, centred: np.ndarray
) -> Annotated[np.ndarray, "columns"]:
    """The score test of each column's terms, in a regression of `centred` on them."""
    variances = (terms * terms).sum(axis=1) * centred.var()
    return np.add.reduceat((terms @ centred) ** 2 / (variances + 1e-3), moments.starts)


def drivers(moments: Moments) -> dict[int, set[int]]:
    """For each incomplete column, those that its holes depend on: none if they are completely at random.

    They are chosen by forward selection, in a regression of the holes on each column's terms.
    """
    return {index: _drivers_of(moments, index) for index in incomplete_columns(moments.table)}


def _drivers_of(moments: Moments, index: int) -> set[int]:
    holes = 1.0 - moments.observed[index]
    holes -= holes.mean()
    chosen: set[int] = set()
    residual, terms = holes, moments.terms
    while len(chosen) < MAX_DRIVERS:
        chi_squared = _chi_squared(moments, terms, residual)
        p_values = chdtrc(moments.sizes, chi_squared)
        p_values[[index, *chosen]] = 1
        if p_values.min() * len(p_values) > MISSINGNESS.significance:
            break
        chosen.add(int(np.lexsort((-chi_squared, p_values))[0]))
        given = np.linalg.qr(moments.terms[moments.terms_of(sorted(chosen))].T).Q
        residual = holes - given @ (holes @ given)
        terms = moments.terms - (moments.terms @ given) @ given.T
    return chosen
