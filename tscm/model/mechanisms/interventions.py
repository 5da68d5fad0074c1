"""Interventions: a variable set to a value, shifted, or given another mechanism."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from numbers import Number
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from tscm._util.errors import InputError
from tscm.data.columns import Column, Kind, Name
from tscm.data.encoding import encode_column, encode_value
from tscm.model.distributions.conditional import Affine, Point
from tscm.model.mechanisms.protocol import (
    Mechanism,
    Values,
    exact_values,
    finite_support,
    is_deterministic,
    noise_law,
    ruler_of,
)
from tscm.model.parts.description import Description, description_of
from tscm.model.parts.nodes import Numbers, assign, node, parameter, show, static, traced
from tscm.model.parts.parents import Parents
from tscm.model.parts.steps import Scales


@dataclass(frozen=True)
class Shift:
    """In `do`: add `amount` to a number, which keeps its causes and its noise.

    Args:
        amount: In the variable's own units. It is one number, or one for each row.

    Examples:
        >>> model = tscm.TSCM({"x": tscm.Continuous()})
        >>> model.counterfactual({"x": [1.0]}, {"x": tscm.Shift(2.0)})["x"].tolist()
        [3.0]
    """

    amount: Numbers


@node
class Fixed:
    """A variable that is set to one encoded value, or to one for each row."""

    value: Numbers
    kind: Kind = static()
    levels: tuple[Hashable, ...] = static(default=())
    parents = ()
    deterministic = True

    def __post_init__(self) -> None:
        value = parameter(self.value, "A fixed value")
        stray = self.levels and not traced(value) and not np.isin(value, range(len(self.levels))).all()
        if value.ndim > 1 or stray:
            raise InputError(f"A variable cannot be fixed at {show(value)}.")
        assign(self, value=value)

    def distribution(self, parents: Values) -> Point:
        return Point(jnp.asarray(self.value, float if self.kind == "continuous" else int))

    def noise_law(self) -> None:
        return None

    def exact_values(self) -> Numbers:
        return self.value.ravel() if traced(self.value) else np.unique(self.value)

    def finite_support(self) -> Numbers | None:
        return None if traced(self.value) and self.value.ndim else self.exact_values()

    def shifted(self, amount: Numbers) -> "Fixed":
        return replace(self, value=self.value + amount)

    def stepped(self, step: "Fixed", scales: Scales) -> dict[str, Any]:
        return {"value": self.value}

    def describe(self) -> Description:
        if self.value.ndim:
            return {"set to": f"a value for each of {len(self.value):,} rows"}
        labelled = self.levels and not traced(self.value)
        return {"set to": repr(self.levels[int(self.value)]) if labelled else show(self.value)}


@node
class Shifted:
    """A numeric mechanism plus a constant, or plus an amount for each row."""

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

    @property
    def deterministic(self) -> bool:
        return is_deterministic(self.base)

    def distribution(self, parents: Values) -> Affine:
        amount = jnp.asarray(self.amount, float if self.kind == "continuous" else int)
        return Affine(self.base.distribution(parents), amount)

    def abduct(self, key: Array, value: Array, parents: Parents) -> Any:
        return self.base.abduct(key, self.distribution(parents).to_noise(value), parents)

    def predict(self, noise: Any, parents: Parents) -> Array:
        return self.base.predict(noise, parents) + self.amount

    def noise_law(self) -> Any:
        return noise_law(self.base)

    def exact_values(self) -> Numbers:
        return np.zeros(0) if self.amount.ndim else exact_values(self.base) + self.amount

    def ruler(self) -> Any:
        ruler = ruler_of(self.base)
        return None if ruler is None or self.amount.ndim else replace(ruler, shift=ruler.shift + self.amount)

    def finite_support(self) -> Numbers | None:
        values = finite_support(self.base)
        return None if values is None or self.amount.ndim else values + self.amount

    def shifted(self, amount: Numbers) -> "Shifted":
        return Shifted(self.base, self.amount + amount)

    def stepped(self, step: "Shifted", scales: Scales) -> dict[str, Any]:
        return {"amount": self.amount}

    def describe(self) -> Description:
        return description_of(self.base) | {"shift": show(self.amount)}


def shifted(mechanism: Any, amount: Numbers) -> Mechanism:
    """A mechanism plus an encoded amount. One with exact values moves them by its own method `shifted`."""
    return mechanism.shifted(amount) if hasattr(mechanism, "shifted") else Shifted(mechanism, amount)


def intervened(column: Column, old: Mechanism, change: Any, columns: Mapping[Name, Column]) -> Mechanism:
    """The mechanism that `do` puts in the place of `old`."""
    if isinstance(change, Shift):
        return shifted(old, _encoded_shift(column, change))
    if isinstance(change, Fixed):
        return change
    if not isinstance(change, Mechanism):
        return Fixed(encoded_setting(column, change), column.kind, column.levels)
    for used in (column, *(columns[name] for name in change.parents if name in columns)):
        if used.is_rescaled:
            raise InputError(
                f"Rules see {used.name!r} as (value - {used.offset!r}) / {used.unit!r}. Write a new one "
                "on that scale, and build TSCM(model.mechanisms | {name: new}, columns=model.columns)."
            )
    return change


def _encoded_shift(column: Column, shift: Shift) -> Numbers:
    amount = parameter(shift.amount, "A shift")
    if column.is_categorical:
        raise InputError(f"{column.name!r} is categorical, so it cannot be shifted. Set it to a level.")
    if amount.ndim > 1 or (column.is_integer and not traced(amount) and (amount % 1).any()):
        raise InputError(f"{column.name!r} is {column.kind}, and cannot be shifted by {show(amount)}.")
    return amount / column.unit


def encoded_setting(column: Column, value: Any) -> Numbers:
    """One value, or one for each row. In a JAX array a level is given by its code."""
    if traced(value) or (isinstance(value, jax.Array) and value.ndim and column.is_categorical):
        numbered = [(code, x) for code, x in enumerate(column.levels) if isinstance(x, Number)]
        if any(code != level for code, level in numbered):
            raise InputError(
                f"In a JAX array, the labels of {column.name!r} could be taken for their codes. "
                "Give them as Python or NumPy values."
            )
        return column.from_units(value)
    one_a_row = isinstance(value, list | np.ndarray | jax.Array | pd.Series | pd.Index | pd.Categorical)
    if not one_a_row or np.ndim(value) != 1:
        return encode_value(column, value)
    encoded = encode_column(column, pd.Series(np.asarray(value) if isinstance(value, jax.Array) else value))
    if np.isnan(encoded).any():
        raise InputError(
            f"{column.name!r} is set to a missing value in row {np.isnan(encoded).argmax() + 1}."
        )
    return encoded
