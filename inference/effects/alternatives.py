"""How an estimate would change under the other readings of a graph's doubtful arrows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tscm.inference.effects.adjustment import Adjustment
from tscm.inference.effects.analysis import UNKNOWN, Effect
from tscm.inference.effects.answer import answer
from tscm.inference.effects.question import Question
from tscm.inference.effects.result import Estimate, effect_table, spelled

MOST_READINGS = 12  # each is a whole estimate


def with_alternatives(result: Estimate, question: Question, readings: list[Adjustment]) -> Estimate:
    """Add the other readings. One changes the answer if it moves it by more than a standard error."""
    if not result.identified:
        hints = [f"Adjustment would give it {one.reading}." for one in readings if one.columns is not None]
        return replace(result, notices=(*result.notices, *hints[:3]))
    if not readings:
        return result

    tried, effects, notices, spanned = readings[:MOST_READINGS], [], [], [result]
    everywhere = np.ones(question.table.rows, bool)
    blank = Estimate(result.treatment, result.outcome, by_row=result.by_row)
    for adjustment in tried:
        if adjustment.no_effect:
            effect = Effect(0.0, (0.0, 0.0), 0.0, 1.0)
            notices.append(f"The arrows leave the order open: {adjustment.reading}, there is no effect.")
        elif not (other := answer(question, adjustment, everywhere, blank, brief=True)).identified:
            effect = UNKNOWN
            notices.append(f"The answer depends on the arrows: {adjustment.reading}, it is not identified.")
        else:
            effect = Effect(other.estimate, other.interval, other.standard_error, other.p_value)
            if abs(other.estimate - result.estimate) > result.standard_error:
                spanned.append(other)
                notices.append(
                    f"The answer depends on the arrows: {adjustment.reading}, it is {spelled(*effect[:2])}."
                )
        effects.append(effect)
    if len(readings) > MOST_READINGS:
        notices.append(
            f"{len(readings) - MOST_READINGS} more readings were not tried. Settle some arrows with tiers."
        )
    if len(spanned) > 1:
        notices.append("The interval spans those readings. Tiers or `adjust` would settle them.")

    alternatives = effect_table(effects, [one.reading for one in tried], "reading")
    alternatives["arrows"] = [one.arrows for one in tried]
    alternatives["adjusted"] = [one.columns for one in tried]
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
