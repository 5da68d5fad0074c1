"""The default learner: its kernels against brute force, and its mechanisms against its scores."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import tscm
from tscm.data.canonical import canonical
from tscm.data.preparing import prepare
from tscm.inference.ladder.kernels import cuts, grids, noise
from tscm.inference.ladder.learner import Ladder
from tscm.inference.ladder.regions import Regions

ROWS = 1000


def causes(rng, rows):
    return pd.DataFrame(
        {"x": rng.normal(50, 10, rows), "z": rng.random(rows), "c": rng.choice(list("abc"), rows)}
    )


def pick(rng, logits):
    return np.array(list("pqr"))[
        (np.column_stack(logits) + rng.gumbel(size=(len(logits[0]), 3))).argmax(axis=1)
    ]


CHILDREN = {  # each with the words that its rule must hold
    "linear": (lambda t, r: 2 * t.x - 9 * t.z + 5 * (t.c == "b") + r.normal(size=len(t)), ["* x", "Normal"]),
    "smooth": (lambda t, r: np.sin(t.x / 6) * t.z + 0.1 * r.normal(size=len(t)), ["smooth"]),
    "regions": (
        lambda t, r: np.where((t.x > 53) ^ (t.c == "a"), 4 * t.z, -t.z) + r.random(len(t)),
        ["x <= 5"],
    ),
    "scale": (lambda t, r: t.x / 10 + np.exp(2 * t.z) * r.normal(size=len(t)), ["scale"]),
    "skewed": (lambda t, r: t.z + r.exponential(size=len(t)), ["kernel"]),
    "logarithmic": (lambda t, r: np.exp(t.x / 10 + 0.3 * r.normal(size=len(t))), ["sinh"]),
    "count": (lambda t, r: r.poisson(t.x * t.z), ["bounds"]),
    "rate": (
        lambda t, r: r.poisson(np.exp(t.x / 15 + 2 * t.z - 2) * r.gamma(6, 1 / 6, len(t))),
        ["sinh", "(0,"],
    ),
    "hurdle": (lambda t, r: (r.random(len(t)) < 0.5) * r.poisson(np.exp(1 + 3 * t.z)), ["bounds: (1, None)"]),
    "zeros": (lambda t, r: (r.random(len(t)) < t.z) * r.normal(t.x, 1), ["otherwise"]),
    "softmax": (lambda t, r: pick(r, [t.x / 5 - 10, 4 * t.z - 2, 0 * t.z]), ["softmax"]),
    "tree": (lambda t, r: pick(r, [3.0 * ((t.z > 0.3) ^ (t.c == "a")), 0 * t.z + 1, 0 * t.z]), ["z <= 0."]),
}


def table_of(name, seed, rows=ROWS):
    rng = np.random.default_rng(seed)
    table = causes(rng, rows)
    return table.assign(y=CHILDREN[name][0](table, rng))


@pytest.mark.parametrize("name", CHILDREN)
def test_the_mechanism_is_the_one_that_was_scored(name):
    table, fresh = table_of(name, 0), table_of(name, 1, 4000)
    [fit] = Ladder(prepare(table)).fit([(3, (0, 1, 2))])
    model = tscm.fit(table, [("x", "y"), ("z", "y"), ("c", "y")])
    assert all(words in str(model["y"]) for words in CHILDREN[name][1]), model["y"]
    log_prob = model.contributions(pd.concat([table, fresh]))["y"].to_numpy()
    own, held_out = log_prob[:ROWS], log_prob[ROWS:]
    assert np.corrcoef(own, fit.rows)[0, 1] > 0.9
    assert 0 < own.mean() - fit.rows.mean() < 0.1  # leaving a row out can only cost
    assert abs(held_out.mean() - fit.rows.mean()) < 0.12


def test_a_linear_gaussian_score_is_that_of_refitting_without_each_row():
    table = table_of("linear", 2, 200)
    [fit] = Ladder(prepare(table)).fit([(3, (0, 1, 2))])
    x = np.column_stack([np.ones(200), table.x, table.z, table.c == "b", table.c == "c"])
    errors = np.array(
        [table.y[i] - x[i] @ np.linalg.lstsq(np.delete(x, i, 0), table.y.drop(i))[0] for i in range(200)]
    )
    sd = np.sqrt((np.sum(errors**2) - errors**2) / 199)
    np.testing.assert_allclose(fit.rows, stats.norm.logpdf(errors, 0, sd), atol=0.05)


def test_the_binned_kde_is_the_sum_over_the_other_rows():
    residual = (np.random.default_rng(0).exponential(size=500) - 1).astype(np.float32)
    fit = jax.jit(noise.fit_noise)(residual, 0 * residual, np.zeros((2, 500)), np.ones(500), 0.0)
    stretch, t = float(fit.stretch), np.arcsinh(residual / float(fit.stretch))
    kernels = stats.norm.pdf(t[:, None], t, float(fit.bandwidth)) * ~np.eye(500, dtype=bool)
    density = kernels.sum(axis=1) / np.hypot(residual, stretch) + noise.FLOOR * stats.cauchy.pdf(
        residual, 0, stretch
    )
    assert not fit.gaussian
    assert np.mean(np.abs(fit.rows - np.log(density / (499 + noise.FLOOR)))) < 0.03


@pytest.mark.parametrize("seed", range(5))
def test_a_cut_is_placed_where_brute_force_puts_it(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=ROWS)
    y = np.where(x > rng.uniform(-1, 1), x + 2, -x - 2) + 0.3 * rng.normal(size=ROWS)
    parent, child = Ladder(prepare(pd.DataFrame({"x": x, "y": y}))).variables
    slopes = np.pad(parent.raw[None], [(0, grids.SLOPES - 1), (0, 0)])
    fit = grids.fit_linear_grid(
        Regions([parent]).axes(1024), parent.seen.astype(np.float32), slopes, child.clipped
    )
    sides = [(np.argsort(x)[:count], np.argsort(x)[count:]) for count in range(3, ROWS - 2)]
    errors = [sum(np.polyfit(x[side], y[side], 1, full=True)[1][0] for side in both) for both in sides]
    assert list(fit.cuts[fit.cuts < cuts.NO_CUT]) == [np.argmin(errors) + 2]


def test_class_probabilities_are_the_counts_of_the_other_rows():
    rng = np.random.default_rng(0)
    c = rng.choice(list("abc"), ROWS)
    chances = {"a": [0.6, 0.3, 0.1], "b": [0.1, 0.5, 0.4], "c": [0.35, 0.05, 0.6]}
    table = pd.DataFrame({"c": c, "y": [rng.choice(list("pqr"), p=chances[level]) for level in c]})
    [fit] = Ladder(prepare(table)).fit([(1, (0,))])
    alike, seen = table.groupby(["c", "y"]).c.transform("size"), table.groupby("c").c.transform("size")
    np.testing.assert_allclose(np.exp(fit.rows), (alike - 1) / (seen - 1), atol=0.01)


def test_copied_rows_count_once_and_chance_repeats_count_all():
    rng = np.random.default_rng(0)
    resampled = table_of("linear", 0).sample(ROWS, replace=True, random_state=0)
    assert canonical(prepare(resampled), 0, ROWS).rows == resampled.index.nunique()
    height = rng.normal(170, 10, 5000)
    rounded = pd.DataFrame({"height": height.round(), "shoe": (height / 4 + rng.normal(size=5000)).round()})
    assert canonical(prepare(rounded), 0, 5000).rows == 5000


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ([("x", "y"), ("y", "x")], "cycle"),
        ([("x", "why")], "'why'"),
        ("x -> y", "DiGraph"),
        ([("x", "k")], "set aside"),
    ],
)
def test_a_graph_that_cannot_be_fitted_is_refused(graph, message):
    with pytest.raises(tscm.InputError, match=message):
        tscm.fit(table_of("linear", 0).assign(k=1), graph)


@pytest.mark.parametrize("rows", [3000, 30_000])
def test_a_parent_that_is_nearly_always_zero_gives_a_sound_fit(rows):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"days": (rng.random(rows) < 0.05) * rng.gamma(4, size=rows)})
    table["ward"] = rng.choice(list("abc"), rows, p=[0.9, 0.07, 0.03])
    table["cost"] = 3 * table["days"] + 2 * (table["ward"] == "b") + rng.normal(size=rows)
    [fit] = Ladder(prepare(table)).fit([(2, (0, 1))])
    assert fit.rows.mean() == pytest.approx(-stats.norm.entropy(), abs=0.05)


@pytest.mark.parametrize("kind", [float, int])
def test_a_stray_value_does_not_multiply_an_effect_on_a_log_scale(kind):
    x, noise = np.random.default_rng(0).normal(size=(2, 2000))
    y = np.append(1e7, np.exp(3 + x + 0.5 * noise)[1:]).astype(kind)
    model = tscm.fit({"x": x, "y": y}, [("x", "y")])
    expected = (np.exp(4) - np.exp(3)) * np.exp(0.5**2 / 2)
    assert model.effect("y", {"x": 1.0}, {"x": 0.0}).estimate == pytest.approx(expected, rel=0.12)
    assert np.isfinite(model.log_prob({"x": x, "y": y})).all()
