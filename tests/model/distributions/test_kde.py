import jax
import numpy as np
import pytest
from scipy import stats

from tscm import KDE, TSCM, Discrete, InputError

RNG = np.random.default_rng(0)
POINTS = np.concatenate([RNG.normal(-2, 0.5, 1500), RNG.gamma(3.0, size=1500)])
WEIGHTS = RNG.uniform(size=3000)
log_prob, cdf = jax.jit(KDE.log_prob), jax.jit(KDE.cdf)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_it_agrees_with_scipy(weights):
    kde, oracle = KDE(POINTS, weights=weights), stats.gaussian_kde(POINTS, weights=weights)
    x = np.linspace(POINTS.min(), POINTS.max(), 200)
    np.testing.assert_allclose(log_prob(kde, x), oracle.logpdf(x), atol=2e-3)
    np.testing.assert_allclose(cdf(kde, x), [oracle.integrate_box_1d(-np.inf, end) for end in x], atol=1e-4)


def test_stretch_and_floor_follow_their_formula():
    x = np.concatenate([np.linspace(-8, 20, 200), [-1e6, 1e9]])
    kernels = stats.norm.pdf(np.arcsinh(x / 2)[:, None], np.arcsinh(POINTS / 2), 0.1).mean(1) / np.hypot(2, x)
    expected = np.log(0.99 * kernels + 0.01 * stats.cauchy.pdf(x, 0, 2))
    np.testing.assert_allclose(log_prob(KDE(POINTS, 0.1, stretch=2.0, floor=0.01), x), expected, atol=5e-3)


def test_no_value_is_impossible():
    kde = KDE([0.0, 100.0], 0.5)
    assert np.isfinite(log_prob(kde, np.array([-1e30, 50.0, 1e30]))).all()
    assert np.isfinite(TSCM({"n": Discrete(noise=kde)}).log_prob({"n": [-(10**9), 50, 10**9]})).all()


def test_the_bandwidth_can_be_differentiated():
    def oracle(bandwidth):
        return np.log(stats.norm.pdf(0.3, POINTS, bandwidth).mean())

    slope = jax.jit(jax.grad(lambda bandwidth: KDE(POINTS, bandwidth).log_prob(0.3)))(0.5)
    assert slope == pytest.approx((oracle(0.501) - oracle(0.499)) / 0.002, rel=0.02)


@pytest.mark.parametrize(
    "arguments",
    [([],), ([1.0, 1.0],), ([0, np.inf],), ([0, 1], -1.0), ([0, 1], 1.0, [1]), ([0, 1e9], 1.0)],
)
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(InputError, match="KDE"):
        KDE(*arguments)
