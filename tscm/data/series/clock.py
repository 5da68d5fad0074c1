"""From a column of times to steps: which row follows which, and where the gaps are."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np
import pandas as pd

from tscm._util.errors import InputError
from tscm.data.cells import Cells
from tscm.data.columns import Name
from tscm.data.series.settings import STEPS

DAY = 86_400.0  # seconds
YEAR = 365.25  # days
_DAYS_TO_SHOW_A_WEEK = 28  # on fewer dates, a weekday may be absent by chance


class Clock(NamedTuple):
    """Counts times in steps from an origin.

    Attributes:
        name: The column of times.
        scale: What `origin` and `step` count: "numbers", or for dates "seconds", "workdays" or "months".
        origin: The time of step 0.
        step: The usual interval between rows.
        regular: If not, the previous row is one step back, however long ago it was.
        workdays: Which days from Monday to Sunday count, on the scale "workdays".
        day: The day of the month, on the scale "months".
    """

    name: Name
    scale: str = "numbers"
    origin: float = 0.0
    step: float = 1.0
    regular: bool = True
    workdays: str = "1111111"
    day: int = 1

    def ticks(self, times: pd.Series) -> Annotated[np.ndarray, "rows"]:
        """The steps from the origin to each time."""
        return (self.on_scale(_numbers(times)[0]) - self.origin) / self.step

    def on_scale(self, numbers: np.ndarray) -> np.ndarray:
        if self.scale == "months":
            return _days(numbers).astype("datetime64[M]").astype(float)
        if self.scale == "workdays":
            return np.busday_count("1970-01-01", _days(numbers), self.workdays).astype(float)
        return numbers

    def times(self, ticks: np.ndarray) -> np.ndarray:
        """The time of each tick."""
        values = self.origin + self.step * ticks
        whole = np.rint(values).astype(np.int64)
        if self.scale == "numbers":
            return whole if (whole == values).all() else values
        if self.scale == "seconds":
            return np.rint(values * 1e6).astype("datetime64[us]")
        if self.scale == "workdays":
            days = np.busday_offset("1970-01-01", whole, "forward", self.workdays)
        else:
            months = whole.astype("datetime64[M]")
            last_days = (months + 1).astype("datetime64[D]") - 1
            days = np.minimum(months.astype("datetime64[D]") + (self.day - 1), last_days)
        return days.astype("datetime64[us]")

    def calendar_periods(self) -> list[float]:
        """The day, the week and the year in steps, as far as they are longer than two."""
        week = self.workdays.count("1")
        lengths: dict[str, list[float]] = {
            "seconds": [DAY, 7 * DAY, YEAR * DAY],
            "workdays": [week, week * YEAR / 7],
            "months": [12],
        }
        return [length / self.step for length in lengths.get(self.scale, ()) if length >= 2 * self.step]

    def interval(self) -> str:
        """One step, in words."""
        if self.scale == "seconds":
            text = str(pd.Timedelta(seconds=self.step)).removesuffix(" 00:00:00")
            return re.sub("^1 days", "1 day", text)
        unit = "" if self.scale == "numbers" else self.scale.removesuffix("s" if self.step == 1 else "")
        return f"{self.step:g} {unit}".strip()


@dataclass(frozen=True, eq=False)
class Timeline:
    """A table's rows in the order of their units, and then of their times."""

    clock: Clock
    order: Annotated[np.ndarray, "rows"]  # positions in the table
    ticks: Annotated[np.ndarray, "rows"]  # in that order, as are the next two
    units: Annotated[np.ndarray, "rows"]
    depth: Annotated[np.ndarray, "rows"]  # how many steps lead up to the row, with no gap and in its unit


def timeline(
    frame: pd.DataFrame, time: Name, units: np.ndarray | None, clock: Clock | None = None
) -> Timeline:
    """The rows by the column `time`, on a `clock` that is by default read from it."""
    numbers, dated = _numbers(frame[time])
    codes = np.zeros(len(frame), int) if units is None else units
    order = np.lexsort([numbers, codes])
    same_unit = np.diff(codes[order]) == 0
    if (repeated := same_unit & (np.diff(numbers[order]) == 0)).any():
        raise _repeated_time(frame, time, order[repeated.argmax() :][:2], has_units=units is not None)
    if clock is None:
        if not same_unit.any():
            raise InputError("Every unit has one row, so no row has a past. Leave out `time` and `lags`.")
        clock = _clock_of(time, numbers[order], same_unit, dated)
    return _linked(clock, order, (clock.on_scale(numbers[order]) - clock.origin) / clock.step, codes[order])


def in_row_order(clock: Clock, rows: int, units: np.ndarray | None, order: Any = None) -> Timeline:
    """Each unit's rows as consecutive steps, in the table's order or in a given one."""
    codes = np.zeros(rows, int) if units is None else units
    order = np.argsort(codes, kind="stable") if order is None else order
    ticks = places_in_runs(np.diff(codes[order]) == 0)
    return _linked(clock, order, ticks.astype(float), codes[order])


