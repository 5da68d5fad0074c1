"""Jitted fits of regions: every combination of the categorical parents' levels and of cuts in the numeric ones.

A cut is placed exactly, given the others. One pass over the rows in that parent's order, and one back,
give the marginal likelihood on each side of every threshold. Cuts start at the medians, all at once,
so that parents which matter only jointly (XOR) are found.
"""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from tscm.inference.kernel import kernel
from tscm.inference.regression import TERM_COST

REGIONS = 512
AXES = 8  # the most numeric parents that are cut
SLOPES = 6  # the most numeric parents of a linear leaf
CUTS = 8  # cut c belongs to numeric parent c modulo their number
CLASSES = 32  # regions pool the rarer classes into their last
NO_CUT = 2**30
RIDGE = 2.0
CUT_COST = 1.0
STRENGTHS = np.array([0.05, 0.2, 0.7, 2.0, 6.0, 20.0])  # rows a class that a Dirichlet prior may be worth


class Axes(NamedTuple):
    base: Annotated[Array, "rows"]  # the combination of levels
    combinations: int
    ranks: Annotated[Array, "AXES rows"]
    orders: Annotated[Array, "AXES rows"]
    start: Annotated[Array, "CUTS"]  # a cut sends the ranks up to its own left
    middle: Annotated[Array, "AXES 2"]  # the ranks between which a rough cut stays
    count: int


class GridFit(NamedTuple):
    rows: Annotated[Array, "rows"]  # leave-one-out residuals or log-likelihoods
    cost: Array
    cuts: Annotated[Array, "CUTS"]
    leaves: Annotated[Array, "REGIONS coefficients"]
    region: Annotated[Array, "rows"]


@kernel
def fit_linear_grid(
    axes: Axes,
    weight: Annotated[Array, "rows"],
    x: Annotated[Array, "SLOPES rows"],
    y: Annotated[Array, "rows"],
) -> GridFit:
    """A ridge regression of `y` on `x` in each region."""
    data, size = jnp.concatenate([y[None], jnp.ones_like(y)[None], x]).T, SLOPES + 1
    weighted = data * weight[:, None]

    def sweep(used: int, regions: Array, order: Array, last: tuple[Array, Array]) -> tuple[Array, Any]:
        prior = np.eye(used + 1, used, k=-1, dtype=np.float32) / last[1]
        start = jnp.broadcast_to(prior, (2 * REGIONS, *prior.shape))
        state, steps = lax.scan(_absorb, start, (regions, weighted[order, : used + 1]))
        error, spread = steps[:, 0], steps[:, 1].clip(1)
        squares, log_spread = _both_sides(jnp.stack([error**2 / spread, jnp.log(spread)]))
        state = jnp.pad(state[:REGIONS], [(0, 0), (0, size - used), (0, size - used)])
        ridge = (RIDGE * squares.min() / weight.sum().clip(1)).clip(0.01)  # noise against a typical slope
        return -0.5 * (weight.sum() * jnp.log(squares + 1e-9) + log_spread), (state, ridge)

    # XLA turns a loop into native code only if a step touches few bytes, so few slopes get their own.
    either = partial(lax.cond, axes.count <= 3, partial(sweep, 4), partial(sweep, size))
    cuts, cost, region, (state, _) = _place_cuts(
        axes, either, (jnp.zeros((REGIONS, size + 1, size)), RIDGE / 3)
    )
    own = state[region]
    projected = sum(own[:, :, k] * data[:, k + 1, None] for k in range(size))  # faster than a reduction
    leverage = (weight * (projected[:, 1:] * data[:, 1:]).sum(axis=1)).clip(0, 0.999)
    residual = (y - projected[:, 0]) / (1 - leverage)
    return GridFit(residual, cost + TERM_COST * leverage.sum(), cuts, state[:, 0], region)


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
        return _both_sides(steps[None])[0], state[: REGIONS * CLASSES].reshape(REGIONS, CLASSES)

    cuts, cost, region, counts = _place_cuts(axes, sweep, jnp.zeros((REGIONS, CLASSES)))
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
    left_out = jnp.vstack([left_out, swap + (keep - swap) * own / (own + odds * (1 - own))])

    rows = jnp.log(left_out + 1e-12) - np.append(0 * STRENGTHS, 1)[:, None] / weight.sum()
    numbers = (jnp.log(fitted + 1e-12) - rows) @ weight
    best = (rows @ weight - TERM_COST * numbers).argmax()
    prior = strength[best.clip(max=len(STRENGTHS) - 1)]
    dirichlet = (counts + prior * shares) / (sizes + prior)
    leaves = jnp.where(best < len(STRENGTHS), dirichlet, present * (swap + (keep - swap) * belief))
    return GridFit(rows[best], cost + TERM_COST * numbers[best], cuts, leaves, region)


