"""Skip logic: a value that does not exist for some rows, as packs a day do not for a non-smoker.

It shows as a column that is empty throughout a level of another, the filter, or beyond a threshold of it.
"""

from dataclasses import replace
from typing import Annotated, NamedTuple

import networkx as nx
import numpy as np
from scipy.special import bdtrc

from tscm.data.table import Table
from tscm.inference.ladder.variables import Category, Number, variables_of
from tscm.inference.missing.patterns import incomplete_columns
from tscm.inference.settings import MISSINGNESS, SHAPES


class Skip(NamedTuple):
    column: int
    filter: int  # the column that decides whether it applies
    rows: Annotated[np.ndarray, "rows"]  # in which it does not


def skips_in(table: Table) -> list[Skip]:
    """Each skipped column with each possible filter. An effect of the skip can look like one too."""
    found = []
    for column in incomplete_columns(table):
        holes = ~table.observed[column]
        if holes.sum() >= MISSINGNESS.skip_rows:
            others = [(index, own) for index, own in enumerate(variables_of(table)) if index != column]
            found += [Skip(column, index, _closed(own, holes) & holes) for index, own in others]
    return [skip for skip in found if skip.rows.any()]


def _closed(variable: Category | Number, holes: np.ndarray) -> Annotated[np.ndarray, "rows"]:
    """The rows in those levels or ends of `variable` that are as good as empty, beyond what chance gives."""
    seen, size = variable.seen[: len(holes)], len(variable.distinct)
    group = np.searchsorted(variable.distinct, variable.values[: len(holes)])
    if isinstance(variable, Number) and size > SHAPES.few_values:
        filled = group[seen & ~holes]
        lowest, highest = filled.min(initial=size), filled.max(initial=-1)
        group = (group >= lowest).astype(int) + (group > highest)  # below, within or above the filled range
    rows = np.bincount(group[seen], minlength=max(size, 3))
    empty = np.bincount(group[seen & holes], minlength=max(size, 3))
    closed = (rows >= MISSINGNESS.skip_rows) & (rows - empty <= MISSINGNESS.skip_leak * rows)
    rate_elsewhere = (empty[~closed].sum() + 1) / (rows[~closed].sum() + 2)
    closed &= bdtrc(empty - 1, rows, rate_elsewhere) < MISSINGNESS.skip_chance
    # Holes that only grow commoner towards one end leave most of their number outside it.
    return closed[group] & seen & (empty[closed].sum() >= MISSINGNESS.skip_share * holes.sum())


def with_skips_filled(table: Table, graph: nx.DiGraph, seed: int) -> Table:
    """The table with skipped cells drawn at random from their column, as an experiment would set them.

    Such a cell says nothing about its row, and does not inform its own mechanism. Its effects learn from the
    filter that it means nothing there. So this is done only where, in `graph`, they all read the filter.
    """
    skips = [
        skip
        for skip in skips_in(table)
        if not nx.has_path(graph, skip.column, skip.filter)
        and all(graph.has_edge(skip.filter, effect) for effect in graph.successors(skip.column))
    ]
    if not skips:
        return table
    values, intervened = table.values.copy(), table.intervened.copy()
    rng = np.random.default_rng(seed)
    for column, _, rows in skips:
        values[column, rows] = rng.choice(table.values[column, table.observed[column]], rows.sum())
        intervened[column, rows] = True
    return replace(table, values=values, intervened=intervened)
