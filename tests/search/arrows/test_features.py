import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tscm.data.preparing import prepare
from tscm.inference.ladder.learner import Ladder
from tscm.inference.scoring.moments import Moments
from tscm.inference.scoring.rough import RoughScores
from tscm.inference.scoring.scores import DefaultScore, Scores
from tscm.search.arrows import rule, support
from tscm.search.arrows.dependence import Dependence
from tscm.search.arrows.levels import _evidence, simplicity
from tscm.search.arrows.likelihoods import noise_dependence, non_normality
from tscm.search.arrows.shapes import coarseness, shapes_of
from tscm.search.knowledge import Knowledge


def measured(frame, parents, rivals):
    table = prepare(frame, None)
    scores, rough = Scores(table, Ladder, DefaultScore()), RoughScores(Moments(table), DefaultScore())
    return support.measure(scores, rough, Knowledge().constraints(table), parents, rivals)


def test_turning_an_arrow_changes_the_sign_of_each_feature():
    x, noise = np.random.default_rng(0).normal(size=(2, 1000))
    frame = pd.DataFrame({"x": x, "y": np.round(4 * np.exp(0.5 * x + 0.3 * noise))})
    forward, backward = [(), (0,)], [(1,), ()]
    there = measured(frame, forward, {(0, 1): backward})[0, 1]
    back = measured(frame, backward, {(1, 0): forward})[1, 0]
    of_the_pair = ["tails", "heaping", "ties"]
    for name in of_the_pair:
        assert getattr(there.arrow, name) == pytest.approx(-getattr(back.arrow, name))
    assert there.arrow.likelihood * back.arrow.likelihood < 0
    assert sum(rule.chances(there)) == pytest.approx(1)


def test_what_other_columns_say_changes_its_sign_too():
    a, b, noise = np.random.default_rng(0).normal(size=(3, 1000))
    frame = pd.DataFrame(
        {"a": np.where(a > 0.5, "high", "low"), "b": b, "c": np.round((a > 0.5) + b + noise)}
    )
    there = measured(frame, [(), (), (0, 1)], {})[0, 2].arrow
    back = measured(frame, [(2,), (), (1,)], {})[2, 0].arrow
    for name in ["collider", "induced", "reach", "explained", "elsewhere", "coarse", "balance"]:
        assert getattr(there, name) == pytest.approx(-getattr(back, name)) != 0


def test_a_collider_counts_for_its_arrows_and_a_chain_does_not():
    a, b, noise = np.random.default_rng(0).normal(size=(3, 1000))
    collider = measured(pd.DataFrame({"a": a, "b": b, "c": a + b + noise}), [(), (), (0, 1)], {})
    chain = measured(pd.DataFrame({"a": a, "b": a + b, "c": a + b + noise}), [(), (0,), (1,)], {})
    # Were it c -> a, then a and b would correlate by the product of their correlations with c, a third.
    assert collider[0, 2].arrow.collider == pytest.approx(np.arcsinh(np.sqrt(1000) / 3 / 2), rel=0.15)
    assert chain[0, 1].arrow.collider == chain[1, 2].arrow.collider == 0


def test_dependence_given_others_is_that_of_least_squares_residuals():
    rng = np.random.default_rng(0)
    a, b = rng.random((2, 2000)) < 0.5
    frame = pd.DataFrame({"a": a, "b": b, "c": rng.random(2000) < 0.1 + 0.4 * a + 0.4 * b})
    dependence = Dependence(Moments(prepare(frame, None)))
    left_of_a, left_of_b = (x - pd.Series(x).groupby(frame.c).transform("mean") for x in (a, b))
    expected = np.corrcoef(left_of_a, left_of_b)[0, 1] ** 2 - 1 / 2000
    assert dependence.given(0, (2,))[1] == pytest.approx(expected, rel=0.02)
    assert dependence.weakest(0, 1, (2,)) < 0.002 < 0.02 < expected
    assert dependence.induced(0, 2) > 1 and dependence.induced(2, 0) < dependence.induced(0, 2) / 2


def test_noise_dependence_leaves_out_what_the_causes_parents_explain():
    z, hidden, *noise = np.random.default_rng(0).normal(size=(4, 2000))
    own = hidden + 0.3 * noise[0]
    a = 2 * z + own
    for b in (hidden + 2 * noise[1], a + 2 * noise[1]):
        scores = Scores(prepare({"z": z, "a": a, "b": b}, None), Ladder, DefaultScore())
        shown = noise_dependence(scores, [(), (0,), (1,)], (1, 2))
        assert shown == pytest.approx(np.corrcoef(own, b)[0, 1] ** 2, rel=0.2)
        assert shown != pytest.approx(np.corrcoef(a, b)[0, 1] ** 2, rel=0.5)


def test_non_normality_is_that_of_a_normal_quantile_plot():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"normal": rng.normal(size=1000), "flat": rng.random(1000)})
    scores = Scores(prepare(frame, None), Ladder, DefaultScore())
    expected = np.sqrt(1 - stats.probplot(frame.flat)[1][2] ** 2)
    assert non_normality(scores, (1, ())) == pytest.approx(expected, abs=0.03)
    assert non_normality(scores, (0, ())) < 0.06


def test_heaps_rounding_and_few_values_are_coarse():
    rng = np.random.default_rng(0)
    x = rng.normal(50, 12, 2000)
    heaped = np.where(rng.random(2000) < 0.3, 5 * np.round(x / 5), np.round(x))
    columns = {"fine": x, "whole": np.round(x), "heaped": heaped, "rounded": np.round(x) / 10, "few": x // 20}
    shapes = {name: shapes_of(prepare({name: values}, None))[0] for name, values in columns.items()}
    assert [name for name, shape in shapes.items() if shape.is_coarse] == ["heaped", "rounded", "few"]
    assert shapes["heaped"].heaping > 1 > 0.1 > shapes["whole"].heaping
    assert (coarseness([shapes["fine"]]), coarseness(list(shapes.values()))) == (0, 1)


def test_evidence_is_the_dirichlet_multinomial_without_its_coefficient():
    counts, prior = np.array([[5, 0, 2]]), np.array([[0.3, 1.0, 2.5]])
    coefficient = stats.multinomial.logpmf(counts[0], 7, [1 / 3] * 3) + 7 * np.log(3)
    expected = stats.dirichlet_multinomial.logpmf(counts[0], prior[0], 7) - coefficient
    assert _evidence(counts, prior)[0] == pytest.approx(expected)


def test_only_repeated_rows_are_simpler_than_a_free_table():
    counts = np.tile([[500, 300, 150, 50], [50, 200, 250, 500]], (4, 1))
    assert simplicity(counts) > 20
    assert simplicity(counts.T) == 0
