"""A variable's figures in plain words, and in the table's own units."""

import math
from collections.abc import Sequence

import numpy as np

from tscm.app.drawing.predictions import Predictions
from tscm.app.drawing.responses import Response
from tscm.app.drawing.sizes import Size
from tscm.app.drawing.wording import date_text, exact, figure, listed, percent, period
from tscm.data.columns import Column

NAMED_GROUPS = 4  # up to this many, a sentence gives every group's mean


def measure(effect: Predictions, outcome: int = 0) -> str:
    """What is averaged, such as "mean of Age"."""
    name = effect.column.name
    return f"share with {name} = {effect.levels[outcome]}" if effect.levels else f"mean of {name}"


def value(effect: Predictions, mean: float) -> str:
    """A share in percent, a date, or a number to the decimals that its spread calls for."""
    if effect.column.is_categorical:
        return percent(mean)
    if effect.column.is_date:
        return date_text(mean, max(effect.column.date_step, effect.spread / 10))
    return figure(mean, effect.spread)


def change(effect: Predictions, response: Response, size: Size) -> tuple[str, str, str]:
    """A size in three parts, such as "+2.1", "for each 10 more", and its interval "1.8 to 2.4"."""
    if size.groups is None:
        step, where = _step(response)
    else:
        baseline, compared = (response.names[group] for group in size.groups)
        step, where = 1.0, f"for {compared}, against {baseline}"
    unit, length = "", 1.0
    if effect.column.is_categorical:
        unit, length = "points", 0.01
    elif effect.column.is_date:
        unit, length = period(abs(size.estimate * step))
    estimate, margin = size.estimate * step / length, size.margin * step / length
    scale = max(10 * margin, abs(estimate))  # so two digits of the margin show, or three of the estimate
    scale = max(scale, 100) if effect.column.is_categorical and abs(estimate) >= 10 else scale
    middle, low, high = (figure(estimate + side * margin, scale, signed=True) for side in (0, -1, 1))
    if len(effect.levels) > 1:
        unit += f" of {effect.levels[size.outcome]}"
    return f"{middle} {unit}".strip(), where, f"{low} to {high}"


def _step(response: Response) -> tuple[float, str]:
    """A round amount of the cause that is well within its range, and its words."""
    spread = math.sqrt(np.cov(response.centres, fweights=response.rows, ddof=0)) or 1.0
    if response.cause.is_date:
        name, length = period(2 * spread)
        return length, f"for each {name.removesuffix('s')} later"
    step = 10.0 ** math.floor(math.log10(2 * spread))
    step = max(step, 1.0) if response.cause.is_integer else step
    return step, f"for each {exact(response.cause, step)} more"


def in_the_table(effect: Predictions, response: Response, size: Size | None) -> str:
    """The plain means of a few groups, or of the two that matter most: "female 74%, male 19%"."""
    means = response.observed[:, size.outcome if size else response.observed.var(axis=0).argmax()]
    groups: Sequence[int] = range(len(means))
    if len(means) > NAMED_GROUPS:
        extremes = [int(means.argmin()), int(means.argmax())]
        ends = extremes if response.cause.is_categorical else [0, len(means) - 1]
        groups = size.groups if size and size.groups else ends
    # A name that ends in a digit must not run into the number that follows it.
    is_word = response.cause.is_categorical and not any(name[-1:].isdigit() for name in response.names)
    form = "{name} {mean}" if is_word else "{mean} for {name}"
    text = ", ".join(form.format(name=response.names[g], mean=value(effect, means[g])) for g in groups)
    if len(effect.levels) > 1 and size is None:
        text += f" ({effect.levels[int(response.observed.var(axis=0).argmax())]})"
    if response.cause.is_categorical and len(groups) < len(means):
        text += f" (2 of {len(means)} groups)"
    return text


def is_reversed(response: Response, size: Size) -> bool:
    """Whether the plain means run against a clear size, as in Simpson's paradox."""
    first, last = size.groups or (0, -1)
    means = response.observed[:, size.outcome]
    return size.is_clear and bool((means[last] - means[first]) * size.estimate < 0)


def formula(effect: Predictions, intercept: float, slopes: dict[Column, float]) -> str:
    """A linear mean, with enough digits that it holds over the range of each parent."""
    text = figure(intercept, effect.spread)
    for column, slope in slopes.items():
        reach = np.nanmean(np.abs(effect.parents[column])) or 1.0
        digits = figure(abs(slope), min(effect.spread / reach, 10 * abs(slope)))
        text += f" {'-' if slope < 0 else '+'} {digits} \N{MULTIPLICATION SIGN} {column.name}"
    return f"{measure(effect)} = {text}"


def names(columns: Sequence[object]) -> str:
    return listed([str(name) for name in columns])
