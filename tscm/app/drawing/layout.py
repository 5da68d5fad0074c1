"""A graph in layers, with causes above their effects. Lengths are in pixels, and y runs down the page."""

import itertools
import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import networkx as nx
import numpy as np
from scipy.optimize import isotonic_regression

from tscm.data.columns import Name

HEIGHT, DROP = 28.0, 36.0  # of a box, and the least room between layers
GAP, LANE, MARGIN = 22.0, 14.0, 14.0  # between boxes, beside a passing edge, and around the drawing
HEAD = 8.0  # the length of an arrow's head
MIN_WIDTH = 420.0  # up to which separate parts stay side by side
SWEEPS = 12
Layers = list[list[Hashable]]


class Box(NamedTuple):
    x: float  # of the centre
    y: float
    width: float


@dataclass(frozen=True)
class Layout:
    """A route is a start, then three points for each cubic Bezier curve. The head hangs from its end."""

    boxes: dict[Name, Box]
    routes: dict[tuple[Name, Name], Annotated[np.ndarray, "points 2"]]
    width: float
    height: float


@dataclass(frozen=True)
class _Bend:
    """Where an edge passes through a layer."""

    edge: tuple[Name, Name]
    layer: int


def arrange(graph: nx.DiGraph, widths: Mapping[Name, float]) -> Layout:
    """Lay out each connected part of a DAG, and set the parts in rows, with the isolated nodes last."""
    position = {name: index for index, name in enumerate(graph)}
    groups = sorted(
        nx.weakly_connected_components(graph), key=lambda g: (-len(g), min(position[n] for n in g))
    )
    parts = []
    for group in groups:
        part = nx.DiGraph()  # in the graph's order, which a subgraph of a set would not keep
        part.add_nodes_from(sorted(group, key=position.__getitem__))
        part.add_edges_from(graph.out_edges(list(part)))
        parts.append(_connected(part, widths))

    room = max(MIN_WIDTH, 1.5 * math.sqrt(sum(p.width * p.height for p in parts)), *(p.width for p in parts))
    boxes: dict[Name, Box] = {}
    routes: dict[tuple[Name, Name], np.ndarray] = {}
    x = y = right = bottom = MARGIN
    for before, part in zip([None, *parts], parts, strict=False):
        if before and (x + part.width > room + MARGIN or (before.routes and not part.routes)):
            x, y = MARGIN, bottom + (2 * GAP if before.routes else LANE)
        boxes |= {name: Box(box.x + x, box.y + y, box.width) for name, box in part.boxes.items()}
        routes |= {edge: route + np.array([x, y]) for edge, route in part.routes.items()}
        right, bottom = max(right, x + part.width), max(bottom, y + part.height)
        x += part.width + GAP
    return Layout(boxes, routes, right + MARGIN, bottom + MARGIN)


def _connected(graph: nx.DiGraph, widths: Mapping[Name, float]) -> Layout:
    depth, linked = _depths(graph), nx.DiGraph()
    paths = {
        (a, b): [a, *(_Bend((a, b), k) for k in range(depth[a] + 1, depth[b])), b] for a, b in graph.edges
    }
    linked.add_nodes_from(graph)
    for path in paths.values():
        nx.add_path(linked, path)
        depth |= {bend: bend.layer for bend in path[1:-1]}
    layers: Layers = [[] for _ in range(max(depth.values()) + 1)]
    for node in nx.dfs_preorder_nodes(linked):
        layers[depth[node]].append(node)

    half = {node: 0.0 if isinstance(node, _Bend) else widths[node] / 2 for node in linked}
    x = _spread(_untangle(layers, linked), linked, half)
    left = min(x[node] - half[node] for node in x)
    x = {node: value - left for node, value in x.items()}
    runs = [max(abs(x[a] - x[b]) for a, b in linked.out_edges(layer)) for layer in layers[:-1]]
    heights = np.cumsum([HEIGHT / 2, *(HEIGHT + DROP + min(run / 6, 70) for run in runs)])
    y = {node: float(heights[depth[node]]) for node in linked}

    def port(node: Hashable, toward: Hashable, side: Mapping[Hashable, object]) -> float:
        """Edges meet a box side by side, in the order in which they come."""
        place = sorted(side, key=x.__getitem__).index(toward) - (len(side) - 1) / 2
        return x[node] + place * min(14.0, 1.7 * half[node] / len(side))

    routes = {}
    for (a, b), path in paths.items():
        start = port(a, path[1], linked.succ[a]), y[a] + HEIGHT / 2
        end = port(b, path[-2], linked.pred[b]), y[b] - HEIGHT / 2 - HEAD
        routes[a, b] = _curve(np.array([start, *((x[bend], y[bend]) for bend in path[1:-1]), end]))
    boxes = {name: Box(x[name], y[name], widths[name]) for name in graph}
    return Layout(boxes, routes, max(x[n] + half[n] for n in x), max(y.values()) + HEIGHT / 2)


