"""What a fitted model remembers of its table beyond the variables, so that samples can look like it."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tscm.data.cells import Cells
from tscm.data.columns import Column, Copy, Name, Source
from tscm.data.precision import decimal, on_grid, step_of


def copy_of(
    original: Column, encoded: np.ndarray, copy: Column, cells: np.ndarray, source: Source
) -> list[Copy]:
    """How to rebuild a column from another, given their encoded values, if a model file can hold that."""
    blank = Copy(copy.name, source.position, source.dtype, is_date=copy.is_date)
    both = ~np.isnan(encoded) & ~np.isnan(cells)
    encoded, cells = encoded[both], copy.in_units(cells[both])
    if original.is_categorical or copy.is_categorical:
        keys, first = np.unique(encoded, return_index=True)
        labels = [copy.levels[int(cell)] if copy.levels else float(cell) for cell in cells[first]]
        listed = replace(blank, keys=tuple(keys.tolist()), cells=tuple(labels))
        return [listed] if all(map(_is_plain, [copy.name, *labels])) else []
    centred = encoded - encoded.mean()
    slope = float(centred @ (cells - cells.mean()) / (centred @ centred))
    step = step_of(Column(copy.name, copy.kind), cells)
    for digits in (2, 4, 6, 17):  # the simplest line that gives every cell, such as 1.8 * celsius + 32
        short = float(f"{slope:.{digits}g}")
        intercept = float(f"{np.mean(cells - short * encoded):.{digits}g}")
        if np.abs(short * encoded + intercept - cells).max() <= 0.501 * step:
            break
    line = replace(blank, slope=short, intercept=intercept, step=step)
    return [line] if _is_plain(copy.name) else []


def constant(name: Name, cells: Cells, source: Source) -> list[Copy]:
    """A constant column, as a copy of any other."""
    is_time = cells.series.dtype.kind in "mM"
    cell = float(np.nanmax(cells.numbers())) if is_time else cells.merged.levels[0]
    copy = Copy(name, source.position, source.dtype, (0.0,), (cell,), is_date=is_time and cells.dated)
    return [copy] if _is_plain(name) and _is_plain(cell) else []


def _is_plain(label: Hashable) -> bool:
    return isinstance(label, str | int | float)


def _rebuilt(copy: Copy, encoded: np.ndarray) -> pd.Series:
    if copy.keys:
        middles = (np.array(copy.keys[1:]) + np.array(copy.keys[:-1])) / 2
        cells = pd.Series(copy.cells).take(np.searchsorted(middles, encoded)).reset_index(drop=True)
    else:
        numbers = copy.slope * encoded + copy.intercept
        cells = pd.Series(decimal(np.rint(numbers / copy.step) * copy.step) if copy.step else numbers)
    return pd.to_datetime((cells * 1e6).round(), unit="us") if copy.is_date else cells


def dtype_text(series: pd.Series) -> str:
    """A name from which pandas builds the dtype again."""
    dtype = series.dtype
    if isinstance(dtype, pd.ArrowDtype) and str(dtype) == "string[pyarrow]":
        return "str"
    return str(dtype)


def as_dtype(cells: pd.Series, dtype: str) -> pd.Series:
    """Cells in a table's own dtype, if that holds them unchanged. Numbers that were text stay numbers."""
    try:
        target = pd.api.types.pandas_dtype(dtype)
        if isinstance(target, pd.CategoricalDtype):
            return cells.astype("category")
        if target.kind in "mM":
            return as_times(cells, pd.Series([], dtype=target))
        if isinstance(cells.dtype, pd.CategoricalDtype):
            cells = _labels(cells)
        if target.kind in "OU" and cells.dtype.kind != "O":
            return cells
        if target.kind in "iub" and isinstance(target, np.dtype) and cells.isna().any():
            return cells
        typed = cells.astype(target)
    except (TypeError, ValueError, OverflowError, NotImplementedError):
        return cells
    is_unchanged = target.kind not in "iub" or bool((typed == cells).where(cells.notna(), True).all())
    return typed if is_unchanged else cells


def _labels(cells: pd.Series) -> pd.Series:
    labels = cells.cat.categories.array.take(cells.cat.codes.to_numpy(), allow_fill=True)
    return pd.Series(labels, cells.index)


def as_times(values: pd.Series, like: pd.Series) -> pd.Series:
    """Decoded dates, or numbers of seconds, as the dates or durations of the column `like`."""
    if like.dtype.kind == "m":
        return pd.to_timedelta(values, unit="s").dt.round(like.dt.unit).astype(like.dtype)
    times = pd.to_datetime(values, unit=None if values.dtype.kind == "M" else "s", utc=True)
    if str(like.dtype).startswith(("date32", "date64")):  # Arrow's days
        return times.dt.round("D").dt.date.astype(like.dtype)
    return times.dt.round(like.dt.unit).dt.tz_convert(like.dt.tz).astype(like.dtype)


def drawn_holes(
    columns: Iterable[Column], values: Mapping[Name, np.ndarray], seed: Iterable[int]
) -> dict[Name, np.ndarray]:
    """For each variable that had holes in its table, which of these rows lack it."""
    holes: dict[Name, np.ndarray] = {}
    sources = {column.name: column.source for column in columns if column.source and column.source.holes}
    for name, source in sorted(sources.items(), key=lambda item: item[1].turn):
        chances = np.zeros(len(values[name]))
        for rule in source.holes:
            applies = np.ones(len(chances), bool)
            for other, low, high in rule.conditions:
                if other not in (holes if low is None else values):  # it has been left out of the model
                    applies[:] = False
                elif low is None:
                    applies &= holes[other] == high
                else:
                    applies &= (low < values[other]) & (values[other] <= high)
            chances[applies] = rule.chance
        holes[name] = np.random.default_rng([*seed, source.position]).random(len(chances)) < chances
    return holes


def as_in_the_table(
    cells: Mapping[Column, Any], encoded: Mapping[Name, np.ndarray], holes: Mapping[Name, np.ndarray]
) -> dict[Name, Any]:
    """Variables' cells with their copies, their holes, and the table's dtypes and order of columns."""
    placed: dict[Name, tuple[float, Any]] = {column.name: (np.inf, own) for column, own in cells.items()}
    for column, own in cells.items():
        if (source := column.source) is None:
            continue
        lacks = holes.get(column.name)
        series = pd.Series(own, copy=False)
        placed[column.name] = (
            source.position,
            as_dtype(series if lacks is None else series.mask(lacks), source.dtype),
        )
        for copy in (copy for copy in source.copies if copy.name not in placed):
            values = encoded[column.name].astype(float)
            series = _rebuilt(copy, on_grid(values, column.step) if column.step else values)
            if lacks is not None and len(copy.keys) != 1:
                series = series.mask(lacks)
            placed[copy.name] = copy.position, as_dtype(series, copy.dtype)
    return {name: placed[name][1] for name in sorted(placed, key=lambda name: placed[name][0])}
