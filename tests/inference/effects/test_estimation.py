import json
import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import tscm
from tscm.data.preparing import prepare


def confounded(rows=600, seed=0, strength=1.0):
    """The effect of t on y is 1 where `group` is "a", and 3 where it is "b", which is treated more often."""
    generator = np.random.default_rng(seed)
    x, group = generator.normal(size=rows), generator.choice(["a", "b"], rows)
    t = generator.random(rows) < expit(strength * x + 1.5 * (group == "b") - 0.75)
    y = 2 * x + np.where(group == "a", 1, 3) * t + 0.5 * generator.normal(size=rows)
    return pd.DataFrame({"x": x, "group": group, "t": t.astype(int), "y": y})


def estimate(table, **options):
    return tscm.estimate(table, "t", "y", **{"adjust": ["x", "group"], **options})


def near(effect, truth, width):
    """Within three standard errors, and no vaguer than `width`."""
    return abs(effect.estimate - truth) < 3 * effect.standard_error and np.ptp(effect.interval) < width


@pytest.fixture(scope="module")
def table():
    return confounded()


@pytest.fixture(scope="module")
def result(table):
    return estimate(table)


def test_the_average_the_treated_subgroups_and_rows(table, result):
    truth = np.where(table["group"] == "a", 1, 3)
    assert near(result, 2, 0.35)
    assert near(result.on_treated, truth[table["t"] == 1].mean(), 0.4)
    assert near(result.among({"group": "b"}), 3, 0.4)
    assert result.among(table["group"] == "b").estimate == result.by("group").loc["b", "estimate"]
    assert np.sqrt(np.mean((result.by_row - truth) ** 2)) < 0.15


def test_a_trial_gives_the_difference_of_means_and_its_interval(table):
    found = estimate(table, adjust=[])
    welch = stats.ttest_ind(table["y"][table["t"] == 1], table["y"][table["t"] == 0], equal_var=False)
    np.testing.assert_allclose(found.interval, welch.confidence_interval(), atol=0.01)


def test_a_table_of_counts_gives_the_standardised_difference():
    """Kidney stones (Charig et al., 1986), where the crude difference has the wrong sign."""
    cells = pd.MultiIndex.from_product([["small", "large"], ["open", "keyhole"], ["yes", "no"]])
    stones = cells.to_frame(False, ["size", "t", "y"]).assign(n=[81, 6, 234, 36, 192, 71, 55, 25])
    found = estimate(stones, adjust=["size"], weights="n")
    exact = 357 / 700 * (81 / 87 - 234 / 270) + 343 / 700 * (192 / 263 - 55 / 80)
    assert (found.contrast, found.level) == (("keyhole", "open"), "yes")
    assert found.estimate == pytest.approx(exact, abs=0.003)


def test_intervals_cover_under_curved_confounding():
    errors = []
    for seed in range(20):
        generator = np.random.default_rng(seed)
        x = generator.normal(size=(2, 200))
        shared = np.sin(2 * x[0]) + np.abs(x[1]) - 0.8
        t = generator.random(200) < expit(shared)
        found = estimate(
            {"a": x[0], "b": x[1], "t": t, "y": t + shared + generator.normal(size=200)}, adjust=["a", "b"]
        )
        errors.append((found.estimate - 1) / found.standard_error)
    assert abs(np.mean(errors)) < 0.6
    assert 0.6 < np.std(errors) < 1.4


def test_order_units_and_typing_change_nothing(table, result):
    shuffled = table.sample(frac=1, random_state=0)[["y", "t", "group", "x"]]
    again = estimate(shuffled, adjust=["group", "x"])
    assert again.interval == pytest.approx(result.interval)
    pd.testing.assert_series_equal(again.by_row.sort_index(), result.by_row)
    typed = prepare(table.assign(y=1e12 + 1e3 * table["y"]))
    assert estimate(typed).estimate == pytest.approx(1e3 * result.estimate, rel=0.01)


def test_a_dose_gives_its_slope_its_curve_and_a_contrast():
    x, own, noise = np.random.default_rng(0).normal(size=(3, 800))
    t = 10 + x + own
    table = pd.DataFrame({"x": x, "t": t, "y": (t - 9) ** 2 / 2 + 3 * x + 0.5 * noise})
    found = estimate(table, adjust=["x"])
    assert near(found, 1, 0.5)
    curve, truth = found.curve, (found.curve.index - 9) ** 2 / 2
    assert ((curve["mean_low"] < truth) & (truth < curve["mean_high"])).all()
    assert (curve["mean_high"] - curve["mean_low"]).median() < 0.5
    assert np.corrcoef(found.by_row, t)[0, 1] > 0.95
    assert near(estimate(table, adjust=["x"], contrast=(9, 11)), 2, 0.6)


