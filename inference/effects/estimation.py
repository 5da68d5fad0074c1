"""The effect of one column on another, from the rows themselves."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_hashable, is_list_like

from tscm._util.errors import InputError, listing, whole_seed
from tscm._util.parallel import one_blas_thread
from tscm.data.columns import Name
from tscm.data.experiments import Interventions
from tscm.data.preparing import Types
from tscm.data.table import Table
from tscm.inference.effects import question as asking
from tscm.inference.effects.adjustment import (
    Adjustment,
    Arrows,
    adjustments,
    affected,
    arrows_of,
    checked_tiers,
    tiers_around,
)
from tscm.inference.effects.analysis import UNKNOWN, Analysis, Effect
from tscm.inference.effects.question import Question
from tscm.inference.effects.result import Estimate, effect_table, spelled

LEAST_OVERLAP = 0.4  # where fewer rows than this have overlap, the effect is theirs alone
NOTABLE = 0.02  # the share of rows without overlap that earns a notice
THIN_OVERLAP = 0.5  # a dose that fewer of the rows could get is named in a notice
LEAST_VARIATION = 1e-3  # the share of a dose's variance that its covariates must leave
MOST_READINGS = 12  # each is a whole estimate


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
    frame, seed = asking.frame_of(table), whole_seed(seed)
    names = table.all_names if isinstance(table, Table) else frame.columns.tolist()
    asking.require_name("The treatment", treatment, names)
    asking.require_name("The outcome", outcome, names)
    if treatment == outcome:
        raise InputError(f"{treatment!r} is both the treatment and the outcome. Name two columns.")
    tiers = checked_tiers(tiers, names)
    stated = None if adjust is None else _checked_adjust(adjust, treatment, outcome, names)
    arrows = None if graph is None else arrows_of(graph)
    design = {name for name in (weights, unit) if is_hashable(name) and name is not None}
    # A column that is merely a node of the graph is a candidate too, unless it holds the weights or units.
    linked = arrows.linked if arrows else set()
    named = set().union(*tiers, linked) if stated is None else set(stated)
    nodes = set(arrows.certain) if arrows and stated is None else set()
    candidates = named | (nodes - design)

    earlier = tiers_around(treatment, tiers)[0]
    required = {treatment, outcome} | (named & (earlier | linked) if stated is None else named)
    typed = asking.typed_table(table, frame, types, interventions, required, candidates)
    # A node with no arrow says nothing, so its copy's arrows speak for both.
    twins = {name for group in typed.dependent if len(group) == 2 and group & required for name in group}
    candidates -= twins - required
    cells = typed.weights if weights is None else asking.cells_of("weights", weights, frame)
    question = Question(
        table=typed,
        treatment=asking.usable_column("treatment", treatment, typed),
        outcome=asking.usable_column("outcome", outcome, typed),
        contrast=contrast,
        level=level,
        weights=None if cells is None else asking.checked_weights(pd.Series(cells), frequencies),
        frequencies=frequencies,
        units=None if unit is None else asking.checked_units(asking.cells_of("unit", unit, frame)),
        unit_name=unit if is_hashable(unit) else None,
        seed=seed,
    )

    after = affected(treatment, arrows, tiers) | {outcome}
    usable = {treatment, outcome} | (candidates & set(typed.names))
    # A cause that cannot be read is as good as hidden. A constant or the unit is not.
    harmless = {question.unit_name, *(name for name in typed.set_aside if _is_constant(frame, name))}
    for name in stated or ():
        if name not in harmless:
            asking.usable_column("adjusted column", name, typed)
    usable |= named & (harmless | (set(typed.set_aside) - linked))
    observed = [name for name in typed.all_names if name in usable]
    readings, rows, notices = _plan(question, observed, stated, arrows, tiers)
    free = [name for name in names if name not in named | design | {outcome}]
    if free and tiers and stated is None and arrows is None:
        notices.append(f"Not adjusted for, since they are in no tier: {listing(free)}.")
    if late := [name for name in stated or () if name in after]:
        notices.append(
            f"The graph or tiers put {listing(late)} after the treatment, so adjusting biases the effect."
        )
    nothing = Estimate(treatment, outcome, by_row=pd.Series(np.nan, frame.index, name="effect"), _frame=frame)
    with one_blas_thread():
        result = _estimate(question, readings[0], rows, replace(nothing, _affected=frozenset(after)))
        result = _with_alternatives(result, question, readings[1:])
    return replace(result, notices=(*result.notices, *notices))


def _checked_adjust(adjust: Any, treatment: Name, outcome: Name, names: list[Name]) -> list[Name]:
    stated = list(adjust) if is_list_like(adjust) else [adjust]
    for name in stated:
        asking.require_name("`adjust`", name, names)
        if name in (treatment, outcome):
            raise InputError(f"`adjust` names {name!r}, which is the treatment or the outcome. Leave it out.")
    return list(dict.fromkeys(stated))


def _is_constant(frame: pd.DataFrame, name: Name) -> bool:
    return name in frame.columns and frame[name].nunique() == 1


def _plan(
    question: Question,
    observed: list[Name],
    stated: list[Name] | None,
    arrows: Arrows | None,
    tiers: list[list[Name]],
) -> tuple[list[Adjustment], np.ndarray, list[str]]:
    """The adjustments to try, the rows that may be used, and notices about both."""
    table, treatment, outcome = question.table, question.treatment.name, question.outcome.name
    everywhere = np.ones(table.rows, bool)
    if stated is not None:
        return [Adjustment(tuple(stated))], everywhere, []

    known = arrows is not None or tiers
    readings = adjustments(treatment, outcome, observed, arrows, tiers) if known else []
    if readings and readings[0].columns is not None:
        return readings, everywhere, []

    assigned = table.intervened[table.names.index(treatment)] & question.undisturbed(())
    if assigned.sum() >= asking.LEAST_TOTAL and pd.Series(question.values(treatment)[assigned]).nunique() > 1:
        notice = f"Only the rows in which an experiment set {treatment!r} are used, and taken as randomised."
        return [Adjustment(())], assigned, [notice]
    if not readings:
        raise InputError(
            f"Say what may cause both {treatment!r} and {outcome!r}: give `adjust`, `graph` or `tiers`. "
            "For a randomised trial, give adjust=[]."
        )
    return readings, everywhere, []


def _estimate(
    question: Question, adjustment: Adjustment, rows: np.ndarray, blank: Estimate, brief: bool = False
) -> Estimate:
    """The result of one adjustment. If it is `brief`, only the outcome's first level is analysed."""
    table, treatment = question.table, question.treatment.name
    if adjustment.columns is None:
        return replace(blank, notices=(adjustment.obstacle,))
    columns = [name for name in adjustment.columns if name != question.unit_name]
    left_out = {name: table.set_aside[name] for name in columns if name in table.set_aside}
    notices = [f"Column {name!r} is not adjusted for: {reason}." for name, reason in left_out.items()]
    adjusted = tuple(name for name in adjustment.columns if name not in left_out)
    for name in (treatment, question.outcome.name):
        for sources in (group - {name} for group in table.dependent if name in group):
            if sources <= set(adjusted):
                others = listing(sorted(sources, key=str))
                reason = f"{name!r} follows exactly from what is adjusted for: {others}."
                return replace(blank, notices=(reason, *notices))
    undisturbed = question.undisturbed(adjusted)
    if disturbed := np.count_nonzero(rows & ~undisturbed):
        notices.append(
            f"{disturbed:,} rows are left out: an experiment set a column that may carry the effect."
        )

    analysis, *other_levels = question.analyse(adjusted, rows & undisturbed, all_levels=not brief)
    if reason := _one_sided(question, analysis):
        return replace(blank, adjusted=adjusted, notices=(reason, *notices))
    study, overlapping = analysis.study, analysis.overlapping()
    overlap = float(np.average(overlapping, weights=study.weights))
    population = overlapping | (overlap >= LEAST_OVERLAP)
    effect = analysis.effect(population)
    if np.isnan(effect.estimate) or overlap < NOTABLE or _is_determined(analysis):
        reason = f"The adjusted columns all but determine {treatment!r}, so no like rows can be compared."
        return replace(blank, adjusted=adjusted, overlap=0.0, notices=(reason, *notices))

    contrast = on_treated = None
    if analysis.contrast is not None:
        baseline, compared = analysis.values[[*analysis.contrast]]
        contrast = question.label(baseline), question.label(compared)
    if question.treatment.is_categorical:
        on_treated = analysis.effect(population, on_treated=True)
    levels = [question.outcome.levels[code] for code in question.outcome_levels]
    by_row = np.full(table.rows, np.nan)
    by_row[study.source] = analysis.by_row()
    low, high = effect.interval
    result = replace(
        blank,
        **effect._asdict(),
        estimand=_estimand(question, contrast, levels, overlap),
        adjusted=adjusted,
        contrast=contrast,
        level=levels[0] if levels else None,
        by_row=pd.Series(by_row, blank.by_row.index, name="effect"),
        on_treated=on_treated,
        curve=_curve(question, analysis, population),
        range=(effect.estimate, effect.estimate),
        overlap=overlap,
        robustness=analysis.robustness(population, effect.estimate),
        interval_robustness=analysis.robustness(population, max(low, -high, 0)),
        learners=analysis.fits[0].shares,
        rows=len(np.unique(study.source)),
        notices=(*_overlap_notice(analysis, overlap), *notices, *_row_notices(question, analysis)),
        _analysis=analysis,
        _population=population,
    )
    thin = result.curve.index[result.curve["overlap"] < THIN_OVERLAP]
    if question.treatment.is_numeric and len(thin):
        doses = ", ".join(f"{dose:.6g}" for dose in thin)
        notice = (
            f"Most rows have almost no chance of {treatment!r} = {doses}, so there the curve is extrapolated."
        )
        result = replace(result, notices=(*result.notices, notice))
    if other_levels:
        effects = [one.effect(population) for one in (analysis, *other_levels)]
        result = replace(result, by_level=effect_table(effects[::-1], levels[::-1], question.outcome.name))
    return result


