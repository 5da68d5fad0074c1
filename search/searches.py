"""The searches behind the presets. Each yields better and better graphs, so that it can be stopped."""

import itertools
from collections.abc import Iterator, Sequence

import networkx as nx
import numpy as np

from tscm.inference.moments import Moments
from tscm.inference.rough import RoughScores
from tscm.inference.scores import Scores
from tscm.inference.table import Family, Table
from tscm.search.knowledge import Constraints
from tscm.search.orders import MIN_GAIN, OrderSearch, State
from tscm.search.parent_sets import ParentSets
from tscm.search.tracer import Edge, Parents, as_graph, edges_of, order_of, parents_in, tracer

DEPENDENT = 3.0  # standard errors, from which a pair is worth a fit
JOINT = 4.0  # the same for a triple
NEAREST = 10  # the most dependent columns that a child is first offered
WIDEST = 40  # and those that it is offered once it has parents
ROUNDS = 4
TRIED, LEAD = 6, 1.5
import os

X = os.environ.get("X", "")


def nearest(moments: Moments, count: int, least: float = -np.inf) -> list[frozenset[int]]:
    """For each column, up to `count` others that depend on it the most."""
    ranked = np.argsort(-moments.dependence, axis=1, kind="stable")[:, :count]
    return [
        frozenset(own[z[own] > least].tolist()) for own, z in zip(ranked, moments.dependence, strict=True)
    ]


def rough_search(scores: RoughScores, constraints: Constraints) -> Iterator[Parents]:
    """An order search on second moments alone."""
    near = nearest(scores.moments, WIDEST, least=-np.inf if len(constraints.allowed) <= WIDEST else 2.0)
    pairs = [(other, node) for node, others in enumerate(near) for other in others]
    search = OrderSearch(ParentSets(scores, constraints), pairs)
    state = search.state(order_of(parents_in(constraints.required)))
    yield state.parents
    yield search.descend(state, state.order).parents


class Refinement:
    """TRACER's phases, then a search over orders from their result and from a rough graph.

    Iterating runs it, and gives the work at hand with the best graph so far. At the end, `rivals` holds
    for each edge the best graph found with that edge reversed.
    """

    def __init__(self, scores: Scores, constraints: Constraints, moments: Moments, rough: Parents) -> None:
        self.scores, self.constraints, self.moments, self.rough = scores, constraints, moments, rough
        self.sets = ParentSets(scores, constraints, self._shortlist)
        self.search = OrderSearch(self.sets, edges_of(rough))
        self._leads: dict[Family, np.ndarray | None] = {}
        self.rivals: dict[Edge, Parents] = {}

    def __iter__(self) -> Iterator[tuple[str, Parents]]:
        search = self.search
        yield "Running TRACER's phases", self.rough
        for triple in self.moments.joint_effects(JOINT):
            self.sets.suggest((child, triple) for child in triple)
            search.offer(itertools.combinations(triple, 2))
        starts = [order_of(tracer(self.scores, self.constraints, self._select))]
        if "R" in X:
            starts.append(order_of(self.rough))
        if "B" in X:
            starts.append(starts[0][::-1])

        state = None
        for order in starts:
            found = search.descend(search.state(order), order)
            if state is None or search.gain(state, found) > 0:
                state = found
            yield "Searching over orders", state.parents
        assert state is not None
        for _ in range(ROUNDS):
            state = before = self._widen(state)
            yield "Trying each arrow in reverse", state.parents
            self.rivals = {}
            for edge in edges_of(state.parents):
                if edge[0] in state.families[edge[1]][1] and (rival := search.reverse(state, edge)):
                    self.rivals[edge] = rival.parents
                    if search.gain(state, rival) > MIN_GAIN:
                        state = search.descend(rival, state.changed(rival))
                        yield "Trying each arrow in reverse", state.parents
            if state.families == before.families:
                break

    def _shortlist(self, family: Family, offered: frozenset[int]) -> list[int]:
        """The columns that are most related to the family's residuals, if the learner gives any."""
        if family not in self._leads:
            residuals = self.scores.fits([family])[0].residuals
            self._leads[family] = None if residuals is None else self.moments.leads(family, residuals)
        if (leads := self._leads[family]) is None:
            return sorted(offered)
        ranked = sorted(sorted(offered), key=leads.__getitem__, reverse=True)[:TRIED]
        return [column for column in ranked if leads[column] > LEAD]

    def _select(self, table: Table, families: Sequence[Family]) -> Parents:
        """The parents that the ladder's trees and curves make use of."""
        offers = [(child, self.search.candidates[child].intersection(own)) for child, own in families]
        self.sets.suggest(offers)
        return [parents for _, parents in self.sets.best(offers)]

    def _widen(self, state: State) -> State:
        """Offer each child every column that is not its descendant, and search on from any that it takes."""
        graph, everything = as_graph(state.parents), frozenset(state.order)
        offers = [
            (child, everything - nx.descendants(graph, child) - {child}) for child in sorted(everything)
        ]
        self.search.offer(edges_of([parents for _, parents in self.sets.look_ahead(offers)]))
        return self.search.descend(self.search.state(state.order), state.order)
