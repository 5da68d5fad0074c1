"""A number whose noise changes its shape with the parents."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array

from tscm._util.errors import InputError
from tscm.data.columns import Bounds, Column, Kind, Name
from tscm.model.distributions.families import Tails, tails
from tscm.model.distributions.law import Law
from tscm.model.distributions.tails import log_density, log_tails, quantile
from tscm.model.mechanisms.conditional import KeepsQuantile
from tscm.model.mechanisms.protocol import Values, bounds_of, exact_values
from tscm.model.parts.description import Description, description_of
from tscm.model.parts.leaves import as_leaf, parents_of
from tscm.model.parts.nodes import Numbers, assign, node
from tscm.model.parts.parents import Parents
from tscm.model.parts.steps import Scales

_TINY = 1e-30


@node
class Reshaped(KeepsQuantile):
    """A mixture of slices of `inner`, which is cut into equally likely ones. The parents set their weights.

    In a counterfactual, a row keeps its quantile.

    Args:
        inner: A mechanism with a density and a cdf.
        shares: A list, a leaf or a partition, with a positive probability for each slice, from low to high.

    Examples:
        >>> round(float(tscm.Reshaped(tscm.Continuous(), [0.2, 0.8]).distribution({}).cdf(0.0)), 3)
        0.2
    """

    inner: Any
    shares: Any

    def __post_init__(self) -> None:
        assign(self, shares=as_leaf(self.shares))

    @property
    def kind(self) -> Kind:
        return "continuous"

    @property
    def parents(self) -> tuple[Name, ...]:
        return parents_of([self.inner, self.shares])

    @property
    def bounds(self) -> Bounds:
        return bounds_of(self.inner)

    def check(self, columns: Mapping[Name, Column]) -> None:
        if getattr(self.inner, "kind", None) != "continuous" or len(exact_values(self.inner)):
            raise InputError("Reshaped takes a mechanism with a density.")

    def distribution(self, parents: Values) -> dist.Distribution:
        parents = Parents.of(parents)
        shares = parents.read(self.shares)
        return _Sliced(self.inner.distribution(parents), shares / shares.sum(-1, keepdims=True))

    def stepped(self, step: "Reshaped", scales: Scales) -> dict[str, Any]:
        return {"shares": scales.moved(self.shares, step.shares, "probabilities")}

    def describe(self) -> Description:
        return description_of(self.inner) | {"weights of its quantiles": self.shares}


class _Sliced(Law):
    pytree_data_fields = ("inner", "shares")

    def __init__(self, inner: dist.Distribution, shares: Array) -> None:
        self.inner, self.shares = inner, shares
        super().__init__(inner.batch_shape, validate_args=False)

    @property
    def support(self) -> Any:
        return self.inner.support

    def _from_each_end(self) -> tuple[Array, Array]:
        return self.shares, self.shares[..., ::-1]

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        return self.quantile(jax.random.logistic(key, (*sample_shape, *self.batch_shape)))

    def log_prob(self, value: Numbers) -> Array:
        count = self.shares.shape[-1]
        below = jax.lax.stop_gradient(tails(self.inner, jnp.asarray(value))[0])
        is_own = jnp.floor(below * count).clip(0, count - 1)[..., None] == np.arange(count)
        return log_density(self.inner, value) + jnp.log(count * (self.shares * is_own).sum(-1))

    def tails(self, value: Array) -> Tails:
        below, above = map(_reweighted, tails(self.inner, value), self._from_each_end())
        return below, above

    def log_tails(self, value: Array) -> Tails:
        def side(log_mass: Array, shares: Array) -> Array:
            mass = jnp.exp(jnp.maximum(log_mass, np.log(_TINY)))
            return log_mass + jnp.log(_reweighted(mass, shares)) - jnp.log(mass)

        below, above = map(side, log_tails(self.inner, value), self._from_each_end())
        return below, above

    def quantile(self, log_odds: Array) -> Array:
        masses = jax.nn.sigmoid(log_odds), jax.nn.sigmoid(-log_odds)
        below, above = map(_unweighted, masses, self._from_each_end())
        return quantile(self.inner, jnp.log(below + _TINY) - jnp.log(above + _TINY))


def _reweighted(mass: Array, shares: Array) -> Array:
    """The new mass of a tail of `inner`. `shares` start at that tail's end."""
    count = shares.shape[-1]
    return (shares * (count * mass[..., None] - np.arange(count)).clip(0, 1)).sum(-1)


def _unweighted(mass: Array, shares: Array) -> Array:
    """The inverse of `_reweighted`."""
    before = shares @ np.triu(np.ones((shares.shape[-1],) * 2, np.float32), 1)
    return ((mass[..., None] - before) / shares).clip(0, 1).mean(-1)
