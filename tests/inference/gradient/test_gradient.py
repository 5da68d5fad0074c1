import numpy as np
import numpyro.distributions as dist
import optax
import pytest

from tscm import TSCM, Atoms, Categorical, Continuous, Discrete, Grid, InputError, Linear, Split, optimize


def test_it_recovers_parameters_and_thresholds_in_any_units():
    def build(cut, age, chances, left, right, spread):
        return TSCM(
            {
                "x": Continuous(noise=dist.Normal(*age)),
                "c": Categorical("ab", Grid({"x": [cut - 100]}, chances)),
                "y": Continuous(Split("x", cut, left, right), dist.Normal(0.0, spread)),
            }
        )

    truth = build(560.0, (500.0, 100.0), [[0.9, 0.1], [0.3, 0.7]], Linear({"x": 0.01}, 2.0), 3.0, 0.2)
    start = build(500.0, (400.0, 50.0), [[0.5, 0.5], [0.5, 0.5]], Linear({"x": 0.0}), 0.0, 1.0)
    frame = truth.sample(6000)
    model, losses = optimize(start, frame)
    assert model["y"].mean.threshold == pytest.approx(560, abs=1)
    assert model["c"].probabilities.axes["x"] == pytest.approx([460], abs=5)
    assert model["y"].mean.left.weights["x"] == pytest.approx(0.01, rel=0.02)
    assert model["c"].probabilities.leaves[1].value == pytest.approx([0.3, 0.7], abs=0.03)
    assert (model["x"].noise.loc, model["x"].noise.scale) == pytest.approx((500, 100), abs=4)
    assert losses[-1] < losses[0]
    assert model.log_prob(frame).mean() > truth.log_prob(frame).mean() - 0.1


@pytest.mark.parametrize("optimizer", [None, optax.lbfgs()])
def test_it_finds_least_squares_where_only_the_outcome_is_missing(optimizer):
    rng = np.random.default_rng(0)
    x, y = rng.multivariate_normal([1, 2], [[1, 0.6], [0.6, 1]], 300).T
    y[:50] = np.nan
    start = TSCM({"x": Continuous(), "y": Continuous(Linear({"x": 0.0}))})
    model, _ = optimize(start, {"x": x, "y": y}, optimizer, 300, variables=["y"])
    assert (model["y"].mean.weights["x"], model["y"].mean.intercept) == pytest.approx(
        np.polyfit(x[50:], y[50:], 1), abs=2e-3
    )
    assert model["x"] is start["x"]


def test_counts_and_atoms_are_fitted_and_atoms_stay_in_place():
    def build(rate, zero, mean):
        return TSCM(
            {"n": Discrete(noise=dist.Poisson(rate)), "z": Atoms([0.1], [zero, 1 - zero], Continuous(mean))}
        )

    frame = build(7.0, 0.2, 3.0).sample(1000)
    model, _ = optimize(build(1.0, 0.5, 1.0), frame)
    assert model["n"].noise.rate == pytest.approx(frame["n"].mean(), rel=1e-3)
    assert model["z"].probabilities.value[0] == pytest.approx((frame["z"] == 0.1).mean(), abs=1e-3)
    assert model["z"].values == [0.1]


def test_a_value_that_the_model_cannot_give_is_reported():
    with pytest.raises(InputError, match="'x' is not finite at step 0"):
        optimize(TSCM({"x": Continuous(noise=dist.Exponential(1.0))}), {"x": [1.0, -1.0]}, steps=2)


def test_a_mechanism_that_gets_worse_is_kept_as_it_was():
    start = TSCM({"x": Continuous()})
    model, losses = optimize(start, {"x": [-1.0, 0.5, 1.0]}, optax.scale(0.1), 5)  # it climbs the loss
    assert losses[-1] > losses[0]
    assert model["x"] is start["x"]
