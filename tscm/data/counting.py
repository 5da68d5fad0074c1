"""Which values of a column are common."""

from typing import Annotated

import numpy as np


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
