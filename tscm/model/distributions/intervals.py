"""The mass of an interval of any noise, and draws from within it, accurate far into the tails."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array

from tscm.model.distributions.families import has_sharp_tails, tails
from tscm.model.distributions.tails import (
    geometric_sum,
    log_density,
    log_far_tail,
)

_NODES = np.linspace(-0.5, 0.5, 5)


def log_mass(
    noise: dist.Distribution, middle: Array, width: Array, open_below: Any, open_above: Any
) -> Array:
    """The log mass of an interval, which runs on to infinity at an open end.

    It is a difference of tail masses, unless rounding would spoil that: then the density is integrated.
    """
    start, end = middle - width / 2, middle + width / 2
    below, above = tails(noise, jnp.stack([start, end]))
    from_left = jnp.where(open_above, 1, below[1]), jnp.where(open_below, 0, below[0])
    from_right = jnp.where(open_below, 1, above[0]), jnp.where(open_above, 0, above[1])
    left = from_left[0] <= from_right[0]
    outer, inner = (jnp.where(left, a, b) for a, b in zip(from_left, from_right, strict=True))
    rounding = outer if has_sharp_tails(noise) else jnp.where(left, outer, 1)  # what the error is a share of
    reliable = outer - inner > 1e-3 * rounding + 1e-30
    is_open = open_below | open_above
    if noise.is_discrete:
        reliable, fallback = reliable & is_open, log_density(noise, middle)
    else:
        fallback, drop = _integrated(noise, middle, width)
    if is_open is not False:
        if has_sharp_tails(noise) and not noise.is_discrete:  # the tail underflows, so its cells fall evenly
            far = geometric_sum(fallback, -drop)
        else:
            far = log_far_tail(noise, jnp.where(open_above, start, end), open_above, is_open & ~reliable)
        fallback = jnp.where(is_open, far, fallback)
    return jnp.where(reliable, jnp.log(jnp.where(reliable, outer - inner, 1)), fallback)


def _integrated(noise: dist.Distribution, middle: Array, width: Array) -> tuple[Array, Array]:
    """The log integral of a density taken to be exponential between a few nodes, and its log's whole fall."""
    heights = log_density(noise, middle + width * _NODES.reshape(-1, *[1] * middle.ndim))
    heights = jnp.maximum(heights, -1e37)
    drop = jnp.maximum(jnp.abs(heights[1:] - heights[:-1]), 1e-6)
    pieces = jnp.maximum(heights[1:], heights[:-1]) + jnp.log(-jnp.expm1(-drop)) - jnp.log(drop)
    total = jax.nn.logsumexp(pieces, axis=0) + jnp.log(width / len(pieces))
    return jnp.where(total < -1e36, -jnp.inf, total), drop.sum(0)


def draw_within(
    key: Array, noise: dist.Distribution, middle: Array, width: Array, open_below: Any, open_above: Any
) -> Array:
    """A draw of the noise given that it lies in the interval, by bisection on its tail masses.

    Knowing the interval and its width, this takes half the time of a general quantile search.
    """
    level = jax.random.uniform(key, middle.shape, minval=1e-6)
    start, end = middle - width / 2, middle + width / 2
    ends = jnp.stack([jnp.where(open_below, -1e9 * width, start), jnp.where(open_above, 1e9 * width, end)])
    below, above = tails(noise, ends)
    left = below[1] <= above[0]
    first, last = jnp.where(left, below, -above)

    def halve(_: int, bracket: Array) -> Array:
        probe = bracket.mean(0)
        below, above = tails(noise, middle + width * jnp.sinh(probe))
        short = jnp.where(left, below, -above) < first + level * (last - first)
        return jnp.where(short, jnp.stack([probe, bracket[1]]), jnp.stack([bracket[0], probe]))

    bracket = jax.lax.fori_loop(0, 26, halve, jnp.arcsinh((ends - middle) / width))
    found = middle + width * jnp.sinh(bracket[1])
    found = jnp.where(last - first > 1e-5 * jnp.abs(last) + 1e-30, found, start + level * width)
    return jnp.round(found) if noise.is_discrete else found
