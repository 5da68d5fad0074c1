"""A mechanism's leaves, worked out in NumPy so that no program depends on them.

Nearly all that tells one fitted mechanism from another is in its leaves. With their outputs in their place,
what is left has one of a few forms, whose programs serve every model.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tscm.data.columns import Column, Name
from tscm.model.distributions.tails import point_masses
from tscm.model.mechanisms.deterministic import Deterministic
from tscm.model.mechanisms.limited import Censored
from tscm.model.parts.combined import Blend, Extreme, Product, Restricted
from tscm.model.parts.forest import Forest
from tscm.model.parts.leaves import MLP, Constant, Exp, Linear, Sigmoid, Softmax
from tscm.model.parts.nodes import Numbers, assign, is_node, static, walk
from tscm.model.parts.parents import Parents
from tscm.model.parts.partitions import Grid, Split
from tscm.model.parts.smooth import Smooth
from tscm.model.parts.stacks import Stack

_PLAIN = Constant, Linear, MLP, Smooth, Softmax, Exp, Sigmoid, Blend, Extreme, Product, Restricted, Stack
_MOST_REGIONS, _MOST_TREES = 64, 32  # NumPy takes them one at a time, so more are better compiled


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Output:
    """What a leaf gave for some rows."""

    values: Annotated[Numbers, "rows ..."]
    role: str | None = static()  # the range that a link has kept them in
    parents = ()

    def __call__(self, parents: Parents) -> Array:
        return jnp.asarray(self.values)


class Outputs:
    """Replaces the leaves of one mechanism, as far as NumPy can run them."""

    def __init__(self, mechanism: Any, columns: Sequence[Column]) -> None:
        self._columns = columns
        self._structure: Any
        self._parts, self._structure = jax.tree.flatten(mechanism, lambda x: _is_part(x) and not _is_open(x))
        self._has_labels = _is_open(mechanism) and "levels" in vars(mechanism)
        leaves = enumerate(map(numpy_leaf, self._parts))
        self._leaves = {place: leaf for place, leaf in leaves if leaf is not None}

    def of(self, values: Mapping[Name, np.ndarray]) -> list[np.ndarray]:
        """Each leaf's output in the rows of `values`, or in one row if there are no parents."""
        rows = max((len(values[column.name]) for column in self._columns), default=1)
        parents = numpy_parents(self._columns, values, rows)
        return [output_of(leaf, parents) for leaf in self._leaves.values()]

    def mechanism(self, outputs: Sequence[np.ndarray]) -> Any:
        """The mechanism with outputs in the place of its leaves."""
        parts = list(self._parts)
        for (place, leaf), output in zip(self._leaves.items(), outputs, strict=True):
            parts[place] = Output(output, getattr(leaf, "role", None))
        mechanism = self._structure.unflatten(parts)
        if self._has_labels:  # a program needs only their number
            assign(mechanism, levels=tuple(range(len(mechanism.levels))))
        return mechanism


def numpy_leaf(part: Any) -> Any:
    """A leaf with NumPy's arrays, or None if NumPy cannot run it."""
    if is_node(part) and all(map(_runs_in_numpy, walk(part, _is_part))):
        return jax.tree.map(_as_compiled, part)
    return None


def output_of(leaf: Any, parents: Parents) -> np.ndarray:
    """A NumPy leaf's output, with the digits that a program would give it."""
    with np.errstate(all="ignore"):
        return leaf(parents).astype(jax.dtypes.canonicalize_dtype(float))


def numpy_parents(columns: Sequence[Column], values: Mapping[Name, np.ndarray], rows: int) -> Parents:
    arrays: dict[Name, Any] = {}
    for column in columns:
        own = values[column.name]
        arrays[column.name] = own.astype(int) if column.is_categorical else _as_compiled(own)
    return Parents(arrays, (rows,), {column.name: column for column in columns}, in_numpy=True)


def _is_part(value: Any) -> bool:
    """Whether it is a node, or a user's leaf or mechanism of some other kind of pytree."""
    return is_node(value) or hasattr(value, "parents")


def _is_open(part: Any) -> bool:
    """Whether a built-in mechanism can do with its leaves' outputs, and without their last digit.

    One that puts mass on or beside an output cannot: that value must be the same in a table and in arrays.
    """
    if not type(part).__module__.startswith("tscm.model.mechanisms.") or isinstance(part, Deterministic):
        return False
    if isinstance(part, Censored):
        return part.varying == (None, None)
    return not (hasattr(part, "noise") and (part.noise.is_discrete or point_masses(part.noise).shape[-1]))


def _runs_in_numpy(part: Any) -> bool:
    if type(part) in (Grid, Split):
        is_table = type(part) is Grid and part.leaves.is_table
        return not part.widths() and (is_table or len(part.leaves) <= _MOST_REGIONS)
    return part.features.shape[-2] <= _MOST_TREES if type(part) is Forest else type(part) in _PLAIN


def _as_compiled(numbers: Numbers) -> np.ndarray:
    """Numbers as a program would get them, so that cuts fall alike, but with 64 bits for the arithmetic.

    In 32 bits, the last digit of a product of matrices could depend on which rows are beside a row.
    """
    return np.asarray(numbers, jax.dtypes.canonicalize_dtype(float)).astype(float)
