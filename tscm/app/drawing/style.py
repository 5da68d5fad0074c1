"""What the plots and the report share: colours, labels, and the look of a graph."""

import math
import unicodedata
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

from tscm._util.text import printable
from tscm.app.drawing.layout import HEAD, Layout, arrange
from tscm.model.graph import LABELS, Mark, MarkedGraph, label_of

INK, GREY, PALE = "#1f2933", "#6b7785", "#c9d0d8"
SERIES = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7b5ea7", "#6b7785")
FONT = 13.0  # pixels


class Look(NamedTuple):
    """A type of node. Its corners differ too, so that colour is not the only sign."""

    fill: str
    line: str
    radius: float


NODES = {
    "continuous": Look("#dcecf8", "#0072b2", 14),
    "discrete": Look("#d9f2e8", "#00795a", 6),
    "categorical": Look("#fdebd3", "#b35a00", 0),
    "set aside": Look("#f4f5f7", PALE, 6),
}
EDGES = {"given": "#0072b2", "uncertain": GREY, "confounded": "#c2410c"}
"""The colour of each label that is not drawn in ink."""


class Stroke(NamedTuple):
    """How an edge is drawn."""

    colour: str
    width: float
    dashed: bool
    route: np.ndarray  # as in `Layout`, and clear of the heads
    heads: list[np.ndarray]  # three corners for each end that has an arrow


def label(text: object, limit: int = 26) -> str:
    """A name or a level on one line, with its middle left out if it is long."""
    text = printable(text).encode(errors="backslashreplace").decode()
    return text if len(text) <= limit else f"{text[: limit - limit // 3 - 1]}…{text[-(limit // 3) :]}"


def text_width(text: str) -> float:
    """About how many pixels a label takes, in a broad sans-serif font."""

    def ems(letter: str) -> float:
        if letter in "mwMW%@…" or unicodedata.east_asian_width(letter) in "WF":
            return 1.0
        if letter in "fijlrtI.,:;'|![]() ":
            return 0.36
        return 0.72 if letter.isupper() else 0.64

    return FONT * sum(map(ems, text))


def drawn(subject: Any) -> tuple[nx.DiGraph, Layout]:
    """The DAG of a graph, a result or a model, and its layout. An arc each way is one uncertain arrow."""
    graph = MarkedGraph.of(subject).unrolled().to_dag()
    crowded = {name: 9.0 * max(graph.in_degree(name), graph.out_degree(name)) for name in graph}
    return graph, arrange(graph, {n: max(text_width(label(n)) + 22, crowded[n], 44) for n in graph})


def look(node: Mapping[str, Any]) -> Look:
    return NODES.get(node.get("type", ""), Look("white", GREY, 6))


def stroke(edge: Mapping[str, Any], route: np.ndarray) -> Stroke:
    """Width grows with strength, on one scale for every graph."""
    strength = edge.get("strength", math.nan)
    known = isinstance(strength, Real) and not math.isnan(strength)
    width = 0.8 + 2.6 * math.tanh(math.sqrt(max(strength, 0))) if known else 1.5
    half = 2.6 + 0.6 * width
    downward = np.array([[-half, 0], [half, 0], [0, HEAD]])
    claim, heads = label_of(edge), [route[-1] + downward]
    if claim.marks[0] is Mark.ARROW:
        route = np.vstack([route[0] + [0, HEAD], route[1:]])
        heads.append(route[0] - downward)
    return Stroke(EDGES.get(edge.get("direction", ""), INK), width, not claim.settled, route, heads)


def legend(graph: nx.DiGraph) -> tuple[list[str], list[str]]:
    """The types and the labels that a graph has."""
    types = {kind for _, kind in graph.nodes(data="type")}
    directions = {direction for *_, direction in graph.edges(data="direction")}
    return [kind for kind in NODES if kind in types], [name for name in LABELS if name in directions]


def legend_route(length: float) -> np.ndarray:
    """The route of a straight edge for a legend. It runs down, and its head ends at the origin."""
    return np.column_stack([np.zeros(4), [-length, -length / 2, -length / 2, -HEAD]])
