import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import stats

from tscm import TSCM, Atoms, Categorical, Continuous, Discrete, InputError, Linear, Shift, Split


def test_non_descendants_keep_their_draws_and_interventions_commute(chain):
    first, second = {"y": 0.1}, {"x": Shift(2.0)}
    before, after = chain.sample(100), chain.do(first).do(second).sample(100)
    pd.testing.assert_frame_equal(after, chain.do(second).do(first).sample(100))
    assert after["group"].equals(before["group"])
    np.testing.assert_allclose(after["x"], before["x"] + 2, atol=1e-5)
    assert (after["y"] == 0.1).all()


def test_a_fixed_variable_loses_its_causes_and_its_share_of_the_likelihood(chain):
    world = chain.do({"y": 1.5})
    shares = world.contributions(world.sample(2).assign(y=[1.5, 2.0]))
    assert shares["y"].tolist() == [0, -np.inf]
    assert not world.graph.in_edges("y")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"grup": "a"}, "Did you mean 'group'"),
        ({"group": "z"}, "'group' cannot be 'z'"),
        ({"group": Shift(1)}, "cannot be shifted"),
        ({"count": 0.5}, "whole number"),
        ({"count": Shift(0.5)}, "cannot be shifted"),
        ({"x": np.nan}, "finite"),
        ({"x": [1, None]}, "missing"),
        ({"x": Discrete()}, "is continuous"),
        ({"x": Continuous(Linear({"y": 1.0}))}, "cycle"),
    ],
)
def test_a_bad_intervention_is_refused(chain, change, message):
    with pytest.raises(InputError, match=message):
        chain.do(change)


def test_a_counterfactual_that_changes_nothing_returns_the_facts(chain):
    facts = chain.sample(300).assign(x=lambda f: f["x"] + 1e-9, note="kept").set_axis(range(5, 305))
    pd.testing.assert_frame_equal(chain.counterfactual(facts, {"x": Shift(0.0)}), facts, check_exact=True)
    same = facts["group"] == "b"
    pd.testing.assert_frame_equal(
        chain.counterfactual(facts, {"group": "b"})[same], facts[same], check_exact=True
    )


def test_counterfactuals_keep_each_rows_noise(chain):
    facts = chain.sample(20_000).query("group == 'a'")
    other = chain.counterfactual(facts, {"group": "b"})
    np.testing.assert_allclose(other["y"], 3 * (facts["x"] + 2) + facts["y"] - facts["x"], atol=1e-4)
    # Over all rows, they follow the intervened model, although rounding and clipping hid part of the noise.
    assert stats.ks_2samp(other["count"], chain.do({"group": "b"}).sample(20_000, 1)["count"]).pvalue > 0.001
    assert (other["count"] >= facts["count"])[other["y"] > facts["y"]].all()
    flat = chain.counterfactual(facts, {"y": Continuous(5.0)})
    np.testing.assert_allclose(flat["y"], 5 + facts["y"] - facts["x"], atol=1e-4)


def test_counterfactual_categories_atoms_and_counts():
    model = TSCM(
        {
            "t": Categorical([False, True], [0.5, 0.5]),
            "c": Categorical("abc", Split("t", {False}, [0.5, 0.3, 0.2], [0.2, 0.3, 0.5])),
            "z": Atoms(
                [0.0], Split("t", {False}, [0.6, 0.4], [0.2, 0.8]), Continuous(Split("t", {False}, 1, 4))
            ),
            "n": Discrete(Split("t", {False}, 0, 3), dist.Binomial(5, 0.5)),
        }
    )
    facts = model.do({"t": False}).sample(20_000)
    other = model.counterfactual(facts, {"t": True})
    np.testing.assert_allclose(
        other["c"].value_counts(normalize=True, sort=False), [0.2, 0.3, 0.5], atol=0.015
    )
    assert (other["c"][facts["c"] == "c"] == "c").all()  # a level that gains the most is never left
    spent = facts["z"] != 0
    np.testing.assert_allclose(other["z"][spent], facts["z"][spent] + 3, atol=1e-5)
    assert (other["z"] == 0).mean() == pytest.approx(0.2, abs=0.015)
    assert other["n"].equals(facts["n"] + 3)


