"""Tables from files, as people save them."""

import csv
import io
import logging
import re
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from tscm._util.errors import InputError
from tscm._util.files import PathName
from tscm.app.io.tables.numerals import decimal_mark, plain_numbers
from tscm.app.io.tables.sniffing import Layout, sniff
from tscm.app.io.tables.writing import EXCEL, PARQUET, guarded, without_guard
from tscm.data.cells import MISSING, as_frame

_FIRST_LINES = 200
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)
_log = logging.getLogger(__name__)
_Source = Path | bytes


def read_table(
    path: PathName,
    *,
    missing: Iterable[str] = (),
    header: int | None = None,
    decimal: Literal[".", ","] | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8",
) -> pd.DataFrame:
    """Read delimited text (plain or compressed), Parquet or Excel. The path "-" is standard input.

    The separator, the decimal mark and the header's row are taken from the file's first lines.

    Args:
        missing: More spellings of a missing cell, beside an empty one, `NA`, `?` and the like.
        header: The row that holds the names, from 1. With 0 the columns are named `x0, x1, ...`.
        decimal: The decimal mark, for a file that leaves it open.
        sheet: The Excel sheet to read, in place of the largest.
        encoding: The encoding of a text file.
    """
    missing = [missing] if isinstance(missing, str) else [str(word) for word in missing]
    if decimal not in (None, ".", ","):
        raise InputError(f"The decimal mark must be '.' or ',', not {decimal!r}.")
    try:
        source, suffix = _source(path), Path(path).suffix.lower()
        if suffix in PARQUET:
            return as_frame(_blanked(pd.read_parquet(_opened(source)), missing))
        if suffix in EXCEL:
            source, encoding = _sheet_as_text(source, sheet), "utf-8"
        return as_frame(_read_text(source, missing, header, decimal, encoding))
    except UnicodeError as error:
        problem = f"it is not {encoding} text. Save it as UTF-8, or pass --encoding, such as cp1252 or utf-16"
        raise InputError(f"Cannot read {path}: {problem}.") from error
    except Exception as error:  # each parser and decompressor has errors of its own
        problem = getattr(error, "strerror", None) or str(error).rpartition("C error: ")[2]
        problem = problem.replace("EOF inside string starting", "a quote is never closed, starting")
        raise InputError(f"Cannot read {path}: {problem.strip().rstrip('.')}.") from error


def _source(path: PathName) -> _Source:
    """A file, or the content of a pipe, which could not be read twice."""
    if str(path) == "-":
        return sys.stdin.buffer.read()
    file = Path(path).expanduser().absolute()
    return file if file.is_file() else file.read_bytes()


def _opened(source: _Source) -> Path | io.BytesIO:
    return source if isinstance(source, Path) else io.BytesIO(source)


def _blanked(frame: pd.DataFrame, missing: list[str]) -> pd.DataFrame:
    numbers = pd.to_numeric(pd.Series(missing, dtype=object), errors="coerce").dropna()
    return frame.mask(frame.isin([*missing, *numbers])) if missing else frame


def _sheet_as_text(source: _Source, sheet: str | None) -> bytes:
    """A sheet as CSV, so that its titles, empty rows and numbers stored as text are read in one way."""
    with pd.ExcelFile(_opened(source)) as book:
        if sheet is not None and sheet not in book.sheet_names:
            raise InputError(f"it has no sheet {sheet!r}, only {', '.join(map(repr, book.sheet_names))}")
        sheets = pd.read_excel(
            book, None if sheet is None else [sheet], header=None, dtype=object, na_filter=False
        )
    name = max(sheets, key=lambda name: sheets[name].size)
    if len(sheets) > 1:
        _log.warning("Reading the largest sheet, %r. Choose another with --sheet.", name)
    return guarded(sheets[name]).to_csv(header=False, index=False, sep="\t").encode()


def _read_text(
    source: _Source, missing: list[str], header: int | None, decimal: str | None, encoding: str
) -> pd.DataFrame:
    def parse(**options: Any) -> pd.DataFrame:
        return pd.read_csv(_opened(source), encoding=encoding, header=None, index_col=False, **options)

    whole_lines = {"sep": "\x1f", "names": [0], "quoting": csv.QUOTE_NONE, "skip_blank_lines": False}
    lines = parse(nrows=_FIRST_LINES, dtype=str, na_filter=False, **whole_lines)[0].tolist()
    layout = sniff(lines, header)
    if layout.title:
        _log.warning("The text above the header is skipped: %.60r.", " ".join(layout.title))
    decimal = decimal or decimal_mark((cell for row in layout.rows for cell in row), layout.separator)
    codes = {index for row in layout.rows for index, cell in enumerate(row) if re.fullmatch(r"0\d+", cell)}
    options = {
        "sep": r"\s+" if layout.separator == " " else layout.separator,
        "names": range(len(layout.names)),
        "skiprows": layout.skipped,
        "skipinitialspace": any(f"{layout.separator} " in line for line in lines),  # it slows the parser
        "decimal": decimal if decimal != layout.separator else ".",
        "dtype": dict.fromkeys(codes, str),
        "na_values": [*MISSING, *missing],
        "keep_default_na": False,
    }
    try:
        with warnings.catch_warnings(action="error"):
            frame = parse(**options)
    except Warning:  # the file's chunks disagree, as when a column is numbers in one and text in another
        frame = parse(**options, low_memory=False)
    frame = _without_footer(_without_empty_rows(frame))
    for index in frame.select_dtypes("str"):
        frame[index] = plain_numbers(without_guard(frame[index]), decimal)
    return _named(frame, layout)


def _without_empty_rows(frame: pd.DataFrame) -> pd.DataFrame:
    if all(column.hasnans for _, column in frame.items()):
        return frame.dropna(how="all").reset_index(drop=True)
    return frame


def _without_footer(frame: pd.DataFrame) -> pd.DataFrame:
    """Drop the last rows if they hold a total, or a note whose text is no value of its column."""
    for _ in range(min(5, len(frame) - 2)):
        last = frame.iloc[-1].dropna()
        if last.empty or not isinstance(text := last.iloc[0], str):
            break
        note = len(last) == 1 < frame.shape[1] and " " in text.strip()
        if not (note or _TOTAL.fullmatch(text.strip())) or frame[last.index[0]].eq(text).sum() > 1:
            break
        _log.warning("The row under the table is skipped: %.60r.", text)
        frame = frame.iloc[:-1]
    return frame


def _named(frame: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Name the columns. One without a name must be empty, or the first, which then labels the rows."""
    for index, name in enumerate(layout.names):
        if name:
            continue
        filled = frame.pop(index).dropna()
        if len(filled) and index:
            raise InputError(
                f"column {index + 1} has no name in row {layout.skipped}, but holds "
                f"{filled.tolist()[0]!r:.60} in data row {filled.index[0] + 1}. Name the column, quote the "
                f"cells that hold {layout.separator!r}, or give the header's row with --header"
            )
        if len(filled):
            _log.warning("The first column has no name, so it is taken for row labels and left out.")
    frame.columns = without_guard(pd.Series([name for name in layout.names if name], dtype=str)).tolist()
    return frame
