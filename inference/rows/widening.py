"""The table that a search reads: the user's, with the context that makes its rows independent."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd

from tscm._util.errors import InputError, listing
from tscm.data.columns import Name
from tscm.data.notices import Notice, set_aside_notices
from tscm.data.series import context
from tscm.data.series.clock import Clock, Timeline, identifying, in_row_order
from tscm.data.series.detection import Series, find_series
from tscm.data.series.names import lagged, period_of, split_lag
from tscm.data.series.settings import STEPS
from tscm.data.series.subjects import find_subjects
from tscm.data.table import Context, Table
from tscm.inference.rows.declaring import Rows
from tscm.inference.rows.lags import Lag, longest_lag, useful_lags

LEAST_ROWS = 10


def widened(rows: Rows, lags: int | None, named: Iterable[Name] = ()) -> Table:
    """The table with its context, or the very same table if it needs none.

    Args:
        rows: The table.
        lags: The longest lag. With 0 and no time, the user vouches for the rows, and nothing is detected.
        named: Names of which any that are lagged must be in the table.
    """
    table = rows.table
    if any(own.role != "unit" for own in table.context.values()):
        return table
    if rows.line:
        return _declared_series(table, rows.line, lags, named)
    if lags is None:
        for line in chain([_likely_timeline(table)], _visit_timelines(table)):
            series = find_series(replace(table, units=_unsorted(line)), line.order)
            if series:
                return _undeclared_series(table, line, series)
    return _with_unit_means(table, in_time=False)


def in_time_order(table: Table, line: Timeline) -> tuple[Table, list[Name]]:
    """The rows in order with the clock's readings, and the variables whose past can matter."""
    table = table.take(line.order)
    calendar = context.foreseeable(table, line)
    varying = [name for name in table.names if name not in calendar and name not in table.context]
    readings = context.clock_readings(table, line, calendar)
    return context.with_context(replace(table, roots=table.roots | calendar), readings), varying


def with_lags(table: Table, line: Timeline, lags: Iterable[Lag], shown: bool) -> Table:
    """A table in time order with lagged copies, on the rows that have all those steps behind them."""
    lags = sorted(set(lags), key=lambda lag: (lag[1], table.names.index(lag[0])))
    for name, lag in lags if shown else ():
        if lagged(name, lag) in table.all_names:
            raise InputError(f"Column {lagged(name, lag)!r} has the name of a lag of {name!r}. Drop it.")
    longest = max((lag for _, lag in lags), default=0)
    kept = (line.depth >= longest) & (table.effective_weights > 0)
    if kept.sum() < LEAST_ROWS:
        raise InputError(
            f"Only {kept.sum()} rows have {longest} earlier steps in their unit with no gap, and "
            f"{LEAST_ROWS} are needed. A step is {line.clock.interval()}. Use fewer lags, or coarser times."
        )
    table = context.with_context(table, context.lagged_copies(table, line, lags, shown))
    table = table.take(np.flatnonzero(kept))
    return table if table.units is None else replace(table, units=pd.factorize(table.units)[0])


def without_flat(table: Table) -> Table:
    """The table without the columns that no longer vary, now that it has lost some rows."""
    varies = np.fmin.reduce(table.values, axis=1) < np.fmax.reduce(table.values, axis=1)
    flat = [name for name, own in zip(table.names, varies, strict=True) if not own]
    table = table.without([name for name in flat if name in table.hidden])
    return table.setting_aside({name: "it is constant" for name in flat if name in table.names})


def _declared_series(table: Table, line: Timeline, lags: int | None, named: Iterable[Name]) -> Table:
    table, varying = in_time_order(without_copies_of_time(table, line), line)
    if lags is None:
        longest = longest_lag(line, len(varying))
        chosen = useful_lags(table, line, varying, longest)
        always = min(STEPS.usual_lags, longest)
    else:
        chosen, always = set(), lags
    chosen |= {(name, lag) for name in varying for lag in range(1, always + 1)}
    chosen |= {lag for lag in (split_lag(name, table.names) for name in named) if lag[1]}
    wide = without_flat(with_lags(_with_unit_means(table, in_time=True), line, chosen, shown=True))
    return replace(wide, notices=(*wide.notices, *_series_notices(wide, line, lags is None)))


def without_copies_of_time(table: Table, line: Timeline) -> Table:
    """A second column of times, such as a day's number beside its date, would turn trends into edges."""
    ticks, copies = pd.Series(line.ticks, line.order).sort_index(), {}
    for column, values in zip(table.columns, table.values, strict=True):
        if column.is_numeric and abs(ticks.corr(pd.Series(values))) > 1 - 1e-7:
            copies[column.name] = f"it is a copy of the time, {line.clock.name!r}"
    return replace(table.setting_aside(copies), notices=(*table.notices, *set_aside_notices(copies)))


