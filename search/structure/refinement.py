"""From a first graph to a better one, and to the rivals of its arrows."""

import itertools
from collections.abc import Mapping, Sequence

import networkx as nx
import numpy as np
from scipy.special import ndtri

from tscm.data.table import Family, Table, with_parent
from tscm.inference.scoring.rough import RoughScores
from tscm.inference.scoring.scores import Scores
from tscm.search.knowledge import Constraints
from tscm.search.settings import SIZES, Pruning
from tscm.search.structure.dag import Edge, Parents, as_graph, edges_of, order_of
from tscm.search.structure.orders import MIN_GAIN, OrderSearch, State
from tscm.search.structure.parent_sets import ParentSets
from tscm.search.structure.reversal import rivals_of
from tscm.search.structure.screening import PassingScreen, ResidualScreen
from tscm.search.structure.tracer import tracer


def rough_search(scores: RoughScores, constraints: Constraints) -> OrderSearch:
    """An order search on rough scores, which pairs each column with those most dependent on it."""
    dependence = scores.moments.dependence
    share_by_chance = min(SIZES.chance_pairs / len(dependence), 1)
    least = -ndtri(share_by_chance)
    if len(dependence) <= SIZES.nearest_columns and not scores.table.observed.all():
        least = -np.inf  # the rows that hold a pair are no fair sample, and can hide its dependence
    nearest = np.argsort(-dependence, axis=1, kind="stable")[:, : SIZES.nearest_columns].tolist()
    pairs = [(a, b) for a, others in enumerate(nearest) for b in others if dependence[a, b] > least]
    return OrderSearch(ParentSets(scores, constraints), pairs)


