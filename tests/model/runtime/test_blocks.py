import os
import subprocess
import sys
from contextlib import contextmanager
from typing import NamedTuple

import jax
import numpy as np
import numpyro.distributions as dist
import optax
import pytest
from scipy import stats

import tscm
from tscm import TSCM, Categorical, Continuous, Discrete, Linear, Softmax, Split
from tscm.data.columns import Column
from tscm.model.mechanisms.recorded import Recorded
from tscm.model.parts.combined import Blend, Extreme, Product, Restricted
from tscm.model.parts.forest import Forest
from tscm.model.parts.parents import Parents
from tscm.model.runtime.blocks import BLOCK, LocalModel
from tscm.model.runtime.outputs import Outputs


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


def test_another_model_of_like_form_compiles_nothing():
    def queries(name, levels, mean):
        choice = Categorical(levels, Softmax(Linear({name: [0.0, 1.0]})))
        model = TSCM({name: Continuous(), "c": choice, "y": Continuous(mean)})
        model.log_prob(model.counterfactual(model.sample(9), {name: 1.0}))

    queries("x", "ab", Linear({"x": 2.0}))
    with compilations() as events:
        queries("z", "cd", Split("c", {"d"}, tscm.MLP.random(["z"]), 1.0))
    assert not events


def every_leaf():
    rng = np.random.default_rng(0)
    smooth = tscm.Smooth(
        ["x", "c"], [[-1, 0, 2], [0, 1, 2]], rng.normal(size=(2, 3, 1)), rng.normal(size=(3, 3)), [-2, 2]
    )
    stump = [[[1, 2], [1, 1], [2, 2]]] * 2
    inputs = ("x", None), ("c", ("a", "b"))
    forest = Forest(inputs, 1, [[0, 0, 0], [2, 0, 0]], np.full((2, 3), 0.1), stump, rng.normal(size=(2, 3)))
    lines = [Linear({"x": slope, "c": {"b": 2.0}}, -slope) for slope in range(9)]
    chain = 0.0
    for cut, leaf in zip(np.linspace(-1, 1, 9), lines, strict=True):
        chain = Split("x", cut, chain, leaf)
    axes = {"x": [0.1, 0.7], "c": [["a"], ["b"], ["c"]]}
    network = tscm.MLP(["x"], tscm.MLP.random(["x"]).layers, "relu")
    grids = [tscm.Grid(axes, list(range(9))), tscm.Grid(axes, [*lines[2:], network, smooth])]
    shares = Softmax(Linear({"x": [0.0, 1.0]}))
    return [
        *(smooth, forest, chain, *grids, shares, tscm.Exp(lines[1]), tscm.Sigmoid(lines[3])),
        Blend([smooth, network], [0.3, 0.7]),
        Extreme([forest, Product(["x"], [-2], 0.5)], greatest=False),
        Restricted(shares, ["x"], [[0.1, 0.7]], [[[0, -9], [-3, 0], [0, 0]]]),
    ]


def test_a_leaf_gives_in_numpy_what_it_gives_compiled():
    columns = [Column("x", "continuous"), Column("c", "categorical", tuple("abc"))]
    x = np.append(np.linspace(-2, 3, 60), [0.1, 0.7] * 3).astype(np.float32)  # some lie on cuts
    values, leaves = {"x": x, "c": np.arange(len(x)) % 3}, every_leaf()
    compiled = jax.jit(lambda leaves: [leaf(Parents.typed(columns, values.values(), ())) for leaf in leaves])
    outputs = Outputs(leaves, columns).of(values)
    for output, expected in zip(outputs, compiled(leaves), strict=True):
        np.testing.assert_allclose(output, expected, rtol=1e-5, atol=1e-5)


def heaped(knots, step):
    cuts = np.linspace(-2, 2, knots)
    curve = Recorded(Continuous(), step, cuts, 9 * np.sinh(cuts), bounds=(-10, 30) if step else None)
    return tscm.Atoms(np.arange(knots), np.full(knots + 1, 1 / (knots + 1)), curve)


