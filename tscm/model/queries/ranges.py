"""Whether a query leaves the range of values that a model was fitted to."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tscm.data.columns import Bounds, Column, Name
from tscm.model.network import Network
from tscm.model.parts.nodes import Numbers

NOTABLE = 0.05
"""A result names a variable if this share of units is beyond its range. A model's own tails hold less."""


def is_beyond(column: Column, values: Numbers) -> Numbers:
    """Which encoded values lie outside the fitted range, by more than their rounding to 32 bits."""
    low, high = column.observed
    low = -np.inf if low is None else low - 1e-6 * abs(low)
    high = np.inf if high is None else high + 1e-6 * abs(high)
    return (values < low) | (values > high)


def with_range(model: Network, names: Iterable[Name]) -> list[Column]:
    """The columns among `names` that have a fitted range, in the model's order."""
    names = set(names)
    return [column for column in model.columns if column.name in names and column.observed != Bounds()]


def marked(table: Any, model: Network, values: Mapping[Name, np.ndarray], share: float = 0.0) -> Any:
    """A result whose `attrs["extrapolated"]` names the variables with over `share` of `values` outside."""
    columns = with_range(model, values)
    outside = [c.name for c in columns if is_beyond(c, values[c.name]).sum() > share * len(values[c.name])]
    table.attrs.pop("extrapolated", None)
    if outside:
        table.attrs["extrapolated"] = outside
    return table
