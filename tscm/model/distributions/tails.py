"""The density, the tail masses and the quantiles of any distribution of one number, far into its tails.

A distribution may give its own `tails`, `log_tails`, `quantile` or `point_masses`. Otherwise they are worked
out from its `cdf` and `log_prob`.
"""

import math
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import log_ndtr, ndtri
from numpyro.distributions import constraints

from tscm.model.distributions.families import Tails, feasible, has_sharp_tails, support_ends, tails
from tscm.model.parts.nodes import Numbers

_UNDERFLOW = 1e-30  # 32 bits lose a smaller mass
_CANCELLATION = 1e-3  # below this, a tail that may be a difference from 1 has few digits left
_RAREST = 87.0  # the log-odds that stand in for the probabilities 0 and 1

# Exp-sinh quadrature on the half line (Takahasi and Mori 1974): distances, and the logs of their weights.
_GRID = np.linspace(-2.8, 2.8, 29)
_DISTANCES = np.exp(np.pi / 2 * np.sinh(_GRID))
_LOG_WEIGHTS = np.log(_DISTANCES * np.pi / 2 * np.cosh(_GRID) * (_GRID[1] - _GRID[0]))


def safe_log(x: Array) -> Array:
    """A logarithm whose gradient at 0 is not NaN."""
    return jnp.where(x == 0, -jnp.inf, jnp.log(jnp.where(x == 0, 1, x)))


def leading(values: Numbers, ndim: int) -> Numbers:
    """A vector along a new first axis, ahead of `ndim` others."""
    return values.reshape(-1, *[1] * ndim)


def just_below(x: Numbers) -> Array:
    """A neighbour of `x`, at which the cdf leaves out any mass on `x` itself."""
    x = jnp.asarray(x, float)
    floats = jnp.finfo(x.dtype)
    return x - jax.lax.stop_gradient(jnp.maximum(jnp.abs(x) * floats.eps, _UNDERFLOW))


def log_density(law: dist.Distribution, x: Numbers) -> Array:
    """`law.log_prob`, but -inf outside the support, where NumPyro may return anything."""
    if getattr(law, "guarded", False) or law.support is constraints.real:
        return law.log_prob(x)
    if constraints.is_dependent(law.support):
        return law.log_prob(x)
    x = jnp.broadcast_to(x, jnp.broadcast_shapes(jnp.shape(x), law.batch_shape))
    inside = law.support(x)
    x = jnp.where(inside, x, law.support.feasible_like(x))
    return jnp.where(inside, law.log_prob(x.astype(int) if law.is_discrete else x), -jnp.inf)


def point_masses(law: Any) -> Annotated[Numbers, "... values"]:
    """The values that carry mass, in a law that is not simply one on the integers."""
    if hasattr(law, "point_masses"):
        return law.point_masses()
    if isinstance(law, dist.ExpandedDistribution):
        return point_masses(law.base_dist)
    hurdle = hasattr(law, "gate") and not law.is_discrete  # NumPyro's continuous laws with a mass at zero
    return np.zeros(1 if hurdle else 0)


def is_mass(law: Any, x: Numbers) -> Array:
    """Whether the log-probability of `x` is that of a mass, and not of a density."""
    if hasattr(law, "is_mass"):
        return law.is_mass(x)
    return (jnp.asarray(x)[..., None] == point_masses(law)).any(-1) | law.is_discrete


def log_tails(law: Any, x: Numbers) -> Tails:
    """The logs of the masses at or below `x`, and above it."""
    x = jnp.broadcast_to(jnp.asarray(x, float), jnp.broadcast_shapes(jnp.shape(x), law.batch_shape))
    if hasattr(law, "log_tails"):
        return law.log_tails(x)
    if isinstance(law, dist.ExpandedDistribution):
        return log_tails(law.base_dist, x)
    if isinstance(law, dist.Normal | dist.Logistic):
        log_cdf = log_ndtr if isinstance(law, dist.Normal) else jax.nn.log_sigmoid
        return log_cdf((x - law.loc) / law.scale), log_cdf((law.loc - x) / law.scale)
    below, above = tails(law, x)
    least = _UNDERFLOW if has_sharp_tails(law) else _CANCELLATION
    lost_below, lost_above = below < least, above < least
    far = log_far_tail(law, x, lost_above, lost_below | lost_above)
    return (
        jnp.where(lost_below, far, jnp.log(jnp.where(lost_below, 1, below))),
        jnp.where(lost_above, far, jnp.log(jnp.where(lost_above, 1, above))),
    )


