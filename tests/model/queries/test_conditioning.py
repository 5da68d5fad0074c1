"""Partly known rows, against closed forms and numerical integration."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import integrate, stats

import tscm
from tscm import TSCM, Atoms, Categorical, Continuous, Discrete, InputError, Linear, Split


def measured(noise, mean=None):
    return TSCM({"x": Continuous(), "y": Continuous(mean or Linear({"x": 1.0}), noise)})


def holes(rows=1, **cells):
    return pd.DataFrame({name: [cell] * rows for name, cell in cells.items()})


def test_a_rare_parent_is_summed_over_exactly():
    model = TSCM(
        {"c": Categorical(["no", "yes"], [0.9995, 0.0005]), "y": Continuous(Split("c", {"no"}, 0, 10))}
    )
    rows = holes(50, c=None, y=10.0)
    np.testing.assert_allclose(model.log_prob(rows), np.log(0.0005 * stats.norm.pdf(0)), atol=1e-4)
    assert (model.impute(rows)["c"] == "yes").all()


@pytest.mark.parametrize("y", [0.5, 3.0, 8.0])
def test_evidence_that_few_draws_could_give(y):
    model, rows = measured(dist.Uniform(-0.1, 0.1)), holes(40, x=np.nan, y=y)
    expected = np.log((stats.norm.sf(y - 0.1) - stats.norm.sf(y + 0.1)) / 0.2)
    np.testing.assert_allclose(model.log_prob(rows), expected, atol=0.15)
    assert np.isfinite(model.log_prob(model.impute(rows))).all()


def test_both_of_two_sharp_modes_are_found():
    model, rows = measured(dist.Normal(0.0, 0.001), lambda x: (x - 0.5) ** 2), holes(400, x=np.nan, y=1.0)
    heights = stats.norm.pdf([1.5, -0.5])
    assert np.quantile(np.abs(model.log_prob(rows) - np.log(heights.sum() / 2)), 0.95) < 0.1
    assert (model.impute(rows)["x"] > 0).mean() == pytest.approx(heights[0] / heights.sum(), abs=0.07)


def test_several_numbers_under_sharp_and_far_evidence():
    total = Continuous(Linear({"a": 1.0, "b": 2.0, "c": {"on": 1.0}}), dist.Normal(0.0, 0.01))
    model = TSCM(
        {"a": Continuous(), "b": Continuous(), "c": Categorical(["off", "on"], [0.9, 0.1]), "y": total}
    )
    rows, joint = holes(20, a=None, b=None, c=None, y=12.0), [0.9, 0.1] * stats.norm.pdf(12, [0, 1], 5**0.5)
    assert model.log_prob(rows).mean() == pytest.approx(np.log(joint.sum()), abs=0.2)
    table, _ = model.sample_given({"y": 12.0}, 8000, draws=8000)
    on = joint[1] / joint.sum()
    assert (table["c"] == "on").mean() == pytest.approx(on, abs=0.07)
    assert (table["a"].mean(), table["a"].std()) == pytest.approx(((12 - on) / 5, 0.9), abs=0.08)


def test_atoms_and_counts_as_unknown_parents():
    spend = Atoms([0.0], [0.4, 0.6], Continuous(3.0))
    model = TSCM({"x": spend, "y": Continuous(Linear({"x": 1.0}), dist.Normal(0.0, 0.5))})
    parts = [0.4 * stats.norm.pdf(1.2, 0, 0.5), 0.6 * stats.norm.pdf(1.2, 3, 1.25**0.5)]
    rows = holes(500, x=np.nan, y=1.2)
    assert model.log_prob(rows).mean() == pytest.approx(np.log(sum(parts)), abs=0.01)
    assert (model.impute(rows)["x"] == 0).mean() == pytest.approx(parts[0] / sum(parts), abs=0.06)
    model = TSCM({"x": Discrete(noise=dist.Poisson(3.0)), "y": model["y"]})
    expected = stats.poisson.pmf(np.arange(50), 3) @ stats.norm.pdf(20.3, np.arange(50), 0.5)
    np.testing.assert_allclose(model.log_prob(holes(5, x=None, y=20.3)), np.log(expected), atol=0.1)


def test_an_exact_function_of_an_unknown_number_has_a_density():
    total = tscm.Deterministic(Linear({"a": 2.0, "b": 1.0}))
    model, rows = TSCM({"a": Continuous(), "b": Continuous(), "c": total}), holes(20, a=None, b=1.0, c=2.0)
    expected = stats.norm.logpdf(1) + stats.norm.logpdf(1, 0, 2)
    assert model.log_prob(rows).mean() == pytest.approx(expected, abs=0.06)
    filled = model.impute(rows.assign(b=[1.0] * 17 + [None] * 3))
    np.testing.assert_allclose(2 * filled["a"] + filled["b"], 2, atol=1e-4)


def test_an_effect_given_far_evidence_has_an_honest_error():
    model = TSCM(
        {
            "u": Continuous(),
            "w": Continuous(Linear({"u": 1.0}), dist.Normal(0.0, 0.1)),
            "t": Continuous(),
            "y": Continuous(lambda t, u: t * u),
        }
    )
    found = model.effect("y", {"t": 1.0}, {"t": 0.0}, given={"w": 5.0}, draws=10_000)
    assert 1e-4 < found.monte_carlo_error < 0.01
    assert found.estimate == pytest.approx(5 / 1.01, abs=4 * found.monte_carlo_error)
    assert np.isnan(
        jax.jit(lambda m: m.effect("y", {"t": 1.0}, {"t": 0.0}, given={"w": 5.0}))(model).estimate
    )


def test_ranges_and_sets_as_evidence(chain):
    table, _ = chain.sample_given({"x": (4.0, None), "count": range(20)}, 2000, draws=4000)
    assert table["x"].min() >= 4 and table["count"].max() < 20
    tails = [0.7, 0.3] * (stats.norm.cdf(1.5, [0, 2]) - stats.norm.cdf(1, [0, 2]))
    found = chain.effect("y", {"x": 1.0}, {"x": 0.0}, given={"x": pd.Interval(1, 1.5), "group": {"a", "b"}})
    assert found.estimate == pytest.approx(tails @ [1, 3] / tails.sum(), abs=4 * found.monte_carlo_error)
    for given in {"x": (2, 1)}, {"x": [1, 2]}, {"group": ("a", "b")}, {"group": {"z"}}:
        with pytest.raises(InputError, match=f"'{next(iter(given))}'"):
            chain.sample_given(given, 1)


def test_an_impossible_row_scores_nothing_and_is_not_filled():
    x = Continuous(noise=dist.Uniform(0.0, 1.0))
    model = TSCM({"x": x, "y": Continuous(Linear({"x": 1.0}), dist.Uniform(-0.1, 0.1))})
    assert model.log_prob(holes(x=None, y=3.0))[0] == -np.inf
    with pytest.raises(InputError, match="'x' given 'y' = 3"):
        model.impute(holes(x=None, y=3.0))
    with pytest.raises(InputError, match=r"Row 1 .* 'x'"):
        model.impute(holes(x=2.0, y=None))


def test_thousands_of_levels_are_summed_over():
    prior, means = np.arange(1, 3001) / (1500 * 3001), np.linspace(0, 3000, 3000)
    y = Continuous(Linear({"c": dict(enumerate(means))}))
    model = TSCM({"c": Categorical(range(3000), prior), "y": y})
    expected = np.log(prior @ stats.norm.pdf(7.3, means))
    np.testing.assert_allclose(model.log_prob(holes(3, c=None, y=7.3)), expected, atol=1e-3)


@pytest.mark.parametrize("seed", range(2))
def test_imputed_rows_are_possible(seed):
    model = tscm.random_model(columns=4, edges=4, noise="uniform", leaves="linear", seed=seed)
    table = model.sample(60, seed)
    filled = model.impute(table.mask(np.random.default_rng(seed).random(table.shape) < 0.4), seed)
    assert np.isfinite(model.log_prob(filled)).all()


@pytest.mark.parametrize("seed", range(2))
def test_jit_never_changes_a_likelihood(seed):
    rng = np.random.default_rng(seed)
    levels = [["2", "0", "1"], [1, 2, 3]][seed]
    y = Continuous(Linear({"x": rng.normal(), "c": dict(zip(levels, rng.normal(size=3), strict=True))}))
    model = TSCM({"c": Categorical(levels, rng.dirichlet([3, 3, 3])), "x": Continuous(), "y": y})
    table, score = model.sample(40, seed), jax.jit(TSCM.log_prob)
    np.testing.assert_allclose(score(model, model.encode(table)), model.log_prob(table), atol=1e-4)
    labels = {name: table[name].to_numpy(float) for name in table}
    for data in labels, labels | {"x": jnp.asarray(labels["x"])}:
        with pytest.raises(InputError, match="labels or their codes"):
            score(model, data)
    table = table.mask(rng.random(table.shape) < 0.3)
    np.testing.assert_allclose(score(model, model.encode(table)), model.log_prob(table), atol=0.03)


def test_a_latent_number_has_the_likelihood_and_gradient_of_the_closed_form():
    def ours(slope):
        y = Continuous(Linear({"z": slope}), dist.Normal(0.0, 0.05))
        return TSCM({"z": Continuous(), "y": y}, latent=["z"]).log_prob({"y": values})

    def exact(slope):
        return dist.Normal(0.0, jnp.hypot(slope, 0.05)).log_prob(values)

    values = jnp.array([-1.0, 0.1, 9.0])
    found, expected = (jax.jit(lambda s, f=f: (f(s), jax.jacrev(f)(s)))(1.5) for f in (ours, exact))
    np.testing.assert_allclose(found[0], expected[0], atol=0.01)
    np.testing.assert_allclose(found[1], expected[1], rtol=0.02, atol=0.02)


def test_predictions_use_causes_and_effects(chain):
    rows = pd.DataFrame({"group": ["a", "b", None], "x": 99.0, "y": [2.0, None, 4.0], "count": None})

    def moment(power):
        def density(x):
            return x**power * (stats.norm.pdf(x, [0, 2]) * stats.norm.pdf(4, [x, 3 * x])) @ [0.7, 0.3]

        return integrate.quad(density, -5, 8)[0]

    predicted = chain.predict(rows.drop(columns="x"), "x")
    np.testing.assert_allclose(predicted, [1, 2, moment(1) / moment(0)], atol=0.01)
    assert predicted.equals(chain.predict(rows, "x"))
    rows = rows.assign(x=1.5, y=[1.0, 5.0, None])
    joint = (
        [0.7, 0.3] * stats.norm.pdf(1.5, [0, 2]) * np.vstack([stats.norm.pdf([[1], [5]], [1.5, 4.5]), [1, 1]])
    )
    np.testing.assert_allclose(
        chain.predict_proba(rows, "group"), joint / joint.sum(1, keepdims=True), atol=1e-5
    )
    assert chain.predict(rows, "group").tolist() == ["a", "b", "b"]
    with pytest.raises(InputError, match="Use `predict`"):
        chain.predict_proba(rows, "x")


@pytest.mark.parametrize(
    "dtype",
    [
        "date32[pyarrow]",
        "timestamp[ms, tz=CET][pyarrow]",
        "duration[s][pyarrow]",
        "m8[ns]",
        "Int64",
        "float[pyarrow]",
    ],
)
def test_imputed_cells_have_the_columns_own_type(dtype):
    pytest.importorskip("pyarrow")
    days = pd.Series([1, None, 3])
    if dtype.startswith(("date", "time")):
        dates = pd.to_datetime(days, unit="D", utc=True)
        cells = dates.dt.date if dtype.startswith("date") else dates
    else:
        cells = pd.to_timedelta(days, unit="D") if dtype.startswith(("dur", "m8")) else days * 86_400
    table = pd.DataFrame({"x": cells.astype(dtype)})
    filled = TSCM({"x": (Discrete if dtype == "Int64" else Continuous)(172_800.0)}).impute(table)["x"]
    assert filled.dtype == table["x"].dtype
    assert filled[[0, 2]].equals(table["x"][[0, 2]])
    assert filled[0] < filled[1] < filled[2]
