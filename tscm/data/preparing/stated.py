"""The bounds, the step and the order that a user states of a column, checked against its cells."""

from dataclasses import replace

import numpy as np
import pandas as pd

from tscm._util.errors import InputError
from tscm.data.cells import Cells
from tscm.data.columns import Bounds, Column
from tscm.data.preparing.type_inference import Reading

_OFF_GRID = 1e-3  # of a step, which rounding errors stay within


def with_stated(reading: Reading, stated: Column, cells: Cells) -> Reading:
    """A reading with what the user states of it."""
    column = reading.column
    is_limited = stated.step or stated.bounds != Bounds()
    if stated.levels or stated.is_rescaled or (column.is_categorical and is_limited):
        raise InputError(
            f"The type of {column.name!r} can state `bounds` and `step` for a number, and `ordered` for a "
            "category. To give levels an order of your own, pass an ordered pandas Categorical."
        )
    if column.is_categorical:
        column = replace(column, ordered=column.ordered or stated.ordered)
    else:
        column = replace(column, bounds=_bounds(reading, stated, cells), step=_step(reading, stated, cells))
    return replace(reading, column=column)


def _bounds(reading: Reading, stated: Column, cells: Cells) -> Bounds:
    column = reading.column
    ends = []
    for end, inferred, outward in zip(stated.bounds, column.bounds, (-1, 1), strict=True):
        if end is None or end == outward * np.inf:
            ends.append(inferred)
            continue
        encoded = float(column.from_units(_number(column, end)))
        if (is_beyond := outward * (reading.values - encoded) > 0).any():
            raise cells.fault(int(is_beyond.argmax()), f"which is beyond its stated bound of {end}.")
        ends.append(encoded)
    return Bounds(*ends)


def _step(reading: Reading, stated: Column, cells: Cells) -> float:
    column = reading.column
    step = _number(column, stated.step) / column.unit
    if step < 0 or (column.is_integer and step % 1):
        raise InputError(f"The step of {column.name!r} cannot be {stated.step}.")
    if step:
        steps = reading.values / step
        if (is_off := np.abs(steps - np.rint(steps)) > _OFF_GRID).any():
            raise cells.fault(int(is_off.argmax()), f"which is not on its stated grid of {stated.step}.")
    return step


def _number(column: Column, value: object) -> float:
    try:
        number = float(Cells(pd.Series([value])).numbers()[0])
    except InputError:
        number = np.nan
    if np.isnan(number):
        raise InputError(f"The bounds and the step of {column.name!r} must be numbers, not {value!r:.60}.")
    return number
