"""The classifier's view of a model's samples."""

import numpy as np
import pytest

import tscm
from tscm.inference.diagnostics.predictive import table_for
from tscm.inference.diagnostics.samples import check_samples

TRUTH = tscm.TSCM({"x": tscm.Continuous(), "y": tscm.Continuous()})


def test_a_true_model_passes_and_a_wrong_column_is_named():
    table = TRUTH.sample(600, seed=5)
    assert not check_samples(TRUTH, table_for(TRUTH, table), 0).is_told_apart

    table["y"] += 2
    found = check_samples(TRUTH, table_for(TRUTH, table), 0)
    assert found.auc == pytest.approx(0.92, abs=0.04)  # the normal cdf at 2 / sqrt(2)
    assert found.giveaways.index[0] == "y"
    assert found.copied == found.repeated == 0


def test_a_model_that_memorised_its_rows_is_seen_to_copy_them():
    values = np.random.default_rng(0).normal(size=100)
    model = tscm.TSCM({"x": tscm.Atoms(values, np.full(100, 0.01))})
    found = check_samples(model, table_for(model, {"x": values}), 0)
    assert (found.copied, found.repeated) == (1, 0)
