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
from tscm.model.distributions.families import Tails, has_sharp_tails, tails
from tscm.model.distributions.intervals import log_mass
from tscm.model.distributions.law import Guarded, Law, moments
from tscm.model.distributions.tails import is_mass, log_density, log_tails, point_masses, quantile, safe_log
from tscm.model.parts.nodes import Numbers

LARGEST = 2**31 - 128  # the largest int32 that a 32-bit float holds


class Affine(Law):
    """`loc + scale * noise`. An integer noise has no scale."""

    pytree_data_fields = ("noise", "loc", "scale")

    def __init__(self, noise: dist.Distribution, loc: Numbers, scale: Numbers | None = None) -> None:
        self.noise, self.loc, self.scale = noise, loc, scale
        super().__init__(jnp.broadcast_shapes(noise.batch_shape, jnp.shape(loc)), validate_args=False)

    @property
    def support(self) -> Any:
        if constraints.is_dependent(self.noise.support):
            return self.noise.support
        if self.noise.is_discrete:
            return constraints.integer_greater_than(-LARGEST)
        scale = 1.0 if self.scale is None else self.scale
        return AffineTransform(self.loc, scale, self.noise.support).codomain

    @property
    def has_rsample(self) -> bool:
        return bool(self.noise.has_rsample)

    def from_noise(self, noise: Numbers) -> Array:
        return self.loc + (noise if self.scale is None else self.scale * noise)

    def to_noise(self, value: Numbers) -> Array:
        """The inverse of `from_noise`. At a point mass it is exact, which a subtraction need not be."""
        noise = value - self.loc if self.scale is None else (value - self.loc) / self.scale
        if not (atoms := point_masses(self.noise)).shape[-1]:
            return noise
        matches = jnp.asarray(value)[..., None] == self.point_masses()
        return jnp.where(matches.any(-1), jnp.where(matches, atoms, -jnp.inf).max(-1), noise)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        return self.from_noise(self.noise.expand(self.batch_shape).sample(key, sample_shape))

    def log_prob(self, value: Numbers) -> Array:
        scores = log_density(self.noise, self.to_noise(value))
        if self.scale is None:
            return scores
        return scores - jnp.where(self.is_mass(value), 0, jnp.log(self.scale))

    def tails(self, value: Array) -> Tails:
        if not has_sharp_tails(self.noise):
            below, above = self.log_tails(value)
            return jnp.exp(below), jnp.exp(above)
        return tails(self.noise, self.to_noise(value))

    def log_tails(self, value: Array) -> Tails:
        return log_tails(self.noise, self.to_noise(value))

    def quantile(self, log_odds: Array) -> Array:
        return self.from_noise(quantile(self.noise, log_odds))

    def point_masses(self) -> Numbers:
        atoms = point_masses(self.noise)
        atoms = atoms if self.scale is None else jnp.asarray(self.scale)[..., None] * atoms
        return jnp.asarray(self.loc)[..., None] + atoms

    def is_mass(self, value: Numbers) -> Array:
        return is_mass(self.noise, self.to_noise(value))

    def moments(self) -> tuple[Array, Array]:
        mean, variance = moments(self.noise)
        variance = variance if self.scale is None else self.scale**2 * variance
        return self.from_noise(mean), jnp.broadcast_to(variance, self.batch_shape)


class Point(Law):
    """All the mass on one value. Another that is within `tolerance` of it counts as the same."""

    pytree_data_fields = ("value", "tolerance")

    def __init__(self, value: Array, tolerance: Numbers = 0.0) -> None:
        self.value, self.tolerance = value, tolerance
        super().__init__(jnp.shape(value), validate_args=False)

    @property
    def support(self) -> Any:
        whole = jnp.issubdtype(self.value.dtype, jnp.integer)
        return constraints.integer_greater_than(-LARGEST) if whole else constraints.real

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        return jnp.broadcast_to(self.value, (*sample_shape, *self.batch_shape))

    def log_prob(self, value: Numbers) -> Array:
        return jnp.where(jnp.abs(value - self.value) <= self.tolerance, 0.0, -jnp.inf)

    def log_tails(self, value: Array) -> Tails:
        reached = value >= self.value
        return jnp.where(reached, 0.0, -jnp.inf), jnp.where(reached, -jnp.inf, 0.0)

    def quantile(self, log_odds: Array) -> Array:
        return self.value + jnp.zeros_like(log_odds)

    def point_masses(self) -> Array:
        return self.value[..., None]

    def is_mass(self, value: Numbers) -> Array:
        return jnp.ones(jnp.shape(value), bool)

    def moments(self) -> tuple[Array, Array]:
        return self.value.astype(float), jnp.zeros(self.batch_shape)


