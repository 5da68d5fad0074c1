"""Optimal decision trees: the best tree of bounded depth over given yes/no questions, found exactly.

A tree's cost is its loss plus a price for each split (Bertsimas and Dunn, 2017). The loss is the
number of misclassified rows, or the squared error. Every tree of depth two is priced at once from
one matrix product, and deeper trees try each question at the root.
"""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tscm._util.padding import power_of_two

LEAF = -1

Costs = Annotated[Array, "..."]
Nodes = Annotated[Array, "... nodes"]


@dataclass(frozen=True)
class OptimalTree:
    """A full binary tree in preorder: a node's question, its "yes" subtree, then its "no" subtree."""

    questions: tuple[int, ...]  # LEAF at a leaf, and at every place below one
    cost: float


def optimal_tree(
    answers: Annotated[np.ndarray, "rows questions"],
    target: Annotated[np.ndarray, "rows"],
    *,
    classify: bool,
    depth: int,
    price: float,
) -> OptimalTree:
    """The cheapest tree of at most `depth` (two or more) levels of splits.

    Loss and `price` are shares of the loss of a single leaf, whose cost is therefore 1. The time
    grows as `rows * questions ** depth`.
    """
    if classify:
        _, codes, counts = np.unique(target, return_inverse=True, return_counts=True)
        statistics, whole = np.eye(len(counts))[codes], len(target) - counts.max()
    else:
        centred = (target - target.mean()) / (target.std() or 1)
        statistics, whole = np.column_stack([np.ones(len(target)), centred]), np.sum(centred**2)
    # Padding to a few sizes bounds the compilations. Added rows weigh nothing; added questions split nothing.
    rows = power_of_two(len(target), 256)
    cost, questions = _search(
        _padded(answers, rows, 16),
        _padded(statistics, rows, 5 if classify else 2),
        np.float32(price * whole + 1e-6 * len(target)),  # the excess keeps rounding from buying a split
        classify,
        depth,
    )
    chosen = tuple(np.asarray(questions).tolist())
    splits = sum(question != LEAF for question in chosen)
    loss = float(cost) - splits * 1e-6 * len(target) + (len(target) if classify else whole)
    return OptimalTree(chosen, loss / whole if whole else 1.0)


def _padded(matrix: np.ndarray, rows: int, multiple: int) -> np.ndarray:
    padding = (0, rows - len(matrix)), (0, -matrix.shape[1] % multiple)
    return np.pad(matrix.astype(np.float32), padding)


@partial(jax.jit, static_argnames=("classify", "depth"))
def _search(
    answers: Annotated[Array, "rows questions"],
    statistics: Annotated[Array, "rows sums"],
    price: Array,
    classify: bool,
    depth: int,
) -> tuple[Costs, Nodes]:
    def leaf(sums: Annotated[Array, "sums ..."]) -> tuple[Costs, Nodes]:
        """A leaf's loss, up to a term that is the same for all trees on these rows."""
        gain = sums.max(axis=0) if classify else sums[1] ** 2 / jnp.maximum(sums[0], 1)
        return -gain, jnp.zeros((*gain.shape, 0), int)

    def node(sums: Array, yes: tuple[Costs, Nodes], no: tuple[Costs, Nodes]) -> tuple[Costs, Nodes]:
        """The better of a leaf and the best split, given the best subtrees under each question."""
        costs, unsplit = yes[0] + no[0] + price, leaf(sums)[0]
        best = costs.argmin(axis=-1)[..., None]
        below = [jnp.take_along_axis(side[1], best[..., None], axis=-2)[..., 0, :] for side in (yes, no)]
        split = (costs.min(axis=-1) < unsplit)[..., None]
        questions = jnp.where(split, jnp.concatenate([best, *below], axis=-1), LEAF)
        return jnp.minimum(costs.min(axis=-1), unsplit), questions

    def pairs(statistics: Array) -> Annotated[Array, "sums questions questions"]:
        first = statistics[:, :, None] * answers[:, None]
        return jnp.einsum("rsa,rb->sab", first, answers, precision="highest")

    def two_levels(total: Array, both: Array) -> tuple[Costs, Nodes]:
        yes = jnp.diagonal(both, axis1=1, axis2=2)
        no = total[:, None] - yes
        only_second = yes[:, None] - both
        return node(
            total,
            node(yes, leaf(both), leaf(yes[..., None] - both)),
            node(no, leaf(only_second), leaf(no[..., None] - only_second)),
        )

    def best(statistics: Array, both: Array, depth: int) -> tuple[Costs, Nodes]:
        if depth == 2:
            return two_levels(statistics.sum(axis=0), both)

        def sides(answer: Array) -> tuple[tuple[Costs, Nodes], ...]:
            yes = statistics * answer[:, None]
            both_yes = pairs(yes)
            return best(yes, both_yes, depth - 1), best(statistics - yes, both - both_yes, depth - 1)

        return node(statistics.sum(axis=0), *jax.lax.map(sides, answers.T))

    return best(statistics, pairs(statistics), depth)
