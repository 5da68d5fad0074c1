"""Queries at the edge of a parameter's range, at jumps, and with traced evidence, against closed forms."""

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats

import tscm
from tscm import TSCM, Categorical, Conditional, Continuous, InputError, Linear, Sigmoid, Split

COUNT = Conditional(dist.Poisson, rate=1.0)
COUNTS = TSCM(
    {"n": COUNT, "k": Conditional(dist.Poisson, rate=Linear({"n": 2.0})), "y": Continuous(Linear({"k": 1.0}))}
)


def test_a_traced_label_is_never_read_as_a_code():
    model = TSCM({"c": Categorical([1, 2, 3], [0.2, 0.3, 0.5]), "y": Continuous(Linear({"c": {2: 4.0}}))})
    for fact in (lambda c: c, lambda c: [c]):
        with pytest.raises(InputError, match="taken for their codes"):
            jax.eval_shape(lambda c, fact=fact: model.effect("y", {"y": 0.0}, given={"c": fact(c)}), 1)


def test_the_end_of_a_range_may_be_traced_or_any_number():
    model = TSCM({"x": Continuous(), "y": Continuous(Linear({"x": 1.0}))})

    def effect(low):
        return model.effect("y", {"x": 0.0}, given={"x": (low, None)}).estimate

    lows = np.array([-1.0, 0.5])
    np.testing.assert_allclose(jax.vmap(effect)(lows), -stats.truncnorm(lows, np.inf).mean(), atol=0.04)
    with pytest.raises(InputError, match="which jumps"):
        jax.eval_shape(jax.grad(effect), 0.5)
    assert TSCM({"n": COUNT}).sample_given({"n": (np.float32(2.5), None)}, 50).table["n"].min() == 3


def test_a_rate_of_zero_gives_zero():
    assert COUNTS.effect("y", {"n": 1}, {"n": 0}).estimate == pytest.approx(2, abs=0.02)
    for mechanism in COUNTS["k"], Conditional(dist.NegativeBinomial2, mean=lambda n: n, concentration=2.0):
        scores = jax.jit(lambda k, m=mechanism: m.distribution({"n": 0.0}).log_prob(k))(np.arange(2))
        np.testing.assert_allclose(scores, [0, -np.inf], atol=1e-4)


def test_a_negative_rate_gives_no_number():
    with pytest.raises(InputError, match="'k' is out of its range"):
        COUNTS.effect("y", {"n": tscm.Shift(-1)})
    model = TSCM({**COUNTS.mechanisms, "n": Continuous()})
    effects = jax.vmap(lambda n: model.effect("y", {"n": n}, {"n": 0.0}).estimate)(np.array([-1.0, 1.0]))
    np.testing.assert_allclose(effects, [np.nan, 2], atol=0.05)
    for query in (lambda: model.sample(20), lambda: model.counterfactual(COUNTS.sample(5), {"n": -1.0})):
        with pytest.raises(InputError, match="'k' is out of its range"):
            query()
    drawn = model.draw(jax.random.key(0), 20)
    assert (np.isnan(drawn["y"]) == (drawn["n"] < 0)).all()


def test_the_gradient_of_an_effect_through_a_hurdle():
    def effect(slope):
        gate = Sigmoid(Linear({"x": slope}))
        y = Conditional(dist.HurdleGamma, gate=gate, concentration=2.0, rate=1.0)
        return TSCM({"x": Continuous(), "y": y}).effect("y", {"x": 1.0}, {"x": 0.0}).estimate

    assert jax.grad(effect)(0.5) == pytest.approx(-2 * stats.logistic.pdf(0.5), abs=0.04)


def test_a_hard_threshold_has_no_gradient_and_spoils_no_other():
    def model(threshold, softness=None):
        return TSCM({"x": Continuous(), "y": Continuous(Split("x", threshold, 0.0, 2.0, softness))})

    def effect(model):
        return model.effect("y", {"x": tscm.Shift(1.0)}).estimate

    with pytest.raises(InputError, match="softness"):
        jax.eval_shape(jax.grad(lambda threshold: effect(model(threshold))), 0.0)
    soft = jax.grad(lambda threshold: effect(model(threshold, 0.05)))(0.0)
    assert soft == pytest.approx(2 * (stats.norm.pdf(0) - stats.norm.pdf(1)), abs=0.1)
    slopes = jax.grad(effect)(model(0.0))["y"].mean
    assert np.isnan(slopes.threshold)
    assert slopes.right.value == pytest.approx(stats.norm.cdf(1) - 0.5, abs=0.02)
