import pickle
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro.infer import MCMC, NUTS, SVI, Predictive, Trace_ELBO, autoguide
from numpyro.infer.util import log_density
from scipy import stats

from tscm import TSCM, Atoms, Categorical, Continuous, Discrete, Grid, InputError, Linear, Split
from tscm.data.columns import Column

KEY = jax.random.key(0)


def test_the_likelihood_is_the_written_one(clinic):
    frame = clinic.sample(500)
    age, code = frame["age"].to_numpy(), frame["drug"].cat.codes.to_numpy()
    expected = {
        "age": stats.poisson.logpmf(age, 45),
        "drug": np.log([[0.7, 0.2, 0.1], [0.1, 0.4, 0.5]])[(age > 50) * 1, code],
        "pressure": stats.t.logpdf(
            frame["pressure"], 4, np.where(code, 110 + 5 * np.log1p(age), 100 + 0.6 * age), 3
        ),
    }
    pd.testing.assert_frame_equal(clinic.contributions(frame), pd.DataFrame(expected), atol=1e-4)
    arrays, total = clinic.encode(frame), sum(expected.values())
    for data in frame.assign(extra="ignored"), frame.astype({"drug": str}), arrays, jax.device_get(arrays):
        np.testing.assert_allclose(clinic.log_prob(data), total, atol=1e-4)
    assert jax.jit(lambda x: log_density(clinic, (x,), {}, {})[0])(arrays) == pytest.approx(
        total.sum(), rel=1e-5
    )
    pd.testing.assert_frame_equal(clinic.decode(arrays), frame)


def test_a_model_describes_itself(clinic):
    assert clinic.types == {"age": "discrete", "drug": "categorical", "pressure": "continuous"}
    assert set(clinic.graph.edges) == {("age", "drug"), ("age", "pressure"), ("drug", "pressure")}
    assert "100 + 0.6 * age  if drug is 'none'" in str(clinic)
    assert "[0.1, 0.4, 0.5]  if age > 50" in str(clinic)


def test_samples_are_seeded_and_a_longer_one_continues_a_shorter_one(chain):
    long = chain.sample(20_000, seed=1)
    pd.testing.assert_frame_equal(chain.sample(10, seed=1), long[:10])
    assert long["x"].nunique() > 19_900
    assert not chain.sample(10, seed=2).equals(long[:10])
    assert chain.log_prob(chain.sample(0)).shape == (0,)
    assert stats.kstest(long["x"] - 2 * (long["group"] == "b"), "norm").pvalue > 0.001
    assert (
        abs(np.corrcoef(long["y"] - long["x"] * np.where(long["group"] == "b", 3, 1), long["x"])[0, 1]) < 0.03
    )


def test_a_model_is_an_argument_under_jit_vmap_and_grad(chain):
    batches = jax.jit(jax.vmap(lambda m, key: m.draw(key, 50), (None, 0)))(chain, jax.random.split(KEY, 3))
    assert batches["y"].shape == (3, 50)
    np.testing.assert_allclose(jax.vmap(chain.log_prob)(batches), chain.log_prob(batches), rtol=1e-5)
    slope = jax.jit(jax.grad(lambda m: m.log_prob(batches).sum()))(chain)
    residuals = np.where(batches["group"] == 1, batches["x"] - 2, 0)
    assert slope["x"].mean.weights["group"]["b"] == pytest.approx(residuals.sum(), rel=1e-4)
    dose = jax.jit(jax.grad(lambda x: chain.do({"group": "b", "x": x}).draw(KEY, 5)["y"].mean()))
    assert dose(1.0) == pytest.approx(3)


def test_a_model_pickles_and_cannot_be_changed(chain):
    assert str(pickle.loads(pickle.dumps(chain))) == str(chain)
    with pytest.raises(AttributeError):
        chain.edges = ()


def test_long_arrays_are_worked_through_in_pieces():
    model, rows = TSCM({"x": Continuous()}), 600_001
    x = model.draw(KEY, rows)["x"]
    assert len(np.unique(x)) > 0.95 * rows
    np.testing.assert_allclose(model.log_prob({"x": x}), stats.norm.logpdf(x), rtol=1e-5)


