"""What a fitted model draws, beside the table that it was fitted to."""

import itertools

import numpy as np
import pandas as pd
import pytest

import tscm


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_sizes_that_grow_together_are_sampled_near_their_range(rng):
    size = rng.beta(3, 2, 1000)
    table = pd.DataFrame({k: size ** (1 + k % 3) * np.exp(0.04 * rng.standard_t(3, 1000)) for k in range(6)})
    rows = tscm.fit(table, list(itertools.combinations(range(6), 2))).sample(50_000)
    assert (rows.abs().max() < 10 * table.max()).all()
    np.testing.assert_allclose(rows.std(), table.std(), rtol=0.1)


def test_only_a_column_that_shuns_negative_values_is_folded(rng):
    noise = rng.normal(size=500)
    dose = np.abs(rng.normal(size=500))
    table = pd.DataFrame({"far": noise - noise.min(), "dose": dose, "spent": np.roll(dose, 1) * (noise > 0)})
    model = tscm.fit(table, [])
    assert (model.sample(20_000).min() >= 0).tolist() == [False, True, True]
    assert np.isfinite(model.log_prob(table)).all()


@pytest.mark.parametrize("as_text", [False, True])
def test_dates_come_back_as_dates(rng, as_text):
    days = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 365, 300), "D"))
    model = tscm.fit({"day": days.astype(str) if as_text else days}, [])
    drawn = model.sample(1000)["day"]
    assert (drawn == drawn.dt.normalize()).all()
    assert abs(drawn.mean() - days.mean()) < pd.Timedelta(days=15)


def test_a_trial_that_assigns_every_row_has_a_model_and_a_report(rng, tmp_path):
    drug = rng.random(400) < 0.3
    table = pd.DataFrame({"drug": drug, "pain": rng.normal(size=400) - 2 * drug})
    found = tscm.discover(table, interventions={"drug": np.ones(400, bool)})
    assert found.model.effect("pain", {"drug": True}, {"drug": False}).estimate == pytest.approx(-2, abs=0.3)
    tscm.write_report(found, tmp_path / "report.html")
    assert "drug → pain" in (tmp_path / "report.html").read_text("utf-8")
