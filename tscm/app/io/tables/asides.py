"""Rows that are no data: comments, and the notes and the total under a table. A doubtful row is kept."""

import logging
import re

import numpy as np
import pandas as pd

from tscm.app.io.tables.numerals import are_numerals

TOTAL = r"(?i:(?:grand )?(?:totals?|sum):?)"
_NOTE = re.compile(r"^(?i:sources?|notes?)\b|: |^[*†©(]|^[`=_-]{3,}$")  # the last is a rule under the table
_MOST_NOTES = 5
_WORDS_OF_A_NOTE = 5  # at least, and over twice those of any value in its column
_GLANCE = 1000  # cells that show what a column holds
_ROUNDING = 0.01  # by which a total may differ from the sum of its rounded parts
_log = logging.getLogger(__name__)


def without_asides(grid: pd.DataFrame, lone: frozenset[str]) -> pd.DataFrame:
    """A grid without its comments and notes, and without a total whose label stands among numbers.

    `lone` holds the lines that are known to lack the other fields of a row.
    """
    first = grid.iloc[:, 0]
    marked = (
        first.astype("str").str.startswith("# ") if first.dtype != float else pd.Series(False, grid.index)
    )
    if marked.any() and 2 * marked.sum() < len(grid):
        is_alone = grid[marked].count(axis=1) == 1
        are_levels = not is_alone.all() or first[marked].duplicated().any()
        if _holds_numbers(first[~marked]) or not are_levels:
            _log.warning("Comments among the rows are skipped, such as %.60r.", first[marked].iloc[0])
            grid = grid[~marked]

    for _ in range(min(_MOST_NOTES, len(grid) - 2)):
        last = grid.iloc[-1].dropna()
        last = last[last.astype("str").str.strip() != ""]
        if len(last):
            if not _is_aside(last, grid[last.index[0]].iloc[:-1], lone):
                break
            _log.warning("The row under the table is skipped: %.60r.", last.iloc[0])
        grid = grid.iloc[:-1]
    return grid


def _is_aside(row: pd.Series, above: pd.Series, lone: frozenset[str]) -> bool:
    """Whether a last row's filled cells start with text that can be no value of its column."""
    if not isinstance(row.iloc[0], str):
        return False
    text = row.iloc[0].strip()
    if re.fullmatch(TOTAL, text):
        return _holds_numbers(above)
    if len(row) > 1:
        return False
    others = above.dropna().tail(_GLANCE).astype("str").str.strip()
    if _NOTE.search(text) and not any(map(_NOTE.search, others[:_MOST_NOTES])):
        return not others.eq(text).any()
    if " " not in text or not any(map(str.isalpha, text)):
        return False
    most_words = max((len(cell.split()) for cell in others[:-_MOST_NOTES]), default=1)
    is_sentence = len(text.split()) >= max(_WORDS_OF_A_NOTE, 2 * most_words + 1)
    return text in lone or is_sentence or _holds_numbers(above)


def _holds_numbers(cells: pd.Series) -> bool:
    """Whether a column starts with numbers. Its end may still hold notes."""
    filled = cells.dropna()
    return are_numerals(filled.head(min(_GLANCE, (len(filled) + 1) // 2)).astype("str").str.strip())


def total_label(frame: pd.DataFrame) -> int | None:
    """The column in which the last row is called a total, if one of its numbers is the sum of those above."""
    if len(frame) < 3:
        return None
    last = frame.iloc[-1]
    place = int(last.notna().to_numpy().argmax())
    if not (isinstance(label := last.iloc[place], str) and re.fullmatch(TOTAL, label)):
        return None
    numbers = frame.select_dtypes("number").astype(float)
    sums = numbers.iloc[:-1].sum()
    adds_up = np.isclose(numbers.iloc[-1], sums, rtol=_ROUNDING, atol=0) & (sums != 0)
    return place if adds_up.any() and frame.iloc[:, place].eq(label).sum() == 1 else None