def _curve(points: np.ndarray) -> np.ndarray:
    """Bezier curves that start and end upright, and cross each layer on a straight line within their lane."""
    slopes = np.diff(points[:, 0]) / np.diff(points[:, 1])
    gentler = np.median([slopes[:-1], slopes[1:], np.zeros(len(slopes) - 1)], axis=0)
    stops = [(points[0], np.array([0.0, 1.0]))]
    for point, slope in zip(points[1:-1], gentler.clip(-LANE / HEIGHT, LANE / HEIGHT), strict=True):
        heading = np.array([slope, 1.0])
        stops += [(point - heading * HEIGHT / 2, heading), (point + heading * HEIGHT / 2, heading)]
    route = [points[0]]
    for (start, leaving), (end, arriving) in itertools.pairwise([*stops, (points[-1], stops[0][1])]):
        reach = 0.45 * (end[1] - start[1])
        route += [start + reach * leaving, end - reach * arriving, end]
    return np.array(route)


def _depths(graph: nx.DiGraph) -> dict[Hashable, int]:
    """Each node below its causes, and down near its effects if they outnumber them."""
    depth = {node: k for k, layer in enumerate(nx.topological_generations(graph)) for node in layer}
    for node in reversed(list(depth)):
        if graph.out_degree(node) > graph.in_degree(node):
            depth[node] = min(depth[child] for child in graph.succ[node]) - 1
    return depth


def _untangle(layers: Layers, linked: nx.DiGraph) -> Layers:
    """Sort each layer by its neighbours' mean place, and swap pairs (Sugiyama 1981). Few crossings win."""
    place = {node: index for layer in layers for index, node in enumerate(layer)}

    def crossings() -> int:
        total = 0
        for layer in layers[:-1]:
            ends = np.array([end for a in layer for end in sorted(place[b] for b in linked.succ[a])])
            total += int(np.triu(ends[:, None] > ends).sum())
        return total

    def saving(a: Hashable, b: Hashable) -> int:
        """The crossings that go if two neighbours in a layer change places."""
        pairs = (pair for side in (linked.pred, linked.succ) for pair in itertools.product(side[a], side[b]))
        return sum((place[m] > place[n]) - (place[m] < place[n]) for m, n in pairs)

    best = crossings(), [[*layer] for layer in layers]
    for sweep in range(2 * SWEEPS):
        step, side = (-1, linked.succ) if sweep % 2 else (1, linked.pred)
        for k in range(len(layers))[::step]:
            barycentre = {n: sum(place[m] for m in side[n]) / len(side[n]) for n in layers[k] if side[n]}
            moved = iter(sorted(barycentre, key=barycentre.__getitem__))
            layers[k] = [next(moved) if node in barycentre else node for node in layers[k]]
            place |= {node: index for index, node in enumerate(layers[k])}
        for layer in layers * 3:
            for index in range(len(layer) - 1):
                a, b = layer[index : index + 2]
                if saving(a, b) >= bool(sweep % 3):  # at times an even swap, which may open a way
                    layer[index : index + 2] = [b, a]
                    place[a], place[b] = index + 1, index
        best = min(best, (crossings(), [[*layer] for layer in layers]), key=lambda tried: tried[0])
    return best[1]


def _spread(layers: Layers, linked: nx.DiGraph, half: Mapping[Hashable, float]) -> dict[Hashable, float]:
    """Draw each node toward its neighbours, as far as its layer's order and spacing allow."""
    packed: list[np.ndarray] = []
    x: dict[Hashable, float] = {}
    for layer in layers:
        steps = [
            half[a] + half[b] + (GAP if half[a] and half[b] else LANE) for a, b in itertools.pairwise(layer)
        ]
        packed.append(np.cumsum([0.0, *steps]))
        x.update(zip(layer, packed[-1] - packed[-1][-1] / 2, strict=True))
    near = {node: list(nx.all_neighbors(linked, node)) or [node] for node in linked}
    down = list(zip(layers, packed, strict=True))
    for layer, offsets in (down + down[::-1]) * SWEEPS:
        wanted = np.array([sum(x[other] for other in near[node]) / len(near[node]) for node in layer])
        weights = [len(near[node]) * (1 if half[node] else 2) for node in layer]  # long edges stay straight
        x.update(zip(layer, isotonic_regression(wanted - offsets, weights=weights).x + offsets, strict=True))
    return x
