"""Simulated rows in which a variable has no law, as under a negative rate. They never count as data."""

from collections.abc import Collection, Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from tscm._util.errors import InputError
from tscm.data.columns import Name
from tscm.model.mechanisms.conditional import Conditional
from tscm.model.mechanisms.protocol import layers
from tscm.model.network import Network
from tscm.model.parts.parents import Parents
from tscm.model.runtime import programs
from tscm.model.runtime.blocks import Block, LocalModel
from tscm.model.runtime.compiling import stored_program


def require_defined(model: Network, values: Mapping[Name, np.ndarray], names: Collection[Name]) -> None:
    """Refuse simulated rows if a value of one of `names` was drawn with a parameter out of its range."""
    for name in model.order:
        if name in names and _at_risk(model[name]):
            _require_defined(LocalModel(model, name), values)


def undefined(model: Network, name: Name, values: Mapping[Name, Any]) -> Any:
    """Inside a JAX program: NaN in the rows where a variable's draw had no law, and 0 in the others."""
    if not _at_risk(model[name]):
        return 0
    parents = programs.parents_for(model, name, values, jnp.shape(values[name]))
    return jnp.where(_is_undefined(model[name], parents, values[name]), jnp.nan, 0)


def _at_risk(mechanism: Any) -> list[Conditional]:
    return [layer for layer in layers(mechanism) if isinstance(layer, Conditional) and layer.may_leave_range]


def _is_undefined(mechanism: Any, parents: Parents, value: Array) -> Array:
    """A row that took an atom in the place of the invalid law still has a finite score, and is sound."""
    is_valid = jnp.array([layer.distribution(parents).valid for layer in _at_risk(mechanism)]).all(axis=0)
    return ~is_valid & ~jnp.isfinite(mechanism.distribution(parents).log_prob(value))


@stored_program
def _is_undefined_in(block: Block, value: Array) -> Array:
    return _is_undefined(block.mechanism, block.parents, value)


def _require_defined(local: LocalModel, values: Mapping[Name, np.ndarray]) -> None:
    rows = len(values[local.name])
    wrong = local.by_blocks(
        lambda at: _is_undefined_in(local.block(values, at), local.own(values, at)), rows, bool
    )
    if wrong.any():
        raise InputError(
            f"A parameter of {local.name!r} is out of its range in {wrong.sum():,} of {rows:,} rows, so it "
            "cannot be drawn. Wrap its leaf in Exp where it must be positive, or Sigmoid for a share."
        )