def test_effects_match_closed_forms(chain):
    for found, truth in [
        (chain.effect("y", {"x": 1.0}, {"x": 0.0}), 0.7 + 0.3 * 3),
        (chain.effect("y", {"x": 1.0}, {"x": 0.0}, given={"group": "b"}), 3),
        (chain.effect("y", {"group": "b"}, given={"group": "a", "x": 1.0}), 9 - 1),
        (chain.effect("group", {"group": "b"}, level="b"), 0.7),
    ]:
        assert abs(found.estimate - truth) < 4 * found.monte_carlo_error + 1e-4
    error = chain.effect("y", {"x": 1.0}, {"x": 0.0}, draws=10_000).monte_carlo_error
    assert error == pytest.approx(2 * np.sqrt(0.21) / 100, rel=0.05)
    with pytest.raises(InputError, match="level"):
        chain.effect("group", {"x": 1.0})


def test_an_effect_names_the_uncertain_edges_that_it_rests_on():
    line = {"a": Continuous()} | {b: Continuous(Linear({a: 1.0})) for a, b in ["ab", "bc", "cd"]}
    model = TSCM(line, uncertain=[("a", "b"), ("c", "d")])
    assert model.effect("c", {"b": 1.0}).uncertain == ()
    assert model.effect("a", {"b": 1.0}).uncertain == (("a", "b"),)
    assert "uncertain direction: c -> d" in str(model.effect("d", {"b": 1.0}))


def test_sampling_given_evidence_follows_bayes_rule(chain):
    table, size = chain.sample_given({"x": 1.3}, 20_000)
    weights = np.array([0.7, 0.3]) * stats.norm.pdf(1.3, [0, 2])
    assert (table["group"] == "b").mean() == pytest.approx(weights[1] / weights.sum(), abs=0.015)
    assert (table["x"] == 1.3).all()
    assert size == 100_000  # two groups are summed over, so every draw is exact
    with pytest.raises(InputError, match="could give the evidence"):
        chain.sample_given({"count": -1}, 5)


def test_an_incomplete_row_scores_its_marginal(chain):
    rows = pd.DataFrame(
        {"group": ["b", None, "a", None], "x": [1.0, 1.0, None, None], "y": [None, None, 1.0, None]}
    )
    found = chain.log_prob(rows.assign(count=np.nan), draws=20_000)
    assert found[0] == pytest.approx(np.log(0.3 * stats.norm.pdf(1, 2)), abs=1e-5)
    assert found[1] == pytest.approx(np.log(stats.norm.pdf(1, [0, 2]) @ [0.7, 0.3]), abs=0.02)
    assert found[2] == pytest.approx(np.log(0.7 * stats.norm.pdf(1, 0, 2**0.5)), abs=0.02)
    assert found[3] == 0


def test_unrelated_holes_do_not_spoil_each_others_estimates():
    pairs = {i: Continuous(Linear({i - 1: 3.0}) if i % 2 else 0.0) for i in range(16)}
    rows = pd.DataFrame({i: np.full(20, 1.0 if i % 2 else np.nan) for i in range(16)})
    np.testing.assert_allclose(TSCM(pairs).log_prob(rows), 8 * stats.norm.logpdf(1, 0, 10**0.5), atol=0.45)


def test_impute_draws_from_the_posterior_and_keeps_known_cells(chain):
    holes = pd.DataFrame({"group": "a", "x": np.nan, "y": np.full(2000, 2 + 1e-9), "count": np.nan})
    filled = chain.impute(holes, draws=256)
    assert stats.kstest(filled["x"], stats.norm(1, 0.5**0.5).cdf).pvalue > 0.001
    assert filled["y"].equals(holes["y"])
    assert filled["count"].dtype == np.int64
    assert holes["x"].isna().all()
