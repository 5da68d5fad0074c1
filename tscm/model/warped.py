"""A mechanism that works on a nearly logarithmic scale, for measurements with one long tail."""

import textwrap
from typing import Any

import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array

from tscm.model.columns import Kind, Name
from tscm.model.mechanisms import Continuous, Values
from tscm.model.nodes import Numbers, assign, node, parameter, show
from tscm.model.parents import Parents


@node
class Warped:
    """`centre + width * sinh(inner)`. Far from `centre`, `inner` is a logarithm, and near it a line."""

    inner: Continuous
    centre: Numbers = 0.0
    width: Numbers = 1.0

    def __post_init__(self) -> None:
        assign(self, centre=parameter(self.centre, "A centre"), width=parameter(self.width, "A width"))

    @property
    def kind(self) -> Kind:
        return "continuous"

    @property
    def parents(self) -> tuple[Name, ...]:
        return self.inner.parents

    def distribution(self, parents: Values) -> dist.Distribution:
        return _Sinh(self.inner.distribution(parents), self.centre, self.width)

    def abduct(self, key: Array, value: Array, parents: Parents) -> Array:
        return self.inner.abduct(key, jnp.arcsinh((value - self.centre) / self.width), parents)

    def predict(self, noise: Array, parents: Parents) -> Array:
        return _stretch(self.inner.predict(noise, parents), self.centre, self.width)

    def __str__(self) -> str:
        return (
            f"{show(self.centre)} + {show(self.width)} * sinh of:\n{textwrap.indent(str(self.inner), '  ')}"
        )


class _Sinh(dist.Distribution):
    support = dist.constraints.real
    pytree_data_fields = ("inner", "centre", "width")

    def __init__(self, inner: dist.Distribution, centre: Numbers, width: Numbers) -> None:
        self.inner, self.centre, self.width = inner, centre, width
        super().__init__(inner.batch_shape, validate_args=False)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        return _stretch(self.inner.sample(key, sample_shape), self.centre, self.width)

    def log_prob(self, value: Numbers) -> Array:
        offset = value - self.centre
        return self.inner.log_prob(jnp.arcsinh(offset / self.width)) - jnp.log(jnp.hypot(offset, self.width))


def _stretch(inner: Array, centre: Numbers, width: Numbers) -> Array:
    return centre + width * jnp.sinh(inner.clip(-40, 40))  # finite in 32 bits
