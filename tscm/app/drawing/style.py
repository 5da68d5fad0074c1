"""What the plots and the report share: colours, labels, and the look of a graph."""

import math
import unicodedata
from collections.abc import Mapping
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

from tscm._util.errors import InputError
from tscm._util.text import printable
from tscm.app.drawing.layout import HEAD, Layout, arrange
from tscm.model.graph import require_acyclic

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
EDGES = {"supported": INK, "given": "#0072b2", "uncertain": GREY}


class Stroke(NamedTuple):
    colour: str
    width: float
    dashed: bool
    head: np.ndarray  # three corners


def label(text: object, limit: int = 26) -> str:
    """A name or a level on one line, with its middle left out if it is long."""
    text = printable(text).encode(errors="backslashreplace").decode()
    return text if len(text) <= limit else f"{text[: limit - limit // 3 - 1]}…{text[-(limit // 3) :]}"


def text_width(text: str) -> float:
    """About how many pixels a label takes, in a broad sans-serif font."""

    def ems(letter: str) -> float:
        if letter in "mwMW%@…" or unicodedata.east_asian_width(letter) in "WF":
            return 1.0
        return 0.36 if letter in "fijlrtI.,:;'|![]() " else 0.72 if letter.isupper() else 0.64

    return FONT * sum(map(ems, text))


def drawn(subject: Any) -> tuple[nx.DiGraph, Layout]:
    """The DAG of a graph, a result or a model, and its layout. An arc each way is one uncertain arrow."""
    graph = subject if isinstance(subject, nx.Graph) else getattr(subject, "graph", None)
    if not isinstance(graph, nx.DiGraph):
        raise InputError(f"Expected a directed graph, a result or a model, not a {type(subject).__name__}.")
    both = [(a, b, data) for a, b, data in graph.edges(data=True) if a != b and graph.has_edge(b, a)]
    graph = nx.DiGraph(graph)
    graph.remove_edges_from(both)
    require_acyclic(graph)
    rank = {name: index for index, name in enumerate(nx.topological_sort(graph))}
    forward = [(a, b, data | {"direction": "uncertain"}) for a, b, data in both if rank[a] < rank[b]]
    graph.add_edges_from(forward)
    graph.add_edges_from(getattr(subject, "uncertain", ()), direction="uncertain")
    crowded = {name: 9.0 * max(graph.in_degree(name), graph.out_degree(name)) for name in graph}
    return graph, arrange(graph, {n: max(text_width(label(n)) + 22, crowded[n], 44) for n in graph})


def look(node: Mapping[str, Any]) -> Look:
    return NODES.get(node.get("type", ""), Look("white", GREY, 6))


def stroke(edge: Mapping[str, Any], route: np.ndarray) -> Stroke:
    """Width grows with strength, on one scale for every graph."""
    direction, strength = edge.get("direction", ""), edge.get("strength", math.nan)
    width = 1.5 if math.isnan(strength) else 0.8 + 2.6 * math.tanh(math.sqrt(max(strength, 0)))
    half = 2.6 + 0.6 * width
    head = route[-1] + np.array([[-half, 0], [half, 0], [0, HEAD]])
    return Stroke(EDGES.get(direction, INK), width, direction == "uncertain", head)


def legend(graph: nx.DiGraph) -> tuple[list[str], list[str]]:
    """The types and the kinds of direction that a graph has."""
    types = {kind for _, kind in graph.nodes(data="type")}
    directions = {direction for *_, direction in graph.edges(data="direction")}
    return [kind for kind in NODES if kind in types], [kind for kind in EDGES if kind in directions]
