"""Whether rows that were not declared to be a series are one.

Dependence among rows makes false edges only where two columns have it. For autocorrelations a and b, it
multiplies the variance of their correlation by (1 + ab) / (1 - ab) (Bartlett, 1935).
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from tscm.data.columns import Column, Name
from tscm.data.counting import fingerprints, mean_ranks
from tscm.data.series.autocorrelation import centred, factors, inflation, wandering
from tscm.data.series.context import as_one_number
from tscm.data.series.settings import DETECTION
from tscm.data.series.sorting import (
    FEW_TIES,
    Follows,
    Sorting,
    are_running_totals,
    blocks_of,
    inside,
    inside_share,
    restarts_of,
    sorting_of,
)
from tscm.data.table import Table


class Series(NamedTuple):
    """The columns that follow their own past, and those that the rows are sorted by."""

    columns: list[Name]
    keys: list[Name]


def find_series(table: Table, order: np.ndarray) -> Series | None:
    """Test whether rows in some order are a series, within their units.

    Sorting also makes neighbours alike. But it leaves nearby rows exchangeable, whereas in a series the next
    row is more alike than one a few steps away.
    """
    harmless = DETECTION.serial_inflation * np.clip(table.rows / 1000, 1, 8) ** DETECTION.inflation_growth
    table = _tested_stretch(table, order)
    if table.rows < DETECTION.least_rows:
        return None
    follows = np.ones(table.rows - 1, bool) if table.units is None else np.diff(table.units) == 0
    ranks = np.array(list(map(_ranked, table.columns, table.values)))
    if inflation(centred(ranks, follows), follows) < harmless:
        return None

    sorting = sorting_of(table, follows)
    signals = centred(ranks, sorting.follows)
    serial = _serial_columns(table, sorting)
    if len(serial) < 2 and not sorting.is_sorted:
        serial = sorted({*serial, *wandering(signals, sorting.follows, sorting.keys)})
    if len(serial) < 2 or inflation(factors(signals[serial], sorting.follows), sorting.follows) < harmless:
        return None
    if _has_lost_a_key(table, follows):
        return None
    return Series([table.names[index] for index in serial], [table.names[index] for index in sorting.keys])


def _tested_stretch(table: Table, order: np.ndarray) -> Table:
    """Consecutive rows from the middle. Rows that repeat at once and never come back are copies, and go."""
    start = max(table.rows - DETECTION.stretch, 0) // 2
    table = table.take(order[start : start + DETECTION.stretch])
    prints = fingerprints(table.values)
    runs = np.flatnonzero(np.append(True, np.diff(prints) != 0))
    seldom_come_back = len(pd.unique(prints)) > 0.9 * len(runs)
    return table.take(runs) if seldom_come_back else table


def _ranked(column: Column, values: np.ndarray) -> np.ndarray:
    return mean_ranks(values) if column.is_numeric else as_one_number(column, values)


def _serial_columns(table: Table, sorting: Sorting) -> list[int]:
    """The columns in which the next row is more alike than one a few steps away."""
    keys, follows, is_sorted = sorting
    least_z = DETECTION.z_if_sorted if is_sorted else DETECTION.z
    reaches = _reaches(follows, is_sorted)
    serial = []
    for index, (column, values) in enumerate(zip(table.columns, table.values, strict=True)):
        if index in keys or (is_sorted and _follows_key(column, values, table.values[keys[-1]], follows)):
            continue
        if any(_nearer(column, values, follows, reach) > least_z for reach in reaches):
            serial.append(index)
    return serial


def _has_lost_a_key(table: Table, follows: Follows) -> bool:
    """Whether the rows were sorted by several columns, of which the first is no longer in the table.

    The second then starts again in each block of the first, and leaves no column that follows its past.
    """
    for column, values in zip(table.columns, table.values, strict=True):
        restarts = restarts_of(column, values, follows)
        if not restarts.any():
            continue
        sorting, by_key = sorting_of(table, follows & ~restarts), np.argsort(values, kind="stable")
        serial = table.values[_serial_columns(table, sorting._replace(follows=follows & ~restarts))]
        # An effect of the key is no rougher when the blocks are merged in its order, but a series is.
        if sorting.is_sorted and all(_roughness(own[by_key]) <= _roughness(own) for own in serial):
            return True
    return False


def _roughness(values: np.ndarray) -> float:
    return float(np.nansum(np.abs(np.diff(values))))


def _reaches(follows: Follows, is_sorted: bool) -> list[int]:
    """How many steps away the farther rows are. A noisy series shows only over many."""
    if inside_share(follows, 4) < 0.3:
        return [2]
    return [4] if is_sorted or len(follows) < 200 else [4, 12]


def _distances(column: Column, values: np.ndarray, rows: np.ndarray, reach: int) -> np.ndarray:
    """How far each row lies from the two rows that are `reach` steps away. A steady rise adds nothing."""
    before, own, after = values[rows - reach], values[rows], values[rows + reach]
    if column.is_categorical:
        return np.abs(np.sign(before - own)) + np.abs(np.sign(after - own))
    return np.abs(before - 2 * own + after)


def _follows_key(column: Column, values: np.ndarray, key: np.ndarray, follows: Follows) -> bool:
    """Whether a column has so little noise of its own that it is a function of the last sort key."""
    if follows.sum() < DETECTION.least_rows:
        return True  # too few ties are left to show anything else
    steps = [np.diff(key)[follows], np.diff(values)[follows]]
    if all(np.mean(own == 0) <= FEW_TIES for own in steps) and are_running_totals(steps):
        return False
    blocks, rows = blocks_of(follows), inside(follows, 1)
    cells = values if column.is_categorical else pd.Series(values).groupby(blocks).rank().to_numpy()
    # A number's rank may stray a little at every row, and a category only where each level begins and ends.
    places = 2 * len(column.levels) * (blocks[-1] + 1) if column.is_categorical else len(rows)
    return bool(np.nansum(_distances(column, cells, rows, 1)) < DETECTION.least_ranks * places)


def _nearer(column: Column, values: np.ndarray, follows: Follows, reach: int) -> float:
    """A sign test, in standard errors, of whether rows are nearer to neighbours than to farther rows."""
    rows = inside(follows, reach)
    near, far = (_distances(column, values, rows, steps) for steps in (1, reach))
    wins, losses = np.count_nonzero(near < far), np.count_nonzero(near > far)
    if wins <= DETECTION.nearer_share * (wins + losses):
        return 0.0
    # Among few values, one change of level wins several comparisons at once, and all others are ties.
    overlap = 1 if column.is_continuous else max(1, 2 * (reach - 1) * np.mean(near == far))
    return float((wins - losses) / np.sqrt(overlap * (wins + losses)))
