"""Which type a column has, or why it cannot be used."""

import math
import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import pandas as pd

from tscm._util.errors import InputError, listing
from tscm.data.cells import Cells, require_whole
from tscm.data.columns import Bounds, Column, Kind, Name

MAX_LEVELS = 5_000
KEEP = "to keep it, give it a type"
CONSTANT = "it is constant"
_EXACT = 2**24  # float32 holds every whole number up to here
_EXACT_IN_64_BITS = 2**53  # past this, every float is whole
_LEAST_CODE = 1000  # shorter numbers are seldom codes, and often counts
_NUMBERS_A_WORD = 10  # with more distinct numbers for each word, the words are mistakes and not levels
_STRAY_SHARE = 0.01  # and so they are if they fill no more than this share of the cells
_SIGN_ROWS = 5.0  # negative cells that a column must lack before their absence counts as a rule


@dataclass(frozen=True)
class Reading:
    """A usable column."""

    column: Column
    values: Annotated[np.ndarray, "rows"]  # encoded; NaN where a cell is missing
    notes: tuple[str, ...] = ()  # the choices that the user should hear of


class Unusable(Exception):
    """Why a column is set aside."""


def read_column(name: Name, cells: Cells, kind: Kind | None) -> Reading:
    """Read a column as `kind`, or as the type that its cells suggest."""
    if kind == "categorical":
        return _categorical(name, cells)
    if kind is None and not cells.stored_as_numbers and not cells.dated:
        return _infer_from_labels(name, cells)
    return _numeric(name, cells, kind)


def _infer_from_labels(name: Name, cells: Cells) -> Reading:
    levels, codes = cells.labels.levels, cells.labels.codes
    if cells.series.dtype.name == "category" or all(isinstance(x, bool) for x in cells.merged.levels):
        words = np.zeros(len(levels), bool)
    else:
        words = np.isnan(cells.level_numbers)
        coded = (re.match(r"0\d", str(level)) for level in levels)  # such as 02134
        if len(levels) > 2 and not words.any() and not any(coded):
            return _numeric(name, cells, None)

    counts = cells.labels.counts
    filled, strays = counts.sum(), counts[words].sum()
    notes = []
    if strays:
        mostly_numbers = 2 * strays < filled
        few_words = (~words).sum() > _NUMBERS_A_WORD * words.sum()
        if few_words or (mostly_numbers and strays <= max(2, _STRAY_SHARE * filled)):
            cells.numbers()  # raises, and names the first stray word
        if mostly_numbers:
            row = int(np.append(words, False)[codes].argmax())
            notes.append(f"{cells.place(row)}, so it is read as categorical although most cells are numbers.")
    if len(levels) > 2 and cells.date_formats:
        raise Unusable("its dates can be read in more than one order; to keep it, write them as 2024-01-31")
    distinct = len(cells.merged.levels)
    if distinct > min(max(10, filled / 2), MAX_LEVELS) or 2 < distinct == filled:
        raise Unusable(f"it looks like names, IDs or free text ({distinct:,} distinct values); {KEEP}")
    _require_filled(filled, len(codes))
    return _categorical(name, cells, *notes)


def _categorical(name: Name, cells: Cells, *notes: str) -> Reading:
    levels, codes = cells.merged.levels, cells.merged.codes
    if cells.stored_as_numbers:
        cells.numbers()  # refuses infinities
    if len(levels) < 2:
        raise Unusable(CONSTANT if levels else "it is empty")
    if len(levels) > MAX_LEVELS:
        raise InputError(
            f"Column {name!r} has {len(levels):,} levels, and the limit is {MAX_LEVELS:,}. "
            "Group its levels, or give it another type."
        )
    values = np.append(np.arange(len(levels)), np.nan)[codes]
    ordered = bool(getattr(cells.series.dtype, "ordered", False))
    column = Column(name, "categorical", levels, ordered=ordered)
    return Reading(column, values, (*notes, *_merged_note(name, cells), *_lookalike_note(name, levels)))


def _merged_note(name: Name, cells: Cells) -> list[str]:
    kept = set(cells.merged.levels)
    respelled = [label for label in cells.labels.levels if label not in kept]
    if not respelled:
        return []
    return [f"Column {name!r} spells some levels in several ways, which are merged: {listing(respelled)}."]


def _lookalike_note(name: Name, levels: Sequence[Hashable]) -> list[str]:
    """A note on two levels that differ only in case, but stay apart, as genotypes must."""
    seen: dict[str, Hashable] = {}
    for level in levels:
        first = seen.setdefault(str(level).lower(), level)
        if first is not level:
            return [
                f"Column {name!r} has the levels {first!r} and {level!r}, which look alike. "
                "They are kept apart; if they are one level, spell them the same."
            ]
    return []


