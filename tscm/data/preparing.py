"""From a user's table to a typed one. Every function and command that learns from data starts here."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from tscm._util.errors import InputError, unknown_name
from tscm._util.parallel import side_by_side
from tscm.data import redundancy, sources
from tscm.data.cells import Cells, as_frame
from tscm.data.columns import Column, Copy, Kind, Name, Source
from tscm.data.experiments import Interventions, split_targets
from tscm.data.notices import Notice
from tscm.data.table import Table
from tscm.data.type_inference import CONSTANT, KEEP, Reading, Unusable, read_column, with_stated

MAX_COLUMNS = 1_000
_LONG = 100_000  # rows from which threads pay
TYPES = (*get_args(Kind), "ignore")
Types = Mapping[Name, Kind | Literal["ignore"] | Column | str]


def prepare(data: Any, types: Types | None = None, interventions: Interventions = None) -> Table:
    """Type and encode a table, and set aside the columns that cannot be used. `data` is left as it is."""
    if isinstance(data, Table):
        return data
    table, _ = _read(data, types, interventions)
    if not table.columns:
        raise InputError(" ".join(["The table has no usable column.", *table.notices[:5]]))
    return table


def inspect(table: Any, types: Types | None = None, *, interventions: Interventions = None) -> pd.DataFrame:
    """How each column of a table is read.

    Args:
        table: Any table.
        types: The types that override those read from the cells, as in `discover`.
        interventions: Which cells an experiment set, as in `discover`.

    Returns:
        One row a column: its `type` ("set aside" if it is not used), its numbers of `missing` cells and
        `distinct` values, its levels or range as `values`, and a `note` on the choices that were made.

    Examples:
        >>> tscm.inspect({"smoker": ["no", "yes", "no"], "weight": [61.5, 80.2, 72.9]})["type"].to_dict()
        {'smoker': 'categorical', 'weight': 'continuous'}
    """
    frame = as_frame(table)
    typed, notes = _read(frame, types, interventions)
    columns = {column.name: column for column in typed.columns}
    rows = []
    for name in typed.all_names:
        column, note = columns.get(name), typed.set_aside.get(name) or " ".join(notes.get(name, ()))
        summary = _summary(Cells(frame[name]), numeric=bool(column and column.is_numeric))
        rows.append((column.kind if column else "set aside", *summary, note))
    index = pd.Index(typed.all_names, name="column", tupleize_cols=False)
    return pd.DataFrame(rows, index, ["type", "missing", "distinct", "values", "note"])


def _summary(cells: Cells, numeric: bool) -> tuple[int, int, str]:
    """The numbers of missing cells and of distinct values, and the range or the first levels."""
    if numeric:
        numbers = pd.Series(cells.numbers())
        ends = cells.series.iloc[[numbers.argmin(), numbers.argmax()]]
        shown = [f"{end:.12g}" if isinstance(end, float) else str(end) for end in ends]
        return numbers.isna().sum(), numbers.nunique(), " to ".join(shown)
    levels = cells.merged.levels
    shown = [f"{level!s:.16}" for level in levels[:3]]
    if len(levels) > 3:
        shown.append("...")
    return int((cells.labels.codes < 0).sum()), len(levels), ", ".join(shown)


def _read(
    data: Any, types: Types | None, interventions: Interventions
) -> tuple[Table, dict[Name, tuple[str, ...]]]:
    frame, targets = split_targets(as_frame(data), interventions)
    names, kinds = frame.columns.tolist(), _checked_types(types, frame)
    _check_size(frame, kinds)

    cells = {name: Cells(series) for name, (_, series) in zip(names, frame.items(), strict=True)}

    def attempt(name: Name) -> Reading | str:
        return _attempt(name, cells[name], kinds.get(name))

    each = side_by_side if len(frame) > _LONG else map
    outcomes = dict(zip(names, each(attempt, names), strict=True))
    readings = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, Reading)}
    set_aside = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, str)}

    values = np.array([reading.values for reading in readings.values()]).reshape(len(readings), len(frame))
    twins, dependent = _redundant(list(readings.values()), values, {*kinds, *targets})
    if twins:
        values = values[[name not in twins for name in readings]]
        set_aside |= {
            copy: f"it is a copy of {twin!r}, up to units or labels; {KEEP}" for copy, twin in twins.items()
        }
    readings = _with_sources(
        readings, twins, cells, [name for name in names if set_aside.get(name) == CONSTANT]
    )

    intervened = np.zeros(values.shape, bool)
    for index, name in enumerate(readings):
        intervened[index] = targets.get(name, False)
    notes = {name: reading.notes for name, reading in readings.items()}
    notices = [
        *(
            Notice("set aside", f"Column {name!r} is set aside: {reason}.", [name])
            for name, reason in set_aside.items()
        ),
        *(Notice("reading", note, [name]) for name in notes for note in notes[name]),
        *map(_dependent_notice, dependent),
        *_missing_notice(list(readings), values),
    ]
    table = Table(
        columns=tuple(reading.column for reading in readings.values()),
        values=values,
        intervened=intervened,
        set_aside=set_aside,
        notices=tuple(notices),
        roots=frozenset(name for name, reading in readings.items() if reading.column.is_date),
        dependent=tuple(map(frozenset, dependent)),
        order=tuple(names),
    )
    return table, notes


def _with_sources(
    readings: dict[Name, Reading],
    twins: Mapping[Name, Name],
    cells: Mapping[Name, Cells],
    constants: list[Name],
) -> dict[Name, Reading]:
    """The readings that are no copies, each with what it takes to give the table's own columns back."""
    position = {name: index for index, name in enumerate(cells)}
    copies: dict[Name, list[Copy]] = {name: [] for name in readings if name not in twins}
    for name, twin in twins.items():
        own, original, dtype = readings[name], readings[twin], sources.dtype_text(cells[name].series)
        copies[twin] += sources.copy_of(
            original.column, original.values, own.column, own.values, position[name], dtype
        )
    for name in constants if copies else ():
        next(iter(copies.values())).extend(sources.constant(name, cells[name], position[name]))

    def placed(name: Name) -> Reading:
        source = Source(position[name], sources.dtype_text(cells[name].series), tuple(copies[name]))
        return replace(readings[name], column=replace(readings[name].column, source=source))

    return {name: placed(name) for name in copies}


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


