"""The searches behind the presets. Each yields better and better graphs, so that it can be stopped."""

from collections.abc import Iterator, Sequence

import networkx as nx
import numpy as np

from tscm.inference.moments import Moments, MomentScores
from tscm.inference.scores import Scores
from tscm.inference.table import Family, Table
from tscm.search.knowledge import Constraints
from tscm.search.orders import MIN_GAIN, OrderSearch, State
from tscm.search.parent_sets import ParentSets
from tscm.search.tracer import Edge, Parents, as_graph, edges_of, tracer

DEPENDENT = 3.0  # standard errors, from which a pair is worth a fit
JOINT = 4.0  # the same for a triple
NEAREST = 10  # the most dependent columns that a child is first offered
WIDEST = 40  # and those that it is offered once it has parents
ROUNDS = 4
import os
X = os.environ.get("X", "")


def nearest(moments: Moments, count: int, least: float = -np.inf) -> list[frozenset[int]]:
    """For each column, up to `count` others that depend on it the most."""
    ranked = np.argsort(-moments.dependence, axis=1, kind="stable")[:, :count]
    return [frozenset(own[z[own] > least].tolist()) for own, z in zip(ranked, moments.dependence, strict=True)]


def rough_search(moments: Moments, constraints: Constraints, curved: bool) -> Parents:
    """An order search on second moments alone."""
    near = nearest(moments, WIDEST, least=-np.inf if len(moments.sizes) <= WIDEST else 2.0)
    pairs = [(other, node) for node, others in enumerate(near) for other in others]
    search = OrderSearch(ParentSets(MomentScores(moments, curved), constraints), pairs)
    order = order_of([tuple(required) for required in search.sets.required])
    return search.descend(search.state(order), order).parents


def order_of(parents: Parents) -> list[int]:
    return list(nx.lexicographical_topological_sort(as_graph(parents)))


class FullSearch:
    """TRACER's phases, then a search over orders from their result and from that of the rough search."""

    def __init__(self, scores: Scores, constraints: Constraints, moments: Moments) -> None:
        self.scores, self.constraints, self.moments = scores, constraints, moments
        self.rivals: dict[Edge, State | None] = {}

    def __iter__(self) -> Iterator[Parents]:
        starts = [rough_search(self.moments, self.constraints, curved="L" not in X)]
        yield starts[0]
        self.sets = ParentSets(self.scores, self.constraints)
        self.search = search = OrderSearch(self.sets, edges_of(starts[0]))
        self.near = nearest(self.moments, NEAREST, DEPENDENT)
        for triple in self.moments.joint_effects(JOINT):
            self.scores.fetch((child, tuple(n for n in triple if n != child)) for child in triple)
            for child in triple:
                self.near[child] |= set(triple) - {child}
        if "2" in X:
            starts.append(rough_search(self.moments, self.constraints, curved=False))
            search.offer(edges_of(starts[-1]))
        if "T" not in X:
            starts.append(tracer(self.scores, self.constraints, self._select))
        if "R" in X: starts = starts[1:]

        state = None
        for start in starts:
            order = order_of(start)
            found = search.descend(search.state(order), order)
            if state is None or search.gain(state, found) > 0:
                state = found
            yield state.parents
        assert state is not None
        for _ in range(ROUNDS):
            state = self._widen(state)
            yield state.parents
            self.state, self.rivals = state, {}
            for edge in edges_of(state.parents):
                if edge[0] in state.families[edge[1]][1] and "V" not in X:
                    self.rivals[edge] = rival = search.reverse(state, edge)
                    if rival and search.gain(state, rival) > MIN_GAIN:
                        state = search.descend(rival, state.changed(rival))
                        yield state.parents
            if state.families == self.state.families:
                break

    def _select(self, table: Table, families: Sequence[Family]) -> Parents:
        """The parents that the ladder's trees and curves make use of, among the nearest columns."""
        offers = [(child, (self.near[child] | self.search.candidates[child]).intersection(offered)) for child, offered in families]
        selected = [parents for _, parents in self.sets.best(offers)]
        self.search.offer(edges_of(selected))
        return selected

    def _widen(self, state: State) -> State:
        """Offer each child every column that is not its descendant, and search on from any that it takes."""
        graph = as_graph(state.parents)
        offers = [
            (child, (near | self.near[child]).union(parents) - nx.descendants(graph, child))
            for (child, parents), near in zip(state.families, nearest(self.moments, WIDEST), strict=True)
        ]
        taken = edges_of([parents for _, parents in self.sets.best(offers)])
        self.search.offer(taken)
        return self.search.descend(self.search.state(state.order), state.order)
