import numpy as np
import pytest
from scipy.stats import dirichlet_multinomial, multinomial

from tscm.search.arrows.levels import _evidence, simplicity


def test_evidence_is_the_dirichlet_multinomial_without_its_coefficient():
    counts, prior = np.array([[5, 0, 2]]), np.array([[0.3, 1.0, 2.5]])
    coefficient = multinomial.logpmf(counts[0], 7, [1 / 3] * 3) + 7 * np.log(3)
    expected = dirichlet_multinomial.logpmf(counts[0], prior[0], 7) - coefficient
    assert _evidence(counts, prior)[0] == pytest.approx(expected)


def test_only_repeated_rows_are_simpler_than_a_free_table():
    counts = np.tile([[500, 300, 150, 50], [50, 200, 250, 500]], (4, 1))
    assert simplicity(counts) > 20
    assert simplicity(counts.T) == 0