def test_impossible_and_missing_codes_do_not_score(chain):
    arrays = {name: jnp.zeros(4) for name in chain.names} | {"group": jnp.array([0, -1, 2, np.nan])}
    first, *rest = chain.log_prob(arrays)
    assert np.isfinite(first)
    np.testing.assert_array_equal(rest, [-np.inf, -np.inf, np.nan])


def test_users_see_their_own_units_and_names():
    columns = [Column(0, "continuous", offset=1e9, unit=1e-3), Column("a b", "discrete", offset=2.0**40)]
    model = TSCM(
        {0: Atoms([0.0], [0.25, 0.75], Continuous()), "a b": Discrete(Linear({0: 1.0}))}, columns=columns
    )
    frame = model.sample(200)
    z = (frame[0] - 1e9) / 1e-3
    expected = np.where(z == 0, np.log(0.25), np.log(0.75) + stats.norm.logpdf(z) - np.log(1e-3))
    np.testing.assert_allclose(model.contributions(frame)[0], expected, atol=1e-4)
    assert list(jax.eval_shape(model.encode, model.encode(frame))) == list(model) == [0, "a b"]
    assert (frame["a b"] - 2**40).abs().max() < 9
    assert log_density(model, (frame,), {}, {})[0] == pytest.approx(model.log_prob(frame).sum(), rel=1e-4)
    assert model.effect("a b", {0: 1e9 + 0.005}, {0: 1e9}).estimate == pytest.approx(5, abs=0.01)
    with pytest.raises(InputError, match="on that scale"):
        model.do({0: Continuous()})


X, COIN = Continuous(), Categorical(["h", "t"], [0.5, 0.5])


@pytest.mark.parametrize(
    ("mechanism", "message"),
    [
        (Continuous(Linear({"bad": 1.0})), "cycle: 'bad' -> 'bad'"),
        (Continuous(lambda xx: xx), "Did you mean 'x'"),
        (Continuous(Split("coin", {"edge"}, 0, 1)), "no level 'edge'"),
        (Continuous(Split("coin", 0.5, 0, 1)), "categorical"),
        (Continuous(Linear({"coin": 1.0})), "categorical"),
        (Continuous(Grid({"coin": [["h"]]}, [1.0])), "exactly once"),
        (Continuous([1.0, 2.0]), "must be a number"),
        (Continuous(scale=Split("x", 0, 1.0, -1.0)), "positive"),
        (Continuous(noise=dist.Poisson(1.0)), "Use Discrete"),
        (Categorical("ab", Split("x", 0, [0.5, 0.5], [0.5, 0.6])), "sum to 1.1"),
        (Categorical("ab", lambda x: [0.5, 0.5 + x**2]), "sum to"),
        (Categorical("abc", [0.5, 0.5]), "3 probabilities"),
        (Categorical("aa", [0.5, 0.5]), "distinct"),
        (dist.Normal(), "not a mechanism"),
    ],
)
def test_a_faulty_model_fails_when_built_and_names_the_variable(mechanism, message):
    with pytest.raises(InputError, match=message) as error:
        TSCM({"x": X, "coin": COIN, "bad": mechanism})
    assert "'bad'" in str(error.value)


def test_a_faulty_table_names_the_column(chain):
    frame = chain.sample(3)
    with pytest.raises(InputError, match=r"'group' holds 'z' in row 3"):
        chain.log_prob(frame.assign(group=["a", "b", "z"]))
    with pytest.raises(InputError, match="no column 'y'"):
        chain.log_prob(frame.drop(columns="y"))
    with pytest.raises(InputError, match="'count'"):
        chain.log_prob(frame.assign(count=2**40))


