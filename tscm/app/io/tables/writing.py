"""Tables to files, with text that no spreadsheet will run as a formula."""

import csv
import itertools
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import pandas as pd
from pandas.io.common import get_handle

from tscm._util.errors import InputError
from tscm._util.files import PathName, replacing
from tscm._util.text import printable
from tscm.app.io.tables.asides import TOTAL, total_label
from tscm.app.io.tables.workbooks import EXCEL, write_workbook
from tscm.data.cells import as_frame

PARQUET = (".parquet", ".pq")
_MISREAD = r"('*\s*[-=+@]|'*[\t\r]|'*# |'*\*$)"  # a formula, a comment, or Tetrad's missing cell
_HARMLESS = re.compile(r"[-+]+|[-+][\d.]+")


def write_table(table: Any, path: PathName) -> None:
    """Write CSV, TSV (either may be compressed), Parquet or .xlsx, as the name ends.

    In CSV and TSV, text that would start a formula gets an apostrophe, which `read_table` takes off.

    Args:
        table: Any table. An index with a name is written as a column.
        path: The file, which is replaced all at once, or "-" for CSV on standard output.

    Examples:
        >>> tscm.write_table({"arm": ["a", "=b"], "dose": [1.5, 2.0]}, "-")
        arm,dose
        a,1.5
        '=b,2.0
    """
    frame = with_named_index(as_frame(table))
    write_pieces([frame], path, len(frame))


def write_pieces(pieces: Iterable[pd.DataFrame], path: PathName, rows: int) -> None:
    """Write a table of `rows` rows that comes in pieces, holding one at a time."""
    if str(path) == "-":
        _write_text(map(_for_terminal, pieces) if sys.stdout.isatty() else pieces, sys.stdout, ",")
        return
    suffixes = [suffix.lower() for suffix in Path(path).suffixes] or [""]
    with replacing(path) as temporary:
        try:
            if suffixes[-1] in PARQUET:
                _write_parquet(iter(pieces), temporary)
            elif suffixes[-1] in EXCEL:
                write_workbook(iter(pieces), temporary, rows)
            else:
                with get_handle(temporary, "w", encoding="utf-8", compression="infer") as handles:
                    _write_text(pieces, handles.handle, "\t" if ".tsv" in suffixes else ",")
        except (ImportError, NotImplementedError, TypeError, ValueError) as error:
            raise InputError(f"Cannot write {path}: {error}") from error


def with_named_index(frame: pd.DataFrame) -> pd.DataFrame:
    """The table with each level of its index that has a name as a column."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(levels).reset_index(drop=True) if levels else frame


def without_guard(text: pd.Series) -> pd.Series:
    """Text as it was before `write_table` guarded it."""
    if not text.str.startswith("'").any():
        return text
    return text.str.replace(f"^'({_MISREAD}|'*{TOTAL}$)", r"\1", regex=True)


def _guard(cell: Any) -> Any:
    """A cell, with an apostrophe before text that would be taken for something else."""
    misread = (
        isinstance(cell, str) and re.match(f"{_MISREAD}|'+{TOTAL}$", cell) and not _HARMLESS.fullmatch(cell)
    )
    return f"'{cell}" if misread else cell


def _for_terminal(frame: pd.DataFrame) -> pd.DataFrame:
    shown = frame.map(lambda cell: printable(cell) if isinstance(cell, str) else cell)
    return shown.rename(columns=printable)


def _write_text(pieces: Iterable[pd.DataFrame], file: IO[str], separator: str) -> None:
    for number, frame in enumerate(pieces):
        frame = frame.rename(columns=lambda name: name if str(name).startswith("#") else _guard(name))
        texts, place = set(map(str, frame.columns)), total_label(frame)
        for name, column in frame.items():
            if column.dtype.kind in "OU":
                distinct = {cell for cell in column.unique() if isinstance(cell, str)}
                texts |= distinct
                if any(_guard(cell) != cell for cell in distinct):
                    frame[name] = column.astype(object).map(_guard)
        if place is not None:  # the last row is data, though it looks like a total
            labels = frame.iloc[:, place].tolist()
            frame.isetitem(place, [*labels[:-1], f"'{labels[-1]}"])
        # Python leaves these bare, though a reader may take them for the end of a row or of a cell.
        breaks = re.compile(r"[\r\t;|]" if frame.shape[1] > 1 else r"[\r\t;|, ]")
        quoting = csv.QUOTE_NONNUMERIC if any(map(breaks.search, texts)) else csv.QUOTE_MINIMAL
        frame.to_csv(
            file, sep=separator, header=not number, index=False, quoting=quoting, lineterminator="\n"
        )


def _write_parquet(pieces: Iterator[pd.DataFrame], path: Path) -> None:
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    tables = (pa.Table.from_pandas(frame.rename(columns=str), preserve_index=False) for frame in pieces)
    first = next(tables)
    with ParquetWriter(path, first.schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table.cast(first.schema))
