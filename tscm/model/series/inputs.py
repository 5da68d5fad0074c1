"""The inputs of one step of a series: earlier values and the clock. They are given, and so cost nothing."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array

from tscm._util.errors import InputError
from tscm.data.columns import Column, Kind, Name
from tscm.data.series.clock import Clock
from tscm.data.series.context import Rule, season_column
from tscm.data.series.names import period_of, split_lag
from tscm.model.assembly import column_of
from tscm.model.distributions.conditional import Point
from tscm.model.mechanisms.protocol import Mechanism, Values
from tscm.model.network import Network
from tscm.model.parts.description import Description
from tscm.model.parts.nodes import Numbers, assign, node, static
from tscm.model.parts.parents import Parents

ROUNDING = 1e-5  # the relative error that 32 bits may leave in a sum


class Given(Point):
    """A law under which any value has a log-probability of 0."""

    def log_prob(self, value: Numbers) -> Array:
        return jnp.zeros(jnp.broadcast_shapes(jnp.shape(value), self.batch_shape))


@node
class Input:
    """An earlier value, or the place in a season. A path with no history takes one of `starts`."""

    kind: Kind = static()
    levels: tuple[Hashable, ...] = static(default=())
    starts: tuple[float, ...] = static(default=(0.0,))
    parents = ()

    def distribution(self, parents: Values) -> Given:
        return Given(jnp.asarray(self.starts[0], float if self.kind == "continuous" else int))

    def describe(self) -> Description:
        return {"input": "given at each step"}


@node
class Ticks:
    """The number of the step. It also holds how a table's rows become steps."""

    clock: Clock = static()
    unit: Name = static(default=None)
    starts: tuple[float, ...] = static(default=(0.0,))
    kind: ClassVar[Kind] = "continuous"
    parents = ()

    def __post_init__(self) -> None:
        assign(self, clock=Clock(*self.clock))  # a model file holds a plain tuple

    def distribution(self, parents: Values) -> Given:
        return Given(jnp.zeros(()))

    def describe(self) -> Description:
        return {"input": f"the steps of {self.clock.interval()} since the start"}


@node
class Successor:
    """A variable that its last value fixes, such as a weekday, an age or a patient's sex."""

    last: Name = static()
    rule: Rule = static()
    kind: Kind = static()
    levels: tuple[Hashable, ...] = static(default=())
    deterministic = True

    def __post_init__(self) -> None:
        assign(self, rule=Rule(*self.rule))

    @property
    def parents(self) -> tuple[Name, ...]:
        return (self.last,)

    def distribution(self, parents: Values) -> Point:
        def following(values: Values) -> Array:
            if not self.rule.before:
                return values[self.last] + self.rule.increment
            nearest = jnp.abs(values[self.last][:, None] - jnp.array(self.rule.before)).argmin(axis=1)
            return jnp.array(self.rule.after)[nearest]

        value = Parents.of(parents).read(following)
        if self.kind == "continuous":
            return Point(value, ROUNDING * (jnp.abs(value) + abs(self.rule.increment)))
        return Point(value.round().astype(int))

    def describe(self) -> Description:
        if self.rule.before:
            return {"value": f"the next in a cycle after {self.last}"}
        return {"value": f"{self.last} + {self.rule.increment:.4g}" if self.rule.increment else self.last}


class Inputs(NamedTuple):
    """What a step reads, by the names of its inputs."""

    clock: Clock
    unit: Name
    lags: dict[Name, tuple[Name, int]]  # the variable, and how many steps earlier
    seasons: dict[Name, float]  # the period

    @classmethod
    def of(cls, step: Network) -> "Inputs":
        parts: Iterable[Any] = step.mechanisms.values()
        ticks = next((part for part in parts if isinstance(part, Ticks)), None)
        if ticks is None:
            raise InputError("This is not the step of a model with time, since it has no clock.")
        given = [name for name, part in step.mechanisms.items() if isinstance(part, Input)]
        variables = [name for name in step.names if name not in given]
        seasons = {name: period for name in given if (period := period_of(name, ticks.clock.name))}
        lags = {name: split_lag(name, variables) for name in given if name not in seasons}
        return cls(ticks.clock, ticks.unit, lags, seasons)

    @property
    def names(self) -> list[Name]:
        return [*self.lags, self.clock.name, *self.seasons]

    @property
    def longest(self) -> int:
        return max((lag for _, lag in self.lags.values()), default=0)

    def readings(self, ticks: Numbers) -> dict[Name, Numbers]:
        """The inputs that the clock gives at some steps."""
        whole = ticks.round()
        return {self.clock.name: ticks} | {name: whole % period for name, period in self.seasons.items()}


def with_inputs(
    mechanisms: Mapping[Name, Mechanism], time: Name, unit: Name
) -> tuple[dict[Name, Mechanism], list[Column]]:
    """Written mechanisms with an input for each lag and season that they read, and those inputs' columns."""
    if not isinstance(mechanisms, Mapping) or not mechanisms:
        raise InputError("A model needs a mapping from one or more names to their mechanisms.")
    for name in (name for name in (time, unit) if name in mechanisms):
        raise InputError(f"{name!r} names the time or the unit, so it cannot be a variable too.")
    inputs: dict[Name, Mechanism] = {time: Ticks(Clock(time), unit)}
    columns = []
    for label in dict.fromkeys(x for part in mechanisms.values() for x in getattr(part, "parents", ())):
        name, lag = split_lag(label, mechanisms)
        if lag:
            column = replace(column_of(name, mechanisms[name]), name=label)
            inputs[label] = Input(column.kind, column.levels)
            columns.append(column)
        elif label not in mechanisms and (period := period_of(label, time)):
            column = season_column(label, period)
            inputs[label] = Input(column.kind, column.levels)
    return {**mechanisms, **inputs}, columns
