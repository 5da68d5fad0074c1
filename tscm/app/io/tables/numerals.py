"""Numbers as spreadsheets format them: decimal commas, grouped thousands, currencies and percentages."""

import re
from collections.abc import Iterable

import pandas as pd

from tscm._util.errors import InputError

_DECORATION = r"[$€£¥%]|[\s'’\xa0\u202f]"
_CURRENCY = r"[\s\xa0\u202f]?[$€£¥%]?[\s\xa0\u202f]?"


def _pattern(decimal: str, other: str) -> re.Pattern[str]:
    groups = rf"[{other} '’\xa0\u202f]"
    whole = rf"[1-9][0-9]{{0,2}}(?:(?:{groups}[0-9]{{2,3}})*{groups}[0-9]{{3}})|[0-9]+"
    digits = rf"(?:(?:{whole})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    amount = f"{_CURRENCY}{digits}{_CURRENCY}"
    return re.compile(rf"[-+−]?{amount}|{_CURRENCY}[-−]{digits}|\({amount}\)|{digits}-")


_NUMERAL = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def decimal_mark(cells: Iterable[str], separator: str) -> str:
    """The decimal mark that a table's cells are written with."""
    marked = [cell for cell in cells if "," in cell or "." in cell]
    if mark := _evident_mark(marked):
        return mark
    unclear = [cell for cell in marked if _NUMERAL["."].fullmatch(cell)]  # such as 1,234 and 1.234
    usual = "," if separator == ";" else "."
    if unclear and not any(usual in cell for cell in unclear):
        raise InputError(
            f"{unclear[0]!r} may have decimals or thousands. Give its decimal mark (. or ,) with --decimal"
        )
    return usual if unclear else "."


def _evident_mark(cells: Iterable[str]) -> str | None:
    """The mark with which more of the cells are numbers."""
    lead = sum(bool(_NUMERAL["."].fullmatch(cell)) - bool(_NUMERAL[","].fullmatch(cell)) for cell in cells)
    return "." if lead > 0 else "," if lead < 0 else None


def plain_numbers(column: pd.Series, decimal: str) -> pd.Series:
    """A text column as numbers, if most of its cells are formatted numbers. Any other cell stays."""
    first = column.loc[column.first_valid_index() :].iloc[:1000].value_counts()
    decimal = _evident_mark(first.index) or decimal  # columns may come from different sources
    numbers = sum(count for cell, count in first.items() if _NUMERAL[decimal].fullmatch(cell.strip()))
    if 2 * numbers <= first.sum():
        return column
    plain = {cell: _plain(cell.strip(), decimal) for cell in column.dropna().unique()}
    column = column.map(plain)
    if any(re.match(r"0\d", cell) for cell in plain.values()):  # 02134 is a code
        return column
    try:
        return pd.to_numeric(column)
    except ValueError:
        return column


def _plain(cell: str, decimal: str) -> str:
    if not _NUMERAL[decimal].fullmatch(cell):
        return cell
    cell = re.sub(_DECORATION, "", cell).replace("," if decimal == "." else ".", "")
    cell = f"-{cell[:-1]}" if cell.endswith("-") else cell
    return cell.translate(str.maketrans(",−(", ".--", ")"))
