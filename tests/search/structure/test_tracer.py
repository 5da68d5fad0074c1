"""The searches on made-up scores, against a transcription of Algorithm 1 and against brute force."""

import itertools

import networkx as nx
import numpy as np
import pytest

from tscm import Knowledge
from tscm.data.preparing import prepare
from tscm.inference.scoring.scores import ScoreCache
from tscm.search.settings import PRUNING
from tscm.search.structure.dag import as_graph, edges_of
from tscm.search.structure.orders import TOGETHER, OrderSearch
from tscm.search.structure.parent_sets import ParentSets
from tscm.search.structure.reversal import rivals_of
from tscm.search.structure.tracer import break_cycles, prune


class Given(ScoreCache):
    def __init__(self, columns, function, knowledge=None):
        super().__init__(prepare(np.random.default_rng(0).normal(size=(20, columns))), lambda t, f, x: x)
        self.function, self.constraints = function, (knowledge or Knowledge()).constraints(self.table)

    def likelihoods(self, families):
        return [self.function(*family) for family in families]


def arbitrary(seed):
    return lambda child, parents: np.random.default_rng([seed, child, *(p + 1 for p in parents)]).normal()


def algorithm_1(nodes, edges, score):
    graph = nx.DiGraph(edges)
    graph.add_nodes_from(nodes)
    s = {i: score(i, sorted(graph.pred[i])) for i in nodes}
    while not nx.is_directed_acyclic_graph(graph):
        delta = -np.inf
        for j, i in graph.edges:
            if nx.has_path(graph, i, j):
                new = score(i, sorted(set(graph.pred[i]) - {j}))
                if new - s[i] > delta:
                    delta, u, v, kept = new - s[i], j, i, new
        graph.remove_edge(u, v)
        s[v] = kept
    return set(graph.edges)


@pytest.mark.parametrize("seed", range(25))
def test_cycles_are_broken_as_in_algorithm_1(seed):
    start = nx.gnp_random_graph(6, 0.5, seed, directed=True)
    scores = Given(6, arbitrary(seed))
    found = break_cycles(scores, scores.constraints, [tuple(sorted(start.pred[n])) for n in start])
    assert set(edges_of(found)) == algorithm_1(range(6), start.edges, arbitrary(seed))


def test_pruning_removes_only_unselected_parents_that_the_score_does_not_want():
    worth = {0: -1.0, 1: -1.0, 2: 1.0}
    scores = Given(4, lambda child, parents: sum(worth[p] for p in parents))
    assert prune(scores, scores.constraints, [(), (), (), (0, 1, 2)], [(), (), (), (0,)])[3] == (0, 2)


def gaussian_bic(seed, columns, rows=5000):
    rng = np.random.default_rng(seed)
    weights = np.triu(rng.uniform(0.5, 1.5, (columns, columns)) * (rng.random((columns, columns)) < 0.5), 1)
    data = (rng.normal(size=(rows, columns)) @ np.linalg.inv(np.eye(columns) - weights))[
        :, rng.permutation(columns)
    ]

    def score(child, parents):
        x = np.column_stack([np.ones(rows), data[:, list(parents)]])
        return -rows / 2 * np.log(np.linalg.lstsq(x, data[:, child])[1][0]) - len(parents) * np.log(rows)

    return score


@pytest.mark.parametrize("seed", range(10))
def test_the_order_search_finds_the_best_of_all_graphs(seed):
    scores = Given(4, gaussian_bic(seed, 4))
    search = OrderSearch(ParentSets(scores, scores.constraints), itertools.combinations(range(4), 2))
    state = search.descend(search.state(range(4)), range(4))

    def best(child, earlier):
        subsets = (s for size in range(len(earlier) + 1) for s in itertools.combinations(earlier, size))
        return max(scores.function(child, subset) for subset in subsets)

    optimum = max(
        sum(best(n, order[:i]) for i, n in enumerate(order)) for order in itertools.permutations(range(4))
    )
    assert sum(scores.totals[family] for family in state.families) == pytest.approx(optimum, abs=0.01)


