"""A response as a curve and as a table of dots. The style sheet gives the colours."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
from matplotlib.ticker import LogLocator, MaxNLocator

from tscm.app.drawing import sentences
from tscm.app.drawing.predictions import Predictions
from tscm.app.drawing.responses import Response
from tscm.app.drawing.style import label, text_width
from tscm.app.drawing.wording import counted, date_ticks, exact
from tscm.app.html.markup import grid, note, tag
from tscm.data.columns import Column

WIDTH, RIGHT, TOP, BOTTOM = 400, 376, 10, 170  # of a curve, in pixels
CURVE_GROUPS = 4  # with fewer, the table of dots says it all
SKEWED = 4.0  # where the last centre is this many times the middle one, a positive cause gets a log axis


class _Axis(NamedTuple):
    place: Callable[[Any], Any]  # from a value to a pixel
    ticks: dict[str, float]  # each label's value


def charts(effect: Predictions, response: Response, first: int = 0) -> list[Element]:
    """The key, and the charts of each outcome. Those of a category's further levels are folded away."""
    parts = [key()]
    for outcome in sorted(range(response.observed.shape[1]), key=lambda own: own != first):
        title = sentences.measure(effect, outcome)
        title = title[0].upper() + title[1:]
        drawn = [*curve(effect, response, outcome), _dots(effect, response, outcome)]
        parts.append(tag("details", tag("summary", title), drawn, open="" if outcome == first else None))
    if effect.rare_levels:
        parts.append(note(f"No chart is drawn for {counted(effect.rare_levels, 'rarer level')}."))
    return parts


def key() -> Element:
    observed = tag("span", tag("span", "●", class_="observed"), " the table, with its 95% interval")
    expected = tag("span", tag("span", "◇", class_="expected"), " the model, in the same rows")
    return tag("p", observed, expected, class_="key")


def curve(effect: Predictions, response: Response, outcome: int = 0) -> list[Element]:
    """The model as a line along a numeric cause, and the table as points. Each is at its group's mean."""
    cause, centres = response.cause, response.centres
    if cause.is_categorical or len(centres) < CURVE_GROUPS:
        return []
    low, high, observed, expected = (
        own[:, outcome] for own in (response.low, response.high, response.observed, response.expected)
    )
    y = _axis(effect.column, np.concatenate([low, high, expected]), BOTTOM, TOP)
    left = 12 + max(map(text_width, y.ticks))
    is_log = bool(centres[0] > 0 and centres[-1] > SKEWED * np.median(centres) and not cause.is_date)
    x = _axis(cause, centres, left + 8, RIGHT, is_log)

    marks = []
    for text, tick in y.ticks.items():
        marks.append(tag("line", x1=left, x2=RIGHT, y1=y.place(tick), y2=y.place(tick), class_="rule"))
        marks.append(tag("text", text, x=left - 6, y=y.place(tick) + 4, text_anchor="end"))
    room = 10 + max(map(text_width, x.ticks))
    stride = math.ceil(room * len(x.ticks) / (WIDTH - left))
    for text, tick in list(x.ticks.items())[::stride]:
        marks.append(tag("text", text, x=x.place(tick), y=BOTTOM + 20, text_anchor="middle"))
    title = label(cause.name, 40) + " (log scale)" * is_log
    marks.append(tag("text", title, x=(left + RIGHT) / 2, y=BOTTOM + 40, text_anchor="middle"))

    points = " ".join(f"{a:.1f},{b:.1f}" for a, b in zip(x.place(centres), y.place(expected), strict=True))
    marks.append(tag("polyline", points=points, class_="expected"))
    for group, across in enumerate(x.place(centres)):
        ends = {"y1": y.place(low[group]), "y2": y.place(high[group])}
        marks.append(tag("line", x1=across, x2=across, **ends, class_="observed"))
        marks.append(_diamond(across, y.place(expected[group])))
        marks.append(tag("circle", cx=across, cy=y.place(observed[group]), r=3, class_="observed"))
    name = f"The {sentences.measure(effect, outcome)} along {cause.name}"
    box = f"0 0 {WIDTH} {BOTTOM + 48}"
    return [tag("svg", marks, viewBox=box, role="img", aria_label=name, class_="curve")]


def _dots(effect: Predictions, response: Response, outcome: int) -> Element:
    """A line for each group, with its count, its two means, and both as marks on one scale."""
    figures = np.array([response.observed, response.expected, response.low, response.high])[..., outcome]
    ends = (0, 1) if effect.levels and np.ptp(figures) > 0.4 else (figures.min(), figures.max())
    places = np.interp(figures, ends, [6, 104])
    rows = []
    for group, name in enumerate(response.names):
        observed, expected, low, high = (sentences.value(effect, own) for own in figures[:, group])
        dot, diamond, start, end = places[:, group]
        marks = [
            tag("title", f"95% interval: {low} to {high}"),
            tag("line", x1=0, x2=110, y1=8, y2=8, class_="rule"),
            tag("line", x1=start, x2=end, y1=8, y2=8, class_="observed"),
            _diamond(diamond, 8.0),
            tag("circle", cx=dot, cy=8, r=3, class_="observed"),
        ]
        strip = tag("svg", marks, viewBox="0 0 110 16", role="img", class_="strip")
        rows.append([name, f"{response.rows[group]:,}", observed, expected, strip])
    return grid([str(response.cause.name), "Rows", "Table", "Model", ""], rows, class_="figures response")


def _diamond(x: float, y: float) -> Element:
    return tag("path", d=f"M{x:.1f},{y:.1f}m-6,0l6,-6l6,6l-6,6z", class_="expected")


def _axis(column: Column, values: np.ndarray, start: float, end: float, is_log: bool = False) -> _Axis:
    """An axis over the values, with round ticks. That of a category is for its shares."""
    low, high = float(values.min()), float(values.max())
    if column.is_date:
        places, texts = date_ticks(low, high)
        ticks = dict(zip(texts, places, strict=True))
    elif is_log:
        low, high = low / 1.2, high * 1.2
        places = np.asarray(
            LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,), numticks=40).tick_values(low, high)
        )
        ticks = {exact(column, place): place for place in places if low <= place <= high}
    else:
        places = np.asarray(MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(low, high))
        places = np.round(places, 1 - math.floor(math.log10(places[1] - places[0])))
        ticks = {f"{100 * p:g}%" if column.is_categorical else exact(column, p): p for p in places}
    warp: Callable[[Any], Any] = np.log if is_log else np.asarray
    ends = warp([min(low, *ticks.values()), max(high, *ticks.values())])
    return _Axis(lambda value: np.interp(warp(value), ends, [start, end]), ticks)
