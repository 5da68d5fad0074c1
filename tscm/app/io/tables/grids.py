"""A file's cells as they stand. Only columns of plain measurements are read as numbers already.

A grid's index and columns are the cells' places in the file, from 0. It holds the rows below the header.
"""

import contextlib
import io
import itertools
import logging
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any

import pandas as pd
import pyarrow as pa
from pandas.io.common import get_handle
from pyarrow import csv

from tscm._util.errors import InputError, listing
from tscm.app.io.tables.numerals import are_measurements
from tscm.app.io.tables.sniffing import FIRST_ROWS, Layout, locate_header, sniff, without_comments

Source = Path | bytes
RETURN = "_x000D_"  # how a workbook spells \r, which XML would turn into \n
_CHARACTERS_A_CELL = 32  # more than the longest float takes
_STRETCH = 2**20  # characters that are read at once
_ENDING = 2**11  # characters in which notes under a table are looked for
_log = logging.getLogger(__name__)


def opened(source: Source) -> Path | io.BytesIO:
    return source if isinstance(source, Path) else io.BytesIO(source)


def require_size(cells: float, max_cells: int) -> None:
    if cells > max_cells:
        raise InputError(
            f"it is larger than the limit of {max_cells:,} cells. "
            "Take fewer rows or columns, or raise --max-cells if there is memory for it"
        )


def text_grid(
    source: Source, header: int | None, encoding: str, missing: list[str], as_text: list[str], max_cells: int
) -> tuple[pd.DataFrame, Layout]:
    """The cells of delimited text. The file is measured first, so a huge one takes no memory."""
    with get_handle(opened(source), "r", encoding=encoding, compression="infer") as handles:
        file: IO[str] = handles.handle
        lines = list(itertools.islice(iter(partial(file.readline, _STRETCH), ""), FIRST_ROWS))
        layout = sniff([line.removeprefix("\ufeff") for line in lines], header)
        line_count = len(lines)
        characters = 0
        ending = "".join(lines)[-_ENDING:]
        has_hash = any("#" in line for line in lines)
        for stretch in iter(partial(file.read, _STRETCH), ""):
            line_count += stretch.count("\n") or stretch.count("\r")
            characters += len(stretch)
            has_hash = has_hash or "#" in stretch
            ending = (ending + stretch[-_ENDING:])[-_ENDING:]
            require_size(max(line_count * len(layout.names), characters / _CHARACTERS_A_CELL), max_cells)
        line_count += characters > 0 and not ending.endswith(("\n", "\r"))
    if len(layout.names) > 1:
        lone = (line.strip() for line in ending.splitlines() if layout.separator not in line)
        layout = replace(layout, lone=frozenset(lone))

    padded = layout.separator == " " or any(f'{layout.separator} "' in line for line in lines)
    has_long_title = any(line.count('"') % 2 for line in lines[: layout.skipped])  # Arrow skips whole lines
    measured = [
        index
        for index, name in enumerate(layout.names)
        if name and name not in as_text and are_measurements(row[index] for row in layout.rows)
    ]
    attempts = [measured, []] if measured else [[]]
    for numeric in [] if padded or has_long_title else attempts:
        grid = _regular_grid(source, layout, encoding, missing, numeric)
        if grid is not None and len(grid) == line_count - layout.skipped:  # or a cell holds a line break
            return grid, layout

    if has_hash:
        with get_handle(opened(source), "r", encoding=encoding, compression="infer") as handles:
            text = handles.handle.read()
        if (bare := without_comments(text, layout, lines)) != text:
            _log.warning("Lines that start with '# ' are skipped as comments.")
            source, encoding = bare.encode(), "utf-8"
    return _irregular_grid(source, layout, encoding, missing), layout


