"""What a model expects of one variable, given the parents in each row. It serves any kind of mechanism."""

from typing import Any

import numpy as np

from tscm._util.errors import InputError
from tscm.data import encoding
from tscm.data.columns import Name
from tscm.data.experiments import Interventions, split_targets
from tscm.data.table import Table
from tscm.model.runtime.blocks import LocalModel, Rows
from tscm.model.runtime.keys import PREDICT
from tscm.model.tscm import TSCM


def require_model(model: Any) -> None:
    if not isinstance(model, TSCM):
        raise InputError(f"Expected a model, such as `found.model`, not a {type(model).__name__}.")


def table_for(model: TSCM, data: Any, interventions: Interventions = None) -> Table:
    """A table's rows with the model's columns, in the model's encoding."""
    require_model(model)
    if isinstance(data, Table):
        if data.columns == model.columns:
            return data
        interventions = dict(zip(data.names, data.intervened, strict=True))
        cells = zip(data.columns, data.values, strict=True)
        data = encoding.table_of({column.name: encoding.decode_column(column, x) for column, x in cells})
    frame, targets = split_targets(encoding.frame_of(data, model.columns), interventions)
    values = np.concatenate(list(encoding.encoded_parts(model.columns, frame)), axis=1)
    intervened = np.array([targets.get(name, np.zeros(len(frame), bool)) for name in model.names])
    return Table(model.columns, values, intervened)


def family_rows(model: TSCM, name: Name, table: Table) -> tuple[np.ndarray, dict[Name, np.ndarray]]:
    """Which rows inform a variable's mechanism, and the values there of the variable and then its parents."""
    names = [model.column(name).name, *(cause for cause, effect in model.edges if effect == name)]
    child, *parents = positions = [table.names.index(own) for own in names]
    usable = table.usable((child, tuple(parents)))
    return usable, dict(zip(names, table.values[positions][:, usable], strict=True))


def outcomes(local: LocalModel, values: Rows, rows: int, draws: int, seed: int = 0) -> np.ndarray:
    """In each row, a category's probabilities, or independent draws of a number."""
    if local.column.is_categorical:
        return local.probabilities(values, rows)
    return local.draw_each(values, rows, draws, (seed, PREDICT))