def test_many_levels_of_treatment_and_outcome():
    generator = np.random.default_rng(0)
    x = generator.normal(size=1200)
    arm = np.digitize(x + 2 * generator.normal(size=1200), [-1, 1])
    y = np.digitize(x + np.array([0, 2, -1])[arm] + generator.normal(size=1200), [0, 1])
    table = {"x": x, "t": np.array(["placebo", "high", "low"])[arm], "y": np.array(["a", "b", "c"])[y]}
    found = estimate(table, adjust=["x"], contrast=("placebo", "high"))

    def chances(shift):
        return np.diff(stats.norm.cdf([-np.inf, 0, 1, np.inf], shift, np.sqrt(2)))

    np.testing.assert_allclose(found.by_level["estimate"], chances(2) - chances(0), atol=0.08)
    np.testing.assert_allclose(found.curve["mean"], [chances(shift)[2] for shift in (0, 2, -1)], atol=0.06)


def test_missing_cells_leave_no_confounding_behind(table):
    chance = np.random.default_rng(1).random((2, len(table)))
    holes = table.assign(x=table["x"].mask(chance[0] < 0.5 * expit(table["y"] - 1)))
    assert near(estimate(holes), 2, 0.6)
    holes = table.assign(y=table["y"].mask(chance[1] < 0.6 * (table["group"] == "b")))
    found = estimate(holes)
    assert near(found, 2, 0.45)  # the complete rows' own effect is 1.57
    assert found.by_row.notna().all()


def test_frequencies_are_the_repeated_table(table):
    counts = np.random.default_rng(0).integers(4, size=200)
    weighted = estimate(table[:200].assign(n=counts), weights="n")
    repeated = estimate(table.loc[table.index[:200].repeat(counts)])
    assert weighted.interval == pytest.approx(repeated.interval)


def test_sampling_weights_change_the_population_and_add_no_evidence(table, result):
    assert estimate(table, weights=np.full(len(table), 2500)).interval == pytest.approx(result.interval)
    assert near(estimate(table, weights=np.where(table["group"] == "b", 4.5, 0.5)), 2.8, 0.4)


def test_units_count_once_and_may_be_adjusted_for():
    generator = np.random.default_rng(0)
    school = np.repeat(np.arange(40), 12)
    quality, noise = generator.normal(size=40)[school], 0.3 * generator.normal(size=480)
    trial = pd.DataFrame({"school": school, "t": school % 2, "y": quality + noise})
    means = trial.groupby("school").mean()
    expected = stats.ttest_ind(means["y"][1::2], means["y"][::2]).confidence_interval()
    np.testing.assert_allclose(estimate(trial, adjust=[], unit="school").interval, expected, atol=0.08)

    t = generator.random(480) < expit(quality)
    chosen = trial.assign(t=t, y=t + 2 * quality + noise)
    assert near(estimate(chosen, adjust=["school"], unit="school"), 1, 0.6)


def test_poor_overlap_changes_the_estimand_or_gives_no_number(table):
    sites = np.random.default_rng(0).choice(["trial", "never", "always", "again"], len(table))
    t = np.select([sites == "never", sites != "trial"], [0, 1], table["t"])
    y = (
        table["x"]
        + t * np.where(sites == "trial", 1, 9)
        + table["y"].sample(frac=1, random_state=0).to_numpy() / 9
    )
    found = estimate(table.assign(site=sites, t=t, y=y), adjust=["x", "group", "site"])
    assert found.overlap == pytest.approx(0.25, abs=0.06)
    assert near(found, 1, 0.6)
    assert "with overlap" in found.estimand
    assert not estimate(table.assign(site=sites, t=sites == "never"), adjust=["site"]).identified
    assert not estimate(table.assign(copy=table["t"]), adjust=["x", "copy"]).identified


def test_a_copy_displaces_no_confounder(table, result):
    copied = pd.concat([2 * table[["x", "y"]].add_prefix("twice "), table], axis=1).assign(site="here")
    tiers = [["x", "group", "site"], ["t"], ["y", "twice x", "twice y"]]
    for rows in copied, prepare(copied):
        assert estimate(rows, adjust=None, tiers=tiers).estimate == pytest.approx(result.estimate, abs=0.03)
    assert not estimate(copied, adjust=["x", "site", "twice y"]).identified


