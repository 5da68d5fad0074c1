"""What a model expects of one variable, given the parents in each row. It serves any kind of mechanism."""

from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tscm.inference.experiments import Interventions, split_targets
from tscm.inference.table import Table
from tscm.model import encoding, programs
from tscm.model.columns import Name
from tscm.model.errors import InputError
from tscm.model.tscm import TSCM

DRAWS = 127
BLOCK = 1024  # rows a call, so that a variable compiles once


def table_for(model: TSCM, data: Any, interventions: Interventions = None) -> Table:
    """A table's rows with the model's columns, in the model's encoding."""
    if not isinstance(model, TSCM):
        raise InputError(f"Expected a model, such as `found.model`, not a {type(model).__name__}.")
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


def expect(
    model: TSCM, name: Name, values: Mapping[Name, np.ndarray], seed: int = 0
) -> tuple[Annotated[np.ndarray, "rows"], Annotated[np.ndarray, "rows outcomes"]]:
    """Each row's log-likelihood, with a category's probabilities or with independent draws of a number."""
    names, placed = [name, *model[name].parents], jax.device_put(model)
    arrays = encoding.typed([model.column(n) for n in names], [values[n] for n in names])
    rows = len(arrays[0])
    blocks = [
        _block(
            placed, name, programs.stream(seed, 9, at), [np.resize(x[at : at + BLOCK], BLOCK) for x in arrays]
        )
        for at in range(0, rows, BLOCK)
    ]
    scores, outcomes = (np.concatenate(parts)[:rows] for parts in zip(*blocks, strict=True))
    return scores.astype(float), outcomes


# It runs a few times at most, so compiling takes longer than running.
@partial(jax.jit, static_argnames="name", compiler_options={"xla_backend_optimization_level": 0})
def _block(model: TSCM, name: Name, key: Array, arrays: list[Array]) -> tuple[Array, Array]:
    given = dict(zip(model[name].parents, arrays[1:], strict=True))
    law = programs.law(model, name, programs.parents_for(model, name, given, (BLOCK,))).expand((BLOCK,))
    if levels := model.column(name).levels:
        outcomes = jnp.exp(
            jax.lax.map(lambda code: law.log_prob(jnp.full(BLOCK, code)), jnp.arange(len(levels)))
        )
    else:
        outcomes = law.sample(programs.key_for(key, name), (DRAWS,))
    return law.log_prob(arrays[0]), outcomes.T
