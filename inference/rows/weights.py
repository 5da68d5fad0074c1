"""The weight and the unit of each row, which a search, a fit and an estimate all read alike."""

from typing import Annotated, Any

import numpy as np
import pandas as pd
from pandas.api.types import is_hashable, is_list_like

from tscm._util.errors import InputError, listing

_MANY_VALUES = 50  # of a column, which no cross-tabulation has
_RARE = 10  # a frequency under this is that of a rare row

Vector = Annotated[np.ndarray, "rows"]


def cells_of(option: str, given: Any, frame: pd.DataFrame) -> pd.Series:
    """The column that an option names, or the values that it gives, one a row."""
    if is_hashable(given) and (given in frame.columns or not is_list_like(given)):
        if given not in frame.columns:
            raise InputError(
                f"`{option}` names {given!r}, which is not a usable column. Name one of "
                f"{listing(frame.columns.tolist())}, or give one value a row."
            )
        return frame[given]
    if np.shape(given) != (len(frame),):
        raise InputError(f"`{option}` must be a column's name or {len(frame):,} values, one a row.")
    if isinstance(given, pd.Series) and not given.index.equals(frame.index):
        if not isinstance(frame.index, pd.RangeIndex) or given.index.sort_values().equals(frame.index):
            raise InputError(f"`{option}` has another index than the table. Align them.")
        return given.set_axis(frame.index)
    return pd.Series(given, frame.index)


def weights_of(given: Any, frame: pd.DataFrame, frequencies: bool | None) -> Vector | None:
    if given is None:
        return None
    cells = cells_of("weights", given, frame)
    weights = pd.to_numeric(cells.astype(object), errors="coerce").to_numpy(float, na_value=np.nan)
    wrong = ~(np.isfinite(weights) & (weights >= 0))
    if frequencies:
        wrong |= weights != np.floor(weights)
    if wrong.any():
        row, wanted = int(wrong.argmax()), "a whole number" if frequencies else "a number"
        raise InputError(f"The weight of row {row + 1} is {cells.iloc[row]}. It must be {wanted}, 0 or more.")
    if not weights.any():
        raise InputError("The weights are all 0.")
    return weights


def units_of(unit: Any, frame: pd.DataFrame) -> Vector | None:
    """A number for each row's unit."""
    if unit is None:
        return None
    try:
        units = pd.factorize(cells_of("unit", unit, frame))[0]
    except TypeError as error:
        raise InputError(f"Each unit must be a label, such as a word or a number ({error}).") from None
    if (units < 0).any():
        raise InputError(
            f"The unit of row {int((units < 0).argmax()) + 1} is missing. Fill it in or drop the row."
        )
    return units


def are_frequencies(weights: Vector, values: Annotated[np.ndarray, "columns rows"]) -> bool:
    """Whether weights count copies, rather than the people whom a sampled row stands for.

    Surveys often round their weights. But where rows differ in many-valued columns, some row of a true
    frequency table is rare.
    """
    many_valued = any(len(np.unique(column)) > _MANY_VALUES for column in values)
    repeats = pd.DataFrame(values.T).duplicated().any()
    is_cross_table = not many_valued and not repeats
    return bool((weights % 1 == 0).all() and (weights[weights > 0].min() < _RARE or is_cross_table))
