"""Distributions between limits: the mass beyond them is piled on them, dropped or mirrored."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions import constraints

from tscm.model.distributions.conditional import LARGEST, Choice, Inflated
from tscm.model.distributions.families import Tails, support_ends
from tscm.model.distributions.law import Law
from tscm.model.distributions.tails import (
    is_mass,
    just_below,
    leading,
    log_between,
    log_density,
    log_tails,
    mixed,
    point_masses,
    quantile,
    safe_log,
)
from tscm.model.parts.nodes import Numbers

_ALL_ABOVE: Any = (-jnp.inf, 0.0)  # the log tails at minus infinity
_ALL_BELOW: Any = (0.0, -jnp.inf)


class _Limited(Law):
    """`inner` with a `low` and a `high` limit. Either may be None, and both belong to the support."""

    pytree_data_fields = ("inner", "low", "high")

    def __init__(self, inner: dist.Distribution, low: Numbers | None, high: Numbers | None) -> None:
        self.inner, self.low, self.high = inner, low, high
        limits = [jnp.shape(limit) for limit in (low, high) if limit is not None]
        super().__init__(jnp.broadcast_shapes(inner.batch_shape, *limits), validate_args=False)

    @property
    def _ends(self) -> tuple[Numbers, Numbers]:
        return -jnp.inf if self.low is None else self.low, jnp.inf if self.high is None else self.high

    def _outside(self, value: Numbers) -> Array:
        return jnp.asarray(value < self._ends[0]) | (value > self._ends[1])

    def _cut_off(self, value: Array, within: Tails) -> Tails:
        under, over = value < self._ends[0], value >= self._ends[1]
        below = jnp.where(under, -jnp.inf, jnp.where(over, 0, within[0]))
        above = jnp.where(under, 0, jnp.where(over, -jnp.inf, within[1]))
        return below, above


class Clipped(_Limited):
    """`clip(inner, low, high)`: each limit has all the mass that lies beyond it."""

    @property
    def support(self) -> Any:
        return constraints.dependent(is_discrete=self.inner.is_discrete, event_dim=0)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        unclipped = self.inner.expand(self.batch_shape).sample(key, sample_shape)
        return jnp.clip(unclipped, self.low, self.high)

    def log_prob(self, value: Numbers) -> Array:
        scores = log_density(self.inner, value)
        if self.low is not None:
            scores = jnp.where(value == self.low, log_tails(self.inner, self.low)[0], scores)
        if self.high is not None:
            scores = jnp.where(value == self.high, log_tails(self.inner, just_below(self.high))[1], scores)
        return jnp.where(self._outside(value), -jnp.inf, scores)

    def log_tails(self, value: Array) -> Tails:
        return self._cut_off(value, log_tails(self.inner, value))

    def quantile(self, log_odds: Array) -> Array:
        return jnp.clip(quantile(self.inner, log_odds), self.low, self.high)

    def point_masses(self) -> Numbers:
        inner = point_masses(self.inner)
        if self.is_discrete and not inner.shape[-1]:
            return inner
        limits = [jnp.asarray(limit)[..., None] for limit in (self.low, self.high) if limit is not None]
        shaped = [jnp.broadcast_to(x, (*self.batch_shape, x.shape[-1])) for x in (inner, *limits)]
        return jnp.concatenate(shaped, axis=-1)

    def unclipped(self, key: Array, value: Array) -> Array:
        """A draw of `inner` given the value that was seen."""
        log_odds = jax.random.logistic(key, value.shape)
        under, over = value <= self._ends[0], value >= self._ends[1]
        edge = log_tails(self.inner, jnp.where(over, just_below(value), value))
        ranks = jnp.where(over, mixed(edge, _ALL_BELOW, log_odds), mixed(_ALL_ABOVE, edge, log_odds))
        beyond = quantile(self.inner, jnp.where(under | over, ranks, 0)).astype(value.dtype)
        beyond = jnp.where(over, jnp.maximum(beyond, value), jnp.minimum(beyond, value))
        return jnp.where(under | over, beyond, value)


class Truncated(_Limited):
    """`inner` given that it lies between the limits. A value beyond them keeps the share `leak`."""

    pytree_aux_fields = ("leak",)

    def __init__(
        self, inner: dist.Distribution, low: Numbers | None, high: Numbers | None, leak: float = 0.0
    ) -> None:
        self.leak = leak
        super().__init__(inner, low, high)

    @property
    def support(self) -> Any:
        if constraints.is_dependent(self.inner.support):
            return self.inner.support
        own_low, own_high = support_ends(self.inner)
        has_low = self.low is not None or hasattr(self.inner.support, "lower_bound")
        has_high = self.high is not None or hasattr(self.inner.support, "upper_bound")
        low, high = jnp.maximum(self._ends[0], own_low), jnp.minimum(self._ends[1], own_high)
        if self.inner.is_discrete:
            return constraints.integer_interval(jnp.maximum(low, -LARGEST), jnp.minimum(high, LARGEST))
        if has_low and has_high:
            return constraints.interval(low, high)
        return constraints.greater_than(low) if has_low else constraints.less_than(high)

    @property
    def has_rsample(self) -> bool:
        return not self.is_discrete

    def _limits(self) -> tuple[Tails, Tails]:
        """The log tails of `inner` at the two limits."""
        start = _ALL_ABOVE if self.low is None else log_tails(self.inner, just_below(self.low))
        return start, _ALL_BELOW if self.high is None else log_tails(self.inner, self.high)

    def giving_way(self) -> "Truncated":
        """The same, but without limits in the rows where they leave no value."""
        has_room = log_between(*self._limits()) > -jnp.inf

        def relaxed(limit: Any, sign: int) -> Array | None:
            return None if limit is None else jnp.where(has_room, limit, sign * LARGEST)

        return Truncated(self.inner, relaxed(self.low, -1), relaxed(self.high, 1), self.leak)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        if isinstance(self.inner, Inflated):  # whose quantiles would have to be searched for
            return jnp.clip(self._by_parts(self.inner).sample(key, sample_shape), self.low, self.high)
        value = self.quantile(jax.random.logistic(key, (*sample_shape, *self.batch_shape)))
        return value.astype(int) if self.is_discrete and not self.point_masses().shape[-1] else value

    def _by_parts(self, mixture: Inflated) -> Inflated:
        """A truncated mixture is the mixture of its truncated parts, each weighted by the share it keeps."""
        is_outside = self._outside(leading(mixture.values, len(self.batch_shape)))
        log_kept = jnp.broadcast_to(jnp.where(is_outside, -jnp.inf, 0), (len(is_outside), *self.batch_shape))
        otherwise = None
        if mixture.otherwise is not None:
            otherwise = Truncated(mixture.otherwise, self.low, self.high)
            rest = jnp.broadcast_to(log_between(*otherwise._limits()), self.batch_shape)
            log_kept = jnp.concatenate([log_kept, rest[None]])
        log_weights = safe_log(mixture.choice.probs) + jnp.moveaxis(log_kept, 0, -1)
        return Inflated(mixture.values, Choice(jax.nn.softmax(log_weights)), otherwise)

    def log_prob(self, value: Numbers) -> Array:
        kept = log_between(*self._limits())
        impossible = self._outside(value) | jnp.isneginf(kept)
        scores = log_density(self.inner, value)
        stray = scores + math.log(self.leak) if self.leak else -jnp.inf
        return jnp.where(impossible, stray, scores - kept)

    def is_mass(self, value: Numbers) -> Array:
        return is_mass(self.inner, value)

    def log_tails(self, value: Array) -> Tails:
        (start, end), here = self._limits(), log_tails(self.inner, value)
        kept = log_between(start, end)
        return self._cut_off(value, (log_between(start, here) - kept, log_between(here, end) - kept))

    def quantile(self, log_odds: Array) -> Array:
        return jnp.clip(quantile(self.inner, mixed(*self._limits(), log_odds)), self.low, self.high)

    def point_masses(self) -> Numbers:
        return point_masses(self.inner)


class Absolute(Law):
    """`abs(inner)`."""

    support = constraints.nonnegative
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