def _one_sided(question: Question, analysis: Analysis) -> str:
    """Why the rows cannot be compared, if an adjusted column is empty on one side of the contrast."""
    if analysis.contrast is None or question.treatment.is_numeric:
        return ""
    study = analysis.study
    for value in analysis.values[[*analysis.contrast]]:
        is_empty = np.isnan(study.covariates[:, study.treatment == value]).all(axis=1)
        if empty := [column.name for column in compress(study.columns, is_empty)]:
            side = f"{question.treatment.name!r} = {question.label(value)!r}"
            return f"No row with {side} holds {listing(empty)}, so no like rows can be compared."
    return ""


def _is_determined(analysis: Analysis) -> bool:
    residuals, seen = analysis.fits[0].assignment.residuals, analysis.study.seen
    if residuals is None:
        return False
    return residuals[seen].var() < LEAST_VARIATION * analysis.study.treatment[seen].var()


def _estimand(question: Question, contrast: Any, levels: list[Any], overlap: float) -> str:
    treatment, outcome = question.treatment.name, question.outcome.name
    cause = f"one unit more of {treatment!r}"
    if contrast:
        cause = f"{treatment!r} = {contrast[1]!r} against {contrast[0]!r}"
    effect = f"the probability that {outcome!r} = {levels[0]!r}" if levels else repr(outcome)
    rows = "" if overlap >= LEAST_OVERLAP else f", in the {overlap:.0%} of rows with overlap"
    return f"The average effect of {cause} on {effect}{rows}"


