"""Graphs with a mark at each end of an edge, and the labels that say what an edge claims.

Users get a `networkx.DiGraph`, whose arcs have their label in the attribute `direction`. In it an undirected
edge is two opposite arcs, and a confounded pair is one arc, so that the graph can stay acyclic.
`MarkedGraph` holds each such edge once, with its marks. Files and pictures are made from it.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any, NamedTuple

import networkx as nx

from tscm._util.errors import InputError
from tscm.data.columns import Name
from tscm.data.series.names import lagged, split_lag

Edge = tuple[Name, Name]
"""A cause and its effect."""


class Mark(Enum):
    """What one end of an edge says of the variable there (Richardson and Spirtes 2002; Zhang 2008)."""

    TAIL = "--"  # it may cause the other variable
    ARROW = "<>"  # it does not
    CIRCLE = "oo"  # either; each value is the mark's sign at the left end, and then at the right


Marks = tuple[Mark, Mark]
DIRECTED = Mark.TAIL, Mark.ARROW
REVERSED = Mark.ARROW, Mark.TAIL
UNDIRECTED = Mark.TAIL, Mark.TAIL
BIDIRECTED = Mark.ARROW, Mark.ARROW


class Label(NamedTuple):
    """What an arc's `direction` stands for.

    Attributes:
        marks: The marks at the arc's start and at its end.
        meaning: The words that explain it to users.
        settled: If not, the marks are only a lean: pictures dash the edge, and a file that cannot say so
            has an undirected edge.
    """

    marks: Marks
    meaning: str
    settled: bool = True


LABELS = {
    "supported": Label(DIRECTED, "the signs in the data, taken together, point this way"),
    "uncertain": Label(DIRECTED, "the two are linked, but the arrow may point the other way", settled=False),
    "given": Label(DIRECTED, "the direction follows from what is known"),
    "confounded": Label(BIDIRECTED, "the two share a hidden cause, and neither causes the other"),
}
UNLABELLED = Label(DIRECTED, "a cause and its effect")
MEANINGS = {name: label.meaning for name, label in LABELS.items()}

FIGURES = {"strength": float, "evidence": float, "confidence": float, "lag": int}
"""The numbers that an edge may carry, each with its type."""


def label_of(attributes: Mapping[str, Any]) -> Label:
    """The label of an arc with these attributes."""
    return LABELS.get(str(attributes.get("direction")), UNLABELLED)


def arrow_text(marks: Marks) -> str:
    """Marks in Tetrad's notation, such as `-->`, `<->` or `o-o`."""
    left, right = marks
    return f"{left.value[0]}-{right.value[1]}"


@dataclass(frozen=True)
class Link:
    """One edge between two variables, with the mark at `left` and the mark at `right`."""

    left: Name
    right: Name
    marks: Marks = DIRECTED
    attributes: Mapping[str, Any] = field(default_factory=dict)

    @property
    def settled_marks(self) -> Marks:
        """The marks without any lean: an uncertain arrow is an undirected edge."""
        return self.marks if label_of(self.attributes).settled else UNDIRECTED

    def turned(self) -> Link:
        """The same edge, written from its other end."""
        return Link(self.right, self.left, (self.marks[1], self.marks[0]), self.attributes)

    def __str__(self) -> str:
        return f"{self.left} {arrow_text(self.marks)} {self.right}"


