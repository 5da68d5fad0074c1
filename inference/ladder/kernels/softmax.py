"""The jitted fit of a softmax on smooth terms."""

from functools import reduce
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp

from tscm.inference.ladder.kernels.compiling import Array, kernel
from tscm.inference.ladder.kernels.whitening import GROUP_COST, TERM_COST, Terms, left_out_factor, whiten

CLASSES = 8  # the rarer classes are pooled into the last
STAGES = 3
STEPS = 12
TOLERANCE = 0.5  # a stage ends once a step gains about half this many nats
TYPICAL_VARIANCE = 0.2  # of a class's indicator


class SoftmaxFit(NamedTuple):
    rows: Annotated[Array, "rows"]  # log-likelihoods, less what each row's own influence adds
    cost: Array
    logits: Annotated[Array, "terms classes"]
    probabilities: Annotated[Array, "classes rows"]


class _Ascent(NamedTuple):
    steps_left: Any
    theta: Annotated[Array, "classes terms"]
    logits: Annotated[Array, "classes rows"]
    direction: Annotated[Array, "classes terms"]
    size: Any  # of the last gradient


def _shares(logits: Annotated[Array, "classes rows"]) -> Array:
    """A softmax. On long rows, XLA adds a few arrays several times as fast as it reduces their first axis."""
    odds = jnp.exp(logits - reduce(jnp.maximum, logits))
    return odds / sum(odds)


@kernel
def fit_softmax(
    terms: Terms, weight: Annotated[Array, "rows"], codes: Annotated[Array, "rows"]
) -> SoftmaxFit:
    """Fit the linear terms, then twice test the other groups and fit again with those that pass.

    A group is shrunk by the share of its test statistic that chance would give (James and Stein).
    """
    basis, unwhiten, ridge = whiten(terms, weight)
    penalty = TYPICAL_VARIANCE * (unwhiten * ridge) @ unwhiten.T
    chosen = (codes == jnp.arange(CLASSES)[:, None]) * weight
    counts = chosen.sum(axis=1)
    free = jnp.maximum((counts > 0).sum() - 1, 0)
    base = jnp.log((counts + 0.5 * (counts > 0) + 1e-6) / weight.sum().clip(1))
    members, squares = terms.together.sum(axis=1).clip(1), basis * basis

    def slope(theta: Array, logits: Array) -> tuple[Array, Array]:
        p = _shares(logits) * weight
        return p, (basis @ (chosen - p).T).T - theta @ penalty

    def stage(number: int, state: tuple[Array, ...]) -> tuple[Array, ...]:
        theta, logits, _, _ = state
        p, gradient = slope(theta, logits)
        variance = (squares @ (p * (1 - p)).T).T + TYPICAL_VARIANCE * jnp.diag(penalty) + 1e-3
        statistic = ((gradient + theta * variance) ** 2 / variance).sum(axis=0) * free / (free + 1)
        statistic, freedom = terms.together @ statistic * (number > 0) + 1e-9, members * free
        passed = (statistic > freedom + jnp.sqrt(2 * freedom) + 2) & ~terms.always
        kept = jnp.where(terms.always, 1.0, passed * (1 - freedom / statistic))
        cost = TERM_COST * free * kept.sum() + (passed * (GROUP_COST + 2 * (1 - kept)) / members).sum()
        precision = variance * (free + 1) / free.clip(1) * (1 - kept) / kept.clip(1e-3)

        def step(at: _Ascent) -> _Ascent:
            """One step of conjugate gradients, of Newton's length."""
            p, gradient = slope(at.theta, at.logits)
            gradient -= precision * at.theta
            scaled = gradient * kept / variance.clip(0.01)
            size = (scaled * gradient).sum() + 1e-9
            direction = scaled + jnp.minimum(size / at.size, 2) * at.direction
            change = direction @ basis
            bend = (p * change**2).sum() - jnp.sum(sum(p * change) ** 2)
            bend += ((direction @ penalty + precision * direction) * direction).sum()
            rise = (gradient * direction).sum()
            length = (rise / (bend + 1e-9)).clip(0, 8 / (jnp.abs(change).max() + 1e-9))
            left = jnp.where(rise * length > TOLERANCE, at.steps_left - 1, 0)
            return _Ascent(left, at.theta + length * direction, at.logits + length * change, direction, size)

        theta, steps = theta * (kept > 0), STEPS * ((number == 0) | passed.any())
        start = _Ascent(steps, theta, base[:, None] + theta @ basis, 0 * theta, jnp.inf)
        end = jax.lax.while_loop(lambda at: at.steps_left > 0, step, start)
        return end.theta, end.logits, kept, cost

    start = jnp.zeros((CLASSES, len(basis))), base[:, None] + 0 * chosen, jnp.zeros(len(basis)), jnp.zeros(())
    theta, logits, kept, cost = jax.lax.fori_loop(0, STAGES, stage, start)
    leverage, log_p = kept @ squares, jax.nn.log_softmax(logits, axis=0)
    rows = (chosen * log_p).sum(axis=0) - free * leverage * left_out_factor(leverage)
    return SoftmaxFit(rows, cost, (theta @ unwhiten).T.at[0].add(base), jnp.exp(log_p))
