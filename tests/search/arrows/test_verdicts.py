import shlex

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import tscm
from tscm.data.preparing import prepare
from tscm.search.arrows.questions import questions
from tscm.search.arrows.support import Verdict
from tscm.search.arrows.turning import turnable

ROWS = 1000
SIBLINGS = set("abcd")


def with_hidden_cause(seed):
    """a, b, c and d share a hidden cause. Beside them, x and y cause z, which causes w."""
    hidden, *noise = np.random.default_rng(seed).normal(size=(9, ROWS))
    table = {name: hidden + own for name, own in zip("abcd", noise, strict=False)}
    x, y = noise[4:6]
    z = x + np.abs(y) + 0.4 * noise[6]
    return pd.DataFrame(table | {"x": x, "y": y, "z": z, "w": np.sin(z) + 0.3 * noise[7]})


@pytest.mark.parametrize("seed", range(2))
def test_effects_of_a_hidden_cause_are_confounded_and_pass_on_no_intervention(seed):
    found = tscm.discover(with_hidden_cause(seed))
    among = found.edges[found.edges.cause.isin(SIBLINGS)]
    supported = found.edges[found.edges.direction == "supported"]
    assert set(zip(supported.cause, supported.effect, strict=True)) == {("x", "z"), ("y", "z"), ("z", "w")}
    assert (among.direction == "confounded").mean() >= 0.5 and among.confidence.max() < 0.5
    named = among[among.direction == "confounded"]
    assert set(found.model.confounded) == set(zip(named.cause, named.effect, strict=True))


def test_an_experiment_tells_a_weak_cause_from_a_hidden_one():
    table, set_here = with_hidden_cause(0), np.arange(ROWS) % 2 == 0
    table["a"] = np.where(set_here, np.random.default_rng(9).normal(0, 1.4, ROWS), table.a)
    table["b"] += 0.35 * table.a
    graph = tscm.discover(table, interventions={"a": set_here}).graph
    assert graph.edges["a", "b"]["direction"] == "supported" and graph.edges["a", "b"]["confidence"] > 0.99
    assert not any(
        graph.edges["a", other]["direction"] == "supported" for other in graph["a"] if other != "b"
    )


def test_a_given_arrow_has_a_confidence_and_a_required_one_is_taken_on_trust():
    known = tscm.Knowledge(tiers=[["a", "x"], ["b", "c", "d", "z"]], required=[("a", "b")])
    graph = tscm.discover(with_hidden_cause(0), knowledge=known).graph
    assert graph.edges["x", "z"]["direction"] == graph.edges["a", "b"]["direction"] == "given"
    assert graph.edges["a", "c"]["confidence"] < 0.9 < graph.edges["x", "z"]["confidence"] < 1
    assert graph.edges["a", "b"]["confidence"] == 1


def test_confidence_does_not_depend_on_how_the_table_is_written():
    rng = np.random.default_rng(0)
    age, group = rng.integers(20, 70, ROWS), rng.choice(list("pqr"), ROWS, p=[0.5, 0.3, 0.2])
    pay = np.round(np.exp(0.02 * age + (group == "p") + rng.normal(0, 0.4, ROWS)), 1)
    owns = np.where(rng.random(ROWS) < np.where(group == "q", 0.8, 0.3), "yes", "no")
    table = pd.DataFrame({"age": age, "group": group, "pay": pay, "owns": owns})
    other = table.assign(pay=pay * 0.37 + 5, group=table.group.map({"p": "z", "q": "a", "r": "m"}))
    other = other.sample(frac=1, random_state=0).iloc[:, ::-1].rename(columns=str.upper)
    first, second = tscm.discover(table).edges, tscm.discover(other).edges
    assert len(first) >= 3 and first.cause.str.upper().tolist() == second.cause.tolist()
    np.testing.assert_allclose(first.confidence, second.confidence, atol=0.01)


