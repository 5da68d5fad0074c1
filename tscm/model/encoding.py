"""Between users' tables and the arrays that mechanisms work on, a block of rows at a time."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np
import pandas as pd

from tscm.model.cells import as_frame, encode_cells
from tscm.model.columns import Column, Name
from tscm.model.errors import InputError

BLOCK = 8192
"""Tables pass through compiled code in blocks of this many rows: one program serves every length."""


def dtype_of(column: Column) -> np.dtype:
    return jax.dtypes.canonicalize_dtype(float if column.kind == "continuous" else int)


def is_encoded(data: Any, columns: Iterable[Column]) -> bool:
    """Whether `data` is a mapping of JAX arrays, as `encode` and `draw` return."""
    return isinstance(data, Mapping) and any(isinstance(data.get(c.name), jax.Array) for c in columns)


def require_columns(columns: Iterable[Column], data: Any) -> None:
    if absent := [column.name for column in columns if column.name not in data]:
        raise InputError(
            f"The table has no column {absent[0]!r}, which the model needs. "
            "To treat a variable as unknown, give it a column of missing values."
        )


def frame_of(data: Any, columns: Sequence[Column]) -> pd.DataFrame:
    """A user's table. A bare array has the model's variables in order."""
    if isinstance(data, np.ndarray | jax.Array) and data.ndim == 2 and data.shape[1] == len(columns):
        return pd.DataFrame(np.asarray(data), columns=_labels(column.name for column in columns))
    return decode(columns, data) if is_encoded(data, columns) else as_frame(data)


def encode_column(column: Column, cells: pd.Series) -> np.ndarray:
    """Encoded cells in float64, with NaN for the missing ones."""
    values = encode_cells(column, cells)
    limit = 2.0**31 if column.kind == "discrete" else 1e38
    if (huge := np.abs(values) >= limit).any():
        row = int(huge.argmax())
        raise InputError(
            f"Column {column.name!r} holds {cells.iloc[row]} in row {row + 1}, too large for the model."
        )
    return values


def encoded_blocks(columns: Sequence[Column], frame: pd.DataFrame) -> Iterator[np.ndarray]:
    """Long stretches of a table as `[columns, rows]`, so that memory does not grow with its length."""
    require_columns(columns, frame)
    length = BLOCK * max(1, 512 // len(columns))
    for start in range(0, max(len(frame), 1), length):
        try:
            yield np.stack([encode_column(c, frame[c.name].iloc[start : start + length]) for c in columns])
        except InputError:
            for column in columns:  # raise it again, with the row's number in the whole table
                encode_column(column, frame[column.name])
            raise


def typed(columns: Sequence[Column], values: np.ndarray) -> list[np.ndarray]:
    """Complete encoded rows in the types that compiled code takes."""
    return [row.astype(dtype_of(column)) for column, row in zip(columns, values, strict=True)]


def by_blocks(
    function: Callable[[int, list[np.ndarray]], Any], arrays: list[np.ndarray], size: int = BLOCK
) -> Any:
    """Join the results of `function(index, block)`. The last block is padded by repeating rows."""
    rows, results = len(arrays[0]), []
    for index, start in enumerate(range(0, max(rows, 1), size)):
        results.append(function(index, [np.resize(array[start : start + size], size) for array in arrays]))
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:rows], *results)


def decode(
    columns: Sequence[Column], arrays: Mapping[Name, Any], exact: Mapping[Name, Any] | None = None
) -> pd.DataFrame:
    """Encoded arrays as a table. `exact` lists values of a column that 32 bits only approximate."""
    present = [column for column in columns if column.name in arrays]
    return table_of(
        {c.name: decode_column(c, arrays[c.name], (exact or {}).get(c.name, ())) for c in present}
    )


def table_of(cells: Mapping[Name, Any]) -> pd.DataFrame:
    return pd.DataFrame(dict(enumerate(cells.values())), copy=False).set_axis(_labels(cells), axis=1)


def decode_column(column: Column, array: Any, exact: Iterable[float] = ()) -> Any:
    encoded = np.atleast_1d(np.asarray(array))
    missing = np.isnan(encoded)
    if column.kind == "categorical":
        if (wrong := (encoded < 0) | (encoded >= len(column.levels)) | (encoded % 1 > 0)).any():
            raise InputError(f"{encoded[wrong][0]} is not the code of a level of {column.name!r}.")
        return pd.Categorical.from_codes(np.where(missing, -1, encoded).astype(int), _labels(column.levels))
    values = encoded.astype(np.float64)
    for value in exact:
        values[encoded == encoded.dtype.type(value)] = value
    if (column.offset, column.unit) != (0, 1):
        values = values * column.unit + column.offset
    return values.astype(np.int64) if column.kind == "discrete" and not missing.any() else values


def _labels(labels: Iterable[Any]) -> pd.Index:
    return pd.Index(list(labels), tupleize_cols=False)
