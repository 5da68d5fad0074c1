"""A model's work on users' tables: sampling, scoring, filling and rerunning them, in bounded memory."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tscm.model import evidence
from tscm.model.columns import Name
from tscm.model.counterfactuals import rerun
from tscm.model.encoding import decode_column, encoded_parts, table_of, typed
from tscm.model.interventions import Fixed
from tscm.model.keys import COMPLETE
from tscm.model.mechanisms import Atoms
from tscm.model.nodes import walk
from tscm.model.sites import drawn

if TYPE_CHECKING:
    from tscm.model.tscm import TSCM


def decoded(model: TSCM, name: Name, array: Any) -> Any:
    """A variable's cells. Atoms and fixed values come back with all their digits."""
    parts = [part for part in walk(model[name]) if isinstance(part, Atoms | Fixed)]
    exact = [x for part in parts for x in np.ravel(part.values if isinstance(part, Atoms) else part.value)]
    return decode_column(model.column(name), array, exact)


def sample(model: TSCM, rows: int, seed: int) -> pd.DataFrame:
    values = drawn(model, rows, seed)
    return table_of({name: decoded(model, name, values.pop(name)) for name in model.names})


def log_prob(model: TSCM, frame: pd.DataFrame, draws: int, seed: int) -> np.ndarray:
    parts = enumerate(encoded_parts(model.columns, frame))
    return np.concatenate(
        [evidence.log_prob(model, cells, draws, (seed, COMPLETE, part)) for part, cells in parts]
    )


def contributions(model: TSCM, frame: pd.DataFrame) -> pd.DataFrame:
    terms = np.concatenate([evidence.terms(model, cells) for cells in encoded_parts(model.columns, frame)], 1)
    return table_of(dict(zip(model.names, terms, strict=True)), frame.index)


def impute(model: TSCM, frame: pd.DataFrame, draws: int, seed: int) -> pd.DataFrame:
    facts, filled = _completed(model, frame, draws, seed)
    return _updated(model, frame, filled, np.isnan(facts))


def counterfactual(
    model: TSCM, frame: pd.DataFrame, do: Mapping[Name, Any], draws: int, seed: int
) -> pd.DataFrame:
    world = model.do(do)
    facts, filled = _completed(model, frame, draws, seed)
    before = typed(model.columns, filled)
    after = list(rerun(model, world, do, dict(zip(model.names, before, strict=True)), seed).values())
    changed = np.array([a != b for a, b in zip(after, before, strict=True)])
    changed[[name in do and isinstance(world[name], Fixed) for name in model.names]] = True
    return _updated(world, frame, np.where(changed, after, facts), changed)


def _completed(model: TSCM, frame: pd.DataFrame, draws: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    parts = list(encoded_parts(model.columns, frame))
    filled = [
        evidence.completed(model, cells, draws, (seed, COMPLETE, part)) for part, cells in enumerate(parts)
    ]
    return np.concatenate(parts, 1), np.concatenate(filled, 1)


def _updated(model: TSCM, frame: pd.DataFrame, cells: np.ndarray, changed: np.ndarray) -> pd.DataFrame:
    """A copy of the table with new values in the changed cells. The others keep every digit."""
    result = frame.copy()
    for name, values, rows in zip(model.names, cells, changed, strict=True):
        if not rows.any():
            continue
        new, old = pd.Series(decoded(model, name, values), frame.index), frame[name]
        if old.dtype.kind == "M":
            new = pd.to_datetime(new, unit=None if new.dtype.kind == "M" else "s", utc=True)
            new = new.dt.tz_convert(old.dt.tz).where(rows, old)
        elif old.dtype.kind == new.dtype.kind == "f":
            new = new.where(rows, old.to_numpy(float, na_value=np.nan))
        result[name] = new
    return result