def test_another_curve_and_other_atoms_compile_nothing():
    TSCM({"y": heaped(3, 0.5)}).sample(99)
    with compilations() as events:
        TSCM({"y": heaped(6, 0.1)}).sample(99)
    assert not events


def test_a_second_optimisation_compiles_nothing():
    optimizer, table = optax.adam(0.1), line().sample(50)
    tscm.optimize(line(0.2), table, optimizer, 3, variables=["y"])
    with compilations() as events:
        tscm.optimize(line(0.4), table[::-1], optimizer, 3, variables=["y"], seed=1)
    assert not events


def test_a_process_with_another_hash_seed_reads_its_programs_but_none_with_a_users_code(tmp_path):
    script = """
import sys, jax, numpy, numpyro.distributions as dist, tscm
events = []
jax.monitoring.register_event_duration_secs_listener(lambda name, seconds, **_: events.append(name))
def own(x):
    return x + int(sys.argv[1])
noises = {"x": tscm.KDE(numpy.arange(5.0)), "y": dist.Laplace(3.0, 2.0)}
parts = {name: tscm.Continuous(noise=noise) for name, noise in noises.items()}
rows = tscm.TSCM(parts | {"z": tscm.Deterministic(own)}).sample(9)
print(events.count("/jax/core/compile/backend_compile_duration"), round(rows.z[0] - rows.x[0]))
print(rows[["x", "y"]].sum().sum())
"""
    printed = []
    for seed in "12":
        environment = os.environ | {"TSCM_CACHE_DIR": str(tmp_path), "PYTHONHASHSEED": seed}
        printed.append(subprocess.check_output([sys.executable, "-c", script, seed], env=environment).split())
    assert [words[:2] for words in printed] == [[b"3", b"1"], [b"1", b"2"]]
    assert printed[0][2] == printed[1][2]


def test_a_value_on_a_varying_limit_is_the_same_in_a_table_and_in_arrays():
    limit = Linear({"x": 0.3, "z": -0.7}, 0.1)
    model = TSCM({"x": Continuous(), "z": Continuous(), "y": tscm.Censored(Continuous(), high=limit)})
    table = model.sample(200)
    np.testing.assert_allclose(model.log_prob(model.encode(table)), model.log_prob(table), atol=1e-4)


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


def test_the_arms_of_an_effect_share_the_noise_of_a_bounded_variable():
    y = tscm.Bounded(Continuous(Linear({"t": 0.1})), 0.0, None)
    effect = TSCM({"t": Continuous(), "y": y}).effect("y", {"t": 1.0}, {"t": 0.0}, draws=2000)
    exact = stats.truncnorm.mean(-0.1, np.inf, loc=0.1) - stats.halfnorm.mean()
    assert effect.estimate == pytest.approx(exact, abs=0.002) and effect.monte_carlo_error < 0.001


class Mirrored(NamedTuple):
    inner: Linear

    @property
    def parents(self):
        return self.inner.parents

    def __call__(self, parents):
        return self.inner(Parents.of({name: -parents[name] for name in parents}, parents.shape))


@pytest.mark.parametrize("link", [lambda leaf: leaf, tscm.Exp])
def test_a_leaf_of_any_kind_of_pytree_keeps_its_own_parts(link):
    y = Continuous(link(Mirrored(Linear({"x": 3.0}))), scale=0.001)
    assert TSCM({"x": Continuous(), "y": y}).sample(200).corr("spearman").x.y < -0.9


def test_a_rounded_mean_is_the_same_in_a_table_and_in_arrays():
    y = Discrete(Linear({"a": 0.1, "b": 0.3}), dist.Bernoulli(0.5))
    model = TSCM({"a": Discrete(10.0, scale=5.0), "b": Discrete(10.0, scale=5.0), "y": y})
    assert np.isfinite(model.log_prob(model.encode(model.sample(5000)))).all()


def test_a_smooth_leaf_may_have_one_knot():
    leaf = tscm.Smooth(["x"], [[0.0]], [[[1.0]]], [[0.0, 2.0], [0.0, 0.0]])
    drawn = TSCM({"x": Continuous(), "y": Continuous(leaf, scale=0.001)}).sample(3)
    assert list(drawn.y) == pytest.approx([2.0] * 3, abs=0.01)
