"""The step of the grid that a column's numbers were written on: tenths, halves, multiples of 25, days."""

import math

import numpy as np

from tscm.data.columns import Column

FINEST = 2**20  # steps from zero; 32 bits then keep 16 floats to a step
_DIGITS = 12  # significant digits, beyond which float64's own errors could hide a grid
_TIED_VALUES, _TIED_SHARE = 5, 0.1  # repeated values that show a grid with too many digits to read off


def step_of(column: Column, values: np.ndarray) -> float:
    """The coarsest step that divides all the encoded values, or 0 if they show none."""
    distinct = np.unique(values[~np.isnan(values)]) * column.unit
    largest = np.abs(distinct).max(initial=0)
    if not largest:
        return 0.0
    # Numbers that were stored in 32 bits are only near their decimals.
    is_short = column.is_continuous and largest < 1e38 and np.array_equal(distinct, np.float32(distinct))
    error = np.abs(distinct) * (2.0**-23 if is_short else 2.0**-50) + abs(column.offset) * 2.0**-50
    first = -math.floor(math.log10(largest))
    for decimals in range(first, first + (6 if is_short and (distinct % 1).any() else _DIGITS)):
        scaled = distinct * 10.0**decimals
        slack = 0 if decimals < 0 and not (distinct % 1).any() else error * 10.0**decimals
        if (np.abs(scaled - np.rint(scaled)) <= slack + 1e-13 * np.abs(scaled)).all():
            multiple = int(np.gcd.reduce(np.rint(scaled).astype(np.int64)))
            return float(f"{multiple}e{-decimals}") / column.unit
    return 0.0


def modelled_step(column: Column, values: np.ndarray) -> float:
    """The step that a mechanism rounds to. It is coarser than the column's where 32 bits cannot hold that.

    Then it is 0, unless many values repeat, as pounds do after they are turned into kilograms.
    """
    distinct, counts = np.unique(values, return_counts=True)
    finest = np.abs(distinct).max() / FINEST
    if column.is_integer or column.precision >= finest:
        return column.precision
    if np.count_nonzero(counts > 1) < max(_TIED_VALUES, _TIED_SHARE * len(distinct)):
        return 0.0
    return 10.0 ** math.ceil(math.log10(finest))


def on_grid(values: np.ndarray, step: float) -> np.ndarray:
    """32-bit numbers, with all the digits of each that is a multiple of `step` up to rounding error."""
    nearest = np.rint(values / step)
    multiples = nearest / round(1 / step) if step < 1 and (1 / step) % 1 < 1e-9 else decimal(nearest * step)
    return np.where(np.abs(multiples - values) <= 1e-3 * step + 2.0**-21 * np.abs(values), multiples, values)


def decimal(values: np.ndarray) -> np.ndarray:
    """Numbers without the errors of float64 arithmetic, so that 0.1 + 0.2 is 0.3."""
    largest = np.nanmax(np.abs(values), initial=0, where=np.isfinite(values))
    decimals = 14 - math.ceil(math.log10(largest)) if largest else 0
    return values.round(decimals) if 0 < decimals <= 22 else values
