"""One order of rows and columns for a table, whatever order, names, labels and units it came with.

Work that starts here gives the same result, bit for bit, on every such version of a table.
"""

from dataclasses import replace
from typing import Annotated

import numpy as np
import pandas as pd

from tscm.data.columns import Column
from tscm.data.notices import Notice
from tscm.data.table import Table

FIT_ROWS = 100_000  # the most that a fit takes. Soon after, XLA maps its scratch memory anew at every step
RICH = 50  # distinct values, from which a column can show that a repeated row is a copy
MAX_COPIES = 20


def canonical(table: Table, seed: int, max_rows: int) -> Table:
    """`table` in its canonical order, without copied rows, and sampled down to `max_rows`."""
    ranks = list(map(_ranks, table.columns, table.values))
    columns = sorted(range(len(ranks)), key=lambda i: _signature(table, i, ranks[i]))
    weights = np.random.default_rng(0).integers(2**63, size=len(ranks), dtype=np.uint64)
    keys = np.zeros(table.rows, np.uint64)
    for weight, index in zip(weights, columns, strict=True):
        keys += weight * (2 * ranks[index] + table.intervened[index]).astype(np.uint64)

    rows = np.argsort(keys, kind="stable")
    rows = rows[~_copies(table, ranks)[rows]]
    notices = table.notices
    if copied := table.rows - len(rows):
        notices += (
            Notice(
                "copies", f"{copied:,} of the rows are copies of other rows. Each distinct row counts once."
            ),
        )
    rows = np.random.default_rng(seed).permutation(rows)
    if len(rows) > max_rows:  # experiments are often few and tell the most, so they get up to half
        experimental = table.intervened[:, rows].sum(axis=0) > 0
        first = experimental & (experimental.cumsum() <= max_rows // 2)
        rows = rows[np.argsort(~first, kind="stable")[:max_rows]]
    cells = np.ix_(np.array(columns), rows)
    return replace(
        table,
        columns=tuple(table.columns[index] for index in columns),
        values=table.values[cells],
        intervened=table.intervened[cells],
        notices=notices,
        order=tuple(table.all_names),
    )


def _ranks(column: Column, values: np.ndarray) -> Annotated[np.ndarray, "rows"]:
    """Each number's rank among the distinct values, or each level's count. A missing cell is 0."""
    codes = pd.factorize(values, sort=column.is_numeric)[0] + 1
    return np.bincount(codes)[codes] * (codes > 0) if column.is_categorical else codes


def _signature(table: Table, index: int, ranks: np.ndarray) -> tuple[str, int, float]:
    column, values = table.columns[index], table.values[index]
    skew = 0.0
    if column.is_numeric and ranks.any():
        centred = values[ranks > 0] - np.nanmean(values)
        skew = round(float(np.mean((centred / (np.abs(centred).max() or 1)) ** 3)), 9)
    return column.kind, int(ranks.sum()), skew


def _copies(table: Table, ranks: list[np.ndarray]) -> Annotated[np.ndarray, "rows"]:
    """The rows that repeat an earlier one, if chance cannot explain that.

    A copy would vouch for its original in a leave-one-out score. Were the repeats chance, most pairs of
    rows that agree in the other columns would differ in the one with the most values.
    """
    distinct = [
        0 if column.is_categorical else rank.max() for column, rank in zip(table.columns, ranks, strict=True)
    ]
    richest = int(np.argmax(distinct))
    if len(ranks) == 1 or not RICH <= distinct[richest] < table.rows:
        return np.zeros(table.rows, bool)
    others = _patterns(np.delete(table.values, richest, axis=0))
    whole = _patterns(np.array([others, table.values[richest]]))
    repeats = np.bincount(whole)[whole]
    few = repeats <= MAX_COPIES  # a very common row, such as all zeros, is real
    alike = np.bincount(others, few)[others]
    if (repeats - 1)[few].sum() <= 0.8 * (alike - 1)[few].sum():
        return np.zeros(table.rows, bool)
    return few & pd.Series(whole).duplicated().to_numpy()


def _patterns(cells: Annotated[np.ndarray, "columns rows"]) -> Annotated[np.ndarray, "rows"]:
    """A number for each distinct row."""
    return pd.factorize(pd.util.hash_pandas_object(pd.DataFrame(cells.T), index=False))[0]
