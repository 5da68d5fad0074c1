"""From a grid of cells to the table that it stands for.

A grid holds the rows below the header. Its index and columns are the cells' places in the file, from 0.
"""

import logging

import numpy as np
import pandas as pd
from pandas.api.extensions import take

from tscm._util.errors import InputError
from tscm._util.parallel import side_by_side
from tscm.app.io.tables.asides import total_label, without_asides
from tscm.app.io.tables.file import TableFile
from tscm.app.io.tables.numerals import Spelling, table_mark
from tscm.app.io.tables.sniffing import Layout
from tscm.app.io.tables.workbooks import address
from tscm.app.io.tables.writing import without_guard
from tscm.data.cells import BOOLEANS, MISSING

_PADDING = " \t\xa0\0"
_log = logging.getLogger(__name__)


def interpreted(grid: pd.DataFrame, layout: Layout, file: TableFile) -> pd.DataFrame:
    """The named columns with their types, without the rows that are no data."""
    grid = without_asides(_without_empty_rows(grid), layout.lone)
    names = _names(grid, layout, file.missing)
    frame = _without_empty_rows(_typed(grid, names, layout.separator, file))
    if (place := total_label(frame)) is not None:
        label = grid.at[frame.index[-1], frame.columns[place]]
        if not label.startswith("'"):  # `write_table` marks so a row that only looks like a total
            _log.warning("The row under the table is skipped: %.60r.", label)
            return interpreted(grid.drop(frame.index[-1]), layout, file)
    return frame.set_axis(list(names.values()), axis=1).reset_index(drop=True)


def _without_empty_rows(frame: pd.DataFrame) -> pd.DataFrame:
    may_have_one = all(cells.hasnans for _, cells in frame.items())  # which spares most tables a copy
    return frame.dropna(how="all") if may_have_one else frame


def _typed(grid: pd.DataFrame, names: dict[int, str], separator: str, file: TableFile) -> pd.DataFrame:
    """The named columns, with their text read as numbers, booleans or labels."""
    columns = {index: grid[index] for index in names}
    worded = [index for index, cells in columns.items() if cells.dtype != float]
    texts = dict(zip(worded, side_by_side(_Text, map(columns.get, worded)), strict=True))

    read, spellings = {}, {}
    for index, text in texts.items():
        tidy = _tidied(text.distinct, file.missing)
        read[index] = _without_marks(tidy) if separator else tidy
        if names[index] not in file.text:
            spellings[index] = Spelling(read[index], text.counts)
    mark = file.decimal or table_mark(spellings.values(), separator, has_points=len(texts) < len(columns))
    read |= {index: _with_booleans(spelling.read(mark)) for index, spelling in spellings.items()}

    columns |= {index: text.replaced(read[index]) for index, text in texts.items()}
    return pd.DataFrame(columns, copy=False).infer_objects()


class _Text:
    """A column's distinct cells of text, on which all the work is done. A workbook has other cells too."""

    def __init__(self, cells: pd.Series) -> None:
        self.cells = cells
        text = cells if cells.dtype == "str" else cells.where([isinstance(cell, str) for cell in cells])
        self.codes, distinct = pd.factorize(text)  # -1 for a cell that is no text
        self.distinct = pd.Series(distinct, dtype="str")
        self.counts = np.bincount(self.codes + 1, minlength=1)[1:]

    def replaced(self, read: pd.Series) -> pd.Series:
        """The column, with what was `read` in each distinct cell."""
        if self.cells.dtype == "str" and read.equals(self.distinct):
            return self.cells
        if self.counts.sum() == self.cells.count():
            return pd.Series(take(read.values, self.codes, allow_fill=True), self.cells.index, copy=False)
        new = take(read.to_numpy(object), self.codes, allow_fill=True)
        return self.cells.where(self.cells.notna() & (self.codes < 0), new)


def _tidied(text: pd.Series, missing: list[str]) -> pd.Series:
    """Text without padding, and with NaN for each spelling of a missing cell."""
    text = text.str.strip(_PADDING)
    return text.mask(text.isin([*MISSING, *missing]))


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
