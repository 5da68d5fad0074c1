"""The default learner: its scores against brute force, and its mechanisms against its scores."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import tscm
from tscm.data.canonical import canonical
from tscm.data.preparing import prepare
from tscm.inference.ladder.learner import Draft, Ladder

ROWS = 1000


def causes(rng, rows):
    return pd.DataFrame(
        {"x": rng.normal(50, 10, rows), "z": rng.random(rows), "c": rng.choice(list("abc"), rows)}
    )


def pick(rng, logits):
    return np.array(list("pqr"))[
        (np.column_stack(logits) + rng.gumbel(size=(len(logits[0]), 3))).argmax(axis=1)
    ]


CHILDREN = {  # each with the rung that must win
    "linear": (lambda t, r: 2 * t.x - 9 * t.z + 5 * (t.c == "b") + r.normal(size=len(t)), "smooth"),
    "smooth": (lambda t, r: np.sin(t.x / 6) * t.z + 0.1 * r.normal(size=len(t)), "smooth"),
    "regions": (
        lambda t, r: np.where((t.x > 53) ^ (t.c == "a"), 4 * t.z, -t.z) + r.random(len(t)),
        "regions",
    ),
    "scale": (lambda t, r: t.x / 10 + np.exp(2 * t.z) * r.normal(size=len(t)), "smooth"),
    "skewed": (lambda t, r: t.z + r.exponential(size=len(t)), "smooth"),
    "logarithmic": (lambda t, r: np.exp(t.x / 10 + 0.3 * r.normal(size=len(t))), "warped smooth"),
    "count": (lambda t, r: r.poisson(t.x * t.z), "smooth"),
    "rate": (
        lambda t, r: r.poisson(np.exp(t.x / 15 + 2 * t.z - 2) * r.gamma(6, 1 / 6, len(t))),
        "warped smooth",
    ),
    "hurdle": (lambda t, r: (r.random(len(t)) < 0.5) * r.poisson(np.exp(1 + 3 * t.z)), "atoms"),
    "zeros": (lambda t, r: (r.random(len(t)) < t.z) * r.normal(t.x, 1), "atoms"),
    "softmax": (lambda t, r: pick(r, [t.x / 5 - 10, 4 * t.z - 2, 0 * t.z]), "softmax"),
    "tree": (
        lambda t, r: pick(r, [3.0 * ((t.z > 0.3) ^ (t.c == "a")), 0 * t.z + 1, 0 * t.z]),
        "class regions",
    ),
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
    assert CHILDREN[name][1] in fit.rung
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


def test_class_probabilities_are_the_counts_of_the_other_rows():
    rng = np.random.default_rng(0)
    c = rng.choice(list("abc"), ROWS)
    chances = {"a": [0.6, 0.3, 0.1], "b": [0.1, 0.5, 0.4], "c": [0.35, 0.05, 0.6]}
    table = pd.DataFrame({"c": c, "y": [rng.choice(list("pqr"), p=chances[level]) for level in c]})
    [fit] = Ladder(prepare(table)).fit([(1, (0,))])
    alike, seen = table.groupby(["c", "y"]).c.transform("size"), table.groupby("c").c.transform("size")
    np.testing.assert_allclose(np.exp(fit.rows), (alike - 1) / (seen - 1), atol=0.01)


def test_copied_rows_are_merged_and_chance_repeats_are_not():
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


def test_every_copy_of_a_row_counts_in_the_model():
    x = np.random.default_rng(0).normal(1, 1, ROWS)
    table = pd.DataFrame({"x": x, "y": np.where(x > 1.5, "high", "low"), "z": x[::-1]})
    repeated = table.loc[table.index.repeat(np.where(x > 1.5, 8, 1))]
    drawn = tscm.fit(repeated, []).sample(20_000)
    assert drawn.x.mean() == pytest.approx(repeated.x.mean(), abs=0.04)
    assert (drawn.y == "high").mean() == pytest.approx((repeated.y == "high").mean(), abs=0.02)


def test_a_column_over_many_decades_keeps_its_small_values():
    x = 10 ** np.random.default_rng(0).uniform(1, 8, ROWS)
    drawn = tscm.fit({"x": x}, []).sample(20_000).x
    np.testing.assert_allclose(drawn.quantile([0.1, 0.5]), np.quantile(x, [0.1, 0.5]), rtol=0.3)


def test_an_empty_region_borrows_the_pooled_slopes():
    rng = np.random.default_rng(0)
    a, b = rng.normal(50, 10, (2, ROWS))
    store = rng.integers(6, size=ROWS)
    table = pd.DataFrame({"a": a, "b": b, "store": store.astype(str), "city": (store // 2).astype(str)})
    table["c"] = a - b * (1 + (store == 0)) + 0.01 * rng.normal(size=ROWS)
    types = {"store": "categorical", "city": "categorical"}
    model = tscm.fit(table, [(parent, "c") for parent in ["a", "b", "store", "city"]], types)
    assert model.effect("c", {"a": tscm.Shift(10.0)}).estimate == pytest.approx(10, abs=0.2)


class Stub:
    def __init__(self, name="stub"):
        self.name = name

    def applies(self, family):
        return True

    def fit(self, family):
        return tscm.Fit(np.zeros(3), 0.0, tscm.Continuous)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rungs": [Stub]}, "list of objects"),
        ({"rungs": [Stub(), Stub()]}, "Two rungs"),
        ({"rungs": [Stub("regions")]}, "Two rungs are named 'regions'"),
        ({"rungs": [Stub()], "learner": Ladder}, "Pass one"),
        ({"rungs": [Stub()]}, "each of the 1,000 values"),
    ],
)
def test_a_rung_that_cannot_be_used_is_refused(options, message):
    with pytest.raises(tscm.InputError, match=message):
        tscm.fit(table_of("linear", 0), [], **options)


class Uniform:
    name = "max"  # as "softmax" ends

    def applies(self, family):
        return family.child.name == "z"

    def fit(self, family):
        return tscm.Fit(np.zeros(len(family.y)), 0.0, tscm.Continuous, rung="uniform on 0 to 1")


def test_only_the_fits_of_built_in_rungs_are_left_to_refine():
    table = causes(np.random.default_rng(0), ROWS)
    table["c"] = pick(np.random.default_rng(1), [table.x / 10 - 5, 0 * table.x, 5 - table.x / 10])
    own, built_in = Ladder(prepare(table), [Uniform()]).fit([(1, ()), (2, (0,))])
    assert (own.rung, built_in.rung) == ("uniform on 0 to 1", "softmax")
    assert isinstance(built_in, Draft) and not isinstance(own, Draft)


@pytest.mark.parametrize(("rows", "most"), [(40, 10), (60, 25), (300, 49)])
def test_many_copies_of_independent_rows_make_no_edge(rows, most):
    rng = np.random.default_rng(rows)
    table = pd.DataFrame(rng.normal(size=(rows, 4)))
    repeated = table.loc[table.index.repeat(rng.integers(most // 2, most + 1, rows))]
    assert not tscm.discover(repeated).graph.edges


class Wave:
    """Far better than the built-in rungs on its families, so that a search learns to skip those."""

    name = "wave"

    def applies(self, family):
        return family.child.name == "y" and "x" in [parent.name for parent in family.parents]

    def fit(self, family):
        x = family.x[:, [parent.name for parent in family.parents].index("x")]
        return tscm.Fit(stats.norm.logpdf(family.y, x + np.sin(40 * x), 0.1), 0.0, tscm.Continuous)


def test_a_rung_without_residuals_can_win_clearly_in_a_wide_search():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(ROWS, 7)), columns=list("xabcdey"))
    table["y"] = table.x + np.sin(40 * table.x) + 0.1 * table.y
    table["a"] += table.y
    found = tscm.discover(table, rungs=[Wave()])
    assert found.graph.has_edge("x", "y") and found.rungs["y"] == "wave"
