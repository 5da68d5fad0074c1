"""Draws that are put together from parts, against the laws that `log_prob` scores and against SciPy."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import tscm
from tscm import TSCM, Categorical, Continuous, Linear, Softmax
from tscm.model.parts.combined import Blend, Restricted
from tscm.model.parts.forest import Forest
from tscm.model.parts.searching import count_within
from tscm.model.runtime.blocks import BLOCK

ROWS = 60_000  # more than one thread takes at a time
RNG = np.random.default_rng(0)
FOREST = Forest(
    (("x", None),),
    1,
    np.zeros((3, 3)),
    [[0.5] * 3, [1.5] * 3, [0.5] * 3],
    [[[1, 2], [1, 1], [2, 2]]] * 3,
    RNG.dirichlet(np.ones(4), (3, 3)),
)
SOFTMAX = Softmax(Linear({"x": [0.0, 1.0, -1.0, 0.5]}))
TABLE = tscm.Grid({"x": [0.5]}, [[0.5, 0.0, 0.25, 0.25], [0.1, 0.2, 0.7, 0.0]])
MIXTURE = Blend([SOFTMAX, FOREST, TABLE], [0.2, 0.5, 0.3])
FACTORS = [[[0.0, -1.0, 0.5, -16.0], [-2.0, 0.0, 0.0, 0.0], [0.0] * 4]]
RESTRICTED = Restricted(MIXTURE, ["x"], [[0.0, 2.0]], FACTORS)
LEAVES = {
    "forest": FOREST,
    "table": TABLE,
    "mixture": MIXTURE,
    "restricted twice": Restricted(RESTRICTED, ["x"], [[0.0, 1.0]], FACTORS),
    "no mixture": Blend([[0.25] * 4, SOFTMAX], [1.2, -0.2]),
}


def with_a_parent(mechanism):
    return TSCM({"x": tscm.Atoms([0, 1, 2], [0.3, 0.3, 0.4]), "y": mechanism})


def require_the_models_law(model, outcomes):
    table = model.sample(ROWS)
    cells = pd.MultiIndex.from_product([range(3), outcomes], names=["x", "y"])
    expected = ROWS * np.exp(model.log_prob(cells.to_frame(index=False)))
    counts = table.value_counts().reindex(cells, fill_value=0).to_numpy()
    is_common = expected > 0.01
    assert counts[is_common].sum() == ROWS
    assert stats.chisquare(counts[is_common], expected[is_common], sum_check=False).pvalue > 0.001
    assert table[:50].equals(model.sample(50))
    assert table[: ROWS - 9].equals(model.sample(ROWS - 9))


@pytest.mark.parametrize("leaf", LEAVES.values(), ids=LEAVES)
def test_a_level_follows_its_probabilities(leaf):
    require_the_models_law(with_a_parent(Categorical("abcd", leaf)), list("abcd"))


def test_atoms_beside_a_reshaped_and_recorded_number_follow_their_law():
    reshaped = tscm.Reshaped(Continuous(Linear({"x": 0.3})), FOREST)
    recorded = tscm.Recorded(reshaped, 0.5, [-1.0, 0.0, 2.0], [-1.25, 0.25, 1.75], bounds=(-2, 2))
    model = with_a_parent(tscm.Atoms([0.0, 1.0, 7.0], MIXTURE, recorded))
    require_the_models_law(model, [*np.arange(-4, 5) / 2, 7.0])


def test_rejected_draws_leave_the_truncated_law():
    model = TSCM({"x": Continuous(), "y": tscm.Bounded(Continuous(), Linear({"x": 1.0}), 6.0)})
    table = model.sample(BLOCK + 500)  # where x is high, every try is rejected
    ranks = stats.truncnorm.cdf(table["y"], table["x"], 6.0)
    assert stats.kstest(ranks, "uniform").pvalue > 0.001
    assert stats.kstest(ranks[table["x"] > 1.5], "uniform").pvalue > 0.001
    assert table[:300].equals(model.sample(300))
    np.testing.assert_allclose(
        model.do({"y": tscm.Shift(1.0)}).sample(300)["y"], table["y"][:300] + 1, atol=1e-6
    )


def test_limits_within_limits_draw_independent_rows():
    y = tscm.Bounded(tscm.Bounded(Continuous(), 0.0, None), None, 1.0)
    drawn = TSCM({"y": y}).sample(2000).y
    assert drawn.duplicated().sum() < 5 and stats.kstest(drawn, stats.truncnorm(0, 1).cdf).pvalue > 0.01


def test_no_rows_can_be_drawn_within_limits_that_vary():
    limit = tscm.Grid({"x": [0.0]}, [Linear({"x": 1.0}), Linear({"x": 2.0})])
    assert TSCM({"x": Continuous(), "y": tscm.Bounded(Continuous(), limit, None)}).sample(0).shape == (0, 2)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 20), max_size=40))
def test_the_search_agrees_with_numpys(entries):
    table, values = np.sort(entries), np.arange(-2, 43) / 2
    np.testing.assert_array_equal(
        count_within(table, 0, len(table), values), np.searchsorted(table, values, "right")
    )
