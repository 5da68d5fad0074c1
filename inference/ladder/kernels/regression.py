"""The jitted fit of a number: a smooth mean, a smooth scale and a noise density."""

from functools import partial
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp

from tscm.inference.ladder.kernels.compiling import Array, kernel
from tscm.inference.ladder.kernels.noise import BINS, EXACT, Noise, fit_noise
from tscm.inference.ladder.kernels.whitening import GROUP_COST, TERM_COST, Terms, left_out_factor, whiten

SCALE_COST = 3.0  # nats for each group of a scale's terms, which also pick up the misfit of a mean
PLAIN = 2.5  # nats for choosing any group at all, so that a line or one scale is seldom missed
TAILS = 5.0  # degrees of freedom of the Student's t that a scale is fitted under
CLOSE = 0.04  # nats a row, within which only the noise density can tell which of two means is better
FIRST, SMOOTH, REWEIGHTED, DONE = range(4)


class NumberFit(NamedTuple):
    noise: Noise
    residual: Annotated[Array, "rows"]  # leave-one-out
    cost: Array
    rival_won: Array
    mean: Annotated[Array, "terms"]
    log_scale: Annotated[Array, "terms"]


@kernel
def fit_number(
    terms: Terms,
    weight: Annotated[Array, "rows"],
    y: Annotated[Array, "2 rows"],
    interval: Annotated[Array, "2 rows"],
    min_bandwidth: float,
    rival: Annotated[Array, "rows"],
    rival_cost: float,
) -> NumberFit:
    """Fit `y` (clipped, then raw) with a smooth mean or with the `rival`'s residuals, a scale and a noise.

    The first attempt takes the rival if it is close. Where they can pay, further attempts take the smooth
    mean, and then fit it again with less weight on the noisier rows.
    """
    rows = weight.sum().clip(1)

    def loss(residual: Array) -> Array:
        return rows / 1.5 * jnp.log(weight @ jnp.abs(residual) ** 1.5 + 1e-12)

    def attempt(state: tuple) -> tuple:
        number, root, unweighted, best = state
        basis, unwhiten, _ = whiten(terms, root)
        unweighted = jax.tree.map(partial(jnp.where, number == FIRST), (basis, unwhiten), unweighted)
        theta, residual, cost = _fit_mean(terms, basis, root, y[0])
        behind = loss(residual) + cost - loss(rival) - rival_cost
        use_rival = (number == FIRST) & (behind > -CLOSE * rows)
        residual = jnp.where(use_rival, rival * weight, residual)
        cost = jnp.where(use_rival, rival_cost, cost)

        gamma, log_scale, scale_cost = _fit_scale(terms, unweighted[0], weight, residual, interval[1])
        scale = jnp.exp(log_scale)
        noise = fit_noise(residual / scale, (y[1] - y[0]) / scale, interval / scale, weight, min_bandwidth)
        noise = noise._replace(rows=noise.rows - log_scale)
        coefficients = theta @ unwhiten, gamma @ unweighted[1]
        fit = NumberFit(noise, residual, cost + scale_cost, use_rival, *coefficients)
        better = (number == FIRST) | (weight @ noise.rows - fit.cost > weight @ best.noise.rows - best.cost)
        best = jax.tree.map(partial(jnp.where, better), fit, best)

        # Weights from the rival's residuals would pull the smooth mean towards the rival's shape.
        tails = ~(noise.gaussian | use_rival) * (residual / scale / noise.stretch) ** 2 / 2
        root = weight / (scale * jnp.sqrt(1 + tails))
        uneven = (~noise.gaussian | gamma.any()) & (terms.linear > 1) & better & (number < REWEIGHTED)
        after_rival = jnp.where(behind < 3 * CLOSE * rows, SMOOTH, DONE)
        following = jnp.where(use_rival, after_rival, jnp.where(uneven, REWEIGHTED, DONE))
        return following, root * jnp.sqrt(rows / (root @ root + 1e-12)), unweighted, best

    vector, flag = jnp.zeros(len(terms.group)), jnp.zeros((), bool)
    blank = NumberFit(Noise(weight, flag, 0.0, 0.0, 0.0, jnp.zeros(BINS)), weight, 0.0, flag, vector, vector)
    start = (FIRST, weight, (terms.features, jnp.eye(len(vector))), blank)
    return jax.lax.while_loop(lambda state: state[0] < DONE, attempt, start)[-1]


def _fit_mean(terms: Terms, basis: Array, root: Array, y: Array) -> tuple[Array, Array, Array]:
    """Least squares with weights `root ** 2`: its coefficients, its leave-one-out residuals and its cost."""
    squares, theta = basis * basis, basis @ (root * y)

    def left_out(kept: Array) -> Array:
        return (root * y - (theta * kept) @ basis) * left_out_factor(kept @ squares)

    errors = left_out(jnp.ones_like(theta)) ** 2
    # A term that few rows touch cannot tell its own variance.
    typical = errors.sum() / (root > 0).sum().clip(1)
    variance = jnp.maximum(squares @ errors, typical * squares.sum(axis=1))
    kept, cost = _choose(terms, theta**2 / (2 * (variance + EXACT**2)), terms.always, GROUP_COST)
    return theta * kept, left_out(kept) / root.clip(1e-9), cost


def _fit_scale(terms: Terms, basis: Array, weight: Array, residual: Array, half: Array) -> tuple[Array, ...]:
    """The log of the residuals' relative scale: its coefficients, its leave-one-out values and its cost."""
    rows, information = weight.sum().clip(1), 2 * TAILS / (TAILS + 3)
    squared = residual**2 + half**2 / 3 + EXACT**2
    squared /= (weight @ jnp.sqrt(squared) / rows + 1e-9) ** 2

    def pull(log_scale: Array) -> Array:
        z = squared * jnp.exp(-2 * log_scale)
        score = (TAILS + 1) * z / (TAILS + z)
        return weight * (score * rows / (weight @ score + 1e-9) - 1)

    first = pull(jnp.zeros_like(residual))
    gain = (basis @ first) ** 2 / (2 * jnp.maximum(first @ first / rows, 0.5))
    kept, cost = _choose(terms, gain, jnp.zeros(len(basis), bool), SCALE_COST)

    def step(_: int, gamma: Array) -> Array:
        return gamma + kept * (basis @ pull(gamma @ basis)) / information

    gamma = jax.lax.fori_loop(0, 5 * kept.any(), step, jnp.zeros(len(basis)))
    log_scale, leverage = gamma @ basis, kept @ (basis * basis)
    own_pull = leverage * left_out_factor(leverage) * pull(log_scale) / information
    return gamma, log_scale - own_pull.clip(-3, 3), cost


def _choose(terms: Terms, gain: Array, always: Array, price: float) -> tuple[Array, Array]:
    """The terms whose group gains more nats than it costs, and the cost."""
    surplus = (terms.together @ (gain - 1 - TERM_COST) - price).clip(0) * ~always
    share = 1 / terms.together.sum(axis=1).clip(1)
    chosen = (surplus > 0) & (surplus @ share > PLAIN)
    kept = (chosen | always) * 1.0
    return kept, TERM_COST * kept.sum() + price * (chosen @ share) + PLAIN * chosen.any()
