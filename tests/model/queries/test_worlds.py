"""Confounded edges, mediation, queries inside JAX, fitted ranges and attribution, against closed forms."""

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import stats

import tscm
from tscm import TSCM, Categorical, Column, Continuous, InputError, Linear, Shift, Smooth, Softmax, Split

KEY = jax.random.key(0)


def linear(**weights):
    return Continuous(Linear(weights))


@pytest.fixture(scope="module")
def confounded():
    """x -> a <-> b, and both a and b cause y."""
    mechanisms = {"x": Continuous(), "a": linear(x=1.0), "b": linear(a=2.0), "y": linear(a=1.0, b=1.0)}
    return TSCM(mechanisms, confounded=[("a", "b")])


def test_no_intervention_flows_along_a_confounded_edge(confounded):
    assert confounded.graph.edges["a", "b"] == {"direction": "confounded"}
    facts = confounded.sample(50)
    assert facts.equals(TSCM(confounded.mechanisms).sample(50))
    for target in "xa":
        assert not confounded.effect("b", {target: 5.0}, draws=100).has_path
        assert confounded.effect("y", {target: 1.0}, {target: 0.0}, draws=100).estimate == pytest.approx(1)
        imagined = confounded.counterfactual(facts, {target: Shift(1.0)})
        assert imagined["b"].equals(facts["b"])
        np.testing.assert_allclose(imagined["y"], facts["y"] + 1, atol=1e-5)


def test_an_intervened_model_keeps_the_law_and_the_shared_noise_of_a_confounded_effect(confounded, tmp_path):
    # With x set, a = 3 + e and b = 2 (x' + e) + noise, where x' is what x would have been.
    confounded.do({"x": 3.0}).save(tmp_path / "world")
    world, law = tscm.load(tmp_path / "world"), stats.multivariate_normal([3, 0], [[1, 2], [2, 9]])
    table = world.sample(20_000)
    assert list(table) == list("xaby")
    np.testing.assert_allclose(table[["a", "b"]].mean(), law.mean, atol=0.06)
    np.testing.assert_allclose(table[["a", "b"]].cov(), law.cov, rtol=0.05)
    rows = table[:5].assign(y=np.nan)
    np.testing.assert_allclose(world.log_prob(rows), law.logpdf(rows[["a", "b"]]), atol=0.1)
    twice = confounded.do({"a": Shift(1.0)}).do({"x": 3.0}).sample(20_000)
    np.testing.assert_allclose(twice[["a", "b"]].mean(), [4, 0], atol=0.06)
    np.testing.assert_allclose(twice[["a", "b"]].cov(), law.cov, rtol=0.05)


def test_an_intervention_takes_a_value_for_each_row(chain):
    facts = chain.sample(9000)
    doses, slopes = np.linspace(0, 1, 9000), np.where(facts["group"] == "b", 3, 1)
    for change, moved in (doses, doses - facts["x"]), (Shift(doses), doses):
        imagined = chain.counterfactual(facts, {"x": change})
        np.testing.assert_allclose(imagined["y"], facts["y"] + slopes * moved, atol=1e-4)
    np.testing.assert_array_equal(chain.do({"x": doses}).sample(9000)["x"], doses)
    with pytest.raises(InputError, match="each of 9,000 rows"):
        chain.counterfactual(facts[:10], {"x": doses})


def test_counterfactuals_on_arrays_have_each_rows_gradient(chain):
    arrays = chain.draw(KEY, 20)

    def imagined(x):
        return chain.counterfactual(arrays, {"x": x})["y"].sum()

    slopes = jax.jit(jax.grad(imagined))(arrays["x"])
    np.testing.assert_allclose(slopes, np.where(arrays["group"], 3, 1), rtol=1e-5)


def mediated(slope):
    y = Continuous(lambda t, m: t + 2 * m + t * m)
    return TSCM({"t": Continuous(), "m": Continuous(Linear({"t": slope}, 1.0)), "y": y})


def test_natural_effects_with_an_interaction_and_over_a_posterior():
    def parts(slope):
        return mediated(slope).mediation("y", {"t": 1.0}, {"t": 0.0}, through=["m"], draws=8000)

    slopes = np.array([0.5, 2.0])
    for found, slope in (parts(0.5), 0.5), (jax.vmap(parts)(slopes), slopes):
        for effect, truth in zip(found, [2 + 3 * slope, 2, 3 * slope], strict=True):
            assert np.all(np.abs(effect.estimate - truth) < 4 * effect.monte_carlo_error + 1e-4)
    with pytest.raises(InputError, match="'t' cannot be a mediator"):
        mediated(1.0).mediation("y", {"t": 1.0}, through=["t"])