def places_in_runs(follows: Annotated[np.ndarray, "rows-1"]) -> Annotated[np.ndarray, "rows"]:
    """Each row's place in its run, given which rows after the first continue the run of their predecessor."""
    places = np.arange(len(follows) + 1)
    return places - np.maximum.accumulate(np.where(np.append(False, follows), 0, places))


def identifying(frame: pd.DataFrame, time: Name) -> Any:
    """The column with the fewest values that tells apart the rows of each time, if one does."""
    codes = {}
    for name, cells in frame.items():
        codes[name] = pd.factorize(cells if cells.dtype.kind in "biuf" else cells.astype(str))[0]
    counts = {name: own.max() + 1 for name, own in codes.items() if name != time}
    for name in sorted(counts, key=counts.__getitem__):
        if counts[name] <= len(frame) / 2 and pd.Index(codes[time] * counts[name] + codes[name]).is_unique:
            return name
    return None


def _linked(clock: Clock, order: np.ndarray, ticks: np.ndarray, units: np.ndarray) -> Timeline:
    intervals = np.diff(ticks)
    is_step = np.abs(intervals - 1) <= STEPS.jitter if clock.regular else intervals <= STEPS.irregular_gap
    return Timeline(clock, order, ticks, units, places_in_runs(is_step & (np.diff(units) == 0)))


def _numbers(times: pd.Series) -> tuple[np.ndarray, bool]:
    """Times as numbers, and whether they are the seconds of dates."""
    if isinstance(times.dtype, pd.PeriodDtype):
        times = times.dt.to_timestamp()
    if getattr(times.dtype, "tz", None) and (times == times.dt.normalize()).all():
        times = times.dt.tz_localize(None)  # local days, of which some have 23 or 25 hours
    if getattr(times.dtype, "ordered", False):
        times = times.cat.codes.where(times.notna()).rename(times.name)
    cells = Cells(times)
    try:
        numbers, dated = cells.numbers(), cells.dated
    except InputError as error:
        dates = pd.to_datetime(times, format="ISO8601", errors="coerce")  # such as 2024-01
        if dates.notna().all():
            return _numbers(dates)
        raise InputError(
            f"{str(error).partition(', which is')[0]}, which is not a time. "
            "Times are numbers, dates such as 2024-01-31, or an ordered pandas Categorical."
        ) from None
    if (missing := np.isnan(numbers)).any():
        raise cells.fault(int(missing.argmax()), "but every row needs a time. Fill it in or drop the row.")
    return numbers, dated


def _days(seconds: np.ndarray) -> np.ndarray:
    return (seconds // DAY).astype(np.int64).astype("datetime64[D]")


def _clock_of(name: Name, numbers: np.ndarray, same_unit: np.ndarray, dated: bool) -> Clock:
    """The clock of times that are sorted within their units."""
    clock = _calendar(name, numbers, np.diff(numbers)[same_unit]) if dated else Clock(name)
    values = clock.on_scale(numbers)
    intervals = np.diff(values)[same_unit]
    # Gaps only lengthen intervals, so the step is among the short ones.
    short = np.quantile(intervals, 0.2, method="lower")
    step = np.median(intervals[(intervals >= short * (1 - 2 * STEPS.jitter)) & (intervals < 1.5 * short)])
    steps = intervals / step
    whole = (np.abs(steps - np.rint(steps).clip(1)) <= STEPS.jitter) | (steps > STEPS.irregular_gap)
    regular = bool(whole.mean() >= STEPS.regular_share)
    step = step if regular else np.median(intervals)
    return clock._replace(origin=float(values.min()), step=float(f"{step:.12g}"), regular=regular)


def _calendar(name: Name, seconds: np.ndarray, intervals: np.ndarray) -> Clock:
    """Months differ in length, and a weekend is no gap in a table that never has one."""
    days = pd.DatetimeIndex(np.unique(_days(seconds)))
    if intervals.min() >= 28 * DAY and (days.day.nunique() == 1 or days.is_month_end.all()):
        return Clock(name, "months", day=31 if days.is_month_end.all() else int(days.day[0]))
    worked = np.isin(range(7), days.day_of_week)
    daily = abs(intervals.min() / DAY - 1) <= STEPS.jitter
    if daily and len(days) >= _DAYS_TO_SHOW_A_WEEK and not worked.all():
        return Clock(name, "workdays", workdays="".join(str(int(day)) for day in worked))
    return Clock(name, "seconds")


def _repeated_time(frame: pd.DataFrame, time: Name, rows: np.ndarray, has_units: bool) -> InputError:
    first, second = sorted(rows + 1)
    fact = f"Rows {first} and {second} have the same time, {frame[time].iloc[first - 1]} in {time!r}"
    if has_units:
        return InputError(f"{fact}, and the same unit. Combine them into one row, or drop one.")
    unit = identifying(frame, time)
    option = "unit=" if unit is None else f"unit={unit!r}"
    return InputError(
        f"{fact}. If they belong to different series, name the column that tells them apart with {option} "
        "(--unit). Otherwise combine them into one row."
    )
