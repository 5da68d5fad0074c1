"""A user's series as the rows that one step reads, and as the history that new paths continue."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np
import pandas as pd

from tscm._util.errors import InputError
from tscm.data.columns import Column, Name
from tscm.data.encoding import Encoded, encode_column, require_columns, table_of
from tscm.data.series.clock import Timeline, in_row_order, timeline
from tscm.model.network import Network
from tscm.model.series.inputs import Inputs


class History(NamedTuple):
    """What some paths continue from."""

    past: Encoded  # `[paths, lags]`
    next_tick: Annotated[np.ndarray, "paths"]
    units: pd.Series | None

    def repeated(self, count: int) -> "History":
        """`count` paths for each of these."""
        past = Encoded({name: own.repeat(count, axis=0) for name, own in self.past.items()})
        units = None if self.units is None else self.units.repeat(count)
        return History(past, self.next_tick.repeat(count), units)


def timeline_of(frame: pd.DataFrame, inputs: Inputs) -> Timeline:
    """A table that lacks the column of times is taken to be in order, and one that lacks units to be one."""
    units = None
    if inputs.unit is not None and inputs.unit in frame:
        units = pd.factorize(frame[inputs.unit])[0]
        if (units < 0).any():
            raise InputError(f"The unit of row {units.argmin() + 1} is missing. Fill it in or drop the row.")
    if inputs.clock.name in frame:
        return timeline(frame, inputs.clock.name, units, inputs.clock)
    return in_row_order(inputs.clock, len(frame), units)


def windows(
    frame: pd.DataFrame, columns: Sequence[Column], inputs: Inputs
) -> tuple[pd.DataFrame, Annotated[np.ndarray, "windows"]]:
    """Each row whose past is known, beside that past and the clock's readings, and its position."""
    require_columns(columns, frame)
    line = timeline_of(frame, inputs)
    places = np.flatnonzero(line.depth >= inputs.longest)
    by_name = {column.name: column for column in columns}
    for name, lag in inputs.lags.values():
        known = ~np.isnan(encode_column(by_name[name], frame[name]))
        places = places[known[line.order[places - lag]]]
    places = places[np.argsort(line.order[places])]

    def cells(name: Name, lag: int) -> pd.api.extensions.ExtensionArray:
        return frame[name].array.take(line.order[places - lag])

    table = {column.name: cells(column.name, 0) for column in columns}
    table |= {label: cells(name, lag) for label, (name, lag) in inputs.lags.items()}
    rows = line.order[places]
    return table_of(table | inputs.readings(line.ticks[places]), frame.index[rows]), rows


def beginnings(step: Network, count: int) -> History:
    """Where `count` paths begin that have no history. They take the model's starts in turn."""
    inputs, past = Inputs.of(step), Encoded()
    for label, (name, lag) in sorted(inputs.lags.items(), key=lambda item: item[1][1]):
        starts = np.resize(step[label].starts, count).astype(float)[:, None]
        own = past.setdefault(name, starts.repeat(inputs.longest, axis=1))
        own[:, : inputs.longest - lag + 1] = starts  # also in the earlier steps, unless a longer lag follows
    return History(past, np.resize(step[inputs.clock.name].starts, count), None)


def history_of(frame: pd.DataFrame, columns: Sequence[Column], inputs: Inputs) -> History:
    """The last steps of each unit."""
    read = [column for column in columns if any(name == column.name for name, _ in inputs.lags.values())]
    require_columns(read, frame)
    if not len(frame):
        raise InputError("The history has no rows.")
    line = timeline_of(frame, inputs)
    ends = np.flatnonzero(np.append(np.diff(line.units) != 0, True))
    if (short := line.depth[ends] + 1 < inputs.longest).any():
        raise InputError(
            f"The history must end with {inputs.longest} steps in a row, and the series that ends in row "
            f"{line.order[ends[short.argmax()]] + 1} does not."
        )
    rows, past = line.order[ends[:, None] + np.arange(1 - inputs.longest, 1)], Encoded()
    for column in read:
        own = encode_column(column, frame[column.name])[rows]
        reach = max(lag for name, lag in inputs.lags.values() if name == column.name)
        if np.isnan(own[:, -reach:]).any():
            raise InputError(f"The history lacks {column.name!r} in its last {reach} steps. Fill them in.")
        past[column.name] = np.nan_to_num(own)
    has_units = inputs.unit is not None and inputs.unit in frame
    return History(
        past, line.ticks[ends] + 1, frame[inputs.unit].iloc[line.order[ends]] if has_units else None
    )