def _curve(question: Question, analysis: Analysis, population: np.ndarray) -> pd.DataFrame:
    places, labels = range(len(analysis.values)), list(map(question.label, analysis.values))
    baseline, name = analysis.contrast[0] if analysis.contrast else 0, question.treatment.name
    means = effect_table([analysis.mean(place, population) for place in places], labels, name)
    effects = effect_table(
        [analysis.difference(place, baseline, population) for place in places], labels, name
    )
    if question.outcome.is_categorical:
        means = means.clip(0, 1)
    means.columns, effects.columns = ["mean", "mean_low", "mean_high"], ["effect", "low", "high"]
    lacking = np.mean([fit.assignment.lacking > 0 for fit in analysis.fits], axis=0)[:, population]
    overlap = 1 - np.average(lacking, axis=1, weights=analysis.study.weights[population])
    return pd.concat([means, effects], axis=1).assign(overlap=overlap)


def _overlap_notice(analysis: Analysis, overlap: float) -> Iterator[str]:
    lack = f"In {1 - overlap:.0%} of the rows, one side of the contrast has almost no chance."
    if overlap < LEAST_OVERLAP:
        yield f"{lack} Their effect would be an extrapolation, so the estimate is that of the others."
    elif overlap < 1 - NOTABLE:
        others = analysis.effect(analysis.overlapping())
        yield (
            f"{lack} Their effect is extrapolated, and the interval is widened to match. "
            f"In the other rows it is {spelled(others.estimate, others.interval)}."
        )


