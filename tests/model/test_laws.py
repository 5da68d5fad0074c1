import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats

import tscm
from tscm import (
    KDE,
    MLP,
    Atoms,
    Categorical,
    Continuous,
    Discrete,
    Exp,
    Grid,
    Linear,
    Sigmoid,
    Softmax,
    Split,
    Where,
)
from tscm.model.mechanisms.recorded import Recorded
from tscm.model.mechanisms.reshaped import Reshaped
from tscm.model.parts.combined import Blend, Extreme, Product, Restricted
from tscm.model.parts.forest import Forest
from tscm.model.parts.nodes import NODES, walk
from tscm.model.parts.steps import Scales, moved

POINTS = np.random.default_rng(0).gamma(2.0, size=200) - 2
LINE = Linear({"x": 2.0}, 1.0)
CHANCES = Softmax(Linear({"x": [0.0, 1.0, -1.0], "c": {"b": [1.0, 0.0, 0.0]}}))
SMOOTH = tscm.Smooth(("x",), [[-1.0, 1.0]], [[[0.0], [1.0]]], [[0.0, 0.5], [0.0, 0.2]])
TREE = Forest((("x", None),), 1, [[0, 0, 0]], [[1, 0, 0]], [[[1, 2], [1, 1], [2, 2]]], [[0, -1, 1]])
FITTED = Continuous(LINE, KDE(POINTS, 0.1, stretch=1.0, floor=1e-8))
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
    "zero-inflated": tscm.Conditional(dist.ZeroInflatedPoisson, gate=Sigmoid(LINE), rate=Split("x", 0, 2, 9)),
    "ordinal": tscm.Ordinal("abc", Split("x", 0.0, SMOOTH, TREE, softness=0.2), [-0.5, 1.0]),
    "censored": tscm.Censored(Continuous(LINE), -0.3, Exp(Linear({"x": 1.0}, 0.5))),
    "bounded": tscm.Bounded(Continuous(LINE), 0.0, 1.0),
    "on a grid": Atoms(
        [0.3], [0.2, 0.8], Recorded(Reshaped(FITTED, [0.1, 0.6, 0.3]), 0.1, bounds=(-1.0, None))
    ),
    "bent and in order": tscm.Bounded(
        Recorded(Continuous(Blend([LINE, Product(("x",), (2,))], [0.5, 0.1])), 0.0, [-1, 0, 1], [0, 3, 4]),
        Extreme([Linear({"x": 1.0}), 0.0], greatest=True),
        leak=1e-7,
    ),
    "restricted": Categorical("abc", Restricted(CHANCES, ("c",), [[1.0]], [[[0, -16, 0], [0, 0, 0]]])),
    "exact": tscm.Deterministic(tscm.Module(jax.tree_util.Partial(jnp.dot, np.ones(3)), ["x", "c"])),
}


@pytest.mark.parametrize("name", SUBJECTS)
def test_built_in_parts_obey_the_laws(name):
    assert tscm.check_laws(SUBJECTS[name], PARENTS) is None


def test_the_table_holds_every_built_in_part():
    held = {type(part).__name__ for part in walk(SUBJECTS)}
    parts = {
        name
        for name, cls in NODES.items()
        if cls.__module__.startswith(("tscm.model.mech", "tscm.model.parts"))
    }
    assert parts - held == {"Fixed", "Shifted"}  # which `do` makes


def test_a_step_of_zeros_leaves_every_part_as_it_is():
    parts = list(SUBJECTS.values())
    after = jax.jit(lambda step: moved(parts, step, Scales({"x": 1.0}, {"x": 2.0}, 3.0)))(
        jax.tree.map(lambda x: np.zeros(np.shape(x)), parts)
    )
    for new, old in zip(jax.tree.leaves(after), jax.tree.leaves(parts), strict=True):
        np.testing.assert_allclose(new, old, rtol=1e-5, atol=1e-6)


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


@pytest.mark.parametrize(
    ("noise", "high", "expected"),
    [
        (dist.Exponential(1 / 30), 365, -364.5 / 30),
        (dist.LogNormal(0.0, 2.0), 100_000, stats.lognorm(2).logsf(99_999.5)),
        (dist.Normal(0.0, 100.0), 2000, stats.norm(0, 100).logsf(1999.5)),
        (dist.Poisson(100.0), 300, stats.poisson(100).logsf(299)),
    ],
)
def test_a_far_bound_takes_the_whole_tail(noise, high, expected):
    model = tscm.TSCM({"n": Discrete(0.0, noise, bounds=(0, high))})
    assert model.log_prob({"n": [high]})[0] == pytest.approx(expected, abs=0.01)


def test_a_bound_takes_the_mass_beyond_it():
    model = tscm.TSCM({"n": Discrete(noise=dist.Poisson(3.0), bounds=(2, 5))})
    poisson = stats.poisson(3)
    expected = [0, poisson.cdf(2), poisson.pmf(3), poisson.sf(4), 0]
    np.testing.assert_allclose(np.exp(model.log_prob({"n": [1, 2, 3, 5, 6]})), expected, rtol=1e-4)
