import jax.numpy as jnp
import numpyro.distributions as dist
import pytest

from tscm import MLP, TSCM, Categorical, Continuous, Discrete, Grid, Linear, Split

NORMAL, LINE = Continuous(), Linear({"x": 1.0})
THREE, DICE = Categorical("abc", [0.2, 0.3, 0.5]), Discrete(noise=dist.Binomial(5, 0.5))


@pytest.mark.parametrize(
    ("cause", "effect", "status", "reason"),
    [
        (NORMAL, Continuous(LINE), "not covered", "Gaussian"),
        (NORMAL, Continuous(LINE, dist.Logistic()), "covered", "B.2"),
        (NORMAL, Continuous(MLP.random(["x"])), "covered", "B.2"),
        (NORMAL, Continuous(lambda x: jnp.sin(x)), "undecided", "B.2"),
        (NORMAL, Continuous(Split("x", 0, 0, 1)), "not covered", "smooth"),
        (NORMAL, Continuous(Linear({"x": 0.0})), "not covered", "minimal"),
        (NORMAL, Categorical("ab", Split("x", 0, [0.2, 0.8], [0.6, 0.4])), "covered", "4.1"),
        (NORMAL, Discrete(LINE), "not covered", "rounding"),
        (THREE, Continuous(Split("x", {"a"}, 0, 1), dist.Uniform()), "not covered", "whole line"),
        (THREE, Categorical("ab", Split("x", {"a"}, [0.2, 0.8], [0.6, 0.4])), "covered", "B.3"),
        (
            THREE,
            Categorical("abc", Split("x", {"a"}, [0.1, 0.1, 0.8], [0.3, 0.3, 0.4])),
            "not covered",
            "ratio",
        ),
        (THREE, Discrete(Grid({"x": [["a"], ["b"], ["c"]]}, [0, 1, 2])), "not covered", "of its own"),
        (DICE, Categorical("ab", Split("x", 2, [0.2, 0.8], [0.6, 0.4])), "covered", "4.2"),
        (DICE, Discrete(LINE, dist.Bernoulli(0.5)), "covered", "B.1"),
        (DICE, Discrete(Linear({"x": 9.0}), dist.Bernoulli(0.5)), "undecided", "B.1"),
    ],
)
def test_a_pair_gets_its_verdict(cause, effect, status, reason):
    (edge,) = TSCM({"x": cause, "y": effect}).identifiability().itertuples()
    assert (edge.cause, edge.effect, edge.status) == ("x", "y", status)
    assert reason in edge.reason


def test_an_edge_that_no_mechanism_reads_is_named():
    verdicts = TSCM({"x": NORMAL, "y": NORMAL}, graph=[("x", "y")]).identifiability()
    assert "not minimal" in verdicts["reason"][0]
