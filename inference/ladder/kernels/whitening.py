"""The terms of a smooth function, made orthonormal in order.

Each group of terms then has its own test, and any choice of groups has its leverages in closed form.
"""

from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp

from tscm.inference.ladder.kernels.compiling import Array

RIDGE = 1e-5  # of each term's sum of squares
TERM_COST = 0.25  # nats for each fitted number, beyond what leaving a row out charges
GROUP_COST = 1.5  # nats for each group of terms that was kept by choice


class Terms(NamedTuple):
    features: Annotated[Array, "terms rows"]
    group: Annotated[Array, "terms"]  # 0 for the intercept, -1 for padding
    linear: int

    @property
    def always(self) -> Annotated[Array, "terms"]:
        return jnp.arange(len(self.group)) < self.linear

    @property
    def together(self) -> Annotated[Array, "terms terms"]:
        return (self.group[:, None] == self.group) & (self.group > 0)


def whiten(terms: Terms, weight: Annotated[Array, "rows"]) -> tuple[Array, Array, Array]:
    """Terms that are orthonormal under a light ridge, the map from the features to them, and the ridge.

    Where many rows are alike, their rounding errors add up and can outweigh the ridge, which then grows.
    """
    features = terms.features * weight
    gram, size = features @ features.T, len(features)
    one = jnp.eye(size)

    def attempt(state: tuple[Array, ...]) -> tuple[Array, ...]:
        share = 10 * state[0]
        ridge = share * jnp.diag(gram) + 0.01 * (1 + jnp.arange(size))
        # This factor holds the inverse of the Gram matrix's. A triangular solve would wake BLAS's threads.
        bordered = jnp.block([[gram + jnp.diag(ridge), one], [one, 1e4 * one]])
        factor = jax.lax.linalg.cholesky(bordered, symmetrize_input=False)
        sound = (jnp.diag(factor)[:size] ** 2 > ridge / 2).all()  # an exact pivot is at least the ridge
        return share, sound | (share > 0.05), factor[size:, :size].T, ridge

    start = jnp.float32(RIDGE / 10), jnp.bool_(False), one, one[0]
    _, _, unwhiten, ridge = jax.lax.while_loop(lambda state: ~state[1], attempt, start)
    return unwhiten @ features, unwhiten, ridge


def left_out_factor(leverage: Array) -> Array:
    """How much a row's residual grows when the row is left out."""
    return 1 / jnp.maximum(1 - leverage, 0.02)
