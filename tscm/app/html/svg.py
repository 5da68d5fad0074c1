"""A graph and a response as inline SVG. Colours are attributes, so that the pictures need no style sheet."""

from collections.abc import Mapping
from typing import Any
from xml.etree.ElementTree import Element

import networkx as nx
import numpy as np
from matplotlib.ticker import MaxNLocator

from tscm.app.drawing import style
from tscm.app.drawing.layout import HEIGHT, Box, Layout
from tscm.app.drawing.responses import Response, date_text
from tscm.app.drawing.style import GREY, INK, PALE, SERIES, label
from tscm.app.html.markup import tag
from tscm.data.columns import Name
from tscm.model.graph import BIDIRECTED, label_of

RIGHT = 376  # the end of a chart's axis
Links = Mapping[Any, Mapping[str, str]]
"""For each node or edge that is a link, the attributes of its `a` element."""


def graph(dag: nx.DiGraph, layout: Layout, nodes: Links, edges: Links) -> Element:
    """Each node is followed by the edges that leave it, which is the order that the Tab key takes."""
    parts = []
    for name, box in sorted(layout.boxes.items(), key=lambda item: (item[1].y, item[1].x)):
        data = dag.nodes[name]
        title = ", ".join(map(str, filter(None, [str(name), data.get("type")])))
        parts.append(_part(title, nodes.get(name), _node(label(name), box, data)))
        for effect, data in dag.succ[name].items():
            title = _edge_title(name, effect, data)
            parts.append(_part(title, edges.get((name, effect)), _edge(data, layout.routes[name, effect])))
    return _canvas(layout.width, layout.height, "The causal graph", parts)


def legend(dag: nx.DiGraph) -> Element:
    types, directions = style.legend(dag)
    route = style.legend_route(26)
    keys = [(kind, _node("", Box(24, 16, 40), {"type": kind}), "scale(0.55)") for kind in types]
    keys += [(kind, _edge({"direction": kind}, route), "translate(26 9) rotate(-90)") for kind in directions]
    entries = [
        [tag("svg", tag("g", shapes, transform=turn), width=28, height=18, aria_hidden="true"), kind]
        for kind, shapes, turn in keys
    ]
    if any("strength" in data for *_, data in dag.edges(data=True)):
        entries.append(["thicker is stronger"])
    return _row(entries)


def _edge_title(cause: Name, effect: Name, data: Mapping[str, Any]) -> str:
    arrow = "↔" if label_of(data).marks == BIDIRECTED else "→"
    lag = f"lag {data['lag']}" if data.get("lag") else None
    return ", ".join(map(str, filter(None, [f"{cause} {arrow} {effect}", data.get("direction"), lag])))


def _row(entries: list[Any]) -> Element:
    inline = "display: inline-flex; align-items: center; gap: 4px"
    spans = [tag("span", entry, style=inline) for entry in entries]
    return tag("p", spans, style="display: flex; flex-wrap: wrap; gap: 2px 16px; font-size: 13px")


def _part(title: str, link: Mapping[str, str] | None, shapes: list[Element]) -> Element:
    return tag("a" if link else "g", tag("title", title), shapes, **(link or {}))


def _node(text: str, box: Box, data: Mapping[str, Any]) -> list[Element]:
    look, left, top = style.look(data), box.x - box.width / 2, box.y - HEIGHT / 2
    colour = GREY if data.get("type") == "set aside" else INK
    outline = {"rx": look.radius, "fill": look.fill, "stroke": look.line}
    return [
        tag("rect", x=left, y=top, width=box.width, height=HEIGHT, **outline),
        tag("text", text, x=box.x, y=box.y + 4.5, text_anchor="middle", fill=colour),
    ]


def _edge(data: Mapping[str, Any], route: np.ndarray) -> list[Element]:
    colour, width, dashed, route, heads = style.stroke(data, route)
    path, dashes = f"M{_points(route[:1])}C{_points(route[1:])}", "5 4" if dashed else None
    return [
        tag("path", d=path, fill="none", stroke="transparent", stroke_width=11, class_="halo"),
        tag("path", d=path, fill="none", stroke=colour, stroke_width=width, stroke_dasharray=dashes),
        *(
            tag("polygon", points=_points(x), fill="white" if dashed else colour, stroke=colour)
            for x in heads
        ),
    ]


def chart(response: Response, cause: Name, caption: str) -> list[Element]:
    """Lines along a number, or rows of dots for the levels of a category."""
    heights, named = np.array(list(response.series.values())), isinstance(response.points, list)
    if named:
        bottom, across = 6.0 + 20 * len(response.points), heights
        ys = 16.0 + 20 * np.arange(len(response.points))
        rows = dict(zip(response.points, ys, strict=True))
    else:
        bottom, across = 170.0, np.asarray(response.points)
        ys, rows = _scale(heights, bottom, 10)
    left = 12 + max(30, *map(style.text_width, rows))
    xs, ticks = _scale(across, left, RIGHT, response.dated)
    stride = 1 + int((8 + max(map(style.text_width, ticks))) * (len(ticks) - 1) / (RIGHT - left))

    marks = []
    for text, y in rows.items():
        marks.append(tag("path", d=f"M{left:.1f},{y:.1f}H{RIGHT}", stroke=PALE, stroke_width=0.6))
        marks.append(tag("text", text, x=left - 6, y=y + 4, text_anchor="end", fill=GREY))
    for text, x in list(ticks.items())[::stride]:
        marks.append(tag("text", text, x=x, y=bottom + 18, text_anchor="middle", fill=GREY))
    axis = label(caption if named else cause, 36)
    marks.append(tag("text", axis, x=(left + RIGHT) / 2, y=bottom + 38, text_anchor="middle", fill=INK))
    keys = []
    lines = np.stack(np.broadcast_arrays(xs, ys), axis=-1)
    for colour, name, points in zip(SERIES, response.series, lines, strict=False):
        keys.append([tag("span", "●", style=f"color: {colour}"), name])
        if named:
            marks += [tag("circle", cx=x, cy=y, r=4.5, fill=colour) for x, y in points]
        else:
            marks.append(tag("polyline", points=_points(points), fill="none", stroke=colour, stroke_width=2))
    return [_canvas(RIGHT + 44.0, bottom + 46, caption, marks), *([_row(keys)] if len(keys) > 1 else [])]


def _scale(
    values: np.ndarray, start: float, end: float, dated: bool = False
) -> tuple[np.ndarray, dict[str, float]]:
    """Values as pixels, and the label and pixel of each tick."""
    ticks = np.asarray(MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(values.min(), values.max()))
    ends, step = ticks[[0, -1]], ticks[1] - ticks[0]
    digits = 2 + int(np.log10(np.abs(ticks).max() / step))
    labels = [f"{x:,.0f}" if step >= 1 and abs(x) < 1e7 else f"{x:.{digits}g}" for x in ticks]
    if dated:
        labels = [date_text(x, step) for x in ticks]
    places = np.interp(ticks, ends, [start, end])
    return np.interp(values, ends, [start, end]), dict(zip(labels, places, strict=True))


def _canvas(width: float, height: float, name: str, parts: list[Element]) -> Element:
    font = f"font: {style.FONT:g}px system-ui, sans-serif; background: white; max-width: 100%; height: auto"
    box = f"0 0 {width:.0f} {height:.0f}"
    return tag("svg", parts, viewBox=box, width=width, style=font, role="group", aria_label=name)


def _points(points: np.ndarray) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
