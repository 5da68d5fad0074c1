from typing import Any

import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import special, stats

import tscm
from tscm import TSCM, Conditional, Continuous, Exp, Linear

RNG = np.random.default_rng(0)
X, NOISE = RNG.normal(size=(2, 1000))


@tscm.node
class Slope:
    weight: Any
    parents = ("x",)

    def __call__(self, parents):
        return self.weight * parents["x"]


@tscm.node
class Share:
    precision: Any
    parents, kind = (), "continuous"

    def distribution(self, parents):
        return dist.Beta(self.precision / 2, self.precision / 2)


def fitted(mechanism, y):
    return tscm.optimize(TSCM({"x": Continuous(), "y": mechanism}), {"x": X, "y": y}, variables=["y"])[0]["y"]


@pytest.mark.parametrize("slope", [5000.0, -5000.0, 0.01])
def test_a_users_parameter_reaches_any_size(slope):
    y = slope * (X + 0.1 * NOISE)
    assert fitted(Continuous(Slope(1.0)), y).mean.weight == pytest.approx(X @ y / (X @ X), rel=1e-3)


def test_a_far_mean_and_a_small_noise_are_both_found():
    y = 5000 + 300 * X + NOISE
    found = fitted(Continuous(Linear({"x": 1.0})), y)
    line = np.polyfit(X, y, 1)
    expected = *line, (y - np.polyval(line, X)).std()
    assert (found.mean.weights["x"], found.mean.intercept, found.noise.scale) == pytest.approx(
        expected, abs=0.02
    )


@pytest.mark.parametrize(("start", "truth"), [(2.0, 200.0), (200.0, 2.0)])
def test_a_users_positive_parameter_stays_positive(start, truth):
    y = np.random.default_rng(1).beta(truth / 2, truth / 2, len(X))
    grid = truth * np.geomspace(0.5, 2, 1000)
    best = grid[stats.beta.logpdf(y[:, None], grid / 2, grid / 2).sum(0).argmax()]
    assert fitted(Share(start), y).precision == pytest.approx(best, rel=0.01)


def test_a_censored_regression_solves_its_score_equations():
    time = np.minimum(np.random.default_rng(2).exponential(np.exp(3 - 0.5 * X)), 25.0)
    rate = fitted(tscm.Censored(Conditional(dist.Exponential, rate=Exp(Linear({"x": 0.0}))), high=25), time)
    line = rate.inner.parameters["rate"].exponent
    residuals = (time < 25) - time * np.exp(line.intercept + line.weights["x"] * X)
    assert (residuals.mean(), (residuals * X).mean()) == pytest.approx((0, 0), abs=1e-3)


def test_the_cuts_of_an_ordered_scale_are_recovered():
    codes = np.searchsorted([-1.0, 2.0], X + special.logit(stats.norm.cdf(NOISE)))
    scale = fitted(tscm.Ordinal("abc", Linear({"x": 0.0}), [0.0, 0.1]), np.array(list("abc"))[codes])
    assert (*(scale.cuts - scale.mean.intercept), scale.mean.weights["x"]) == pytest.approx(
        (-1, 2, 1), abs=0.25
    )


def test_a_number_of_trials_is_rounded_and_held():
    wins = Conditional(dist.Binomial, total_count=Linear({"n": 1.0}), probs=0.5)
    model = TSCM({"n": Conditional(dist.Poisson, rate=4.0), "wins": wins})
    truth = Conditional(dist.Binomial, total_count=lambda n: n, probs=0.3)
    table = TSCM({**model.mechanisms, "wins": truth}).sample(500)
    found = tscm.optimize(model, table, variables=["wins"]).model["wins"].parameters
    assert found["probs"].value == pytest.approx(table["wins"].sum() / table["n"].sum(), abs=1e-3)
    assert found["total_count"].weights == {"n": 1.0}


def test_the_ends_of_a_support_close_in_on_the_data():
    y = 2 + 3 * stats.norm.cdf(NOISE)
    found = fitted(Conditional(dist.Uniform, low=0.0, high=10.0), y).parameters
    assert (found["low"].value, found["high"].value) == pytest.approx((y.min(), y.max()), abs=0.01)
    y = 2 * stats.norm.cdf(NOISE) ** (-1 / 3)
    found = fitted(Conditional(dist.Pareto, scale=0.5, alpha=1.0), y).parameters
    best = y.min(), 1 / np.log(y / y.min()).mean()
    assert (found["scale"].value, found["alpha"].value) == pytest.approx(best, rel=0.01)


def test_a_step_out_of_a_parameters_range_is_taken_back():
    y = np.random.default_rng(3).poisson(0.05, len(X))
    rate = fitted(Conditional(dist.Poisson, rate=Linear({}, 1.0)), y).parameters["rate"]
    assert rate.intercept == pytest.approx(y.mean(), rel=0.02)
