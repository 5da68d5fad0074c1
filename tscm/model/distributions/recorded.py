"""The law of a number as it is written down: a hidden one, through an increasing curve, onto a grid."""

from fractions import Fraction
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions import constraints

from tscm.data.columns import Bounds
from tscm.model.distributions.conditional import LARGEST, Rounded
from tscm.model.distributions.families import Tails
from tscm.model.distributions.law import Law, moments
from tscm.model.distributions.tails import log_density, log_tails, quantile
from tscm.model.parts.nodes import Numbers, namespace, node, static
from tscm.model.parts.searching import count_up_to

LEAK = 1e-7
"""The share of its probability that a value keeps when it breaks a rule that was learnt from a table."""


@node
class Ruler:
    """An increasing, piecewise linear curve from a hidden number to a recorded one. It works in NumPy too.

    A value's position is the value in steps of the grid, or the value itself where there is no grid. The
    curve passes through `(cuts, places)`, and goes on straight beyond them.
    """

    cuts: Numbers
    places: Numbers  # on a grid, halfway between two positions
    step: float = static()
    shift: Numbers = 0.0  # what an intervention has added to the values

    def stretch(self, hidden: Numbers) -> Numbers:
        """The position of a hidden number, before it is rounded."""
        return _line(hidden, self.cuts, self.places)[0]

    def cell(self, position: Numbers) -> tuple[Numbers, Numbers]:
        """The middle and the width of the hidden numbers that are rounded to a position."""
        return _line(position, self.places, self.cuts)

    def position(self, value: Numbers) -> Numbers:
        """The position on the grid that is nearest to a value."""
        return namespace(value, self).round((value - self.shift) / self.step)

    def value(self, position: Numbers) -> Numbers:
        """The value at a position. Three steps of 0.1 are 3 / 10, which is the float that "0.3" is."""
        ratio = Fraction(f"{self.step:.12g}")
        numerator = position * float(ratio.numerator)
        if not isinstance(numerator, Array):
            return numerator / ratio.denominator + self.shift
        # Without the barrier, XLA would multiply by an inexact reciprocal.
        denominator = jax.lax.optimization_barrier(jnp.full_like(numerator, float(ratio.denominator)))
        return numerator / denominator + self.shift

    def recorded(self, hidden: Numbers) -> Numbers:
        """The value on the grid that a hidden number gives."""
        return self.value(namespace(hidden, self).round(self.stretch(hidden)).clip(-LARGEST, LARGEST))


def _line(x: Numbers, xs: Numbers, ys: Numbers) -> tuple[Numbers, Numbers]:
    """The height and the slope at `x` of the broken line through `(xs, ys)`."""
    if any(isinstance(array, Array) for array in (x, xs, ys)):
        xs, ys = jnp.asarray(xs), jnp.asarray(ys)
    piece = count_up_to(xs[1:-1], x)
    slope = ((ys[1:] - ys[:-1]) / (xs[1:] - xs[:-1]))[piece]
    return ys[piece] + (x - xs[piece]) * slope, slope


class Bent(Law):
    """A continuous law, passed through a ruler that has no grid."""

    support = constraints.real
    pytree_data_fields = ("inner", "ruler")

    def __init__(self, inner: dist.Distribution, ruler: Ruler) -> None:
        self.inner, self.ruler = inner, ruler
        super().__init__(inner.batch_shape, validate_args=False)

    def from_hidden(self, hidden: Array) -> Array:
        return self.ruler.stretch(hidden)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        return self.from_hidden(self.inner.sample(key, sample_shape))

    def log_prob(self, value: Numbers) -> Array:
        hidden, slope = self.ruler.cell(jnp.asarray(value))
        return log_density(self.inner, hidden) + jnp.log(slope)

    def log_tails(self, value: Array) -> Tails:
        return log_tails(self.inner, self.ruler.cell(value)[0])

    def quantile(self, log_odds: Array) -> Array:
        return self.from_hidden(quantile(self.inner, log_odds))


class OnGrid(Law):
    """A continuous law, passed through a ruler and rounded to its grid. Every value has a mass.

    A value off the grid, or past a bound that `leaks`, has the share `LEAK` of the nearest one's mass.
    """

    pytree_data_fields = ("positions",)
    pytree_aux_fields = ("whole", "leaks", "lenient")

    def __init__(
        self,
        inner: dist.Distribution,
        ruler: Ruler,
        bounds: Bounds,
        whole: bool,
        leaks: tuple[bool, bool],
        lenient: bool,
    ) -> None:
        limits = Bounds(*(None if end is None else round(end / ruler.step) for end in bounds))
        self.positions = Rounded(inner, jnp.zeros(inner.batch_shape), 1.0, limits, ruler)
        self.whole, self.leaks, self.lenient = whole, leaks, lenient
        super().__init__(inner.batch_shape, validate_args=False)

    @property
    def ruler(self) -> Ruler:
        return self.positions.curve

    @property
    def support(self) -> Any:
        return constraints.integer_greater_than(-LARGEST) if self.whole else constraints.real

    def _at(self, position: Array) -> Array:
        if self.whole:
            return position.astype(int) * int(self.ruler.step)
        return self.ruler.value(position.astype(float))

    def nearest(self, value: Numbers) -> Array:
        """The position nearest to a value, within the bounds."""
        return jnp.clip(jnp.round(value / self.ruler.step), *self.positions.bounds)

    def from_hidden(self, hidden: Array) -> Array:
        return self._at(self.positions.from_noise(hidden))

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        return self._at(self.positions.sample(key, sample_shape))

    def log_prob(self, value: Numbers) -> Array:
        exact, nearest = jnp.asarray(value) / self.ruler.step, self.nearest(value)
        rounding_error = 1e-4 + 4 * jnp.finfo(exact.dtype).eps * jnp.abs(exact)
        slack = 0.5 + rounding_error if self.lenient else rounding_error
        scores = self.positions.log_prob(nearest)
        scores += jnp.where(jnp.abs(exact - nearest) > slack, np.log(LEAK), 0)
        for sign, limit, leaks in zip((-1, 1), self.positions.bounds, self.leaks, strict=True):
            if limit is not None and not leaks:
                scores = jnp.where(sign * (exact - limit) > rounding_error, -jnp.inf, scores)
        return scores

    def log_tails(self, value: Array) -> Tails:
        position = jnp.round(value / self.ruler.step)
        return self.positions.log_tails(position - (value < self.ruler.value(position)))

    def quantile(self, log_odds: Array) -> Array:
        return self._at(self.positions.quantile(log_odds)).astype(float)

    def point_masses(self) -> Numbers:
        """Zero stands for a grid that is too long to list. `is_mass` tells of the other values."""
        return np.zeros(0 if self.whole else 1)

    def is_mass(self, value: Numbers) -> Array:
        return jnp.ones(jnp.shape(value), bool)

    def moments(self) -> tuple[Array, Array]:
        mean, variance = moments(self.positions)
        return mean * self.ruler.step, variance * self.ruler.step**2