def log_between(start: Tails, end: Tails) -> Array:
    """The log mass between two points, from their log tails on the side where these are smaller."""
    left = end[0] <= start[1]
    outer, inner = jnp.where(left, end[0], start[1]), jnp.where(left, start[0], end[1])
    empty = inner >= outer
    return jnp.where(empty, -jnp.inf, outer + jnp.log(-jnp.expm1(jnp.where(empty, -1, inner - outer))))


def mixed(start: Tails, end: Tails, log_odds: Array) -> Array:
    """The log-odds of the cdf part of the way between two points. `log_odds` are those of that part."""
    part, rest = jax.nn.log_sigmoid(log_odds), jax.nn.log_sigmoid(-log_odds)
    below, above = (jnp.logaddexp(rest + a, part + b) for a, b in zip(start, end, strict=True))
    return below - above


def log_far_tail(law: dist.Distribution, x: Array, upward: Array, needed: Array) -> Array:
    """The log mass above `x` where `upward`, and else at or below it, from the density alone.

    It is for tails in which the density falls. Only rows that are `needed` get an answer.
    """
    low, high = support_ends(law)
    needed = needed & jnp.where(upward, x < high, x >= low if law.is_discrete else x > low)
    if has_sharp_tails(law):
        return jnp.where(needed, _exponential_tail(law, x, upward, needed), -jnp.inf)
    add_up = _summed_outward if law.is_discrete else _integrated_outward

    def run() -> Array:
        return jnp.where(needed, add_up(law, x, upward, needed), -jnp.inf)

    return jax.lax.cond(needed.any(), run, lambda: jnp.full(needed.shape, -jnp.inf, float))


def geometric_sum(log_first: Array, log_ratio: Array) -> Array:
    """The log total of a falling geometric series."""
    return log_first - jnp.log(-jnp.expm1(jnp.where(log_ratio < -1e-7, log_ratio, -1e-7)))


def _exponential_tail(law: dist.Distribution, x: Array, upward: Array, needed: Array) -> Array:
    """Mills' ratio: so far out that a mass underflows, the density falls at a nearly constant rate."""
    if law.is_discrete:
        first = jnp.floor(x) + upward
        heights = jnp.maximum(log_density(law, jnp.stack([first, first + jnp.where(upward, 1, -1)])), -1e37)
        return _total(geometric_sum(heights[:1], heights[1] - heights[0]))
    x = jnp.where(needed, x, feasible(law))
    height, slope = jax.jvp(lambda x: log_density(law, x), (x,), (jnp.ones_like(x),))
    return height - jnp.log(jnp.maximum(jnp.abs(jnp.where(needed, slope, 1)), _UNDERFLOW))


def _heights(law: dist.Distribution, points: Array, x: Array) -> Array:
    """Log densities, with `x` standing in for points where the density underflows, to keep gradients."""
    usable = jnp.isfinite(jax.lax.stop_gradient(log_density(law, points)))
    return jnp.where(usable, log_density(law, jnp.where(usable, points, x)), -1e37)


def _total(log_terms: Array) -> Array:
    total = jax.nn.logsumexp(log_terms, axis=0)
    return jnp.where(total < -1e36, -jnp.inf, total)


def _summed_outward(law: dist.Distribution, x: Array, upward: Array, needed: Array) -> Array:
    """The first terms of the tail, and a geometric series for the rest."""
    steps = leading(np.arange(len(_GRID)), needed.ndim)
    x = jnp.floor(x)
    terms = _heights(law, jnp.where(upward, x + 1 + steps, x - steps), x)
    return _total(terms.at[-1].set(geometric_sum(terms[-1], terms[-1] - terms[-2])))


def _integrated_outward(law: dist.Distribution, x: Array, upward: Array, needed: Array) -> Array:
    """Quadrature on the scale over which the density falls by a factor of e, squeezed into the support."""
    low, high = support_ends(law)
    slope = jax.jvp(lambda x: log_density(law, x), (x,), (jnp.ones_like(x),))[1]
    room = jnp.where(needed, jnp.clip(jnp.where(upward, high - x, x - low), _UNDERFLOW, 1e18), 1.0)
    decay = 1 / jnp.maximum(jnp.abs(jnp.nan_to_num(slope)), 1 / room)
    scale = jax.lax.stop_gradient(jnp.where(needed, decay / room, 1.0))
    reach = scale * leading(_DISTANCES, needed.ndim)  # from 0 to infinity, as the distance goes up to `room`
    points = x + jnp.where(upward, room, -room) * reach / (1 + reach)
    log_weights = leading(_LOG_WEIGHTS, needed.ndim) + jnp.log(room * scale) - 2 * jnp.log1p(reach)
    return _total(_heights(law, points, x) + log_weights)