def _series_notices(table: Table, line: Timeline, lags_were_chosen: bool) -> list[Notice]:
    clock, longest = line.clock, max((own.lag for own in table.context.values()), default=0)
    texts = [f"A step is {clock.interval()} of {clock.name!r}, and the longest lag searched is {longest}"]
    texts[0] += ", as the data suggested." if lags_were_chosen else "."
    if not clock.regular:
        texts.append(
            f"The times are irregular. So a lag is the previous row, unless {STEPS.irregular_gap:g} "
            "or more steps lie between them."
        )
    if (lost := len(line.order) - table.rows) > longest:
        texts.append(f"{lost:,} rows follow a gap or begin a unit, and serve only as the past of others.")
    if seasons := [period for name in table.context if (period := period_of(name, clock.name))]:
        texts.append(f"Seasons of {', '.join(f'{period:.4g}' for period in seasons)} steps are allowed for.")
    return [Notice("rows", " ".join(texts), [clock.name])]


def _with_unit_means(table: Table, in_time: bool) -> Table:
    if table.units is None or table.units.max() == 0:
        return table if table.units is None else replace(table, units=None)
    fixed = {*context.unit_level(table), *table.context}
    sources = [name for name in table.names if name not in fixed]
    return context.with_context(table, context.unit_means(table, sources, in_time))


def with_subjects(rows: Rows, needed: Collection[Name]) -> Table:
    """The table with the units that one of its columns turns out to name. A `needed` one stays a variable."""
    table = rows.table
    subjects = find_subjects(table, rows.unused)
    if subjects is None:
        return table
    name = subjects.name
    text = (
        f"Rows with the same {name!r} are alike, so the search treated them as "
        f"{subjects.units.max() + 1:,} units. State this with unit={name!r} (--unit), or deny it with lags=0."
    )
    table = replace(table, units=subjects.units, notices=(*table.notices, Notice("rows", text, [name])))
    if subjects.is_identifier and name not in needed:
        return table.setting_aside({name: table.set_aside.get(name, "it identifies the units")})
    return replace(table, context={name: Context("unit", name, shown=True)})


def _likely_timeline(table: Table) -> Timeline:
    """The order of the first complete column of dates, within any column that tells equal dates apart."""
    units, order = table.units, None
    dates = [index for index, column in enumerate(table.columns) if column.is_date]
    for index in (index for index in dates if table.observed[index].all()):
        times = table.values[index]
        codes = np.zeros(table.rows, int) if units is None else units
        if units is None and not pd.Index(times).is_unique:
            labels = [i for i, column in enumerate(table.columns) if not column.is_continuous]
            label = identifying(pd.DataFrame({i: table.values[i] for i in (index, *labels)}), index)
            codes = codes if label is None else pd.factorize(table.values[label], use_na_sentinel=False)[0]
        if not pd.DataFrame({"unit": codes, "time": times}).duplicated().any():
            units, order = codes, np.lexsort([times, codes])
            break
    return in_row_order(Clock("row"), table.rows, units, order)


def _visit_timelines(table: Table) -> Iterator[Timeline]:
    """The order of each whole number that counts the rows of every unit, as a visit or a year does."""
    if table.units is None:
        return
    for column, values in zip(table.columns, table.values, strict=True):
        if column.is_integer and not np.isnan(values).any():
            order = np.lexsort([values, table.units])
            steps = np.diff(values[order])[np.diff(table.units[order]) == 0]
            if len(steps) and steps.min() > 0 and np.median(steps) == steps.min():
                yield in_row_order(Clock("row"), table.rows, table.units, order)


def _unsorted(line: Timeline) -> np.ndarray:
    """The timeline's units, in the order of the table's rows."""
    units = np.empty_like(line.units)
    units[line.order] = line.units
    return units


def _undeclared_series(table: Table, line: Timeline, series: Series) -> Table:
    """The past stays out of sight, and the columns that the rows are sorted by stand for the time."""
    dates = [column.name for column in table.columns if column.is_date]
    table, varying = in_time_order(replace(table, roots=table.roots | set(series.keys)), line)
    varying = [name for name in varying if name not in table.roots]
    chosen = useful_lags(table, line, varying, longest_lag(line, len(varying)))
    chosen |= {(name, 1) for name in series.columns if name in varying}
    wide = without_flat(with_lags(_with_unit_means(table, in_time=True), line, chosen, shown=False))
    option = f"time={dates[0]!r} (--time)" if dates else "time= or lags= (--time, --lags)"
    text = (
        f"Rows depend on their neighbours in {listing(series.columns)}, so the search allowed for each row's "
        f"past. If they are a series, state it with {option} to see the lags. If not, deny it with lags=0."
    )
    return replace(wide, notices=(*wide.notices, Notice("rows", text, series.columns)))
