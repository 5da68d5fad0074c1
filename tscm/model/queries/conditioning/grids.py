"""Grids that adapt to a density of one number, as in VEGAS (Lepage, 1978). They work in NumPy and in JAX.

A grid is the sorted edges of its strata, along the last axis. One point in each stratum, weighted by the
density there times the stratum's width, integrates the density.
"""

from typing import Annotated

import jax
import jax.numpy as jnp
import numpy as np

from tscm.model.parts.nodes import Numbers

Edges = Annotated[Numbers, "... strata+1"]
PerStratum = Annotated[Numbers, "... strata"]

TAILS = np.array([1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 4, 32, 1024])
"""Edges beyond the outermost draws, in multiples of their range, for evidence that is far out."""

_STEEP = 3.0  # nats between neighbouring strata, beyond which a peak's shape is not known yet
_NEGLIGIBLE = 15.0  # nats below the highest point
_BY_MASS, _BY_ROOT, _BY_PEAK, _EVENLY = 0.3, 0.55, 0.85, 0.15  # relative shares of the new strata


def _library(array: Numbers) -> Numbers:
    return jnp if isinstance(array, jax.Array) else np


def around(draws: Annotated[Numbers, "... draws"]) -> Edges:
    """A first grid: draws from the variable's mechanism, and ever wider strata on both sides of them."""
    xp = _library(draws)
    draws = xp.sort(draws, axis=-1)
    low, high = draws[..., :1], draws[..., -1:]
    span = xp.where(high > low, high - low, 1.0)
    return xp.concatenate([low - span * TAILS[::-1], draws, high + span * TAILS], axis=-1)


def log_widths(edges: Edges) -> PerStratum:
    xp = _library(edges)
    widths = xp.diff(edges, axis=-1)
    return xp.where(widths > 0, xp.log(xp.where(widths > 0, widths, 1)), -np.inf)


def steep_peaks(log_density: PerStratum) -> PerStratum:
    """The local maxima that the grid is too coarse for, and that could hide a real share of the mass."""
    xp = _library(log_density)
    left, right = (log_density - neighbour for neighbour in _neighbours(log_density))
    could_reach = log_density + xp.maximum(left, right)
    matters = could_reach > log_density.max(-1, keepdims=True) - _NEGLIGIBLE
    return (xp.minimum(left, right) > _STEEP) & matters


def refined(edges: Edges, log_density: PerStratum, follows_peaks: Numbers = True) -> Edges:
    """A grid of as many strata, which are narrow where the mass is and around steep peaks."""
    xp = _library(edges)
    log_width, log_height = log_widths(edges), log_density - log_density.max(-1, keepdims=True)

    def by_density(power: float) -> PerStratum:
        log_shares = log_width + power * log_height
        return _spread(xp.exp(log_shares - log_shares.max(-1, keepdims=True)))

    # Strata that follow the density suit sampling. Its cube root is best for the midpoint rule, in the tails.
    shares = _BY_MASS * by_density(1) + _BY_ROOT * by_density(1 / 3)
    shares += _BY_PEAK * _spread((steep_peaks(log_density) & follows_peaks) * 1.0)
    shares += _EVENLY * _spread((log_width > -np.inf) * 1.0)
    return divided(edges, shares, shares.shape[-1])


def divided(edges: Edges, shares: PerStratum, strata: int) -> Edges:
    """A grid of `strata` strata, of which each old one gets its share."""
    xp = _library(edges)
    totals = xp.cumsum(shares, axis=-1)
    totals = xp.concatenate([xp.zeros_like(totals[..., :1]), totals / totals[..., -1:]], axis=-1)
    return xp.vectorize(xp.interp, signature="(n),(m),(m)->(n)")(xp.linspace(0, 1, strata + 1), totals, edges)


def _spread(weights: PerStratum) -> PerStratum:
    """Shares that sum to one, blurred since the mass seen at a point may lie in the next stratum."""
    blurred = weights + sum(_neighbours(weights))
    return blurred / _library(weights).maximum(blurred.sum(-1, keepdims=True), 1e-30)


def _neighbours(values: PerStratum) -> tuple[PerStratum, PerStratum]:
    padded = _library(values).concatenate([values[..., :1], values, values[..., -1:]], axis=-1)
    return padded[..., :-2], padded[..., 2:]
