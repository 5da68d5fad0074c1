from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import gaussian_kde

import tscm
from tscm.data.preparing import prepare
from tscm.inference.paper import PaperLearner, paper_score, tree_selector
from tscm.inference.paper.learner import kernel_width
from tscm.model.parts.parents import Parents

ROWS = 600


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    x, side = rng.normal(size=ROWS), rng.integers(2, size=ROWS)
    signal = np.where(side, x, -x)
    columns = {
        "x": x,
        "side": np.array(["left", "right"])[side],
        "real": signal + rng.normal(0, 0.3, ROWS),
        "count": np.round(3 * signal + rng.normal(size=ROWS)).astype(int),
        "wide": np.round(3000 * signal + rng.normal(0, 900, ROWS)).astype(int),
        "label": np.array(list("abc"))[np.digitize(signal + rng.normal(0, 0.3, ROWS), [-0.5, 0.5])],
    }
    return prepare(pd.DataFrame(columns), {"wide": "discrete"})


def law(table, fit, rows=slice(None)):
    arrays = {"x": table.values[0, rows], "side": table.values[1, rows].astype(int)}
    return fit.mechanism().distribution(Parents.of(arrays, columns={c.name: c for c in table.columns}))


def test_the_penalty_is_the_papers(table):
    assert paper_score(table, (2, (0, 1)), -100.0) / ROWS == pytest.approx(-100 / ROWS - 2 / np.log(ROWS))


def test_a_root_is_scored_by_the_wide_kernel_or_by_counting(table):
    real, count = PaperLearner(table).fit([(2, ()), (3, ())])
    values = table.values[2]
    width = 2 * np.median(pdist(values[:, None]))
    expected = gaussian_kde(values, width / values.std(ddof=1)).logpdf(values)
    np.testing.assert_allclose(real.rows, expected, atol=2e-3)
    counts = pd.Series(table.values[3])
    np.testing.assert_allclose(count.rows, np.log(counts.map(counts.value_counts(normalize=True))))


def test_the_kernel_is_as_wide_when_most_points_are_tied():
    assert kernel_width(np.repeat([0.0, 1.0], [90, 10])) == 2


@pytest.mark.parametrize("child", [2, 3, 4, 5])
def test_the_mechanism_is_the_one_that_was_scored(table, child):
    alone, fitted = PaperLearner(table).fit([(child, ()), (child, (0, 1))])
    values = table.values[child]
    np.testing.assert_allclose(law(table, alone).log_prob(values), alone.rows, atol=0.1)
    assert fitted.rows.mean() > alone.rows.mean() + 0.3
    optimism = law(table, fitted).log_prob(values).mean() - fitted.rows.mean()  # it has seen these rows
    assert 0 < optimism < 0.25


def test_integer_noise_sums_to_one_and_covers_unseen_values(table):
    (fit,) = PaperLearner(table).fit([(3, (0, 1))])
    log_masses = law(table, fit, [0]).log_prob(np.arange(-500, 500))
    assert np.isfinite(log_masses).all()
    assert np.exp(log_masses).sum() == pytest.approx(1, abs=1e-3)


def test_an_idle_parent_gains_nothing(table):
    alone, fitted = PaperLearner(table).fit([(0, ()), (0, (1,))])
    assert fitted.rows.mean() < alone.rows.mean() + 0.01


@pytest.mark.parametrize("child", [2, 3, 5])
@pytest.mark.parametrize("kept", [0, 3, 300])
def test_only_usable_rows_are_read(table, child, kept):
    values, intervened = table.values.copy(), np.zeros_like(table.intervened)
    values[0, kept:450], intervened[child, 450:] = np.nan, True
    holed = replace(table, values=values, intervened=intervened)
    (fit,) = PaperLearner(holed).fit([(child, (0, 1))])
    assert np.isfinite(fit.rows).all()
    if kept:
        cut = replace(table, values=values[:, :kept], intervened=intervened[:, :kept])
        np.testing.assert_allclose(fit.rows[:kept], PaperLearner(cut).fit([(child, (0, 1))])[0].rows)


@pytest.mark.parametrize("columns", [6, 25])
@pytest.mark.parametrize("labels", [True, False])
def test_the_selector_finds_xor_parents_among_idle_columns(columns, labels):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(ROWS, columns)))
    xor = (frame[1] > 0) ^ (frame[4] > 0) ^ (rng.random(ROWS) < 0.1)
    frame[0] = xor.map({True: "yes", False: "no"}) if labels else xor + rng.normal(0, 0.3, ROWS)
    frame = frame.mask(rng.random(frame.shape) < 0.02)
    families = [(0, tuple(range(1, columns))), (2, (3, 5)), (2, ())]
    assert tree_selector(prepare(frame), families) == [(1, 4), (), ()]


def test_the_preset_finds_a_collider_and_its_model_saves(tmp_path):
    rng = np.random.default_rng(0)
    x, side = rng.uniform(-2, 2, ROWS), rng.integers(2, size=ROWS)
    y = np.round(10 * (np.cos(3 * x) + 2 * side + rng.normal(0, 0.2, ROWS))).astype(int)
    frame = pd.DataFrame(
        {"y": y, "x": x, "side": np.array(["left", "right"])[side], "idle": rng.random(ROWS)}
    )
    found = tscm.discover(frame, preset="paper")
    assert {("x", "y"), ("side", "y")} <= set(found.graph.edges)
    found.model.save(tmp_path / "model.tscm")
    rows = found.model.sample(50)
    assert np.isfinite(found.model.log_prob(rows)).all()
    np.testing.assert_array_equal(
        tscm.load(tmp_path / "model.tscm").log_prob(rows), found.model.log_prob(rows)
    )
