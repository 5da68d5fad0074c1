import numpy as np
import pandas as pd
import pytest
from scipy import stats

import tscm
from tscm import TSCM, Continuous, Folded, Linear, Shift, Warped
from tscm.data.cells import Cells
from tscm.data.columns import Column

DAY, START = 86_400.0, pd.Timestamp("2024-01-01")
DATED = TSCM(
    {"day": Continuous(scale=30 * DAY), "y": Continuous(Linear({"day": 1 / DAY}))},
    columns=[Column("day", "continuous", offset=START.timestamp(), date_step=DAY)],
)


@pytest.mark.parametrize(
    ("cell", "step"),
    [("2024-01-02", DAY), (START + pd.Timedelta("1h"), 1), (START + pd.Timedelta("1ms"), 1e-6), (3, 0)],
)
def test_the_step_of_dates(cell, step):
    assert Cells(pd.Series([cell, None])).date_step == step


def test_dates_are_sampled_as_dates_and_read_back(tmp_path):
    rows = DATED.sample(2000)
    assert (rows["day"] == rows["day"].dt.normalize()).all()
    assert ((rows["day"] - START).dt.days - rows["y"]).std() < 1.2
    tscm.write_table(rows, tmp_path / "rows.csv")
    np.testing.assert_allclose(DATED.log_prob(tscm.read_table(tmp_path / "rows.csv")), DATED.log_prob(rows))
    noon = DATED.do({"day": "2024-03-01 12:00"}).sample(3)
    assert (noon["day"] == pd.Timestamp("2024-03-01 12:00")).all()


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
def test_queries_keep_dates(zone):
    rows = DATED.sample(50)
    rows["day"] = rows["day"].dt.tz_localize("UTC").dt.tz_convert(zone)
    later = DATED.counterfactual(rows, {"day": Shift(7 * DAY)})
    assert (later["day"] - rows["day"] == pd.Timedelta(days=7)).all()
    filled = DATED.impute(rows.assign(day=rows["day"].where(rows.index > 4)))
    assert (filled["day"] - rows["day"]).abs().max() < pd.Timedelta(days=6)


def test_a_folded_normal():
    model = TSCM({"x": Folded(Continuous(0.7))})
    points = np.array([-1.0, 0.0, 0.4, 3.0])
    np.testing.assert_allclose(model.log_prob({"x": points}), stats.foldnorm.logpdf(points, 0.7), atol=1e-5)
    assert stats.kstest(model.sample(5000)["x"], stats.foldnorm(0.7).cdf).pvalue > 0.01


def test_counterfactuals_of_a_folded_warp_follow_the_intervened_law():
    model = TSCM({"x": Continuous(), "y": Folded(Warped(Continuous(Linear({"x": 1.0})), 0.5, 2.0))})
    rows = model.sample(5000)
    imagined = model.counterfactual(rows, {"x": 1.0})["y"]
    assert stats.ks_2samp(imagined, model.do({"x": 1.0}).sample(5000, seed=1)["y"]).pvalue > 0.01
    np.testing.assert_allclose(model.counterfactual(rows, {"y": Shift(2)})["y"], rows["y"] + 2, rtol=1e-4)


@pytest.mark.parametrize("mean", [0.5, 4.0, 13.0])
def test_a_warped_count_has_the_mass_of_its_interval_and_is_saved(mean, tmp_path):
    TSCM({"n": Warped(Continuous(mean, scale=0.7), 0.0, 2.0, bounds=(0, None))}).save(tmp_path / "model")
    model = tscm.load(tmp_path / "model")
    table = model.sample(500)
    low, high = (stats.norm.cdf(np.arcsinh((table["n"] + side) / 2), mean, 0.7) for side in (-0.5, 0.5))
    assert model.types == {"n": "discrete"}
    np.testing.assert_allclose(model.log_prob(table), np.log(high - low * (table["n"] > 0)), atol=2e-3)
