"""The columns that make dependent rows independent: lagged copies, the clock, and each unit's means.

Given them, a row says nothing more of its neighbours, so the ordinary scores apply.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Annotated, NamedTuple

import numpy as np
import pandas as pd

from tscm.data.columns import Column, Name
from tscm.data.series import names
from tscm.data.series.clock import Timeline
from tscm.data.series.seasons import periods
from tscm.data.series.settings import SEASONS
from tscm.data.table import Context, Table

LEVELS = 3  # the commonest of a category, whose shares stand for it


class Added(NamedTuple):
    column: Column
    values: Annotated[np.ndarray, "rows"]
    context: Context


def with_context(table: Table, added: Iterable[Added]) -> Table:
    """The table with further columns, each under a name that no other has."""
    taken, columns, values, context = set(table.all_names), [], [], dict(table.context)
    for column, cells, own in added:
        name = names.unused(column.name, taken)
        taken.add(name)
        columns.append(replace(column, name=name))
        values.append(cells)
        context[name] = own
    return replace(
        table,
        columns=(*table.columns, *columns),
        values=np.vstack([table.values, *values]),
        intervened=np.vstack([table.intervened, np.zeros((len(columns), table.rows), bool)]),
        order=(*table.all_names, *(column.name for column in columns)),
        context=context,
    )


def shifted(values: np.ndarray, lag: int, line: Timeline) -> Annotated[np.ndarray, "rows"]:
    """Each row's value `lag` steps earlier, and NaN where that lies beyond its unit or a gap."""
    return np.where(line.depth >= lag, np.roll(values, lag), np.nan)


def lagged_copies(table: Table, line: Timeline, lags: Iterable[tuple[Name, int]], shown: bool) -> list[Added]:
    """A column for each variable and lag, of a table that is in the order of `line`."""
    added = []
    for name, lag in lags:
        index = table.names.index(name)
        column = replace(table.columns[index], name=names.lagged(name, lag))
        added.append(Added(column, shifted(table.values[index], lag, line), Context("lag", name, lag, shown)))
    return added


class Rule(NamedTuple):
    """How a value follows from the last one: by a list of the two, or else by a constant increment."""

    increment: float = 0.0
    before: tuple[float, ...] = ()
    after: tuple[float, ...] = ()


def rule_of(before: np.ndarray, after: np.ndarray) -> Rule | None:
    """The rule that some pairs of consecutive values keep to without exception, if there is one."""
    pairs = pd.DataFrame({"before": before, "after": after}).dropna()
    increments = pairs["after"] - pairs["before"]
    if increments.std() <= 1e-6 * increments.abs().mean():
        return Rule(float(increments.mean()))
    distinct = pairs.drop_duplicates().sort_values("before")
    if 0 < len(distinct) <= len(pairs) / 2 and distinct["before"].is_unique and distinct["after"].is_unique:
        return Rule(0.0, tuple(distinct["before"]), tuple(distinct["after"]))
    return None


def foreseeable(table: Table, line: Timeline) -> set[Name]:
    """The columns that their last value fixes, such as a weekday or a patient's sex. They need no lags."""
    return {
        name for name, x in zip(table.names, table.values, strict=True) if rule_of(shifted(x, 1, line), x)
    }


def clock_readings(table: Table, line: Timeline, calendar: set[Name]) -> list[Added]:
    """The step of each row, for trends, and its place in each season that no `calendar` column gives."""
    stated, signals = set(), []
    for column, values in zip(table.columns, table.values, strict=True):
        if column.name in calendar:
            stated.add(pd.Series(values).nunique())
        else:
            signals += list(as_numbers(column, values).values())
    clock = line.clock
    added = [Added(Column(clock.name, "continuous"), line.ticks, Context("clock"))]
    for period in periods(np.reshape(signals, (-1, table.rows)), line.ticks, clock.calendar_periods()):
        if period not in stated:
            column = season_column(names.season(clock.name, period), period)
            added.append(Added(column, np.rint(line.ticks) % period, Context("clock")))
    return added


def season_column(name: Name, period: float) -> Column:
    """The steps since a cycle began: a category in a short cycle, and a number in any other."""
    if period % 1 == 0 and period <= SEASONS.most_levels:
        return Column(name, "categorical", tuple(range(int(period))))
    return Column(name, "continuous")


def as_numbers(column: Column, values: np.ndarray) -> dict[str, np.ndarray]:
    """A number as it is, and a category as indicators of its commonest levels, each with a label."""
    if column.is_numeric:
        return {str(column.name): values}
    counts = np.bincount(values[~np.isnan(values)].astype(int), minlength=len(column.levels))
    commonest = np.argsort(-counts, kind="stable")[: min(LEVELS, len(counts) - 1)]
    return {
        f"{column.name} = {column.levels[code]}": np.where(np.isnan(values), np.nan, values == code)
        for code in commonest
    }


def as_one_number(column: Column, values: np.ndarray) -> np.ndarray:
    """A number as it is, and a category as the indicator of its commonest level."""
    return next(iter(as_numbers(column, values).values()))


def unit_level(table: Table) -> list[Name]:
    """The user's columns that never vary within a unit."""
    if table.units is None:
        return []
    cells = pd.DataFrame(table.values.T).groupby(table.units)
    constant = ~(cells.max() > cells.min()).any()
    return [
        name for name, own in zip(table.names, constant, strict=True) if own and name not in table.context
    ]


def unit_means(table: Table, sources: Sequence[Name], in_time: bool) -> list[Added]:
    """Each row's estimate of its unit's own level of each column (Mundlak, 1978).

    It reads the unit's other rows, or `in_time` only the earlier ones, since later ones are effects.
    """
    assert table.units is not None
    added = []
    for name in sources:
        index = table.names.index(name)
        for label, values in as_numbers(table.columns[index], table.values[index]).items():
            levels = _unit_levels(values, table.units, in_time)
            if levels is not None:
                column = Column(f"unit mean of {label}", "continuous")
                added.append(Added(column, levels, Context("unit mean", name)))
    return added


def _unit_levels(values: np.ndarray, units: np.ndarray, in_time: bool) -> np.ndarray | None:
    """The best linear predictor of a random intercept, or None if the units are no different."""
    seen = ~np.isnan(values)
    filled = np.where(seen, values, 0.0)
    sums, counts, centre = np.bincount(units, filled), np.bincount(units, seen), np.nanmean(values)
    spread = (values - (sums / counts.clip(1))[units])[seen]
    within = spread @ spread / max(seen.sum() - np.count_nonzero(counts), 1)
    between = np.nanvar(values, ddof=1) - within
    if between <= 0 or within == 0:
        return None
    if in_time:
        sums, counts = (pd.Series(x).groupby(units).cumsum().to_numpy() for x in (filled, seen))
    else:
        sums, counts = sums[units], counts[units]
    others = counts - seen
    levels = (sums - filled - others * centre) / (others + within / between)
    # In 32 bits, the order of summation leaves no trace.
    return (levels / np.nanstd(values)).astype(np.float32).astype(float)
