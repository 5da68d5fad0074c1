"""Which columns a table's rows are sorted by. Sorting makes neighbours alike, though they are no series.

`follows` and `tied` say of each row after the first whether it lies in one block with the row before it.
"""

from typing import Annotated, NamedTuple

import numpy as np
import pandas as pd

from tscm.data.columns import Column
from tscm.data.series.clock import places_in_runs
from tscm.data.series.settings import DETECTION
from tscm.data.table import Table

FEW_TIES = 0.1  # the share of a key's steps that may be 0 while it still orders the rows alone
_MISSING = 1e300  # stands for a missing cell, which sorting puts last

Follows = Annotated[np.ndarray, "rows-1"]


class Sorting(NamedTuple):
    keys: list[int]  # the columns that the rows are sorted by
    follows: Follows  # the blocks within which the keys leave the order unexplained
    is_sorted: bool  # whether some key is no time


def sorting_of(table: Table, follows: Follows) -> Sorting:
    """Find the keys one by one, each among the rows that tie in the keys before it."""
    keys: list[int] = []
    tied, is_sorted = follows, False
    while tied.sum() >= DETECTION.least_rows:
        others = (index for index in range(len(table.columns)) if index not in keys)
        ordered = [index for index in others if _is_ordered(table.columns[index], table.values[index], tied)]
        if not ordered:
            break
        changes = {index: np.diff(np.nan_to_num(table.values[index], nan=_MISSING)) for index in ordered}
        steps = {index: changes[index][tied] for index in ordered}
        tie_share = {index: np.mean(steps[index] == 0) for index in ordered}
        times = [index for index in ordered if _is_time(table.columns[index], steps[index])]
        untied = [index for index in ordered if tie_share[index] <= FEW_TIES]
        if set(untied) & set(times) or are_running_totals([steps[index] for index in untied]):
            # The rows are in order of time, and any other column that rises at most steps is a series.
            keys += [index for index in ordered if index in times or tie_share[index] > 0.5]
            break

        key = min(ordered, key=lambda index: (np.count_nonzero(steps[index]), index not in times))
        tied = tied & (changes[key] == 0)
        # A lone key with no ties may be an irregular time. Any other leaves only its ties unexplained.
        if key not in times and (key not in untied or keys):
            follows = tied
        is_sorted |= key not in times
        keys.append(key)
        if tied.sum() < DETECTION.least_rows:
            keys += [index for index in ordered if index != key]
    return Sorting(keys, follows, is_sorted)


def restarts_of(column: Column, values: np.ndarray, follows: Follows) -> Annotated[np.ndarray, "rows-1"]:
    """The few long steps back of a number that otherwise only rises, or only falls, and is no calendar."""
    steps = np.where(follows, np.nan_to_num(np.diff(values)), 0.0)
    back, onward = sorted([steps < 0, steps > 0], key=np.count_nonzero)
    if column.is_categorical or not 0 < back.sum() <= DETECTION.most_restarts * onward.sum():
        return np.zeros_like(follows)
    stays = np.diff(np.flatnonzero(steps))  # how many rows each value lasts
    is_calendar = _is_time(column, steps[onward]) and stays.var() < stays.mean() / 3
    are_long = np.median(np.abs(steps[back])) > np.median(np.abs(steps[onward]))
    return back & (are_long and not is_calendar)


def are_running_totals(steps: list[np.ndarray]) -> bool:
    """Whether rising columns are running totals. Functions of one key take their long steps together."""
    if len(steps) < 2:
        return False
    lengthens = np.nan_to_num(np.sign(np.diff(np.abs(steps))))
    return bool((lengthens[0] * lengthens[1:]).mean(axis=1).min() < DETECTION.least_agreement)


def _is_time(column: Column, steps: np.ndarray) -> bool:
    """Whether a column that rises or falls is a date, or mostly takes equal steps."""
    usual = np.median(steps)
    return bool(column.is_date or (usual and np.isclose(steps, usual, rtol=0.05, atol=0).mean() > 0.6))


def _is_ordered(column: Column, values: np.ndarray, tied: Follows) -> bool:
    """Whether, within each block, a number only rises or only falls, or no value comes back."""
    steps = np.diff(values)[tied]
    if not (np.abs(steps) > 0).any():
        return False
    if not ((steps > 0).any() and (steps < 0).any()):
        return True
    if column.is_continuous or inside_share(tied, 2) < 0.5:
        return False
    blocks, filled = blocks_of(tied), np.nan_to_num(values, nan=_MISSING)
    starts = np.append(True, ~tied | (np.diff(filled) != 0))
    runs = pd.DataFrame({"block": blocks[starts], "value": filled[starts]})
    return bool(starts.mean() < 0.5 and not runs.duplicated().any())


def inside(follows: Follows, reach: int) -> np.ndarray:
    """The rows whose block goes on for `reach` rows on both sides."""
    return np.flatnonzero(places_in_runs(follows) >= 2 * reach) - reach


def inside_share(follows: Follows, reach: int) -> float:
    return len(inside(follows, reach)) / (len(follows) + 1)


def blocks_of(follows: Follows) -> Annotated[np.ndarray, "rows"]:
    """The number of each row's block."""
    return np.append(0, np.cumsum(~follows))
