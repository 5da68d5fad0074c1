"""A Gaussian kernel density estimate as a NumPyro distribution, tabulated once so that a query costs O(1)."""

from functools import partial
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array

from tscm._util.errors import InputError
from tscm.model.distributions.law import Law
from tscm.model.distributions.tails import searched_quantile
from tscm.model.parts.nodes import Numbers, namespace, parameter, traced

_MARGIN = 7.0  # bandwidths of grid beyond the outermost points; 1e-12 of the mass lies further out
_SIZES = (1024, 4096, 16384)  # the smallest grid with `_STEPS` steps to a bandwidth is used
_STEPS = 8
_LIGHT_FLOOR = 1e-8  # no 32-bit draw tells a Cauchy component this light from none


class KDE(Law):
    """A kernel density estimate with Gaussian kernels, for use as a noise.

    Args:
        points: The centres of the kernels.
        bandwidth: Their standard deviation, by default from Scott's rule.
        weights: One for each point. By default they are equal.
        stretch: With it, the kernels and the bandwidth are on the scale `arcsinh(x / stretch)`, so that they
            widen in the tails.
        floor: The weight of a Cauchy component at 0, whose scale is `stretch` or the points' standard
            deviation. With one, the mean and the variance do not exist.

    Examples:
        >>> round(float(tscm.KDE([-1.0, 1.0], bandwidth=0.5).cdf(0.0)), 3)
        0.5
    """

    support = dist.constraints.real
    pytree_data_fields = (
        *("points", "bandwidth", "weights", "stretch", "floor"),
        *("_start", "_step", "_spread", "_heights", "_below", "_above"),
    )
    pytree_aux_fields = ("is_tabulated",)

    def __init__(
        self,
        points: Numbers,
        bandwidth: Numbers | None = None,
        weights: Numbers | None = None,
        *,
        stretch: Numbers | None = None,
        floor: Numbers = 0.0,
    ) -> None:
        xp = namespace(points, bandwidth, weights, stretch, floor)
        self.points = parameter(points, "The points of a KDE")
        self.weights = parameter(xp.ones_like(self.points) if weights is None else weights, "Weights")
        self.stretch = None if stretch is None else parameter(stretch, "The stretch")
        self.floor = parameter(floor, "The floor")
        self.bandwidth: Numbers = None if bandwidth is None else parameter(bandwidth, "The bandwidth")
        if xp is np:
            self._check()
        shares = self.weights / self.weights.sum()
        centres = self.points if stretch is None else xp.arcsinh(self.points / self.stretch)
        variance, crowding = shares @ (centres - shares @ centres) ** 2, shares @ shares
        if self.bandwidth is None:
            if xp is np and not (variance > 0 and crowding < 1):
                raise InputError("The points of a KDE are all equal, so it needs a bandwidth.")
            self.bandwidth = xp.sqrt(variance / (1 - crowding)) * crowding**0.2
        spread = xp.maximum(xp.sqrt(variance), self.bandwidth)
        self._spread: Numbers = spread if stretch is None else self.stretch
        self.is_tabulated = not traced(self.floor) and bool(0 < self.floor <= _LIGHT_FLOOR)
        self._tabulate(centres, shares, self.bandwidth)
        super().__init__(validate_args=False)

    def __str__(self) -> str:
        return "a kernel density estimate"

    def _check(self) -> None:
        points, weights = self.points, self.weights
        if points.ndim != 1 or not points.size or not np.isfinite(points).all():
            raise InputError("The points of a KDE must be a flat, non-empty array of finite numbers.")
        if weights.shape != points.shape or (weights < 0).any() or not 0 < weights.sum() < np.inf:
            raise InputError("A KDE takes one weight for each point, with none negative and not all zero.")
        if not all(x is None or (x.ndim == 0 and 0 < x < np.inf) for x in (self.bandwidth, self.stretch)):
            raise InputError("The bandwidth and the stretch of a KDE must be positive numbers.")
        if self.floor.ndim or not 0 <= self.floor < 1:
            raise InputError("The floor of a KDE must be at least 0 and below 1.")

    def _tabulate(self, centres: Numbers, shares: Numbers, bandwidth: Numbers) -> None:
        """Bin the points linearly, convolve, and integrate the log-linear interpolant exactly."""
        xp = namespace(centres, shares, bandwidth)
        self._start = centres.min() - _MARGIN * bandwidth
        span = centres.max() + _MARGIN * bandwidth - self._start
        size = _SIZES[1] if traced(span) else _grid_size(float(span / bandwidth))
        self._step = span / (size - 1)
        place = (centres - self._start) / self._step
        cell, past = xp.floor(place).astype(int), place % 1
        count = partial(np.bincount, minlength=size) if xp is np else partial(jnp.bincount, length=size)
        binned = count(cell, shares * (1 - past)) + count(cell + 1, shares * past)
        distance = xp.arange(1 - size, size) * self._step / bandwidth
        kernel = xp.exp(-0.5 * xp.minimum(distance**2, 1200.0))
        density = xp.convolve(kernel, binned, "valid")
        heights = xp.log(xp.maximum(density, xp.finfo(density.dtype).tiny))
        masses = _area(heights[:-1], heights[1:], xp)
        self._heights = heights - xp.log(masses.sum())  # log mass for each step
        masses, zero = masses / masses.sum(), xp.zeros(1)
        self._below = xp.concatenate([zero, xp.cumsum(masses)])
        self._above = xp.concatenate([xp.cumsum(masses[::-1])[::-1], zero])

    def _locate(self, value: Numbers) -> tuple[Array, Array, Array]:
        """The grid cell, the part of it that lies below the value, and the steps beyond the grid."""
        warped = jnp.asarray(value) if self.stretch is None else jnp.arcsinh(value / self.stretch)
        place, last = (warped - self._start) / self._step, self._heights.shape[0] - 1
        inside = jnp.clip(place, 0, last)
        cell = jnp.clip(inside.astype(int), 0, last - 1)
        return cell, inside - cell, jnp.abs(place - inside)

    def _line(self, cell: Array, part: Array) -> tuple[Array, Array, Array]:
        left, right = _at(self._heights, cell), _at(self._heights, cell + 1)
        return left, left + part * (right - left), right

    def log_prob(self, value: Numbers) -> Array:
        cell, part, beyond = self._locate(value)
        beyond = jnp.minimum(beyond * self._step / self.bandwidth, 1e15)
        kernels = self._line(cell, part)[1] - beyond * (_MARGIN + beyond / 2) - jnp.log(self._step)
        log_square = 2 * jnp.log(jnp.hypot(1.0, value / self._spread))
        if self.stretch is not None:
            kernels -= jnp.log(self.stretch) + log_square / 2
        floored = self.floor > 0
        cauchy = jnp.log(jnp.where(floored, self.floor, 1.0) / (jnp.pi * self._spread)) - log_square
        return jnp.where(floored, jnp.logaddexp(kernels + jnp.log1p(-self.floor), cauchy), kernels)

    def tails(self, value: Numbers) -> tuple[Array, Array]:
        """The masses below and above a value, each accurate where it is small."""
        cell, part, _ = self._locate(value)
        left, height, right = self._line(cell, part)
        below = _at(self._below, cell) + part * _area(left, height, jnp)
        above = _at(self._above, cell + 1) + (1 - part) * _area(height, right, jnp)
        return (
            (1 - self.floor) * below + self.floor * jnp.arctan2(self._spread, -value) / jnp.pi,
            (1 - self.floor) * above + self.floor * jnp.arctan2(self._spread, value) / jnp.pi,
        )

    def quantile(self, log_odds: Array) -> Array:
        """The inverse of the table, where the Cauchy component is too light to move it."""
        if self.is_tabulated:
            return self._from_table(log_odds)
        return searched_quantile(self, log_odds)

    def _from_table(self, log_odds: Array) -> Array:
        """Each half is measured from its own end, where its masses are accurate."""
        is_low, last = log_odds < 0, self._below.shape[0] - 1
        mass = jax.nn.sigmoid(jnp.where(is_low, log_odds, -log_odds))
        table = jnp.concatenate([self._below, self._above[::-1]])
        start = jnp.where(is_low, 0, last + 1)

        def search(turn: Array, cell: Array) -> Array:
            further = cell + ((last + 1) >> (turn + 1))  # the table's length is a power of two
            return jnp.where(_at(table, further) < mass, further, cell)

        cell = jax.lax.fori_loop(0, last.bit_length(), search, start)
        low, high = _at(table, cell), _at(table, cell + 1)
        steps = cell - start + jnp.clip((mass - low) / jnp.maximum(high - low, 1e-18), 0, 1)
        warped = self._start + self._step * jnp.where(is_low, steps, last - steps)
        return warped if self.stretch is None else self.stretch * jnp.sinh(warped)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        if self.is_tabulated:
            return self._from_table(jax.random.logistic(key, sample_shape))
        level, choice = jnp.moveaxis(jax.random.uniform(key, (*sample_shape, 2), minval=1e-8), -1, 0)
        cell = jnp.clip(jnp.searchsorted(self._below, level) - 1, 0, self._below.shape[0] - 2)
        low, high = _at(self._below, cell), _at(self._below, cell + 1)
        warped = self._start + self._step * (cell + jnp.clip((level - low) / (high - low + 1e-30), 0, 1))
        kernels = warped if self.stretch is None else self.stretch * jnp.sinh(warped)
        return jnp.where(choice < self.floor, self._spread * jnp.tan(jnp.pi * (level - 0.5)), kernels)


def _grid_size(bandwidths: float) -> int:
    if bandwidths > _SIZES[-1]:
        raise InputError(
            f"The points of a KDE span {bandwidths:,.0f} bandwidths, and the limit is {_SIZES[-1]:,}. "
            "Widen the bandwidth, or pass `stretch` for heavy tails."
        )
    return next((size for size in _SIZES if size >= _STEPS * bandwidths), _SIZES[-1])


def _at(table: Annotated[Numbers, "grid"], cell: Array) -> Array:
    return jnp.take(table, cell, mode="clip")


def _area(a: Numbers, b: Numbers, xp: Any) -> Numbers:
    """The mean of `exp` over a straight line from `a` to `b`."""
    drop = xp.maximum(xp.abs(a - b), 1e-6)
    return xp.exp(xp.maximum(a, b)) * -xp.expm1(-drop) / drop
