"""Tables to files, with text that no spreadsheet will run as a formula."""

import re
import sys
from pathlib import Path
from typing import Any

import pandas as pd

from tscm._util.errors import InputError
from tscm._util.files import PathName, replacing
from tscm._util.text import printable
from tscm.data.cells import as_frame

PARQUET = (".parquet", ".pq")
EXCEL = (".xlsx", ".xlsm", ".xls", ".ods")
_EXCEL_ROWS = 2**20 - 1
_FORMULA = r"('*\s*[-=+@]|'*[\t\r])"
_HARMLESS = re.compile(r"[-+]+|[-+][\d.]+")


def write_table(table: Any, path: PathName) -> None:
    """Write CSV, TSV (either may be compressed), Parquet or .xlsx, as the name ends. "-" is standard output.

    In CSV and TSV, text that would start a formula gets an apostrophe, which `read_table` takes off.
    """
    frame = as_frame(table)
    if str(path) == "-":
        frame = guarded(frame)
        if sys.stdout.isatty():
            frame = frame.map(printable, na_action="ignore").rename(columns=printable)
        frame.to_csv(sys.stdout, index=False, lineterminator="\n")
        return
    suffixes = [suffix.lower() for suffix in Path(path).suffixes] or [""]
    with replacing(path) as temporary:
        try:
            if suffixes[-1] in PARQUET:
                frame.rename(columns=str).to_parquet(temporary, index=False)
            elif suffixes[-1] in EXCEL:
                _write_excel(frame, temporary)
            else:
                guarded(frame).to_csv(temporary, index=False, sep="\t" if ".tsv" in suffixes else ",")
        except (ImportError, TypeError, ValueError) as error:
            raise InputError(f"Cannot write {path}: {error}") from error


def without_guard(text: pd.Series) -> pd.Series:
    """Text as it was before `write_table` guarded it."""
    if not text.str.startswith("'").any():
        return text
    return text.str.replace(f"^'{_FORMULA}", r"\1", regex=True)


def guarded(frame: pd.DataFrame) -> pd.DataFrame:
    """The table with an apostrophe before each text that would start a formula."""

    def guard(cell: Any) -> Any:
        live = isinstance(cell, str) and re.match(_FORMULA, cell) and not _HARMLESS.fullmatch(cell)
        return f"'{cell}" if live else cell

    frame = frame.rename(columns=guard)
    for name, column in frame.items():
        if column.dtype.kind in "OU" and any(guard(cell) is not cell for cell in column.unique()):
            frame[name] = column.astype(object).map(guard)
    return frame


def _write_excel(frame: pd.DataFrame, path: Path) -> None:
    from openpyxl.utils.exceptions import IllegalCharacterError

    if path.suffix.lower() != ".xlsx" or len(frame) > _EXCEL_ROWS:
        raise InputError(f"a workbook must be named .xlsx, and holds at most {_EXCEL_ROWS:,} rows.")
    with path.open("wb") as file, pd.ExcelWriter(file, engine="openpyxl") as writer:
        try:
            frame.to_excel(writer, index=False)
        except IllegalCharacterError:
            raise InputError("Excel cannot hold the control characters in this table. Write CSV.") from None
        for row in writer.book.active.iter_rows():
            for cell in row:
                if isinstance(cell.value, str):
                    cell.data_type = "s"  # openpyxl takes "=..." for a formula
