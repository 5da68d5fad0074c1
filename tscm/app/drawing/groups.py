"""A column's rows in groups that have plain names. No group is so small that it would show one row."""

import itertools
import math
from typing import Annotated, NamedTuple

import numpy as np

from tscm.app.drawing.settings import SETTINGS
from tscm.app.drawing.wording import counted, exact, listed
from tscm.data.columns import Column

Rows = Annotated[np.ndarray, "rows"]
"""A column's cells: the codes of a category, or a number in the table's own units."""


class Groups(NamedTuple):
    """Every row is in one group.

    Attributes:
        labels: The number of each row's group.
        names: Each group in words, such as "male" or "20 to 29".
    """

    labels: Rows
    names: list[str]


def groups_of(column: Column, values: Rows) -> Groups:
    """The levels of a category, or ranges of a number between round values."""
    if column.is_categorical:
        return _level_groups(column, values)
    cuts = _cuts(column, values)
    ends = itertools.pairwise([-math.inf, *cuts, math.inf])
    return Groups(np.searchsorted(cuts, values, "right"), [range_text(column, values, *own) for own in ends])


def _level_groups(column: Column, codes: Rows) -> Groups:
    """A group for each level. Rare ones are pooled, with the rarest other if they are too few alone."""
    counts = np.bincount(codes.astype(int), minlength=len(column.levels))
    commonest = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    kept = commonest[counts[commonest] >= SETTINGS.fewest_rows]
    kept = kept if len(commonest) <= SETTINGS.levels else kept[: SETTINGS.levels - 1]
    rare = commonest[len(kept) :]

    shown = np.sort(kept).tolist()
    names = [str(column.levels[code]) for code in shown]
    group_of = np.zeros(len(counts), int)
    group_of[shown] = range(len(shown))
    if len(rare) and (counts[rare].sum() >= SETTINGS.fewest_rows or not shown):
        group_of[rare] = len(names)
        names.append(counted(len(rare), "rarer level" if shown else "rare level"))
    elif len(rare):
        group_of[rare] = host = group_of[kept[-1]]
        names[host] += f" (with {counted(len(rare), 'rarer level')})"
    return Groups(group_of[codes.astype(int)], names)


def _cuts(column: Column, values: Rows) -> list[float]:
    """Borders between a few values, or else round numbers near equally spaced quantiles."""
    ordered, distinct, rows = np.sort(values), np.unique(values), len(values)
    windows = list(itertools.pairwise(distinct))
    if len(distinct) > SETTINGS.ranges + 2:
        count = int(np.clip(rows // SETTINGS.range_rows, 2, SETTINGS.ranges))
        middles, leeway = np.arange(1, count) / count, 0.3 / count
        windows = list(np.quantile(values, [middles - leeway, middles + leeway], method="nearest").T)

    candidates = set()
    for low, high in windows:
        if low < high:
            candidates.add(roundest(column, low, high))
            continue
        # Many rows share this value, so it becomes a group of its own.
        place = int(np.searchsorted(distinct, low))
        neighbours = itertools.pairwise(distinct[max(place - 1, 0) : place + 2])
        candidates |= {roundest(column, *pair) for pair in neighbours}

    cuts, start = [], 0
    for cut in sorted(candidates):
        below = int(np.searchsorted(ordered, cut))
        if min(below - start, rows - below) >= SETTINGS.fewest_rows:
            cuts.append(cut)
            start = below
    return cuts


def roundest(column: Column, low: float, high: float) -> float:
    """The number with fewest digits, or the roundest date, that is above `low` and at most `high`.

    Examples:
        >>> roundest(tscm.Column("age", "continuous"), 18.3, 23.9)
        20.0
    """
    if column.is_date:
        last = np.datetime64(math.floor(high), "s")
        starts = (last.astype(f"datetime64[{unit}]").astype("datetime64[s]") for unit in "YMDhms")
        return next((seconds for start in starts if (seconds := float(start.astype("int64"))) > low), high)
    largest = math.ceil(math.log10(max(abs(low), abs(high))))
    for power in range(largest, largest - 16, -1):
        for multiple in (10, 5):
            step = multiple * 10.0 ** (power - 1)
            nearest = round((low + high) / 2 / step)
            for count in (nearest, nearest + 1):
                if low < (candidate := float(f"{count * multiple}e{power - 1}")) <= high:
                    return candidate
    return high


def range_text(column: Column, values: Rows, low: float, high: float) -> str:
    """`low <= value < high` in words. Where it holds one or two common values, they are named instead."""
    distinct, counts = np.unique(values[(low <= values) & (values < high)], return_counts=True)
    if len(distinct) <= 2 and counts.min() >= SETTINGS.fewest_rows:
        return listed([exact(column, value) for value in distinct], "or")
    if math.isinf(low) and math.isinf(high):
        return "any value"
    if math.isinf(low):
        return f"{'before' if column.is_date else 'under'} {exact(column, high)}"
    if math.isinf(high):
        return f"{exact(column, low)} or {'later' if column.is_date else 'more'}"
    if column.is_integer and not column.is_date and column.unit == 1:
        return f"{exact(column, math.ceil(low))} to {exact(column, math.ceil(high) - 1)}"
    return f"{exact(column, low)} to {'before' if column.is_date else 'under'} {exact(column, high)}"


def means_by(index: Rows, values: np.ndarray, weights: Rows) -> Annotated[np.ndarray, "groups columns"]:
    """The weighted mean of each column of `values` in each group."""
    sums = [np.bincount(index, weights * column) for column in values.reshape(len(index), -1).T]
    return np.column_stack(sums) / np.bincount(index, weights)[:, None]
