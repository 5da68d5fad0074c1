"""Which values of a column are common, how they rank, and which rows are equal."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
import pandas as pd


def commonest(values: np.ndarray, count: int) -> np.ndarray:
    """The `count` values that occur most often, from the commonest down."""
    distinct, counts = np.unique(values, return_counts=True)
    return distinct[np.argsort(-counts, kind="stable")[:count]]


def pooled(values: Annotated[np.ndarray, "rows"], limit: int) -> Annotated[np.ndarray, "rows"]:
    """Number the values in their order, with all but the commonest pooled last to leave `limit` numbers."""
    common = np.isin(values, commonest(values, limit - 1))
    return np.unique(np.where(common, values, np.inf), return_inverse=True)[1]


def beside(counts: Annotated[np.ndarray, "distinct"]) -> Annotated[np.ndarray, "distinct"]:
    """The larger count of each value's two neighbours, which a spike stands far above."""
    return np.maximum(np.append(counts[1:], 0), np.append(0, counts[:-1]))


def mean_ranks(values: Annotated[np.ndarray, "rows"]) -> Annotated[np.ndarray, "rows"]:
    """Ranks from 1, in which tied values share their mean rank and a missing one stays missing."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = counts.cumsum() - (counts - 1) / 2
    return np.where(np.isnan(values), np.nan, ranks[codes])


def fingerprints(columns: Sequence[np.ndarray] | np.ndarray) -> Annotated[np.ndarray, "rows"]:
    """A number that is equal for equal rows, and all but surely differs for any others."""
    multipliers = np.random.default_rng(0).integers(2**63, size=len(columns), dtype=np.uint64) | 1
    return sum(map(np.multiply, multipliers, map(pd.util.hash_array, columns)), np.zeros(1, np.uint64))
