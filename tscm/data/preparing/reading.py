"""A table's columns with their types, less those that cannot be used."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from tscm._util.errors import InputError, unknown_name
from tscm._util.parallel import side_by_side
from tscm.data import sources
from tscm.data.cells import Cells, as_frame
from tscm.data.columns import Column, Copy, Kind, Name, Source
from tscm.data.experiments import Interventions, split_targets
from tscm.data.notices import Notice, set_aside_notices
from tscm.data.preparing.redundancy import redundant
from tscm.data.preparing.stated import with_stated
from tscm.data.preparing.type_inference import CONSTANT, KEEP, Reading, Unusable, read_column
from tscm.data.table import Table

MAX_COLUMNS = 1_000
_LONG = 100_000  # rows from which threads pay
TYPES = (*get_args(Kind), "ignore")
Types = Mapping[Name, Kind | Literal["ignore"] | Column | str]


def prepare(data: Any, types: Types | None = None, interventions: Interventions = None) -> Table:
    """Type and encode a table, and set aside the columns that cannot be used. `data` is left as it is."""
    if isinstance(data, Table):
        return data
    table = typed_table(data, types, interventions)
    if not table.columns:
        raise InputError(" ".join(["The table has no usable column.", *table.notices[:5]]))
    return table


def typed_table(data: Any, types: Types | None, interventions: Interventions) -> Table:
    """`prepare`, for a table that may have no usable column."""
    frame, targets = split_targets(as_frame(data), interventions)
    names, types = frame.columns.tolist(), _checked_types(types, frame)
    _check_size(frame, types)

    cells = {name: Cells(series) for name, (_, series) in zip(names, frame.items(), strict=True)}
    each = side_by_side if len(frame) > _LONG else map
    outcomes = list(each(lambda name: _attempt(name, cells[name], types.get(name)), names))
    readings = {name: own for name, own in zip(names, outcomes, strict=True) if isinstance(own, Reading)}
    set_aside = {name: own for name, own in zip(names, outcomes, strict=True) if isinstance(own, str)}

    values = np.array([reading.values for reading in readings.values()]).reshape(len(readings), len(frame))
    twins, dependent = redundant([own.column for own in readings.values()], values, {*types, *targets})
    for copy, twin in twins.items():
        set_aside[copy] = f"it is a copy of {twin!r}, up to units or labels; {KEEP}"
    kept = [name for name in readings if name not in twins]
    if twins:
        values = values[[name not in twins for name in readings]]
    constants = [name for name, reason in set_aside.items() if reason == CONSTANT]

    intervened = np.zeros(values.shape, bool)
    for index, name in enumerate(kept):
        intervened[index] = targets.get(name, False)
    notices = (
        *set_aside_notices(set_aside),
        *(Notice("reading", note, [name]) for name in kept for note in readings[name].notes),
        *map(_dependent_notice, dependent),
        *_missing_notice(kept, values),
    )
    return Table(
        columns=_with_sources(readings, twins, cells, constants),
        values=values,
        intervened=intervened,
        set_aside=set_aside,
        notices=notices,
        roots=frozenset(name for name in kept if readings[name].column.is_date),
        dependent=tuple(map(frozenset, dependent)),
        order=tuple(names),
    )


def _with_sources(
    readings: dict[Name, Reading],
    twins: Mapping[Name, Name],
    cells: Mapping[Name, Cells],
    constants: list[Name],
) -> tuple[Column, ...]:
    """The columns that are no copies, each with what it takes to give the table's own columns back."""
    source = {name: Source(i, sources.dtype_text(own.series)) for i, (name, own) in enumerate(cells.items())}
    copies: dict[Name, list[Copy]] = {name: [] for name in readings if name not in twins}
    for name, twin in twins.items():
        own, original = readings[name], readings[twin]
        copies[twin] += sources.copy_of(
            original.column, original.values, own.column, own.values, source[name]
        )
    for first in list(copies)[:1]:  # a constant is a copy of any variable
        for name in constants:
            copies[first] += sources.constant(name, cells[name], source[name])
    return tuple(
        replace(readings[name].column, source=replace(source[name], copies=tuple(own)))
        for name, own in copies.items()
    )


def _attempt(name: Name, cells: Cells, kind: Any) -> Reading | str:
    """A column's reading, or the reason to set it aside."""
    try:
        if isinstance(kind, Column):
            return with_stated(read_column(name, cells, kind.kind), kind, cells)
        return "its type is 'ignore'" if kind == "ignore" else read_column(name, cells, kind)
    except Unusable as reason:
        return str(reason)


def _checked_types(types: Types | None, frame: pd.DataFrame) -> Mapping[Name, Any]:
    if types is None:
        return {}
    if not isinstance(types, Mapping):
        raise InputError(
            f"`types` must map column names to types, as in {{'age': 'discrete'}}, not {types!r}."
        )
    for name, kind in types.items():
        if name not in frame.columns:
            raise unknown_name("A type", name, frame.columns.tolist())
        if not (kind.kind in get_args(Kind) if isinstance(kind, Column) else kind in TYPES):
            raise InputError(f"The type of {name!r} is {kind!r}. Choose from: {', '.join(TYPES)}.")
    return types


def _check_size(frame: pd.DataFrame, types: Types) -> None:
    rows, columns = frame.shape
    if not columns or rows < 2:
        lack = "no columns" if not columns else "only one row" if rows else "no rows"
        raise InputError(f"The table has {lack}, which is too few to learn from.")
    columns -= sum(kind == "ignore" for kind in types.values())
    if columns > MAX_COLUMNS:
        raise InputError(
            f"The table has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. Select fewer."
        )


def _dependent_notice(group: list[Name]) -> Notice:
    names = ", ".join(map(repr, group))
    text = (
        f"Columns {names} follow exactly from one another, so the data cannot tell the directions among them."
    )
    return Notice("dependent", text, group)


def _missing_notice(names: list[Name], values: np.ndarray) -> list[Notice]:
    counts = np.count_nonzero(np.isnan(values), axis=1)
    if not counts.any():
        return []
    worst = [f"{counts[i]:,} in {names[i]!r}" for i in np.argsort(-counts, kind="stable") if counts[i]]
    listed = ", ".join(worst if len(worst) <= 5 else [*worst[:5], "..."])
    cells = "1 cell is" if counts.sum() == 1 else f"{counts.sum():,} cells are"
    incomplete = [name for name, count in zip(names, counts, strict=True) if count]
    return [Notice("missing", f"{cells} missing ({listed}). The rows are kept.", incomplete)]
