"""Predictions of one variable from the other cells of each row."""

from typing import Annotated

import numpy as np
import pandas as pd

from tscm._util.errors import InputError
from tscm.data.columns import Name
from tscm.data.encoding import decode_column, encoded_parts, table_of
from tscm.data.sources import as_times
from tscm.model.network import Network
from tscm.model.queries import ranges
from tscm.model.queries.conditioning.gaps import Variables, find_gaps, normalized
from tscm.model.queries.conditioning.rows import generator, require_possible
from tscm.model.queries.conditioning.weighting import weigh
from tscm.model.runtime.keys import PREDICT


def predict(model: Network, frame: pd.DataFrame, name: Name, draws: int, seed: int) -> pd.Series:
    """The posterior mean of a number, or the likeliest level of a category."""
    column = model.column(name)
    summaries, others = _summaries(model, frame, name, draws, seed)
    if column.is_categorical:
        values = decode_column(column, summaries.argmax(1))
    else:
        values = (
            decode_column(column, summaries[:, 0]) if column.is_date else column.in_units(summaries[:, 0])
        )
    predicted = pd.Series(values, frame.index, name=name)
    if frame[name].dtype.kind in "mM":
        predicted = as_times(predicted, frame[name])
    return ranges.marked(predicted, model, others)


def predict_proba(model: Network, frame: pd.DataFrame, name: Name, draws: int, seed: int) -> pd.DataFrame:
    column = model.column(name)
    if not column.is_categorical:
        raise InputError(
            f"{name!r} is {column.kind}, so it has no levels to give probabilities for. Use `predict`."
        )
    summaries, others = _summaries(model, frame, name, draws, seed)
    return ranges.marked(
        table_of(dict(zip(column.levels, summaries.T, strict=True)), frame.index), model, others
    )


def _summaries(
    model: Network, frame: pd.DataFrame, name: Name, draws: int, seed: int
) -> tuple[Annotated[np.ndarray, "rows outputs"], dict[Name, np.ndarray]]:
    """Each row's posterior probabilities of the levels, or its posterior mean, and the cells behind them."""
    variables, rng = Variables(model), generator((seed, PREDICT))
    target, levels = variables.position[name], len(model.column(name).levels)
    hidden = frame.copy(deep=False)
    hidden[name] = np.nan
    summaries, used = [], np.zeros(len(model.names), bool)
    parts = list(encoded_parts(model.columns, hidden))
    for cells in parts:
        gaps, summary = find_gaps(variables, cells, [name]), np.zeros((cells.shape[1], max(levels, 1)))
        gaps = gaps[gaps.unknown[target]]
        used[list(gaps.blank(0))] = True
        for particles in weigh(gaps, draws, rng):
            require_possible(particles)
            rows, values = particles.gaps.rows, particles.values[target]
            weights, _ = normalized(particles.log_weights)
            if levels:
                np.add.at(summary, (rows[:, None], values.astype(int)), weights)
            else:
                summary[rows, 0] = (weights * values).sum(1, where=weights > 0)
        summaries.append(summary)
    others = {model.names[v]: np.concatenate([cells[v] for cells in parts]) for v in np.flatnonzero(used)}
    return np.concatenate(summaries), others
