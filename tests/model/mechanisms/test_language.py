import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import special, stats

import tscm
from tscm import (
    TSCM,
    Bounded,
    Censored,
    Conditional,
    Continuous,
    Deterministic,
    Discrete,
    Exp,
    InputError,
    Linear,
    Ordinal,
    Parents,
    Sigmoid,
)

X = np.array([-1.0, 0.5, 2.0])
LINE = Linear({"x": 0.5}, 1.0)
ETA = 1 + 0.5 * X
RATE, SHARE = np.exp(ETA), special.expit(ETA)
POISSON = Conditional(dist.Poisson, rate=Exp(LINE))


def scores(mechanism, values):
    return jax.jit(lambda mechanism: mechanism.distribution({"x": X}).log_prob(np.array(values)))(mechanism)


def moved_to(mechanism, values, before, after):
    """Counterfactual values, where the parent `x` goes from `before` to `after`."""

    def run(values):
        old, new = (Parents.of({"x": x}, values.shape) for x in (before, after))
        return mechanism.predict(mechanism.abduct(jax.random.key(0), values, old), new)

    return np.asarray(jax.jit(run)(np.asarray(values)))


@pytest.mark.parametrize(
    ("mechanism", "values", "expected"),
    [
        (POISSON, [0, 7, -1], stats.poisson(RATE).logpmf([0, 7, -1])),
        (
            Conditional(dist.NegativeBinomial2, mean=Exp(LINE), concentration=3.0),
            [0, 7, 30],
            stats.nbinom(3, 3 / (3 + RATE)).logpmf([0, 7, 30]),
        ),
        (
            Conditional(dist.Binomial, total_count=5, logits=LINE),
            [0, 5, 6],
            stats.binom(5, SHARE).logpmf([0, 5, 6]),
        ),
        (
            Conditional(dist.BetaProportion, mean=Sigmoid(LINE), concentration=8.0),
            [0.2, 0.9, 1.5],
            stats.beta(8 * SHARE, 8 * (1 - SHARE)).logpdf([0.2, 0.9, 1.5]),
        ),
        (
            Conditional(dist.Gamma, concentration=2.0, rate=Linear({"x": 1.0})),
            [1.0, 1.0, 3.0],
            [-np.inf, *stats.gamma(2, scale=1 / X[1:]).logpdf([1, 3])],
        ),
        (
            Ordinal("abc", LINE, [0.0, 30.0], dist.Normal(0.0, 1.0)),
            [0, 1, 2],
            [stats.norm.logcdf(-ETA[0]), stats.norm.logcdf(ETA[1]), stats.norm.logsf(30 - ETA[2])],
        ),
        (
            Censored(Continuous(LINE), 0.0, 40.0),
            [0.0, 1.0, 40.0],
            [stats.norm.logcdf(0, ETA[0]), stats.norm.logpdf(1, ETA[1]), stats.norm.logsf(40, ETA[2])],
        ),
        (
            Censored(POISSON, high=5),
            [6, 4, 5],
            [-np.inf, stats.poisson.logpmf(4, RATE[1]), stats.poisson.logsf(4, RATE[2])],
        ),
        (
            Bounded(POISSON, low=1),
            [0, 1, 9],
            [-np.inf, *(stats.poisson.logpmf([1, 1, 9], RATE) - stats.poisson.logsf(0, RATE))[1:]],
        ),
        (Deterministic(lambda x: x / 3), [-1 / 3, 0.5 / 3, 0.667], [0, 0, -np.inf]),
    ],
)
def test_likelihoods_agree_with_scipy(mechanism, values, expected):
    np.testing.assert_allclose(scores(mechanism, values), expected, rtol=1e-4, atol=1e-5)


def test_a_counterfactual_keeps_the_quantile_even_far_out():
    time = Conditional(dist.Gamma, concentration=2.0, rate=Exp(Linear({"x": -1.0})))
    values = np.array([1e-4, 1.0, 60.0, 300.0])
    np.testing.assert_allclose(moved_to(time, values, 0.0, np.log(2)), 2 * values, rtol=1e-3)


def test_a_count_moves_over_the_quantiles_that_it_covers():
    found = moved_to(POISSON, np.full(4000, 2), 0.0, 2.0)
    start, end = stats.poisson(np.e).cdf([1, 2])
    covered = np.diff(stats.poisson(np.e**2).cdf(np.arange(-1, 12)).clip(start, end)) / (end - start)
    np.testing.assert_allclose(np.bincount(found.astype(int), minlength=12) / 4000, covered, atol=0.03)


