"""Binary search for many values at once, in JAX or in NumPy."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from tscm.model.parts.nodes import Numbers

_MANY = 2048  # values, from which it pays to search for them all together


def count_up_to(table: Numbers, values: Numbers) -> Numbers:
    """For each value, how many entries of a sorted table are at most that value."""
    if isinstance(table, Array) or isinstance(values, Array):
        return jnp.searchsorted(jnp.asarray(table), values, side="right")
    if np.size(values) < _MANY:
        return np.searchsorted(table, values, side="right")
    return count_within(table, 0, len(table), values)


def count_within(table: np.ndarray, starts: Any, length: int, values: Numbers) -> np.ndarray:
    """`count_up_to` in NumPy, where each value may have its own sorted stretch of the table.

    All values take each step together. No branch is then mispredicted, as in `np.searchsorted`.
    """
    passed = np.zeros(np.shape(values), np.intp) + starts
    while length > 0:
        half = (length + 1) // 2
        passed += half * (table[half - 1 :].take(passed, mode="clip") <= values)
        length -= half
    return passed - starts
