"""From the graph on a widened table to the one that users see."""

import math
from dataclasses import replace
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from tscm.data.columns import Name
from tscm.data.series.context import unit_level
from tscm.data.table import Table
from tscm.search.knowledge import Constraints, Knowledge


def shown_graph(searched: nx.DiGraph, table: Table, knowledge: Knowledge) -> nx.DiGraph:
    """The graph without its hidden context. An edge from a hidden lag becomes one between the two columns."""
    graph = searched.copy()
    graph.remove_nodes_from(table.hidden)
    if not _has_shown_lags(table):
        _fold_in(graph, searched, table, knowledge)
    required, limit = set(knowledge.required), knowledge.max_parents
    for child in graph if limit is not None else ():
        ranked = sorted(graph.in_edges(child, "strength"), key=lambda e: (e[:2] not in required, -e[2]))
        graph.remove_edges_from([edge[:2] for edge in ranked[limit:]])
    return graph


def shown_constraints(table: Table, knowledge: Knowledge) -> Constraints:
    """What is known of the edges, without what was only guessed from the order and the groups of the rows."""
    fixed = np.isin(range(len(table.names)), [table.names.index(name) for name in unit_level(table)])
    varying = ~fixed & [name != table.unit_label for name in table.names]
    if not _has_shown_lags(table):
        dates = frozenset(column.name for column in table.columns if column.is_date)
        context = {name: own for name, own in table.context.items() if own.role != "unit"}
        table = replace(table, roots=dates, context=context)
    known = knowledge.constraints(table)
    # What differs between a unit's rows cannot have set what they all share.
    return replace(known, allowed=known.allowed & ~np.outer(varying, fixed) | known.required)


def _has_shown_lags(table: Table) -> bool:
    return any(own.role == "lag" and own.shown for own in table.context.values())


def with_lags_marked(graph: nx.DiGraph, table: Table) -> nx.DiGraph:
    """The graph in which each edge has a `lag`, without the lagged copies that cause nothing."""
    graph = graph.copy()
    graph.remove_nodes_from([name for name in table.context if name in graph and not graph.degree(name)])
    for cause, _, data in graph.edges(data=True):
        data["lag"] = table.context[cause].lag if cause in table.context else 0
    return graph


def by_variable(edges: pd.DataFrame, table: Table) -> pd.DataFrame:
    """A table of edges in which a cause such as `x[t-2]` is the variable `x`, with a `lag` of 2."""
    causes = pd.Series([table.source_of(name) for name in edges["cause"]], edges.index, object)
    lags = [table.context[name].lag if name in table.context else 0 for name in edges["cause"]]
    edges = edges.drop(columns="lag", errors="ignore").assign(cause=causes)
    edges.insert(2, "lag", pd.Series(lags, edges.index, int))
    return edges


def _fold_in(graph: nx.DiGraph, searched: nx.DiGraph, table: Table, knowledge: Knowledge) -> None:
    """Add the edges that the hidden columns stand for, and claim no direction on the strength of a guess."""
    allowed, position = shown_constraints(table, knowledge).allowed, table.names.index

    def untested(cause: Name, effect: Name) -> dict[str, Any]:
        direction = "uncertain" if allowed[position(effect), position(cause)] else "given"
        return {"direction": direction, "evidence": math.nan, "confidence": math.nan}

    for cause, effect, data in graph.edges(data=True):
        if data["direction"] == "given" and allowed[position(effect), position(cause)]:
            data |= untested(cause, effect)
    for name, effect, data in sorted(
        searched.out_edges(table.hidden, True), key=lambda edge: -edge[2]["strength"]
    ):
        role, source = table.context[name][:2]
        cause = source if role == "lag" else table.unit_label if source == effect else None
        if cause is None or cause == effect or cause not in table.names or graph.has_edge(cause, effect):
            continue
        if allowed[position(cause), position(effect)] and not nx.has_path(graph, effect, cause):
            graph.add_edge(cause, effect, **data | untested(cause, effect))
