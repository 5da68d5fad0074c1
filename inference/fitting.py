"""A model for a known graph."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import networkx as nx

from tscm._util.errors import InputError
from tscm.data.columns import Name
from tscm.data.experiments import Interventions
from tscm.data.preparing import Types, prepare
from tscm.data.table import Table
from tscm.inference.assembling import fit_families, model_of
from tscm.inference.ladder.family import Rung
from tscm.inference.protocols import Learner
from tscm.model.graph import require_acyclic
from tscm.model.tscm import TSCM


def fit(
    table: Any,
    graph: nx.DiGraph | Iterable[tuple[Name, Name]],
    types: Types | None = None,
    *,
    interventions: Interventions = None,
    rungs: Sequence[Rung] = (),
    learner: Callable[[Table], Learner] | None = None,
    seed: int = 0,
) -> TSCM:
    """Fit a mechanism to each usable column of `table`, given its parents in `graph`.

    Args:
        table: A pandas, Polars or Arrow table, a 2-D array or a mapping of columns.
        graph: A `networkx.DiGraph` or `(cause, effect)` pairs. A column that it leaves out has no parents.
        types: The types of any columns that should not be inferred.
        interventions: The rows in which an experiment set each variable, as `tscm.discover` takes them.
        rungs: Further kinds of mechanism, each a `tscm.Rung`, for the ladder to try beside its own.
        learner: Builds a `Learner` from the typed table, in place of the ladder.
        seed: Draws missing cells, and chooses the rows where the table has more than 100,000.

    Returns:
        The model, with a variable for each usable column.

    Examples:
        >>> truth = tscm.TSCM({"x": tscm.Continuous(), "y": tscm.Continuous(tscm.Linear({"x": 2.0}))})
        >>> model = tscm.fit(truth.sample(1000), [("x", "y")])
        >>> round(model.effect("y", {"x": 1.0}, {"x": 0.0}).estimate)
        2
    """
    graph, typed = _as_dag(graph), prepare(table, types, interventions)
    return model_of(fit_families(typed, graph, rungs, learner, seed), typed, graph)


def _as_dag(graph: Any) -> nx.DiGraph:
    if isinstance(graph, str | Mapping) or (isinstance(graph, nx.Graph) and not graph.is_directed()):
        raise InputError(f"The graph must be a networkx.DiGraph or (cause, effect) pairs, not {graph!r:.60}.")
    try:
        graph = nx.DiGraph(graph)
    except (nx.NetworkXError, TypeError) as error:
        raise InputError(f"The graph must be a networkx.DiGraph or (cause, effect) pairs: {error}") from None
    require_acyclic(graph)
    return graph
