"""The edges of a filter: a column that decides whether another applies, as smoking does for packs a day."""

from collections.abc import Sequence
from dataclasses import replace

import networkx as nx

from tscm.data.table import Table, without_parent
from tscm.inference.missing.skips import Skip
from tscm.inference.scoring.scores import Scores
from tscm.search.knowledge import Constraints
from tscm.search.structure.dag import Edge, Parents, adjacent, as_graph, edges_of, without_edges


def without_skipped(constraints: Constraints, skips: Sequence[Skip]) -> Constraints:
    """The constraints under which a skipped column has no edge, unless the user requires it."""
    allowed, skipped = constraints.allowed.copy(), [skip.column for skip in skips]
    allowed[skipped] = allowed[:, skipped] = False
    return replace(constraints, allowed=allowed | constraints.required)


def keeping_filters(
    constraints: Constraints, parents: Parents, skips: Sequence[Skip]
) -> tuple[Constraints, list[Edge]]:
    """The constraints that also require the edges that the filters have in a graph, and those edges."""
    filters, required = {skip.filter for skip in skips}, constraints.required.copy()
    kept = [edge for edge in edges_of(parents) if filters.intersection(edge) and not required[edge]]
    for edge in kept:
        required[edge] = True
    return replace(constraints, allowed=constraints.allowed & ~required.T, required=required), kept


def is_backwards(
    table: Table, constraints: Constraints, parents: Parents, skips: Sequence[Skip], edge: Edge
) -> bool:
    """Whether a kept edge runs into a categorical filter from an effect of the skipped column, and can turn.

    Such a filter comes before the column that it asks for, and so before that column's effects.
    """
    cause, effect = edge
    asked = any(skip.filter == effect and skip.column in parents[cause] for skip in skips)
    has_room = len(parents[cause]) < constraints.max_parents
    if not (
        asked and table.columns[effect].is_categorical and constraints.allowed[effect, cause] and has_room
    ):
        return False
    return not nx.has_path(as_graph(without_edges(parents, [edge])), cause, effect)


def is_explained(scores: Scores, parents: Parents, skips: Sequence[Skip], edge: Edge) -> bool:
    """Whether a kept edge only stood for a path through the skipped column, which the graph now holds."""
    cause, effect = edge
    if not any(all(adjacent(parents, end, skip.column) for end in edge) for skip in skips):
        return False
    family = effect, parents[effect]
    scores.fetch([family, without_parent(family, cause)])
    return scores.gain([without_parent(family, cause)], [family]) <= 0
