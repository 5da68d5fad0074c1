from itertools import combinations, permutations, product

import networkx as nx
import numpy as np
import pytest

from tscm import InputError, compare


def random_dag(rng, nodes=5):
    graph = nx.empty_graph(nodes, nx.DiGraph)
    graph.add_edges_from(
        edge for edge in combinations(rng.permutation(nodes).tolist(), 2) if rng.random() < 0.5
    )
    return graph


def wrong_effects(found, truth):
    """SID by its meaning: adjust for the found parents in a linear model, and count the wrong effects."""
    size = len(truth)
    weights = nx.to_numpy_array(truth) * np.random.default_rng(0).uniform(0.5, 1.5, (size, size))
    effects = np.linalg.inv(np.eye(size) - weights)
    covariance = effects.T @ effects
    wrong = 0
    for i, j in permutations(range(size), 2):
        inputs = [i, *found.pred[i]]
        slope = np.linalg.solve(covariance[np.ix_(inputs, inputs)], covariance[inputs, j])[0]
        wrong += not np.isclose(0 if j in inputs else slope, effects[i, j])
    return wrong


def equivalent_dags(dag):
    def colliders(graph):
        return {(frozenset((a, b)), c) for a, c, b in nx.dag.v_structures(graph)}

    for edges in product(*((edge, edge[::-1]) for edge in dag.edges)):
        other = nx.create_empty_copy(dag)
        other.add_edges_from(edges)
        if nx.is_directed_acyclic_graph(other) and colliders(other) == colliders(dag):
            yield other


def test_a_worked_example():
    truth = nx.DiGraph(["ab", "bc", "cd", "de"])
    found = nx.DiGraph(
        ["ab", "cb", "cd", "dc", "ad", "ac"]
    )  # right, reversed, undirected, two extra; one missed
    result = compare(found, truth)
    assert (result.precision, result.recall, result.f1) == pytest.approx((1.5 / 5, 1.5 / 4, 3 / 9))
    assert (result.shd, result.normalized_shd) == (4.5, 4.5 / 4)
    assert result.normalized_sid == result.sid / 20
    assert compare(found, truth, undirected=1).recall == 2 / 4


@pytest.mark.parametrize("seed", range(10))
def test_sid_counts_the_effects_that_would_be_wrong(seed):
    rng = np.random.default_rng(seed)
    found, truth = random_dag(rng), random_dag(rng)
    assert compare(found, truth).sid == wrong_effects(found, truth)


@pytest.mark.parametrize("seed", range(10))
def test_bounds_are_those_of_the_equivalence_class(seed):
    rng = np.random.default_rng(seed)
    members, truth = list(equivalent_dags(random_dag(rng))), random_dag(rng)
    for name, bounds in compare(nx.compose_all(members), truth).bounds.items():
        values = [getattr(compare(member, truth), name) for member in members]
        assert bounds == pytest.approx((min(values), max(values)))


def test_graphs_that_match_no_dag_are_still_scored():
    truth = nx.DiGraph(["ab", "bc", "cd", "ad"])
    assert compare(truth.to_undirected().to_directed(), truth).bounds["shd"] == (0, 4)
    assert compare(nx.DiGraph(["ab", "bc", "cd", "da"]), truth).shd == 1


@pytest.mark.parametrize("nodes", [0, 1, 3])
def test_empty_graphs_agree(nodes):
    empty = nx.empty_graph(nodes, nx.DiGraph)
    result = compare(empty, empty)
    assert (result.f1, result.shd, result.sid) == (1, 0, 0)


@pytest.mark.parametrize(
    ("found", "truth", "message"),
    [
        (nx.DiGraph(["ab"]), nx.DiGraph(["ab", "ba"]), "has a cycle"),
        (nx.DiGraph(["az"]), nx.DiGraph(["ab"]), "'z'"),
        (nx.DiGraph(["aa"]), nx.DiGraph(["ab"]), "itself"),
        ([("a", "b")], nx.DiGraph(["ab"]), "DiGraph"),
        (nx.complete_graph(8, nx.DiGraph), nx.path_graph(8, nx.DiGraph), "too many"),
    ],
)
def test_bad_graphs_are_refused(found, truth, message):
    with pytest.raises(InputError, match=message):
        compare(found, truth)


def test_a_confounded_pair_is_no_arrow_however_it_is_stored():
    arrow = nx.DiGraph([("a", "b")])
    one_way, other_way = (nx.DiGraph([(*edge, {"direction": "confounded"})]) for edge in ("ab", "ba"))
    assert compare(one_way, arrow) == compare(other_way, arrow)
    assert (compare(one_way, arrow).f1, compare(one_way, arrow).shd) == (0, 1)
    assert (compare(one_way, other_way).f1, compare(one_way, other_way).shd) == (1, 0)
