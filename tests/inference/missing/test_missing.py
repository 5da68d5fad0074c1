"""Whether a cell is present must never pass for its value."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import tscm
from tscm.data.preparing import prepare
from tscm.inference.missing.patterns import drivers
from tscm.inference.missing.skips import skips_in
from tscm.inference.scoring.moments import Moments

ROWS = 1000


def survey(seed=0, step=2.0):
    """Only smokers are asked how many packs, and both raise a cough."""
    rng = np.random.default_rng(seed)
    smokes = rng.random(ROWS) < 0.3
    packs = np.where(smokes, rng.gamma(4, 0.5, ROWS), np.nan)
    cough = np.where(smokes, step + packs, 0) + rng.normal(size=ROWS)
    return pd.DataFrame({"smoker": np.where(smokes, "yes", "no"), "packs": packs, "cough": cough})


def slope(model):
    return model.effect("y", {"x": 0.5}, {"x": -0.5}).estimate


def hidden_by_its_effect(seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=ROWS)
    y = x + rng.normal(size=ROWS)
    return pd.DataFrame({"x": np.where(rng.random(ROWS) < expit(2 * y), np.nan, x), "y": y})


@pytest.mark.parametrize(("seed", "step"), [(0, 2.0), (1, 0.0), (2, 0.0)])
def test_a_skipped_question_is_no_cause_of_the_one_that_skips_it(seed, step):
    table = survey(seed, step)
    found = tscm.discover(table)
    assert set(found.graph.edges) == {("smoker", "cough"), ("packs", "cough")}
    drawn = found.model.sample(20_000)
    assert (drawn.smoker == "yes").mean() == pytest.approx((table.smoker == "yes").mean(), abs=0.02)
    means = [frame.groupby("smoker", observed=True).cough.mean().to_numpy() for frame in (drawn, table)]
    np.testing.assert_allclose(*means, atol=0.15)


def test_only_the_holes_of_an_empty_level_count_as_skipped():
    table = survey()
    table.loc[table.index[table.smoker == "yes"][:30], "packs"] = np.nan
    skip = skips_in(prepare(table))[0]
    assert (skip.column, skip.filter) == (1, 0) and (skip.rows == (table.smoker == "no")).all()
    assert not skips_in(prepare(hidden_by_its_effect()))


def test_a_question_that_children_skip_keeps_the_distribution_of_the_adults():
    rng = np.random.default_rng(0)
    age = rng.integers(5, 80, ROWS)
    income = np.where(age >= 18, rng.normal(30, 5, ROWS), np.nan)
    table = pd.DataFrame(
        {"age": age, "income": income, "spend": np.nan_to_num(income) / 2 + rng.normal(size=ROWS)}
    )
    drawn = tscm.fit(table, [("age", "spend"), ("income", "spend")]).sample(20_000)
    np.testing.assert_allclose(drawn.agg(["mean", "std"]), table.agg(["mean", "std"]), rtol=0.05)


def test_a_site_that_never_recorded_a_cause_changes_neither_the_graph_nor_the_effect():
    rng = np.random.default_rng(0)
    x, site = rng.normal(size=ROWS), rng.choice(list("ABC"), ROWS)
    table = pd.DataFrame(
        {"x": np.where(site == "C", np.nan, x), "y": x + rng.normal(size=ROWS), "site": site}
    )
    assert tscm.discover(table).graph.degree("site") == 0
    assert slope(tscm.fit(table, [("x", "y")])) == pytest.approx(1, abs=0.12)


def test_holes_that_follow_a_column_outside_the_graph_do_not_bias_a_fit():
    rng = np.random.default_rng(0)
    x, first, second = rng.normal(size=(3, ROWS))
    proxy = x + first + 0.5 * second
    y = np.where(rng.random(ROWS) < expit(2 * proxy), np.nan, x + first)
    assert slope(tscm.fit({"x": x, "y": y, "proxy": proxy}, [("x", "y")])) == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize("seed", range(3))
def test_holes_that_follow_another_column_make_no_edge(seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"sex": rng.choice(["f", "m"], ROWS), "income": rng.normal(size=ROWS)})
    table["age"], table["rent"] = rng.normal(size=(2, ROWS))
    table.loc[rng.random(ROWS) < np.where(table.sex == "f", 0.5, 0.1), "income"] = np.nan
    table.loc[rng.random(ROWS) < expit(3 * table.age - 1), "rent"] = np.nan
    assert drivers(Moments(prepare(table))) == {1: {0}, 3: {2}}
    assert not tscm.discover(table).graph.edges


def test_a_fit_is_unbiased_when_a_cause_is_missing_for_large_effects():
    table = hidden_by_its_effect()
    model = tscm.fit(table, [("x", "y")])
    drawn = model.sample(20_000)
    assert drawn.y.mean() == pytest.approx(table.y.mean(), abs=0.07)
    assert drawn.x.mean() == pytest.approx(0, abs=0.15)
    assert slope(model) == pytest.approx(1, abs=0.15)


def test_a_check_fails_the_model_of_the_complete_rows_and_passes_the_true_one():
    table = hidden_by_its_effect(1)
    truth = tscm.TSCM({"x": tscm.Continuous(), "y": tscm.Continuous(tscm.Linear({"x": 1.0}))})
    assert tscm.check_model(truth, table).passed
    assert not tscm.check_model(tscm.fit(table.dropna(), [("x", "y")]), table).passed


def test_a_check_fails_a_model_in_which_everyone_smokes():
    smoker = tscm.Categorical(("no", "yes"), tscm.Softmax(tscm.Linear({"packs": [0.0, 0.01]}, [0.0, 6.0])))
    model = tscm.TSCM({"packs": tscm.Continuous(2.0), "smoker": smoker})
    assert ("smoker",) in [problem.names for problem in tscm.check_model(model, survey()).problems]
