import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import stats

import tscm
from tscm import TSCM, Atoms, Categorical, Continuous, Discrete, Linear, Split
from tscm.data.preparing import prepare

MODEL = TSCM(
    {
        "x": Continuous(),
        "y": Continuous(Linear({"x": 2.0})),
        "kind": Categorical(["a", "b", "c"], Split("x", 0.0, [0.7, 0.29, 0.01], [0.2, 0.3, 0.5])),
        "count": Discrete(noise=dist.Poisson(2.0)),
        "spent": Atoms([0.0], [0.3, 0.7], Continuous(lambda x: 5 + jnp.sin(x))),
    }
)


def table(seed=0, rows=1000):
    return MODEL.sample(rows, seed)


def flagged(frame, **options):
    return {problem.names for problem in tscm.check_model(MODEL, frame, **options).problems}


def test_a_right_model_seldom_raises_an_alarm():
    checks = [tscm.check_model(MODEL, table(seed, 400), seed=seed, tests_only=True) for seed in range(20)]
    assert sum(not check.passed for check in checks) <= 1
    coverage = pd.concat([check.variables["coverage"] for check in checks], axis=1).mean(axis=1)
    np.testing.assert_allclose(coverage.drop("kind"), 0.9, atol=0.012)


def test_fit_matches_closed_forms():
    frame = table(rows=1000)
    y = tscm.check_model(MODEL, frame).variables.loc["y"]
    exact = stats.norm.logpdf(frame["y"], 2 * frame["x"]).mean()
    assert y["log_likelihood"] == pytest.approx(exact, abs=1e-4)
    assert y["held_out"] == pytest.approx(exact, abs=0.02)
    assert y["gain"] == pytest.approx(np.log(5) / 2, abs=0.08)


def test_a_hidden_cause_is_pointed_out():
    frame = table()
    hidden = stats.norm.ppf(stats.poisson.cdf(frame["count"] - 0.5, 2.0).clip(0.05, 0.99))
    frame["y"] = 2 * frame["x"] + 0.95 * (frame["y"] - 2 * frame["x"]) + 0.3 * (hidden - hidden.mean())
    check = tscm.check_model(MODEL, frame)
    assert [problem.names for problem in check.problems] == [("y", "count")]
    assert check.pairs.iloc[0].tolist()[:2] == ["y", "count"] and "hidden cause" in repr(check)


def test_noise_of_the_wrong_size_fails_calibration_alone():
    frame = table()
    frame["y"] = 2 * frame["x"] + 1.5 * (frame["y"] - 2 * frame["x"])
    y = tscm.check_model(MODEL, frame).variables.loc["y"]
    assert y["calibration"] < 1e-6 and y["independence"] > 0.01
    assert y["coverage"] == pytest.approx(2 * stats.norm.cdf(1.645 / 1.5) - 1, abs=0.04)


def test_noise_that_follows_a_parent_fails_independence():
    frame = table()
    frame["y"] = 2 * frame["x"] + np.where(frame["x"] > 0, 1.25, 0.65) * (frame["y"] - 2 * frame["x"])
    assert tscm.check_model(MODEL, frame).variables.loc["y", "independence"] < 1e-6


def test_a_category_that_is_right_only_overall_fails_within_regions():
    frame = table()
    frame["kind"] = np.random.default_rng(0).permutation(frame["kind"])
    kind = tscm.check_model(MODEL, frame).variables.loc["kind"]
    assert kind["calibration"] > 0.01 and kind["independence"] < 1e-6


def test_rounding_missing_cells_and_experiments_raise_no_alarm():
    frame, mask = table(), np.arange(1000) < 300
    frame["y"] = np.where(mask, 9.0, frame["y"].round())
    frame.loc[::5, "x"], frame["count"] = np.nan, np.nan
    check = tscm.check_model(MODEL, frame, interventions={"y": mask})
    assert check.passed and check.variables["rows"].tolist() == [800, 560, 800, 0, 800]
    assert ("y",) in flagged(frame)


def test_an_impossible_value_is_reported():
    frame = table()
    frame.loc[0, "count"] = -1
    assert flagged(frame) == {("count",)}


def test_a_prepared_table_gives_the_same_figures():
    frame = table()[["kind", "y", "x", "spent", "count"]]
    checks = [tscm.check_model(MODEL, data).variables for data in (frame, prepare(frame))]
    pd.testing.assert_frame_equal(*checks)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"model": "x"}, "Expected a model"), ({"alpha": 2}, "alpha"), ({"seed": -1}, "seed")],
)
def test_bad_settings(change, message):
    with pytest.raises(tscm.InputError, match=message):
        tscm.check_model(**{"model": MODEL, "table": table()} | change)


def test_bad_tables():
    with pytest.raises(tscm.InputError, match="too few"):
        tscm.check_model(MODEL, table(rows=3))
    with pytest.raises(tscm.InputError, match="no column 'y'"):
        tscm.check_model(MODEL, table().drop(columns="y"))
