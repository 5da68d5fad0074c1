"""A mechanism for measurements that cannot be negative."""

from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array

from tscm._util.errors import InputError
from tscm.data.columns import Bounds, Kind, Name
from tscm.model.distributions.families import Tails
from tscm.model.distributions.law import Law
from tscm.model.distributions.tails import log_between, log_density, log_tails
from tscm.model.mechanisms.protocol import Values, exact_values, noise_law
from tscm.model.parts.description import Description, description_of
from tscm.model.parts.nodes import Numbers, node
from tscm.model.parts.parents import Parents


@node
class Folded:
    """`abs(inner)`: what a continuous mechanism puts below zero is mirrored above it.

    Args:
        inner: A mechanism with a density, such as `Continuous` or `Warped`.

    Examples:
        >>> float(tscm.Folded(tscm.Continuous()).distribution({}).log_prob(-1.0))
        -inf
    """

    inner: Any
    bounds = Bounds(0, None)

    def __post_init__(self) -> None:
        if getattr(self.inner, "kind", None) != "continuous" or len(exact_values(self.inner)):
            raise InputError("Folded takes a mechanism with a density. With Atoms, fold its `otherwise`.")

    @property
    def kind(self) -> Kind:
        return "continuous"

    @property
    def parents(self) -> tuple[Name, ...]:
        return self.inner.parents

    def distribution(self, parents: Values) -> dist.Distribution:
        return _Absolute(self.inner.distribution(parents))

    def abduct(self, key: Array, value: Array, parents: Parents) -> Any:
        side, inner = jax.random.split(key)
        law = self.inner.distribution(parents)
        mirrored = jax.random.logistic(side, value.shape) < law.log_prob(-value) - law.log_prob(value)
        return self.inner.abduct(inner, jnp.where(mirrored, -value, value), parents)

    def predict(self, noise: Any, parents: Parents) -> Array:
        return jnp.abs(self.inner.predict(noise, parents))

    def noise_law(self) -> Any:
        return noise_law(self.inner)

    def describe(self) -> Description:
        return description_of(self.inner) | {"sign": "made positive"}


class _Absolute(Law):
    support = dist.constraints.nonnegative
    pytree_data_fields = ("inner",)

    def __init__(self, inner: dist.Distribution) -> None:
        self.inner = inner
        super().__init__(inner.batch_shape, validate_args=False)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        return jnp.abs(self.inner.sample(key, sample_shape))

    def log_prob(self, value: Numbers) -> Array:
        both = jnp.logaddexp(log_density(self.inner, value), log_density(self.inner, -value))
        return jnp.where(value < 0, -jnp.inf, both)

    def log_tails(self, value: Array) -> Tails:
        size = jnp.maximum(value, 0)
        start, end = log_tails(self.inner, -size), log_tails(self.inner, size)
        return log_between(start, end), jnp.logaddexp(start[0], end[1])
