"""What a user says of a table's rows: their times, their units and their weights."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pandas.api.types import is_hashable

from tscm._util.errors import InputError, require_name, whole_number
from tscm.data.cells import Cells, as_frame
from tscm.data.columns import Name
from tscm.data.experiments import Interventions, split_targets
from tscm.data.notices import Notice
from tscm.data.preparing import Types, prepare
from tscm.data.series.clock import Clock, Timeline, in_row_order, timeline
from tscm.data.series.names import unused
from tscm.data.table import Table
from tscm.inference.rows.weights import are_frequencies, units_of, weights_of

MOST_COPIED_CELLS = 20_000_000  # beyond this, frequencies are scaled down before the rows are repeated
MOST_LAGS = 1000


@dataclass(frozen=True)
class Declaration:
    """The options of `discover`, `fit` and `stability` that describe the rows."""

    time: Name = None
    lags: int | None = None
    unit: Any = None
    weights: Any = None
    frequencies: bool | None = None

    def __post_init__(self) -> None:
        if self.lags is not None:
            whole_number(self.lags, "lags", 0, MOST_LAGS)
        if not is_hashable(self.time):
            raise InputError(f"`time` must be the name of one column, not {self.time!r:.60}.")
        if self.frequencies is not None and self.weights is None:
            raise InputError("`frequencies` says how to read `weights`, so give those too.")
        if len(set(self.named.values())) < len(self.named):
            raise InputError("`time`, `unit` and `weights` must name different columns.")

    @property
    def named(self) -> dict[str, Name]:
        """The columns that describe the rows, and so are no variables, by their option."""
        given = {"time": self.time, "unit": self.unit, "weights": self.weights}
        return {option: name for option, name in given.items() if name is not None and is_hashable(name)}

    @property
    def is_series(self) -> bool:
        return self.time is not None or bool(self.lags)


@dataclass(frozen=True, eq=False)
class Rows:
    """A typed table with its weights and units, and the timeline of a declared series."""

    table: Table
    line: Timeline | None
    unused: Mapping[Name, pd.Series]  # the cells of the columns that are set aside


def read_rows(data: Any, types: Types | None, interventions: Interventions, declared: Declaration) -> Rows:
    """`prepare`, for a table in which some columns describe the rows."""
    if isinstance(data, Table):
        if declared.time is not None or declared.unit is not None or declared.weights is not None:
            raise InputError("`time`, `unit` and `weights` need the table itself, and not a typed one.")
        return Rows(data, _timeline(data, pd.DataFrame(), declared), {})

    frame, targets = split_targets(_with_index(as_frame(data), declared), interventions)
    for option, name in declared.named.items():
        require_name(f"`{option}`", name, frame.columns.tolist())
    units, weights = units_of(declared.unit, frame), weights_of(declared.weights, frame, declared.frequencies)
    described = list(declared.named.values())
    if isinstance(types, Mapping):
        types = {name: kind for name, kind in types.items() if name not in described}

    notices = []
    if weights is not None:
        if _count_copies(weights, frame.drop(columns=described), declared):
            rows, weights = _repeated(weights, frame.shape[1]), None
            notices.append(Notice("rows", f"The weights are read as frequencies: {len(rows):,} rows."))
        else:  # in a series, a row with no weight is still the past of the next
            rows = np.arange(len(frame)) if declared.is_series else np.flatnonzero(weights)
            weights = weights[rows] / weights[rows].mean()
            worth = f"{weights.sum() ** 2 / (weights @ weights):,.0f} equally weighted rows"
            notices.append(Notice("rows", f"The weights are read as sampling weights, worth {worth}."))
        frame, targets = frame.iloc[rows], {name: mask[rows] for name, mask in targets.items()}
        units = None if units is None else pd.factorize(units[rows])[0]

    table = prepare(frame.drop(columns=described) if described else frame, types, targets or None)
    table = replace(table, units=units, weights=weights, notices=(*table.notices, *notices))
    return Rows(table, _timeline(table, frame, declared), {name: frame[name] for name in table.set_aside})


def _with_index(frame: pd.DataFrame, declared: Declaration) -> pd.DataFrame:
    """The frame in which any level of the index that an option names is a column."""
    levels = [name for name in declared.named.values() if name in frame.index.names and name not in frame]
    return frame.reset_index(levels).set_axis(frame.index) if levels else frame


def _count_copies(weights: np.ndarray, variables: pd.DataFrame, declared: Declaration) -> bool:
    """Whether the weights are frequencies, by the same rule as in `estimate`."""
    if declared.is_series and declared.frequencies:
        raise InputError("A series has one row for each unit and time, so its weights cannot be frequencies.")
    if declared.is_series or declared.frequencies is not None:
        return bool(declared.frequencies)
    return are_frequencies(weights, np.array([Cells(cells).labels.codes for _, cells in variables.items()]))


def _repeated(frequencies: np.ndarray, columns: int) -> Annotated[np.ndarray, "copies"]:
    """Each row's position, once for each copy. Rounding the running total keeps a huge table's shares."""
    scale = min(1.0, max(MOST_COPIED_CELLS / columns, len(frequencies)) / frequencies.sum())
    copies = np.diff(np.rint(np.cumsum(frequencies) * scale), prepend=0)
    return np.repeat(np.arange(len(frequencies)), copies.astype(int))


def _timeline(table: Table, frame: pd.DataFrame, declared: Declaration) -> Timeline | None:
    if declared.time is not None:
        return timeline(frame, declared.time, table.units)
    if declared.lags:
        return in_row_order(Clock(unused("step", table.all_names)), table.rows, table.units)
    return None
