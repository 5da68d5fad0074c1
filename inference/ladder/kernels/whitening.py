"""The terms of a smooth function, made orthonormal in order.

Each group of terms then has its own test, and any choice of groups has its leverages in closed form.
"""

from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp

from tscm.inference.ladder.kernels.compiling import Array

RIDGE = 1e-5  # of each term's sum of squares


class Groups(NamedTuple):
    """Which terms a fit keeps or drops together."""

    number: Annotated[Array, "terms"]  # 0 for the intercept, -1 for padding
    linear: int  # the first terms, which a mean always keeps

    @property
    def always(self) -> Annotated[Array, "terms"]:
        return jnp.arange(len(self.number)) < self.linear

    @property
    def together(self) -> Annotated[Array, "terms terms"]:
        return (self.number[:, None] == self.number) & (self.number > 0)


class Whitened(NamedTuple):
    """`basis = transform @ features`, and `basis @ diag(weight) @ basis.T` is nearly the identity."""

    basis: Annotated[Array, "terms rows"]  # zero in the rows that have no weight
    transform: Annotated[Array, "terms terms"]  # lower triangular
    ridge: Annotated[Array, "terms"]  # what was added to the diagonal of the Gram matrix


class _Attempt(NamedTuple):
    share: Array  # of the Gram matrix's diagonal that the ridge is
    sound: Array
    transform: Array
    ridge: Array


def whiten(features: Annotated[Array, "terms rows"], weight: Annotated[Array, "rows"]) -> Whitened:
    """Gram-Schmidt under a light ridge, by the Cholesky factor of the weighted Gram matrix.

    Where many rows are alike, their rounding errors add up and can outweigh the ridge, which then grows.
    """
    root = jnp.sqrt(weight)
    weighted = features * root
    gram = weighted @ weighted.T
    size = len(features)
    identity = jnp.eye(size)

    def attempt(last: _Attempt) -> _Attempt:
        share = 10 * last.share
        ridge = share * jnp.diag(gram) + 0.01 * (1 + jnp.arange(size))
        # This factor holds the inverse of the Gram matrix's. A triangular solve would wake BLAS's threads.
        bordered = jnp.block([[gram + jnp.diag(ridge), identity], [identity, 1e4 * identity]])
        factor = jax.lax.linalg.cholesky(bordered, symmetrize_input=False)
        sound = (jnp.diag(factor)[:size] ** 2 > ridge / 2).all()  # an exact pivot is at least the ridge
        return _Attempt(share, sound | (share > 0.05), factor[size:, :size].T, ridge)

    start = _Attempt(jnp.float32(RIDGE / 10), jnp.bool_(False), identity, identity[0])
    end = jax.lax.while_loop(lambda last: ~last.sound, attempt, start)
    return Whitened((end.transform @ features) * (weight > 0), end.transform, end.ridge)


def left_out_factor(leverage: Array) -> Array:
    """How much a row's residual grows when the row is left out: 1 / (1 - leverage), as in PRESS."""
    return 1 / jnp.maximum(1 - leverage, 0.02)
