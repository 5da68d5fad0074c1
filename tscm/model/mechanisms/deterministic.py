"""A variable that is an exact function of its parents."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, get_args

import jax
import jax.numpy as jnp
from jax import Array

from tscm._util.errors import InputError
from tscm.data.columns import Column, Kind, Name
from tscm.model.distributions.conditional import Point
from tscm.model.mechanisms.categorical import as_labels, require_distinct
from tscm.model.mechanisms.checks import known_outputs
from tscm.model.mechanisms.protocol import Values
from tscm.model.parts.description import Description
from tscm.model.parts.leaves import as_leaf
from tscm.model.parts.nodes import assign, node, static
from tscm.model.parts.parents import Parents
from tscm.model.parts.steps import Scales

_ROUNDINGS = 16  # the rounding errors that a function of a few steps may gather


@node
class Deterministic:
    """An exact function of the parents, such as a total or a ratio. It has no noise, and is never fitted.

    A row that obeys it has log-probability 0, and any other row is impossible.

    Args:
        value: A leaf, a partition, or a JAX function whose arguments are named after parents.
        kind: "continuous", or "discrete" to round the value. With `levels` it is "categorical".
        levels: The labels of a category. The value is then a position among them.
        tolerance: How far a recorded value may be off, as in a table with two decimals. The rounding of
            floating-point numbers is always allowed for.
        step: With it, a number is rounded to a multiple of this.

    Examples:
        >>> area = tscm.Deterministic(lambda side: side**2)
        >>> model = tscm.TSCM({"side": tscm.Continuous(), "area": area})
        >>> model.do({"side": 3.0}).sample(1)["area"].tolist()
        [9.0]
    """

    value: Any
    kind: Kind = static(default="continuous")
    levels: tuple[Hashable, ...] = static(default=())
    tolerance: float = static(default=0.0)
    step: float = static(default=0.0)
    deterministic = True

    def __post_init__(self) -> None:
        assign(
            self, value=as_leaf(self.value), levels=as_labels(self.levels), tolerance=float(self.tolerance)
        )
        if self.levels:
            assign(self, kind="categorical")
        if self.kind not in get_args(Kind):
            raise InputError(f"The kind must be one of {get_args(Kind)}, not {self.kind!r:.40}.")
        if not 0 <= self.step < float("inf"):
            raise InputError(f"The step cannot be {self.step}.")
        if not self.tolerance >= 0:
            raise InputError(f"The tolerance cannot be {self.tolerance}.")

    @property
    def parents(self) -> tuple[Name, ...]:
        return self.value.parents

    def check(self, columns: Mapping[Name, Column]) -> None:
        if self.kind == "categorical":
            require_distinct(self.levels)
        for _, outputs, _ in known_outputs(self.value):
            if outputs:
                raise InputError(f"The value must be a number, not a vector of {outputs[0]}.")

    def distribution(self, parents: Values) -> Point:
        parents = Parents.of(parents)
        value = self.predict(None, parents)
        if self.kind != "continuous":
            return Point(value, self.tolerance if self.kind == "discrete" else 0.0)
        return Point(value, self.tolerance + jax.lax.stop_gradient(self._rounding_error(value, parents)))

    def _rounding_error(self, value: Array, parents: Parents) -> Array:
        """To first order, a relative error e in a parent x moves the value f by e * |x * df/dx|."""
        size = jnp.abs(value)
        for name, x in parents.items():
            if name in self.parents and jnp.issubdtype(x.dtype, jnp.floating):

                def with_parent(x: Array, name: Name = name) -> Array:
                    return self.predict(None, replace(parents, arrays={**parents.arrays, name: x}))

                size += jnp.nan_to_num(jnp.abs(jax.jvp(with_parent, (x,), (x,))[1]), posinf=0.0)
        return _ROUNDINGS * jnp.finfo(value.dtype).eps * size

    def abduct(self, key: Array, value: Array, parents: Parents) -> None:
        return None

    def predict(self, noise: None, parents: Parents) -> Array:
        value = parents.read(self.value).astype(float)
        value = jnp.round(value / self.step) * self.step if self.step else value
        return value if self.kind == "continuous" else jnp.round(value).astype(int)

    def stepped(self, step: "Deterministic", scales: Scales) -> dict[str, Any]:
        return {"value": self.value}

    def describe(self) -> Description:
        if self.levels:
            return {"levels": ", ".join(map(str, self.levels)), "position": self.value}
        return {"value" if self.kind == "continuous" and not self.step else "value, rounded": self.value}
