"""The shares of single values: round numbers that people favour, and other values that repeat.

Everything here is in positions on the column's grid.
"""

import itertools
from typing import Annotated, Any

import numpy as np

from tscm.inference.refining.settings import HEAPING

CONCENTRATIONS = 2.0 ** np.arange(-1, 21)  # in rows, of a Dirichlet prior
_ROUND_NUMBERS = (1, 2, 2.5, 5)  # times a power of ten
_EM_STEPS = 40


def coarser_grids(positions: np.ndarray, weights: np.ndarray, step: float) -> np.ndarray:
    """The grids that some cells were rounded to, in steps, from 1 upwards (Heitjan and Rubin, 1990)."""
    span = np.ptp(positions)
    sizes = np.array(
        [size * 10.0**power for power, size in itertools.product(range(-12, 13), _ROUND_NUMBERS)]
    )
    sizes = sizes / step
    listable = (span / HEAPING.most_listed <= sizes) & (sizes <= span / 4)
    sizes = np.rint(sizes[listable & (sizes > 1.5) & (np.abs(sizes - np.rint(sizes)) < 1e-6)])
    sizes = np.append(1.0, sizes)
    distinct, which = np.unique(positions, return_inverse=True)
    counts = np.bincount(which, weights)
    counts = np.minimum(counts, np.quantile(counts, 0.98))  # one common value shows no grid

    def fitted(sizes: np.ndarray) -> tuple[np.ndarray, float]:
        shares = grid_shares(distinct, counts, np.zeros(len(distinct), int), sizes)[0]
        return shares, float(counts @ np.log(enrichment(distinct, sizes) @ shares))

    sizes = sizes[(fitted(sizes)[0] >= HEAPING.least_share) | (sizes == 1)]
    return sizes if fitted(sizes)[1] > HEAPING.grid_cost * len(sizes) else sizes[:1]


def enrichment(positions: np.ndarray, sizes: np.ndarray) -> Annotated[np.ndarray, "positions grids"]:
    """How many times likelier each position becomes when numbers are rounded to each grid."""
    return sizes * (positions[:, None] % sizes == 0)


def grid_shares(
    positions: np.ndarray, counts: np.ndarray, blocks: np.ndarray, sizes: np.ndarray
) -> Annotated[np.ndarray, "blocks grids"]:
    """The share of each block's cells that were rounded to each grid, by EM.

    The shares can differ by block, as where numbers are kept to three significant digits.
    """
    # Cells of one block that lie on the same grids are alike.
    on_grids = (positions[:, None] % sizes == 0) @ 2 ** np.arange(len(sizes))
    _, first, kind = np.unique(on_grids * (blocks.max() + 1) + blocks, return_index=True, return_inverse=True)
    likelihoods, blocks = enrichment(positions[first], sizes), blocks[first]
    by_block = (blocks == np.arange(blocks.max() + 1)[:, None]) * np.bincount(kind, counts)

    shares = np.full((len(by_block), len(sizes)), 1 / len(sizes))
    for _ in range(_EM_STEPS if len(sizes) > 1 else 0):
        joint = likelihoods * shares[blocks]
        totals = by_block @ (joint / joint.sum(axis=1, keepdims=True))
        overall = totals.sum(axis=0) + 0.5
        totals += HEAPING.prior_rows * overall / overall.sum()
        shares = totals / totals.sum(axis=1, keepdims=True)
    return shares


def shrunk(
    prior: np.ndarray, groups: np.ndarray, chosen: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Shares between a prior and the rows' own, under a Dirichlet prior with the best left-out likelihood.

    Args:
        prior: A share for each outcome. Each group of outcomes keeps its total.
        groups: Each outcome's group.
        chosen: Each row's outcome.
        weights: Each row's weight.

    Returns:
        The shares; the log of the factor by which each row's would fall without that row; and the
        left-out nats that they gain over the prior.
    """
    counts = np.bincount(chosen, weights, len(prior))
    group_prior, group_counts = np.bincount(groups, prior)[groups], np.bincount(groups, counts)[groups]

    def shares(concentration: Any, among: np.ndarray | slice, less: np.ndarray | float) -> np.ndarray:
        own = counts[among] - less + concentration * prior[among]
        return group_prior[among] * own / (group_counts[among] - less + concentration * group_prior[among])

    # Rows with the same outcome and weight gain alike.
    sizes, size = np.unique(weights, return_inverse=True)
    kinds, copies = np.unique(chosen * len(sizes) + size, return_counts=True)
    among, less = kinds // len(sizes), sizes[kinds % len(sizes)]
    gains = np.log(shares(CONCENTRATIONS[:, None], among, less) / prior[among]) @ (copies * less)
    best = CONCENTRATIONS[np.argmax(gains)]
    full = shares(best, slice(None), 0.0)
    return full, np.log(shares(best, chosen, weights) / full[chosen]), float(np.max(gains))
