"""A mechanism's leaves, worked out in NumPy so that no program depends on them.

Nearly all that tells one fitted mechanism from another is in its leaves. With their outputs in their place,
what is left has one of a few forms, whose programs serve every model.
"""

from collections.abc import Callable, Mapping, Sequence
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
        self._columns = {column.name: column for column in columns}
        self._structure: Any
        self._parts, self._structure = jax.tree.flatten(mechanism, lambda x: _is_part(x) and not _is_open(x))
        self._has_labels = _is_open(mechanism) and "levels" in vars(mechanism)
        self._leaves = {
            place: jax.tree.map(_as_compiled, part)
            for place, part in enumerate(self._parts)
            if is_node(part) and all(map(_runs_in_numpy, walk(part, _is_part)))
        }

    def mechanism(self, values: Mapping[Name, np.ndarray], padded: Callable[[np.ndarray], np.ndarray]) -> Any:
        """The mechanism for the rows of `values`, with outputs that are then `padded`."""
        arrays: dict[Name, Any] = {
            name: values[name].astype(int) if column.is_categorical else _as_compiled(values[name])
            for name, column in self._columns.items()
        }
        rows = max(map(len, arrays.values()), default=1)
        parents, parts = Parents(arrays, (rows,), self._columns, in_numpy=True), list(self._parts)
        with np.errstate(all="ignore"):
            for place, leaf in self._leaves.items():
                output = leaf(parents).astype(jax.dtypes.canonicalize_dtype(float))
                parts[place] = Output(padded(output), getattr(leaf, "role", None))
        mechanism = self._structure.unflatten(parts)
        if self._has_labels:  # a program needs only their number
            assign(mechanism, levels=tuple(range(len(mechanism.levels))))
        return mechanism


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
