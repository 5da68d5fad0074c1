"""Users' cells as numbers and labels: the one reading that discovery, fitting and scoring share."""

import datetime
import numbers
import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import Annotated, Any

import numpy as np
import pandas as pd

from tscm._util.errors import InputError, listing
from tscm.data.columns import Column
from tscm.data.spelling import variants

MISSING = frozenset(
    ["", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", r"\N"]
)  # "None" is a common level, so it is not here
BOOLEANS = {"true": True, "false": False}
_ISO_DATE = re.compile(r"\d{4}([-/])\d\d?\1\d\d?([T ]\d\d?:\d\d.*)?")
_LOCAL_DATE = re.compile(r"(\d\d?[-/. ]\w{1,9}|\w{3,9} \d\d?,)[-/. ]\d{2,4}( \d\d?:.*)?")
_LOCAL_FORMATS = [
    day + year + time
    for day in (
        "%d/%m/",
        "%m/%d/",
        "%d-%m-",
        "%m-%d-",
        "%d.%m.",
        "%d-%b-",
        "%d %b ",
        "%d %B ",
        "%b %d, ",
        "%B %d, ",
    )
    for year in ("%Y", "%y")
    for time in ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
] + ["%y-%m-%d", "%y/%m/%d"]
_SECOND = pd.Timedelta(seconds=1)


def as_frame(data: Any) -> pd.DataFrame:
    """A pandas, Polars or Arrow table, a 2-D array or a mapping of columns, as a DataFrame."""
    if isinstance(data, str | PathLike):
        raise InputError(f"Expected a table, not the path {str(data)!r}. Read it with tscm.read_table first.")
    try:
        if hasattr(data, "to_pandas"):
            data = data.to_pandas()
        elif isinstance(data, Mapping):
            data = {name: np.asarray(v) if hasattr(v, "devices") else v for name, v in data.items()}
        elif hasattr(data, "devices"):  # a JAX array
            data = np.asarray(data)
        frame = data if isinstance(data, pd.DataFrame) else pd.DataFrame(data)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"Cannot use this {type(data).__name__} as a table ({error}). "
            "Pass a DataFrame, a 2-D array or a mapping from names to columns of one length."
        ) from error
    if not frame.columns.is_unique:
        name = frame.columns[frame.columns.duplicated()].tolist()[0]
        raise InputError(f"Two columns are named {name!r}. Rename one of them.")
    return frame


class Cells:
    """One column of a user's table, read as labels or as numbers."""

    def __init__(self, series: pd.Series) -> None:
        self.series = series
        self.stored_as_numbers = series.dtype.kind in "iufmM"

    def fault(self, row: int, problem: str) -> InputError:
        """An error that names the column, the row and the cell."""
        return InputError(f"{self.place(row)}, {problem}")

    def place(self, row: int) -> str:
        cell = self.series.iloc[row : row + 1].tolist()[0]
        index = self.series.index[row : row + 1].tolist()[0]
        return f"Column {_plain(self.series.name)!r} holds {cell!r:.60} in row {row + 1} (index {index!r})"

    @cached_property
    def labels(self) -> "Labels":
        """The distinct labels, in an order that does not depend on that of the rows."""
        declared = isinstance(self.series.dtype, pd.CategoricalDtype)
        try:
            codes, found = pd.factorize(self.series.array, sort=declared)
        except (TypeError, NotImplementedError):  # lists and other unhashable cells
            codes, found = pd.factorize(self.series.map(str, na_action="ignore"))
        cleaned = [_plain(label) if declared else _clean(label) for label in found.tolist()]
        distinct = [label for label in dict.fromkeys(cleaned) if label is not None]
        if not declared:
            distinct.sort(key=lambda label: (isinstance(label, str), label))  # type: ignore[arg-type]
        return Labels.of(cleaned, codes, distinct)

    @cached_property
    def merged(self) -> "Labels":
        """The labels, with the variants of each under its commonest spelling. Declared levels stay apart."""
        labels = self.labels
        if self.stored_as_numbers or isinstance(self.series.dtype, pd.CategoricalDtype):
            return labels
        counts = dict(zip(labels.levels, labels.counts, strict=True))
        commonest: dict[Hashable, Hashable] = {}
        for group in variants(labels.levels):
            commonest |= dict.fromkeys(group, max(group, key=counts.__getitem__))
        if not commonest:
            return labels
        levels = [level for level in labels.levels if commonest.get(level, level) == level]
        return Labels.of([commonest.get(level, level) for level in labels.levels], labels.codes, levels)

    @property
    def dated(self) -> bool:
        return self.series.dtype.kind == "M" if self.stored_as_numbers else len(self.date_formats) == 1

    @property
    def date_step(self) -> float:
        """The seconds that the dates are rounded to: a day, a second or a microsecond. 0 without dates."""
        if not self.dated:
            return 0.0
        seconds = self.numbers()
        return next((step for step in (86_400.0, 1.0) if not (seconds % step > 0).any()), 1e-6)

    @cached_property
    def date_formats(self) -> set[str]:
        """The formats that the labels may be dates in. 01/02/2024 leaves two."""
        levels: Any = self.labels.levels
        if levels and all(isinstance(label, str) and _ISO_DATE.fullmatch(label) for label in levels):
            return {"ISO8601"}
        if not levels or not all(isinstance(label, str) and _LOCAL_DATE.fullmatch(label) for label in levels):
            return set()
        likely = (form for form in _LOCAL_FORMATS if np.isfinite(_dates(levels[:1], form)).all())
        return {form for form in likely if np.isfinite(_dates(levels, form)).all()}

    @cached_property
    def level_numbers(self) -> Annotated[np.ndarray, "levels"]:
        """The number that each label spells, NaN for a word. A date is its seconds since 1970."""
        if self.dated:
            return _dates(self.labels.levels, *self.date_formats)
        return spelled_numbers(self.labels.levels)

    def numbers(self) -> Annotated[np.ndarray, "rows"]:
        """The cells as finite float64, with NaN for the missing ones."""
        if self.series.dtype.kind in "mM":
            return _seconds(self.series)
        if self.stored_as_numbers:
            values = self.series.to_numpy(np.float64)
        else:
            values = np.append(self.level_numbers, np.nan)[self.labels.codes]
            if (words := np.isnan(values) & (self.labels.codes >= 0)).any():
                raise self.fault(
                    int(words.argmax()),
                    f"which is not a {'date' if self.dated else 'number'}. Correct or empty the cell, "
                    "declare the word missing (--missing), or give the column the type 'categorical'.",
                )
        if (infinite := np.isinf(values)).any():
            raise self.fault(int(infinite.argmax()), "which is not finite. Correct or empty the cell.")
        return values


