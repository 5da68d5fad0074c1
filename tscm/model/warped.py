"""A mechanism that works on a nearly logarithmic scale, for measurements with one long tail."""

import textwrap
from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array

from tscm.model.columns import Column, Kind, Name
from tscm.model.errors import InputError
from tscm.model.mechanisms import Continuous, Values
from tscm.model.nodes import Numbers, assign, node, parameter, show, traced
from tscm.model.parents import Parents


@node
class Warped:
    """`centre + width * sinh(inner)`. Far from `centre`, `inner` is a logarithm, and near it a line.

    Where `inner` passes its `ends`, the curve goes on straight, so that a far draw is not exponentiated.
    """

    inner: Continuous
    centre: Numbers = 0.0
    width: Numbers = 1.0
    ends: Numbers = (-40.0, 40.0)  # finite in 32 bits

    def __post_init__(self) -> None:
        assign(self, centre=parameter(self.centre, "A centre"), width=parameter(self.width, "A width"))
        assign(self, ends=parameter(self.ends, "The ends"))

    def check(self, columns: Mapping[Name, Column]) -> None:
        if not isinstance(self.inner, Continuous):
            raise InputError(f"Warped takes a Continuous mechanism, not a {type(self.inner).__name__}.")
        if not traced(self.width) and (self.width <= 0).any():
            raise InputError(f"The width must be positive, not {show(self.width)}.")
        if np.shape(self.ends) != (2,) or not (traced(self.ends) or self.ends[0] < self.ends[1]):
            raise InputError(f"The ends must be (low, high), not {show(self.ends)}.")

    @property
    def kind(self) -> Kind:
        return "continuous"

    @property
    def parents(self) -> tuple[Name, ...]:
        return self.inner.parents

    def distribution(self, parents: Values) -> dist.Distribution:
        return _Sinh(self.inner.distribution(parents), self.centre, self.width, self.ends)

    def abduct(self, key: Array, value: Array, parents: Parents) -> Array:
        return self.inner.abduct(key, _shrink((value - self.centre) / self.width, self.ends)[0], parents)

    def predict(self, noise: Array, parents: Parents) -> Array:
        return self.centre + self.width * _stretch(self.inner.predict(noise, parents), self.ends)

    def __str__(self) -> str:
        return (
            f"{show(self.centre)} + {show(self.width)} * sinh of:\n{textwrap.indent(str(self.inner), '  ')}"
        )


class _Sinh(dist.Distribution):
    support = dist.constraints.real
    pytree_data_fields = ("inner", "centre", "width", "ends")

    def __init__(self, inner: dist.Distribution, centre: Numbers, width: Numbers, ends: Numbers) -> None:
        self.inner, self.centre, self.width, self.ends = inner, centre, width, ends
        super().__init__(inner.batch_shape, validate_args=False)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        return self.centre + self.width * _stretch(self.inner.sample(key, sample_shape), self.ends)

    def log_prob(self, value: Numbers) -> Array:
        inner, slope = _shrink((value - self.centre) / self.width, self.ends)
        return self.inner.log_prob(inner) - jnp.log(slope * self.width)


def _stretch(inner: Array, ends: Numbers) -> Array:
    curved = jnp.clip(inner, *jnp.asarray(ends))
    return jnp.sinh(curved) + jnp.cosh(curved) * (inner - curved)


def _shrink(outer: Numbers, ends: Numbers) -> tuple[Array, Array]:
    """The inverse of `_stretch`, and the slope of `_stretch` there."""
    curved = jnp.clip(outer, *jnp.sinh(jnp.asarray(ends)))
    slope = jnp.hypot(curved, 1.0)
    return jnp.arcsinh(curved) + (outer - curved) / slope, slope
