"""A model with time for a known graph: an ordinary model of one step, which reads the past and the clock."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from tscm._util.errors import InputError, require_name
from tscm.data.columns import Name
from tscm.data.series.clock import Clock, Timeline
from tscm.data.series.context import rule_of
from tscm.data.series.names import lagged, split_lag
from tscm.data.series.settings import STEPS
from tscm.data.table import Table
from tscm.inference.rows.lags import further_parents, longest_lag
from tscm.inference.rows.widening import in_time_order, with_lags, without_copies_of_time, without_flat
from tscm.model.graph import require_acyclic
from tscm.model.series.dynamic import DynamicTSCM
from tscm.model.series.inputs import Input, Successor, Ticks
from tscm.model.tscm import TSCM

MOST_STARTS = 256  # units whose first values a model keeps, so that its paths begin as the table's did


def fit_series(
    table: Table,
    line: Timeline,
    edges: Any,
    lags: int | None,
    unit: Name,
    fit: Callable[[Table, nx.DiGraph], TSCM],
) -> DynamicTSCM:
    """Fit the edges, and any trends and seasons that help.

    If no edge states a lag, each variable may also read its own past and that of its parents.
    """
    graph = _unrolled(edges, table.all_names)
    table, varying = in_time_order(without_copies_of_time(table, line), line)
    stated = {lag for lag in (split_lag(name, table.all_names) for name in graph) if lag[1]}
    for name, lag in stated:
        if name in table.set_aside:
            raise InputError(f"The graph needs column {name!r}, which is set aside: {table.set_aside[name]}.")
        if lags is not None and lag > lags:
            raise InputError(f"The graph has {lagged(name, lag)!r}, but `lags` is {lags}.")

    clock = list(table.context)
    offered = {name: list(clock) for name in varying}
    chosen = set(stated)
    for name in () if stated else varying:
        for lag in range(1, 1 + (longest_lag(line, len(varying)) if lags is None else lags)):
            chosen.add((name, lag))
            for child in (name, *graph.succ.get(name, ())):
                offered.setdefault(child, []).append(lagged(name, lag))

    wide = without_flat(with_lags(table, line, chosen, shown=True))
    known = {name: [parent for parent in graph.pred[name] if parent in wide.names] for name in graph}
    offered = {
        child: [x for x in own if x in wide.names] for child, own in offered.items() if child in wide.names
    }
    for child, parents in further_parents(wide, known, offered).items():
        graph.add_edges_from((parent, child) for parent in parents)
    read = {lag for lag in chosen if lagged(*lag) in graph}
    wide = without_flat(with_lags(table, line, read, shown=True))
    return in_time(fit(*one_step(wide, graph)), wide, line.clock, unit)


def one_step(table: Table, graph: nx.DiGraph) -> tuple[Table, nx.DiGraph]:
    """The table and the graph of a model's step: without unit means or inputs that nothing reads."""
    trend = next((name for name, own in table.context.items() if own.role == "clock"), None)
    unread = [
        name
        for name, own in table.context.items()
        if own.role == "unit mean" or not (graph.succ.get(name) or name == trend)
    ]
    graph = graph.copy()
    graph.remove_nodes_from(unread)
    return table.without(unread), graph


def in_time(step: TSCM, table: Table, clock: Clock, unit: Name) -> DynamicTSCM:
    """The model with time, from one that was fitted to lagged rows in time order."""
    units = np.zeros(table.rows) if table.units is None else table.units
    firsts = np.random.default_rng(0).permutation(np.unique(units, return_index=True)[1])[:MOST_STARTS]
    ticks = table.values[table.names.index(clock.name)]
    follows = (np.diff(units) == 0) & ((np.abs(np.diff(ticks) - 1) <= STEPS.jitter) | (not clock.regular))

    def starts(values: np.ndarray) -> tuple[float, ...]:
        return tuple(pd.Series(values).bfill().ffill()[firsts].tolist())

    parts: dict[Name, Any] = {}
    columns = []
    for name, values in zip(table.names, table.values, strict=True):
        if name not in step.names:
            continue
        column = step.column(name)
        if name in table.context:
            parts[name] = Input(column.kind, column.levels, starts(values))
        elif name in table.roots and (rule := rule_of(values[:-1][follows], values[1:][follows])):
            last = lagged(name)
            parts[name] = Successor(last, rule, column.kind, column.levels)
            earlier = pd.Series(values - rule.increment).replace(
                dict(zip(rule.after, rule.before, strict=True))
            )
            parts[last] = Input(column.kind, column.levels, starts(earlier.to_numpy()))
            columns += [] if last in step.names else [replace(column, name=last)]
    parts[clock.name] = Ticks(clock, unit, starts(ticks))
    return DynamicTSCM.of(step.with_mechanisms(parts, columns))


def _unrolled(edges: Any, names: list[Name]) -> nx.DiGraph:
    """The graph in which a lagged cause is a node of its own, such as `x[t-1]`."""
    graph = nx.DiGraph()
    for cause, effect, data in _with_attributes(edges):
        (cause, lag), (_, effect_lag) = split_lag(cause, names), split_lag(effect, names)
        lag = lag or data.get("lag") or int(cause == effect)
        if effect_lag or not isinstance(lag, int | np.integer) or lag < 0:
            raise InputError(f"The edge {cause!r} -> {effect!r} needs a lag of 0 or more, at its cause.")
        require_name("The graph", cause, names)
        require_name("The graph", effect, names)
        graph.add_edges_from([(lagged(cause, lag), effect, data)])
    require_acyclic(graph, "Within one step, the graph")
    return graph


def _with_attributes(edges: Any) -> Iterable[tuple[Name, Name, dict[str, Any]]]:
    if isinstance(edges, nx.DiGraph):
        return edges.edges(data=True)
    if isinstance(edges, pd.DataFrame) and {"cause", "effect"} <= set(edges):
        return [(row.pop("cause"), row.pop("effect"), row) for row in edges.to_dict("records")]
    listed: list[Any] = list(edges) if isinstance(edges, Iterable) else [None]
    if not all(isinstance(edge, list | tuple) and len(edge) in (2, 3) for edge in listed):
        raise InputError(
            f"The graph must be a networkx.DiGraph or (cause, effect, lag) triples, not {edges!r:.60}."
        )
    return [(edge[0], edge[1], {"lag": edge[2]} if len(edge) == 3 else {}) for edge in listed]