@dataclass(frozen=True)
class MarkedGraph:
    """Variables with their attributes, and the edges between them.

    Examples:
        >>> import networkx as nx
        >>> graph = nx.DiGraph([("a", "b"), ("b", "a"), ("b", "c", {"direction": "confounded"})])
        >>> [str(link) for link in MarkedGraph.of(graph).links]
        ['a --- b', 'b <-> c']
    """

    nodes: dict[Name, dict[str, Any]] = field(default_factory=dict)
    links: list[Link] = field(default_factory=list)

    @classmethod
    def of(cls, subject: Any) -> MarkedGraph:
        """The edges of a `networkx.DiGraph`, a result or a model."""
        graph = labelled_graph(subject)
        links: list[Link] = []
        undirected: set[Edge] = set()
        for cause, effect, attributes in graph.edges(data=True):
            if (effect, cause) in undirected:
                continue
            marks = label_of(attributes).marks
            reverse = graph.get_edge_data(effect, cause) if cause != effect else None
            if reverse is not None and _is_instant_arrow(attributes) and _is_instant_arrow(reverse):
                undirected.add((cause, effect))
                marks = UNDIRECTED
            links.append(Link(cause, effect, marks, attributes))
        return cls({name: dict(attributes) for name, attributes in graph.nodes(data=True)}, links)

    def add(self, left: Name, right: Name, marks: Marks, attributes: Mapping[str, Any] | None = None) -> None:
        """Add an edge and its variables. An arrow with a label takes that label's marks."""
        self.nodes.setdefault(left, {})
        self.nodes.setdefault(right, {})
        link = Link(left, right, marks, attributes or {})
        link = link.turned() if marks == REVERSED else link
        if link.marks == DIRECTED:
            link = replace(link, marks=label_of(link.attributes).marks)
        self.links.append(link)

    def renamed(self, names: Mapping[Any, Name]) -> MarkedGraph:
        """The graph with a new name for each variable. Those that get the same name become one."""
        graph = MarkedGraph()
        for name, attributes in self.nodes.items():
            graph.nodes.setdefault(names[name], {}).update(attributes)
        graph.links.extend(replace(x, left=names[x.left], right=names[x.right]) for x in self.links)
        return graph

    def unrolled(self) -> MarkedGraph:
        """The graph of one step of a series, in which each lagged cause is a node of its own."""
        graph = MarkedGraph({name: dict(attributes) for name, attributes in self.nodes.items()})
        for link in self.links:
            cause, own_lag = split_lag(link.left, set(self.nodes) - {link.left})
            if not own_lag and (lag := link.attributes.get("lag")):
                link = replace(link, left=lagged(cause, lag))
                graph.nodes.setdefault(link.left, dict(self.nodes[cause]))
            graph.links.append(link)
        return graph

    def to_networkx(self) -> nx.DiGraph:
        """The graph that users get. An edge that it cannot hold is an error.

        If a cause acts on one effect at several lags, each lagged cause becomes a node such as `x[t-1]`.
        """
        lags = {(link.left, link.right, link.attributes.get("lag", 0)) for link in self.links}
        marked = self.unrolled() if len(lags) > len({lag[:2] for lag in lags}) else self
        graph = marked._arrows()
        pairs = [link for link in marked.links if link.marks != DIRECTED]
        for link in pairs:
            if link.marks == BIDIRECTED:
                _add_arc(graph, _without_cycle(graph, link), direction="confounded")
        for link in pairs:
            if link.marks == UNDIRECTED:
                _add_arc(graph, link)
                _add_arc(graph, link.turned())
            elif link.marks != BIDIRECTED:
                raise InputError(
                    f"the edge {link} has a circle, which leaves open whether it is a cause. "
                    "Make it directed, undirected or confounded (<->)"
                )
        return graph

    def to_dag(self) -> nx.DiGraph:
        """One arc for each edge, with no cycle. An undirected edge becomes an uncertain arrow."""
        graph = self._arrows()
        require_acyclic(graph)
        for link in self.links:
            if link.marks != DIRECTED:
                direction = "confounded" if link.marks == BIDIRECTED else "uncertain"
                _add_arc(graph, _without_cycle(graph, link), direction=direction)
        return graph

    def _arrows(self) -> nx.DiGraph:
        graph = nx.DiGraph()
        graph.add_nodes_from(self.nodes.items())
        for link in self.links:
            if link.marks == DIRECTED:
                _add_arc(graph, link)
        return graph


def labelled_graph(subject: Any) -> nx.DiGraph:
    """The `networkx.DiGraph` of a graph, a result or a model, with a model's labels on its arcs."""
    graph = subject if isinstance(subject, nx.Graph) else getattr(subject, "graph", None)
    if not isinstance(graph, nx.DiGraph) or graph.is_multigraph():
        raise InputError(f"Expected a directed graph, a result or a model, not a {type(subject).__name__}.")
    graph = nx.DiGraph(graph)
    graph.add_edges_from(getattr(subject, "uncertain", ()), direction="uncertain")
    graph.add_edges_from(getattr(subject, "confounded", ()), direction="confounded")
    return graph


def require_acyclic(graph: nx.DiGraph, what: str = "The graph") -> None:
    if not nx.is_directed_acyclic_graph(graph):
        cycle = [cause for cause, _ in nx.find_cycle(graph)]
        raise InputError(f"{what} has a cycle: {' -> '.join(map(repr, [*cycle, cycle[0]]))}. Remove an edge.")


def _is_instant_arrow(attributes: Mapping[str, Any]) -> bool:
    """Only such an arc is half of an undirected edge. Two series can each cause the other's future."""
    return label_of(attributes).marks == DIRECTED and not attributes.get("lag")


def _without_cycle(graph: nx.DiGraph, link: Link) -> Link:
    """An edge that has no direction of its own: as it is written, unless that would close a cycle."""
    one_way = nx.subgraph_view(graph, filter_edge=lambda a, b: not graph.has_edge(b, a))
    return link.turned() if nx.has_path(one_way, link.right, link.left) else link


def _add_arc(graph: nx.DiGraph, link: Link, **more: Any) -> None:
    """Add the arc from `left` to `right`. It may repeat an earlier arc, but not hide a different one."""
    attributes = {**link.attributes, **more}
    earlier = graph.get_edge_data(link.left, link.right)
    if earlier is not None:
        same_marks = label_of(earlier).marks == label_of(attributes).marks
        if not same_marks or earlier.get("lag", 0) != attributes.get("lag", 0):
            raise InputError(
                f"{link.left!r} and {link.right!r} are joined by two different edges, "
                "and a graph holds one for each pair. Remove one of them"
            )
    graph.add_edges_from([(link.left, link.right, attributes)])
