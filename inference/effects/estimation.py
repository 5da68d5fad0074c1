"""The effect of one column on another, from the rows themselves."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_hashable, is_list_like

from tscm._util.errors import InputError, listing, require_name, whole_seed
from tscm._util.parallel import one_blas_thread
from tscm.data.columns import Name
from tscm.data.experiments import Interventions
from tscm.data.preparing import Types
from tscm.data.table import Table
from tscm.inference.effects.adjustment import (
    Adjustment,
    Arrows,
    adjustments,
    affected,
    arrows_of,
    checked_tiers,
    tiers_around,
)
from tscm.inference.effects.alternatives import with_alternatives
from tscm.inference.effects.answer import answer
from tscm.inference.effects.question import LEAST_TOTAL, Question, frame_of, typed_table, usable_column
from tscm.inference.effects.result import Estimate
from tscm.inference.rows.weights import units_of, weights_of


def estimate(
    table: Any,
    treatment: Name,
    outcome: Name,
    adjust: Iterable[Name] | None = None,
    *,
    graph: Any = None,
    tiers: Sequence[Sequence[Name]] | None = None,
    contrast: tuple[Any, Any] | None = None,
    level: Any = None,
    weights: Any = None,
    frequencies: bool | None = None,
    unit: Any = None,
    types: Types | None = None,
    interventions: Interventions = None,
    seed: int = 0,
) -> Estimate:
    """Estimate how much a treatment changes an outcome, cross-fitted and doubly robust.

    Say what confounds the two with `adjust`, or with `graph`, `tiers` or both.

    Args:
        table: A pandas, Polars or Arrow table, a 2-D array, a mapping of columns or a `Table`.
        treatment: A column of levels, or a numeric dose.
        outcome: A column of numbers or of levels.
        adjust: The columns to adjust for; `[]` for a randomised trial. It overrides `graph` and `tiers`.
        graph: A `networkx.DiGraph`, `(cause, effect)` pairs, a result or a model. A node that is no column
            is a hidden variable. Uncertain and undirected edges are tried each way.
        tiers: Lists of names, earliest first. Columns in earlier tiers than the treatment are adjusted for.
        contrast: `(baseline, compared)` values of the treatment. By default the last level is compared with
            the first, and a dose gives its average slope.
        level: The level of a categorical outcome whose probability is wanted. By default the last.
        weights: A column's name, or one weight a row.
        frequencies: Whether the weights count copies of a row, or else are sampling weights. By default
            whole numbers count copies, unless none is small and the table is no cross-tabulation.
        unit: A column's name, or one label a row. Rows of a unit, such as a school, may be dependent.
        types: The types of any columns that should not be inferred.
        interventions: The rows in which an experiment set each variable, as `tscm.discover` takes them.
        seed: Chooses the folds and the imputations.

    Returns:
        The average effect with its 95% interval, each row's effect, and what they rest on.

    Examples:
        >>> import numpy as np
        >>> age, chance, noise = np.random.default_rng(0).normal(size=(3, 1000))
        >>> quit = chance < age / 2
        >>> table = {"age": age, "quit": quit, "gain": 3 * age + 2 * quit + noise}
        >>> low, high = tscm.estimate(table, "quit", "gain", adjust=["age"]).interval
        >>> 1.7 < low < 2 < high < 2.3
        True
    """
    frame, seed = frame_of(table), whole_seed(seed)
    names = table.all_names if isinstance(table, Table) else frame.columns.tolist()
    require_name("The treatment", treatment, names)
    require_name("The outcome", outcome, names)
    if treatment == outcome:
        raise InputError(f"{treatment!r} is both the treatment and the outcome. Name two columns.")
    known = _Known(
        tiers=checked_tiers(tiers, names),
        stated=None if adjust is None else _checked_adjust(adjust, treatment, outcome, names),
        arrows=None if graph is None else arrows_of(graph),
    )

    design = {name for name in (weights, unit) if is_hashable(name) and name is not None}
    required, candidates = {treatment, outcome} | known.required(treatment), known.candidates(design)
    typed = typed_table(table, frame, types, interventions, required, candidates)
    # A node with no arrow says nothing, so its copy's arrows speak for both.
    twins = {name for group in typed.dependent if len(group) == 2 and group & required for name in group}
    candidates -= twins - required
    question = Question(
        table=typed,
        treatment=usable_column("treatment", treatment, typed),
        outcome=usable_column("outcome", outcome, typed),
        contrast=contrast,
        level=level,
        weights=weights_of(typed.weights if weights is None else weights, frame, frequencies),
        frequencies=frequencies,
        units=units_of(unit, frame),
        unit_name=unit if is_hashable(unit) else None,
        seed=seed,
    )

    readings, rows, notices = _plan(question, known, _observed(question, known, candidates, frame))
    after = affected(treatment, known.arrows, known.tiers) | {outcome}
    notices += known.notices([name for name in names if name not in design | {outcome}], after)
    by_row = pd.Series(np.nan, frame.index, name="effect")
    blank = Estimate(treatment, outcome, by_row=by_row, _frame=frame, _affected=frozenset(after))
    with one_blas_thread():
        result = with_alternatives(answer(question, readings[0], rows, blank), question, readings[1:])
    return replace(result, notices=(*result.notices, *notices))


@dataclass(frozen=True)
class _Known:
    """What the user says of the confounders. A `stated` list of them overrides the graph and the tiers."""

    tiers: list[list[Name]]
    stated: list[Name] | None
    arrows: Arrows | None

    @cached_property
    def linked(self) -> set[Name]:
        return self.arrows.linked if self.arrows else set()

    @cached_property
    def named(self) -> set[Name]:
        """The variables of which something is said."""
        return self.linked.union(*self.tiers) if self.stated is None else set(self.stated)

    def required(self, treatment: Name) -> set[Name]:
        """Those that may have to be adjusted for, and so are kept even where they copy another column."""
        return self.linked | tiers_around(treatment, self.tiers)[0] if self.stated is None else self.named

    def candidates(self, design: set[Name]) -> set[Name]:
        """Those named, and any mere node of the graph, unless it holds the `design`: weights or units."""
        nodes = set(self.arrows.certain) if self.arrows and self.stated is None else set()
        return self.named | (nodes - design)

    def notices(self, names: list[Name], after: set[Name]) -> Iterator[str]:
        free = [name for name in names if name not in self.named]
        if free and self.tiers and self.stated is None and self.arrows is None:
            yield f"Not adjusted for, since they are in no tier: {listing(free)}."
        if late := [name for name in self.stated or () if name in after]:
            yield (
                f"The graph or tiers put {listing(late)} after the treatment, so adjusting biases the effect."
            )


def _checked_adjust(adjust: Any, treatment: Name, outcome: Name, names: list[Name]) -> list[Name]:
    stated = list(adjust) if is_list_like(adjust) else [adjust]
    for name in stated:
        require_name("`adjust`", name, names)
        if name in (treatment, outcome):
            raise InputError(f"`adjust` names {name!r}, which is the treatment or the outcome. Leave it out.")
    return list(dict.fromkeys(stated))


def _observed(question: Question, known: _Known, candidates: set[Name], frame: pd.DataFrame) -> list[Name]:
    """The variables that count as measured. A cause that cannot be read is as good as hidden."""
    table = question.table
    constants = [name for name in table.set_aside if name in frame.columns and frame[name].nunique() == 1]
    harmless = {question.unit_name, *constants}
    for name in known.stated or ():
        if name not in harmless:
            usable_column("adjusted column", name, table)
    unlinked = set(table.set_aside) - known.linked
    observed = (candidates & set(table.names)) | (known.named & (harmless | unlinked))
    observed |= {question.treatment.name, question.outcome.name}
    return [name for name in table.all_names if name in observed]


def _plan(
    question: Question, known: _Known, observed: list[Name]
) -> tuple[list[Adjustment], np.ndarray, list[str]]:
    """The adjustments to try, the rows that may be used, and notices about both."""
    table, treatment, outcome = question.table, question.treatment.name, question.outcome.name
    everywhere = np.ones(table.rows, bool)
    if known.stated is not None:
        return [Adjustment(tuple(known.stated))], everywhere, []

    readings = []
    if known.arrows or known.tiers:
        readings = adjustments(treatment, outcome, observed, known.arrows, known.tiers)
    if readings and readings[0].columns is not None:
        return readings, everywhere, []

    assigned = table.intervened[table.names.index(treatment)] & question.undisturbed(())
    if assigned.sum() >= LEAST_TOTAL and pd.Series(question.values(treatment)[assigned]).nunique() > 1:
        notice = f"Only the rows in which an experiment set {treatment!r} are used, and taken as randomised."
        return [Adjustment(())], assigned, [notice]
    if not readings:
        raise InputError(
            f"Say what may cause both {treatment!r} and {outcome!r}: give `adjust`, `graph` or `tiers`. "
            "For a randomised trial, give adjust=[]."
        )
    return readings, everywhere, []
