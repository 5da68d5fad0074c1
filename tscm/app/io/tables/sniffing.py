"""What the first lines of a text table say about its separator and its header."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from tscm._util.errors import InputError

_SEPARATORS = "\t;|,"  # a comma comes last, since it also occurs inside numbers
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")


@dataclass(frozen=True)
class Layout:
    separator: str
    skipped: int  # records above the first row of data, with the header
    title: list[str]  # the text above the header
    names: list[str]  # one a field; empty where the header has none
    rows: list[list[str]]  # the first rows of data, each as wide as `names`


def sniff(lines: Sequence[str], header: int | None) -> Layout:
    """The layout of a table that starts with `lines`. `header` is its header's row from 1, or 0 for none."""
    separator = _separator(lines)
    records = _records(lines, separator)
    width = max(map(len, records), default=0)
    records = [record + [""] * (width - len(record)) for record in records]
    if not any(map(any, records)):
        raise InputError("it is empty")
    if header == 0:
        return Layout(separator, 0, [], [f"x{index}" for index in range(width)], records)
    if header is not None and not 0 < header <= len(records):
        raise InputError(f"the header must be among its first {len(records)} rows, not in row {header}")

    row = header or _header_row(records)
    names, rows = records[row - 1], [record for record in records[row:] if any(record)]
    if header is None and rows and _looks_like_data(names, rows[0]):
        raise InputError(
            f"row {row} holds numbers where names should be. "
            f"Pass --header 0 if the table has no header, or --header {row} if these are its names"
        )
    return Layout(
        separator, row, [cell for record in records[: row - 1] for cell in record if cell], names, rows
    )


def _records(lines: Sequence[str], separator: str) -> list[list[str]]:
    if separator == " ":
        lines = [line.strip() for line in lines]
    reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    return [[cell.strip() for cell in record] for record in reader]


def _separator(lines: Sequence[str]) -> str:
    """The separator that cuts the most lines into one number of fields."""
    if lines and (declared := re.fullmatch(r"sep=(.)", lines[0])):  # Excel's hint
        return declared[1]

    def agreement(separator: str) -> float:
        widths = [len(record) for record in _records(lines, separator) if any(record)]
        counts = Counter(width for width in widths if width > 1)
        return max(counts.values(), default=0) / max(len(widths), 1)

    agreements = {separator: agreement(separator) for separator in _SEPARATORS}
    best = max(agreements, key=agreements.__getitem__)
    if agreements[best] < 0.5 and agreement(" ") > 0.9:
        return " "
    return best if agreements[best] > 0.25 else ","


def _header_row(records: list[list[str]]) -> int:
    """The first row that fills most of the table's columns. A title fills few."""
    fullest = max(records, key=lambda record: sum(map(bool, record)))
    used = [index for index, cell in enumerate(fullest) if cell]
    for row, record in enumerate(records, 1):
        filled = [bool(record[index]) for index in used]
        if 2 * sum(filled) > len(used) or filled == [False, True]:  # row labels have no name
            return row
    return 1


def _looks_like_data(names: list[str], row: list[str]) -> bool:
    """Whether numbers head all the numeric columns, and do not count up as positions or years do."""
    heads = [name for name, cell in zip(names, row, strict=True) if name and _NUMBER.fullmatch(cell)]
    if not heads or not all(map(_NUMBER.fullmatch, heads)):
        return False
    numbers = [float(name.replace(",", ".")) for name in names if _NUMBER.fullmatch(name)]
    enough = len(numbers) >= min(3, sum(map(bool, names)))
    return not (enough and all(b == a + 1 for a, b in itertools.pairwise(numbers)))
