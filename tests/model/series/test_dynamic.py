"""A model with time, against the closed forms of autoregressions and Markov chains."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import tscm
from tscm.model.loading import load
from tscm.model.series.dynamic import DynamicTSCM


def autoregression(first=0.6, **options):
    x, y = tscm.Linear({"x[t-1]": first, "x[t-2]": -0.3}), tscm.Linear({"x": 2.0, "y[t-1]": 0.5})
    return DynamicTSCM({"x": tscm.Continuous(x), "y": tscm.Continuous(y)}, **options)


def exact(x, y):
    return norm.logpdf(x[2:], 0.6 * x[1:-1] - 0.3 * x[:-2]) + norm.logpdf(y[2:], 2 * x[2:] + 0.5 * y[1:-1])


@pytest.fixture(scope="module")
def table():
    return autoregression().sample(2000)


def test_the_likelihood_is_exact_for_tables_and_under_jit(table):
    model, expected = autoregression(), np.pad(exact(table.x.to_numpy(), table.y.to_numpy()), (2, 0))
    np.testing.assert_allclose(model.log_prob(table[::-1])[::-1], expected, atol=1e-4)
    np.testing.assert_allclose(jax.jit(DynamicTSCM.log_prob)(model, model.encode(table)), expected, atol=1e-4)
    assert expected[2:].mean() == pytest.approx(-2 * norm.entropy(), abs=0.08)


def test_no_lag_crosses_a_unit_or_a_gap(table):
    frame = table.head(12).assign(shop=np.repeat(["a", "b"], 6)).drop(index=8)
    scores = autoregression(unit="shop").log_prob(frame)
    assert frame.t[scores != 0].tolist() == [2, 3, 4, 5, 11]


def test_the_impulse_response_is_exact():
    x, y = np.zeros(10), np.zeros(10)
    for t in range(3, 10):
        x[t] = 0.6 * x[t - 1] - 0.3 * x[t - 2] + (t == 3)
        y[t] = 2 * x[t] + 0.5 * y[t - 1]
    response = autoregression().response({"x": tscm.Shift(1.0)}, 10, at=3, paths=8)
    np.testing.assert_allclose(response, np.column_stack([x, y]), atol=1e-4)


def test_each_unit_continues_from_its_own_end():
    history = {"shop": list("aabb"), "t": [0, 1, 5, 6], "x": [10.0, 20.0, 0.0, -10.0], "y": 0.0}
    drawn = autoregression(unit="shop").sample(1, history=history, paths=2000)
    assert drawn.groupby("shop").t.first().tolist() == [2, 7]
    np.testing.assert_allclose(drawn.groupby("shop").x.mean(), [9, -6], atol=0.1)
    with pytest.raises(tscm.InputError, match="must end with 2 steps"):
        autoregression().sample(1, history={"t": [0, 5], "x": [1.0, 2.0], "y": 0.0})


def test_a_markov_chain_with_a_season_settles_where_it_should():
    moves = tscm.Split("state[t-1]", {"dry"}, [0.9, 0.1], [0.3, 0.7])
    sales = tscm.Continuous(tscm.Linear({"t mod 2": {1: 5.0}}))
    drawn = DynamicTSCM({"state": tscm.Categorical(["dry", "wet"], moves), "sales": sales}).sample(8000)
    assert (drawn.state == "wet").mean() == pytest.approx(0.25, abs=0.03)
    np.testing.assert_allclose(drawn.groupby(drawn.t % 2).sales.mean(), [0, 5], atol=0.1)


def test_optimising_gives_least_squares(table):
    start = autoregression(first=0.0)
    step, _ = tscm.optimize(start.step, start.windows(table), variables=["x"])
    x = table.x.to_numpy()
    slope = np.linalg.lstsq(np.column_stack([x[1:-1], x[:-2], np.ones(1998)]), x[2:])[0][0]
    response = DynamicTSCM.of(step).response({"x": tscm.Shift(1.0)}, 10, at=3, paths=8)
    assert response.x[4] == pytest.approx(slope, abs=0.005)


def test_it_is_saved_and_drawn(table, tmp_path):
    autoregression().save(tmp_path / "model.tscm")
    model = load(tmp_path / "model.tscm")
    pd.testing.assert_frame_equal(model.sample(2000), table)
    assert model.graph.edges["x[t-2]", "x"]["lag"] == 2
    assert "y[t-1]" in [text.get_text() for text in tscm.plot_graph(model).axes[0].texts]


def test_mistakes_are_named():
    with pytest.raises(tscm.InputError, match=r"z\[t-1\]"):
        DynamicTSCM({"x": tscm.Continuous(tscm.Linear({"z[t-1]": 1.0}))})
    with pytest.raises(tscm.InputError, match="`at`"):
        autoregression().sample(5, do={"x": 1.0}, at=5)
    with pytest.raises(tscm.InputError, match="intervention names"):
        autoregression().do({"x[t-1]": 1.0})
