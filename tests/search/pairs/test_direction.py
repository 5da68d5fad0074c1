import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import tscm
from tscm.search.dc import crosstab, dependences

ROWS = 1000
LABELS = np.array(list("abcdefghijkl"))


def curved(rng):
    x = rng.uniform(-2, 2, ROWS)
    return x, np.sin(2 * x) + rng.normal(0, 0.3, ROWS)


def counted(rng):
    return tuple(np.round(8 * values).astype(int) for values in curved(rng))


def shifted(rng):
    x = rng.integers(6, size=ROWS)
    return LABELS[x], 2 * x + rng.normal(0, 0.6 * (1 + x % 3))


def cut(rng):
    x = rng.normal(size=ROWS)
    return x, LABELS[((x > 0.3) ^ (rng.random(ROWS) < 0.15)) * 1]


def grouped(rng):
    x = rng.integers(12, size=ROWS)
    totals = np.array([[0.5, 0.8, 0.95], [0.05, 0.25, 0.5]])[x % 2]
    return LABELS[x], LABELS[(rng.random((ROWS, 1)) > totals).sum(axis=1)]


def pair(model, seed=0, names=("cause", "effect")):
    return pd.DataFrame(dict(zip(names, model(np.random.default_rng(seed)), strict=True)))


@pytest.mark.parametrize("model", [curved, counted, shifted, cut, grouped])
@pytest.mark.parametrize("names", [("a", "b"), ("b", "a"), (1, "a")])
def test_finds_and_supports_the_cause_of_every_combination_of_types(model, names):
    found = tscm.direction(pair(model, names=names))
    assert (found.cause, found.other) == names
    assert found.evidence["margin"] > 0 and found.confidence >= found.evidence["needed"]


def moved(rng):
    x = rng.integers(3, size=ROWS)
    return LABELS[x], 3 * x + rng.normal(size=ROWS)


@pytest.mark.parametrize("model", [curved, counted, moved])
def test_tracer_finds_the_cause(model):
    assert tscm.direction(pair(model), method="tracer").cause == "cause"


@pytest.mark.parametrize("method", ["auto", "tracer", "dc"])
@pytest.mark.parametrize("model", [counted, shifted, grouped])
def test_the_order_of_columns_and_rows_does_not_matter(model, method):
    frame = pair(model)
    assert tscm.direction(frame, method=method) == tscm.direction(frame.iloc[::-1, ::-1], method=method)


def test_units_and_one_wild_value_do_not_matter():
    frame = pair(curved)
    expected = tscm.direction(frame).evidence["margin"]
    assert tscm.direction(frame * [1e9, 1e-9] + [1e12, 0]).evidence["margin"] == pytest.approx(
        expected, rel=0.01
    )
    frame.loc[0, "effect"] = 1e12
    assert tscm.direction(frame).cause == "cause"


def linear_gaussian(rng):
    x = rng.normal(size=300)
    return x, x + rng.normal(0, rng.uniform(0.3, 2), 300)


def independent(rng):
    return rng.exponential(size=300), rng.poisson(4, 300)


def unrelated_labels(rng):
    return rng.choice(LABELS, 300), rng.choice(LABELS[:3], 300)


def free_table(rng):
    return LABELS[np.array(np.divmod(rng.choice(30, ROWS, p=rng.dirichlet(np.ones(30))), 5))]


@pytest.mark.parametrize("model", [linear_gaussian, independent, unrelated_labels, free_table])
def test_abstains_where_no_direction_can_be_told(model):
    answers = [tscm.direction(pair(model, seed)) for seed in range(40)]
    assert sum(answer.cause is not None for answer in answers) <= 2
    assert {answer.lean for answer in answers} == {"cause", "effect"}


def test_a_censored_effect_is_not_called_the_cause():
    def censored(rng):
        x = rng.normal(size=ROWS)
        return x, np.maximum(x + rng.normal(size=ROWS), 0)

    assert all(tscm.direction(pair(censored, seed)).cause != "effect" for seed in range(5))