def _redundant(
    readings: list[Reading], values: np.ndarray, wanted: set[Name]
) -> tuple[dict[Name, Name], list[list[Name]]]:
    """The copies to set aside, each with its twin, and the dependent groups among the other columns."""
    columns = [reading.column for reading in readings]
    names = [column.name for column in columns]

    def preference(index: int) -> tuple[bool, int, bool, int]:
        """Of two copies, keep the one that the user named, then the fuller, the number and the first."""
        return names[index] not in wanted, np.isnan(values[index]).sum(), columns[index].is_categorical, index

    pairs = redundancy.copies(columns, values)
    rank = {index: preference(index) for index in {index for pair in pairs for index in pair}}
    original: dict[int, int] = {}
    ordered = [sorted(pair, key=rank.__getitem__) for pair in pairs]
    for best, copy in sorted(ordered, key=lambda pair: rank[pair[0]]):
        original.setdefault(copy, original.get(best, best))

    duplicates: dict[Name, Name] = {}
    kept: dict[int, list[int]] = {}
    for copy, best in sorted(original.items()):
        if names[copy] in wanted:
            kept.setdefault(best, [best]).append(copy)
        else:
            duplicates[names[copy]] = names[best]
    distinct = [index for index in range(len(columns)) if index not in original]
    groups = [*kept.values(), *redundancy.sums(columns, values, distinct)]
    return duplicates, [[names[index] for index in group] for group in groups]


def _dependent_notice(group: list[Name]) -> Notice:
    names = ", ".join(map(repr, group))
    text = (
        f"Columns {names} follow exactly from one another, so the data cannot tell the directions among them."
    )
    return Notice("dependent", text, group)


def _missing_notice(names: list[Name], values: np.ndarray) -> list[Notice]:
    counts = np.array([np.count_nonzero(np.isnan(column)) for column in values])
    if not counts.any():
        return []
    worst = [f"{counts[i]:,} in {names[i]!r}" for i in np.argsort(-counts, kind="stable") if counts[i]]
    listed = ", ".join(worst if len(worst) <= 5 else [*worst[:5], "..."])
    cells = "1 cell is" if counts.sum() == 1 else f"{counts.sum():,} cells are"
    incomplete = [name for name, count in zip(names, counts, strict=True) if count]
    return [Notice("missing", f"{cells} missing ({listed}). The rows are kept.", incomplete)]
