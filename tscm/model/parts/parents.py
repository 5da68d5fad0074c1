"""The values that a leaf reads."""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np
import scipy.special
from jax import Array

from tscm._util.errors import InputError, listing
from tscm.data.columns import Column, Name

_FEW = 8  # in compiled code, up to this many comparisons are faster than one look-up


@dataclass(frozen=True, eq=False)
class Parents(Mapping[Name, Array]):
    """One flat array for each parent: floats for a number, and integer codes for a category.

    Examples:
        >>> tscm.Parents.of({"x": 2.0}).read(tscm.Linear({"x": 3.0})).tolist()
        6.0
    """

    arrays: Mapping[Name, Array]
    shape: tuple[int, ...]  # of the batch, before it was flattened into rows
    columns: Mapping[Name, Column] = field(default_factory=dict)
    softness: Mapping[Name, Array] = field(default_factory=dict)  # how far a cut on each parent is blurred
    in_numpy: bool = False  # built-in leaves can also run on NumPy arrays, which compiles nothing

    @classmethod
    def of(cls, values: Mapping[Name, Any], shape: tuple[int, ...] = (), **context: Any) -> "Parents":
        """Arrays of any shapes that broadcast together. Without `columns`, a level stands for itself."""
        if isinstance(values, Parents):
            return values
        shape = jnp.broadcast_shapes(shape, *map(jnp.shape, values.values()))
        return cls({name: jnp.broadcast_to(x, shape).ravel() for name, x in values.items()}, shape, **context)

    @classmethod
    def typed(cls, columns: Sequence[Column], arrays: Sequence[Any], shape: tuple[int, ...]) -> "Parents":
        """The encoded values of a model's columns."""
        pairs = zip(columns, arrays, strict=True)
        values = {column.name: jnp.asarray(x, int if column.is_categorical else float) for column, x in pairs}
        return cls.of(values, shape, columns={column.name: column for column in columns})

    @property
    def rows(self) -> int:
        return math.prod(self.shape)

    @property
    def xp(self) -> ModuleType:
        """The library of the arrays."""
        return np if self.in_numpy else jnp

    @property
    def special(self) -> ModuleType:
        """Its special functions."""
        return scipy.special if self.in_numpy else jax.scipy.special

    def __getitem__(self, name: Name) -> Array:
        return self.arrays[name]

    def __iter__(self) -> Iterator[Name]:
        return iter(self.arrays)

    def __len__(self) -> int:
        return len(self.arrays)

    def take(self, rows: np.ndarray) -> "Parents":
        return replace(self, arrays={name: array[rows] for name, array in self.items()}, shape=rows.shape)

    def read(self, leaf: Callable[["Parents"], Array]) -> Array:
        """A leaf's output in the shape of the batch."""
        output = leaf(self)
        return output.reshape(self.shape + output.shape[1:])

    def each_row(self, leaves: Callable[["Parents"], Array]) -> Array:
        """The output of a leaf whose arrays have a leading axis, with an entry for each row."""

        def one(leaf: Callable[[Parents], Array], cells: list[Array]) -> Array:
            row = {name: cell[None] for name, cell in zip(self, cells, strict=True)}
            return leaf(replace(self, arrays=row, shape=(1,)))[0]

        return jax.vmap(one, axis_size=self.rows)(leaves, list(self.values()))

    def below(self, name: Name, cut: Any) -> Array:
        """1 where a parent is at most `cut` and 0 above it, with a gradual step under `softness`."""
        return jax.nn.sigmoid((cut - self[name]) / self.softness[name])

    def group(self, name: Name, groups: Sequence[Sequence[Hashable]]) -> Annotated[Array, "rows"]:
        """The position of the group that holds each row's level, or `len(groups)` if none does."""
        levels = self.columns[name].levels if name in self.columns else ()
        position = {level: index for index, group in enumerate(groups) for level in group}
        if levels and (len(position) > _FEW or self.in_numpy):
            table = np.array([position.get(level, len(groups)) for level in levels], np.int32)
            return self.xp.take(table, self[name], mode="clip")
        found = self.xp.full(self.rows, len(groups))
        for level, index in position.items():
            if isinstance(level, str) and not levels:
                raise InputError(f"Outside a model, name the levels of {name!r} by code, not as {level!r}.")
            found = self.xp.where(self[name] == (levels.index(level) if levels else level), index, found)
        return found


def require_levels(column: Column, levels: Sequence[Hashable]) -> None:
    """Refuse levels that a parent cannot take. Those of a discrete parent are integers."""
    for level in levels:
        if level not in column.levels and not (column.is_integer and isinstance(level, int)):
            known = listing(column.levels) or f"none, as it is {column.kind}"
            raise InputError(f"{column.name!r} has no level {level!r}. Its levels are: {known}.")


def require_number(column: Column, fix: str) -> None:
    if column.is_categorical:
        raise InputError(f"{column.name!r} is categorical, so it cannot be used as a number. {fix}.")
