"""A model's work on users' tables: sampling, scoring, filling and rerunning them, in bounded memory."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tscm._util.errors import InputError
from tscm._util.parallel import side_by_side
from tscm.data.columns import Name
from tscm.data.encoding import decode_column, encoded_parts, table_of, typed
from tscm.data.sources import as_in_the_table, as_times, drawn_holes
from tscm.model.mechanisms.interventions import Fixed, Shifted
from tscm.model.mechanisms.protocol import exact_values, layers
from tscm.model.mechanisms.recorded import Recorded
from tscm.model.network import Network
from tscm.model.queries import ranges
from tscm.model.queries.conditioning import rows as conditioning
from tscm.model.queries.conditioning.evidence import Evidence
from tscm.model.queries.counterfactuals import InBlocks, Intervention, rerun
from tscm.model.queries.validity import require_defined
from tscm.model.runtime.drawing import drawn, with_drawn
from tscm.model.runtime.keys import COMPLETE, EVIDENCE, SAMPLE, stream


class ConditionalSample(NamedTuple):
    """Rows drawn given evidence, and the number of independent rows that the draws behind them are worth."""

    table: pd.DataFrame
    effective_size: float


def decoded(model: Network, name: Name, array: Any) -> Any:
    """A variable's cells. Atoms and fixed values come back with all their digits."""
    mechanism = model[name]
    exact = np.asarray(exact_values(mechanism))
    for layer in layers(mechanism):
        if isinstance(layer, Recorded) and layer.labels is not None:
            array, exact = layer.labelled(np.atleast_1d(array)), np.append(layer.labels, exact)
    return decode_column(model.column(name), array, exact)


def _as_table(
    model: Network,
    cells: Mapping[Name, Any],
    values: Mapping[Name, np.ndarray],
    holes: Mapping[Name, np.ndarray],
) -> pd.DataFrame:
    """Drawn cells in the form of the table that the model was fitted to, if any."""
    return table_of(as_in_the_table({model.column(name): own for name, own in cells.items()}, values, holes))


def sample(model: Network, names: Sequence[Name], rows: int, seed: int, missing: bool) -> pd.DataFrame:
    values = drawn(model, rows, seed)
    require_defined(model, values, model.names)
    moved = {name: values[name] for name in model.names if isinstance(model[name], Fixed | Shifted)}
    holes = drawn_holes(model.columns, values, stream(seed, SAMPLE).tolist()) if missing else {}
    cells = side_by_side(lambda name: decoded(model, name, values[name]), names)
    table = _as_table(model, dict(zip(names, cells, strict=True)), values, holes)
    return ranges.marked(table, model, moved, ranges.NOTABLE)


def sample_given(
    model: Network, given: Mapping[Name, Any], rows: int, draws: int, seed: int
) -> ConditionalSample:
    evidence = Evidence.of(model, given)
    units = conditioning.units_given(model, evidence, rows, draws, seed)
    values = with_drawn(model, units.values, model.names, rows, (seed, EVIDENCE))
    require_defined(model, values, model.names)
    cells = {name: decoded(model, name, values[name]) for name in model.names if name not in model.latent}
    for name, value in evidence.values.items():
        cells[name] = decode_column(model.column(name), values[name], [value])
    table, chosen = _as_table(model, cells, values, {}), {name: values[name] for name in given}
    return ConditionalSample(ranges.marked(table, model, chosen, ranges.NOTABLE), units.effective_size)


def log_prob(model: Network, frame: pd.DataFrame, draws: int, seed: int) -> np.ndarray:
    parts = enumerate(encoded_parts(model.columns, frame))
    return np.concatenate(
        [conditioning.log_prob(model, cells, draws, (seed, COMPLETE, part)) for part, cells in parts]
    )


def contributions(model: Network, frame: pd.DataFrame) -> pd.DataFrame:
    terms = [conditioning.terms(model, cells) for cells in encoded_parts(model.columns, frame)]
    return table_of(dict(zip(model.names, np.concatenate(terms, 1), strict=True)), frame.index)


def impute(model: Network, frame: pd.DataFrame, draws: int, seed: int) -> pd.DataFrame:
    facts, filled = _completed(model, frame, draws, seed)
    incomplete = np.flatnonzero(np.isnan(facts).any(0))
    is_impossible = conditioning.terms(model, facts[:, incomplete]) == -np.inf
    for row, variable in np.argwhere(is_impossible.T):
        raise InputError(
            f"Row {incomplete[row] + 1} cannot be filled, as the model does not allow its value of "
            f"{model.names[variable]!r}. Correct or empty that cell."
        )
    return _updated(model, frame, filled, np.isnan(facts))


def counterfactual(
    model: Network, frame: pd.DataFrame, do: Mapping[Name, Any], draws: int, seed: int
) -> pd.DataFrame:
    intervention = Intervention.of(model, do)
    facts, filled = _completed(model, frame, draws, seed)
    before = dict(zip(model.names, typed(model.columns, filled), strict=True))
    after = rerun(model, intervention, before, InBlocks(len(frame), seed))
    require_defined(intervention.world, after, [name for name in after if after[name] is not before[name]])
    changed = np.array([after[name] != before[name] for name in model.names])
    changed[[name in do and isinstance(intervention.world[name], Fixed) for name in model.names]] = True
    table = _updated(intervention.world, frame, np.where(changed, list(after.values()), facts), changed)
    moved = {name: after[name][rows] for name, rows in zip(model.names, changed, strict=True) if name in do}
    return ranges.marked(table, model, moved)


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
        if rows.any():
            result[name] = _merged(frame[name], pd.Series(decoded(model, name, values), frame.index), rows)
    return result


def _merged(old: pd.Series, new: pd.Series, changed: np.ndarray) -> pd.Series:
    """`new` in the changed rows and `old` in the others, in the type of `old` where that can hold them."""
    if old.dtype.kind in "mM":
        return old.mask(changed, as_times(new, old))
    if isinstance(old.dtype, pd.CategoricalDtype) and new.dropna().isin(old.cat.categories).all():
        return new.astype(object).astype(old.dtype)
    if old.dtype.kind == new.dtype.kind == "f":
        new = new.where(changed, old.to_numpy(float, na_value=np.nan))
    is_nullable = isinstance(old.dtype, pd.api.extensions.ExtensionDtype) and old.dtype.kind in "bif"
    if is_nullable and old.dtype.kind == np.asarray(new.dropna()).dtype.kind:
        return new.astype(object).astype(old.dtype)
    return new
