"""The moments and the rough scores, against direct computation."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from tscm.data.preparing import prepare
from tscm.inference.scoring import rough
from tscm.inference.scoring.moments import Moments

ROWS = 2000


@pytest.fixture(scope="module")
def moments():
    rng = np.random.default_rng(0)
    c = rng.choice(3, ROWS)
    x = c + rng.normal(size=ROWS)
    z = rng.normal(size=ROWS)
    d = (c + rng.choice(3, ROWS, p=[0.4, 0.3, 0.3])) % 3
    table = {"c": c.astype(str), "x": x, "z": z, "y": x - z + rng.normal(size=ROWS), "d": d.astype(str)}
    return Moments(prepare(pd.DataFrame(table), {"c": "categorical", "d": "categorical"}))


def likelihood(moments, family):
    return rough.RoughScores(moments, lambda table, family, total: total).likelihoods([family])[0]


def test_each_column_has_orthonormal_terms(moments):
    for column in range(5):
        terms = moments.terms[moments.terms_of([column])]
        np.testing.assert_allclose(terms @ terms.T / ROWS, np.eye(len(terms)), atol=1e-3)


def test_the_dependence_of_two_categories_is_pearsons_test(moments):
    test = stats.chi2_contingency(pd.crosstab(*moments.table.values[[0, 4]]))
    block = moments.correlations[np.ix_(moments.terms_of([0]), moments.terms_of([4]))]
    assert ROWS * np.sum(block**2) == pytest.approx(test.statistic, rel=1e-3)
    assert moments.dependence[0, 4] == pytest.approx(stats.norm.isf(test.pvalue), rel=0.1)


def test_the_terms_of_further_rows_are_those_of_the_same_values(moments):
    np.testing.assert_allclose(moments.terms_at(moments.table.values[:, ::-1]), moments.terms[:, ::-1])


def test_score_tests_are_standard_normal_for_unrelated_residuals(moments):
    noise = np.random.default_rng(1).normal(size=(300, 1, ROWS))
    tests = np.array([moments.score_tests((3, ()), residuals) for residuals in noise])
    assert stats.kstest(tests[:, 1], "norm").pvalue > 0.01


@pytest.mark.parametrize("parents", [(), (1, 2)])
def test_chosen_columns_get_the_score_tests_that_they_get_among_all(moments, parents):
    residuals = np.random.default_rng(1).normal(size=(2, ROWS))
    among_all = moments.score_tests((3, parents), residuals)
    chosen = moments.score_tests((3, parents), residuals, columns=(4, 0, 1))
    np.testing.assert_allclose(chosen, among_all[[4, 0, 1]], atol=1e-3)


def test_the_rough_score_of_a_number_is_that_of_least_squares(moments):
    x, y = moments.terms[moments.terms_of([1, 2])].T, stats.zscore(moments.table.values[3])
    squares = np.linalg.lstsq(x, y)[1][0]
    expected = -ROWS / 2 * np.log(squares / ROWS) - rough.COSTS.rough_term * x.shape[1]
    assert likelihood(moments, (3, (1, 2))) == pytest.approx(expected, abs=0.1)


def test_the_rough_score_of_a_category_is_that_of_a_linear_discriminant(moments):
    x, codes = moments.terms[moments.terms_of([1])].T, moments.table.values[0].astype(int)
    chances = LinearDiscriminantAnalysis().fit(x, codes).predict_proba(x)[np.arange(ROWS), codes]
    expected = np.log(chances + 1e-3).sum() - 2 * (rough.COSTS.rough_term * x.shape[1] + 1)
    assert likelihood(moments, (0, (1,))) == pytest.approx(expected, abs=0.005 * ROWS)


def test_a_rough_score_does_not_depend_on_the_families_that_pad_its_batch(moments):
    intervened = moments.table.intervened.copy()
    intervened[[0, 3], ::3] = True
    tested = Moments(replace(moments.table, intervened=intervened))
    families = [(child, parents) for child in (0, 2, 3) for parents in [(), (4,), (1, 4)]]
    together = rough.RoughScores(tested, lambda table, family, total: total).likelihoods(families)
    np.testing.assert_allclose(together, [likelihood(tested, family) for family in families], atol=0.01)
