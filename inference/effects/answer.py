"""The estimate under one adjustment, or the reason why the rows cannot give it."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from tscm._util.errors import listing
from tscm.data.columns import Name
from tscm.inference.effects.adjustment import Adjustment
from tscm.inference.effects.analysis import Analysis
from tscm.inference.effects.question import Question
from tscm.inference.effects.result import Estimate, effect_table, spelled

LEAST_OVERLAP = 0.4  # where fewer rows than this have overlap, the effect is theirs alone
NOTABLE = 0.02  # the share of rows without overlap that earns a notice
THIN_OVERLAP = 0.5  # a dose that fewer of the rows could get is named in a notice
LEAST_VARIATION = 1e-3  # the share of a dose's variance that its covariates must leave


def answer(
    question: Question, adjustment: Adjustment, rows: np.ndarray, blank: Estimate, brief: bool = False
) -> Estimate:
    """`blank`, filled in. If it is `brief`, only the outcome's first level is analysed."""
    if adjustment.columns is None:
        return replace(blank, notices=(adjustment.obstacle,))
    set_aside = question.table.set_aside
    left_out = [name for name in adjustment.columns if name in set_aside and name != question.unit_name]
    notices = [f"Column {name!r} is not adjusted for: {set_aside[name]}." for name in left_out]
    adjusted = tuple(name for name in adjustment.columns if name not in left_out)
    if reason := _follows_exactly(question, adjusted):
        return replace(blank, notices=(reason, *notices))
    undisturbed = question.undisturbed(adjusted)
    if disturbed := np.count_nonzero(rows & ~undisturbed):
        notices.append(
            f"{disturbed:,} rows are left out: an experiment set a column that may carry the effect."
        )
    analyses = question.analyse(adjusted, rows & undisturbed, all_levels=not brief)
    return _summarised(question, analyses, replace(blank, adjusted=adjusted, notices=tuple(notices)))


def _summarised(question: Question, analyses: list[Analysis], blank: Estimate) -> Estimate:
    """The figures of the first analysis, and the effect alone of any others, which are of further levels."""
    analysis, study = analyses[0], analyses[0].study
    if reason := _one_sided(question, analysis):
        return replace(blank, notices=(reason, *blank.notices))
    overlapping = analysis.overlapping()
    overlap = float(np.average(overlapping, weights=study.weights))
    population = overlapping | (overlap >= LEAST_OVERLAP)
    effect = analysis.effect(population)
    if np.isnan(effect.estimate) or overlap < NOTABLE or _is_determined(analysis):
        reason = (
            f"The adjusted columns all but determine {blank.treatment!r}, so no like rows can be compared."
        )
        return replace(blank, overlap=0.0, notices=(reason, *blank.notices))

    contrast = None
    if analysis.contrast is not None:
        baseline, compared = analysis.values[[*analysis.contrast]]
        contrast = question.label(baseline), question.label(compared)
    levels = [question.outcome.levels[code] for code in question.outcome_levels]
    by_level = blank.by_level
    if len(analyses) > 1:
        effects = [one.effect(population) for one in analyses]
        by_level = effect_table(effects[::-1], levels[::-1], question.outcome.name)
    by_row = np.full(question.table.rows, np.nan)
    by_row[study.source] = analysis.by_row()
    curve, (low, high) = _curve(question, analysis, population), effect.interval
    notices = (
        *_overlap_notice(analysis, overlap),
        *blank.notices,
        *_row_notices(question, analysis),
        *_curve_notice(question, curve),
    )
    return replace(
        blank,
        **effect._asdict(),
        estimand=_estimand(question, contrast, levels, overlap),
        contrast=contrast,
        level=levels[0] if levels else None,
        by_row=pd.Series(by_row, blank.by_row.index, name="effect"),
        by_level=by_level,
        on_treated=None if question.treatment.is_numeric else analysis.effect(population, on_treated=True),
        curve=curve,
        range=(effect.estimate, effect.estimate),
        overlap=overlap,
        robustness=analysis.robustness(population, effect.estimate),
        interval_robustness=analysis.robustness(population, max(low, -high, 0)),
        learners=analysis.fits[0].shares,
        rows=len(np.unique(study.source)),
        notices=notices,
        _analysis=analysis,
        _population=population,
    )


def _follows_exactly(question: Question, adjusted: tuple[Name, ...]) -> str:
    """Why there is no estimate, if the treatment or the outcome is a copy or a sum of adjusted columns."""
    for name in (question.treatment.name, question.outcome.name):
        for others in (group - {name} for group in question.table.dependent if name in group):
            if others <= set(adjusted):
                return (
                    f"{name!r} follows exactly from what is adjusted for: {listing(sorted(others, key=str))}."
                )
    return ""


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


def _curve_notice(question: Question, curve: pd.DataFrame) -> Iterator[str]:
    thin = curve.index[curve["overlap"] < THIN_OVERLAP]
    if question.treatment.is_numeric and len(thin):
        doses = f"{question.treatment.name!r} = {', '.join(f'{dose:.6g}' for dose in thin)}"
        yield f"Most rows have almost no chance of {doses}, so there the curve is extrapolated."
