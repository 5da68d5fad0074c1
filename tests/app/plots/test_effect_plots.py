import io

import matplotlib.pyplot as plt
import numpy as np
import pytest

import tscm
from tscm.app.plots.effects import plot_effect

plt.switch_backend("agg")


@pytest.fixture(scope="module")
def table():
    dose, chance, noise = np.random.default_rng(0).normal(size=(3, 200))
    return {"dose": dose, "$\\sex$": chance > 0, "pain": dose + noise}


def test_the_curve_and_the_intervals_are_the_results(table):
    result = tscm.estimate(table, "dose", "pain", adjust=[])
    figure = plot_effect(result, by="$\\sex$")
    np.testing.assert_allclose(figure.axes[0].lines[0].get_ydata(), result.curve["mean"])
    drawn = [segment[:, 0] for segment in figure.axes[1].collections[0].get_segments()]
    np.testing.assert_allclose(drawn, [result.interval, *result.by("$\\sex$")[["low", "high"]].to_numpy()])
    figure.savefig(io.BytesIO(), format="svg")  # a name is no formula
    plt.close(figure)


def test_an_effect_that_is_not_identified_is_not_drawn(table):
    with pytest.raises(tscm.InputError, match="not identified"):
        plot_effect(tscm.estimate(table, "dose", "pain", graph=[("pain", "dose")]))
