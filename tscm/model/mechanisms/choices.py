"""A choice among a few outcomes: checks on its probabilities, and the noise behind it."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tscm._util.errors import InputError
from tscm.data.columns import Name
from tscm.model.distributions.conditional import Choice
from tscm.model.distributions.tails import safe_log
from tscm.model.parts.leaves import Constant, Linear, Link
from tscm.model.parts.nodes import show, traced
from tscm.model.parts.parents import Parents
from tscm.model.parts.partitions import Partition


def known_outputs(leaf: Any, stacked: int = 0) -> list[tuple[Any, tuple[int, ...] | None, np.ndarray | None]]:
    """Each form of innermost leaf, with its output's shape and values where they can be read off."""
    if isinstance(leaf, Partition):
        return [found for group in leaf.leaves.groups for found in known_outputs(group, stacked + 1)]
    if isinstance(leaf, Link):
        return [(leaf, shape, None) for _, shape, _ in known_outputs(leaf.inner, stacked)]
    if isinstance(leaf, Constant):
        return [(leaf, leaf.value.shape[stacked:], None if traced(leaf) else np.asarray(leaf.value))]
    return [(leaf, leaf.intercept.shape[stacked:] if isinstance(leaf, Linear) else None, None)]


def check_probabilities(probabilities: Any, count: int) -> None:
    for leaf, outputs, value in known_outputs(probabilities):
        if outputs is not None:
            _require_count(outputs, count)
        if isinstance(leaf, Linear) or (isinstance(leaf, Link) and leaf.role != "probabilities"):
            raise InputError(f"{type(leaf).__name__} does not give probabilities. Wrap it in Softmax.")
        if value is not None:
            require_probabilities(value)


def require_probabilities(values: np.ndarray) -> None:
    rows = values.reshape(-1, values.shape[-1])
    if (wrong := (rows < 0).any(1) | ~(np.abs(rows.sum(1) - 1) < 1e-4)).any():
        found = rows[wrong.argmax()]
        raise InputError(
            f"The probabilities {show(found)} sum to {found.sum():.6g}. They must be shares that sum to 1."
        )


def _require_count(outputs: tuple[int, ...], count: int) -> None:
    if outputs != (count,):
        raise InputError(f"There must be {count} probabilities, not {outputs[0] if outputs else 1}.")


def choice_of(probabilities: Any, count: int, parents: Mapping[Name, Any]) -> Choice:
    parents = Parents.of(parents)
    values = parents.read(probabilities)
    _require_count(values.shape[len(parents.shape) :], count)
    return Choice(values)


def gumbels_given(key: Array, chosen: Array, law: Choice) -> Array:
    """Gumbel noise, one for each outcome, given the outcome whose log-probability plus noise is largest."""
    clocks = jax.random.exponential(key, law.probs.shape) + 1e-30
    won = chosen[..., None] == jnp.arange(law.probs.shape[-1])
    first = jnp.where(won, clocks, 0).sum(-1, keepdims=True)
    return -jnp.log(jnp.where(won, 0, clocks) + first * law.probs + 1e-35)


def winner(gumbels: Array, law: Choice) -> Array:
    return jnp.argmax(safe_log(law.probs) + gumbels, axis=-1)
