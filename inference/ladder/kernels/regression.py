"""The jitted fits of a number: a smooth mean, then a smooth scale and a noise density for any mean."""

from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp

from tscm.inference.ladder.kernels.compiling import Array, kernel
from tscm.inference.ladder.kernels.noise import Noise, fit_noise
from tscm.inference.ladder.kernels.whitening import Groups, Whitened, left_out_factor, whiten
from tscm.inference.settings import COSTS, FITTING


class MeanFit(NamedTuple):
    rows: Annotated[Array, "rows"]  # leave-one-out residuals
    cost: Array
    coefficients: Annotated[Array, "terms"]
    terms: Whitened


class SpreadFit(NamedTuple):
    noise: Noise
    cost: Array
    log_scale: Annotated[Array, "terms"]  # its coefficients
    precision: Annotated[Array, "rows"]  # the weights under which a mean would be fitted best


@kernel
def fit_mean(
    features: Annotated[Array, "terms rows"],
    weight: Annotated[Array, "rows"],
    groups: Groups,
    y: Annotated[Array, "rows"],
) -> MeanFit:
    """Weighted least squares on the linear terms, and on each other group that passes its Wald test."""
    terms = whiten(features, weight)
    basis = terms.basis
    squares = basis * basis
    theta = basis @ (weight * y)

    def left_out(kept: Array) -> Array:
        leverage = weight * (kept @ squares)
        return (y - (theta * kept) @ basis) * left_out_factor(leverage) * (weight > 0)

    # White's sandwich variance, but at least the usual one: a term that few rows touch cannot tell its own.
    errors = weight * left_out(jnp.ones_like(theta)) ** 2
    typical = errors.sum() / (weight > 0).sum().clip(1)
    variance = jnp.maximum(squares @ (weight * errors), typical * (squares @ weight))
    gain = theta**2 / (2 * (variance + FITTING.least_noise**2))
    kept, cost = _choose(groups, gain, groups.always, COSTS.group)
    return MeanFit(left_out(kept), cost, (theta * kept) @ terms.transform, terms)


@kernel
def fit_spread(
    terms: Whitened,
    weight: Annotated[Array, "rows"],
    groups: Groups,
    residual: Annotated[Array, "rows"],
    excess: Annotated[Array, "rows"],
    interval: Annotated[Array, "2 rows"],
    min_bandwidth: float,
) -> SpreadFit:
    """A scale and a noise density for the residuals of a mean. `fit_noise` explains the last arguments."""
    gamma, log_scale, cost = _fit_scale(terms.basis, weight, groups, residual, interval[1])
    scale = jnp.exp(log_scale)
    noise = fit_noise(residual / scale, excess / scale, interval / scale, weight, min_bandwidth)
    noise = noise._replace(rows=noise.rows - log_scale)

    # As in a regression with Student's t errors, a row far out in the tails counts for less.
    tails = ~noise.gaussian * (residual / scale / noise.stretch) ** 2 / 2
    precision = weight / (scale**2 * (1 + tails))
    precision *= weight.sum() / (precision.sum() + 1e-12)
    return SpreadFit(noise, cost, gamma @ terms.transform, precision)


def _fit_scale(
    basis: Array, weight: Array, groups: Groups, residual: Array, half_width: Array
) -> tuple[Array, Array, Array]:
    """The log of the residuals' relative scale: its coefficients, its leave-one-out values and its cost.

    Groups are chosen by score tests, and fitted by Fisher scoring under a Student's t.
    """
    rows, freedom = weight.sum().clip(1), FITTING.scale_freedom
    information = 2 * freedom / (freedom + 3)
    squared = residual**2 + half_width**2 / 3 + FITTING.least_noise**2
    squared /= (weight @ jnp.sqrt(squared) / rows + 1e-9) ** 2

    def score(log_scale: Array) -> Array:
        """The slope of each row's log-likelihood in its log scale, with the overall scale profiled out."""
        z = squared * jnp.exp(-2 * log_scale)
        influence = (freedom + 1) * z / (freedom + z)
        return influence * rows / (weight @ influence + 1e-9) - 1

    first = score(jnp.zeros_like(residual))
    variance = jnp.maximum(weight @ first**2 / rows, 0.5)
    gain = (basis @ (weight * first)) ** 2 / (2 * variance)
    kept, cost = _choose(groups, gain, jnp.zeros(len(basis), bool), COSTS.scale_group)

    def step(_: int, gamma: Array) -> Array:
        return gamma + kept * (basis @ (weight * score(gamma @ basis))) / information

    gamma = jax.lax.fori_loop(0, 5 * kept.any(), step, jnp.zeros(len(basis)))
    log_scale = gamma @ basis
    leverage = weight * (kept @ (basis * basis))
    own_influence = leverage * left_out_factor(leverage) * score(log_scale) / information
    return gamma, log_scale - own_influence.clip(-3, 3), cost


def _choose(groups: Groups, gain: Array, always: Array, price: float) -> tuple[Array, Array]:
    """The terms whose group gains more than it costs, and the cost. Overfitting gives a term one nat."""
    surplus = (groups.together @ (gain - 1 - COSTS.parameter) - price).clip(0) * ~always
    share = 1 / groups.together.sum(axis=1).clip(1)  # of its group, for each term
    chosen = (surplus > 0) & (surplus @ share > COSTS.any_group)
    kept = (chosen | always) * 1.0
    return kept, COSTS.parameter * kept.sum() + price * (chosen @ share) + COSTS.any_group * chosen.any()