def checked_bounds(bounds: Any) -> Bounds:
    ends = tuple(bounds) if isinstance(bounds, Iterable) else ()
    given = [end for end in ends if end is not None]
    if len(ends) != 2 or any(end % 1 for end in given) or given != sorted(given):
        raise InputError(f"The bounds must be whole numbers (low, high) or None, not {bounds!r}.")
    low, high = (None if end is None else int(end) for end in ends)
    return Bounds(low, high)


class Rounded(Law):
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
        low = -LARGEST if low is None else low
        if high is None:
            return constraints.integer_greater_than(low)
        return constraints.integer_interval(low, high)

    @property
    def has_enumerate_support(self) -> bool:  # type: ignore[override]
        """NumPyro enumerates 0, 1, 2 and so on, whatever the support is."""
        return self.bounds.low == 0 and self.bounds.high is not None

    def enumerate_support(self, expand: bool = True) -> Array:
        values = jnp.arange(int(self.bounds.high or 0) + 1).reshape(-1, *[1] * len(self.batch_shape))
        return jnp.broadcast_to(values, (len(values), *self.batch_shape)) if expand else values

    def from_noise(self, noise: Array) -> Array:
        value = self.loc + self.scale * noise
        value = value if self.curve is None else self.curve.stretch(value)
        return jnp.clip(jnp.clip(jnp.round(value), -LARGEST, LARGEST).astype(int), *self.bounds)

    def interval(self, value: Numbers) -> tuple[Array, Array, Any, Any]:
        """The middle and the width of the noise that gives `value`, and whether each end is open."""
        low, high = (end is not None and jnp.asarray(value == end) for end in self.bounds)
        middle, width = (value, 1) if self.curve is None else self.curve.cell(value)
        return (middle - self.loc) / self.scale, jnp.asarray(width / self.scale), low, high

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        return self.from_noise(self.noise.expand(self.batch_shape).sample(key, sample_shape))

    def log_prob(self, value: Numbers) -> Array:
        if self.noise.is_discrete and self.bounds == (None, None):
            return log_density(self.noise, value - self.loc)
        return jnp.where(self.support(value), log_mass(self.noise, *self.interval(value)), -jnp.inf)

    def log_tails(self, value: Array) -> Tails:
        whole = jnp.floor(value)
        middle, width, _, _ = self.interval(whole)
        below, above = log_tails(self.noise, middle + width / 2)
        under = self.bounds.low is not None and whole < self.bounds.low
        over = self.bounds.high is not None and whole >= self.bounds.high
        below = jnp.where(under, -jnp.inf, jnp.where(over, 0, below))
        return below, jnp.where(under, 0, jnp.where(over, -jnp.inf, above))

    def quantile(self, log_odds: Array) -> Array:
        return self.from_noise(quantile(self.noise, log_odds)).astype(float)


class Choice(Law, dist.CategoricalProbs):
    """A categorical distribution in which a code that is out of range has no mass.

    Its cdf and its moments are those of the codes.
    """

    def __init__(self, probs: Array) -> None:
        dist.CategoricalProbs.__init__(self, probs / probs.sum(-1, keepdims=True), validate_args=False)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        totals = jnp.cumsum(self.probs, -1)
        level = jax.random.uniform(key, (*sample_shape, *self.batch_shape, 1)) * totals[..., -1:]
        return (totals[..., :-1] <= level).sum(-1)

    def log_prob(self, value: Numbers) -> Array:
        chosen = jnp.asarray(value)[..., None] == jnp.arange(self.probs.shape[-1])
        return safe_log(jnp.where(chosen, self.probs, 0).sum(-1))

    def tails(self, value: Array) -> Tails:
        reached = jnp.arange(self.probs.shape[-1]) <= value[..., None]
        return jnp.where(reached, self.probs, 0).sum(-1), jnp.where(reached, 0, self.probs).sum(-1)

    def moments(self) -> tuple[Array, Array]:
        codes = jnp.arange(self.probs.shape[-1])
        mean = (self.probs * codes).sum(-1)
        return mean, (self.probs * (codes - mean[..., None]) ** 2).sum(-1)


