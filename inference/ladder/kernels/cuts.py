"""Where to cut numeric parents. Regions are every combination of cuts and of categorical parents' levels.

A cut is placed exactly, given the others. One pass over the rows in that parent's order, and one back,
give the marginal likelihood on each side of every threshold. Cuts start at the medians, all at once,
so that parents which matter only jointly (XOR) are found.
"""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from tscm.inference.ladder.kernels.compiling import Array

REGIONS = 512
AXES = 8  # the most numeric parents that are cut
CUTS = 8  # cut c belongs to numeric parent c modulo their number
NO_CUT = 2**30


class Axes(NamedTuple):
    base: Annotated[Array, "rows"]  # the combination of levels
    combinations: int
    ranks: Annotated[Array, "AXES rows"]
    orders: Annotated[Array, "AXES rows"]
    start: Annotated[Array, "CUTS"]  # a cut sends the ranks up to its own left
    middle: Annotated[Array, "AXES 2"]  # the ranks between which a rough cut stays
    numbers: int


def both_sides(steps: Annotated[Array, "sums 2*rows"]) -> Annotated[Array, "sums rows"]:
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


def place_cuts(
    axes: Axes, sweep: Callable[[Array, Array, Any], tuple[Array, Any]], leaves: Any
) -> tuple[Array, Array, Array, Any]:
    """The cuts, their cost, each row's region and the regions' statistics.

    `sweep(regions, order, statistics)` passes over the rows and back. It gives the log marginal likelihood
    with a cut after each row, and the new statistics without that cut. Rows on the way back have regions
    of their own.
    """
    count = jnp.maximum(axes.numbers, 1)
    axis_of = jnp.arange(CUTS + 1) % count
    on_axis = axis_of == jnp.arange(AXES)[:, None]
    ranks = axes.ranks[axis_of]
    last = count + CUTS  # every parent's first cut, then every cut, then the spare one, which is never made

    def layout(cuts: Array) -> tuple[Array, Array]:
        """The number of regions along each axis, and each row's region, in row-major order."""
        sides = 1 + (on_axis & (cuts < NO_CUT)).sum(axis=1)
        strides = jnp.where(np.tri(AXES, k=-1, dtype=bool).T, sides, 1).prod(axis=1)
        within = (strides[axis_of, None] * (ranks > cuts[:, None])).sum(axis=0)
        return sides, axes.base * sides.prod() + within

    def visit(state: _Descent) -> _Descent:
        rough = state.step < count  # a first cut is always made, or it could not help the others to be
        cut = jnp.where(rough, state.step, state.step - count)
        axis, cuts = axis_of[cut], state.cuts.at[cut].set(NO_CUT)
        sides, region = layout(cuts)
        order = axes.orders[axis]
        ordered, rank = region[order], axes.ranks[axis][order]
        there_and_back = jnp.append(ordered, ordered[::-1] + REGIONS), jnp.append(order, order[::-1])
        likelihood, leaves = sweep(*there_and_back, state.leaves)

        between = rank < jnp.roll(rank, -1)
        central = (axes.middle[axis, 0] <= rank) & (rank <= axes.middle[axis, 1])
        best = jnp.where(between & (central | ~rough), likelihood, -jnp.inf).argmax()
        cost = jnp.log(between.sum() + 1.0)
        room = axes.combinations * sides.prod() // sides[axis] * (sides[axis] + 1) <= REGIONS
        made = (rough | (likelihood[best] - likelihood[-1] > cost / 2)) & between[best] & room & (cut < CUTS)
        made &= ~(on_axis[axis] & (cuts == rank[best])).any()
        cuts = cuts.at[cut].set(jnp.where(made, rank[best], NO_CUT))

        # A parent is offered a further cut only after it has taken the one before.
        index = jnp.arange(CUTS + 1)
        offered = (index < count) | (cuts[index - count] < NO_CUT) | (index == CUTS)
        following = jnp.where(offered & (index + count > state.step), index + count, last + 1).min()
        step = jnp.where(state.step + 1 < count, state.step + 1, following)
        return _Descent(step, cuts, state.costs.at[cut].set(made * cost), region, leaves)

    first = jnp.where(axes.numbers == 0, last, jnp.where(axes.numbers == 1, 1, 0))
    start = _Descent(first, jnp.append(axes.start, NO_CUT), jnp.zeros(CUTS + 1), axes.base, leaves)
    end = lax.while_loop(lambda state: state.step <= last, visit, start)
    return end.cuts[:CUTS], end.costs.sum(), end.region, end.leaves
