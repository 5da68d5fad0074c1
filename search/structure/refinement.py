"""The searches behind the presets. Each yields better and better graphs, so that it can be stopped."""

import itertools
from collections.abc import Iterator, Sequence

import networkx as nx
import numpy as np

from tscm.data.table import Family, Table, with_parent
from tscm.inference.scoring.moments import Moments
from tscm.inference.scoring.rough import RoughScores
from tscm.inference.scoring.scores import Scores
from tscm.search.knowledge import Constraints
from tscm.search.structure.dag import Edge, Parents, as_graph, edges_of, order_of, parents_in
from tscm.search.structure.orders import MIN_GAIN, OrderSearch, State
from tscm.search.structure.parent_sets import ParentSets
from tscm.search.structure.tracer import tracer

NEAREST = 40  # in a wider table, the rough search pairs a column with this many, the most dependent on it
JOINT = 4.0  # standard errors, from which three columns may be an XOR
LEAD = 1.5  # standard errors, from which a column is tried as a further parent
STRONG_LEAD = 2.5  # and from which it is followed even if the score falls
DEEPEST = 8  # parents, up to which strong leads are followed
TRIED = 6  # the most columns that one step tries
ROUNDS = 4


def rough_search(scores: RoughScores, constraints: Constraints) -> Iterator[Parents]:
    """An order search on rough scores. It gives its first graph and its last."""
    dependence = scores.moments.dependence
    least = -np.inf if len(dependence) <= NEAREST else 2.0
    nearest = np.argsort(-dependence, axis=1, kind="stable")[:, :NEAREST].tolist()
    pairs = [(a, b) for a, others in enumerate(nearest) for b in others if dependence[a, b] > least]
    search = OrderSearch(ParentSets(scores, constraints), pairs)
    state = search.state(order_of(parents_in(constraints.required)))
    yield state.parents
    yield search.descend(state, state.order).parents


class Refinement:
    """TRACER's phases, with candidates from a rough graph, then a search over orders.

    Iterating runs it, and gives the work at hand with the graph that it starts from, and last the result.
    `rivals` then holds for each edge the best graph found with that edge reversed.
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
        parents = tracer(self.scores, self.constraints, self._select)
        yield "Searching over orders", parents
        state = search.descend(search.state(order := order_of(parents)), order)
        for _ in range(ROUNDS):
            state = before = self._settle(state)
            yield "Trying each arrow in reverse", state.parents
            self.rivals = {}
            for edge in edges_of(state.parents):
                if edge[0] in state.families[edge[1]][1] and (rival := search.reverse(state, edge)):
                    self.rivals[edge] = rival.parents
                    if search.gain(state, rival) > MIN_GAIN:
                        state = search.descend(rival, state.changed(rival))
            if state.families == before.families:
                break
        yield "Trying each arrow in reverse", state.parents

    def best_so_far(self) -> Parents:
        """For an interrupted run: the graph that it reached, or the rough one while that scores better."""
        reached = self.search.reached
        if reached and self.scores.contrast(list(enumerate(self.rough)), reached.families)[0] > 0:
            return reached.parents
        return self.rough

    def _shortlist(self, family: Family, offered: frozenset[int], strong: bool = False) -> list[int]:
        """The columns that are most related to the family's residuals. Without residuals, none is strong."""
        if family not in self._leads:
            residuals = self.scores.fits([family])[0].residuals
            self._leads[family] = None if residuals is None else self.moments.leads(family, residuals)
        if (leads := self._leads[family]) is None:
            return [] if strong else sorted(offered)
        ranked = sorted(sorted(offered), key=leads.__getitem__, reverse=True)[:TRIED]
        return [column for column in ranked if leads[column] > (STRONG_LEAD if strong else LEAD)]

    def _select(self, table: Table, families: Sequence[Family]) -> Parents:
        """Those of each child's candidates that the learner's trees and curves make use of."""
        offers = [(child, self.search.candidates[child].intersection(own)) for child, own in families]
        self.sets.suggest(offers)
        return [parents for _, parents in self.sets.best(offers)]

    def _settle(self, state: State) -> State:
        """Widen until nothing changes: a child that loses parents may now gain from other columns."""
        for _ in range(ROUNDS):
            state, before = self._widen(state), state
            if state.families == before.families:
                break
        return state

    def _widen(self, state: State) -> State:
        """Offer each child every column that is not its descendant, and search on from any that it takes."""
        graph, everything = as_graph(state.parents), frozenset(state.order)
        offers = [(child, everything - nx.descendants(graph, child)) for child in graph]
        self._dive(state.families, [offered for _, offered in offers])
        self.search.offer(edges_of([parents for _, parents in self.sets.look_ahead(offers)]))

        # A number with many parents may have been put before some of them, and then has them as children.
        starts = [
            (node, tuple(sorted(self.sets.allowed[node].intersection(nx.all_neighbors(graph, node)))))
            for node, column in enumerate(self.scores.table.columns)
            if column.is_numeric and graph.out_degree(node) and graph.degree(node) < DEEPEST
        ]
        ends = self._dive(starts, [everything] * len(starts))
        self.search.offer((parent, child) for child, parents in ends for parent in parents)
        return self.search.descend(self.search.state(state.order), state.order)

    def _dive(self, starts: Sequence[Family], offers: Sequence[frozenset[int]]) -> list[Family]:
        """The best family met while adding each one's strongest lead, again and again.

        Parents that pick regions together pay only once nearly all of them are there.
        """
        paths = [[family] for family in starts]
        for _ in range(DEEPEST + 1):
            self.scores.fetch(path[-1] for path in paths)
            for path, offered in zip(paths, offers, strict=True):
                child, parents = family = path[-1]
                if len(parents) < min(self.sets.limit, DEEPEST):
                    fresh = (offered & self.sets.allowed[child]).difference(parents)
                    leads = self._shortlist(family, fresh, strong=True)
                    path += [with_parent(family, new) for new in leads[:1]]
        return [max(path, key=self.scores.totals.__getitem__) for path in paths]
