"""Times become steps as a calendar says, and seasons are found at their periods."""

import numpy as np
import pandas as pd
import pytest

import tscm
from tscm.data.series.clock import timeline
from tscm.data.series.seasons import periods

CALENDARS = {
    "whole numbers": pd.Index(range(2000, 2500, 5)),
    "tenths": pd.Index(np.arange(100) / 10),
    "days": pd.date_range("2024-02-01", periods=100),
    "hours": pd.date_range("2024-02-01", periods=100, freq="h"),
    "workdays": pd.bdate_range("2024-02-01", periods=100),
    "month ends": pd.date_range("2023-01-31", periods=100, freq="ME"),
    "quarters": pd.date_range("2000-01-01", periods=100, freq="QS"),
    "years": pd.date_range("1900-01-01", periods=100, freq="YS"),
}


@pytest.mark.parametrize("times", CALENDARS.values(), ids=CALENDARS)
def test_a_calendar_has_one_step_a_row_and_a_gap_ends_a_run(times):
    frame = pd.DataFrame({"t": times.delete(40)[::-1]})
    line = timeline(frame, "t", None)
    assert line.order.tolist() == list(range(98, -1, -1))
    assert line.depth.tolist() == [*range(40), *range(59)]
    np.testing.assert_allclose(line.ticks, np.delete(np.arange(100), 40), atol=1e-6)
    np.testing.assert_allclose(
        line.clock.times(np.arange(100)).astype(float), times.to_numpy().astype(float), atol=1e-6
    )


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2024-03-01", periods=60, tz="Europe/Paris"),
        pd.period_range("2020-01", periods=60, freq="M"),
        pd.period_range("2020-01", periods=60, freq="M").astype(str),
        pd.Categorical.from_codes(range(60), [f"visit {k}" for k in range(60)], ordered=True),
    ],
)
def test_other_spellings_of_time(times):
    assert timeline(pd.DataFrame({"t": times}), "t", None).depth.tolist() == list(range(60))


def test_no_run_crosses_a_unit():
    line = timeline(pd.DataFrame({"t": [1, 4, 2, 5, 3]}), "t", np.array([0, 1, 0, 1, 0]))
    assert line.depth.tolist() == [0, 1, 2, 0, 1]


def test_irregular_times_follow_one_another_but_for_long_gaps():
    intervals = np.random.default_rng(0).uniform(10, 60, 99)
    intervals[49] = 1000
    line = timeline(pd.DataFrame({"t": np.append(0, intervals.cumsum())}), "t", None)
    assert not line.clock.regular
    assert line.depth.tolist() == [*range(50), *range(50)]


@pytest.mark.parametrize(
    ("times", "words"),
    [([1, 2, 1, 2], "unit='shop'"), ([1, 2, None, 3], "row 3"), (list("wxyz"), "not a time")],
)
def test_bad_times_are_named(times, words):
    with pytest.raises(tscm.InputError, match=words):
        timeline(pd.DataFrame({"t": times, "shop": list("aabb")}), "t", None)


def test_seasons_are_found_beside_a_random_walk_and_only_there():
    rng, t = np.random.default_rng(0), np.arange(720.0)
    walks = rng.normal(size=(3, 720)).cumsum(axis=1)
    assert periods(walks, t) == []
    assert periods(walks + rng.normal(0, 2, (3, 12))[:, np.arange(720) % 12], t) == [12]
    assert periods(walks + 4 * np.sin(2 * np.pi * t / 10.3), t) == [pytest.approx(10.3, abs=0.02)]


@pytest.mark.parametrize(("days", "words"), [(1, "1 day"), (21, "21 days")])
def test_a_step_is_said_in_words(days, words):
    frame = pd.DataFrame({"t": pd.date_range("2024-02-01", periods=9, freq=f"{days}D")})
    assert timeline(frame, "t", None).clock.interval() == words
