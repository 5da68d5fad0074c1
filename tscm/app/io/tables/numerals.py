"""Numbers as files spell them: decimal commas, grouped thousands, currencies and percentages.

A column's spelling is decided from all its cells, so the order of the rows never changes a number.
"""

import contextlib
import re
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tscm._util.errors import InputError

_SPACE = " \xa0\u202f"
_CURRENCY = f"[{_SPACE}]?[$€£¥%]?[{_SPACE}]?"
_DECORATION = f"[$€£¥%'’){_SPACE}]"
_SURE_POINT = r"\.([0-9]{1,2}|[0-9]{4,})$"  # no group of thousands has such a length
_GLANCE = 100  # cells that are tried first, which spares most columns a pass over the rest
_MOST_LABELS = 30  # a column with more distinct fractions holds measurements, however they are padded


def _pattern(decimal: str, thousands: str) -> str:
    groups = f"[{thousands}'’{_SPACE}]"
    whole = f"[1-9][0-9]{{0,2}}(?:(?:{groups}[0-9]{{2,3}})*{groups}[0-9]{{3}})|[0-9]+"
    digits = f"(?:(?:{whole})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    amount = f"{_CURRENCY}{digits}{_CURRENCY}"
    return rf"^(?:[-+−]?{amount}|{_CURRENCY}[-−]{digits}|\({amount}\)|{digits}-)$"


_NUMERAL = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def are_measurements(cells: Iterable[str]) -> bool:
    """Whether some of a column's cells show that it is one of numbers with a decimal point."""
    pointed = {cell for cell in cells if re.fullmatch(r"-?[0-9]*\.[0-9]+", cell)}
    fractions = {cell for cell in pointed if float(cell) % 1}
    return len(fractions) > _MOST_LABELS and any(re.search(_SURE_POINT, cell) for cell in pointed)


def are_numerals(text: pd.Series) -> bool:
    """Whether there are cells, and each spells a number."""
    return len(text) > 0 and bool((_matches(text, _NUMERAL["."]) | _matches(text, _NUMERAL[","])).all())


def table_mark(spellings: Collection["Spelling"], separator: str, has_points: bool) -> str:
    """The decimal mark for a cell such as 1,234, where the rest of its column does not show it.

    It is the one that the other columns show, or else the custom of files with this `separator`.
    `has_points` says that some columns were read with decimal points already.
    """
    shown = {spelling.mark for spelling in spellings if spelling.mark} | ({"."} if has_points else set())
    mark = "," if separator == ";" else "."
    if len(shown) == 1:
        (mark,) = shown
    # Among commas, a quoted "3,5" may be a list, and is too little to make 1.125 a thousand.
    trusted = len(shown) == 1 and mark != separator
    grouped = [cell for spelling in spellings for cell in spelling.unclear if mark not in cell]
    if grouped and not trusted:
        raise InputError(
            f"{grouped[0]!r} may have decimals or thousands. Give its decimal mark (. or ,) with --decimal"
        )
    return mark


class Spelling:
    """What the distinct cells of a column, with their counts, show about its numbers."""

    def __init__(self, text: pd.Series, counts: np.ndarray) -> None:
        self.text = text
        self.plain = _parsed(text)
        self.numeric = True  # whether most cells are numbers
        self.mark: str | None = None  # the decimal mark, if the cells show it
        self.unclear: list[str] = []  # or else a cell whose value depends on the mark

        if self.plain is not None and self.plain.dtype.kind == "i":
            return
        if self.plain is not None and _matches(text.iloc[:_GLANCE], _SURE_POINT).any():
            self.mark = "."
            return
        with_point, with_comma = (_matches(text, _NUMERAL[mark]) for mark in ".,")
        self.numeric = 2 * max(counts @ with_point, counts @ with_comma) > counts @ text.notna().to_numpy()
        if self.numeric and with_point.sum() != with_comma.sum():
            self.mark = "." if with_point.sum() > with_comma.sum() else ","
        elif self.numeric:
            either = text[with_point & with_comma]
            self.unclear = [cell for mark in ".," for cell in either[either.str.contains(f"[{mark}]")][:1]]

    def read(self, decimal: str) -> pd.Series:
        """The column as numbers. If it holds words or labels too, it stays text, in plain spelling."""
        text, numbers, mark = self.text, self.plain, self.mark or decimal
        if self.numeric and (numbers is None or mark == ","):
            text = _plain(text, mark)
            numbers = _parsed(text)
        return text if numbers is None or _are_labels(text, numbers) else numbers


def _matches(text: pd.Series, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(pa.array(text), pattern).fill_null(False))


def _plain(text: pd.Series, decimal: str) -> pd.Series:
    """Each number spelled as a program would. Any other cell stays."""
    thousands = "," if decimal == "." else "."
    plain = text.str.replace(f"{_DECORATION}|[{thousands}]|^[+]", "", regex=True)
    plain = plain.str.replace(",", ".")
    plain = plain.str.replace("[−(]", "-", regex=True)
    plain = plain.str.replace("^(.*)-$", r"-\1", regex=True)
    return plain.where(_matches(text, _NUMERAL[decimal]), text)


def _parsed(text: pd.Series) -> pd.Series | None:
    """The numbers, if every cell is a plain one."""
    cells = pa.array(text)
    for kind in (pa.int64(), pa.float64()):
        with contextlib.suppress(pa.ArrowInvalid):
            cells[:_GLANCE].cast(kind)
            return cells.cast(kind).to_pandas().set_axis(text.index)
    return None


def _are_labels(text: pd.Series, numbers: pd.Series) -> bool:
    """Whether the numbers would lose what tells the cells apart: 02134, 3.1 beside 3.10, or a long ID."""
    values = numbers.to_numpy()
    whole = values == np.floor(values)
    fractional = ~whole & ~np.isnan(values)
    if fractional.sum() > _MOST_LABELS:
        return False
    has_leading_zero = text.str.startswith("0").to_numpy(bool) & whole & (values >= 1)
    is_padded = text.str.endswith("0").to_numpy(bool)
    is_padded_twin = np.isin(values[fractional & is_padded], values[~is_padded])
    rounded = values[np.isfinite(values) & (np.abs(values) >= 2**53)]  # a float drops their last digits
    return bool(has_leading_zero.any() or is_padded_twin.any() or not pd.Index(rounded).is_unique)
