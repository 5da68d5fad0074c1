import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import integrate, stats

import tscm
from tscm import Atoms, Bounded, Censored, Conditional, Continuous, Discrete, Linear
from tscm.model.distributions.sites import enumerable_site
from tscm.model.distributions.tails import log_tails
from tscm.model.mechanisms.protocol import finite_support

NORMAL, GRID = stats.norm(1, 2), np.arange(200)
SHIFTED = Continuous(1.0, scale=2.0)
KERNELS = stats.Mixture([stats.Normal(mu=-1, sigma=0.5), stats.Normal(mu=2, sigma=0.5)])


def on_integers(masses):
    return stats.rv_discrete(values=(GRID, masses / masses.sum()))


CASES = {
    "affine": (SHIFTED, NORMAL),
    "kde": (Continuous(noise=tscm.KDE([-1.0, 2.0], 0.5)), KERNELS),
    "folded": (tscm.Folded(SHIFTED), stats.foldnorm(0.5, scale=2)),
    "warped": (tscm.Warped(Continuous(0.5), 1.0, 2.0), stats.johnsonsu(-0.5, 1, 1, 2)),
    "truncated far out": (Bounded(SHIFTED, 41.0, 42.0), stats.truncnorm(20, 20.5, 1, 2)),
    "rounded": (
        Discrete(1.0, scale=2.0, bounds=(0, None)),
        on_integers(np.diff(NORMAL.cdf(GRID + 0.5), prepend=0)),
    ),
    "inflated": (
        Atoms([2], [0.3, 0.7], Conditional(dist.NegativeBinomial2, mean=4.0, concentration=2.0)),
        on_integers(0.3 * (GRID == 2) + 0.7 * stats.nbinom(2, 1 / 3).pmf(GRID)),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_cdf_quantiles_and_moments_agree_with_scipy(name):
    mechanism, oracle = CASES[name]
    levels = np.array([0.02, 0.41, 0.93])
    points = (oracle.ppf if hasattr(oracle, "ppf") else oracle.icdf)(levels)

    @jax.jit
    def summary(mechanism):
        law = mechanism.distribution({}).expand((3,))
        return law.cdf(points), law.icdf(levels), *law.base_dist.moments()

    cdf, quantiles, mean, variance = summary(mechanism)
    np.testing.assert_allclose(cdf, oracle.cdf(points), atol=5e-4)
    np.testing.assert_allclose(quantiles, points, atol=2e-3)
    exact_variance = oracle.var() if hasattr(oracle, "var") else oracle.variance()
    assert (mean, variance) == pytest.approx((oracle.mean(), exact_variance), rel=2e-3)


def test_a_censored_mean_is_the_tobit_formula_and_a_cauchy_tail_has_none():
    mean = jax.jit(lambda noise: Censored(Continuous(1.0, noise), low=0.0).distribution({}).mean)
    assert mean(dist.Normal(0.0, 2.0)) == pytest.approx(integrate.quad(NORMAL.sf, 0, 40)[0], rel=1e-3)
    assert np.isnan(mean(dist.Cauchy(0.0, 1.0)))


@pytest.mark.parametrize(
    ("family", "oracle", "shape", "x"),
    [
        (dist.StudentT, stats.t, 4.0, [-300.0, -0.5, 0.0, 2.0, 50.0]),
        (lambda s: dist.LogNormal(0.0, s), stats.lognorm, 0.5, [0.001, 2.0, 15.0, 2000.0]),
    ],
)
def test_log_tails_and_their_gradients_hold_far_out(family, oracle, shape, x):
    def exact(shape):
        return np.array([oracle(shape).logcdf(x), oracle(shape).logsf(x)])

    def found(shape):
        return jnp.stack(log_tails(family(shape), np.array(x)))

    value, slope = jax.jit(lambda shape: (found(shape), jax.jacrev(found)(shape)))(shape)
    np.testing.assert_allclose(value, exact(shape), rtol=1e-3, atol=1e-5)
    np.testing.assert_allclose(
        slope, (exact(shape + 1e-5) - exact(shape - 1e-5)) / 2e-5, rtol=0.01, atol=1e-3
    )


@pytest.mark.parametrize(
    ("hidden", "prior"),
    [
        (Discrete(1.0, bounds=(0, 2)), {0: 0.3085375, 1: 0.3829249, 2: 0.3085375}),
        (Discrete(4.0, bounds=(3, 5)), {3: 0.3085375, 4: 0.3829249, 5: 0.3085375}),
        (Atoms([2.5, -1.0], [0.2, 0.8]), {2.5: 0.2, -1.0: 0.8}),
    ],
)
def test_numpyro_can_sum_over_few_numbers(hidden, prior):
    funsor = pytest.importorskip("numpyro.contrib.funsor", exc_type=ImportError)
    y = np.array([0.5, 3.0])

    def model():
        with numpyro.plate("rows", 2):
            z = enumerable_site("z", hidden.distribution({}), finite_support(hidden))
            numpyro.sample("y", Continuous(Linear({"z": 1.0})).distribution({"z": z}), obs=y)

    summed = funsor.enum(funsor.config_enumerate(model), -2)
    found = jax.jit(lambda: funsor.log_density(summed, (), {}, {})[0])()
    expected = np.log(sum(mass * stats.norm.pdf(y, z) for z, mass in prior.items())).sum()
    assert found == pytest.approx(expected, rel=1e-4)
