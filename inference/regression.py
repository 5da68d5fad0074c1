"""Jitted fits of smooth functions: a mean and a scale for a number, a softmax for a class.

Terms are first made orthonormal, in order. Each group then has its own test, and any choice of groups has
its leave-one-out residuals in closed form.
"""

from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from tscm.inference.kernel import kernel
from tscm.inference.noise import Noise, fit_noise

CLASSES = 8  # a softmax pools the rarer classes into its last
TERM_COST = 0.25  # nats for each fitted number, beyond what leaving a row out charges
GROUP_COST = 1.5  # nats for each group of terms that was kept by choice
SCALE_COST = 3.0  # the same for a scale, which also picks up the misfit of a mean
STEPS, TOLERANCE = 12, 0.5  # of a softmax fit: it stops once a step gains about half this many nats
TAILS = 5.0  # degrees of freedom of the Student's t that a scale is fitted under


class Terms(NamedTuple):
    features: Annotated[Array, "terms rows"]
    group: Annotated[Array, "terms"]  # -1 for padding
    linear: int


class NumberFit(NamedTuple):
    noise: Noise
    residual: Annotated[Array, "rows"]  # leave-one-out
    cost: Array
    rival_won: Array
    curved: Array
    mean: Annotated[Array, "terms"]
    log_scale: Annotated[Array, "terms"]


class SoftmaxFit(NamedTuple):
    rows: Annotated[Array, "rows"]
    cost: Array
    curved: Array
    logits: Annotated[Array, "terms classes"]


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
    """Fit the mean of `y` (clipped, then raw), keep it or the `rival` residuals, then fit scale and noise."""
    basis, unwhiten, _ = _whiten(terms, weight)
    squares, rows = basis * basis, weight.sum()
    always = jnp.arange(len(basis)) < terms.linear
    theta = basis @ y[0]

    def left_out(kept: Array) -> Array:
        return weight * (y[0] - (theta * kept) @ basis) / jnp.maximum(1 - kept @ squares, 0.02)

    variance = squares @ left_out(jnp.ones_like(theta)) ** 2
    kept, cost = _choose(theta**2 / (2 * variance + 1e-12), terms.group, always, 1.0, GROUP_COST)
    residual = left_out(kept)

    def loss(residual: Array) -> Array:
        return rows / 1.5 * jnp.log(weight @ jnp.abs(residual) ** 1.5 + 1e-12)

    rival_won = loss(rival) + rival_cost < loss(residual) + cost
    residual = jnp.where(rival_won, rival * weight, residual)
    gamma, log_scale, scale_cost = _fit_scale(basis, terms.group, weight, residual, interval[1])
    scale = jnp.exp(log_scale)
    noise = fit_noise(residual / scale, (y[1] - y[0]) / scale, interval / scale, weight, min_bandwidth)
    return NumberFit(
        noise._replace(rows=noise.rows - log_scale),
        residual,
        jnp.where(rival_won, rival_cost, cost) + scale_cost,
        rival_won,
        (kept * ~always).any(),
        (theta * kept) @ unwhiten,
        gamma @ unwhiten,
    )


def _fit_scale(basis: Array, group: Array, weight: Array, residual: Array, half: Array) -> tuple[Array, ...]:
    """The log of the residuals' relative scale: its coefficients, its leave-one-out values and its cost."""
    rows, information = weight.sum(), 2 * TAILS / (TAILS + 3)
    squared = residual**2 + half**2 / 3 + 1e-10
    squared /= (weight @ jnp.sqrt(squared) / rows) ** 2

    def pull(log_scale: Array) -> Array:
        z = squared * jnp.exp(-2 * log_scale)
        score = (TAILS + 1) * z / (TAILS + z)
        return weight * (score * rows / (weight @ score) - 1)

    first = pull(jnp.zeros_like(residual))
    gain = (basis @ first) ** 2 / (2 * jnp.maximum(first @ first / rows, 0.5))
    kept, cost = _choose(gain, group, jnp.zeros(len(basis), bool), 1.0, SCALE_COST)

    def step(_: int, gamma: Array) -> Array:
        return gamma + kept * (basis @ pull(gamma @ basis)) / information

    gamma = jax.lax.fori_loop(0, 5 * kept.any(), step, jnp.zeros(len(basis)))
    log_scale = gamma @ basis
    return gamma, log_scale - kept @ (basis * basis) * pull(log_scale) / information, cost


