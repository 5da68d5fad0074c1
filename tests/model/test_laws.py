import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats

import tscm
from tscm import KDE, MLP, Atoms, Categorical, Continuous, Discrete, Exp, Grid, Linear, Softmax, Split, Where

POINTS = np.random.default_rng(0).gamma(2.0, size=200) - 2
LINE = Linear({"x": 2.0}, 1.0)
CHANCES = Softmax(Linear({"x": [0.0, 1.0, -1.0], "c": {"b": [1.0, 0.0, 0.0]}}))
PARENTS = {"c": Categorical(["a", "b"], [0.5, 0.5])}
SUBJECTS = {
    "scaled": Continuous(LINE, dist.Exponential(1.0), Exp(Linear({"x": 0.3}))),
    "kde": Continuous(LINE, KDE(POINTS, 0.1, stretch=1.0, floor=0.02)),
    "folded": tscm.Folded(Continuous(Linear({"x": 0.5}, 0.5))),
    "warped count": tscm.Warped(Continuous(Linear({"x": 0.5}, 1.0)), 0.0, 2.0, (-1.0, 4.0), (0, None)),
    "warped": tscm.Warped(Continuous(Linear({"x": 0.5})), 1.0, 2.0, (-0.5, 1.0)),
    "counts": Discrete(LINE, dist.Binomial(6, 0.4), bounds=(1, 6)),
    "rounded": Discrete(LINE, dist.Normal(0.0, 1.5), Exp(Linear({"x": 0.3})), bounds=(0, 4)),
    "rounded kde": Discrete(LINE, KDE(POINTS, stretch=1.0, floor=0.01), bounds=(0, None)),
    "softmax": Categorical([1, "two", False], CHANCES),
    "inflated": Atoms([0.0, 0.1], CHANCES, Continuous(LINE)),
    "inflated counts": Atoms([0, 3], CHANCES, Discrete(LINE)),
    "masked logarithm": Split("x", 0.0, 0.0, lambda x: jnp.log(x)),
    "nested": Grid({"c": [["a"], ["b"]]}, [Where(lambda x: x > 0, MLP.random(["x"]), 1.0), LINE]),
    "noise": dist.Gumbel(),
}


@pytest.mark.parametrize("name", SUBJECTS)
def test_built_in_parts_obey_the_laws(name):
    assert tscm.check_laws(SUBJECTS[name], PARENTS) is None


class Heavy(dist.Normal):
    def log_prob(self, value):
        return super().log_prob(value) + 0.1


class Drifting(dist.Normal):
    def sample(self, key, sample_shape=()):
        return super().sample(key, sample_shape) + 0.1


@tscm.node
class Forgetful(Continuous):
    def predict(self, noise, parents):
        return 2 * noise


@pytest.mark.parametrize(
    ("subject", "law"),
    [
        (Heavy(), "total 1.1"),
        (Drifting(), "do not follow"),
        (lambda x: x - x.mean(), "beside other rows"),
        (lambda x: jnp.where(x > 0, jnp.sqrt(x), 0), "gradient"),
        (lambda x: jnp.log(x), "finite log-probability"),
        (Forgetful(), "abduct"),
    ],
)
def test_the_checker_names_the_broken_law(subject, law):
    with pytest.raises(AssertionError, match=law):
        tscm.check_laws(subject)


@pytest.mark.parametrize(
    ("noise", "oracle", "values"),
    [
        (dist.Normal(0.0, 0.3), stats.norm(0, 0.3), [0, 1, -2, 3, 9, -40]),
        (dist.Normal(0.0, 1e6), stats.norm(0, 1e6), [0, 17, -3_000_000]),
        (dist.Gumbel(0.0, 2.0), stats.gumbel_r(0, 2), [-6, 0, 20, 100]),
    ],
)
def test_rounded_masses_are_accurate_in_the_tails_and_for_wide_noise(noise, oracle, values):
    x = np.array(values, float)
    outer = np.where(x > 0, oracle.logsf(x - 0.5), oracle.logcdf(x + 0.5))
    inner = np.where(x > 0, oracle.logsf(x + 0.5), oracle.logcdf(x - 0.5))
    found = tscm.TSCM({"n": Discrete(noise=noise)}).log_prob({"n": values})
    np.testing.assert_allclose(found, outer + np.log(-np.expm1(inner - outer)), rtol=2e-3)


def test_a_bound_takes_the_mass_beyond_it():
    model = tscm.TSCM({"n": Discrete(noise=dist.Poisson(3.0), bounds=(2, 5))})
    poisson = stats.poisson(3)
    expected = [0, poisson.cdf(2), poisson.pmf(3), poisson.sf(4), 0]
    np.testing.assert_allclose(np.exp(model.log_prob({"n": [1, 2, 3, 5, 6]})), expected, rtol=1e-4)
