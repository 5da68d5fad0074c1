"""Series and subjects are noticed, and tables that were only sorted are not."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from tscm.data.preparing import prepare
from tscm.data.series.detection import find_series
from tscm.data.series.subjects import find_subjects


def series_in(frame):
    return find_series(prepare(frame), np.arange(len(frame)))


def subjects_in(frame):
    table = prepare(frame)
    return find_subjects(table, {name: frame[name] for name in table.set_aside})


def ordinary(rows=1000):
    rng = np.random.default_rng(1)
    x, age, group = rng.normal(size=rows), rng.integers(20, 80, rows), rng.integers(0, 5, rows)
    y = x + age / 10 + group + rng.normal(0, 0.3, rows)
    columns = {"x": x, "age": age, "group": np.array(list("cadbe"))[group], "y": y, "square": x**2}
    return pd.DataFrame(columns | {"wave": np.sin(3 * x), "z": np.tanh(y - 7) + rng.normal(0, 0.1, rows)})


@pytest.mark.parametrize("memory", [0.8, 1.0])
def test_series_are_noticed(memory):
    values = lfilter([1], [1, -memory], np.random.default_rng(0).normal(size=(300, 3)), axis=0)
    frame = pd.DataFrame(values, columns=list("abc")).assign(noise=np.random.default_rng(1).normal(size=300))
    assert series_in(frame).columns == list("abc")
    assert series_in(frame.assign(year=np.arange(300) / 12)).keys == ["year"]
    assert series_in(frame.sample(frac=1, random_state=0)) is None


@pytest.mark.parametrize("keys", [["x"], ["y"], ["age"], ["group"], ["group", "x"], ["age", "group", "y"]])
@pytest.mark.parametrize("ascending", [True, False])
def test_a_sorted_table_is_no_series(keys, ascending):
    assert series_in(ordinary().sort_values(keys, ascending=ascending)) is None


@pytest.mark.parametrize("keys", [["group", "x"], ["group", "y"], ["age", "x"], ["group", "age", "y"]])
@pytest.mark.parametrize("ascending", [True, False])
def test_nor_is_one_that_has_lost_its_first_key(keys, ascending):
    assert series_in(ordinary().sort_values(keys, ascending=ascending).drop(columns=keys[0])) is None


def test_columns_that_start_again_hide_no_series():
    rng = np.random.default_rng(0)
    stocks = pd.DataFrame(rng.exponential(size=(500, 2)).cumsum(axis=0) % [40, 55])
    assert series_in(stocks).columns == [0, 1]
    walks = pd.DataFrame(rng.normal(size=(500, 2)).cumsum(axis=0))
    assert {0, 1} <= set(series_in(walks.assign(hour=np.arange(500) // 2 % 24)).columns)


@pytest.mark.parametrize("seed", range(3))
def test_walks_under_heavy_noise_are_noticed_and_stacked_levels_are_not(seed):
    rng = np.random.default_rng(seed)
    noise = rng.normal(0, 5, (2000, 4))
    assert series_in(pd.DataFrame(rng.normal(size=(2000, 4)).cumsum(axis=0) + noise)).columns == [0, 1, 2, 3]
    assert series_in(pd.DataFrame(rng.normal(0, 5, (8, 4)).repeat(250, axis=0) + noise)) is None


def test_running_totals_are_series_and_functions_of_a_sort_key_are_not():
    rng = np.random.default_rng(0)
    totals = pd.DataFrame(rng.exponential(size=(200, 3)).cumsum(axis=0), columns=list("abc"))
    assert series_in(totals).columns == list("abc")
    assert series_in(totals.assign(day=pd.date_range("2024-01-01", periods=200))).columns == list("abc")
    x = np.sort(rng.exponential(size=200))
    assert series_in(pd.DataFrame({"x": x, "log": np.log(x), "cube": x**3})) is None


def test_nor_are_stacked_files_or_copied_rows():
    frame = ordinary()
    assert series_in(frame.sort_values("group").drop(columns="group")) is None
    copied = frame.loc[frame.index.repeat(5)]
    assert series_in(copied) is None
    assert subjects_in(copied) is None


@pytest.mark.parametrize("spell", [lambda k: k, lambda k: 100_000 + 37 * k, lambda k: f"P{k}"])
@pytest.mark.parametrize("visits", [2, 10])
def test_subjects_are_noticed_in_any_order(spell, visits):
    rng, patient = np.random.default_rng(0), np.arange(600) // visits
    frame = pd.DataFrame(rng.normal(0, 2, (300, 3))[patient] + rng.normal(size=(600, 3)))
    frame["patient"] = list(map(spell, patient.tolist()))
    found = subjects_in(frame.sample(frac=1, random_state=0))
    assert (found.name, found.is_identifier, found.units.max() + 1) == ("patient", True, 600 // visits)


def test_a_few_subjects_with_unequal_visits_are_noticed():
    rng = np.random.default_rng(0)
    patient = np.arange(12).repeat(rng.integers(15, 60, 12))
    frame = pd.DataFrame(rng.normal(0, 1.5, (12, 3))[patient] + rng.normal(size=(len(patient), 3)))
    found = subjects_in(frame.assign(patient=patient))
    assert (found.name, found.is_identifier) == ("patient", False)


def test_tables_of_categories_alone_are_tested_too():
    rng, patient = np.random.default_rng(0), np.arange(1000) // 10
    sticky = (rng.random((1000, 2)) < 0.05).cumsum(axis=0) % 2
    assert series_in(pd.DataFrame(sticky)).columns == [0, 1]
    answers = pd.DataFrame(rng.normal(0, 2, (100, 2))[patient] + rng.normal(size=(1000, 2)) > 0)
    assert subjects_in(answers.assign(patient=patient)).name == "patient"
    assert series_in(pd.DataFrame(rng.integers(0, 9, (60, 4)).repeat(12, axis=0))) is None


def test_a_number_that_names_units_and_also_measures_them_stays_a_cause():
    rng, route = np.random.default_rng(0), np.arange(1000) % 100
    miles = rng.choice(np.arange(100, 3000), 100, replace=False)[route]
    frame = pd.DataFrame(rng.normal(0, 2, (100, 2))[route] + rng.normal(size=(1000, 2))).assign(miles=miles)
    assert subjects_in(frame.assign(site=miles > 1500)).is_identifier
    found = subjects_in(frame.assign(minutes=miles / 8 + rng.normal(0, 10, 1000)))
    assert (found.name, found.is_identifier) == ("miles", False)


def test_a_whole_number_with_smooth_effects_is_no_subject():
    assert subjects_in(ordinary()) is None


def test_a_column_that_sets_two_of_many_others_names_no_subjects():
    rng = np.random.default_rng(0)
    code, frame = rng.integers(0, 60, 400), pd.DataFrame(rng.normal(size=(400, 150)))
    frame[[0, 1]] += rng.normal(0, 2, (60, 2))[code]
    assert subjects_in(frame.assign(code=code)) is None
    frame[list(range(2, 30))] += rng.normal(0, 2, (60, 28))[code]
    assert subjects_in(frame.assign(code=code)).name == "code"


def test_a_wide_table_of_independent_columns_has_no_subjects_until_it_is_given_some():
    rng, patient = np.random.default_rng(0), np.arange(200) // 10
    groups = pd.DataFrame(rng.integers(0, 8, (200, 200))).add_prefix("group ")
    frame = groups.join(pd.DataFrame(rng.normal(size=(200, 200))))
    assert subjects_in(frame) is None
    frame[[0, 1]] += rng.normal(0, 2, (20, 2))[patient]
    assert subjects_in(frame.assign(patient=patient)).name == "patient"
