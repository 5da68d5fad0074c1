import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest

import tscm
from tscm import TSCM, Atoms, Categorical, Continuous, Discrete, Folded, InputError, Linear, Shift, Split
from tscm.model.mechanisms.interventions import Fixed, Shifted
from tscm.model.mechanisms.protocol import exact_values, finite_support, shares_noise

SPIKE = Atoms([0.1], [0.5, 0.5], Continuous())


@tscm.node
class Skewed:
    centre: Split
    kind = "continuous"
    parents = ("x",)

    def distribution(self, parents):
        return dist.Gumbel(parents.read(self.centre))

    def describe(self):
        return {"mode": self.centre, "shape": "Gumbel"}


def test_one_description_gives_a_users_class_its_text():
    model = TSCM({"x": Continuous(), "y": Skewed(Split("x", 0.5, 1.0, 2.0))})
    assert str(model["y"]) == "mode:\n  1  if x <= 0.5\n  2  if x > 0.5\nshape: Gumbel"


@pytest.mark.parametrize(
    ("old", "new", "shared"),
    [
        (Continuous(1.0), Shifted(Continuous(Linear({"x": 2.0})), 1.0), True),
        (Continuous(), Folded(Continuous(3.0, dist.Normal(0.0, 1.0))), True),
        (Continuous(), Continuous(noise=dist.Normal(0.0, 2.0)), False),
        (Continuous(), Continuous(noise=dist.Laplace(0.0, 1.0)), False),
        (SPIKE, Atoms([2.0], [0.1, 0.9], Continuous(1.0)), True),
        (SPIKE, Atoms([0.1, 2.0], [0.1, 0.1, 0.8], Continuous()), False),
        (Categorical("ab", [0.5, 0.5]), Categorical("ab", [0.1, 0.9]), True),
        (Categorical("ab", [0.5, 0.5]), Fixed(0, "categorical", ("a", "b")), False),
        (Fixed(0, "continuous"), Fixed(1, "continuous"), False),
    ],
)
def test_noise_is_shared_where_it_has_one_law(old, new, shared):
    assert shares_noise(old, new) is shared


@pytest.mark.parametrize(
    ("mechanism", "values"),
    [
        (Categorical("abc", [0.2, 0.3, 0.5]), [0, 1, 2]),
        (Discrete(bounds=(2, 4)), [2, 3, 4]),
        (Discrete(5, dist.Bernoulli(0.3)), [5, 6]),
        (Shifted(Discrete(bounds=(2, 3)), 5), [7, 8]),
        (Atoms([9, 1], [0.2, 0.3, 0.5], Discrete(bounds=(0, 1))), [0, 1, 9]),
        (Fixed(0.1, "continuous"), [0.1]),
        (Discrete(bounds=(0, None)), None),
        (SPIKE, None),
    ],
)
def test_few_values_are_listed(mechanism, values):
    np.testing.assert_array_equal(finite_support(mechanism), values)


def test_exact_values_follow_a_shift():
    assert exact_values(TSCM({"x": SPIKE}).do({"x": Shift(0.2)})["x"]).tolist() == [0.1 + 0.2]


def test_an_intervention_takes_a_value_for_each_row(chain):
    def drawn(x):
        return chain.do({"group": ["b", "a"], "x": x, "y": Shift(jnp.array([0.0, 100.0]))}).draw(key, 2)

    key = jax.random.key(0)
    rows = jax.jit(drawn)(jnp.array([50.0, -50.0]))
    assert rows["group"].tolist() == [1, 0]
    assert rows["y"].tolist() == pytest.approx([150, 50], abs=5)
    with pytest.raises(InputError, match="missing value in row 2"):
        chain.do({"x": [1.0, None]})