@pytest.mark.parametrize("seed", range(4))
def test_fits_at_the_noise_floor_support_no_wrong_arrow(seed):
    rng, table = np.random.default_rng(seed), np.zeros((ROWS, 4))
    for column in range(4):
        weights = 10 ** rng.uniform(0, 3, column)
        table[:, column] = table[:, :column] @ weights + rng.uniform(-1, 1, ROWS)
    edges = tscm.discover(table, dict.fromkeys(range(4), "continuous")).edges
    assert len(edges) and "confounded" not in set(edges.direction)
    assert not ((edges.direction == "supported") & (edges.cause > edges.effect)).any()


def test_a_line_with_uniform_noise_leans_the_right_way_in_pairs_and_graphs_alike():
    for seed in range(10):
        x, noise = np.random.default_rng(seed).uniform(size=(2, ROWS))
        table = {"y": 2 * x + noise, "x": x}
        answer, [edge] = tscm.direction(table), tscm.discover(table).edges.itertuples()
        assert answer.lean == edge.cause == "x"
        assert answer.confidence == pytest.approx(edge.confidence)
        assert answer.supported == (edge.direction == "supported")


def test_turned_arrows_leave_a_dag_within_the_limit_on_parents():
    rng = np.random.default_rng(0)
    table, turns = prepare(rng.normal(size=(50, 7)), None), 0
    for _ in range(50):
        edges = [(a, b) for b in range(7) for a in rng.permutation(b)[:3].tolist()]
        wanted = {e[::-1]: Verdict("uncertain", -1.0, rng.random()) for e in edges if rng.random() < 0.5}
        turned = turnable(edges, wanted, table, max_parents=3)
        graph = nx.DiGraph([edge[::-1] if edge in turned else edge for edge in edges])
        assert nx.is_directed_acyclic_graph(graph) and max(dict(graph.in_degree).values()) <= 3
        assert {edge[::-1] for edge in turned} <= set(wanted)
        turns += len(turned)
    assert turns > 50


def test_an_arrow_that_blocks_another_is_turned_first():
    wanted = {(2, 0): Verdict("uncertain", -1.0, 0.9), (1, 0): Verdict("uncertain", -1.0, 0.7)}
    table = prepare(np.random.default_rng(0).normal(size=(50, 3)), None)
    assert turnable([(0, 1), (1, 2), (0, 2)], wanted, table, 2) == {(0, 1), (0, 2)}


def test_no_arrow_is_turned_against_a_users_score():
    x, noise = np.random.default_rng(0).uniform(size=(2, ROWS))

    def doubting_x(table, family, log_likelihood):
        child, parents = family
        return log_likelihood - (60 if table.names[child] == "y" else 10) * len(parents)

    table = {"x": np.round(30 * x), "y": np.round(np.exp(2 * x + noise), 1)}
    assert list(tscm.discover(table).graph.edges) == [("x", "y")]
    [edge] = tscm.discover(table, score=doubting_x).edges.itertuples()
    assert edge.cause == "y" and edge.confidence < 0.4  # so the rule alone would have turned it


def test_questions_come_by_the_arrows_that_they_settle_and_give_flags_to_paste():
    graph = nx.DiGraph()
    graph.add_edge("p", "q", direction="uncertain", strength=0.9)
    graph.add_edge("r", "s", direction="supported", strength=0.8)
    nx.add_path(graph, ["day's rain", "b", "c", "d"], direction="uncertain", strength=0.1)
    asked = questions(graph, tscm.Knowledge(max_parents=2))
    assert [(q.first, q.second, q.settles) for q in asked] == [("day's rain", "b", 2), ("p", "q", 1)]
    assert asked[0].yes == tscm.Knowledge(forbidden=[("b", "day's rain")], max_parents=2)
    flag = str(asked[0]).split("If so, add ")[1].split(". If")[0]
    assert shlex.split(flag) == ["--forbid", "b", "day's rain"]


def test_the_answer_at_the_top_of_a_chain_settles_all_of_it():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(ROWS, 3)).cumsum(axis=1), columns=list("abc"))
    found = tscm.discover(table)
    assert str(found.questions[0]) in repr(found)
    answered = tscm.discover(table, knowledge=tscm.Knowledge(forbidden=[("b", "a")], required=[("a", "b")]))
    assert set(answered.graph.edges) == {("a", "b"), ("b", "c")} and not answered.questions
