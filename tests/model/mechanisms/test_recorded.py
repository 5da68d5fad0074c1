"""Recorded and reshaped numbers, against SciPy, in every query."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import tscm
from tscm.model.mechanisms.recorded import Recorded
from tscm.model.mechanisms.reshaped import Reshaped

# Tenths, of which 0.5 takes all of (0, 1).
HEAPED = Recorded(tscm.Continuous(), 0.1, cuts=[-1.0, 0.0, 1.0, 2.0], marks=[-0.55, 0.45, 0.55, 1.55])
TENTHS = np.arange(-80, 81) / 10
EDGES = np.append(TENTHS - 0.05, 8.05)
MASSES = np.diff(stats.norm.cdf(np.where(EDGES < 0.5, EDGES - 0.45, EDGES + 0.45)))


def test_masses_follow_the_curve_and_a_row_off_the_grid_stays_finite():
    model = tscm.TSCM({"x": HEAPED})
    np.testing.assert_allclose(np.exp(model.log_prob({"x": TENTHS})), MASSES, rtol=1e-3, atol=1e-9)
    near, off = model.log_prob({"x": [0.2, 0.21]})
    assert off - near == pytest.approx(np.log(1e-7), abs=1e-3)


def test_slices_of_a_normal_have_their_weights_and_exact_quantiles():
    law = Reshaped(tscm.Continuous(), [0.2, 0.8]).distribution({})
    shares = np.array([1e-20, 0.1, 0.2, 0.6, 0.999])
    exact = stats.norm.ppf(np.interp(shares, [0, 0.2, 1], [0, 0.5, 1]))
    np.testing.assert_allclose(jax.jit(law.icdf)(shares), exact, atol=1e-3)


def test_only_a_bound_that_leaks_lets_a_later_row_pass():
    scale = Recorded(tscm.Continuous(50.0), 25, bounds=(0, 50), kind="discrete", leaks=(False, True))
    model = tscm.TSCM({"y": scale})
    assert model.log_prob({"y": [-25, 50, 75]}).tolist() == pytest.approx(
        [-np.inf, 0, np.log(1e-7)], abs=1e-3
    )


def test_a_missing_recorded_cause_is_summed_over_its_grid():
    noise = stats.norm(scale=0.3)
    model = tscm.TSCM({"x": HEAPED, "y": tscm.Continuous(tscm.Linear({"x": 1.0}), scale=0.3)})
    y = np.array([0.4, -1.3, 3.5])
    exact = np.log(noise.pdf(y[:, None] - TENTHS) @ MASSES)
    rows = pd.DataFrame({"x": np.nan, "y": y})
    np.testing.assert_allclose(model.log_prob(rows), exact, atol=0.03)
    np.testing.assert_allclose(jax.jit(model.log_prob)(model.encode(rows)), exact, atol=0.03)

    filled = model.impute(rows.iloc[[0] * 400])["x"]
    posterior = noise.pdf(0.4 - TENTHS) * MASSES
    assert (filled.round(6) == filled.round(1)).all()
    assert (filled == 0.5).mean() == pytest.approx(posterior[TENTHS == 0.5][0] / posterior.sum(), abs=0.07)


def test_truncated_atoms_are_drawn_as_they_are_scored():
    inner = tscm.Atoms([0.0, 5.0], [0.3, 0.2, 0.5], tscm.Continuous(1.0))
    model = tscm.TSCM({"y": tscm.Bounded(inner, low=-1.0, high=2.0)})
    drawn = model.sample(20_000)["y"]
    kept = 0.3 + 0.5 * (stats.norm.cdf(1) - stats.norm.cdf(-2))
    assert drawn.between(-1, 2).all()
    assert (drawn == 0).mean() == pytest.approx(0.3 / kept, abs=0.015)
    assert np.exp(model.log_prob({"y": [0.0]})[0]) == pytest.approx(0.3 / kept, abs=1e-4)
    assert stats.kstest(drawn[drawn != 0], stats.truncnorm(-2, 1, loc=1).cdf).pvalue > 0.001


def test_atoms_within_atoms_print_each_part_once():
    inner = tscm.Atoms([1.0], [0.5, 0.5], tscm.Continuous(3.0))
    titles = list(tscm.Atoms([0.0], [0.2, 0.8], inner).describe())
    assert titles[1:] == ["chance of an exact value, at try 2", "mean otherwise", "noise otherwise"]


@pytest.mark.parametrize(("step", "labels"), [(0.0, [0.3]), (0.1, 0.3), (0.1, []), (0.1, [0.7, 0.3])])
def test_labels_must_increase_and_need_a_step(step, labels):
    with pytest.raises(tscm.InputError, match="labels only with a step"):
        tscm.TSCM({"x": tscm.Recorded(tscm.Continuous(), step, labels=labels)})
