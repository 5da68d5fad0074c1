import itertools

import networkx as nx
import numpy as np
import pytest

from tscm import InputError
from tscm.inference.effects.adjustment import adjustments, arrows_of

UNCERTAIN, CONFOUNDED = {"direction": "uncertain"}, {"direction": "confounded"}


def readings(edges, tiers=(), hidden=""):
    graph = (
        None
        if edges is None
        else nx.DiGraph([(*e, {}) if isinstance(e, str) else (*e[0], e[1]) for e in edges])
    )
    names = sorted({*(graph or ()), *"".join(tiers)} - set(hidden))
    return adjustments("t", "y", names, graph and arrows_of(graph), [list(tier) for tier in tiers])


def sets(*arguments, **options):
    return [one.columns and "".join(one.columns) for one in readings(*arguments, **options)]


def linear_model(generator):
    """A DAG, a cause, its effect, and a test of whether an adjustment gives the total effect."""
    weights = np.triu(generator.uniform(0.5, 1.5, (7, 7)) * (generator.random((7, 7)) < 0.45), 1)
    t, y = sorted(generator.choice(7, 2, replace=False).tolist())
    weights[t, y] = 1
    total = np.linalg.inv(np.eye(7) - weights)
    covariance = total.T @ total

    def right(columns):
        inputs = [t, *columns]
        slope = np.linalg.solve(covariance[np.ix_(inputs, inputs)], covariance[inputs, y])[0]
        return abs(slope - total[t, y]) < 1e-9

    return nx.DiGraph(weights), t, y, right


def test_an_adjustment_gives_the_true_effect_and_is_found_whenever_one_does():
    generator, identified = np.random.default_rng(0), []
    for _ in range(150):
        graph, t, y, right = linear_model(generator)
        others = [name for name in range(7) if name not in (t, y) and generator.random() < 0.7]
        (found,) = adjustments(t, y, [t, y, *others], arrows_of(graph), [])
        subsets = (chosen for size in range(6) for chosen in itertools.combinations(others, size))
        assert not any(map(right, subsets)) if found.columns is None else right(found.columns)
        identified.append(found.columns is not None)
    assert 0.5 < np.mean(identified) < 0.95


def test_one_reading_is_right_however_the_uncertain_arrows_are_drawn():
    generator = np.random.default_rng(0)
    for _ in range(100):
        graph, t, y, right = linear_model(generator)
        for edge in generator.permutation(list(graph.edges))[:3].tolist():
            graph.remove_edge(*edge)
            graph.add_edge(*generator.permutation(edge).tolist(), **UNCERTAIN)
        found = adjustments(t, y, range(7), arrows_of(graph), [])
        assert any(right(one.columns) for one in found if one.columns is not None)


@pytest.mark.parametrize(
    ("edges", "tiers", "expected"),
    [
        (["at", "ay", "tm", "my", "tc", "yc"], [], ["a"]),  # no mediator, no collider
        (["at", "ac", "bc", "by", "ty"], [], ["ab"]),
        (["at", "yd"], [], ["a"]),  # the search missed t -> y, and d may still follow t
        (["at", "ty", "ab"], ["abc", "t", "y"], ["abc"]),  # an earlier column needs no edge
        (["ty", "my"], ["t", "my"], [()]),  # nor does a later one, to be left out
        ([("at", UNCERTAIN), "ay", "ty"], [], ["a", ()]),
        (["at", "ta", "ay", "ty"], [], ["a", ()]),
        ([("ta", UNCERTAIN), "ay", "ty"], ["a", "t"], ["a"]),
        ([("by", UNCERTAIN), "ty"], [], [(), "b"]),
        ([("at", CONFOUNDED), "ay", "ty"], [], ["a"]),
        ([("at", CONFOUNDED), ("ay", CONFOUNDED), "ty"], [], [(), "a"]),
        ([("at", CONFOUNDED), ("ay", CONFOUNDED), "ty"], ["a", "t", "y"], ["a", ()]),
        (None, ["ab", "tm", "y"], ["ab", "abm"]),
    ],
)
def test_what_is_adjusted_for(edges, tiers, expected):
    assert sets(edges, tiers) == expected


def test_an_uncertain_arrow_from_the_outcome_is_turned_round_and_named():
    first, second = readings([("yt", UNCERTAIN), "at", "ay"])
    assert (first.columns, first.arrows, second.no_effect) == (("a",), (("y", "t"),), True)


@pytest.mark.parametrize(
    ("edges", "hidden", "named"),
    [
        ([("ty", CONFOUNDED)], "", "'t' <-> 'y'"),
        (["ut", "uy", "ty"], "u", "'u'"),
        (["yt"], "", "comes before"),
    ],
)
def test_the_obstacle_is_named(edges, hidden, named):
    first = readings(edges, hidden=hidden)[0]
    assert first.columns is None
    assert named in first.obstacle


def test_a_graph_must_agree_with_the_tiers():
    with pytest.raises(InputError, match="disagree"):
        readings(["ta", "ty"], ["a", "t"])