def quantile(law: Any, log_odds: Numbers) -> Array:
    """The least value at which the cdf reaches a probability. As log-odds, that keeps its digits near 1."""
    log_odds = jnp.nan_to_num(log_odds, nan=math.nan, posinf=_RAREST, neginf=-_RAREST)
    log_odds = jnp.broadcast_to(log_odds, jnp.broadcast_shapes(log_odds.shape, law.batch_shape))
    if hasattr(law, "quantile"):
        return law.quantile(log_odds)
    if isinstance(law, dist.Logistic):
        return law.loc + law.scale * log_odds
    if isinstance(law, dist.Normal):
        return law.loc + law.scale * _normal_quantile(log_odds)
    return searched_quantile(law, log_odds)


def searched_quantile(law: Any, log_odds: Array) -> Array:
    """`quantile`, for a law that has no formula for it."""
    x = jnp.where(jnp.isnan(log_odds), jnp.nan, _bisected(law, log_odds))
    if law.is_discrete:
        return x
    # Bisection has no gradient. The implicit function theorem gives it, through a term that is always 0.
    below, above = log_tails(law, x)
    gap, run = log_odds - (below - above), jnp.exp(below + above - log_density(law, x))
    smooth = jnp.isfinite(gap) & jnp.isfinite(run) & ~is_mass(law, x)
    gap, run = jnp.where(smooth, gap, 0), jax.lax.stop_gradient(jnp.where(smooth, run, 0))
    return x + run * (gap - jax.lax.stop_gradient(gap))


@jax.custom_jvp
def _normal_quantile(log_odds: Array) -> Array:
    """The standard normal's. Where the smaller tail's mass would underflow, Mills' ratio takes over."""
    log_mass = jax.nn.log_sigmoid(-jnp.abs(log_odds))
    far = -jnp.sqrt(-2 * jnp.minimum(log_mass, -1.0))
    for _ in range(3):  # the tail's mass is about the density over |x|, times 1 - 1 / x^2
        far = -jnp.sqrt(jnp.maximum(-2 * (log_mass + 1 / far**2) - jnp.log(2 * np.pi * far**2), 1))
    x = jnp.where(log_mass < math.log(_UNDERFLOW), far, ndtri(jnp.exp(log_mass)))
    return jnp.where(log_odds > 0, -x, x)


@_normal_quantile.defjvp
def _normal_quantile_slope(inputs: tuple[Array], changes: tuple[Array]) -> tuple[Array, Array]:
    (log_odds,), x = inputs, _normal_quantile(*inputs)
    log_slope = (
        jax.nn.log_sigmoid(log_odds) + jax.nn.log_sigmoid(-log_odds) + (x**2 + math.log(2 * np.pi)) / 2
    )
    return x, jnp.exp(log_slope) * changes[0]


def _bisected(law: Any, log_odds: Array) -> Array:
    """Bisection over the integers, or else over all floats, which are in the order of their bits."""
    whole = law.is_discrete and not point_masses(law).shape[-1]
    floats, integer = jnp.finfo(log_odds.dtype), np.dtype(f"i{log_odds.dtype.itemsize}")

    def value_at(position: Array) -> Array:
        if whole:
            return position.astype(floats.dtype)
        size = jax.lax.bitcast_convert_type(jnp.abs(position), floats.dtype)
        return jnp.where(size < floats.tiny, 0, jnp.where(position < 0, -size, size))

    def position_of(size: Array) -> Array:
        return size.astype(integer) if whole else jax.lax.bitcast_convert_type(size, integer)

    def halve(bracket: tuple[Array, Array]) -> tuple[Array, Array]:
        low, high = bracket
        # The probe moves out by factors of 4, since a cdf can be slow or unsound at absurd values.
        nearer = value_at(jnp.minimum(jnp.abs(low), jnp.abs(high)))
        reach = position_of(4 * jnp.clip(nearer, 1, largest / 4))
        probe = jnp.clip((low >> 1) + (high >> 1) + (low & high & 1), -reach, reach)
        below, above = log_tails(law, value_at(probe))
        reached = (below - above >= log_odds) | jnp.isnan(below - above - log_odds)
        return jnp.where(reached, low, probe), jnp.where(reached, probe, high)

    largest = 2.0**30 if whole else 2.0**120
    end = position_of(jnp.full(log_odds.shape, largest, floats.dtype))
    _, high = jax.lax.while_loop(lambda bracket: (bracket[0] + 1 < bracket[1]).any(), halve, (-end, end))
    return value_at(high)
