"""TRACER's three phases: candidate parents from a selector, breaking cycles by score, and pruning."""

from collections.abc import Callable, Sequence

import networkx as nx
import numpy as np

from tscm.data.table import without_parent
from tscm.inference.protocols import Selector
from tscm.inference.scoring.scores import ScoreCache
from tscm.search.knowledge import Constraints
from tscm.search.structure.dag import Edge, Parents, as_graph, edges_of, parents_in


def tracer(scores: ScoreCache, constraints: Constraints, select: Selector) -> Parents:
    """An acyclic graph. With two columns, section 6 of the paper skips the first phase and the last."""
    table = scores.table
    parents = parents_in(constraints.allowed)
    if len(parents) > 2:
        selected = select(table, list(enumerate(parents)))
        both = zip(selected, parents_in(constraints.required), strict=True)
        parents = [tuple(sorted({*chosen, *required})) for chosen, required in both]
    parents = break_cycles(scores, constraints, parents)
    selected = select(table, list(enumerate(parents))) if len(parents) > 2 else parents
    return prune(scores, constraints, parents, selected)


def break_cycles(scores: ScoreCache, constraints: Constraints, parents: Parents) -> Parents:
    """Algorithm 1: of the edges on a cycle, remove the one that costs least, until none is left."""

    def on_cycles(parents: Parents) -> list[Edge]:
        components = nx.strongly_connected_components(as_graph(parents))
        component = {node: index for index, nodes in enumerate(components) for node in nodes}
        return [(a, b) for a, b in edges_of(parents) if component[a] == component[b]]

    return _remove(scores, constraints, parents, on_cycles, -np.inf)


def prune(
    scores: ScoreCache, constraints: Constraints, parents: Parents, selected: Sequence[tuple[int, ...]]
) -> Parents:
    """Remove parents that were not `selected` while the score rises, and any beyond the limit."""

    def too_many(parents: Parents) -> list[Edge]:
        return [(a, b) for a, b in edges_of(parents) if len(parents[b]) > constraints.max_parents]

    def doubtful(parents: Parents) -> list[Edge]:
        return [(a, b) for a, b in edges_of(parents) if a not in selected[b]]

    parents = _remove(scores, constraints, parents, too_many, -np.inf)
    return _remove(scores, constraints, parents, doubtful, 0.0)


def _remove(
    scores: ScoreCache,
    constraints: Constraints,
    parents: Parents,
    offer: Callable[[Parents], list[Edge]],
    least: float,
) -> Parents:
    """Remove the best of the edges on offer, again and again, while that gains more than `least`."""
    parents = list(parents)
    while edges := [edge for edge in offer(parents) if not constraints.required[edge]]:
        changes = [((b, parents[b]), without_parent((b, parents[b]), a)) for a, b in edges]
        scores.fetch(family for change in changes for family in change)
        gains = [scores.gain([old], [new]) for old, new in changes]
        if max(gains) <= least:
            break
        child, parents_left = changes[int(np.argmax(gains))][1]
        parents[child] = parents_left
    return parents
