"""What the final fit adds to a model, on tables whose rules are known."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import tscm
from tscm.data.precision import step_of

ROWS = 1000  # one length for every table, so that the kernels compile once


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(
    ("values", "step"),
    [
        ([0.1, 2.3, 17.0], 0.1),
        ([1.5, 2.0, 70.5], 0.5),
        ([2700, 3125, 6000], 25),
        (np.float32([0.07, 1.13, 20.5]), 0.01),
        ([3e-9, 1.2e-8], 3e-9),
        (np.sqrt([2, 3, 5]), 0),
        (np.float32(np.random.default_rng(0).normal(size=50)), 0),
    ],
)
def test_the_step_is_the_coarsest_that_divides_every_value(values, step):
    assert step_of(tscm.Column("x", "continuous"), np.array(values, float)) == step


def heaped(rng, rows):
    """Ages in tenths, of which a half are rounded to a multiple of 5; capped pay; and a share."""
    age = rng.gamma(9, 4, rows)
    pay = (25 * np.round((40 * age + rng.normal(0, 300, rows)) / 25)).clip(0, 2500).astype(int)
    share = special.expit((age - 36) / 8 + rng.normal(size=rows))
    age = np.where(rng.random(rows) < 0.5, 5 * np.round(age / 5), age.round(1))
    return pd.DataFrame({"age": age, "pay": pay, "share": share})


@pytest.fixture(scope="module")
def survey():
    table = heaped(np.random.default_rng(1), ROWS)
    return table, tscm.fit(table, [("age", "pay"), ("age", "share")])


def test_samples_keep_the_precision_the_heaps_and_the_range(survey):
    table, model = survey
    rows = model.sample(20_000)
    assert (rows["age"] == rows["age"].round(1)).all()
    assert (rows["age"] % 5 == 0).mean() == pytest.approx((table["age"] % 5 == 0).mean(), abs=0.03)
    assert (rows["age"] > table["age"].max() + 0.1 * np.ptp(table["age"])).mean() < 3e-4
    assert (rows["pay"] % 25 == 0).all()
    assert rows["pay"].max() == 2500
    assert (rows["pay"] == 2500).mean() == pytest.approx((table["pay"] == 2500).mean(), abs=0.015)
    assert rows["share"].between(0, 1).all()
    assert [model.column(name).precision for name in table] == [0.1, 25, 0]


def test_samples_follow_log_prob_and_later_rows_stay_finite(survey, rng):
    _, model = survey
    shares = model.sample(20_000)["age"].value_counts(normalize=True)[:30]
    terms = model.contributions({"age": shares.index, "pay": 1000, "share": 0.5})
    np.testing.assert_allclose(np.exp(terms["age"]), shares, atol=0.006)

    later = heaped(rng, ROWS)
    later.loc[:3, ["age", "pay", "share"]] = [
        [33.33, 900, 0.5],
        [150, 900, 0.5],
        [40, 2610, 0.5],
        [40, 900, 1.01],
    ]
    assert np.isfinite(model.log_prob(later)).all()


def test_a_fitted_model_is_saved_whole_and_keeps_each_rows_noise(survey, tmp_path):
    table, model = survey
    model.save(tmp_path / "model.tscm")
    pd.testing.assert_frame_equal(tscm.load(tmp_path / "model.tscm").sample(200), model.sample(200))
    older = model.counterfactual(table, {"age": tscm.Shift(10.0)})
    assert (older["pay"] % 25 == 0).all()
    assert (older["pay"] - table["pay"]).median() == pytest.approx(400, abs=60)


def test_an_intervention_carries_a_rounded_effect_beyond_what_was_seen(rng):
    x = rng.normal(size=ROWS)
    model = tscm.fit({"x": x, "y": (20 + 2 * x + rng.laplace(size=ROWS)).round(1)}, [("x", "y")])
    assert model.do({"x": 20.0}).sample(2000)["y"].mean() == pytest.approx(60, abs=2)


def test_a_repeated_value_keeps_the_digits_that_arithmetic_gave_it(rng):
    miles = 1.15078 * rng.binomial(30, 0.4, ROWS)
    assert (miles != miles.round(5)).any()
    tenths = np.append([0.1 + 0.2] * 2, rng.integers(0, 20, ROWS - 2) / 10)
    model = tscm.fit({"wind": miles, "rain": tenths}, [])
    rows = model.sample(2000)
    assert rows["wind"].isin(miles).mean() > 0.99
    assert (rows["rain"] == 0.3).any() and (rows["rain"] != 0.1 + 0.2).all()
    on, off = model.log_prob({"wind": [miles[0], miles[0] + 0.3], "rain": [0.3, 0.3]})
    assert on - off == pytest.approx(16, abs=0.2)


def test_stated_bounds_hold_and_are_checked(rng):
    table = {"x": rng.uniform(10, 20, ROWS)}
    model = tscm.fit(table, [], types={"x": tscm.Column("x", "continuous", bounds=(10, 20))})
    assert model.sample(20_000)["x"].between(10, 20).all()
    assert model.log_prob({"x": [15.0, 20.1]}).tolist() == pytest.approx([-np.log(10), -np.inf], abs=0.2)
    with pytest.raises(tscm.InputError, match="beyond its stated bound of 19"):
        tscm.fit(table, [], types={"x": tscm.Column("x", "continuous", bounds=(None, 19))})


def test_an_end_is_linked_to_its_start_and_follows_it_by_1_to_14_days(rng):
    start = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 730, ROWS), "D")
    table = pd.DataFrame({"start": start, "end": start + pd.to_timedelta(rng.integers(1, 15, ROWS), "D")})
    found = tscm.discover(table)
    rows = found.model.sample(20_000)
    assert len(found.edges) == 1
    assert set((rows["end"] - rows["start"]) / pd.Timedelta(days=1)) == set(range(1, 15))


def test_an_order_holds_although_the_fit_would_seldom_break_it(rng):
    age = rng.uniform(10, 90, ROWS).round()
    years = (age * rng.beta(4, 4, ROWS)).round()
    rows = tscm.fit({"age": age, "years": years}, [("age", "years")]).sample(40_000)
    assert (rows["years"] <= rows["age"]).all()


def test_an_order_by_coincidence_changes_no_effect(rng):
    a, b = rng.uniform(20, 80, (2, ROWS))
    c = b + rng.normal(0, 2, ROWS)
    table = pd.DataFrame({"a": a, "b": b, "c": c, "y": a + b - c + 14 + rng.normal(0, 3, ROWS)}).round(1)
    assert (table["y"] > table["a"]).all()
    model = tscm.fit(table, [("b", "c"), ("a", "y"), ("b", "y"), ("c", "y")])
    assert model.do({"c": 70.0}).sample(4000)["y"].mean() == pytest.approx(44, abs=3)


def test_orders_that_leave_no_room_give_way_to_the_grid_and_the_bounds(rng):
    least = rng.uniform(0, 20, ROWS).round(1)
    middle, most = (least + rng.gamma(2, 1, (2, ROWS)).cumsum(axis=0)).round(1)
    model = tscm.fit(
        {"least": least, "middle": middle, "most": most}, [("least", "middle"), ("most", "middle")]
    )
    rows = model.sample(3000)
    has_room = rows["least"] <= rows["most"]
    assert 0.5 < has_room.mean() < 0.9
    assert rows["middle"].between(rows["least"], rows["most"])[has_room].all()
    assert (rows["middle"] == rows["middle"].round(1).abs()).all()
    crossed = model.contributions({"least": [9.0] * 500, "most": [8.0] * 500, "middle": np.arange(500) / 10})
    assert np.exp(crossed["middle"]).sum() == pytest.approx(1, abs=0.01)


def test_identities_hold_in_samples(rng):
    table = pd.DataFrame(
        {"price": rng.uniform(1, 30, ROWS).round(2), "weight": rng.uniform(1, 5, ROWS).round(1)}
    )
    table["cost"] = (table["price"] * table["weight"]).round(2)
    table["total"] = table["cost"] + 2 * table["price"]
    edges = [("price", "cost"), ("weight", "cost"), ("cost", "total"), ("price", "total")]
    model = tscm.fit(table, edges)
    rows = model.sample(5000)
    np.testing.assert_allclose(rows["total"], rows["cost"] + 2 * rows["price"], atol=1e-9)
    np.testing.assert_allclose(rows["cost"], rows["price"] * rows["weight"], atol=0.0051)
    assert np.isfinite(model.log_prob(table)).all()


def test_exclusions_hold_in_samples(rng):
    result, city = rng.normal(0, 1000, ROWS).round() * (rng.random(ROWS) < 0.6), rng.integers(0, 40, ROWS)
    table = pd.DataFrame({"gain": result.clip(0), "loss": (-result).clip(0), "city": city, "land": city % 7})
    types = {"city": "categorical", "land": "categorical"}
    rows = tscm.fit(table, [("gain", "loss"), ("city", "land")], types).sample(20_000)
    assert not ((rows["gain"] > 0) & (rows["loss"] > 0)).any()
    assert (rows["land"] == rows["city"] % 7).all()


def test_counts_and_ordered_scales_are_fitted_nearly_as_well_as_by_their_true_laws(rng):
    x, cuts = rng.normal(size=2 * ROWS), np.array([-np.inf, -3, -1, -0.5, 1, 2, 3.5, np.inf])
    count, rank = (
        rng.poisson(np.exp(1.5 + 0.7 * x)),
        np.searchsorted(cuts, 1.5 * x + rng.logistic(size=len(x))),
    )
    levels = list("gfedcba")
    table = pd.DataFrame({"x": x, "count": count, "grade": pd.Categorical.from_codes(rank - 1, levels, True)})
    model = tscm.fit(table[:ROWS], [("x", "count"), ("x", "grade")])
    true = {
        "count": stats.poisson.logpmf(count, np.exp(1.5 + 0.7 * x)),
        "grade": np.log(special.expit(cuts[rank] - 1.5 * x) - special.expit(cuts[rank - 1] - 1.5 * x)),
    }
    terms = model.contributions(table[ROWS:])
    for name, scores in true.items():
        assert scores[ROWS:].mean() - terms[name].mean() < 0.03
    assert model["grade"].mean.weights["x"] == pytest.approx(1.5, abs=0.2)
    assert model.sample(100)["grade"].dtype == table["grade"].dtype


def test_noise_changes_its_shape_with_a_parent_and_groups_keep_their_means(rng):
    arm = rng.random(ROWS) < 0.5
    skewed = np.where(arm, 1, -1) * (rng.exponential(size=ROWS) - 1)
    earned = np.where(arm, rng.gamma(0.7, 9000, ROWS), rng.gamma(3, 1500, ROWS))
    table = pd.DataFrame({"arm": arm, "skewed": skewed, "earned": earned})
    rows = tscm.fit(table, [("arm", "skewed"), ("arm", "earned")]).sample(40_000)
    skews = rows.groupby("arm")["skewed"].skew()
    assert skews[False] < -1 < 1 < skews[True]
    real = table.groupby("arm")["earned"]
    assert (abs(rows.groupby("arm")["earned"].mean() - real.mean()) < 0.8 * real.sem()).all()


def test_the_whole_table_comes_back(rng, tmp_path):
    celsius, smokes = rng.normal(15, 5, ROWS).round(1), rng.integers(0, 2, ROWS)
    table = pd.DataFrame(
        {
            "site": "north",
            "celsius": celsius,
            "smokes": smokes.astype("int8"),
            "fahrenheit": (1.8 * celsius + 32).round(2),
            "answer": np.array(["no", "yes"])[smokes],
            "packs": pd.array(np.where(smokes, rng.poisson(20, ROWS), None), "Int64"),
            "happy": rng.random(ROWS) < 0.3,
        }
    )
    tscm.fit(table, []).save(tmp_path / "model.tscm")
    model = tscm.load(tmp_path / "model.tscm")
    rows = model.sample(2000, missing=True)
    pd.testing.assert_series_equal(rows.dtypes, table.dtypes)
    np.testing.assert_allclose(rows["fahrenheit"], 1.8 * rows["celsius"] + 32, atol=1e-9)
    assert ((rows["answer"] == "yes") == (rows["smokes"] == 1)).all()
    assert (rows["packs"].isna() == (rows["smokes"] == 0)).all()
    assert (rows["site"] == "north").all()
    assert model.sample(100).notna().all(axis=None)
