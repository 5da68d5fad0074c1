import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.utils import estimator_checks

import tscm


@pytest.fixture(scope="module")
def table():
    a, b, noise = np.random.default_rng(0).normal(size=(3, 400))
    return pd.DataFrame({"c": a + b + noise / 2, "a": a, "flat": 1.0, "b": b})


def test_it_gives_what_discover_gives(table):
    fitted, found = tscm.TRACER(preset="fast").fit(table), tscm.discover(table, preset="fast")
    assert set(fitted.causal_graph_.edges) == set(found.graph.edges) == {("a", "c"), ("b", "c")}
    expected = pd.DataFrame(0, table.columns, table.columns)
    expected.loc[["a", "b"], "c"] = 1
    pd.testing.assert_frame_equal(fitted.adjacency_matrix_, expected)
    assert fitted.n_features_in_ == 4 and fitted.feature_names_in_.tolist() == list(table)
    assert fitted.score(table) == fitted.score(table.to_numpy()) == found.model.log_prob(table).mean()
    assert pickle.loads(pickle.dumps(fitted)).score(table) == fitted.score(table)
    with pytest.raises(ValueError, match="3 features"):
        fitted.score(table.to_numpy()[:, :3])


@pytest.mark.parametrize(("frequencies", "rows"), [(True, 800), (False, 400)])
def test_it_is_told_whether_weights_count_copies(table, frequencies, rows):
    fitted = tscm.TRACER(preset="fast", weights="w", frequencies=frequencies).fit(table.assign(w=2))
    assert fitted.discovery_.table.rows == rows


def test_a_level_that_the_fit_never_saw_is_scored_as_missing():
    fitted = tscm.TRACER(preset="fast").fit({"k": ["a", "b"] * 20, "flag": [True, True, False, False] * 10})
    new = pd.DataFrame({"k": ["a", "z"], "flag": True})
    np.testing.assert_allclose(fitted.score_samples(new), np.log([0.25, 0.5]), atol=0.01)
    assert new["k"].tolist() == ["a", "z"]


def test_a_refit_on_an_array_forgets_the_names(table):
    fitted = tscm.TRACER(preset="fast").fit(table).fit(table.to_numpy())
    assert not hasattr(fitted, "feature_names_in_") and fitted.adjacency_matrix_.loc[1, 0] == 1


def test_a_clone_has_the_settings_and_no_fit(table):
    original = tscm.TRACER({"a": "continuous"}, tscm.Knowledge(required=[("c", "a")]), "fast", 3).fit(table)
    copy = clone(original)
    assert copy.get_params() == original.get_params() and not hasattr(copy, "model_")
    with pytest.raises(NotFittedError):
        copy.score(table)


def test_a_grid_search_prefers_the_graph_that_fits(table):
    grid = {"knowledge": [tscm.Knowledge(max_parents=0), None]}
    search = GridSearchCV(tscm.TRACER(preset="fast"), grid, cv=2, error_score="raise").fit(table)
    assert search.best_params_ == {"knowledge": None}


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dont_overwrite_parameters,
        estimator_checks.check_estimators_fit_returns_self,
        estimator_checks.check_estimators_overwrite_params,
        estimator_checks.check_fit_check_is_fitted,
        estimator_checks.check_n_features_in,
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_set_params,
    ],
)
def test_scikit_learn_s_own_checks(check):
    check("TRACER", tscm.TRACER(preset="fast"))


@pytest.fixture(scope="module")
def experiment():
    """x -> y, with y set far from its usual values in a third of the rows."""
    rng = np.random.default_rng(1)
    x, noise, dose = rng.normal(size=(3, 300))
    was_set = rng.random(300) < 1 / 3
    return pd.DataFrame({"x": x, "y": np.where(was_set, 20 + dose, x + noise)}), was_set


def test_each_fold_takes_its_own_rows_of_the_masks(experiment):
    table, was_set = experiment
    known = tscm.Knowledge(required=[("x", "y")])

    def scores(rows, interventions):
        estimator = tscm.TRACER(knowledge=known, preset="fast", interventions=interventions)
        return cross_val_score(estimator, rows, cv=2, error_score="raise")

    listed = scores(table.assign(target=np.where(was_set, "y", "")), "target")
    exact = norm.logpdf(table["x"]) + np.where(was_set, 0, norm.logpdf(table["y"] - table["x"]))
    assert listed.mean() == pytest.approx(exact.mean(), abs=0.1)
    np.testing.assert_allclose(scores(table, {"y": was_set}), listed)
    backwards = table.set_axis(table.index[::-1])
    np.testing.assert_allclose(scores(backwards, {"y": pd.Series(was_set, backwards.index)}), listed)
    with pytest.raises(tscm.InputError, match="Series with the table's index"):
        scores(backwards, {"y": was_set})


def test_masks_do_not_reach_another_table(experiment):
    table, was_set = experiment
    fitted = tscm.TRACER(preset="fast").fit(table, interventions={"y": was_set})
    other = table[~was_set].reset_index(drop=True)
    np.testing.assert_allclose(fitted.score_samples(other), fitted.model_.log_prob(other))


@pytest.mark.parametrize("value", [-1, 0.5])
def test_a_number_that_the_fit_rules_out_scores_low_but_finite(value):
    rng = np.random.default_rng(0)
    fitted = tscm.TRACER(preset="fast").fit({"visits": rng.poisson(2, 199), "z": rng.normal(size=199)})
    odd, unknown = fitted.score_samples(pd.DataFrame({"visits": [value, np.nan], "z": 0.0}))
    assert odd == pytest.approx(unknown - np.log(200))
