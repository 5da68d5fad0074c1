"""What the first rows of a table say about its separator and its header."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tscm._util.errors import InputError

FIRST_ROWS = 200
_SEPARATORS = "\t;|,"  # a comma comes last, since it also occurs inside numbers
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_QUOTED = re.compile(r'(?<![^\s,;|])"(?:[^"]|"")*+"(?![^\s,;|])')  # a whole cell, whatever the separator
Records = Mapping[int, list[str]]
"""The cells of some rows, by the row's number from 1."""


@dataclass(frozen=True)
class Layout:
    separator: str
    skipped: int  # records above the first row of data, with the header
    title: list[str]  # the text above the header
    names: list[str]  # one a field; empty where the header has none
    rows: list[list[str]]  # the first rows of data, each as wide as `names`
    lone: frozenset[str] = frozenset()  # the last lines, of those that have one field in a wider table


def sniff(lines: Sequence[str], header: int | None) -> Layout:
    """The layout of a table that starts with `lines`. `header` is its header's row from 1, or 0 for none."""
    separator = separator_of(lines)
    records = _records(lines, separator)
    # Unquoted decimal commas would also make the rows longer than the header.
    if header != 0 and (separator != "," or (lines and lines[-1].startswith('"'))):
        _make_room_for_row_labels([record for record in records if _is_content(record)])
    return locate_header(dict(enumerate(records, 1)), header, separator)


def locate_header(records: Records, header: int | None, separator: str = "") -> Layout:
    """The layout of a table whose first rows are already cut into cells."""
    if not any(map(any, records.values())):
        raise InputError("it is empty")
    width = max(map(len, records.values()))
    records = {row: record + [""] * (width - len(record)) for row, record in records.items()}
    if header == 0:
        return Layout(separator, 0, [], [f"x{index}" for index in range(width)], list(records.values()))
    if header is not None and header not in records:
        raise InputError(f"the header must be among its first {max(records)} rows, not in row {header}")

    header_row = header or _header_row(records)
    names = records[header_row]
    title = [cell for row, record in records.items() if row < header_row for cell in record if cell]
    rows = [record for row, record in records.items() if row > header_row and any(record)]
    if header is None and rows and _looks_like_data(names, rows[0]):
        raise InputError(
            f"row {header_row} holds numbers where names should be. "
            f"Pass --header 0 if the table has no header, or --header {header_row} if these are its names"
        )
    return Layout(separator, header_row, title, names, rows)


def without_comments(text: str, layout: Layout, first_lines: Sequence[str]) -> str:
    """The text with its comments emptied: lines that start with "# " and do not have the fields of a row."""
    rows = [record for record in _records(first_lines, layout.separator) if _is_content(record)]
    widths = Counter(map(len, rows[-len(layout.rows) :])).most_common(1)
    width = widths[0][0] if widths else len(layout.names)

    def kept(match: re.Match[str]) -> str:
        if match[0].startswith('"') or len(_records([match[0]], layout.separator)[0]) == width:
            return match[0]
        return ""

    return re.sub(rf"{_QUOTED.pattern}|(?<=[\r\n])# [^\r\n]*", kept, text)


def lines_above_data(lines: Sequence[str], layout: Layout) -> int:
    """The lines of the title and the header, in which a quoted cell may take several."""
    reader = _reader(lines, layout.separator)
    return max((reader.line_num for _ in itertools.islice(reader, layout.skipped)), default=0)


def _reader(lines: Sequence[str], separator: str) -> Any:
    if separator == " ":
        lines = [line.strip() for line in lines]
    lines = [line.replace('"', "") if line[:1] == "#" and line.count('"') % 2 else line for line in lines]
    ended = (line if line.endswith(("\n", "\r")) else line + "\n" for line in lines)
    return csv.reader(ended, delimiter=separator, skipinitialspace=True)


def _records(lines: Sequence[str], separator: str) -> list[list[str]]:
    reader = _reader(lines, separator)
    try:
        return [[cell.strip() for cell in record] for record in reader]
    except csv.Error:
        raise InputError(
            f"a cell in line {reader.line_num} is longer than {csv.field_size_limit():,} characters. "
            "Shorten it, or close the quote that starts it"
        ) from None


