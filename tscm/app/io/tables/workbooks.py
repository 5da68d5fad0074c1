"""Reading and writing Excel's workbooks, in which each cell has a type of its own."""

import contextlib
import datetime
import io
import itertools
import logging
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from tscm._util.errors import InputError, listing
from tscm.app.io.tables.file import TableFile
from tscm.app.io.tables.sniffing import FIRST_ROWS, Layout, locate_header

EXCEL = (".xlsx", ".xlsm", ".xls", ".ods")
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 2**20 - 1, 2**14, 2**15 - 1  # Excel's limits
_RETURN = "_x000D_"  # how a workbook spells \r, which XML would turn into \n
_log = logging.getLogger(__name__)

Sheet = dict[int, dict[int, Any]]
"""The cells that hold something, by column and row."""


def sheet_grid(file: TableFile) -> tuple[pd.DataFrame, Layout]:
    """The cells below a sheet's header. Empty rows and columns are left out."""
    sheet = _chosen_sheet(file)
    rows = sorted(set().union(*sheet.values()))
    file.require_size(len(rows) * len(sheet))
    cells = {column: [sheet[column].get(row) for row in rows] for column in sorted(sheet)}
    grid = pd.DataFrame(cells, rows, dtype=object)
    first = grid.iloc[:FIRST_ROWS].fillna("")
    records = {row + 1: [str(cell).strip() for cell in record] for row, *record in first.itertuples()}
    layout = locate_header(records, file.header)
    return grid.loc[layout.skipped :], layout


def _chosen_sheet(file: TableFile) -> Sheet:
    """The sheet that the user names, or else the largest."""
    sheets = {
        name: _filled_cells(file, rows) if file.sheet in (None, name) else {} for name, rows in _sheets(file)
    }
    if file.sheet not in (None, *sheets):
        raise InputError(f"it has no sheet {file.sheet!r}, only {listing(list(sheets))}")
    sizes = {name: sum(map(len, sheet.values())) for name, sheet in sheets.items() if sheet}
    if not sizes:
        raise InputError("it is empty" if file.sheet is None else f"its sheet {file.sheet!r} is empty")
    largest = max(sizes, key=sizes.__getitem__)
    if len(sizes) > 1:
        _log.warning("Reading the largest sheet, %r. Choose another with --sheet.", largest)
    return sheets[largest]


def _sheets(file: TableFile) -> Iterator[tuple[str, Iterable[Sequence[Any]]]]:
    """Each sheet's name and rows. pandas would fill the whole rectangle up to a stray cell in an .xlsx."""
    if file.suffix in (".xls", ".ods"):
        frames = pd.read_excel(file.opened(), None, header=None, dtype=object, na_filter=False)
        yield from ((name, frame.itertuples(index=False)) for name, frame in frames.items())
        return
    from openpyxl import load_workbook

    with contextlib.closing(load_workbook(file.opened(), read_only=True, data_only=True)) as book:
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # or each row is padded to the width that the file claims
            yield sheet.title, sheet.values


def _filled_cells(file: TableFile, rows: Iterable[Sequence[Any]]) -> Sheet:
    columns: Sheet = defaultdict(dict)
    seen = 0
    for row, cells in enumerate(rows):
        seen += len(cells)
        file.require_size(max(seen, row))
        for column, cell in enumerate(cells):
            if isinstance(cell, str):
                cell = cell.replace(_RETURN, "\r") if cell.strip() else None
            if cell is not None:
                columns[column][row] = cell
    return columns


def write_workbook(pieces: Iterator[pd.DataFrame], path: Path, rows: int) -> None:
    from openpyxl import Workbook

    if path.suffix.lower() != ".xlsx":
        raise InputError("a workbook must be named .xlsx.")
    too_large = f"a sheet holds {_SHEET_ROWS:,} rows and {_SHEET_COLUMNS:,} columns. Write CSV or Parquet."
    if rows > _SHEET_ROWS:
        raise InputError(too_large)
    frame = pd.concat(pieces)
    if frame.shape[1] > _SHEET_COLUMNS:
        raise InputError(too_large)

    book = Workbook(write_only=True)
    sheet = book.create_sheet("Sheet1")
    try:
        for row, values in enumerate(itertools.chain([frame.columns], frame.itertuples(index=False))):
            sheet.append([_sheet_cell(sheet, value, row, column) for column, value in enumerate(values)])
    finally:
        with contextlib.suppress(OSError, StopIteration):  # left open, it would fail again when collected
            sheet.close()
    content = io.BytesIO()
    book.save(content)
    path.write_bytes(content.getbuffer())


def _sheet_cell(sheet: Any, value: Any, row: int, column: int) -> Any:
    """A value as openpyxl should store it."""
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, KNOWN_TYPES, WriteOnlyCell

    if pd.isna(value) is True:
        return None
    if isinstance(value, datetime.datetime) and value.tzinfo:  # a sheet has no time zones
        return value.astimezone(datetime.UTC).replace(tzinfo=None)
    if isinstance(value, float) and math.isfinite(value):  # openpyxl would drop the 17th digit
        cell = WriteOnlyCell(sheet, repr(float(value)))
        cell.data_type = "n"
        return cell
    if isinstance(value, KNOWN_TYPES) and not isinstance(value, str | bytes | float):
        return value.item() if hasattr(value, "item") else value

    text = str(value).replace("\r", _RETURN)
    if ILLEGAL_CHARACTERS_RE.search(text) or len(text) > _CELL_CHARACTERS:
        what = "control characters" if len(text) <= _CELL_CHARACTERS else f"{len(text):,} characters"
        raise InputError(
            f"Excel cannot hold the {what} in cell {address(row, column)}. Write CSV or Parquet."
        )
    cell = WriteOnlyCell(sheet, text)
    cell.data_type = "s"  # openpyxl takes "=..." for a formula
    return cell


def address(row: int, column: int) -> str:
    """A cell's address in a sheet, such as B3, from its place counted from 0."""
    from openpyxl.utils import get_column_letter

    return f"{get_column_letter(column + 1)}{row + 1}"