def test_building_a_model_leaves_the_backend_alone():
    code = """
import jax._src.xla_bridge as bridge, tscm
x, y = tscm.Continuous(noise=tscm.KDE([0, 1])), tscm.Discrete(tscm.Split("x", 0, 1, 2))
model = tscm.TSCM({"x": x, "y": y})
print(bool(str(model)), bridge.backends_are_initialized())"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["True", "False"]


def test_stock_handlers_work(chain):
    conditioned = numpyro.handlers.condition(chain.do({"group": "b"}), {"x": jnp.ones(4)})
    drawn = Predictive(conditioned, num_samples=500)(KEY, rows=4)
    assert set(drawn) == set(chain.names)
    assert drawn["group"].shape == drawn["y"].shape == (500, 4)
    assert drawn["y"].mean() == pytest.approx(3, abs=0.1)

    def in_a_plate():
        with numpyro.plate("people", 7):
            return chain()

    assert jax.eval_shape(numpyro.handlers.seed(in_a_plate, 0))["count"].shape == (7,)


def test_nuts_and_svi_recover_parameters_that_have_priors():
    def build(slope, spread):
        mean = Split("x", 0.0, Linear({"x": slope}), Linear({"x": 1.0}))
        return TSCM({"x": X, "y": Continuous(mean, dist.Normal(0.0, spread))})

    def with_priors(data):
        build(numpyro.sample("slope", dist.Normal(0, 5)), numpyro.sample("spread", dist.HalfNormal(2)))(data)

    data = build(-2.0, 0.5).draw(KEY, 1000)
    mcmc = MCMC(NUTS(with_priors), num_warmup=150, num_samples=150, progress_bar=False)
    mcmc.run(KEY, data)
    guide = autoguide.AutoNormal(with_priors)
    fit = SVI(with_priors, guide, numpyro.optim.Adam(0.03), Trace_ELBO()).run(
        KEY, 800, data, progress_bar=False
    )
    for found in mcmc.get_samples(), guide.median(fit.params):
        assert found["slope"].mean() == pytest.approx(-2, abs=0.1)
        assert found["spread"].mean() == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(("batch", "taken_by_caller"), [(None, False), (20, True), (20, False)])
def test_the_callers_own_plate_holds_the_rows(batch, taken_by_caller):
    model, x = TSCM({"x": X}), np.linspace(-2, 3, 200)

    def in_a_plate():
        with numpyro.plate("people", 200, subsample_size=batch) as rows:
            model({"x": jnp.asarray(x)[rows] if taken_by_caller else x})

    total, trace = log_density(numpyro.handlers.seed(in_a_plate, 0), (), {}, {})
    assert total == pytest.approx(200 * stats.norm.logpdf(x[trace["people"]["value"]]).mean(), rel=1e-5)


def test_a_stray_column_is_no_latent_variable(chain):
    frame = chain.sample(3)
    for call in chain, chain.encode:
        with pytest.raises(InputError, match=r"'grup'.* Did you mean 'group'"):
            call(frame.rename(columns={"group": "grup"}))
    assert list(chain.encode(frame.assign(note=1))) == list(chain.names)


def test_the_numpyro_model_integrates_out_holes_and_latent_variables():
    y = Continuous(Linear({"coin": {"t": 3.0}}))
    model = TSCM({"coin": COIN, "y": y, "x": X, "w": Continuous(Linear({"x": 1.0}))}, latent=["coin"])
    assert list(model.sample(1)) == ["y", "x", "w"] and "coin" in model.sample(1, latent=True)
    frame = pd.DataFrame({"y": [1.0, 2.0], "x": [0.5, np.nan], "w": [np.nan, 2.0]})
    expected = np.log(stats.norm.pdf([[1], [2]], [0, 3]).mean(1)) + stats.norm.logpdf(
        [0.5, 2], 0, [1, 2**0.5]
    )
    assert jax.jit(lambda: log_density(model, (frame,), {}, {})[0])() == pytest.approx(
        expected.sum(), abs=0.02
    )


def test_an_ordered_column_decodes_in_order():
    column = Column("coin", "categorical", ("h", "t"), ordered=True)
    assert TSCM({"coin": COIN}, columns=[column]).sample(50)["coin"].max() == "t"
