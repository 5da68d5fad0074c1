"""What the holes in a column depend on.

A value may not exist for some rows, as packs a day do not for a non-smoker: that is skip logic. Other holes
are taken to be missing at random (Rubin, 1976): they may depend on other columns, but not on their own value.
"""

from dataclasses import replace
from typing import Annotated

import numpy as np
from scipy.special import bdtrc, chdtrc

from tscm.data.table import Table
from tscm.inference.ladder.variables import variables_of
from tscm.inference.scoring.moments import Moments
from tscm.inference.settings import MISSINGNESS, SHAPES

MAX_DRIVERS = 4


def with_skips_filled(table: Table, seed: int) -> Table:
    """The table with each cell that does not apply drawn at random from its column, as an experiment would.

    Such a cell then says nothing about its row, and does not inform its own mechanism. Its row still informs
    those of its effects, which learn from the column that decides the skip that the cell means nothing there.
    """
    skipped = {index: _skipped(table, index) for index in incomplete_columns(table)}
    if not any(rows.any() for rows in skipped.values()):
        return table
    values, intervened = table.values.copy(), table.intervened.copy()
    rng = np.random.default_rng(seed)
    for index, rows in skipped.items():
        values[index, rows] = rng.choice(table.values[index, table.observed[index]], rows.sum())
        intervened[index, rows] = True
    return replace(table, values=values, intervened=intervened)


def incomplete_columns(table: Table) -> list[int]:
    return np.flatnonzero(table.observed.any(axis=1) & ~table.observed.all(axis=1)).tolist()


def _skipped(table: Table, index: int) -> Annotated[np.ndarray, "rows"]:
    """The holes of a column that lie in a level of another column for which it is as good as always empty."""
    holes = ~table.observed[index]
    skipped = np.zeros(table.rows, bool)
    if holes.sum() < MISSINGNESS.skip_rows:
        return skipped
    for other, variable in enumerate(variables_of(table)):
        if other == index or (variable.column.is_numeric and len(variable.distinct) > SHAPES.few_values):
            continue
        seen = table.observed[other]
        level = np.searchsorted(variable.distinct, variable.values[: table.rows])
        rows = np.bincount(level[seen], minlength=len(variable.distinct))
        empty = np.bincount(level[seen & holes], minlength=len(variable.distinct))
        closed = (rows >= MISSINGNESS.skip_rows) & (rows - empty <= MISSINGNESS.skip_leak * rows)
        if closed.any():
            rate_elsewhere = (empty[~closed].sum() + 1) / (rows[~closed].sum() + 2)
            closed &= bdtrc(empty - 1, rows, rate_elsewhere) < MISSINGNESS.skip_chance
            skipped |= closed[level] & seen & holes
    return skipped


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
        variances = (terms * terms).sum(axis=1) * residual.var()
        chi_squared = np.add.reduceat((terms @ residual) ** 2 / (variances + 1e-3), moments.starts)
        p_values = chdtrc(moments.sizes, chi_squared)
        p_values[[index, *chosen]] = 1
        if p_values.min() * len(p_values) > MISSINGNESS.significance:
            break
        chosen.add(int(np.lexsort((-chi_squared, p_values))[0]))
        given = np.linalg.qr(moments.terms[moments.terms_of(sorted(chosen))].T).Q
        residual = holes - given @ (holes @ given)
        terms = moments.terms - (moments.terms @ given) @ given.T
    return chosen
