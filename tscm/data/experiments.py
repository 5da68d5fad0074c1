"""Which cells of a table an experiment set."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, TypeAlias

import numpy as np
import pandas as pd

from tscm._util.errors import InputError, require_name
from tscm.data.cells import Cells
from tscm.data.columns import Name

Interventions: TypeAlias = Mapping[Name, Any] | pd.DataFrame | Name | None
"""A boolean mask for each variable that was set, or the name of a column that lists each row's targets."""


def split_targets(
    frame: pd.DataFrame, interventions: Interventions
) -> tuple[pd.DataFrame, dict[Name, Annotated[np.ndarray, "rows"]]]:
    """The table of variables, and the rows in which each target was set."""
    if interventions is None:
        return frame, {}
    names = frame.columns.tolist()
    if isinstance(interventions, Mapping | pd.DataFrame):
        for name in interventions:
            require_name("`interventions`", name, names)
        return frame, {name: _mask(name, mask, frame) for name, mask in interventions.items()}
    if not isinstance(interventions, str | int):
        raise InputError("`interventions` must be {name: boolean mask}, or the name of a column of targets.")
    require_name("`interventions`", interventions, names)
    names.remove(interventions)
    return frame[names], _listed(Cells(frame[interventions]), names)


def for_fold(interventions: Interventions, index: pd.Index) -> Interventions:
    """Masks of a whole table, cut down to the rows of a fold, which keep their labels in `index`."""
    if not isinstance(interventions, Mapping | pd.DataFrame):
        return interventions
    return {name: _fold_of(name, mask, index) for name, mask in interventions.items()}


def _fold_of(name: Name, mask: Any, index: pd.Index) -> Any:
    if np.ndim(mask) != 1 or len(mask) <= len(index):
        return mask
    labelled = isinstance(mask, pd.Series)
    mask = mask if labelled else pd.Series(np.asarray(mask))
    # Labels are surely places only if they rise, as those of a table that was shuffled or stacked do not.
    placed = labelled or (index.is_monotonic_increasing and index.is_unique)
    if not (placed and mask.index.is_unique and index.isin(mask.index).all()):
        raise InputError(
            f"The intervention mask of {name!r} has {len(mask):,} rows, which cannot be matched to these "
            f"{len(index):,}. Make it a Series with the table's index, in which no label repeats."
        )
    return mask.loc[index]


def _mask(name: Name, mask: Any, frame: pd.DataFrame) -> np.ndarray:
    if isinstance(mask, pd.Series) and not mask.index.equals(frame.index):
        raise InputError(f"The intervention mask of {name!r} has another index than the table. Align them.")
    mask = np.asarray(mask)
    if mask.dtype != bool or mask.shape != (len(frame),):
        raise InputError(
            f"The intervention mask of {name!r} must be {len(frame):,} booleans, one a row, "
            f"not {mask.dtype} values of shape {mask.shape}."
        )
    return mask


def _listed(cells: Cells, names: list[Name]) -> dict[Name, np.ndarray]:
    by_text = {str(name): name for name in names}
    masks: dict[Name, np.ndarray] = {}
    for code, label in enumerate(map(str, cells.labels.levels)):
        rows = cells.labels.codes == code
        for target in [label] if label in by_text else re.split(r"\s*[;,]\s*", label):
            if target in by_text:
                masks[by_text[target]] = masks.get(by_text[target], False) | rows
            elif target.lower() not in ("", "none"):
                raise cells.fault(
                    int(rows.argmax()),
                    f"but no variable is named {target!r}. "
                    "List the variables that were set, separated by ';', and leave other rows empty.",
                )
    return masks
