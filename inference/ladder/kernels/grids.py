"""The jitted fits of regions: linear leaves for a number, and constant probabilities for a class."""

from functools import partial
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tscm.inference.ladder.kernels.compiling import Array, kernel
from tscm.inference.ladder.kernels.cuts import REGIONS, Axes, both_sides, place_cuts
from tscm.inference.settings import COSTS, FITTING

SLOPES = 6  # the most numeric parents of a linear leaf
FEW_SLOPES = 3  # up to here, a fit is four times as fast
CLASSES = 32  # the rarer classes are pooled into the last
STRENGTHS = np.array([0.05, 0.2, 0.7, 2.0, 6.0, 20.0])  # rows a class that a Dirichlet prior may be worth


class GridFit(NamedTuple):
    rows: Annotated[Array, "rows"]  # leave-one-out residuals or log-likelihoods
    cost: Array
    cuts: Annotated[Array, "CUTS"]
    leaves: Annotated[Array, "REGIONS coefficients"]
    region: Annotated[Array, "rows"]
    shrinkage: Annotated[Array, "REGIONS coefficients coefficients"] = None  # the prior's part in each leaf


class _Leaves(NamedTuple):
    matrices: Annotated[Array, "REGIONS 1+coefficients coefficients"]  # as `_absorb` holds them
    ridge: Array  # that they were fitted under
    next_ridge: Array  # it follows the variance of the noise


@kernel
def fit_linear_grid(
    axes: Axes,
    weight: Annotated[Array, "rows"],
    x: Annotated[Array, "SLOPES rows"],
    y: Annotated[Array, "rows"],
) -> GridFit:
    """A ridge regression of `y` on `x` in each region."""
    data, size = jnp.concatenate([y[None], jnp.ones_like(y)[None], x]).T, SLOPES + 1
    weighted = data * jnp.sqrt(weight)[:, None]

    def sweep(used: int, regions: Array, order: Array, last: _Leaves) -> tuple[Array, _Leaves]:
        prior = np.eye(used + 1, used, k=-1, dtype=np.float32) / last.next_ridge
        start = jnp.broadcast_to(prior, (2 * REGIONS, *prior.shape))
        state, steps = lax.scan(_absorb, start, (regions, weighted[order, : used + 1]))
        error, spread = steps[:, 0], steps[:, 1].clip(1)
        squares, log_spread = both_sides(jnp.stack([error**2 / spread, jnp.log(spread)]))
        state = jnp.pad(state[:REGIONS], [(0, 0), (0, size - used), (0, size - used)])
        ridge = (FITTING.leaf_ridge * squares.min() / weight.sum().clip(1)).clip(0.01)
        marginal_likelihood = -0.5 * (weight.sum() * jnp.log(squares + 1e-9) + log_spread)
        return marginal_likelihood, _Leaves(state, last.next_ridge, ridge)

    # XLA turns a loop into native code only if a step touches few bytes, so few slopes get their own.
    either = partial(
        lax.cond, axes.numbers <= FEW_SLOPES, partial(sweep, FEW_SLOPES + 1), partial(sweep, size)
    )
    blank = _Leaves(jnp.zeros((REGIONS, size + 1, size)), 0.0, FITTING.leaf_ridge / 3)
    cuts, cost, region, (state, ridge, _) = place_cuts(axes, either, blank)
    own = state[region]
    projected: Array = sum(own[:, :, k] * data[:, k + 1, None] for k in range(size))  # beats a reduction
    leverage = (weight * (projected[:, 1:] * data[:, 1:]).sum(axis=1)).clip(0, 0.999)
    residual = (y - projected[:, 0]) / (1 - leverage)
    cost += COSTS.parameter * leverage.sum()
    return GridFit(residual, cost, cuts, state[:, 0], region, ridge * state[:, 1:])


