import jax.numpy as jnp
import numpyro.distributions as dist
import pytest

from tscm import TSCM, Categorical, Continuous, Discrete, Linear, Split


@pytest.fixture(scope="session")
def clinic():
    return TSCM(
        {
            "age": Discrete(noise=dist.Poisson(45.0)),
            "drug": Categorical(["none", "low", "high"], Split("age", 50, [0.7, 0.2, 0.1], [0.1, 0.4, 0.5])),
            "pressure": Continuous(
                Split("drug", {"none"}, Linear({"age": 0.6}, 100.0), lambda age: 110 + 5 * jnp.log1p(age)),
                noise=dist.StudentT(4.0, 0.0, 3.0),
            ),
        }
    )


@pytest.fixture(scope="session")
def chain():
    """group -> x -> y -> count, and group -> y. Every query on it has a closed form."""
    return TSCM(
        {
            "group": Categorical(["a", "b"], [0.7, 0.3]),
            "x": Continuous(Linear({"group": {"b": 2.0}})),
            "y": Continuous(Split("group", {"a"}, Linear({"x": 1.0}), Linear({"x": 3.0}))),
            "count": Discrete(Linear({"y": 1.0}), bounds=(0, None)),
        }
    )
