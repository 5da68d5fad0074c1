import numpy as np
import pytest
from scipy.stats import dirichlet_multinomial, multinomial

from tscm.search.dc import dependences
from tscm.search.pairs.levels import _evidence, dc_excess, simplicity, stepwise
from tscm.search.pairs.numbers import PENALTIES, Smoother, explain


def test_residuals_are_those_of_refitting_without_each_row():
    rng = np.random.default_rng(0)
    x, weight = rng.uniform(-2, 2, 60), rng.uniform(0.5, 2, 60)
    y = np.sin(x) + rng.normal(0, 0.3, 60)
    basis, roughness = smoother = Smoother.of_number(x, 6)

    def left_out(row, penalty):
        weighted = basis.T * weight * (np.arange(60) != row)
        gram = weighted @ basis + penalty * (roughness + 1e-6 * np.eye(len(roughness)))
        return y[row] - basis[row] @ np.linalg.solve(gram, weighted @ y)

    refits = np.array([[left_out(row, penalty) for row in range(60)] for penalty in PENALTIES])
    np.testing.assert_allclose(
        smoother.residuals(y, weight), refits[(refits**2 @ weight).argmin()], atol=1e-4
    )


def test_the_gain_is_the_mutual_information():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 5000))
    found = explain(x, x + noise, False, rng)
    assert (found.gain, found.gaussian_gain) == pytest.approx([np.log(2) / 2] * 2, abs=0.03)


def test_a_changing_scale_counts_only_in_the_main_gain():
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=5000)
    found = explain(x, rng.normal(0, 10.0**x), True, rng)
    assert found.gain > 0.3
    assert abs(found.gaussian_gain) < 0.01


def test_evidence_is_the_dirichlet_multinomial_without_its_coefficient():
    counts, prior = np.array([[5, 0, 2]]), np.array([[0.3, 1.0, 2.5]])
    coefficient = multinomial.logpmf(counts[0], 7, [1 / 3] * 3) + 7 * np.log(3)
    expected = dirichlet_multinomial.logpmf(counts[0], prior[0], 7) - coefficient
    assert _evidence(counts, prior)[0] == pytest.approx(expected)


def test_only_repeated_rows_are_simpler_than_a_free_table():
    counts = np.tile([[500, 300, 150, 50], [50, 200, 250, 500]], (4, 1))
    assert simplicity(counts) > 20
    assert simplicity(counts.T) == 0


def test_dc_is_corrected_for_favouring_more_levels():
    rng = np.random.default_rng(0)
    tables = rng.multinomial(1000, np.outer(rng.dirichlet([3] * 20), rng.dirichlet([3] * 4)).ravel(), 40)
    tables = tables.reshape(40, 20, 4)
    assert np.mean(np.diff(dependences(tables)) > 0) > 0.9
    assert 0.25 < np.mean([dc_excess(table, rng) > 0 for table in tables]) < 0.75


def test_steps_are_told_from_smooth_probabilities():
    rng = np.random.default_rng(0)
    x, chance = rng.normal(size=2000), rng.random(2000)
    assert stepwise(x, (chance < np.where(x > 0.2, 0.85, 0.15)) * 1)
    assert not stepwise(x, (chance < 1 / (1 + np.exp(-2 * x))) * 1)
