"""The mass of an interval of any noise, and draws from within it, accurate far into the tails."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import betainc
from numpyro.distributions import constraints

from tscm._util.errors import InputError
from tscm.model.parts.nodes import Numbers

_SYMMETRIC = dist.Normal | dist.StudentT | dist.Laplace | dist.Logistic | dist.Cauchy
_BINOMIAL = dist.BinomialProbs | dist.BinomialLogits
_LISTED = dist.BernoulliProbs | dist.BernoulliLogits | dist.CategoricalProbs | dist.CategoricalLogits
_NODES = np.linspace(-0.5, 0.5, 5)


def log_density(noise: dist.Distribution, x: Numbers) -> Array:
    """`noise.log_prob`, but -inf outside the support, where NumPyro may return anything."""
    if noise.support is constraints.real or constraints.is_dependent(noise.support):
        return noise.log_prob(x)
    inside = noise.support(x)
    x = jnp.where(inside, x, noise.support.feasible_like(jnp.asarray(x)))
    return jnp.where(inside, noise.log_prob(x.astype(int) if noise.is_discrete else x), -jnp.inf)


def require_tails(noise: dist.Distribution) -> None:
    if type(noise).cdf is dist.Distribution.cdf and not isinstance(noise, _BINOMIAL | _LISTED):
        name = type(noise).__name__
        raise InputError(f"{name} has no cdf, which rounding and bounds need. Use another noise.")


def tails(noise: Any, x: Array) -> tuple[Array, Array]:
    """The masses at or below `x`, and above it."""
    if hasattr(noise, "tails"):
        return noise.tails(x)
    if isinstance(noise, _SYMMETRIC):
        return noise.cdf(x), noise.cdf(2 * noise.loc - x)
    if isinstance(noise, _BINOMIAL):
        count, n = jax.lax.stop_gradient((jnp.floor(x), jnp.asarray(noise.total_count, float)))
        inner = jnp.clip(count, 0, n - 1)
        below = betainc(n - inner, inner + 1, 1 - noise.probs)
        above = betainc(inner + 1, n - inner, noise.probs)
        return jnp.where(count == inner, below, count > 0), jnp.where(count == inner, above, count < 0)
    if isinstance(noise, _LISTED):
        values = noise.enumerate_support(expand=False)
        masses, below = jnp.exp(noise.log_prob(values)), values <= x[..., None]
        return (masses * below).sum(-1), (masses * ~below).sum(-1)
    x = jnp.floor(x) if noise.is_discrete else x
    inside, safe = noise.support(x), noise.support.feasible_like(x)
    below = jnp.where(inside, noise.cdf(jnp.where(inside, x, safe)), x > safe)
    return below, 1 - below


def log_mass(
    noise: dist.Distribution, middle: Array, width: Array, open_below: Array, open_above: Array
) -> Array:
    """The log mass of an interval, which runs on to infinity at an open end.

    It is a difference of tail masses, unless rounding would spoil that: then the density is integrated.
    """
    below, above = tails(noise, jnp.stack([middle - width / 2, middle + width / 2]))
    from_left = jnp.where(open_above, 1, below[1]), jnp.where(open_below, 0, below[0])
    from_right = jnp.where(open_below, 1, above[0]), jnp.where(open_above, 0, above[1])
    left = from_left[0] <= from_right[0]
    outer, inner = (jnp.where(left, a, b) for a, b in zip(from_left, from_right, strict=True))
    sharp = hasattr(noise, "tails") or isinstance(noise, _SYMMETRIC)
    rounding = outer if sharp else jnp.where(left, outer, 1)
    if noise.is_discrete:
        reliable = (open_below | open_above) & (outer - inner > 1e-5 * rounding)
        fallback = log_density(noise, middle)
    else:
        reliable = outer - inner > jnp.where(open_below | open_above, 1e-5, 1e-3) * rounding + 1e-30
        fallback = _integrated(noise, middle, width)
    return jnp.where(reliable, jnp.log(jnp.where(reliable, outer - inner, 1)), fallback)


def _integrated(noise: dist.Distribution, middle: Array, width: Array) -> Array:
    """The log integral of a density that is taken to be exponential between a few nodes."""
    heights = log_density(noise, middle + width * _NODES.reshape(-1, *[1] * middle.ndim))
    heights = jnp.maximum(heights, -1e37)
    drop = jnp.maximum(jnp.abs(heights[1:] - heights[:-1]), 1e-6)
    pieces = jnp.maximum(heights[1:], heights[:-1]) + jnp.log(-jnp.expm1(-drop)) - jnp.log(drop)
    total = jax.nn.logsumexp(pieces, axis=0) + jnp.log(width / len(pieces))
    return jnp.where(total < -1e36, -jnp.inf, total)


def draw_within(
    key: Array, noise: dist.Distribution, middle: Array, width: Array, open_below: Array, open_above: Array
) -> Array:
    """A draw of the noise given that it lies in the interval, by bisection on its tail masses."""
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