class LogChoice(Choice):
    """A choice from log-probabilities, which tell apart outcomes too rare for 32 bits."""

    pytree_data_fields = ("log_probs",)

    def __init__(self, log_probs: Array) -> None:
        self.log_probs = log_probs
        super().__init__(jnp.exp(log_probs))

    def log_prob(self, value: Numbers) -> Array:
        chosen = jnp.asarray(value)[..., None] == jnp.arange(self.probs.shape[-1])
        return jnp.where(chosen, self.log_probs, -jnp.inf).max(-1)

    def log_tails(self, value: Array) -> Tails:
        reached = jnp.arange(self.probs.shape[-1]) <= value[..., None]
        sides = jnp.where(jnp.stack([reached, ~reached]), jnp.maximum(self.log_probs, -1e37), -1e37)
        below, above = jax.nn.logsumexp(sides, axis=-1)
        return jnp.where(below < -1e36, -jnp.inf, below), jnp.where(above < -1e36, -jnp.inf, above)


class Inflated(Law):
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
        fallen = safe_log(self.choice.probs[..., -1]) + log_density(self.otherwise, value)
        return index, atom, jnp.where((index < 0) | is_mass(self.otherwise, value), fallen, -jnp.inf)

    def log_prob(self, value: Numbers) -> Array:
        return jnp.logaddexp(*self.routes(value)[1:])

    def log_tails(self, value: Array) -> Tails:
        masses, reached = self.choice.probs[..., : len(self.values)], self.values <= value[..., None]
        below, above = (safe_log(jnp.where(side, masses, 0).sum(-1)) for side in (reached, ~reached))
        if self.otherwise is None:
            return below, above
        rest, (under, over) = safe_log(self.choice.probs[..., -1]), log_tails(self.otherwise, value)
        return jnp.logaddexp(below, rest + under), jnp.logaddexp(above, rest + over)

    def is_mass(self, value: Numbers) -> Array:
        is_atom = (jnp.asarray(value)[..., None] == self.values).any(-1)
        return is_atom if self.otherwise is None else is_atom | is_mass(self.otherwise, value)

    def point_masses(self) -> Array:
        if self.otherwise is None:
            return self.values
        inner = point_masses(self.otherwise)
        own = jnp.broadcast_to(self.values, (*inner.shape[:-1], len(self.values)))
        return jnp.concatenate([own, inner], axis=-1)

    def moments(self) -> tuple[Array, Array]:
        """By the laws of total expectation and total variance."""
        masses = self.choice.probs[..., : len(self.values)]
        rest = 0.0 if self.otherwise is None else self.choice.probs[..., -1]
        inner_mean, inner_variance = (0.0, 0.0) if self.otherwise is None else moments(self.otherwise)
        mean = (masses * self.values).sum(-1) + rest * inner_mean
        between = (masses * (self.values - mean[..., None]) ** 2).sum(-1) + rest * (inner_mean - mean) ** 2
        return mean, between + rest * inner_variance


class PerUnit(Guarded):
    """The law of an encoded value, with its density given for each of the user's units."""

    pytree_data_fields = ("log_unit",)

    def __init__(self, encoded: dist.Distribution, unit: float) -> None:
        self.log_unit = math.log(unit)
        super().__init__(encoded)

    def log_prob(self, value: Numbers) -> Array:
        return self.inner.log_prob(value) - jnp.where(self.is_mass(value), 0, self.log_unit)


def per_unit(encoded: dist.Distribution, unit: float) -> dist.Distribution:
    return encoded if unit == 1 else PerUnit(encoded, unit)
