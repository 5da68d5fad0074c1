"""The report's sizes, groups and rules, on predictions whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tscm import TSCM, Categorical, Column, Continuous, Split
from tscm.app.drawing import sentences
from tscm.app.drawing.groups import groups_of
from tscm.app.drawing.predictions import Predictions, filled_in, predictions
from tscm.app.drawing.responses import response
from tscm.app.drawing.sizes import size
from tscm.app.drawing.summaries import summary
from tscm.app.drawing.wording import DAY, distinct_labels
from tscm.inference.diagnostics.predictive import table_for

X, Z, Y = (Column(name, "continuous") for name in "xzy")
ARM = Column("arm", "categorical", ("a", "b"))
STORE = Column("store", "categorical", tuple(f"s{code}" for code in range(60)))


def known(parents, mean, rng, weights=None, units=None, noise=0.0):
    """A number with unit normal noise, under its true model."""
    rows = len(mean)
    observed, draws = mean + noise + rng.normal(size=rows), mean[:, None] + rng.normal(size=(rows, 128))
    weights, units = (
        np.ones(rows) if weights is None else weights,
        np.arange(rows) if units is None else units,
    )
    return Predictions(Y, [], parents, observed[:, None], draws.mean(1, keepdims=True), draws, weights, units)


@pytest.mark.parametrize("kind", ["confounded", "weighted", "clustered"])
def test_intervals_cover_a_slope(kind):
    covered = 0
    for seed in range(60):
        rng, units = np.random.default_rng(seed), np.arange(300) // 10
        z, x, shared = rng.normal(size=(3, 300))
        x = x[units] if kind == "clustered" else x + z**2
        more = {"weighted": {"weights": rng.exponential(size=300)}, "clustered": {"units": units}}.get(
            kind, {}
        )
        effect = known({X: x, Z: z}, 2 * x - 3 * z**2, rng, noise=shared[units] * ("units" in more), **more)
        own = size(effect, "x", ["z"])
        covered += own.groups is None and abs(own.estimate - 2) < own.margin
    assert covered >= 51  # a rate of 95% falls short of this once in 1,000 times


def test_the_clearest_of_many_pairs_is_seldom_a_false_alarm():
    rngs = map(np.random.default_rng, range(30))
    effects = (known({STORE: np.arange(400.0) % 20}, np.zeros(400), rng) for rng in rngs)
    assert sum(size(effect, "store", []).is_clear for effect in effects) <= 4


def test_a_size_has_the_sign_of_the_effect_where_plain_means_reverse_it():
    rng = np.random.default_rng(0)
    z = rng.normal(size=1000)
    arm = (z + rng.normal(size=1000) > 0).astype(float)
    effect = known({ARM: arm, Z: z}, 4 * z - arm, rng)
    own = size(effect, "arm", ["z"])
    assert own.groups == (0, 1) and abs(own.estimate + 1) < own.margin < 0.3
    assert sentences.is_reversed(response(effect, "arm"), own)


def test_groups_with_no_like_rows_are_not_compared():
    rng = np.random.default_rng(0)
    z = rng.normal(size=500)
    assert size(known({ARM: (z > 0) * 1.0, Z: z}, z, rng), "arm", ["z"]) is None


def test_a_cause_that_another_follows_closely_keeps_its_whole_size():
    rng = np.random.default_rng(0)
    z = rng.uniform(0, 100, 300)
    x = z + rng.normal(size=300)
    effect = known({X: x, Z: z}, 2 * x + 4 * (x > 50) - 2 * z, rng)  # the step makes it no straight line
    own = size(effect, "x", ["z"])
    assert own.groups is None and own.estimate == pytest.approx(2, abs=0.3)


def test_a_difference_of_shares_is_from_the_commoner_level_and_within_100_points():
    stores = np.repeat([0.0, 1, 2], [12, 500, 40])
    hits = (stores[:, None] == 0) * 1.0
    effect = Predictions(ARM, ["b"], {STORE: stores}, hits, hits, hits[:, :0], np.ones(552), np.arange(552))
    amount, where, interval = sentences.change(effect, response(effect, "store"), size(effect, "store", []))
    assert (amount, where) == ("+100 points", "when store is s0 rather than s1")
    assert interval.endswith(" to +100")


def test_a_formula_counts_a_date_from_the_start_of_its_year():
    rng, day = np.random.default_rng(0), Column("day", "continuous", date_step=DAY)
    years = rng.uniform(0.5, 9, 2000)
    effect = known({day: pd.Timestamp("2001").timestamp() + years * 365.25 * DAY}, 100 + 20 * years, rng)
    text = sentences.formula(effect, summary(effect).rules[0].line)
    assert text == "100.0 + 20.0 \N{MULTIPLICATION SIGN} (day in years from 2001)"


def test_a_bowl_is_not_told_as_a_slope():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 600)
    assert size(known({X: x}, x**2, rng), "x", []).shape == "rises and falls"


def test_every_level_is_shown_or_counted_and_no_group_is_small():
    names = groups_of(STORE, np.arange(400.0) % 20).names
    assert names == list(STORE.levels[:20])
    for codes, last in [
        (np.arange(1200) % 60, "21 rarer levels"),
        ([0] * 30 + [1] * 20 + [2], "s1 (with 1 rarer level)"),
    ]:
        index, names = groups_of(STORE, np.array(codes, float))
        assert names[-1] == last and np.bincount(index).min() >= 10


@pytest.mark.parametrize("seed", range(5))
def test_ranges_are_round_and_never_small(seed):
    rng = np.random.default_rng(seed)
    values = rng.lognormal(0, 3, 300) * (rng.random(300) < 0.6) * 10.0 ** rng.integers(-5, 9)
    index, names = groups_of(X, values)
    assert np.bincount(index).min() >= 10 and names[0] == "0" and len(set(names)) == len(names) > 3
    assert not any(f"{value:.12g}" in " ".join(names).replace(",", "") for value in values[values > 0])


def test_rules_are_in_the_tables_own_words_and_merge_tiny_regions():
    rng = np.random.default_rng(0)
    grade, day = Column("class", "discrete"), Column("day", "continuous", date_step=DAY)
    grades, days = rng.integers(1, 4, 900).astype(float), DAY * (18_600.0 + np.arange(900) % 60)
    mean = np.where(grades == 1, 10.0, 5.0 * (days >= DAY * 18_628))
    mean[np.flatnonzero(grades == 1)[0]] = 12
    rules = summary(known({grade: grades, day: days}, mean, rng)).rules
    assert [rule.conditions for rule in rules] == [
        ["class is 1"],
        ["class is 2 or 3", "day is before 2021-01-01"],
        ["class is 2 or 3", "day is 2021-01-01 or later"],
    ]
    assert rules[0].rows == np.sum(grades == 1) and sum(rule.rows for rule in rules) == 900
    np.testing.assert_allclose([rule.expected[0] for rule in rules], [10, 0, 5], atol=0.05)
    np.testing.assert_allclose(rules[1].usual, stats.norm.ppf([0.1, 0.9]), atol=0.05)


def test_a_line_is_a_formula_and_many_regions_are_a_summary():
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 2000))
    intercept, slopes = summary(known({X: x, Z: z}, 1 + 2 * x - z, rng)).rules[0].line
    np.testing.assert_allclose([intercept, slopes[X], slopes[Z]], [1, 2, -1], atol=0.02)
    brief = summary(known({X: x, Z: z}, np.round(2 * x) * np.round(2 * z + 1), rng))
    assert len(brief.rules) == 8 and 0.3 < brief.share < 0.98


def test_one_level_can_have_a_line_and_another_a_step():
    rng = np.random.default_rng(0)
    arm, x = rng.integers(2, size=2000) * 1.0, rng.uniform(-2, 2, 2000)
    idle = {Z: rng.normal(size=2000), Column("dose", "continuous"): np.where(arm, rng.random(2000), 0.1)}
    found = summary(known({ARM: arm, X: x} | idle, np.where(arm, 3.0 * (x >= 1), 1 + 2 * x), rng))
    lines = {" and ".join(rule.conditions): rule.line for rule in found.rules}
    intercept, slopes = lines.pop("arm is a")
    np.testing.assert_allclose([intercept, *slopes.values()], [1, 2], atol=0.02)
    assert lines == {"arm is b and x is under 1": None, "arm is b and x is 1 or more": None}
    assert found.share > 0.99


def test_a_yes_or_no_has_one_series_with_the_models_own_chances():
    model = TSCM(
        {"x": Continuous(), "y": Categorical(["yes", "no"], Split("x", 0.0, [0.2, 0.8], [0.9, 0.1]))}
    )
    rows = model.sample(400, seed=0)
    table = table_for(model, rows)
    along = response(predictions(model, "y", table, filled_in(model, table, 0)), "x")
    groups = groups_of(X, rows["x"].to_numpy(float)).labels
    chances = pd.Series(np.where(rows["x"] <= 0, 0.2, 0.9)).groupby(groups).mean()
    assert along.expected.shape[1] == 1
    np.testing.assert_allclose(along.expected[:, 0], chances, atol=1e-5)
    yes = (rows["y"] == "yes").groupby(groups).sum()
    wilson = [
        stats.binomtest(k, n).proportion_ci(method="wilson") for k, n in zip(yes, along.rows, strict=True)
    ]
    np.testing.assert_allclose(np.hstack([along.low, along.high]), wilson, atol=0.015)


def test_long_names_stay_distinct():
    names = [
        f"How satisfied are you with {a} at your present workplace {b} last year" for a in "xy" for b in "ab"
    ]
    labels = distinct_labels([*names, 1, "1"]).values()
    assert len(set(labels)) == 6 and max(map(len, labels)) <= 26