def _row_notices(question: Question, analysis: Analysis) -> Iterator[str]:
    study = analysis.study
    if unseen := len(np.unique(study.source[~study.seen])):
        yield (
            f"{unseen:,} rows lack the treatment or the outcome, or have a level too rare to compare. "
            "They are taken to be like the other rows with the same adjusted columns."
        )
    if (count := len(analysis.fits)) > 1:
        has_gaps = np.isnan(study.covariates).any(axis=1)
        incomplete = [column.name for column in compress(study.columns, has_gaps)]
        yield f"Cells of {listing(incomplete)} are taken as missing at random, and imputed {count} times."
    if question.weights is not None:
        yield f"The weights are read as {'frequencies' if question.counts_copies else 'sampling weights'}."
    if question.units is not None:
        yield f"The interval counts {len(study.copies):,} units."


def _with_alternatives(result: Estimate, question: Question, readings: list[Adjustment]) -> Estimate:
    """Add the other readings. One changes the answer if it moves it by more than a standard error."""
    if not result.identified:
        hints = [f"Adjustment would give it {one.reading}." for one in readings if one.columns is not None]
        return replace(result, notices=(*result.notices, *hints[:3]))
    if not readings:
        return result

    entries, notices, spanned = [], [], [result]
    everywhere = np.ones(question.table.rows, bool)
    blank = Estimate(result.treatment, result.outcome, by_row=result.by_row)
    for adjustment in readings[:MOST_READINGS]:
        if adjustment.no_effect:
            effect = Effect(0.0, (0.0, 0.0), 0.0, 1.0)
            notices.append(f"The arrows leave the order open: {adjustment.reading}, there is no effect.")
        elif not (other := _estimate(question, adjustment, everywhere, blank, brief=True)).identified:
            effect = UNKNOWN
            notices.append(f"The answer depends on the arrows: {adjustment.reading}, it is not identified.")
        else:
            effect = Effect(other.estimate, other.interval, other.standard_error, other.p_value)
            if abs(other.estimate - result.estimate) > result.standard_error:
                spanned.append(other)
                notices.append(
                    f"The answer depends on the arrows: {adjustment.reading}, it is {spelled(*effect[:2])}."
                )
        entries.append((effect, adjustment))
    if len(readings) > MOST_READINGS:
        notices.append(
            f"{len(readings) - MOST_READINGS} more readings were not tried. Settle some arrows with tiers."
        )
    if len(spanned) > 1:
        notices.append("The interval spans those readings. Tiers or `adjust` would settle them.")

    alternatives = effect_table(
        [effect for effect, _ in entries], [one.reading for _, one in entries], "reading"
    )
    alternatives["arrows"] = [one.arrows for _, one in entries]
    alternatives["adjusted"] = [one.columns for _, one in entries]
    estimates = [result.estimate, *alternatives["estimate"].dropna()]
    overall = _spanning(spanned)
    low, high = overall.interval
    on_treated = [one.on_treated for one in spanned if one.on_treated is not None]
    return replace(
        result,
        interval=overall.interval,
        p_value=overall.p_value,
        on_treated=_spanning(on_treated) if on_treated else None,
        interval_robustness=min(one.interval_robustness for one in spanned) * (not low <= 0 <= high),
        range=(min(estimates), max(estimates)),
        alternatives=alternatives,
        notices=(*notices, *result.notices),
    )


def _spanning(effects: Sequence[Effect | Estimate]) -> Effect:
    """The first effect, with an interval that holds them all, and the p-value that agrees with it."""
    lows, highs = np.transpose([effect.interval for effect in effects])
    has_one_sign = len({effect.estimate > 0 for effect in effects}) == 1
    p_value = max(effect.p_value for effect in effects) if has_one_sign else 1.0
    return Effect(
        effects[0].estimate, (float(lows.min()), float(highs.max())), effects[0].standard_error, p_value
    )
