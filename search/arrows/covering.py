"""The edges that a graph needs once some of its arrows are turned.

Turning an arrow makes or undoes colliders, so the graph may come to deny a dependence that the search had
fitted. Edges between the neighbours of its ends bring that back (Chickering, 2002).
"""

from collections.abc import Collection

import networkx as nx

from tscm.data.table import Family, with_parent
from tscm.inference.scoring.rough import RoughScores
from tscm.inference.scoring.scores import Scores
from tscm.search.arrows.settings import COVERING
from tscm.search.knowledge import Constraints
from tscm.search.settings import CONFIRMING
from tscm.search.structure.dag import Edge, Parents, as_graph
from tscm.search.structure.screening import ResidualScreen


def covering_edges(
    scores: Scores, rough: RoughScores, constraints: Constraints, parents: Parents, turned: Collection[Edge]
) -> dict[Edge, float]:
    """The further edges of a graph in which those arrows are turned, each with its gain in nats a row."""
    graph, screen = as_graph(parents), ResidualScreen(scores, rough, CONFIRMING)
    ends = {end for edge in turned for end in edge}
    added: dict[Edge, float] = {}
    for _ in range(COVERING.rounds):
        offers = _offers(graph, constraints, ends)
        scores.fetch(offers)
        changes = {
            (cause, family[0]): (family, with_parent(family, cause))
            for family, offered in offers.items()
            for cause in screen.additions(family, offered)
        }
        scores.fetch(new for _, new in changes.values())
        gains = {
            edge: scores.gain_a_row(old, new)
            for edge, (old, new) in changes.items()
            if scores.gain([old], [new]) > 0
        }

        changed: set[int] = set()  # the children whose gains are out of date
        for cause, effect in sorted(gains, key=gains.__getitem__, reverse=True):
            is_strong = gains[cause, effect] >= COVERING.least_gain
            if is_strong and effect not in changed and not nx.has_path(graph, effect, cause):
                graph.add_edge(cause, effect)
                added[cause, effect] = gains[cause, effect]
                changed.add(effect)
                ends |= {cause, effect}
        if not changed:
            break
    return added


def _offers(graph: nx.DiGraph, constraints: Constraints, ends: set[int]) -> dict[Family, frozenset[int]]:
    """For each family with room, the columns that share one of the `ends` with its child as a neighbour."""
    offers = {}
    for child in graph:
        parents = tuple(sorted(graph.pred[child]))
        shared = ends.intersection(nx.all_neighbors(graph, child))
        near = {other for end in shared for other in nx.all_neighbors(graph, end)}
        near -= {child, *parents, *nx.descendants(graph, child)}
        offered = frozenset(cause for cause in near if constraints.allowed[cause, child])
        if offered and len(parents) < constraints.most_parents:
            offers[child, parents] = offered
    return offers