def _both_sides(steps: Annotated[Array, "sums 2*rows"]) -> Annotated[Array, "sums rows"]:
    """For a cut after each row: the sum of the forward steps up to it and of the backward steps beyond it."""
    forward, backward = jnp.split(steps, 2, axis=1)
    blocks = (forward - backward[:, ::-1]).reshape(len(steps), -1, 32)
    within = blocks @ np.tri(32, dtype=np.float32).T  # XLA's own cumulative sum is slower on a CPU
    before = within[..., -1].cumsum(axis=1) - within[..., -1]
    return (within + before[..., None]).reshape(forward.shape) + backward.sum(axis=1, keepdims=True)


class _Descent(NamedTuple):
    step: Any
    cuts: Array
    costs: Array
    region: Array
    leaves: Any


def _place_cuts(
    axes: Axes, sweep: Callable[[Array, Array, Any], tuple[Array, Any]], leaves: Any
) -> tuple[Array, Array, Array, Any]:
    """The cuts, their cost, each row's region and the regions' statistics.

    `sweep(regions, order)` gives the evidence for a cut after each row, and the statistics without that cut.
    """
    count = jnp.maximum(axes.count, 1)
    axis_of = jnp.arange(CUTS + 1) % count
    on_axis = axis_of == jnp.arange(AXES)[:, None]
    ranks = axes.ranks[axis_of]
    last = count + CUTS  # every parent's first cut, then every cut, then the spare one, which is never made

    def layout(cuts: Array) -> tuple[Array, Array]:
        """The number of regions along each axis, and each row's region, in row-major order."""
        sides = 1 + (on_axis & (cuts < NO_CUT)).sum(axis=1)
        strides = jnp.where(np.tri(AXES, k=-1, dtype=bool).T, sides, 1).prod(axis=1)
        return sides, axes.base * sides.prod() + (strides[axis_of, None] * (ranks > cuts[:, None])).sum(
            axis=0
        )

    def visit(state: _Descent) -> _Descent:
        rough = state.step < count
        cut = jnp.where(rough, state.step, state.step - count)
        axis, cuts = axis_of[cut], state.cuts.at[cut].set(NO_CUT)
        sides, region = layout(cuts)
        order = axes.orders[axis]
        ordered, rank = region[order], axes.ranks[axis][order]
        there_and_back = jnp.append(ordered, ordered[::-1] + REGIONS), jnp.append(order, order[::-1])
        evidence, leaves = sweep(*there_and_back, state.leaves)

        between = rank < jnp.roll(rank, -1)
        central = (axes.middle[axis, 0] <= rank) & (rank <= axes.middle[axis, 1])
        best = jnp.where(between & (central | ~rough), evidence, -jnp.inf).argmax()
        cost = CUT_COST * jnp.log(between.sum() + 1.0)
        room = axes.combinations * sides.prod() // sides[axis] * (sides[axis] + 1) <= REGIONS
        made = (rough | (evidence[best] - evidence[-1] > cost / 2)) & between[best] & room & (cut < CUTS)
        made &= ~(on_axis[axis] & (cuts == rank[best])).any()
        cuts = cuts.at[cut].set(jnp.where(made, rank[best], NO_CUT))

        # A parent is offered a further cut only after it has taken the one before.
        index = jnp.arange(CUTS + 1)
        offered = (index < count) | (cuts[index - count] < NO_CUT) | (index == CUTS)
        following = jnp.where(offered & (index + count > state.step), index + count, last + 1).min()
        step = jnp.where(state.step + 1 < count, state.step + 1, following)
        return _Descent(step, cuts, state.costs.at[cut].set(made * cost), region, leaves)

    first = jnp.where(axes.count == 0, last, jnp.where(axes.count == 1, 1, 0))
    start = _Descent(first, jnp.append(axes.start, NO_CUT), jnp.zeros(CUTS + 1), axes.base, leaves)
    end = lax.while_loop(lambda state: state.step <= last, visit, start)
    return end.cuts[:CUTS], end.costs.sum(), end.region, end.leaves
