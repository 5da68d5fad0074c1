"""From a table to a causal graph."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

from tscm._util.errors import InputError, whole_seed
from tscm._util.parallel import one_blas_thread
from tscm.data.canonical import canonical
from tscm.data.experiments import Interventions
from tscm.data.notices import Notice
from tscm.data.preparing import Types, prepare
from tscm.data.table import Table
from tscm.inference.protocols import Learner, Score
from tscm.search.knowledge import Knowledge
from tscm.search.presets import PRESETS
from tscm.search.result import Discovery, found_graph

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
    interventions: Interventions = None,
    time_budget: float | None = None,
    rungs: Sequence[Rung] = (),
    learner: Callable[[Table], Learner] | None = None,
    score: Score | None = None,
    progress: Callable[[str], None] | None = None,
) -> Discovery:
    """Learn a causal graph from a table, and say which of its arrows the data supports.

    Args:
        table: A pandas, Polars or Arrow table, a 2-D array or a mapping of columns.
        types: The types of any columns that should not be inferred, or "ignore".
        knowledge: Tiers, required and forbidden edges, and a limit on parents.
        preset: "default"; "fast", a rough graph from second moments; or "paper", TRACER as published.
        seed: Chooses the rows of a long table, and seeds the paper's forests.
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
    deadline = time.monotonic() + (math.inf if time_budget is None else time_budget)
    typed = prepare(table, types, interventions)
    if typed.rows < MIN_ROWS:
        raise InputError(f"The table has {typed.rows} rows, which is too few. A search needs {MIN_ROWS}.")
    if len(typed.all_names) < 2:
        raise InputError("The table has only one column, which is too few. A graph needs two or more.")

    sample = canonical(typed, seed, typed.rows)
    constraints = (knowledge or Knowledge()).constraints(sample)
    with one_blas_thread():
        search = PRESETS[preset](sample, constraints, seed, learner, rungs, score, deadline, progress)
        search.run()
        graph = found_graph(search, typed)

    notices = sample.notices
    if search.rows_used < sample.rows:
        notices += (
            Notice("rows", f"The search used a random {search.rows_used:,} of the {typed.rows:,} rows."),
        )
    if search.stopped_early:
        text = f"The search stopped early, after {time_budget:g} s. This is the best graph so far."
        notices += (Notice("stopped early", text),)
    settings = {"preset": preset, "seed": seed, "rows": typed.rows, "rows searched": search.rows_used}
    given = {"knowledge": knowledge, "time budget": time_budget}
    settings |= {name: value for name, value in given.items() if value is not None}
    return Discovery(graph, typed, notices, settings, search.stopped_early, search.learner, rungs, knowledge)


def check_settings(knowledge: Any, preset: Any, seed: Any, time_budget: Any) -> None:
    if not isinstance(knowledge, Knowledge | None):
        raise InputError(f"`knowledge` must be a tscm.Knowledge, not {knowledge!r:.60}.")
    if not isinstance(preset, str) or preset not in PRESETS:
        raise InputError(f"The preset is {preset!r}. Choose from: {', '.join(PRESETS)}.")
    whole_seed(seed)
    if time_budget is not None and not (isinstance(time_budget, Real) and float(time_budget) > 0):
        raise InputError(f"The time budget must be a positive number of seconds, not {time_budget!r}.")