def _absorb(state: Array, item: tuple[Array, Array]) -> tuple[Array, Array]:
    """Recursive least squares. A region's matrix holds its coefficients over its inverse Gram matrix."""
    region, row = item
    matrix = lax.dynamic_index_in_dim(state, region, keepdims=False, allow_negative_indices=False)
    gain = (matrix * row[1:]).sum(axis=1) - np.eye(len(row), dtype=np.float32)[0] * row
    spread = 1 + (gain[1:] * row[1:]).sum()
    matrix -= gain[:, None] * (gain[1:] / spread)
    state = lax.dynamic_update_index_in_dim(state, matrix, region, 0, allow_negative_indices=False)
    return state, jnp.stack([gain[0], spread])


@kernel
def fit_class_grid(axes: Axes, weight: Annotated[Array, "rows"], codes: Annotated[Array, "rows"]) -> GridFit:
    """The probabilities of the classes in each region, by the best of several priors."""
    totals = jax.ops.segment_sum(weight, codes, CLASSES)
    present = totals > 0
    classes = present.sum().clip(2)
    shares = (totals + 0.5) * present / (weight.sum() + 0.5 * present.sum() + 1e-6)
    share = shares[codes] + 1e-9

    def count(state: Array, item: tuple[Array, Array]) -> tuple[Array, Array]:
        cell, amount = item
        value = lax.dynamic_index_in_dim(state, cell, keepdims=False, allow_negative_indices=False)
        state = lax.dynamic_update_index_in_dim(state, value + amount, cell, 0, allow_negative_indices=False)
        return state, lax.dynamic_index_in_dim(state, cell, keepdims=False, allow_negative_indices=False)

    def sweep(regions: Array, order: Array, _: Array) -> tuple[Array, Array]:
        amount = weight[order]
        cells = jnp.concatenate([regions * CLASSES + codes[order], 2 * REGIONS * CLASSES + regions])
        state, so_far = lax.scan(count, jnp.zeros(2 * REGIONS * (CLASSES + 1)), (cells, jnp.tile(amount, 2)))
        alike, seen = so_far.reshape(2, -1) - amount
        steps = amount * jnp.log((alike + 0.7 * classes * share[order]) / (seen + 0.7 * classes))
        return both_sides(steps[None])[0], state[: REGIONS * CLASSES].reshape(REGIONS, CLASSES)

    cuts, cost, region, counts = place_cuts(axes, sweep, jnp.zeros((REGIONS, CLASSES)))
    sizes = counts.sum(axis=1, keepdims=True)
    alike, seen = counts[region, codes], sizes[region, 0]
    strength = STRENGTHS[:, None] * classes
    fitted = (alike + strength * share) / (seen + strength)
    left_out = (alike - weight + strength * share) / (seen - weight + strength)

    # The other prior: each region has one class, and noise replaces it by any other at one rate.
    keep = ((counts.max(axis=1).sum() - (sizes > 0).sum() / 2 + 1) / (weight.sum() + 2)).clip(1 / classes)
    swap = (1 - keep) / (classes - 1)
    odds = keep / swap
    belief = jax.nn.softmax(counts * jnp.log(odds), axis=1, where=present)
    own = belief[region, codes].clip(1e-30, 1)
    fitted = jnp.vstack([fitted, swap + (keep - swap) * own])
    left_out = jnp.vstack([left_out, swap + (keep - swap) * own / (own + odds**weight * (1 - own))])

    rows = jnp.log(left_out + 1e-12) - np.append(0 * STRENGTHS, 1)[:, None] / weight.sum().clip(1)
    numbers = (jnp.log(fitted + 1e-12) - rows) @ weight
    best = (rows @ weight - COSTS.parameter * numbers).argmax()
    prior = strength[best.clip(max=len(STRENGTHS) - 1)]
    dirichlet = (counts + prior * shares) / (sizes + prior)
    leaves = jnp.where(best < len(STRENGTHS), dirichlet, present * (swap + (keep - swap) * belief))
    return GridFit(rows[best], cost + COSTS.parameter * numbers[best], cuts, leaves, region)
