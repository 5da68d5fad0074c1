"""After arrows are turned, the graph gets the edges that d-separation calls for, and no others."""

import numpy as np
import pandas as pd
import pytest

import tscm
from tscm.data.preparing import prepare
from tscm.inference.ladder.learner import Ladder
from tscm.inference.scoring.moments import Moments
from tscm.inference.scoring.rough import RoughScores
from tscm.inference.scoring.scores import DefaultScore, Scores
from tscm.search.arrows import support
from tscm.search.arrows.covering import covering_edges
from tscm.search.structure.dag import parents_of

A, B, C = range(3)


def covered(frame, edges, turned, **knowledge):
    table = prepare(frame)
    scores, rough = Scores(table, Ladder, DefaultScore()), RoughScores(Moments(table), DefaultScore())
    constraints = tscm.Knowledge(**knowledge).constraints(table)
    return covering_edges(scores, rough, constraints, parents_of(edges, 3), turned)


def collider():
    a, b, noise = np.random.default_rng(0).normal(size=(3, 1000))
    return pd.DataFrame({"a": a, "b": b, "c": a + b + noise})


def test_an_undone_collider_gets_an_edge_between_its_parents():
    added = covered(collider(), [(A, C), (C, B)], [(B, C)])
    partial_correlation = -0.5  # of a and b, given c
    assert added == {(A, B): pytest.approx(-np.log(1 - partial_correlation**2) / 2, abs=0.04)}


def test_a_turned_chain_needs_no_edge():
    a, b, c = np.random.default_rng(0).normal(size=(3, 1000)).cumsum(axis=0)
    assert covered(pd.DataFrame({"a": a, "b": b, "c": c}), [(B, A), (B, C)], [(A, B)]) == {}


@pytest.mark.parametrize("knowledge", [{"forbidden": [("a", "b")]}, {"max_parents": 1}])
def test_no_edge_is_added_against_knowledge(knowledge):
    assert covered(collider(), [(A, C), (C, B)], [(B, C)], **knowledge) == {}


def test_a_search_adds_the_edge_and_does_not_stand_behind_it(monkeypatch):
    def turning_b(scores, rough, constraints, parents, rivals, edges=()):
        """The real verdicts, except that the arrow from b is turned with a chance of a half."""
        found = verdicts(scores, rough, constraints, parents, rivals, edges)
        edge = tuple(map(scores.table.names.index, "cb"))
        return found | {edge: support.Verdict("uncertain", -1.0, 0.5)} if rivals else found

    verdicts = support.verdicts
    monkeypatch.setattr(support, "verdicts", turning_b)
    graph = tscm.discover(collider()).graph
    assert set(graph.edges) == {("a", "c"), ("c", "b"), ("a", "b")}
    assert graph.edges["a", "b"]["direction"] != "supported" and 0 < graph.edges["a", "b"]["confidence"] < 0.5
