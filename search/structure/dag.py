"""A directed acyclic graph as a search holds it: by positions in `Table.columns`."""

from collections.abc import Collection
from typing import Annotated

import networkx as nx
import numpy as np

Parents = list[tuple[int, ...]]
"""Each column's sorted parents."""
Edge = tuple[int, int]


def parents_in(adjacency: Annotated[np.ndarray, "cause effect"]) -> Parents:
    return [tuple(np.flatnonzero(column).tolist()) for column in adjacency.T]


def parents_of(edges: Collection[Edge], columns: int) -> Parents:
    parents: list[list[int]] = [[] for _ in range(columns)]
    for cause, effect in sorted(edges):
        parents[effect].append(cause)
    return list(map(tuple, parents))


def order_of(parents: Parents) -> list[int]:
    return list(nx.lexicographical_topological_sort(as_graph(parents)))


def edges_of(parents: Parents) -> list[Edge]:
    return [(parent, child) for child, own in enumerate(parents) for parent in own]


def adjacent(parents: Parents, a: int, b: int) -> bool:
    return a in parents[b] or b in parents[a]


def with_edge(parents: Parents, edge: Edge) -> Parents:
    cause, effect = edge
    return [tuple(sorted({*own, cause})) if child == effect else own for child, own in enumerate(parents)]


def without_edges(parents: Parents, edges: Collection[Edge]) -> Parents:
    return [
        tuple(parent for parent in own if (parent, child) not in edges) for child, own in enumerate(parents)
    ]


def as_graph(parents: Parents) -> nx.DiGraph:
    graph = nx.empty_graph(len(parents), nx.DiGraph)
    graph.add_edges_from(edges_of(parents))
    return graph
