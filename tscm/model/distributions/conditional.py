"""The NumPyro distributions of a variable given its parents. Outside its support each scores -inf."""

import math
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions import constraints
from numpyro.distributions.transforms import AffineTransform

from tscm._util.errors import InputError
from tscm.data.columns import Bounds
from tscm.model.distributions.intervals import log_density, log_mass
from tscm.model.parts.nodes import Numbers

_LARGEST = 2**31 - 128  # the largest int32 that a 32-bit float holds


class Affine(dist.Distribution):
    """`loc + scale * noise`. An integer noise has no scale."""

    pytree_data_fields = ("noise", "loc", "scale")

    def __init__(self, noise: dist.Distribution, loc: Numbers, scale: Numbers | None = None) -> None:
        self.noise, self.loc, self.scale = noise, loc, scale
        super().__init__(jnp.broadcast_shapes(noise.batch_shape, jnp.shape(loc)), validate_args=False)

    @property
    def support(self) -> Any:
        if self.noise.is_discrete:
            return constraints.integer_greater_than(-_LARGEST)
        scale = 1.0 if self.scale is None else self.scale
        return AffineTransform(self.loc, scale, self.noise.support).codomain

    @property
    def has_rsample(self) -> bool:
        return bool(self.noise.has_rsample)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        noise = self.noise.expand(self.batch_shape).sample(key, sample_shape)
        return self.loc + (noise if self.scale is None else self.scale * noise)

    def log_prob(self, value: Numbers) -> Array:
        if self.scale is None:
            return log_density(self.noise, value - self.loc)
        return log_density(self.noise, (value - self.loc) / self.scale) - jnp.log(self.scale)


def checked_bounds(bounds: Any) -> Bounds:
    ends = tuple(bounds) if isinstance(bounds, Iterable) else ()
    given = [end for end in ends if end is not None]
    if len(ends) != 2 or any(end % 1 for end in given) or given != sorted(given):
        raise InputError(f"The bounds must be whole numbers (low, high) or None, not {bounds!r}.")
    low, high = (None if end is None else int(end) for end in ends)
    return Bounds(low, high)


class Rounded(dist.Distribution):
    """`loc + scale * noise`, stretched by any `curve`, rounded to an integer and clipped to `bounds`."""

    pytree_data_fields = ("noise", "loc", "scale", "curve")
    pytree_aux_fields = ("bounds",)

    def __init__(
        self, noise: dist.Distribution, loc: Numbers, scale: Numbers, bounds: Bounds, curve: Any = None
    ) -> None:
        self.noise, self.loc, self.scale, self.bounds, self.curve = noise, loc, scale, bounds, curve
        super().__init__(jnp.shape(loc), validate_args=False)

    @property
    def support(self) -> Any:
        low, high = self.bounds
        low = -_LARGEST if low is None else low
        if high is None:
            return constraints.integer_greater_than(low)
        return constraints.integer_interval(low, high)

    def from_noise(self, noise: Array) -> Array:
        value = self.loc + self.scale * noise
        value = value if self.curve is None else self.curve.stretch(value)
        return jnp.clip(jnp.clip(jnp.round(value), -_LARGEST, _LARGEST).astype(int), *self.bounds)

    def interval(self, value: Numbers) -> tuple[Array, Array, Array, Array]:
        """The middle and the width of the noise that gives `value`, and whether each end is open."""
        low, high = (jnp.asarray(end is not None and value == end) for end in self.bounds)
        middle, width = (value, 1) if self.curve is None else self.curve.cell(value)
        return (middle - self.loc) / self.scale, jnp.asarray(width / self.scale), low, high

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        return self.from_noise(self.noise.expand(self.batch_shape).sample(key, sample_shape))

    def log_prob(self, value: Numbers) -> Array:
        if self.noise.is_discrete and self.bounds == (None, None):
            return log_density(self.noise, value - self.loc)
        return jnp.where(self.support(value), log_mass(self.noise, *self.interval(value)), -jnp.inf)


class Choice(dist.CategoricalProbs):
    """A categorical distribution in which a code that is out of range has no mass."""

    def __init__(self, probs: Array) -> None:
        super().__init__(probs / probs.sum(-1, keepdims=True), validate_args=False)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        totals = jnp.cumsum(self.probs, -1)
        level = jax.random.uniform(key, (*sample_shape, *self.batch_shape, 1)) * totals[..., -1:]
        return (totals[..., :-1] <= level).sum(-1)

    def log_prob(self, value: Numbers) -> Array:
        chosen = jnp.asarray(value)[..., None] == jnp.arange(self.probs.shape[-1])
        return safe_log(jnp.where(chosen, self.probs, 0).sum(-1))


class Inflated(dist.Distribution):
    """One of `values`, or after the last of them a draw from `otherwise`, as `choice` decides."""

    pytree_data_fields = ("values", "choice", "otherwise")

    def __init__(self, values: Numbers, choice: Choice, otherwise: dist.Distribution | None) -> None:
        self.values, self.choice, self.otherwise = jnp.asarray(values), choice, otherwise
        super().__init__(choice.batch_shape, validate_args=False)

    @property
    def support(self) -> Any:
        discrete = self.otherwise is None or self.otherwise.is_discrete
        return constraints.dependent(is_discrete=discrete, event_dim=0)

    def from_choice(self, index: Array, fallen: Array | None) -> Array:
        atom = jnp.take(self.values, index, mode="clip")
        return atom if fallen is None else jnp.where(index < len(self.values), atom, fallen)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        first, second = jax.random.split(key)
        fallen = None if self.otherwise is None else self.otherwise.sample(second, sample_shape)
        return self.from_choice(self.choice.sample(first, sample_shape), fallen)

    def routes(self, value: Numbers) -> tuple[Array, Array, Array]:
        """The position of `value` among the atoms, and its log-probabilities as an atom and otherwise."""
        matches = jnp.asarray(value)[..., None] == self.values
        index = jnp.where(matches, jnp.arange(len(self.values)), -1).max(-1)
        atom = self.choice.log_prob(index)
        if self.otherwise is None:
            return index, atom, jnp.full_like(atom, -jnp.inf)
        fallen = safe_log(self.choice.probs[..., -1]) + self.otherwise.log_prob(value)
        return index, atom, fallen if self.otherwise.is_discrete else jnp.where(index < 0, fallen, -jnp.inf)

    def log_prob(self, value: Numbers) -> Array:
        return jnp.logaddexp(*self.routes(value)[1:])


class PerUnit(dist.Distribution):
    """The law of an encoded value, with its density given for each of the user's units."""

    pytree_data_fields = ("encoded", "log_unit")

    def __init__(self, encoded: dist.Distribution, unit: float) -> None:
        self.encoded, self.log_unit = encoded, math.log(unit)
        super().__init__(encoded.batch_shape, validate_args=False)

    @property
    def support(self) -> Any:
        return self.encoded.support

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        return self.encoded.sample(key, sample_shape)

    def log_prob(self, value: Numbers) -> Array:
        law = self.encoded
        is_mass = law.routes(value)[0] >= 0 if isinstance(law, Inflated) else isinstance(law, dist.Delta)
        return law.log_prob(value) - jnp.where(is_mass, 0, self.log_unit)


def per_unit(encoded: dist.Distribution, unit: float) -> dist.Distribution:
    return encoded if unit == 1 else PerUnit(encoded, unit)


def safe_log(x: Array) -> Array:
    """A logarithm whose gradient at 0 is not NaN."""
    return jnp.where(x == 0, -jnp.inf, jnp.log(jnp.where(x == 0, 1, x)))
