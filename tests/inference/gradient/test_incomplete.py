"""Fits through missing cells and latent variables, against the maxima of closed-form likelihoods."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import minimize

from tscm import TSCM, Categorical, Continuous, InputError, Linear, Split, optimize


def test_a_cause_that_is_missing_where_its_effect_is_large():
    x, noise = np.random.default_rng(0).normal(size=(2, 600))
    y = x + noise
    seen = y < 0.5
    start = TSCM({"x": Continuous(), "y": Continuous(Linear({"x": 0.0}))})
    model, _ = optimize(start, {"x": np.where(seen, x, np.nan), "y": y}, steps=200)
    # The likelihood factors into that of y, and that of x given y in the complete rows (Anderson, 1957).
    backwards, intercept = np.polyfit(y[seen], x[seen], 1)
    variance = np.var(x[seen] - intercept - backwards * y[seen]) + backwards**2 * y.var()
    assert model["y"].mean.weights["x"] == pytest.approx(backwards * y.var() / variance, abs=0.02)
    assert model["x"].noise.scale == pytest.approx(variance**0.5, abs=0.02)


def test_a_mixture_comes_apart_from_classes_that_start_alike():
    def build(share, first, second):
        return TSCM(
            {"z": Categorical("ab", [share, 1 - share]), "y": Continuous(Split("z", {"a"}, first, second))}
        )

    def loss(p):
        return -np.log(stats.norm.pdf(table[["y"]], p[1:3], p[3]) @ [p[0], 1 - p[0]]).mean()

    table = build(0.3, -1.0, 3.0).sample(600).drop(columns="z")
    model, losses = optimize(build(0.5, 1.0, 1.0), table, latent=["z"])
    best = minimize(loss, [0.3, -1, 3, 1], bounds=[(0.1, 0.9), (-3, 5), (-3, 5), (0.5, 2)])
    assert sorted([model["y"].mean.left.value, model["y"].mean.right.value]) == pytest.approx(
        best.x[1:3], abs=0.02
    )
    assert losses[-1] == pytest.approx(best.fun, abs=1e-3)
    with pytest.raises(InputError, match="no column 'z'"):
        optimize(model, table)


def test_a_confounded_pair():
    def build(loading, effect):
        proxies = {name: Continuous(Linear({"z": loading})) for name in "abx"}
        return TSCM(
            {"z": Continuous(), **proxies, "y": Continuous(Linear({"z": loading, "x": effect}))}, latent=["z"]
        )

    def loss(p):
        paths = np.column_stack([p[:4], np.diag(p[4:8])])
        paths[3] += p[8] * paths[2]
        return -stats.multivariate_normal.logpdf(table, table.mean(), paths @ paths.T).mean()

    table = build(1.5, 0.5).sample(600)
    model, _ = optimize(build(0.3, 0.0), table, steps=400)
    best = minimize(loss, [1.5] * 4 + [1] * 4 + [0.5])
    assert model["y"].mean.weights["x"] == pytest.approx(best.x[8], abs=0.03)
    assert np.polyfit(table["x"], table["y"], 1)[0] > best.x[8] + 0.5


def test_a_censored_time():
    times = np.random.default_rng(0).lognormal(1.0, 0.5, 500)
    table = pd.DataFrame({"t": np.where(times <= 3, times, np.nan), "late": times > 3})
    late = Categorical([False, True], Split("t", 3.0, [1.0, 0.0], [0.0, 1.0]))
    start = TSCM({"t": Continuous(lambda: 0.0, dist.LogNormal(0.0, 1.0), lambda: 1.0), "late": late})
    noise = optimize(start, table, steps=200, variables=["t"]).model["t"].noise
    expected = stats.norm.fit(stats.CensoredData.right_censored(np.log(times.clip(None, 3)), times > 3))
    assert (noise.loc, noise.scale) == pytest.approx(expected, abs=0.02)
