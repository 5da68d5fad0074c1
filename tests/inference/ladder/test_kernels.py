"""The kernels against least squares, brute force and scikit-learn."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression

from tscm.data.preparing import prepare
from tscm.inference.ladder.kernels import cuts, grids, noise, regression, softmax
from tscm.inference.ladder.kernels.whitening import Groups, whiten
from tscm.inference.ladder.regions import Regions
from tscm.inference.ladder.variables import variables_of
from tscm.inference.settings import FITTING

ROWS, TERMS = 1024, 60
LINES = Groups(np.append(np.arange(4), np.full(TERMS - 4, -1)).astype(np.int32), 4)


def lines(rng):
    """An intercept and three correlated terms, and weights of which some are zero."""
    features = np.zeros((TERMS, ROWS), np.float32)
    features[0], features[1:4] = 1, rng.normal(size=(3, ROWS)).cumsum(axis=0)
    return features, rng.choice([0, 0.5, 1, 2], ROWS).astype(np.float32)


@pytest.mark.parametrize("seed", range(3))
def test_whitening_is_gram_schmidt_under_the_weights(seed):
    features, weight = lines(np.random.default_rng(seed))
    basis = jax.jit(whiten)(features, weight).basis[:4]
    q, r = np.linalg.qr((features[:4] * np.sqrt(weight)).T)
    np.testing.assert_allclose(basis * np.sqrt(weight), (q * np.sign(r.diagonal())).T, atol=1e-4)


def test_weighted_residuals_are_those_of_refitting_without_each_row():
    rng = np.random.default_rng(0)
    features, weight = lines(rng)
    y = (features[1] - features[3] + rng.normal(size=ROWS)).astype(np.float32)
    fit = regression.fit_mean(features, weight, LINES, y)
    for row in np.flatnonzero(weight)[:20]:
        root = np.sqrt(weight) * (np.arange(ROWS) != row)
        coefficients = np.linalg.lstsq((features[:4] * root).T, y * root)[0]
        assert fit.rows[row] == pytest.approx(y[row] - coefficients @ features[:4, row], abs=2e-3)


@pytest.mark.parametrize(("classes", "width"), [(2, 3), (5, 8)])
def test_the_softmax_is_a_weighted_multinomial_regression(classes, width):
    rng = np.random.default_rng(classes)
    features, weight = lines(rng)
    logits = rng.normal(0, 0.5, (classes, 4)) @ features[:4]
    codes = (logits + rng.gumbel(size=logits.shape)).argmax(axis=0)
    fit = softmax.fit_softmax(features, (codes == np.arange(width)[:, None]) * weight, LINES)
    oracle = LogisticRegression(C=1e6).fit(features[1:4].T, codes, weight).predict_proba(features[1:4].T)
    assert np.abs(fit.probabilities[:classes].T - oracle)[weight > 0].mean() < 0.005


def test_the_binned_kde_is_the_sum_over_the_other_rows():
    residual = (np.random.default_rng(0).exponential(size=500) - 1).astype(np.float32)
    fit = jax.jit(noise.fit_noise)(residual, 0 * residual, np.zeros((2, 500)), np.ones(500), 0.0)
    stretch, t = float(fit.stretch), np.arcsinh(residual / float(fit.stretch))
    kernels = stats.norm.pdf(t[:, None], t, float(fit.bandwidth)) * ~np.eye(500, dtype=bool)
    floor = FITTING.cauchy_rows * stats.cauchy.pdf(residual, 0, stretch)
    density = (kernels.sum(axis=1) / np.hypot(residual, stretch) + floor) / (499 + FITTING.cauchy_rows)
    assert not fit.gaussian
    assert np.mean(np.abs(fit.rows - np.log(density))) < 0.03


@pytest.mark.parametrize("seed", range(5))
def test_a_cut_is_placed_where_brute_force_puts_it(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=1000)
    y = np.where(x > rng.uniform(-1, 1), x + 2, -x - 2) + 0.3 * rng.normal(size=1000)
    parent, child = variables_of(prepare(pd.DataFrame({"x": x, "y": y})))
    slopes = np.pad(parent.raw[None], [(0, grids.SLOPES - 1), (0, 0)])
    weight = parent.seen.astype(np.float32)
    fit = grids.fit_linear_grid(Regions([parent]).axes(ROWS), weight, slopes, child.clipped)
    sides = [(np.argsort(x)[:count], np.argsort(x)[count:]) for count in range(3, 998)]
    errors = [sum(np.polyfit(x[side], y[side], 1, full=True)[1][0] for side in both) for both in sides]
    assert list(fit.cuts[fit.cuts < cuts.NO_CUT]) == [np.argmin(errors) + 2]