def _regular_grid(
    source: Source, layout: Layout, encoding: str, missing: list[str], numeric: list[int]
) -> pd.DataFrame | None:
    """The cells, if each row is full and `numeric` columns hold only numbers. Arrow outruns pandas at it."""
    columns = range(len(layout.names))
    types = {str(index): pa.float64() if index in numeric else pa.large_string() for index in columns}
    options = (
        csv.ReadOptions(column_names=list(types), skip_rows=layout.skipped, encoding=encoding),
        csv.ParseOptions(delimiter=layout.separator, ignore_empty_lines=False),
        csv.ConvertOptions(column_types=types, null_values=missing, strings_can_be_null=True),
    )
    try:
        with get_handle(opened(source), "rb", compression="infer", is_text=False) as handles:
            grid = csv.read_csv(handles.handle, *options).to_pandas(split_blocks=True)
    except pa.ArrowInvalid:
        return None
    grid = grid.rename(columns=int).astype({index: "str" for index in columns if index not in numeric})
    return grid.set_axis(grid.index + layout.skipped)


def _irregular_grid(source: Source, layout: Layout, encoding: str, missing: list[str]) -> pd.DataFrame:
    try:
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):  # lost fields
            grid = pd.read_csv(
                opened(source),
                sep=r"\s+" if layout.separator == " " else layout.separator,
                names=range(len(layout.names)),
                index_col=False,
                skiprows=layout.skipped,
                skipinitialspace=True,
                skip_blank_lines=False,
                dtype="str",
                na_values=missing,
                keep_default_na=False,
                encoding=encoding,
            )
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        problem = str(error).rpartition("C error: ")[2]
        raise InputError(problem.replace("EOF inside string", "a quote is never closed,")) from error
    return grid.set_axis(grid.index + layout.skipped)


def sheet_grid(
    source: Source, suffix: str, header: int | None, sheet: str | None, max_cells: int
) -> tuple[pd.DataFrame, Layout]:
    """The cells of a workbook's sheet, each of its own type. Empty rows and columns are left out."""
    names = []
    sheets = {}
    for name, rows in _sheets(source, suffix):
        names.append(name)
        if sheet in (None, name):
            sheets[name] = _filled_cells(rows, max_cells)
    if sheet is not None and not sheets:
        raise InputError(f"it has no sheet {sheet!r}, only {listing(names)}")
    sizes = {name: sum(map(len, columns.values())) for name, columns in sheets.items()}
    if not any(sizes.values()):
        raise InputError("it is empty" if sheet is None else f"its sheet {sheet!r} is empty")
    largest = max(sizes, key=sizes.__getitem__)
    if sum(map(bool, sizes.values())) > 1:
        _log.warning("Reading the largest sheet, %r. Choose another with --sheet.", largest)

    columns = sheets[largest]
    filled_rows = sorted(set().union(*columns.values()))
    require_size(len(filled_rows) * len(columns), max_cells)
    cells = {index: [columns[index].get(row) for row in filled_rows] for index in sorted(columns)}
    grid = pd.DataFrame(cells, filled_rows, dtype=object)
    first = grid.iloc[:FIRST_ROWS].fillna("")
    records = {row + 1: [str(cell).strip() for cell in record] for row, *record in first.itertuples()}
    layout = locate_header(records, header)
    return grid.loc[layout.skipped :], layout


def _sheets(source: Source, suffix: str) -> Iterator[tuple[str, Iterable[Sequence[Any]]]]:
    """Each sheet's name and rows. pandas would fill the whole rectangle up to a stray cell in an .xlsx."""
    if suffix in (".xls", ".ods"):
        frames = pd.read_excel(opened(source), None, header=None, dtype=object, na_filter=False)
        yield from ((name, frame.itertuples(index=False)) for name, frame in frames.items())
        return
    from openpyxl import load_workbook

    with contextlib.closing(load_workbook(opened(source), read_only=True, data_only=True)) as book:
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # or each row is padded to the width that the file claims
            yield sheet.title, sheet.values


def _filled_cells(rows: Iterable[Sequence[Any]], max_cells: int) -> dict[int, dict[int, Any]]:
    """The cells that hold something, by column and row."""
    columns: dict[int, dict[int, Any]] = defaultdict(dict)
    seen = 0
    for row, cells in enumerate(rows):
        seen += len(cells)
        require_size(max(seen, row), max_cells)
        for column, cell in enumerate(cells):
            if isinstance(cell, str):
                cell = cell.replace(RETURN, "\r") if cell.strip() else None
            if cell is not None:
                columns[column][row] = cell
    return columns