class Refinement:
    """The steps of a search with full fits, whose first candidates are the edges of the graph `start`."""

    def __init__(
        self, scores: Scores, rough: RoughScores, constraints: Constraints, start: Parents, pruning: Pruning
    ) -> None:
        self.pruning = pruning
        self.scores, self.rough, self.constraints, self.start = scores, rough, constraints, start
        self.screen = ResidualScreen(scores, rough, pruning)
        self.sets = ParentSets(scores, constraints, self.screen)
        passing = ParentSets(
            scores, constraints, PassingScreen(scores, rough, pruning, tests=self.screen.tests)
        )
        patience = self.pruning.hopeless_nats + self.pruning.hopeless_rate * scores.table.rows
        self.search = OrderSearch(passing, edges_of(start), patience)

    def best_so_far(self) -> Parents:
        """For an interrupted run: the graph that it reached, or its start while that scores better."""
        self.scores.before_batch = None  # or this comparison would be interrupted too
        reached, start = self.search.reached, list(enumerate(self.start))
        if reached and self.scores.contrast(start, reached.families)[0] > 0:
            return reached.parents
        return self.start

    def run_tracer(self) -> Parents:
        """TRACER's phases, in which each child selects among its neighbours and its possible XOR partners."""
        first_families = list(enumerate(self.start))
        for triple in self.rough.moments.joint_effects(self.pruning.joint_test, self.scores.check_in):
            first_families += [(child, triple) for child in triple]
            self.search.offer(itertools.combinations(triple, 2))
        self.sets.suggest(first_families)

        def select(table: Table, families: Sequence[Family]) -> Parents:
            offers = [(child, self.search.candidates[child].intersection(own)) for child, own in families]
            self.sets.suggest(offers)
            return [parents for _, parents in self.search.sets.best(offers)]

        return tracer(self.scores, self.constraints, select)

    def search_orders(self, parents: Parents) -> State:
        """Move each variable, then offer further parents, until the graph settles."""
        order = order_of(parents)
        return self.settle(self.search.descend(self.search.state(order), order))

    def adopt(self, state: State) -> State:
        """The best parents in the order of a graph that was found on fewer rows."""
        self.sets.suggest(state.families)
        self.search.offer(edges_of([own for _, own in self.search.sets.best(self._non_descendants(state))]))
        return self._with_best_parents(state)

    def settle(self, state: State) -> State:
        """Widen until nothing changes: a child that loses parents may then gain from other columns."""
        for _ in range(self.pruning.rounds):
            state, before = self._widen(state), state
            if state.families == before.families:
                break
        return state

    def reverse_each(self, state: State, hints: Mapping[Edge, State]) -> tuple[State, dict[Edge, State]]:
        """Try each arrow in reverse, and go on from any rival that is better. Gives the rivals too."""
        rivals = self._rivals(state, edges_of(state.parents), hints)
        for _ in range(self.pruning.rounds - 1):
            gains = {edge: self.search.gain(state, rival) for edge, rival in rivals.items()}
            winners = [edge for edge, gain in gains.items() if gain > MIN_GAIN]
            if not winners:
                break
            for edge in sorted(winners, key=gains.__getitem__, reverse=True):
                state = self._reversed_if_better(state, edge, hints)
            state = self.settle(state) if self.pruning.widening else self._with_best_parents(state)
            rivals = self._rivals(state, edges_of(state.parents), hints)
        return state, rivals

    def _rivals(self, state: State, edges: list[Edge], hints: Mapping[Edge, State]) -> dict[Edge, State]:
        return rivals_of(self.search, state, edges, self.pruning, hints)

    def _reversed_if_better(self, state: State, edge: Edge, hints: Mapping[Edge, State]) -> State:
        """An earlier reversal may have removed the edge, or taken its gain."""
        cause, effect = edge
        rival = self._rivals(state, [edge], hints).get(edge) if cause in state.parents[effect] else None
        if rival is None or self.search.gain(state, rival) <= MIN_GAIN:
            return state
        return self.search.descend(rival, state.changed(rival) if self.pruning.widening else ())

    def close_rivals(self, state: State, rivals: Mapping[Edge, State]) -> dict[Edge, State]:
        """The rivals that more rows might favour."""
        least = -self.pruning.hopeless_nats
        return {edge: rival for edge, rival in rivals.items() if self.search.gain(state, rival) > least}

    def _non_descendants(self, state: State) -> list[tuple[int, frozenset[int]]]:
        graph, everything = as_graph(state.parents), frozenset(state.order)
        return [(child, everything - nx.descendants(graph, child) - {child}) for child in graph]

    def _with_best_parents(self, state: State) -> State:
        offers = [(node, self.search.before(state, node)) for node in range(len(state.order))]
        self.search.reached = state.with_families(self.sets.best(offers))
        return self.search.reached

    def _widen(self, state: State) -> State:
        """Offer each child every column that is not its descendant, and search on from any that it takes."""
        offers = self._non_descendants(state)
        self._follow(state.families, [offered for _, offered in offers])
        self.search.offer(edges_of([parents for _, parents in self.sets.look_ahead(offers)]))

        # A number with many parents may have been put before some of them, and then has them as children.
        graph = as_graph(state.parents)
        starts = [
            (node, tuple(sorted(self.sets.allowed[node].intersection(nx.all_neighbors(graph, node)))))
            for node, column in enumerate(self.scores.table.columns)
            if column.is_numeric
            and graph.out_degree(node)
            and graph.degree(node) < self.pruning.followed_parents
        ]
        ends = self._follow(starts, [frozenset(state.order)] * len(starts))
        self.search.offer((parent, child) for child, parents in ends for parent in parents)
        return self.search.descend(self._with_best_parents(state), state.order)

    def _follow(self, starts: Sequence[Family], offers: Sequence[frozenset[int]]) -> list[Family]:
        """The best family met while adding the column with the strongest score test, again and again.

        Parents that pick regions together pay only once nearly all of them are there.
        """
        paths = [[family] for family in starts]
        for _ in range(self.pruning.followed_parents + 1):
            self.scores.fetch(path[-1] for path in paths)
            for path, offered in zip(paths, offers, strict=True):
                child, parents = family = path[-1]
                if len(parents) < min(self.sets.limit, self.pruning.followed_parents):
                    fresh = (offered & self.sets.allowed[child]).difference(parents)
                    strongest = self.screen.related(family, fresh, self.pruning.strong_test)[:1]
                    path += [with_parent(family, parent) for parent in strongest]
        return [max(path, key=self.scores.totals.__getitem__) for path in paths]
