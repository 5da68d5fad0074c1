"""The checks that turn mechanisms into a model: names, types, levels and an acyclic graph."""

from collections.abc import Iterable, Mapping
from typing import Any

import networkx as nx

from tscm._util.errors import InputError, about, unknown_name
from tscm.data.columns import Column, Name
from tscm.model.graph import require_acyclic
from tscm.model.mechanisms.protocol import Mechanism, bounds_of, exact_values, finite_support
from tscm.model.parts.nodes import is_node, walk


def checked_columns(mechanisms: Mapping[Name, Mechanism], given: Iterable[Column]) -> tuple[Column, ...]:
    """Each variable's column, once its mechanism is known to suit it and its parents."""
    if not isinstance(mechanisms, Mapping) or not mechanisms:
        raise InputError("A model needs a mapping from one or more names to their mechanisms.")
    known = {column.name: column for column in given}
    columns = {}
    for name, mechanism in mechanisms.items():
        with about(name):
            columns[name] = _column(name, mechanism, known.get(name))
    for name, mechanism in mechanisms.items():
        for parent in mechanism.parents:
            if parent not in columns:
                raise unknown_name(f"The mechanism of {name!r}", parent, list(columns))
        with about(name):
            for part in walk(mechanism):
                if hasattr(part, "check"):
                    part.check(columns)
            for part in () if name in known else walk(mechanism):  # a given column is scaled to suit
                if hasattr(part, "check_digits"):
                    part.check_digits()
    return tuple(columns.values())


def column_of(name: Name, mechanism: Any) -> Column:
    """The column of a written variable, as its mechanism describes it."""
    levels, ordered = tuple(getattr(mechanism, "levels", ())), getattr(mechanism, "ordered", False)
    return Column(name, mechanism.kind, levels, ordered=ordered, bounds=bounds_of(mechanism))


def _column(name: Name, mechanism: Any, given: Column | None) -> Column:
    if not (isinstance(mechanism, Mechanism) and is_node(mechanism)):
        raise InputError(
            f"{mechanism!r:.60} is not a mechanism. Use one such as Continuous or Categorical, "
            "or a @tscm.node class with `kind`, `parents` and `distribution`."
        )
    own = column_of(name, mechanism)
    column, levels = given or own, own.levels
    suits_kind = column.kind == own.kind or (column.is_continuous and _is_listed(mechanism))
    if not suits_kind or column.levels != levels:
        has, needs = f"{mechanism.kind} {levels or ''}", f"{column.kind} {column.levels or ''}"
        raise InputError(f"It is {has.strip()}, but the variable is {needs.strip()}.")
    if not (0 < column.unit < float("inf") and abs(column.offset) < float("inf")):
        raise InputError("Its column needs a finite offset and a positive unit.")
    return column


def _is_listed(mechanism: Any) -> bool:
    """Whether it gives only exact values. Those may all be whole, though the variable is continuous."""
    values = finite_support(mechanism)
    return values is not None and len(values) == len(exact_values(mechanism))


def checked_graph(mechanisms: Mapping[Name, Mechanism], given: Any) -> nx.DiGraph:
    """What the mechanisms read, with any further edges of a given graph."""
    graph = nx.DiGraph()
    graph.add_nodes_from(mechanisms)
    graph.add_edges_from((parent, name) for name, m in mechanisms.items() for parent in m.parents)
    if given is not None:
        edges = [tuple(edge) for edge in getattr(given, "edges", given)]
        for name in (name for edge in edges for name in edge if name not in graph):
            raise unknown_name("The graph", name, list(graph))
        for cause, effect in set(graph.edges) - set(edges):
            raise InputError(f"The mechanism of {effect!r} reads {cause!r}, but the graph lacks that edge.")
        graph.add_edges_from(edges)
    require_acyclic(graph, "The model")
    return graph