def edge_by_edge(seed, columns):
    """A search whose score is a sum over edges, and the score of the best graph in an order."""
    rng = np.random.default_rng(seed)
    pairs = np.triu(rng.random((columns, columns)) < 3 / columns, 1)
    worth = np.where(pairs | pairs.T, rng.uniform(-1, 3, pairs.shape), -1)
    scores = Given(columns, lambda child, parents: worth[list(parents), child].sum())
    search = OrderSearch(ParentSets(scores, scores.constraints), np.argwhere(pairs).tolist())
    return search, lambda order: np.triu(worth.clip(0)[np.ix_(order, order)], 1).sum()


@pytest.mark.parametrize("seed", range(2))
def test_a_descent_in_batches_gains_until_no_column_has_a_better_place(seed):
    nodes = range(TOGETHER + 8)
    search, best_in = edge_by_edge(seed, len(nodes))
    state = search.state(nodes)
    while (moved := search.descend(state, nodes)) != state:
        assert best_in(moved.order) > best_in(state.order)
        assert search.scores.gain([], moved.families) == pytest.approx(best_in(moved.order))
        state = moved
    for node in nodes:
        others = [other for other in state.order if other != node]
        assert max(best_in(np.insert(others, place, node)) for place in nodes) < best_in(state.order) + 0.01


def test_arrows_have_the_same_rivals_in_one_batch_as_alone():
    search, best_in = edge_by_edge(0, 12)
    state = search.descend(search.state(range(12)), range(12))
    rivals = rivals_of(search, state, edges_of(state.parents), PRUNING, {})
    assert len(rivals) == len(edges_of(state.parents)) > 8
    for (cause, effect), rival in rivals.items():
        assert rivals_of(search, state, [(cause, effect)], PRUNING, {}) == {(cause, effect): rival}
        assert rival.place[effect] < rival.place[cause]
        assert search.scores.gain([], rival.families) == pytest.approx(best_in(rival.order))


@pytest.mark.parametrize("seed", range(15))
def test_every_move_keeps_the_graph_acyclic_and_within_knowledge(seed):
    knowledge = Knowledge(tiers=[[0], [1, 2]], required=[(3, 1), (1, 4)], forbidden=[(2, 5)], max_parents=2)
    scores = Given(6, arbitrary(seed), knowledge)
    search = OrderSearch(ParentSets(scores, scores.constraints), itertools.combinations(range(6), 2))
    state = search.descend(search.state([3, 1, 4, 0, 2, 5]), range(6))
    rivals = rivals_of(search, state, edges_of(state.parents), PRUNING, {})
    assert (3, 1) not in rivals
    for edge, found in [(None, state), *rivals.items()]:
        if found:
            edges = set(edges_of(found.parents))
            assert nx.is_directed_acyclic_graph(as_graph(found.parents)) and edge not in edges
            assert {(3, 1), (1, 4)} <= edges and not edges & {(1, 0), (2, 0), (2, 5)}
            assert max(map(len, found.parents)) <= 2


def test_a_chain_that_points_the_wrong_way_is_turned_whole():
    """Each link is worth 10 either way, and the far end gains 1 more as a root of the chain."""

    def worth(child, parents):
        links = 10.0 * (len(parents) == 1 and abs(parents[0] - child) == 1) - len(parents)
        return links + (child == 5 and not parents)

    scores = Given(6, worth)
    search = OrderSearch(ParentSets(scores, scores.constraints), itertools.pairwise(range(6)))
    state = search.descend(search.state(range(6)), range(6))
    assert edges_of(state.parents) == list(itertools.pairwise(range(6)))
    assert edges_of(rivals_of(search, state, [(4, 5)], PRUNING, {})[4, 5].parents) == [
        (b, a) for a, b in edges_of(state.parents)
    ]
