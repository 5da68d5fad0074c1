"""Between users' tables and the arrays that mechanisms work on."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any

import jax
import numpy as np
import pandas as pd

from tscm._util.errors import InputError, listing
from tscm.data.cells import as_frame, encode_cells
from tscm.data.columns import Column, Name

_PART = 2**21  # cells that are encoded at once


def dtype_of(column: Column) -> np.dtype:
    return jax.dtypes.canonicalize_dtype(float if column.is_continuous else int)


def is_encoded(data: Any, columns: Iterable[Column]) -> bool:
    """Whether `data` is a mapping of JAX arrays, or has codes where only words could be labels."""

    def encoded(column: Column, values: Any) -> bool:
        if isinstance(values, jax.Array):
            return True
        words = all(isinstance(level, str) and not level.strip("-").isdigit() for level in column.levels)
        return column.is_categorical and words and getattr(values, "dtype", None) in (np.int32, np.int64)

    return isinstance(data, Mapping) and any(encoded(column, data.get(column.name)) for column in columns)


def require_columns(columns: Iterable[Column], data: Any) -> None:
    if absent := [column.name for column in columns if column.name not in data]:
        raise InputError(
            f"The table has no column {absent[0]!r}, which the model needs. "
            "To treat a variable as unknown, give it a column of missing values."
        )


def frame_of(data: Any, columns: Sequence[Column]) -> pd.DataFrame:
    """A user's table. A bare array has the model's variables in order."""
    if isinstance(data, np.ndarray | jax.Array) and data.shape[1:] == (len(columns),):
        return pd.DataFrame(np.asarray(data), columns=_labels(column.name for column in columns))
    if is_encoded(data, columns):
        return table_of({c.name: decode_column(c, data[c.name]) for c in columns if c.name in data})
    return as_frame(data)


def table_of(cells: Mapping[Name, Any], index: pd.Index | None = None) -> pd.DataFrame:
    return pd.DataFrame(dict(enumerate(cells.values())), index, copy=False).set_axis(_labels(cells), axis=1)


def encode_column(column: Column, cells: pd.Series) -> Annotated[np.ndarray, "rows"]:
    """Encoded cells in float64, with NaN for the missing ones."""
    values = encode_cells(column, cells)
    if (huge := np.abs(values) >= (2.0**31 if column.is_integer else 1e38)).any():
        row = int(huge.argmax())
        raise InputError(
            f"Column {column.name!r} holds {cells.iloc[row]} in row {row + 1}, which is too large."
        )
    return values


def encode_value(column: Column, value: Any) -> float:
    """One value that a user gives for a variable."""
    value = value.item() if isinstance(value, np.ndarray | jax.Array) and not value.ndim else value
    if column.is_categorical and pd.api.types.is_hashable(value) and value in column.levels:
        return column.levels.index(value)
    try:
        encoded = encode_column(column, pd.Series([value]))[0]
    except InputError:
        encoded = np.nan
    if np.isnan(encoded):
        number = "a whole number" if column.is_integer else "a finite number"
        number = "a date, such as 2024-01-31" if column.is_date else number
        takes = listing(column.levels) or number
        raise InputError(f"{column.name!r} cannot be {value!r:.60}. It takes {takes}.")
    return float(encoded)


def encoded_parts(
    columns: Sequence[Column], frame: pd.DataFrame
) -> Iterator[Annotated[np.ndarray, "columns rows"]]:
    """A table in stretches of rows, so that memory does not grow with its length."""
    require_columns(columns, frame)
    length = max(8192, 1 << (_PART // len(columns)).bit_length() - 1)
    for start in range(0, max(len(frame), 1), length):
        try:
            part = np.stack([encode_column(c, frame[c.name].iloc[start : start + length]) for c in columns])
        except InputError:
            for column in columns:  # raise it again, with the row's number in the whole table
                encode_column(column, frame[column.name])
            raise
        yield part


def typed(columns: Sequence[Column], values: Iterable[np.ndarray]) -> list[np.ndarray]:
    """Complete encoded rows in the types that compiled code takes."""
    return [row.astype(dtype_of(column)) for column, row in zip(columns, values, strict=True)]


def decode_column(column: Column, array: Any, exact: Iterable[float] = ()) -> Any:
    """Encoded values as cells. `exact` lists encoded values that 32 bits may only approximate."""
    encoded = np.atleast_1d(np.asarray(array))
    missing = np.isnan(encoded)
    if column.is_categorical:
        if (wrong := (encoded < 0) | (encoded >= len(column.levels)) | (encoded % 1 > 0)).any():
            raise InputError(f"{encoded[wrong][0]} is not the code of a level of {column.name!r}.")
        codes = np.where(missing, -1, encoded).astype(np.int32)
        return pd.Categorical.from_codes(codes, _labels(column.levels))
    values = encoded.astype(np.float64)
    exact = list(exact)
    for value in exact if column.is_continuous else ():
        values[values == np.float32(value)] = value
    steps = np.where(np.isin(values, exact), 1e-6, column.date_step) if column.is_date else None
    values *= column.unit
    values += column.offset
    if steps is not None:
        return _as_dates(np.rint(values / steps) * steps)
    return values.astype(np.int64) if column.is_integer and not missing.any() else values


def _as_dates(seconds: np.ndarray) -> np.ndarray:
    """Dates in UTC, within the years 1 to 9999."""
    return np.rint(seconds.clip(-62_135_596_800, 253_402_214_400) * 1e6).astype("datetime64[us]")


def _labels(labels: Iterable[Any]) -> pd.Index:
    return pd.Index(list(labels), tupleize_cols=False)
