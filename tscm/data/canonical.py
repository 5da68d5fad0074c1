"""One order of rows and columns for a table, whatever order, names, labels and units it came with.

Work that starts here gives the same result, bit for bit, on every such version of a table.
"""

from dataclasses import replace
from typing import Annotated

import numpy as np
import pandas as pd

from tscm.data.columns import Column
from tscm.data.counting import fingerprints
from tscm.data.notices import Notice
from tscm.data.table import Table

FIT_ROWS = 100_000  # the most that a fit takes. Soon after, XLA maps its scratch memory anew at every step
RICH = 50  # distinct whole numbers, from which a column can show that a repeated row is a copy
RICH_FRACTIONS = 30  # the same for a measurement, which chance repeats less
SURE_COPIES = (
    0.8  # the share of the pairs that agree in the other columns which must agree in the richest too
)
COMMON = 20  # a row that occurs this many times as often as the median row is real, as one of all zeros is


def canonical(table: Table, seed: int, max_rows: int, merge_copies: bool = True) -> Table:
    """`table` in its canonical order, sampled down to `max_rows`. Any first rows of it are a random sample.

    Copies of a row become one row with a greater weight, so that none can vouch for its twin.
    """
    ranks = list(map(_ranks, table.columns, table.values))
    signatures = list(map(_signature, table.columns, table.values, ranks))
    columns = sorted(range(len(ranks)), key=signatures.__getitem__)
    multipliers = np.random.default_rng(0).integers(2**63, size=len(ranks), dtype=np.uint64)
    keys = np.zeros(table.rows, np.uint64)
    for multiplier, index in zip(multipliers, columns, strict=True):
        keys += multiplier * (2 * ranks[index] + table.intervened[index]).astype(np.uint64)
    rows = np.argsort(keys, kind="stable")

    weights, notices = table.weights, table.notices
    original = _originals(table, ranks) if merge_copies else np.arange(table.rows)
    if copies := np.count_nonzero(original != np.arange(table.rows)):
        weights = np.bincount(original, weights, table.rows).astype(float)
        rows = rows[original[rows] == rows]
        text = (
            f"{copies:,} of the rows are copies of other rows. They count in the model, but add no evidence."
        )
        notices += (Notice("copies", text),)

    rows = np.random.default_rng(seed).permutation(rows)
    rows = _experiments_early(table, rows)[:max_rows]
    return replace(
        table,
        columns=tuple(table.columns[index] for index in columns),
        values=table.values[np.ix_(np.array(columns), rows)],
        intervened=table.intervened[columns].take(rows, axis=1),
        weights=None if weights is None else weights[rows],
        units=None if table.units is None else pd.factorize(table.units[rows])[0],
        notices=notices,
        order=tuple(table.all_names),
    )


def _experiments_early(table: Table, rows: np.ndarray) -> np.ndarray:
    """Experiments are often few and tell the most, so they take every other place while they last."""
    experimental = table.intervened[:, rows].any(axis=0)
    if not 0 < experimental.mean() < 0.5:
        return rows
    turn = np.where(experimental, experimental.cumsum(), (~experimental).cumsum())
    return rows[np.argsort(turn, kind="stable")]


def _ranks(column: Column, values: np.ndarray) -> Annotated[np.ndarray, "rows"]:
    """Each number's rank among the distinct values, or each level's count. A missing cell is 0."""
    missing = np.isnan(values)
    if column.is_numeric:
        return np.where(missing, 0, np.unique(values, return_inverse=True)[1] + 1)
    codes = np.where(missing, -1, values).astype(int) + 1
    return np.where(missing, 0, np.bincount(codes)[codes])


def _signature(column: Column, values: np.ndarray, ranks: np.ndarray) -> tuple[str, int, float]:
    """What orders the columns: their type, the sum of their ranks, and a skewness that has no units."""
    seen, skew = values[ranks > 0], 0.0
    if column.is_numeric and len(seen):
        centred = seen - seen.sum() / len(seen)
        scaled = centred / (np.abs(centred).max() or 1)
        skew = round(float((scaled * scaled) @ scaled) / len(seen), 9)
    return column.kind, int(ranks.sum()), skew


def _originals(table: Table, ranks: list[np.ndarray]) -> Annotated[np.ndarray, "rows"]:
    """The first row that each row is a copy of, if chance cannot explain the repeats, and else itself.

    A copy would vouch for its original in a leave-one-out score. Were the repeats chance, most pairs of
    rows that agree in the other columns would differ in the one with the most values.
    """
    distinct = [
        0 if column.is_categorical else rank.max() for column, rank in zip(table.columns, ranks, strict=True)
    ]
    needed = [RICH_FRACTIONS if column.is_continuous else RICH for column in table.columns]
    richest = int(np.argmax(np.divide(distinct, needed)))
    if len(ranks) == 1 or not needed[richest] <= distinct[richest] < table.rows:
        return np.arange(table.rows)
    others = _patterns([values for index, values in enumerate(table.values) if index != richest])
    whole = _patterns([others, table.values[richest], *table.intervened[table.intervened.any(axis=1)]])
    counts = np.bincount(whole)
    repeats = counts[whole]  # of each row, with itself
    few = repeats <= COMMON * np.median(counts)
    alike = np.bincount(others, few)[others]  # the rows that agree with it in the other columns
    if (repeats - 1)[few].sum() <= SURE_COPIES * (alike - 1)[few].sum():
        return np.arange(table.rows)
    first = np.unique(whole, return_index=True)[1]
    return np.where(few, first[whole], np.arange(table.rows))


def _patterns(columns: list[np.ndarray]) -> Annotated[np.ndarray, "rows"]:
    """Each distinct row's number, from 0."""
    return pd.factorize(fingerprints(columns))[0]
