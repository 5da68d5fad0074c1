"""The jitted fit of a softmax on smooth terms."""

from functools import reduce
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp

from tscm.inference.ladder.kernels.compiling import Array, kernel
from tscm.inference.ladder.kernels.whitening import Groups, left_out_factor, whiten
from tscm.inference.settings import COSTS

WIDTHS = (3, 8)  # the numbers of classes that it is compiled for. Any rarer ones are pooled into the last
STAGES = 3
STEPS = 12
TOLERANCE = 0.5  # a stage ends once a step gains about half this many nats
TYPICAL_VARIANCE = 0.2  # of a class's indicator


class SoftmaxFit(NamedTuple):
    rows: Annotated[Array, "rows"]  # log-likelihoods, less what each row's own influence adds
    cost: Array
    logits: Annotated[Array, "terms classes"]
    probabilities: Annotated[Array, "classes rows"]


class _Stage(NamedTuple):
    theta: Annotated[Array, "classes terms"]
    logits: Annotated[Array, "classes rows"]
    kept: Annotated[Array, "terms"]  # from 0 for a dropped term to 1 for one that is not shrunk
    cost: Array


class _Ascent(NamedTuple):
    steps_left: Any
    theta: Annotated[Array, "classes terms"]
    logits: Annotated[Array, "classes rows"]
    direction: Annotated[Array, "classes terms"]
    size: Any  # of the last gradient


def _shares(logits: Annotated[Array, "classes rows"]) -> Array:
    """A softmax. On long rows, XLA adds a few arrays several times as fast as it reduces their first axis."""
    largest = jax.lax.optimization_barrier(reduce(jnp.maximum, logits))  # or it is found anew for each class
    odds = jnp.exp(logits - largest)
    return odds * jax.lax.optimization_barrier(1 / sum(odds))


def _sums(terms: Annotated[Array, "terms rows"], values: Annotated[Array, "classes rows"]) -> Array:
    """`values @ terms.T`. Given that form, XLA would transpose the long matrix and not the short one."""
    return jax.lax.optimization_barrier(terms @ values.T).T


@kernel
def fit_softmax(
    features: Annotated[Array, "terms rows"],
    observed: Annotated[Array, "classes rows"],
    groups: Groups,
) -> SoftmaxFit:
    """Fit the linear terms, then twice test the other groups and fit again with those that pass.

    `observed` holds each row's weight at its class. A group is shrunk by the share of its test statistic
    that chance would give (James and Stein).
    """
    weight: Array = sum(observed)
    counts = observed.sum(axis=1)
    basis, transform, ridge = whiten(features, weight)
    squares = basis * basis
    penalty = TYPICAL_VARIANCE * (transform * ridge) @ transform.T
    free = jnp.maximum((counts > 0).sum() - 1, 0)  # the logits that are free to vary
    base = jnp.log((counts + 0.5 * (counts > 0) + 1e-6) / counts.sum().clip(1))
    members = groups.together.sum(axis=1).clip(1)

    def slope(theta: Array, logits: Array) -> tuple[Array, Array]:
        """The probabilities, and the gradient of the penalised log-likelihood."""
        p = _shares(logits)
        return p, _sums(basis, observed - p * weight) - theta @ penalty

    def stage(number: int, last: _Stage) -> _Stage:
        p, gradient = slope(last.theta, last.logits)
        information = _sums(squares, weight * p * (1 - p)) + TYPICAL_VARIANCE * jnp.diag(penalty) + 1e-3
        wald = ((gradient + last.theta * information) ** 2 / information).sum(axis=0) * free / (free + 1)
        statistic = groups.together @ wald * (number > 0) + 1e-9
        freedom = members * free
        passed = (statistic > freedom + jnp.sqrt(2 * freedom) + 2) & ~groups.always
        kept = jnp.where(groups.always, 1.0, passed * (1 - freedom / statistic))
        cost = COSTS.parameter * free * kept.sum() + (passed * (COSTS.group + 2 * (1 - kept)) / members).sum()
        precision = information * (free + 1) / free.clip(1) * (1 - kept) / kept.clip(1e-3)

        def step(at: _Ascent) -> _Ascent:
            """One step of conjugate gradients, of Newton's length."""
            p, gradient = slope(at.theta, at.logits)
            gradient -= precision * at.theta
            scaled = gradient * kept / information.clip(0.01)
            size = (scaled * gradient).sum() + 1e-9
            direction = scaled + jnp.minimum(size / at.size, 2) * at.direction
            change = direction @ basis
            curvature = weight @ (sum(p * change**2) - sum(p * change) ** 2)
            curvature += ((direction @ penalty + precision * direction) * direction).sum()
            rise = (gradient * direction).sum()
            length = (rise / (curvature + 1e-9)).clip(0, 8 / (jnp.abs(change).max() + 1e-9))
            left = jnp.where(rise * length > TOLERANCE, at.steps_left - 1, 0)
            return _Ascent(left, at.theta + length * direction, at.logits + length * change, direction, size)

        theta = last.theta * (kept > 0)
        steps = STEPS * ((number == 0) | passed.any())
        start = _Ascent(steps, theta, base[:, None] + theta @ basis, 0 * theta, jnp.inf)
        end = jax.lax.while_loop(lambda at: at.steps_left > 0, step, start)
        return _Stage(end.theta, end.logits, kept, cost)

    zeros = jnp.zeros((len(observed), len(basis)))
    fit = jax.lax.fori_loop(
        0, STAGES, stage, _Stage(zeros, base[:, None] + 0 * observed, zeros[0], zeros[0, 0])
    )
    leverage = weight * (fit.kept @ squares)
    log_p = jax.nn.log_softmax(fit.logits, axis=0)
    rows = sum((observed > 0) * log_p) - free * leverage * left_out_factor(leverage)
    return SoftmaxFit(rows, fit.cost, (fit.theta @ transform).T.at[0].add(base), jnp.exp(log_p))
