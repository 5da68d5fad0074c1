"""A graph and its legend as inline SVG. Colours are attributes, so that the pictures need no style sheet."""

from collections.abc import Mapping
from typing import Any
from xml.etree.ElementTree import Element

import networkx as nx
import numpy as np

from tscm.app.drawing import style
from tscm.app.drawing.layout import HEIGHT, Box, Layout
from tscm.app.drawing.style import GREY, INK, label
from tscm.app.html.markup import tag
from tscm.data.columns import Name
from tscm.model.graph import BIDIRECTED, label_of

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


def _canvas(width: float, height: float, name: str, parts: list[Element]) -> Element:
    font = f"font: {style.FONT:g}px system-ui, sans-serif; background: white; max-width: 100%; height: auto"
    box = f"0 0 {width:.0f} {height:.0f}"
    return tag("svg", parts, viewBox=box, width=width, style=font, role="group", aria_label=name)


def _points(points: np.ndarray) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