@kernel
def fit_softmax(terms: Terms, weight: Annotated[Array, "rows"], codes: Annotated[Array, "rows"]) -> SoftmaxFit:
    """Fit the linear terms, test the other groups there, and fit again with those that pass."""
    basis, unwhiten, ridge = _whiten(terms, weight)
    penalty = 0.2 * (unwhiten * ridge) @ unwhiten.T  # 0.2 is the variance of a typical indicator
    chosen = (codes == jnp.arange(CLASSES)[:, None]) * weight
    counts, rows = chosen.sum(axis=1), weight.sum()
    free = jnp.maximum((counts > 0).sum() - 1, 0)
    base = jnp.log((counts + 0.5 * (counts > 0) + 1e-6) / rows)
    always = jnp.arange(len(basis)) < terms.linear

    def slope(theta: Array, logits: Array) -> tuple[Array, Array, Array]:
        p = jax.nn.softmax(logits, axis=0) * weight
        curvature = (p * (1 - p)).sum(axis=1) / rows + 0.01
        return p, (chosen - p) @ basis.T - theta @ penalty, curvature[:, None]

    def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
        """One step of conjugate gradients, of Newton's length."""
        left, theta, logits, direction, previous, kept = state
        p, gradient, curvature = slope(theta, logits)
        scaled = kept * gradient / curvature
        size = (scaled * gradient).sum()
        direction = scaled + jnp.minimum(size / previous, 2) * direction
        change = direction @ basis
        bend = (p * change**2).sum() - ((p * change).sum(axis=0) ** 2).sum()
        bend += (direction @ penalty * direction).sum()
        rise = (gradient * direction).sum()
        length = (rise / (bend + 1e-9)).clip(0, 8 / (jnp.abs(change).max() + 1e-9))
        left = jnp.where(rise * length > TOLERANCE, left - 1, 0)
        return left, theta + length * direction, logits + length * change, direction, size + 1e-9, kept

    def stage(number: int, state: tuple[Array, ...]) -> tuple[Array, ...]:
        theta, logits, _, _ = state
        p, gradient, _ = slope(theta, logits)
        variance = (p * (1 - p)) @ (basis * basis).T + 0.2 * jnp.diag(penalty) + 1e-3
        gain = (gradient**2 / variance).sum(axis=0) * free / (free + 1) / 2
        kept, cost = _choose(gain * number, terms.group, always, free, GROUP_COST)
        start = (STEPS * ((number == 0) | (kept * ~always).any()), theta, logits, theta * 0, jnp.inf, kept)
        _, theta, logits, *_ = jax.lax.while_loop(lambda state: state[0] > 0, step, start)
        return theta, logits, kept, cost

    start = (jnp.zeros((CLASSES, len(basis))), base[:, None] + 0 * chosen, always * 1.0, jnp.zeros(()))
    theta, logits, kept, cost = jax.lax.fori_loop(0, 2, stage, start)
    leverage = kept @ (basis * basis)
    optimism = free * leverage / jnp.maximum(1 - leverage, 0.02)
    likelihood = (chosen * jax.nn.log_softmax(logits, axis=0)).sum(axis=0)
    return SoftmaxFit(likelihood - optimism, cost, (kept * ~always).any(), (theta @ unwhiten).T.at[0].add(base))


def _whiten(terms: Terms, weight: Array) -> tuple[Array, Array, Array]:
    """Terms that are orthonormal under a light ridge, the map from the features to them, and the ridge."""
    features = terms.features * weight
    gram = features @ features.T
    ridge = 1e-5 * jnp.diag(gram) + 0.01 * (1 + jnp.arange(len(gram)))
    # This factor holds the inverse of the Gram matrix's. A triangular solve would wake BLAS's own threads.
    one = jnp.eye(len(gram))
    bordered = jnp.block([[gram + jnp.diag(ridge), one], [one, 1e4 * one]])
    unwhiten = jax.lax.linalg.cholesky(bordered, symmetrize_input=False)[len(gram) :, : len(gram)].T
    return unwhiten @ features, unwhiten, ridge


def _choose(gain: Array, group: Array, always: Array, numbers: Array | float, price: float) -> tuple[Array, ...]:
    """The terms whose group gains more nats than it costs, at `numbers` fitted numbers a term, and the cost."""
    together = (group[:, None] == group) & (group >= 0)
    chosen = (together @ (gain - numbers * (1 + TERM_COST)) > price) & (group > 0) & ~always
    kept = (chosen | always) * 1.0
    return kept, TERM_COST * numbers * kept.sum() + price * (chosen / together.sum(axis=1).clip(1)).sum()