def test_a_date_is_never_an_effect():
    frame = pair(curved)
    frame["effect"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(frame.effect * 100, "D")
    assert tscm.direction(frame).cause == "effect"


def test_dc_is_undecided_within_epsilon():
    frame = pair(counted)
    forward, reverse = dependences(crosstab(*(pd.factorize(frame[name])[0] for name in frame)))
    gap, lean = abs(forward - reverse), "cause" if forward < reverse else "effect"
    decided, undecided = (tscm.direction(frame, method="dc", epsilon=gap * k) for k in (0.9, 1.1))
    assert (decided.cause, undecided.cause, undecided.lean) == (lean, None, lean)
    assert decided.evidence["margin"] == pytest.approx(gap, abs=1e-4)
    assert str(undecided).startswith(f"Undecided (leans {lean} -> ")


@pytest.mark.parametrize("method", ["auto", "tracer", "dc"])
@pytest.mark.parametrize(
    ("change", "types", "reason"),
    [
        (lambda f: f.assign(effect=1.0), None, "set aside"),
        (lambda f: f.assign(effect=2 * f.cause), None, "copy"),
        (lambda f: f.assign(effect=2 * f.cause), {"cause": "continuous", "effect": "continuous"}, "exactly"),
        (lambda f: f.mask(np.arange(ROWS)[:, None] % 2 == [0, 1]), None, "0 rows"),
        (
            lambda f: f.assign(cause=f.cause.where(f.effect > 0), effect=f.effect.clip(upper=0)),
            None,
            "constant",
        ),
    ],
)
def test_a_pair_without_evidence_is_undecided_with_the_reason(change, types, reason, method):
    found = tscm.direction(change(pair(curved)), types, method)
    assert found.cause is None
    assert reason in found.reason


@pytest.mark.parametrize("method", ["auto", "tracer", "dc"])
@pytest.mark.parametrize("rows", [10, 13, 40])
def test_short_and_coarse_columns_give_finite_evidence(rows, method):
    rng = np.random.default_rng(rows)
    columns = {
        "real": rng.normal(size=rows),
        "three": np.arange(rows) % 3,
        "label": rng.choice(LABELS[:2], rows),
    }
    columns |= {"rare": np.arange(rows) == 0, "spike": np.append(np.zeros(rows - 2), [1.5, 7.5])}
    found = tscm.directions(pd.DataFrame(columns), {"three": "discrete", "spike": "continuous"}, method)
    assert len(found) == 10
    assert np.isfinite(found.margin).all()


def test_every_pair_of_a_table_is_judged_as_it_would_be_alone():
    frame = pair(curved).assign(idle=np.random.default_rng(1).normal(size=ROWS), same=3)
    frame.loc[:99, "idle"] = np.nan
    found = tscm.directions(frame)
    assert found[found.supported][["lean", "other"]].to_numpy().tolist() == [["cause", "effect"]]
    assert found.reason.tolist() == [
        tscm.direction(frame[[r.lean, r.other]]).reason for r in found.itertuples()
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"method": "best"}, "auto, tracer, dc"), ({"epsilon": np.nan}, "epsilon"), ({"seed": -1}, "seed")],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(tscm.InputError, match=message):
        tscm.direction(pair(curved), **options)


def test_a_pair_has_two_columns():
    with pytest.raises(tscm.InputError, match="has 3"):
        tscm.direction(pair(curved).assign(third=1))
    with pytest.raises(tscm.InputError, match="two usable"):
        tscm.directions(pair(curved).assign(effect=1))


def test_the_default_imports_neither_scikit_learn_nor_numpyro():
    code = """import sys, numpy, tscm
tscm.direction(numpy.random.default_rng(0).normal(size=(50, 2)))
print({"sklearn", "numpyro", "scipy.stats"} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_further_rungs_are_tried_by_the_default_alone():
    tried = []

    class Watcher:
        name = "watcher"

        def applies(self, family):
            tried.append((family.child.name, len(family.parents)))
            return False

        def fit(self, family):
            raise AssertionError

    assert tscm.directions(pair(curved), rungs=[Watcher()]).lean.tolist() == ["cause"]
    assert {("cause", 1), ("effect", 1)} <= set(tried)
    with pytest.raises(tscm.InputError, match="no rungs"):
        tscm.direction(pair(curved), method="dc", rungs=[Watcher()])
