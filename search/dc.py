"""DC (Liu and Chan): the cause is the variable whose distribution says less about the other's given it.

Each observed value x gives one observation of the pair P(x), P(Y | x). The distance correlation of
those observations is compared with the same for y, and the smaller marks the cause.
"""

from collections.abc import Sequence
from functools import partial
from typing import Annotated

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tscm._util.padding import power_of_two
from tscm.data.columns import Column
from tscm.data.counting import pooled

MAX_LEVELS = 4096
MAX_SQUARE = 1024  # levels on each side of the largest table
CELLS_A_BATCH = 1 << 16

Codes = Annotated[np.ndarray, "rows"]
product = partial(jnp.matmul, precision="highest")


def tabulate(
    columns: Sequence[Column], values: Annotated[np.ndarray, "2 rows"]
) -> Annotated[np.ndarray, "x y"]:
    """The counts of two discretised columns, in a table of bounded size."""
    x, y = map(discretize, columns, values)
    if (x.max() + 1) * (y.max() + 1) > MAX_SQUARE**2:
        x, y = (discretize(column, row, MAX_SQUARE) for column, row in zip(columns, values, strict=True))
    return crosstab(x, y)


def discretize(column: Column, values: Annotated[np.ndarray, "rows"], limit: int = MAX_LEVELS) -> Codes:
    """Number a column's values from 0, after the paper's rounding of continuous ones.

    Past `limit` values, neighbouring numbers are merged and the rarest labels are pooled.
    """
    if column.is_continuous:
        values = column.in_units(values)
        values = np.round(values * 20 if np.abs(values).max() < 1 else values)
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(counts) <= limit:
        return codes
    if column.is_categorical:
        return pooled(values, limit)
    return codes * limit // len(counts)


def crosstab(x: Codes, y: Codes) -> Annotated[np.ndarray, "x y"]:
    shape = x.max() + 1, y.max() + 1
    return np.bincount(x * shape[1] + y, minlength=shape[0] * shape[1]).reshape(shape)


def dependences(counts: Annotated[np.ndarray, "... x y"]) -> Annotated[np.ndarray, "... 2"]:
    """The paper's D(X -> Y) and D(Y -> X) for each table of counts. Empty rows and columns are ignored."""
    *batch, height, width = counts.shape
    tables = counts.reshape(-1, height, width)
    shape = [power_of_two(side, 32) for side in (height, width)]
    step = max(1, CELLS_A_BATCH // max(shape) ** 2)
    padded = np.zeros((len(tables) + -len(tables) % step, *shape), np.float32)
    padded[: len(tables), :height, :width] = tables
    found = [_both_ways(padded[start : start + step]) for start in range(0, len(padded), step)]
    return np.concatenate(found)[: len(tables)].reshape(*batch, 2).astype(float)


@jax.jit
@jax.vmap
def _both_ways(counts: Annotated[Array, "x y"]) -> Annotated[Array, "2"]:
    return jnp.stack([_dependence(counts), _dependence(counts.T)])


def _dependence(counts: Annotated[Array, "x y"]) -> Array:
    marginal = counts.sum(axis=1)
    seen = marginal > 0
    weight = seen / seen.sum()
    conditional = counts / jnp.maximum(marginal, 1)[:, None]
    conditional -= product(weight, conditional)  # keeps the subtraction below accurate
    gram = product(conditional, conditional.T)
    squares = jnp.diagonal(gram)

    def centred(distances: Array) -> Array:
        means = product(distances, weight)  # a sum would be fused, and redone for each tile of a large matrix
        return (distances - means - means[:, None] + product(means, weight)) * weight * seen[:, None]

    a = centred(jnp.abs(marginal - marginal[:, None]))
    b = centred(jnp.sqrt(jnp.maximum(squares + squares[:, None] - 2 * gram, 0)))
    spread_a, spread_b = jnp.sqrt((a * a).sum()), jnp.sqrt((b * b).sum())
    varies = (spread_a > 0) & (spread_b > 1e-6)
    return jnp.where(varies, jnp.sqrt(jnp.maximum((a * b).sum(), 0) / (spread_a * spread_b)), 0)