def test_a_censored_row_comes_back_from_beyond_its_limit():
    found = moved_to(Censored(Continuous(Linear({"x": 1.0})), high=1.0), np.ones(4000), 0.0, -10.0)
    assert stats.kstest(found + 10, stats.truncnorm(1, np.inf).cdf).pvalue > 0.01


def test_a_bounded_draw_has_the_gradient_of_its_mean():
    def mean(centre):
        return (
            Bounded(Continuous(centre), low=0.0).distribution({}).sample(jax.random.key(0), (20_000,)).mean()
        )

    variance = stats.truncnorm(-0.5, np.inf).var()  # in an exponential family, the derivative of the mean
    assert jax.jit(jax.grad(mean))(0.5) == pytest.approx(variance, rel=0.02)


def test_an_identity_survives_cancellation_and_the_table():
    a = np.random.default_rng(0).normal(1e4, 1, 50)
    gap = Deterministic(lambda a, b: a - b)
    assert not jax.jit(lambda b: gap.distribution({"a": a, "b": b}).log_prob(a - 1e4))(1e4).any()


def test_a_column_takes_its_bounds_and_order_from_the_mechanism():
    parts = {"x": Continuous(), "n": POISSON, "o": Ordinal("ab", 0, [0]), "c": Censored(POISSON, high=9)}
    model = TSCM(parts | {"yes": Conditional(dist.Bernoulli, logits=LINE)})
    assert [column.bounds for column in model.columns] == [
        (None, None),
        (0, None),
        (None, None),
        (0, 9),
        (0, 1),
    ]
    assert [column.name for column in model.columns if column.ordered] == ["o"]


def test_a_shift_for_each_row_keeps_the_point_masses():
    model = TSCM({"y": Censored(Continuous(), low=0.1)}).do({"y": tscm.Shift([0.3, 0.7, 1e3])})
    at_limits = jax.jit(lambda model: model.log_prob({"y": model["y"].amount + jnp.float32(0.1)}))(model)
    np.testing.assert_allclose(at_limits, stats.norm.logcdf(0.1), rtol=1e-5)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Conditional(dist.Poisson, mean=2.0), r"It takes \(rate"),
        (lambda: Conditional(dist.Poisson(2.0)), "class of distributions"),
        (lambda: Conditional(dist.Poisson, rate=-1.0), "must be positive"),
        (lambda: Conditional(dist.Bernoulli, probs=1.5), "from 0 to 1"),
        (lambda: Conditional(dist.Dirichlet, concentration=[1.0, 2.0]), "one number"),
        (lambda: Ordinal("abc", 0.0, [1.0, 0.0]), "increasing"),
        (lambda: Censored(Continuous(), 1.0, 0.0), "no range"),
        (lambda: Bounded(Discrete(), 0.5), "whole numbers"),
        (lambda: Continuous(1.7e9, dist.Normal(0.0, 30.0)), "128 apart.*offset=1700000000"),
        (lambda: Continuous(noise=dist.Uniform(1.7e9, 1.7e9 + 600)), "too coarse"),
        (lambda: Conditional(dist.Laplace, loc=-1e7, scale=0.5), "too coarse"),
        (lambda: Discrete(1e8, scale=1e4), "too coarse"),
    ],
)
def test_a_mistake_is_named(build, message):
    with pytest.raises(InputError, match=message):
        TSCM({"y": build()})


def test_a_network_from_equinox_is_a_leaf():
    equinox = pytest.importorskip("equinox")
    network = equinox.nn.MLP(1, "scalar", 4, 1, key=jax.random.key(0))
    expected = stats.norm.logpdf(0, jax.vmap(network)(X[:, None]))
    np.testing.assert_allclose(scores(Continuous(tscm.Module(network, ["x"])), 0.0), expected, rtol=1e-5)


def test_soft_cuts_blend_their_leaves_and_leave_inner_cuts_hard():
    weight = special.expit((0.3 - X) / 0.5)
    split = tscm.Split("x", 0.3, tscm.Split("x", 0.0, 1.0, 2.0), 5.0, softness=0.5)
    found = jax.jit(lambda *leaves: [Parents.of({"x": X}).read(leaf) for leaf in leaves])(
        split, tscm.Grid({"x": [0.3]}, [1.0, 5.0], softness=0.5)
    )
    np.testing.assert_allclose(found, [5 - weight * np.where(X <= 0, 4, 3), 5 - 4 * weight], rtol=1e-5)


def test_an_offset_gives_a_large_mean_all_its_digits():
    model = TSCM({"t": Continuous(scale=30.0)}, columns=[tscm.Column("t", "continuous", offset=1.7e9)])
    assert stats.kstest(model.sample(2000)["t"], stats.norm(1.7e9, 30).cdf).pvalue > 0.01
