"""Two extensions that need no change to the package: oblique regions and a post-nonlinear mechanism."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist

import tscm
from tscm import TSCM, Continuous, Linear


@tscm.node
class Oblique(tscm.Partition):
    """The first leaf where `border` is at most zero, and the second elsewhere."""

    border: Linear
    leaves: tscm.Stack

    @property
    def reads(self):
        return self.border.parents

    def region(self, parents):
        return (self.border(parents) > 0).astype(int)

    def shares(self, parents):  # optional: lets `optimize` move the border
        above = jax.nn.sigmoid(self.border(parents) / parents.softness[self.reads[0]])
        return jnp.stack([1 - above, above])

    def conditions(self):  # optional: readable rules
        return [(f"{self.border} <= 0",), (f"{self.border} > 0",)]


@tscm.node
class PostNonlinear:
    """`exp(mean + spread * noise)`: a distortion that acts after the noise."""

    mean: Any
    spread: Any
    kind = "continuous"

    @property
    def parents(self):
        return tuple(dict.fromkeys(self.mean.parents + self.spread.parents))

    def distribution(self, parents):
        return dist.LogNormal(parents.read(self.mean), parents.read(self.spread))

    def abduct(self, key, value, parents):  # optional, with `predict`: counterfactuals
        return (jnp.log(value) - self.mean(parents)) / self.spread(parents)

    def predict(self, noise, parents):
        return jnp.exp(self.mean(parents) + self.spread(parents) * noise)

    def describe(self):  # optional: its text, and its rules in reports
        return {"value": "exp(mean + spread * noise)", "mean": self.mean, "spread": self.spread}


def build(tilt, low, high, slope, spread):
    regions = Oblique(Linear({"a": 1.0, "b": tilt}), [low, high])
    return TSCM(
        {
            "a": Continuous(),
            "b": Continuous(),
            "c": Continuous(regions, dist.Normal(0.0, spread)),
            "d": PostNonlinear(Linear({"c": slope}), tscm.Exp(math.log(spread))),
        }
    )


truth = build(tilt=-0.7, low=-1.0, high=2.0, slope=0.5, spread=0.3)
tscm.check_laws(truth["c"].mean)
tscm.check_laws(truth["d"])

table = truth.sample(2000, seed=0)
fitted, _ = tscm.optimize(build(0.0, 0.0, 0.0, 0.0, 1.0), table, variables=["c", "d"])
print(fitted)
print(f"nats a row below the truth: {(truth.log_prob(table) - fitted.log_prob(table)).mean():.3f}")
print(fitted.counterfactual(table.head(3), {"c": tscm.Shift(1.0)}))

fitted.save("extended.tscm")
assert str(tscm.load("extended.tscm")) == str(fitted)
