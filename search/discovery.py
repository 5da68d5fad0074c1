"""From a table to a causal graph."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from tscm._util.errors import InputError, whole_seed
from tscm._util.parallel import one_blas_thread
from tscm.data.canonical import canonical
from tscm.data.columns import Name
from tscm.data.experiments import Interventions
from tscm.data.notices import Notice
from tscm.data.preparing import Types
from tscm.data.table import Table
from tscm.inference.protocols import Learner, Score
from tscm.inference.rows.declaring import Declaration, Rows, read_rows
from tscm.inference.rows.widening import widened, with_subjects
from tscm.search.knowledge import Knowledge
from tscm.search.presets import PRESETS
from tscm.search.result import Discovery, found_graph
from tscm.search.series.levels import search_levels
from tscm.search.series.preset import DefaultInContext
from tscm.search.series.result import GroupedDiscovery, SeriesDiscovery, fields_of
from tscm.search.series.showing import shown_graph, with_lags_marked

if TYPE_CHECKING:
    from tscm.inference.ladder.family import Rung

MIN_ROWS = 10


def discover(
    table: Any,
    types: Types | None = None,
    knowledge: Knowledge | None = None,
    preset: str = "default",
    seed: int = 0,
    *,
    time: Name = None,
    lags: int | None = None,
    unit: Any = None,
    weights: Any = None,
    frequencies: bool | None = None,
    interventions: Interventions = None,
    time_budget: float | None = None,
    rungs: Sequence[Rung] = (),
    learner: Callable[[Table], Learner] | None = None,
    score: Score | None = None,
    progress: Callable[[str], None] | None = None,
) -> Discovery:
    """Learn a causal graph from a table, and say which of its arrows the data supports.

    Rows that turn out to be a series, or to share a subject, are allowed for even if nothing declares it.

    Args:
        table: A pandas, Polars or Arrow table, a 2-D array or a mapping of columns.
        types: The types of any columns that should not be inferred, or "ignore".
        knowledge: Tiers, required and forbidden edges, and a limit on parents.
        preset: "default"; "fast", a rough graph from second moments; or "paper", TRACER as published.
        seed: Chooses the rows of a long table, and seeds the paper's forests.
        time: The column of times, which makes the rows a series. Edges then have a `lag`.
        lags: The longest lag, by default chosen from the data. Without `time`, the rows are taken to be in
            order, and 0 says that they are independent.
        unit: A column's name, or one label a row. The rows of a unit, such as a patient, may be dependent.
        weights: A column's name, or one weight a row.
        frequencies: Whether the weights count copies of a row, or else are sampling weights. By default
            whole numbers count copies, unless none is small and the table is no cross-tabulation.
        interventions: `{name: mask}` of the rows in which an experiment set each variable, or the name of
            a column that holds each row's targets.
        time_budget: Seconds after which the best graph so far is returned.
        rungs: Further kinds of mechanism, each a `tscm.Rung`, for the ladder to try beside its own.
        learner: Builds a `Learner` from the typed table, in place of the preset's.
        score: Turns a family's log-likelihood into its score, in place of the preset's.
        progress: Called with a line of text as the search goes on.

    Returns:
        The graph, with each edge's strength and support, and the fitted model.

    Examples:
        >>> truth = tscm.random_model(columns=4, edges=3, seed=0)
        >>> found = tscm.discover(truth.sample(1000))
        >>> tscm.compare(found.graph, truth.graph).f1
        1.0
    """
    check_settings(knowledge, preset, seed, time_budget)
    searcher = Searcher(preset, seed, rungs, learner, score, time_budget, progress)
    declared = Declaration(time, lags, unit, weights, frequencies)
    rows = read_rows(table, types, interventions, declared)
    if rows.table.rows < MIN_ROWS:
        raise InputError(
            f"The table has {rows.table.rows} rows, which is too few. A search needs {MIN_ROWS}."
        )
    if len(rows.table.all_names) < 2 and not declared.is_series:
        raise InputError("The table has only one column, which is too few. A graph needs two or more.")

    known = without_described(knowledge, declared)
    grouped = with_units(rows, declared, known)
    wide = widened(grouped, lags, known.names)
    searched = search_levels(wide, known, searcher)
    given = {"knowledge": knowledge, "time budget": time_budget, "lags": lags} | declared.named
    settings = {**searched.settings, **{name: value for name, value in given.items() if value is not None}}
    found = replace(searched, settings=settings, knowledge=knowledge)
    if wide is rows.table and wide.units is None:
        return found

    graph = shown_graph(searched.graph, wide, known)
    if rows.line:
        shown = fields_of(found) | {"graph": with_lags_marked(graph, wide)}
        return SeriesDiscovery(
            **shown, searched=found, clock=rows.line.clock, unit=declared.named.get("unit")
        )
    graph.add_nodes_from((column.name, {"type": column.kind}) for column in rows.table.columns)
    shown = fields_of(found) | {"graph": graph, "table": rows.table}
    return GroupedDiscovery(**shown, searched=found, units=grouped.table.units)


def with_units(rows: Rows, declared: Declaration, knowledge: Knowledge) -> Rows:
    """The rows with their units, which are sought if nothing is declared."""
    if rows.line or declared.lags is not None or rows.table.units is not None or rows.table.context:
        return rows
    return replace(rows, table=with_subjects(rows, [name for edge in knowledge.required for name in edge]))


def without_described(knowledge: Knowledge | None, declared: Declaration) -> Knowledge:
    """The knowledge without the columns that only describe the rows, such as a time in the first tier."""
    knowledge = knowledge or Knowledge()
    return knowledge.about(set(knowledge.names) - set(declared.named.values()))


@dataclass(frozen=True)
class Searcher:
    """Searches a typed table whose rows are independent, given any context that it has."""

    preset: str
    seed: int
    rungs: Sequence[Rung] = ()
    learner: Callable[[Table], Learner] | None = None
    score: Score | None = None
    time_budget: float | None = None
    progress: Callable[[str], None] | None = None
    started: float = field(default_factory=lambda: time.monotonic())  # one budget covers all its searches

    def __call__(self, table: Table, knowledge: Knowledge) -> Discovery:
        sample = canonical(table, self.seed, table.rows)
        if table.weights is not None and (self.preset != "default" or self.learner):
            sample = _thinned(sample, self.seed)
        preset = DefaultInContext if table.context and self.preset == "default" else PRESETS[self.preset]
        deadline = math.inf if self.time_budget is None else self.started + self.time_budget
        constraints = knowledge.constraints(sample)
        with one_blas_thread():
            search = preset(
                sample, constraints, self.seed, self.learner, self.rungs, self.score, deadline, self.progress
            )
            search.run()
            graph = found_graph(search, table)

        notices = sample.notices
        if search.rows_used < sample.rows:
            text = f"The search used a random {search.rows_used:,} of the {table.rows:,} rows."
            notices += (Notice("rows", text),)
        if search.stopped_early:
            text = f"The search stopped early, after {self.time_budget:g} s. This is the best graph so far."
            notices += (Notice("stopped early", text),)
        settings = {"preset": self.preset, "seed": self.seed, "rows": table.rows}
        settings["rows searched"] = search.rows_used
        return Discovery(
            graph, table, notices, settings, search.stopped_early, search.learner, self.rungs, knowledge
        )


def _thinned(table: Table, seed: int) -> Table:
    """Unweighted rows for fits that read no weights: each is kept with a chance in proportion to its own."""
    weights = table.effective_weights
    chances = weights / min(np.quantile(weights, 0.99), weights.sum() / MIN_ROWS)
    kept = np.random.default_rng(seed).random(table.rows) < chances
    return replace(table.take(np.flatnonzero(kept)), weights=None)


def check_settings(knowledge: Any, preset: Any, seed: Any, time_budget: Any) -> None:
    if not isinstance(knowledge, Knowledge | None):
        raise InputError(f"`knowledge` must be a tscm.Knowledge, not {knowledge!r:.60}.")
    if not isinstance(preset, str) or preset not in PRESETS:
        raise InputError(f"The preset is {preset!r}. Choose from: {', '.join(PRESETS)}.")
    whole_seed(seed)
    if time_budget is not None and not (isinstance(time_budget, Real) and float(time_budget) > 0):
        raise InputError(f"The time budget must be a positive number of seconds, not {time_budget!r}.")