def test_an_unlinked_copy_of_a_mediator_is_not_adjusted_for(table, result):
    mediator = table["y"] + table["t"] + np.sin(table.index)
    graph = nx.DiGraph([("x", "t"), ("group", "t"), ("t", "m"), ("m", "y")])
    graph.add_node("twin")
    found = estimate(table.assign(twin=2 * mediator, m=mediator), adjust=None, graph=graph)
    assert found.adjusted == result.adjusted


def test_a_confounder_that_cannot_be_used_gives_no_number(table):
    with pytest.raises(tscm.InputError, match="'name' is set aside"):
        estimate(table.assign(name=[f"n{row}" for row in table.index]), adjust=["name"])
    assert not estimate(table.assign(x=table["x"].where(table["t"] == 0))).identified


def test_a_subgroup_may_list_its_values(result):
    assert result.among({"group": ["a", "b"]}).estimate == pytest.approx(result.estimate)


def test_a_hidden_cause_as_strong_as_stated_explains_the_effect_away():
    """With no true effect, the robustness value is the share that the real hidden cause explains."""
    hidden, own, noise = np.random.default_rng(0).normal(size=(3, 2000))
    t = np.sqrt(0.3) * hidden + np.sqrt(0.7) * own
    table = {"t": t, "y": np.sqrt(0.3 / 0.7) * hidden + np.sqrt(0.7) * noise}  # given t, it has variance 0.7
    assert estimate(table, adjust=[]).robustness == pytest.approx(0.3, abs=0.04)


def test_an_uncertain_arrow_gives_a_range_and_is_named(table, result):
    graph = nx.DiGraph([("x", "t", {"direction": "uncertain"}), ("x", "y"), ("group", "t"), ("group", "y")])
    found, mediated = estimate(table, adjust=None, graph=graph), estimate(table, adjust=["group"])
    assert found.range == (result.estimate, mediated.estimate)
    assert found.interval == (result.interval[0], mediated.interval[1])
    assert found.p_value == max(result.p_value, mediated.p_value)
    assert found.on_treated.interval == (result.on_treated.interval[0], mediated.on_treated.interval[1])
    assert found.alternatives["arrows"].tolist() == [(("x", "t"),)]
    settled = estimate(table, adjust=None, graph=graph, tiers=[["x", "group"], ["t"], ["y"]])
    assert settled.interval == result.interval


def test_experiments_identify_what_the_graph_does_not(table):
    graph = [("hidden", "t"), ("hidden", "y"), ("t", "y")]
    nothing = estimate(table, adjust=None, graph=graph)
    assert not nothing.identified
    assert np.isnan([nothing.estimate, *nothing.interval]).all()

    hidden, chance, noise = np.random.default_rng(0).normal(size=(3, 600))
    part = np.arange(600) % 3
    t = chance < np.where(part == 0, 2 * hidden, 0)
    mixed = {"t": t, "y": np.where(part == 2, noise, 3 * t + hidden + noise)}
    found = estimate(mixed, adjust=None, graph=graph, interventions={"t": part > 0, "y": part == 2})
    assert found.rows == 200
    assert near(found, 3, 1)


def test_a_result_is_json_and_pickles(result):
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["interval"] == list(result.interval)
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"adjust": None}, "adjust=\\[\\]"),
        ({"adjust": ["grup"]}, "Did you mean 'group'"),
        ({"adjust": ["y"]}, "the treatment or the outcome"),
        ({"adjust": None, "tiers": [["x"], ["y"]]}, "in no tier"),
        ({"adjust": None, "tiers": ["x", "t"]}, "lists of names"),
        ({"adjust": None, "graph": [("x", "y")]}, "no node 't'"),
        ({"adjust": None, "graph": [("x", "t"), ("t", "y"), ("y", "x")]}, "cycle"),
        ({"contrast": (0, 2)}, "cannot be 2"),
        ({"level": 1}, "is a number"),
        ({"weights": "x"}, "0 or more"),
        ({"weights": [1, 2]}, "one a row"),
        ({"unit": "group"}, "2 units"),
    ],
)
def test_a_mistake_is_named(table, options, named):
    with pytest.raises(tscm.InputError, match=named):
        estimate(table, **options)


@pytest.mark.parametrize("where", [{"y": 1}, {"t": 1}, {"group": "c"}, np.arange(600)])
def test_a_subgroup_must_precede_the_treatment_and_have_rows(result, where):
    with pytest.raises(tscm.InputError):
        result.among(where)