def _is_content(record: list[str]) -> bool:
    """Whether a row is neither empty nor, by the look of it, a comment."""
    return any(record) and not record[0].startswith("#")


def separator_of(lines: Sequence[str]) -> str:
    """The separator that cuts the most lines into one number of fields."""
    if lines and (declared := re.fullmatch(r"sep=(.)", lines[0].rstrip("\r\n"))):  # Excel's hint
        return declared[1]
    uncommented = [line.rstrip("\r\n") for line in lines if not line.startswith(("# ", "##"))]
    # A separator inside quotes counts for nothing, so each quoted cell gives way to a number of its own.
    bare = _QUOTED.sub(lambda cell: str(cell.start()), "\n".join(uncommented)).split("\n")

    def agreement(separator: str) -> float:
        try:
            records = [record for record in _records(bare, separator) if any(record)]
        except InputError:  # a cell that is too long, which the right separator may cut
            return 0.0
        if separator == " ":
            _make_room_for_row_labels(records)
        counts = Counter(len(record) for record in records if len(record) > 1)
        return max(counts.values(), default=0) / max(len(records), 1)

    agreements = {separator: agreement(separator) for separator in _SEPARATORS}
    best = max(agreements, key=agreements.__getitem__)
    if agreements[best] < 0.5 and agreement(" ") > 0.9:
        return " "
    return best if agreements[best] > 0.25 else ","


def _make_room_for_row_labels(records: list[list[str]]) -> None:
    """R writes no field above its row labels, so its header is one short. Give it an empty one."""
    if len(records) < 3:
        return
    names, *rows = records
    one_short = all(len(row) == len(names) + 1 for row in rows) and any(row[-1] for row in rows)
    labelled = len({row[0] for row in rows}) == len(rows)
    title = len(names) == 1 and not _NUMBER.fullmatch(rows[0][0])  # a lone cell above two names
    if one_short and labelled and not title:
        names.insert(0, "")


def _header_row(records: Records) -> int:
    """The first row that is no comment, and fills most of the table's columns. A title fills few."""
    content = {row: record for row, record in records.items() if _is_content(record)} or records
    fullest = max(content.values(), key=lambda record: sum(map(bool, record)))
    used = [index for index, cell in enumerate(fullest) if cell]

    def fills(record: list[str]) -> bool:
        filled = [bool(record[index]) for index in used]
        return 2 * sum(filled) > len(used) or filled == [False, True]  # row labels have no name

    wide = [row for row, record in records.items() if fills(record)]
    for row, following in itertools.pairwise(wide):
        if _is_content(records[row]):
            return row
        # A name may start with # too. Then it is values that follow, and not the names.
        rest = [record for later, record in records.items() if later > following]
        if _holds_values(records[following], rest):
            return row
    return wide[-1]


def _holds_values(record: list[str], rest: list[list[str]]) -> bool:
    """Whether a row starts as no comment does, and holds a number or a cell that its column repeats."""
    if record[0].startswith(("# ", "##")) or record[0] == "#":
        return False
    numbers = [cell for cell in record if _NUMBER.fullmatch(cell)]
    repeats = any(cell and cell == row[index] for row in rest for index, cell in enumerate(record))
    return repeats or (bool(numbers) and not (len(numbers) > 2 and _count_up(numbers)))


def _looks_like_data(names: list[str], row: list[str]) -> bool:
    """Whether numbers head all the numeric columns, and do not count up as positions or years do."""
    heads = [name for name, cell in zip(names, row, strict=True) if name and _NUMBER.fullmatch(cell)]
    if not heads or not all(map(_NUMBER.fullmatch, heads)):
        return False
    numbers = [name for name in names if _NUMBER.fullmatch(name)]
    enough = len(numbers) >= min(3, sum(map(bool, names)))
    return not (enough and _count_up(numbers))


def _count_up(cells: list[str]) -> bool:
    numbers = [float(cell.replace(",", ".")) for cell in cells]
    return all(second == first + 1 for first, second in itertools.pairwise(numbers))
