"""Tables from files, as people save them."""

import logging
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Literal
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from pandas.api.extensions import take

from tscm._util.errors import InputError, whole_number
from tscm._util.files import PathName
from tscm._util.parallel import side_by_side
from tscm.app.io.tables.asides import total_label, without_asides
from tscm.app.io.tables.grids import Source, opened, require_size, sheet_grid, text_grid
from tscm.app.io.tables.numerals import with_numbers
from tscm.app.io.tables.sniffing import Layout
from tscm.app.io.tables.writing import EXCEL, PARQUET, address, with_named_index, without_guard
from tscm.data.cells import BOOLEANS, MISSING, as_frame

MAX_CELLS = 50_000_000  # about 2 GB of memory while they are read
_PADDING = " \t\xa0\0"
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
        source, suffix = _source(path), Path(path).suffix.lower()
        if suffix in PARQUET:
            frame = _read_parquet(source, max_cells)
        else:
            if suffix in EXCEL:
                grid, layout = sheet_grid(source, suffix, header, sheet, max_cells)
            else:
                grid, layout = text_grid(source, header, encoding, [*MISSING, *missing], text, max_cells)
            frame = _interpreted(grid, layout, missing, decimal, text)
        return as_frame(_blanked(frame, missing))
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


def _words(words: Iterable[str]) -> list[str]:
    return [words] if isinstance(words, str) else [str(word) for word in words]


def _source(path: PathName) -> Source:
    """A file, or the content of a pipe, which could not be read twice."""
    if str(path) == "-":
        return sys.stdin.buffer.read()
    file = Path(path).expanduser().absolute()
    return file if file.is_file() else file.read_bytes()


def _read_parquet(source: Source, max_cells: int) -> pd.DataFrame:
    from pyarrow.parquet import read_metadata

    size = read_metadata(opened(source))
    require_size(size.num_rows * size.num_columns, max_cells)
    return with_named_index(pd.read_parquet(opened(source)))


def _blanked(frame: pd.DataFrame, missing: list[str]) -> pd.DataFrame:
    numbers = pd.to_numeric(pd.Series(missing, dtype=object), errors="coerce").dropna()
    return frame.mask(frame.isin([*missing, *numbers])) if missing else frame


def _interpreted(
    grid: pd.DataFrame, layout: Layout, missing: list[str], decimal: str | None, as_text: list[str]
) -> pd.DataFrame:
    """The table that a grid of cells stands for."""
    if layout.title:
        _log.warning("The text above the header is skipped: %.60r.", " ".join(layout.title))
    if all(cells.hasnans for _, cells in grid.items()):
        grid = grid.dropna(how="all")
    grid = without_asides(grid, layout.lone)
    names = _names(grid, layout, missing)

    # All work on text is done once for each distinct cell.
    texts = {index: _text_of(grid[index]) for index in names if grid[index].dtype != float}
    codes, distinct, numeric = {}, {}, {}
    for index, (places, cells) in zip(texts, side_by_side(pd.factorize, texts.values()), strict=True):
        tidy = _tidied(pd.Series(cells, dtype="str"), missing)
        codes[index], distinct[index] = places, _without_marks(tidy) if layout.separator else tidy
        if names[index] not in as_text:
            numeric[index] = distinct[index], np.bincount(places + 1, minlength=1)[1:]
    shown = {"."} if len(texts) < len(names) else set()
    for index, cells in with_numbers(numeric, decimal, layout.separator, shown).items():
        distinct[index] = _with_booleans(cells)

    columns = {index: grid[index] for index in names}
    for index, text in texts.items():
        read = take(distinct[index].values, codes[index], allow_fill=True)
        columns[index] = _replaced(grid[index], pd.Series(read, text.index, copy=False))
    frame = pd.DataFrame(columns, copy=False).infer_objects()
    if all(cells.hasnans for _, cells in frame.items()):
        frame = frame.dropna(how="all")
    if (place := total_label(frame)) is not None:
        label = grid.at[frame.index[-1], frame.columns[place]]
        if not label.startswith("'"):  # `write_table` marks so a row that only looks like a total
            _log.warning("The row under the table is skipped: %.60r.", label)
            return _interpreted(
                grid.drop(frame.index[-1]), replace(layout, title=[]), missing, decimal, as_text
            )
    return frame.set_axis(list(names.values()), axis=1).reset_index(drop=True)


def _tidied(text: pd.Series, missing: list[str]) -> pd.Series:
    """Text without padding, and with NaN for each spelling of a missing cell."""
    text = text.str.strip(_PADDING)
    return text.mask(text.isin([*MISSING, *missing]))


def _text_of(cells: pd.Series) -> pd.Series:
    """The cells that are text, which in a text file is all of them."""
    if cells.dtype == "str":
        return cells
    return cells[[isinstance(cell, str) for cell in cells]].astype("str")


def _replaced(cells: pd.Series, new: pd.Series) -> pd.Series:
    """A column with `new` in the place of its text."""
    if len(new) == len(cells) or len(new) == cells.count():
        return new.reindex(cells.index)
    cells = cells.where(cells.notna(), float("nan"))
    cells.loc[new.index] = new.astype(object)
    return cells


def _without_marks(text: pd.Series) -> pd.Series:
    """Text without guards, or Tetrad's * for a missing cell. Among symbols such as ** or +, it is a level."""
    stars = text == "*"
    if stars.any() and text[~stars].dropna().str.contains(r"[^ -/:-@]").all():
        text = text.mask(stars)
    return without_guard(text)


def _with_booleans(cells: pd.Series) -> pd.Series:
    if cells.dtype != "str" or str(cells.get(cells.first_valid_index())).lower() not in BOOLEANS:
        return cells
    booleans = cells.str.lower().map(BOOLEANS)
    return booleans if booleans.count() == cells.count() else cells


def _names(grid: pd.DataFrame, layout: Layout, missing: list[str]) -> dict[int, str]:
    """The name of each column that has one. Any other must be empty, or the first, which labels the rows."""
    names = pd.Series(layout.names, grid.columns, dtype="str")
    for index in names.index[names == ""]:
        filled = _tidied(grid[index].dropna().astype("str"), missing).dropna()
        if filled.empty:
            continue
        if index == grid.columns[0]:
            _log.warning("The first column has no name, so it is taken for row labels and left out.")
            continue
        row = filled.index[0]
        place = f"row {row + 1}" if layout.separator else f"cell {address(row, index)}"
        remedy = f"quote the cells that hold {layout.separator!r}" if layout.separator else "empty the cell"
        raise InputError(
            f"column {index + 1} has no name in row {layout.skipped}, but holds {filled.iloc[0]!r:.60} in "
            f"{place}. Name the column, {remedy}, or give the header's row with --header"
        )
    names = names[names != ""]
    return (without_guard(names) if layout.separator else names).to_dict()
