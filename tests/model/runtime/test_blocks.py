import os
import subprocess
import sys
from contextlib import contextmanager

import jax
import numpy as np
import numpyro.distributions as dist
import optax
import pytest
from scipy import stats

import tscm
from tscm import KDE, TSCM, Categorical, Continuous, Discrete, Linear, Softmax, Split
from tscm.model.mechanisms.recorded import Recorded
from tscm.model.runtime.blocks import BLOCK, LocalModel


@contextmanager
def compilations():
    events = []

    def record(name, seconds, **_):
        events.extend([name] * name.endswith("backend_compile_duration"))

    jax.monitoring.register_event_duration_secs_listener(record)
    try:
        yield events
    finally:
        jax.monitoring.unregister_event_duration_listener(record)


def line(cut=0.0, name="y"):
    return TSCM(
        {"x": Continuous(), name: Continuous(Split("x", cut, 1.0, 2.0)), "z": Discrete(Linear({name: 2}))}
    )


def test_other_lengths_parameters_and_queries_compile_nothing():
    first = line()
    first.log_prob(first.sample(3))
    first.do({"x": 0.0}).sample(1)
    with compilations() as events:
        model = line(cut=0.7)
        table = model.sample(20_000)
        model.log_prob(table)
        model.effect("z", {"x": 1.0}, {"x": -1.0}, draws=1000)
        model.sample_given({"z": 3}, 10, draws=1000)
        model.impute(table[:5].assign(y=np.nan))
        model.identifiability()
    assert not events
    with compilations() as events:
        line(name="a name that no other test uses").sample(1)
    assert len(events) == 1  # the mechanism that reads the new name


def heaped(knots, step):
    cuts = np.linspace(-2, 2, knots)
    curve = Recorded(Continuous(), step, cuts, 9 * np.sinh(cuts), bounds=(-10, 30) if step else None)
    return tscm.Atoms(np.arange(knots), np.full(knots + 1, 1 / (knots + 1)), curve)


def test_another_curve_and_other_atoms_compile_only_their_probabilities():
    TSCM({"y": heaped(3, 0.5)}).sample(99)
    with compilations() as events:
        TSCM({"y": heaped(6, 0.1)}).sample(99)
    assert len(events) <= 1


@pytest.mark.parametrize("step", [0.0, 0.1])
def test_a_draw_in_parts_is_the_laws_own(step):
    local = LocalModel(TSCM({"y": heaped(3, step)}), "y")
    whole = jax.jit(lambda block, key: block.law().sample(jax.random.wrap_key_data(key)))
    expected = np.concatenate([whole(local.block({}, at), local.key(0, at)) for at in (0, 1)])
    assert (
        np.isclose(local.draw({}, 2 * BLOCK, (0,)), expected, rtol=0, atol=0 if step else 1e-4).mean() > 0.999
    )


def test_a_second_optimisation_compiles_nothing():
    optimizer, table = optax.adam(0.1), line().sample(50)
    tscm.optimize(line(0.2), table, optimizer, 3, variables=["y"])
    with compilations() as events:
        tscm.optimize(line(0.4), table[::-1], optimizer, 3, variables=["y"], seed=1)
    assert not events


def test_the_cache_on_disk_serves_a_process_with_another_hash_seed(tmp_path):
    noises = {"a": KDE(np.arange(5.0)), "b": dist.StudentT(4.0, 0.0, 2.0)}
    TSCM({name: Continuous(noise=noise) for name, noise in noises.items()}).save(tmp_path / "model")
    own = {name: value for name, value in os.environ.items() if not name.startswith(("JAX_", "TSCM_"))}
    kept = []
    for seed in "12":
        environment = own | {"XDG_CACHE_HOME": str(tmp_path / "cache"), "PYTHONHASHSEED": seed}
        words = [sys.executable, "-m", "tscm", "sample", "model"]
        subprocess.run(words, cwd=tmp_path, env=environment, check=True, capture_output=True)
        kept.append(set(os.listdir(tmp_path / "cache" / "tscm")))
    assert kept[0] and kept[0] == kept[1]


def test_the_callers_precision_holds_in_every_thread():
    x = np.random.default_rng(0).normal(size=50)
    with jax.enable_x64(True):
        scores = TSCM({"x": Continuous()}).log_prob({"x": x})
    np.testing.assert_allclose(scores, stats.norm.logpdf(x), rtol=1e-12)


class Loose(dist.Distribution):
    """It does not tell JAX of its field, and so is no sound pytree."""

    support = dist.constraints.real

    def __init__(self, centre):
        self.inner = dist.Normal(centre, 1.0)
        super().__init__(self.inner.batch_shape)

    def sample(self, key, sample_shape=()):
        return self.inner.sample(key, sample_shape)

    def log_prob(self, value):
        return self.inner.log_prob(value)


@tscm.node
class Doubled:
    kind, parents = "continuous", ("x",)

    def distribution(self, parents):
        return Loose(2 * parents["x"])


def test_a_users_mechanism_may_give_any_distribution():
    model = TSCM({"x": Continuous(), "y": Doubled()}).do({"y": tscm.Shift(1.0)})
    table = model.sample(2000)
    noise = table["y"] - 2 * table["x"] - 1
    assert stats.kstest(noise, "norm").pvalue > 0.001
    np.testing.assert_allclose(model.contributions(table)["y"], stats.norm.logpdf(noise), atol=1e-4)


def test_a_shift_does_not_hide_that_noise_cannot_be_recovered():
    model = TSCM({"x": Continuous(), "y": Doubled()}).do({"y": tscm.Shift(1.0)})
    with pytest.raises(tscm.InputError, match="need `abduct`"):
        model.counterfactual(model.sample(2), {"x": 1.0})


class Flattened(Loose):
    def tree_flatten(self):
        return (self.inner.loc,), None

    @classmethod
    def tree_unflatten(cls, _, fields):
        self = cls(0.0)
        self.inner.loc = fields[0]
        return self


def test_a_noise_may_flatten_itself():
    assert TSCM({"x": Continuous(noise=Flattened(50.0))}).sample(9)["x"].between(45, 55).all()


@pytest.mark.parametrize("rows", [1, 3000, BLOCK + 5])
def test_repeated_results_stay_with_their_rows(rows):
    choice = Categorical("ab", Softmax(Linear({"x": [0.0, 1.0]})))
    model = TSCM({"x": Continuous(), "y": Continuous(Linear({"x": 100.0})), "c": choice})
    x, outcomes = np.linspace(-1, 1, rows), np.linspace(-100, 100, 7)
    noise = LocalModel(model, "y").draw_each({"x": x}, rows, 9, (0,)) - 100 * x[:, None]
    assert noise.shape == (rows, 9) and np.abs(noise).max() < 6
    assert (np.diff(noise, axis=1) == 0).mean() < 0.001
    expected = stats.norm.logpdf(outcomes, 100 * x[:, None])
    np.testing.assert_allclose(
        LocalModel(model, "y").score_each({"x": x}, rows, outcomes), expected, 1e-4, 1e-4
    )
    second = LocalModel(model, "c").probabilities({"x": x}, rows)[:, 1]
    np.testing.assert_allclose(second, stats.logistic.cdf(x), 1e-5)