def _numeric(name: Name, cells: Cells, kind: Kind | None) -> Reading:
    values = cells.numbers()
    filled = values.size - int(np.count_nonzero(np.isnan(values)))
    if not filled:
        raise Unusable("it is empty")
    low, high = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
    if low == high:
        raise Unusable(CONSTANT)
    if max(-low, high) > 1e150 or high - low < 1e-150:
        raise cells.fault(int(np.nanargmax(np.abs(values))), "which is too extreme to square. Rescale it.")

    notes: tuple[str, ...] = ()
    if kind == "discrete":
        require_whole(cells, values)
    if kind is None:
        _require_filled(filled, values.size)
        if cells.dated:
            notes = (
                f"Column {name!r} holds dates. It is read as a time, which only another date can cause.",
            )
        elif _nowhere(values, lambda x: (low < x) & (x < high)):  # two values, however they are spelled
            return _categorical(name, cells if cells.stored_as_numbers else Cells(pd.Series(values)))
        elif max(-low, high) < _EXACT_IN_64_BITS and _are_whole(cells, values):
            may_be_codes = high - low > filled / 2 or low >= _LEAST_CODE
            if may_be_codes and _are_codes(values[~np.isnan(values)]):
                note = f"Column {name!r} looks like codes, such as postcodes, and is read as categorical."
                return _categorical(name, cells, note)
            kind = "discrete" if high - low < _EXACT else "continuous"

    column = (_discrete if kind == "discrete" else _continuous)(name, values, low, high)
    if column.is_rescaled:
        values = column.from_units(values)
    is_never_negative = low >= 0 and not column.offset and (column.is_integer or _shuns_negatives(values))
    bounds = Bounds(low=0.0) if is_never_negative else Bounds()
    return Reading(replace(column, date_step=cells.date_step, bounds=bounds), values, notes)


def _are_whole(cells: Cells, values: np.ndarray) -> bool:
    return cells.series.dtype.kind in "iu" or _nowhere(values, lambda x: np.floor(x) < x)


def _shuns_negatives(values: np.ndarray) -> bool:
    """Whether a normal law with the mean and spread of these values would have made several negative."""
    seen = values[~np.isnan(values)]
    return len(seen) * math.erfc(seen.mean() / seen.std() / math.sqrt(2)) / 2 >= _SIGN_ROWS


def _are_codes(seen: np.ndarray) -> bool:
    """Whether whole numbers are a few scattered ones of one width. Raises if they identify the rows."""
    distinct = np.unique(seen)
    rows, low, span = seen.size, distinct[0], distinct[-1] - distinct[0] + 1
    # Random draws from a range repeat at least this often, so far fewer repeats are by design.
    # Of `span` values, `rows` draws are expected to hit span * (1 - exp(-rows / span)).
    repeats = rows + span * np.expm1(-rows / span)
    seldom_repeat = 10 * (rows - distinct.size) + 7 < repeats
    number_the_rows = rows >= 10 and rows == distinct.size == span
    if seldom_repeat or number_the_rows:
        raise Unusable(f"it looks like a row number or an ID; {KEEP}")
    same_width = low >= _LEAST_CODE and len(f"{low:.0f}") == len(f"{distinct[-1]:.0f}")
    if not same_width or distinct.size > min(rows / 10, MAX_LEVELS):
        return False
    steps = np.diff(distinct).astype(np.int64)
    grid = np.gcd.reduce(steps)
    return bool(np.median(steps) > 3 * grid and span > 50 * distinct.size * grid)


def _discrete(name: Name, values: np.ndarray, low: float, high: float) -> Column:
    """A count, shifted only where 32 bits would lose its differences."""
    if high - low > 2**30:
        raise InputError(f"Column {name!r} spans {high - low:.3g}, too wide to count. Make it 'continuous'.")
    large = max(-low, high) > _EXACT / 2
    return Column(name, "discrete", offset=float(np.rint(np.nanmedian(values))) if large else 0.0)


def _continuous(name: Name, values: np.ndarray, low: float, high: float) -> Column:
    """A real number, shifted and scaled only where 32 bits would lose its differences."""
    middle, spread = _middle_and_spread(values[:: 1 + values.size // 10_000])
    if abs(middle) < 500 * spread and spread > 1e-5 and high - low < 1e9:  # a sample settles most columns
        return Column(name, "continuous")
    middle, spread = _middle_and_spread(values)
    unit = 1.0
    if not 1e-6 < spread < 1e9 or high - low > 1e18:
        unit = float(2.0 ** np.ceil(np.log2(max(spread, (high - low) / 1e18))))
    return Column(name, "continuous", offset=middle if abs(middle) > 1e3 * spread else 0.0, unit=unit)


def _middle_and_spread(values: np.ndarray) -> tuple[float, float]:
    """The median and the interquartile range, or the whole range where ties make that zero."""
    ordered = np.sort(values[~np.isnan(values)])
    if not ordered.size:
        return 0.0, 0.0
    first, middle, third = ordered[np.arange(1, 4) * ordered.size // 4]
    return float(middle), float(third - first or ordered[-1] - ordered[0])


def _require_filled(filled: int, rows: int) -> None:
    if 1 < filled < min(10, rows / 2):
        raise Unusable(f"only {filled} of its cells are filled; {KEEP}")


def _nowhere(values: np.ndarray, test: Callable[[np.ndarray], np.ndarray]) -> bool:
    """Whether the test holds for no value. In most columns it holds within the first rows."""
    return not (test(values[:16]).any() or test(values).any())
