"""A search of grouped rows on two levels: within the units, and between them.

A column that is constant in each unit, such as a school's size, has one value a unit however many rows there
are. So its edges are sought in a table with one row a unit.
"""

import itertools
from collections.abc import Callable
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd

from tscm.data.columns import Column, Name
from tscm.data.notices import Notice
from tscm.data.series.context import as_numbers, unit_level
from tscm.data.series.names import unused
from tscm.data.table import Table
from tscm.search.knowledge import Knowledge
from tscm.search.result import Discovery

Searcher = Callable[[Table, Knowledge], Discovery]
FEWEST_UNITS = 10  # as many as a search needs rows


def search_levels(table: Table, knowledge: Knowledge, search: Searcher) -> Discovery:
    """The result on the whole of a widened table, with its context."""
    if knowledge.max_parents is not None and table.hidden:
        knowledge = replace(knowledge, max_parents=None)  # the limit is on the parents that users see
    if table.units is None:
        return search(table, knowledge)

    fixed, required = unit_level(table), set(knowledge.required)
    # Only the units' label may cause a fixed column here. It causes no other, as unit means stand in for it.
    names, label = table.names, table.unit_label
    barred = [(cause, effect) for cause in names if cause != label for effect in fixed]
    barred += [(label, effect) for effect in names if label is not None and effect not in fixed]
    forbidden = [*knowledge.forbidden, *(edge for edge in barred if edge not in required)]
    found = search(table, replace(knowledge, forbidden=forbidden))
    if not fixed:
        return found

    graph = found.graph.copy()
    graph.remove_edges_from([edge for edge in found.graph.out_edges(fixed) if edge not in required])
    if (count := len(np.unique(table.units))) < FEWEST_UNITS:
        text = f"{count} units are too few to show an edge of a column that is constant in each of them."
        return replace(found, graph=graph, notices=(*found.notices, Notice("rows", text, fixed)))
    units, sources = _one_row_a_unit(table, fixed)
    if len(units.columns) > 1:
        between = search(units, _knowledge_between(table, knowledge, sources, graph, fixed))
        for cause, effect, data in between.graph.edges(data=True):
            effect = sources[effect]
            if cause in fixed and not graph.has_edge(cause, effect) and not nx.has_path(graph, effect, cause):
                graph.add_edge(cause, effect, **data)
    return replace(found, graph=graph)


def _one_row_a_unit(table: Table, fixed: list[Name]) -> tuple[Table, dict[Name, Name]]:
    """The `fixed` columns and the means of the others, with the user's column that each stands for."""
    columns, values, intervened = [], [], []
    sources: dict[Name, Name] = {}
    for column, cells, was_set in zip(table.columns, table.values, table.intervened, strict=True):
        if column.name in table.context:
            continue
        if column.name in fixed:
            summaries = [(column, pd.Series(cells).groupby(table.units).max())]
        else:
            summaries = [
                (Column(unused(f"mean of {label}", {*sources, *fixed}), "continuous"), _means(x, table))
                for label, x in as_numbers(column, cells).items()
            ]
        for summary, own in summaries:
            if own.nunique() > 1:
                columns.append(summary)
                values.append(own.to_numpy(float))
                intervened.append(pd.Series(was_set).groupby(table.units).any().to_numpy())
                sources[summary.name] = column.name
    weights = (
        None if table.weights is None else pd.Series(table.weights).groupby(table.units).mean().to_numpy()
    )
    return Table(tuple(columns), np.array(values), np.array(intervened), weights=weights), sources


def _means(values: np.ndarray, table: Table) -> pd.Series:
    """Each unit's mean in standard units, and in 32 bits, where the order of summation leaves no trace."""
    standard = (values - np.nanmean(values)) / (np.nanstd(values) or 1.0)
    return pd.Series(standard).groupby(table.units).mean().round(9).astype(np.float32)


def _knowledge_between(
    table: Table, knowledge: Knowledge, sources: dict[Name, Name], within: nx.DiGraph, fixed: list[Name]
) -> Knowledge:
    """What is known of the user's columns, and the order that the search within the units found."""
    allowed, position = knowledge.constraints(table).allowed, table.names.index

    def is_barred(cause: Name, effect: Name) -> bool:
        if cause == effect:
            return False
        upward = effect in fixed and cause not in fixed
        return upward or not allowed[position(cause), position(effect)] or nx.has_path(within, effect, cause)

    pairs = itertools.permutations(sources, 2)
    return Knowledge(forbidden=[(a, b) for a, b in pairs if is_barred(sources[a], sources[b])])
