"""Tables from files, as people save them."""

import logging
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_list_like

from tscm._util.errors import InputError, whole_number
from tscm._util.files import PathName
from tscm.app.io.tables.delimited import text_grid
from tscm.app.io.tables.file import TableFile
from tscm.app.io.tables.interpreting import interpreted
from tscm.app.io.tables.workbooks import EXCEL, sheet_grid
from tscm.app.io.tables.writing import PARQUET, with_named_index
from tscm.data.cells import as_frame, spelled_numbers

MAX_CELLS = 50_000_000  # about 2 GB of memory while they are read
_log = logging.getLogger(__name__)


def read_table(
    path: PathName,
    *,
    missing: Iterable[str] = (),
    header: int | None = None,
    decimal: Literal[".", ","] | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8",
    text: Iterable[str] = (),
    max_cells: int = MAX_CELLS,
) -> pd.DataFrame:
    """Read delimited text (plain or compressed), Parquet or Excel.

    The separator and the header's row are taken from the file's first lines, and the spelling of a column's
    numbers from all its cells. A cell to which the file gives a type keeps it.

    Args:
        path: The file, or "-" for plain text on standard input.
        missing: More spellings of a missing cell, beside an empty one, `NA`, `?` and the like.
        header: The row that holds the names, from 1. With 0 the columns are named `x0, x1, ...`.
        decimal: The decimal mark, for a file that leaves it open.
        sheet: The Excel sheet to read, in place of the largest.
        encoding: The encoding of a text file.
        text: Columns whose text stays text, even if it spells numbers.
        max_cells: A file with more cells is refused before it fills the memory.

    Returns:
        The table, without any title, comments, empty rows or total.

    Examples:
        >>> from pathlib import Path
        >>> _ = Path("trial.csv").write_text("arm;dose\\na;1,5\\nb;2,25\\n")
        >>> tscm.read_table("trial.csv")["dose"].tolist()
        [1.5, 2.25]
    """
    missing, text = _words(missing), _words(text)
    whole_number(max_cells, "max_cells", 1, None)
    if decimal not in (None, ".", ","):
        raise InputError(f"The decimal mark must be '.' or ',', not {decimal!r}.")
    try:
        suffix = Path(path).suffix.lower()
        file = TableFile(_source(path), suffix, missing, header, decimal, sheet, encoding, text, max_cells)
        return as_frame(_blanked(_read(file), missing))
    except MemoryError:
        raise
    except UnicodeError as error:
        problem = f"it is not {encoding} text. Save it as UTF-8, or pass --encoding, such as cp1252 or utf-16"
        raise InputError(f"Cannot read {path}: {problem}.") from error
    except BadZipFile as error:
        raise InputError(f"Cannot read {path}: it is empty, damaged or not a {suffix} file.") from error
    except Exception as error:  # each parser and decompressor has errors of its own
        problem = getattr(error, "strerror", None) or str(error)
        raise InputError(f"Cannot read {path}: {problem.strip().rstrip('.')}.") from error


def _words(words: Any) -> list[str]:
    """An option's entries as text. One may be given alone, such as -999."""
    return [str(word) for word in (words if is_list_like(words) else [words]) if word is not None]


def _source(path: PathName) -> Path | bytes:
    if str(path) == "-":
        return sys.stdin.buffer.read()
    file = Path(path).expanduser().absolute()
    return file if file.is_file() else file.read_bytes()


def _read(file: TableFile) -> pd.DataFrame:
    if file.suffix in PARQUET:
        from pyarrow.parquet import read_metadata

        size = read_metadata(file.opened())
        file.require_size(size.num_rows * size.num_columns)
        return with_named_index(pd.read_parquet(file.opened()))
    grid, layout = sheet_grid(file) if file.suffix in EXCEL else text_grid(file)
    if layout.title:
        _log.warning("The text above the header is skipped: %.60r.", " ".join(layout.title))
    return interpreted(grid, layout, file)


def _blanked(frame: pd.DataFrame, missing: list[str]) -> pd.DataFrame:
    """The table without the cells that are `missing`, also as numbers. To Python, False would be one: 0."""
    if not missing:
        return frame
    numbers = spelled_numbers(missing)
    is_boolean = np.array([infer_dtype(cells) == "boolean" for _, cells in frame.items()], bool)
    return frame.mask(frame.isin([*missing, *numbers[~np.isnan(numbers)]]).to_numpy() & ~is_boolean)
