"""A model for a known graph."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np

from tscm._util.errors import InputError, unknown_name
from tscm.data.canonical import FIT_ROWS, canonical
from tscm.data.columns import Bounds, Column, Name
from tscm.data.experiments import Interventions
from tscm.data.preparing import Types, prepare
from tscm.data.table import Table
from tscm.inference.ladder.design import TERMS
from tscm.inference.ladder.learner import Ladder
from tscm.inference.protocols import Learner
from tscm.model.graph import require_acyclic

if TYPE_CHECKING:
    from tscm.model.tscm import TSCM

MAX_PARENTS = TERMS - 1


def fit(
    table: Any,
    graph: nx.DiGraph | Iterable[tuple[Name, Name]],
    types: Types | None = None,
    *,
    interventions: Interventions = None,
    learner: Callable[[Table], Learner] | None = None,
    seed: int = 0,
) -> TSCM:
    """Fit a mechanism to each usable column of `table`, given its parents in `graph`.

    Args:
        table: A pandas, Polars or Arrow table, a 2-D array or a mapping of columns.
        graph: A `networkx.DiGraph` or `(cause, effect)` pairs. A column that it leaves out has no parents.
        types: The types of any columns that should not be inferred.
        interventions: The rows in which an experiment set each variable, as `tscm.discover` takes them.
        learner: Builds a `Learner` from the typed table. The default is that of `discover`.
        seed: Chooses the rows, where the table has more than 100,000.
    """
    from tscm.model.tscm import TSCM

    graph, typed = _as_dag(graph), prepare(table, types, interventions)
    for name in graph:
        if name not in typed.all_names:
            raise unknown_name("The graph", name, typed.all_names)
        if name in typed.set_aside and graph.degree(name):
            raise InputError(f"The graph needs column {name!r}, which is set aside: {typed.set_aside[name]}.")
        if graph.in_degree(name) > MAX_PARENTS:
            raise InputError(f"{name!r} has {graph.in_degree(name)} parents, and the limit is {MAX_PARENTS}.")

    # A variable that an experiment set in every row, as in a trial, follows the experiment's own law.
    assigned = (typed.intervened | np.isnan(typed.values)).all(axis=1, keepdims=True)
    assigned[[bool(graph.pred.get(name)) for name in typed.names]] = False
    arranged = canonical(replace(typed, intervened=typed.intervened & ~assigned), seed, FIT_ROWS)
    position = {name: index for index, name in enumerate(arranged.names)}
    families = [
        (position[name], tuple(sorted(position[parent] for parent in graph.pred.get(name, ()))))
        for name in typed.names
    ]
    for name, family in zip(typed.names, families, strict=True):
        if arranged.usable(family).sum() < 2:
            raise InputError(
                f"Too few rows hold {name!r} and all its parents, outside experiments, to fit it."
            )
    fits = (learner or Ladder)(arranged).fit(families)
    uncertain = [(a, b) for a, b, direction in graph.edges(data="direction") if direction == "uncertain"]
    mechanisms = {name: fitted.mechanism() for name, fitted in zip(typed.names, fits, strict=True)}
    columns = map(_with_range, typed.columns, typed.values)
    return TSCM(mechanisms, columns=columns, graph=graph, uncertain=uncertain)


def _with_range(column: Column, values: np.ndarray) -> Column:
    """A number's column with the range that the rows cover, beyond which a query extrapolates."""
    if column.is_categorical:
        return column
    return replace(column, observed=Bounds(float(np.nanmin(values)), float(np.nanmax(values))))


def _as_dag(graph: Any) -> nx.DiGraph:
    if isinstance(graph, str | Mapping) or (isinstance(graph, nx.Graph) and not graph.is_directed()):
        raise InputError(f"The graph must be a networkx.DiGraph or (cause, effect) pairs, not {graph!r:.60}.")
    try:
        graph = nx.DiGraph(graph)
    except (nx.NetworkXError, TypeError) as error:
        raise InputError(f"The graph must be a networkx.DiGraph or (cause, effect) pairs: {error}") from None
    require_acyclic(graph)
    return graph
