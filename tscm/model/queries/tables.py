"""A model's work on users' tables: sampling, scoring, filling and rerunning them, in bounded memory."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from tscm.data.columns import Name
from tscm.data.encoding import decode_column, encoded_parts, table_of, typed
from tscm.model.mechanisms.atoms import Atoms
from tscm.model.mechanisms.interventions import Fixed
from tscm.model.network import Network
from tscm.model.parts.nodes import walk
from tscm.model.queries import conditioning
from tscm.model.queries.counterfactuals import rerun
from tscm.model.runtime.blocks import drawn
from tscm.model.runtime.keys import COMPLETE


def decoded(model: Network, name: Name, array: Any) -> Any:
    """A variable's cells. Atoms and fixed values come back with all their digits."""
    parts = [part for part in walk(model[name]) if isinstance(part, Atoms | Fixed)]
    exact = [x for part in parts for x in np.ravel(part.values if isinstance(part, Atoms) else part.value)]
    return decode_column(model.column(name), array, exact)


def sample(model: Network, rows: int, seed: int) -> pd.DataFrame:
    values = drawn(model, rows, seed)
    return table_of({name: decoded(model, name, values.pop(name)) for name in model.names})


def log_prob(model: Network, frame: pd.DataFrame, draws: int, seed: int) -> np.ndarray:
    parts = enumerate(encoded_parts(model.columns, frame))
    return np.concatenate(
        [conditioning.log_prob(model, cells, draws, (seed, COMPLETE, part)) for part, cells in parts]
    )


def contributions(model: Network, frame: pd.DataFrame) -> pd.DataFrame:
    terms = np.concatenate(
        [conditioning.terms(model, cells) for cells in encoded_parts(model.columns, frame)], 1
    )
    return table_of(dict(zip(model.names, terms, strict=True)), frame.index)


def impute(model: Network, frame: pd.DataFrame, draws: int, seed: int) -> pd.DataFrame:
    facts, filled = _completed(model, frame, draws, seed)
    return _updated(model, frame, filled, np.isnan(facts))


def counterfactual(
    model: Network, frame: pd.DataFrame, do: Mapping[Name, Any], draws: int, seed: int
) -> pd.DataFrame:
    world = model.do(do)
    facts, filled = _completed(model, frame, draws, seed)
    before = typed(model.columns, filled)
    after = list(rerun(model, world, do, dict(zip(model.names, before, strict=True)), seed).values())
    changed = np.array([a != b for a, b in zip(after, before, strict=True)])
    changed[[name in do and isinstance(world[name], Fixed) for name in model.names]] = True
    return _updated(world, frame, np.where(changed, after, facts), changed)


def _completed(model: Network, frame: pd.DataFrame, draws: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    parts = list(encoded_parts(model.columns, frame))
    filled = [
        conditioning.completed(model, cells, draws, (seed, COMPLETE, part))
        for part, cells in enumerate(parts)
    ]
    return np.concatenate(parts, 1), np.concatenate(filled, 1)


def _updated(model: Network, frame: pd.DataFrame, cells: np.ndarray, changed: np.ndarray) -> pd.DataFrame:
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
