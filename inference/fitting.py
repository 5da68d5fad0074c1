"""A model for a known graph."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import networkx as nx

from tscm._util.errors import InputError
from tscm.data.columns import Name
from tscm.data.experiments import Interventions
from tscm.data.preparing import Types
from tscm.data.table import Table
from tscm.inference.assembling import fit_families, model_of
from tscm.inference.ladder.family import Rung
from tscm.inference.protocols import Learner
from tscm.inference.rows.declaring import Declaration, read_rows
from tscm.inference.rows.series import fit_series
from tscm.model.graph import require_acyclic
from tscm.model.tscm import TSCM


def fit(
    table: Any,
    graph: nx.DiGraph | Iterable[tuple[Name, Name] | tuple[Name, Name, int]],
    types: Types | None = None,
    *,
    time: Name = None,
    lags: int | None = None,
    unit: Any = None,
    weights: Any = None,
    frequencies: bool | None = None,
    interventions: Interventions = None,
    rungs: Sequence[Rung] = (),
    learner: Callable[[Table], Learner] | None = None,
    seed: int = 0,
) -> Any:
    """Fit a mechanism to each usable column of `table`, given its parents in `graph`.

    Args:
        table: A pandas, Polars or Arrow table, a 2-D array or a mapping of columns.
        graph: A `networkx.DiGraph` or `(cause, effect)` pairs. A column that it leaves out has no parents.
        types: The types of any columns that should not be inferred.
        time: The column of times. The model then has time, and an edge may be `(cause, effect, lag)`.
        lags: The longest lag. If no edge states one, each variable reads as much of its own past and of its
            parents' as helps.
        unit: The column that tells one series from another. No lag crosses from one unit to the next.
        weights: Frequencies or sampling weights, as `tscm.discover` takes them.
        frequencies: Whether the weights count copies of a row.
        interventions: The rows in which an experiment set each variable, as `tscm.discover` takes them.
        rungs: Further kinds of mechanism, each a `tscm.Rung`, for the ladder to try beside its own.
        learner: Builds a `Learner` from the typed table, in place of the ladder.
        seed: Draws missing cells, and chooses the rows where the table has more than 100,000.

    Returns:
        A `TSCM` with a variable for each usable column, or for a series a `DynamicTSCM`.

    Examples:
        >>> truth = tscm.TSCM({"x": tscm.Continuous(), "y": tscm.Continuous(tscm.Linear({"x": 2.0}))})
        >>> model = tscm.fit(truth.sample(1000), [("x", "y")])
        >>> round(model.effect("y", {"x": 1.0}, {"x": 0.0}).estimate)
        2
    """

    def fit_rows(typed: Table, dag: nx.DiGraph) -> TSCM:
        return model_of(fit_families(typed, dag, rungs, learner, seed), typed, dag)

    declared = Declaration(time, lags, unit, weights, frequencies)
    rows = read_rows(table, types, interventions, declared)
    if rows.line:
        return fit_series(rows.table, rows.line, graph, lags, declared.named.get("unit"), fit_rows)
    return fit_rows(rows.table, _as_dag(graph))


def _as_dag(graph: Any) -> nx.DiGraph:
    if isinstance(graph, str | Mapping) or (isinstance(graph, nx.Graph) and not graph.is_directed()):
        raise InputError(f"The graph must be a networkx.DiGraph or (cause, effect) pairs, not {graph!r:.60}.")
    try:
        graph = nx.DiGraph(graph)
    except (nx.NetworkXError, TypeError) as error:
        raise InputError(f"The graph must be a networkx.DiGraph or (cause, effect) pairs: {error}") from None
    if any(lag for *_, lag in graph.edges(data="lag")):
        raise InputError("The graph has lagged edges. Name the column of times with `time` (--time).")
    require_acyclic(graph)
    return graph
