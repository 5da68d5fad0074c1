"""A variable's figures in plain words, and in the table's own units."""

import math
from collections.abc import Sequence

import numpy as np

from tscm.app.drawing.predictions import Predictions
from tscm.app.drawing.responses import Response
from tscm.app.drawing.settings import SETTINGS
from tscm.app.drawing.sizes import Size
from tscm.app.drawing.style import label
from tscm.app.drawing.summaries import Line, Rule, Summary
from tscm.app.drawing.wording import date_text, exact, figure, percent, period

NAMED_GROUPS = 4  # up to this many, a sentence gives every group's mean
NAMED_LEVELS = 3  # the likeliest, whose shares a rule gives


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


def likeliest(effect: Predictions, rule: Rule) -> list[tuple[str, str, str]]:
    """A category's likeliest levels under a rule, each with its share in the table and in the model."""
    shares = np.column_stack([rule.observed, rule.expected])
    levels = np.argsort(-rule.expected, kind="stable")[:NAMED_LEVELS]
    lines = [(effect.levels[level], shares[level]) for level in levels]
    if len(effect.column.levels) > len(levels):
        lines.append(("other levels", np.abs(1 - shares[levels].sum(axis=0)).round(6)))
    return [(name, percent(observed), percent(expected)) for name, (observed, expected) in lines]


def usual_range(effect: Predictions, rule: Rule) -> list[str]:
    """The range that holds most of a number's values under the model. A category has none."""
    if rule.usual is None:
        return []
    is_whole = effect.column.is_integer and effect.spread < 1000  # beyond that, `value` rounds further
    low, high = (exact(effect.column, end) if is_whole else value(effect, end) for end in rule.usual)
    return [] if low == high else [f"80% from {low} to {high}"]


def faithfulness(summary: Summary) -> str:
    """A warning if the rules leave part of the mechanism out, and else nothing."""
    if summary.share >= SETTINGS.faithful:
        return ""
    share = math.floor(100 * summary.share)
    return f"The rules are a summary, which holds {share}% of how the model's predictions vary."


def change(effect: Predictions, response: Response, size: Size) -> tuple[str, str, str]:
    """A size in three parts, such as "+2.1", "when age is 10 higher", and its interval "+1.8 to +2.4"."""
    if size.groups is None:
        step, contrast = _step(response)
    else:
        baseline, compared = (response.names[group] for group in size.groups)
        step, contrast = 1.0, f"{compared} rather than {baseline}"
    unit, length = "", 1.0
    if effect.column.is_categorical:
        unit, length = "points", 0.01
    elif effect.column.is_date:
        unit, length = period(abs(size.estimate * step))
    estimate, margin = size.estimate * step / length, size.margin * step / length
    figures = estimate + margin * np.array([0, -1, 1])

    # Two digits of the margin show, or three of the estimate, and never so few that the ends meet.
    scale = max(10 * margin, min(abs(estimate), 100 * margin), abs(estimate) / 100)
    if effect.column.is_categorical:
        figures = figures.clip(-100, 100)
        scale = 100 if abs(estimate) >= 10 else scale
    middle, low, high = (figure(own, scale, signed=True) for own in figures)
    if len(effect.levels) > 1:
        unit += f" of {effect.levels[size.outcome]}"
    return f"{middle} {unit}".strip(), f"when {label(response.cause.name)} is {contrast}", f"{low} to {high}"


def _step(response: Response) -> tuple[float, str]:
    """A round amount of the cause that is well within its range, and its words."""
    spread = math.sqrt(np.cov(response.centres, fweights=response.rows, ddof=0)) or 1.0
    if response.cause.is_date:
        name, length = period(2 * spread)
        return length, f"one {name.removesuffix('s')} later"
    step = 10.0 ** math.floor(math.log10(2 * spread))
    step = max(step, 1.0) if response.cause.is_integer else step
    return step, f"{exact(response.cause, step)} higher"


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
    subjects = [label(response.cause.name), *["it"] * (len(groups) - 1)]
    form = "{name} {mean}" if is_word else "{mean} where {subject} is {name}"
    text = ", ".join(
        form.format(name=response.names[group], mean=value(effect, means[group]), subject=subject)
        for group, subject in zip(groups, subjects, strict=True)
    )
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


def formula(effect: Predictions, line: Line) -> str:
    """A linear mean, with enough digits that it holds over the range of each parent."""
    (intercept, slopes), terms = line, ""
    for column, slope in slopes.items():
        cells, name = effect.parents[column], str(column.name)
        if column.is_date:  # it counts from the start of a year, in a unit that suits its range
            origin = np.datetime64(round(np.nanmin(cells)), "s").astype("datetime64[Y]")
            start = float(origin.astype("datetime64[s]").astype(float))
            unit, length = period(np.nanmax(cells) - np.nanmin(cells))
            intercept += slope * start
            cells, slope, name = (cells - start) / length, slope * length, f"({name} in {unit} from {origin})"
        reach = np.nanmean(np.abs(cells)) or 1.0
        digits = figure(abs(slope), min(effect.spread / reach, 10 * abs(slope)))
        terms += f" {'-' if slope < 0 else '+'} {digits} \N{MULTIPLICATION SIGN} {name}"
    return figure(intercept, effect.spread) + terms
