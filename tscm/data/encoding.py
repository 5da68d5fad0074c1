"""Between users' tables and the arrays that mechanisms work on."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any

import jax
import numpy as np
import pandas as pd

from tscm._util.errors import InputError, listing
from tscm.data.cells import as_frame, encode_cells, spelled_numbers
from tscm.data.columns import Column, Name
from tscm.data.precision import decimal, on_grid

_PART = 2**21  # cells that are encoded at once


def dtype_of(column: Column) -> np.dtype:
    return jax.dtypes.canonicalize_dtype(float if column.is_continuous else int)


@jax.tree_util.register_pytree_with_keys_class
class Encoded(dict[Name, Any]):
    """A dict of arrays that are known to be encoded, also inside `jit`. `encode` and `draw` return one.

    Args:
        arrays: Codes for a category, and `(value - offset) / unit` for a number.
        incomplete: The variables whose arrays may hold NaN for a missing cell.

    Examples:
        >>> model = tscm.TSCM({"grade": tscm.Categorical([1, 2], [0.5, 0.5])})
        >>> model.decode(tscm.Encoded({"grade": [0, 1]}))["grade"].tolist()
        [1, 2]
    """

    def __init__(self, arrays: Any = (), incomplete: Iterable[Name] = ()) -> None:
        super().__init__(arrays)
        self.incomplete = frozenset([*incomplete, *getattr(arrays, "incomplete", ())])

    def __or__(self, other: Any) -> "Encoded":  # type: ignore[override]
        return Encoded({**self, **other}, self.incomplete | getattr(other, "incomplete", frozenset()))

    def copy(self) -> "Encoded":
        return Encoded(self)

    def tree_flatten(self) -> tuple[list[Any], tuple[Any, ...]]:
        return list(self.values()), (tuple(self), self.incomplete)

    def tree_flatten_with_keys(self) -> tuple[list[Any], tuple[Any, ...]]:
        return [(jax.tree_util.DictKey(name), array) for name, array in self.items()], self.tree_flatten()[1]

    @classmethod
    def tree_unflatten(cls, structure: tuple[Any, ...], arrays: Iterable[Any]) -> "Encoded":
        names, incomplete = structure
        return cls(zip(names, arrays, strict=True), incomplete)


def is_encoded(data: Any, columns: Iterable[Column]) -> bool:
    """Whether `data` is a mapping with a JAX array, or has codes where only words could be labels."""

    def encoded(column: Column, values: Any) -> bool:
        if isinstance(values, jax.Array):
            return True
        has_integers = getattr(values, "dtype", None) in (np.int32, np.int64)
        return column.is_categorical and has_integers and bool(np.isnan(spelled_numbers(column.levels)).all())

    if isinstance(data, Encoded):
        return True
    return isinstance(data, Mapping) and any(encoded(column, data.get(column.name)) for column in columns)


def as_encoded(data: Any, columns: Sequence[Column]) -> Encoded:
    """The model's variables in a table or a mapping of arrays. New arrays stay in NumPy."""
    if isinstance(data, Encoded):
        return Encoded({c.name: data[c.name] for c in columns if c.name in data}, data.incomplete)
    has_arrays = is_encoded(data, columns)
    data = data if has_arrays else frame_of(data, columns)
    arrays, incomplete = {}, []
    for column in (column for column in columns if column.name in data):
        values = data[column.name]
        if has_arrays and (isinstance(values, jax.Array) or np.asarray(values).dtype.kind in "biuf"):
            _require_one_reading(column)
            arrays[column.name] = values if isinstance(values, jax.Array) else np.asarray(values)
            continue
        values = encode_column(column, pd.Series(values))
        if has_holes := np.isnan(values).any():
            incomplete.append(column.name)
        arrays[column.name] = values.astype(float if has_holes else dtype_of(column))
    return Encoded(arrays, incomplete)


def _require_one_reading(column: Column) -> None:
    """Under `jit` a user's values become JAX arrays too, so the two readings must not differ."""
    numbers = spelled_numbers(column.levels)
    if column.is_rescaled or (~np.isnan(numbers) & (numbers != np.arange(len(numbers)))).any():
        readings = "labels or their codes" if column.is_categorical else "in its own units or rescaled"
        raise InputError(
            f"The array for {column.name!r} could be {readings}. Pass `model.encode(table)`, "
            "made outside `jit`, or wrap arrays that are already encoded in `tscm.Encoded`."
        )


def require_columns(columns: Iterable[Column], data: Any) -> None:
    if absent := [column.name for column in columns if column.name not in data]:
        raise InputError(
            f"The table has no column {absent[0]!r}, which the model needs. "
            "To treat a variable as unknown, declare it latent or give it a column of missing values."
        )


def frame_of(data: Any, columns: Sequence[Column], unknown: Collection[Name] = ()) -> pd.DataFrame:
    """A user's table, with an empty column for each of the `unknown` variables that it lacks.

    A bare array has the model's variables in order, with or without the `unknown` ones.
    """
    is_array = isinstance(data, np.ndarray | jax.Array)
    names = [column.name for column in columns]
    if is_array and data.shape[1:] != (len(names),):
        names = [name for name in names if name not in unknown]
    if is_array and data.shape[1:] == (len(names),):
        frame = pd.DataFrame(np.asarray(data), columns=_labels(names))
    elif is_encoded(data, columns):
        arrays = as_encoded(data, columns)
        frame = table_of({c.name: decode_column(c, arrays[c.name]) for c in columns if c.name in arrays})
    else:
        frame = as_frame(data)
    absent = [name for name in unknown if name not in frame]
    return frame.reindex(columns=_labels([*frame.columns, *absent])) if absent else frame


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
    power_of_two = 2 ** ((_PART // len(columns)).bit_length() - 1)
    length = max(8192, power_of_two)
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
        if (wrong := (encoded < 0) | (encoded >= len(column.levels)) | (encoded > np.floor(encoded))).any():
            raise InputError(f"{encoded[wrong][0]} is not the code of a level of {column.name!r}.")
        codes = np.where(missing, -1, encoded).astype(np.int32)
        return pd.Categorical.from_codes(codes, _labels(column.levels), ordered=column.ordered)
    values = encoded.astype(np.float64)
    exact = list(exact)
    if column.is_continuous and column.step:
        values = on_grid(values, column.step)
    if exact and column.is_continuous:
        by_rounded = pd.Series(dict(zip(np.array(exact, np.float32), exact, strict=True)))
        places = by_rounded.index.get_indexer(encoded.astype(np.float32))
        values = np.where(places < 0, values, by_rounded.to_numpy()[places])
    steps = np.where(np.isin(values, exact), 1e-6, column.date_step) if column.is_date else None
    values *= column.unit
    values += column.offset
    if column.is_continuous and column.is_rescaled and column.step and not column.is_date:
        values = decimal(values)
    if steps is not None:
        return _as_dates(np.rint(values / steps) * steps)
    return values.astype(np.int64) if column.is_integer and not missing.any() else values


def _as_dates(seconds: np.ndarray) -> np.ndarray:
    """Dates in UTC, within the years 1 to 9999."""
    return np.rint(seconds.clip(-62_135_596_800, 253_402_214_400) * 1e6).astype("datetime64[us]")


def _labels(labels: Iterable[Any]) -> pd.Index:
    return pd.Index(list(labels), tupleize_cols=False)