@dataclass(frozen=True)
class Labels:
    levels: tuple[Hashable, ...]
    codes: Annotated[np.ndarray, "rows"]  # positions in `levels`; -1 for a missing cell

    @classmethod
    def of(cls, labels: Sequence[Hashable], codes: np.ndarray, levels: Sequence[Hashable]) -> "Labels":
        """Cells that are `codes` into `labels`, as codes into `levels`. Any other label is missing."""
        position = {level: code for code, level in enumerate(levels)}
        recode = np.array([*(position.get(label, -1) for label in labels), -1])
        return cls(tuple(levels), recode[codes])

    @property
    def counts(self) -> Annotated[np.ndarray, "levels"]:
        return np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:]


def encode_cells(column: Column, series: pd.Series) -> Annotated[np.ndarray, "rows"]:
    """A user's cells encoded as `column` says, in float64, with NaN for the missing ones."""
    cells = Cells(series.rename(column.name))
    if column.is_numeric:
        values = cells.numbers()
        if column.is_integer:
            require_whole(cells, values)
        return column.from_units(values)
    codes = level_codes(column, series)
    if (unknown := codes == -1).any():
        raise cells.fault(int(unknown.argmax()), f"which is not one of its levels: {listing(column.levels)}.")
    return codes


def level_codes(column: Column, series: pd.Series) -> Annotated[np.ndarray, "rows"]:
    """Each cell's position among a category's levels: NaN if it is missing, and -1 if it is none of them."""
    if not MISSING.isdisjoint(column.levels):  # a level such as "NA" is a value, as it is in a Categorical
        series = series.astype("category")
    labels = Cells(series).labels
    position: dict[Hashable, int] = {level: code for code, level in enumerate(column.levels)}
    if any(label not in position for label in labels.levels):
        position |= _other_spellings(position, labels.levels)
    found = [position.get(label, -1) for label in labels.levels]
    return np.array([*found, np.nan])[labels.codes]


def _other_spellings(position: Mapping[Hashable, int], labels: Sequence[Hashable]) -> dict[Hashable, int]:
    """The code of each label that is no level, but can stand for just one."""
    groups = variants([*position, *labels])
    # A file cannot tell 1 from "1", so a label also matches the level that is spelled like it.
    by_spelling: dict[Hashable, list[Hashable]] = {}
    for label in dict.fromkeys([*position, *labels]):
        by_spelling.setdefault(_spelling(label), []).append(label)
    codes: dict[Hashable, int] = {}
    for group in [*groups, *by_spelling.values()]:
        levels = [label for label in group if label in position]
        if len(levels) == 1:
            codes |= dict.fromkeys(group, position[levels[0]])
    return codes


def spelled_numbers(labels: Sequence[Hashable]) -> Annotated[np.ndarray, "labels"]:
    """The number that each label is or spells, and NaN for any other."""
    cells = np.array([label if isinstance(label, str | numbers.Real) else None for label in labels], object)
    return pd.to_numeric(cells, errors="coerce").astype(np.float64)


def require_whole(cells: Cells, values: np.ndarray) -> None:
    if (fractions := np.abs(values - np.rint(values)) > 0).any():
        raise cells.fault(int(fractions.argmax()), "but a discrete column takes only whole numbers.")


def _dates(labels: Sequence[Hashable], form: str) -> np.ndarray:
    return _seconds(pd.to_datetime(pd.Series(labels, dtype=object), format=form, errors="coerce", utc=True))


def _seconds(times: pd.Series) -> np.ndarray:
    if times.dtype.kind == "M":
        times = pd.to_datetime(times, utc=True) - pd.Timestamp(0, unit="s", tz="UTC")
    return (times / _SECOND).to_numpy(np.float64, na_value=np.nan)


def _plain(label: Any) -> Hashable:
    """A label as a string, boolean or number of Python's own, which a model file can hold."""
    if isinstance(label, bool | np.bool_):
        return bool(label)
    if isinstance(label, numbers.Integral):
        return int(label)
    if isinstance(label, numbers.Real):
        return int(float(label)) if float(label).is_integer() else float(label)
    return label.isoformat() if isinstance(label, datetime.date) else str(label)


def _clean(label: Any) -> Hashable:
    """A label without its padding, or None where it marks a missing cell."""
    label = label if type(label) is str else _plain(label)
    if isinstance(label, str):
        label = label.strip().replace("\xa0", " ")
        return None if label in MISSING else label
    return label


def _spelling(label: Hashable) -> Hashable:
    """What a label would become if it were written to a text file and read again."""
    if not isinstance(label, str):
        return label
    try:
        return float(label)
    except ValueError:
        return BOOLEANS.get(label.strip().lower(), _clean(label))
