"""Jitted fits of smooth functions: a mean and a scale for a number, a softmax for a class.

Terms are first made orthonormal, in order. Each group then has its own test, and any choice of groups has
its leave-one-out residuals in closed form.
"""

from functools import partial
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from tscm.inference.kernel import kernel
from tscm.inference.noise import BINS, Noise, fit_noise

CLASSES = 8  # a softmax pools the rarer classes into its last
SHOWN = 4
TERM_COST = 0.25  # nats for each fitted number, beyond what leaving a row out charges
GROUP_COST = 1.5  # nats for each group of terms that was kept by choice
SCALE_COST = 3.0  # the same for a scale, which also picks up the misfit of a mean
STEPS, TOLERANCE = 12, 0.5  # of a softmax fit: it stops once a step gains about half this many nats
STAGES, WALD, SH, SURE = 3, 1.0, 1.0, 2.0
CLOSE = 0.04
ROB = 2.0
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
    mean: Annotated[Array, "terms"]
    log_scale: Annotated[Array, "terms"]


class SoftmaxFit(NamedTuple):
    rows: Annotated[Array, "rows"]
    cost: Array
    logits: Annotated[Array, "terms classes"]
    expected: Annotated[Array, "SHOWN rows"]  # the probabilities of the commonest classes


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

    A second pass, where it can pay, fits the smooth mean again with less weight on the noisier rows.
    """
    rows, always = weight.sum(), jnp.arange(len(terms.group)) < terms.linear

    def loss(residual: Array) -> Array:
        return rows / 1.5 * jnp.log(weight @ jnp.abs(residual) ** 1.5 + 1e-12)

    def attempt(state: tuple) -> tuple:
        number, root, plain, best = state
        basis, unwhiten, _ = _whiten(terms, root)
        plain = jax.tree.map(partial(jnp.where, number == 0), (basis, unwhiten), plain)
        squares, theta = basis * basis, basis @ (root * y[0])

        def left_out(kept: Array) -> Array:
            fitted = (theta * kept) @ basis / root.clip(1e-9)
            return weight * (y[0] - fitted) / jnp.maximum(1 - kept @ squares, 0.02)

        variance = squares @ (root * left_out(jnp.ones_like(theta))) ** 2
        kept, cost = _choose(theta**2 / (2 * variance + 1e-12), terms.group, always, 1.0, GROUP_COST)
        residual = left_out(kept)
        lead = loss(residual) + cost - loss(rival) - rival_cost
        use_rival = (number == 0) & (lead > -CLOSE * rows)
        residual = jnp.where(use_rival, rival * weight, residual)
        gamma, log_scale, scale_cost = _fit_scale(plain[0], terms.group, weight, residual, interval[1])
        scale = jnp.exp(log_scale)
        noise = fit_noise(residual / scale, (y[1] - y[0]) / scale, interval / scale, weight, min_bandwidth)
        noise = noise._replace(rows=noise.rows - log_scale)
        cost = jnp.where(use_rival, rival_cost, cost) + scale_cost
        fit = NumberFit(noise, residual, cost, use_rival, (theta * kept) @ unwhiten, gamma @ plain[1])
        better = (number == 0) | (weight @ noise.rows - cost > weight @ best.noise.rows - best.cost)

        tails = ~noise.gaussian * (residual / scale / noise.stretch) ** 2 / ROB
        root = weight / (scale * jnp.sqrt(1 + tails))
        again = jnp.where(
            use_rival, lead < 3 * CLOSE * rows, (~noise.gaussian | gamma.any()) & (terms.linear > 1)
        )
        best = jax.tree.map(partial(jnp.where, better), fit, best)
        return number + 2 - again, root * jnp.sqrt(rows / (root @ root + 1e-12)), plain, best

    vector, flag = jnp.zeros(len(always)), jnp.zeros((), bool)
    blank = NumberFit(Noise(weight, flag, 0.0, 0.0, 0.0, jnp.zeros(BINS)), weight, 0.0, flag, vector, vector)
    start = (0, weight, (terms.features, jnp.eye(len(always))), blank)
    return jax.lax.while_loop(lambda state: state[0] < 2, attempt, start)[-1]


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
def fit_softmax(
    terms: Terms, weight: Annotated[Array, "rows"], codes: Annotated[Array, "rows"]
) -> SoftmaxFit:
    """Fit the linear terms, test the other groups there, and fit again with those that pass."""
    basis, unwhiten, ridge = _whiten(terms, weight)
    penalty = 0.2 * (unwhiten * ridge) @ unwhiten.T  # 0.2 is the variance of a typical indicator
    chosen = (codes == jnp.arange(CLASSES)[:, None]) * weight
    counts, rows = chosen.sum(axis=1), weight.sum()
    free = jnp.maximum((counts > 0).sum() - 1, 0)
    base = jnp.log((counts + 0.5 * (counts > 0) + 1e-6) / rows)
    always = jnp.arange(len(basis)) < terms.linear

    together = (terms.group[:, None] == terms.group) & (terms.group >= 0)
    size = together.sum(axis=1).clip(1)

    def slope(theta: Array, logits: Array) -> tuple[Array, Array]:
        p = jax.nn.softmax(logits, axis=0) * weight
        return p, (chosen - p) @ basis.T - theta @ penalty

    def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
        """One step of conjugate gradients, of Newton's length."""
        left, theta, logits, direction, previous, reach, precision = state
        p, gradient = slope(theta, logits)
        gradient -= precision * theta
        scaled = gradient * reach
        size = (scaled * gradient).sum()
        direction = scaled + jnp.minimum(size / previous, 2) * direction
        change = direction @ basis
        bend = (p * change**2).sum() - ((p * change).sum(axis=0) ** 2).sum()
        bend += ((direction @ penalty + precision * direction) * direction).sum()
        rise = (gradient * direction).sum()
        length = (rise / (bend + 1e-9)).clip(0, 8 / (jnp.abs(change).max() + 1e-9))
        left = jnp.where(rise * length > TOLERANCE, left - 1, 0)
        return (
            left,
            theta + length * direction,
            logits + length * change,
            direction,
            size + 1e-9,
            reach,
            precision,
        )

    def stage(number: int, state: tuple[Array, ...]) -> tuple[Array, ...]:
        theta, logits, before, _ = state
        p, gradient = slope(theta, logits)
        variance = (p * (1 - p)) @ (basis * basis).T + 0.2 * jnp.diag(penalty) + 1e-3
        chi = ((gradient + theta * variance) ** 2 / variance).sum(axis=0) * free / (free + 1)
        chi = together @ chi * (number > 0) + 1e-9
        freedom = size * free
        passed = (chi > freedom + WALD * jnp.sqrt(2 * freedom) + 2) & (terms.group > 0) & ~always
        kept = jnp.where(always, 1.0, passed * (1 - SH * freedom / chi))
        cost = TERM_COST * free * kept.sum() + (passed * (GROUP_COST + SURE * (1 - kept)) / size).sum()
        precision = variance * (free + 1) / free.clip(1) * (1 - kept) / kept.clip(1e-3)
        theta = theta * (kept > 0)
        logits = base[:, None] + theta @ basis
        steps = STEPS * ((number == 0) | passed.any())
        start = (steps, theta, logits, theta * 0, jnp.inf, kept / variance.clip(0.01), precision)
        _, theta, logits, *_ = jax.lax.while_loop(lambda state: state[0] > 0, step, start)
        return theta, logits, kept, cost

    start = (jnp.zeros((CLASSES, len(basis))), base[:, None] + 0 * chosen, always * 1.0, jnp.zeros(()))
    theta, logits, kept, cost = jax.lax.fori_loop(0, STAGES, stage, start)
    leverage = kept @ (basis * basis)
    optimism = free * leverage / jnp.maximum(1 - leverage, 0.02)
    log_p = jax.nn.log_softmax(logits, axis=0)
    likelihood = (chosen * log_p).sum(axis=0)
    return SoftmaxFit(
        likelihood - optimism, cost, (theta @ unwhiten).T.at[0].add(base), jnp.exp(log_p[:SHOWN])
    )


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


def _choose(
    gain: Array, group: Array, always: Array, numbers: Array | float, price: float
) -> tuple[Array, ...]:
    """The terms whose group gains more nats than it costs, at `numbers` fitted numbers a term, and the cost."""
    together = (group[:, None] == group) & (group >= 0)
    chosen = (together @ (gain - numbers * (1 + TERM_COST)) > price) & (group > 0) & ~always
    kept = (chosen | always) * 1.0
    return kept, TERM_COST * numbers * kept.sum() + price * (chosen / together.sum(axis=1).clip(1)).sum()
