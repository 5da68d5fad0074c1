"""Interventions: a variable set to a value, shifted, or given another mechanism."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array

from tscm._util.errors import InputError
from tscm.data.columns import Column, Kind, Name
from tscm.data.encoding import encode_value
from tscm.model.distributions.conditional import Affine
from tscm.model.mechanisms.atoms import Atoms
from tscm.model.mechanisms.protocol import Mechanism, Values
from tscm.model.parts.nodes import Numbers, assign, node, parameter, show, static, traced
from tscm.model.parts.parents import Parents


@dataclass(frozen=True)
class Shift:
    """In `do`: add `amount` to a number, which keeps its causes and its noise."""

    amount: Numbers


@node
class Fixed:
    """A variable that is set to one encoded value."""

    value: Numbers
    kind: Kind = static()
    levels: tuple[Hashable, ...] = static(default=())
    parents = ()

    def __post_init__(self) -> None:
        value = parameter(self.value, "A fixed value")
        if value.ndim or (self.levels and not traced(value) and value not in range(len(self.levels))):
            raise InputError(f"A variable cannot be fixed at {show(value)}.")
        assign(self, value=value)

    def distribution(self, parents: Values) -> dist.Distribution:
        value = jnp.asarray(self.value, float if self.kind == "continuous" else int)
        return dist.Delta(value, validate_args=False)

    def __str__(self) -> str:
        return f"set to {repr(self.levels[int(self.value)]) if self.levels else show(self.value)}"


@node
class Shifted:
    """A numeric mechanism plus a constant."""

    base: Any
    amount: Numbers

    def __post_init__(self) -> None:
        assign(self, amount=parameter(self.amount, "A shift"))

    @property
    def kind(self) -> Kind:
        return self.base.kind

    @property
    def parents(self) -> tuple[Name, ...]:
        return self.base.parents

    def distribution(self, parents: Values) -> Affine:
        amount = jnp.asarray(self.amount, float if self.kind == "continuous" else int)
        return Affine(self.base.distribution(parents), amount)

    def abduct(self, key: Array, value: Array, parents: Parents) -> Any:
        return self.base.abduct(key, value - self.amount, parents)

    def predict(self, noise: Any, parents: Parents) -> Array:
        return self.base.predict(noise, parents) + self.amount

    def __str__(self) -> str:
        return f"{self.base}\nshift: {show(self.amount)}"


def intervened(column: Column, old: Mechanism, change: Any, columns: Mapping[Name, Column]) -> Mechanism:
    """The mechanism that `do` puts in the place of `old`."""
    if isinstance(change, Shift):
        amount = parameter(change.amount, "A shift")
        if column.is_categorical:
            raise InputError(f"{column.name!r} is categorical, so it cannot be shifted. Set it to a level.")
        if amount.ndim or (column.is_integer and not traced(amount) and amount % 1):
            raise InputError(f"{column.name!r} is {column.kind}, and cannot be shifted by {show(amount)}.")
        return _shifted(old, amount / column.unit)
    if not isinstance(change, Mechanism):
        value = column.from_units(change) if traced(change) else encode_value(column, change)
        return Fixed(value, column.kind, column.levels)
    for used in (column, *(columns[name] for name in change.parents if name in columns)):
        if used.is_rescaled:
            raise InputError(
                f"Rules see {used.name!r} as (value - {used.offset!r}) / {used.unit!r}. Write a new one "
                "on that scale, and build TSCM(model.mechanisms | {name: new}, columns=model.columns)."
            )
    return change


def _shifted(mechanism: Any, amount: Numbers) -> Mechanism:
    if isinstance(mechanism, Fixed):
        return replace(mechanism, value=mechanism.value + amount)
    if isinstance(mechanism, Atoms):  # move the atoms themselves, which must be matched exactly
        otherwise = None if mechanism.otherwise is None else _shifted(mechanism.otherwise, amount)
        return Atoms(mechanism.values + amount, mechanism.probabilities, otherwise)
    if isinstance(mechanism, Shifted):
        return Shifted(mechanism.base, mechanism.amount + amount)
    return Shifted(mechanism, amount)