def test_the_gradient_of_an_effect_through_a_category_and_a_threshold():
    choice = Categorical("ab", Softmax(Linear({"x": [0.0, 1.0]})))
    y = Continuous(Split("m", 0.0, Linear({"c": {"b": 4.0}}), Linear({"c": {"b": 4.0}}, 2.0)))
    model = TSCM({"x": Continuous(), "c": choice, "m": linear(x=1.0), "y": y})
    slope = jax.grad(lambda x: model.effect("y", {"x": x}, {"x": 0.0}, draws=100_000).estimate)(0.5)
    assert slope == pytest.approx(4 * stats.logistic.pdf(0.5) + 2 * stats.norm.pdf(0.5), abs=0.04)
    for lost in (
        lambda x: model.do({"x": x}).draw(KEY, 5)["y"].mean(),
        lambda x: model.mediation("y", {"x": x}, {"x": 0.0}, through=["c"]).total.estimate,
    ):
        with pytest.raises(InputError, match="which jumps"):
            jax.eval_shape(jax.grad(lost), 0.5)


def test_a_query_beyond_the_fitted_range_says_so():
    curve = Smooth(["x"], [[0.0, 1.0]], [[[0.0], [1.0]]], [[0.0, 1.0], [1.0, 0.0]])
    mechanisms = {"x": Continuous(noise=dist.Uniform(0.0, 1.0)), "y": Continuous(curve)}
    model = TSCM(mechanisms, columns=[Column("x", "continuous", observed=(0, 1))])
    inside, across, beyond = (
        model.effect("y", {"x": a}, {"x": b}, draws=99) for a, b in [(1, 0), (3, 0), (3, 2)]
    )
    assert (inside.extrapolated, across.extrapolated, beyond.extrapolated) == ((), ("x",), ("x",))
    assert inside.estimate == across.estimate == pytest.approx(2)
    assert np.isnan(beyond.estimate) and "beyond the fitted range of x" in str(beyond)
    rows = model.sample(3)
    assert not rows.attrs and not model.counterfactual(rows, {"x": 0.5}).attrs
    for result in (
        model.do({"x": 2}).sample(3),
        model.counterfactual(rows, {"x": 2}),
        model.predict({"x": [2]}, "y"),
    ):
        assert result.attrs == {"extrapolated": ["x"]}


def test_an_effect_with_no_path_points_to_an_estimate(chain):
    assert "tscm.estimate" in str(chain.effect("x", {"y": 1.0}, draws=10))
    assert "tscm.estimate" not in str(chain.effect("y", {"x": 1.0}, draws=10))


def test_a_shift_is_shared_by_shapley_values_whatever_the_encodings():
    before = TSCM({"w": Continuous(), "x": Continuous(1.0), "y": linear(w=1.0, x=2.0)})
    y = Continuous(Linear({"w": 1.0, "x": 5.0}, 500.0))  # it reads x - 100
    after = TSCM(
        {"w": Continuous(), "x": Continuous(-97.0), "y": y}, columns=[Column("x", "continuous", offset=100.0)]
    )
    parts = tscm.attribute_shift(before, after, "y")
    assert parts.to_dict() == pytest.approx({"x": 2 * (2 + 5) / 2, "y": 3 * (1 + 3) / 2, "w": 0}, abs=0.05)
    with pytest.raises(InputError, match=r"tscm\.fit"):
        tscm.attribute_shift(before.sample(2), after.sample(2), "y")


def doubling(**marks):
    return tscm.TSCM({"x": tscm.Continuous(5.0), "y": tscm.Continuous(tscm.Linear({"x": 2.0}))}, **marks)


def test_a_shift_is_not_laid_to_the_tail_of_a_confounded_edge():
    before = doubling(confounded=[("x", "y")])
    after = before.with_mechanisms({"x": tscm.Continuous(6.0)})
    assert tscm.attribute_shift(before, after, "y").to_dict() == pytest.approx({"y": 2, "x": 0}, abs=1e-3)
    set_higher = before.do({"x": tscm.Shift(1.0)})
    assert tscm.attribute_shift(before, set_higher, "y").abs().max() < 1e-3


def test_a_bare_zero_is_not_taken_for_no_intervention():
    with pytest.raises(tscm.InputError, match="is a mapping"):
        doubling().effect("y", {"x": 1.0}, versus=0)


def test_a_model_built_on_a_graph_keeps_its_confounded_edges():
    model = doubling(graph=doubling(confounded=[("x", "y")]).graph)
    assert model.effect("y", {"x": 1.0}, {"x": 0.0}, draws=100).estimate == 0


def test_a_changed_column_keeps_its_categories_and_their_order():
    grades = pd.Categorical(["low", None], ["low", "middle", "high"], ordered=True)
    model = tscm.TSCM({"grade": tscm.Categorical(["high", "low"], [1.0, 0.0])})
    filled = model.impute(pd.DataFrame({"grade": grades}))["grade"]
    assert filled.tolist() == ["low", "high"] and filled.max() == "high"
