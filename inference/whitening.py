"""The terms of a smooth function, made orthonormal in order.

Each group of terms then has its own test, and any choice of groups has its leverages in closed form.
"""

from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp

from tscm.inference.kernel import Array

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
    """Terms that are orthonormal under a light ridge, the map from the features to them, and the ridge."""
    features = terms.features * weight
    gram = features @ features.T
    ridge = 1e-5 * jnp.diag(gram) + 0.01 * (1 + jnp.arange(len(gram)))
    # This factor holds the inverse of the Gram matrix's. A triangular solve would wake BLAS's own threads.
    one = jnp.eye(len(gram))
    bordered = jnp.block([[gram + jnp.diag(ridge), one], [one, 1e4 * one]])
    unwhiten = jax.lax.linalg.cholesky(bordered, symmetrize_input=False)[len(gram) :, : len(gram)].T
    return unwhiten @ features, unwhiten, ridge


def left_out_factor(leverage: Array) -> Array:
    """How much a row's residual grows when the row is left out."""
    return 1 / jnp.maximum(1 - leverage, 0.02)
