"""A typed table, as learners and searches read it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np

from tscm.data.columns import Column, Name
from tscm.data.notices import Notice

Family = tuple[int, tuple[int, ...]]
"""A child and its sorted parents, as positions in `Table.columns`."""


def with_parent(family: Family, parent: int) -> Family:
    return family[0], tuple(sorted((*family[1], parent)))


def without_parent(family: Family, parent: int) -> Family:
    return family[0], tuple(other for other in family[1] if other != parent)


class Context(NamedTuple):
    """What a column stands for that was added to allow for dependent rows. Nothing causes such a column."""

    role: Literal["lag", "unit mean", "clock", "unit"]  # the last is a user's column that labels the units
    source: Name = None  # the user's column that it was made from
    lag: int = 0
    shown: bool = False  # whether it is a node of the graph that users get


@dataclass(frozen=True, eq=False)
class Table:
    """The usable columns of a user's table, encoded as each `Column` says, in float64.

    A learner or a rung is given one. `found.table` is that of a search.

    Attributes:
        columns: The type of each usable column.
        values: `[columns, rows]`, with NaN where a cell is missing.
        intervened: `[columns, rows]`, True where an experiment set the cell.
        weights: How much each row counts in a fitted model, or None if all count alike.
        units: A number for the unit of each row, such as its patient, or None if rows share no unit.
        context: The columns that were added to a series or a panel, such as lagged copies.

    Examples:
        >>> table = tscm.discover(tscm.random_model(3, seed=0).sample(200), preset="fast").table
        >>> table.names, table.rows
        (['x0', 'x1', 'x2'], 200)
    """

    columns: tuple[Column, ...]
    values: Annotated[np.ndarray, "columns rows"]
    intervened: Annotated[np.ndarray, "columns rows"]
    set_aside: Mapping[Name, str] = field(default_factory=dict)  # the other columns, with the reason
    notices: tuple[Notice, ...] = ()
    roots: frozenset[Name] = frozenset()  # the dates, which only one another can cause
    dependent: tuple[frozenset[Name], ...] = ()  # groups in which each column follows from the rest
    order: tuple[Name, ...] = ()  # the names as the user's table has them, set aside or not
    weights: Annotated[np.ndarray, "rows"] | None = None
    units: Annotated[np.ndarray, "rows"] | None = None
    context: Mapping[Name, Context] = field(default_factory=dict)
    summaries: list[Any] = field(default_factory=list, init=False, repr=False)  # a cache, for the learners

    @property
    def names(self) -> list[Name]:
        return [column.name for column in self.columns]

    @property
    def all_names(self) -> list[Name]:
        """Every variable of the user's table, in its order, with those that are set aside."""
        return list(self.order) or [*self.names, *self.set_aside]

    @property
    def rows(self) -> int:
        return int(self.values.shape[1])

    @property
    def hidden(self) -> list[Name]:
        """The context that is no node of the graph that users get."""
        return [name for name, context in self.context.items() if not context.shown]

    @property
    def unit_label(self) -> Name:
        """The column that names the units, if it stays a variable, and else None."""
        return next((name for name, context in self.context.items() if context.role == "unit"), None)

    def head(self, rows: int) -> "Table":
        """The first `rows` rows, which in the canonical order are a random sample."""
        return self if rows >= self.rows else self.take(np.arange(rows))

    def take(self, rows: np.ndarray) -> "Table":
        """The table on the rows at some positions."""
        weights = None if self.weights is None else self.weights[rows]
        values, intervened = self.values.take(rows, axis=1), self.intervened.take(rows, axis=1)
        units = None if self.units is None else self.units[rows]
        return replace(self, values=values, intervened=intervened, weights=weights, units=units)

    def without(self, names: Collection[Name]) -> "Table":
        """The table as if it had never had some columns."""
        kept = [index for index, name in enumerate(self.names) if name not in names]
        return replace(
            self,
            columns=tuple(self.columns[index] for index in kept),
            values=self.values[kept],
            intervened=self.intervened[kept],
            roots=self.roots.difference(names),
            dependent=tuple(group for group in self.dependent if group.isdisjoint(names)),
            order=tuple(name for name in self.all_names if name not in names),
            context={name: context for name, context in self.context.items() if name not in names},
        )

    def setting_aside(self, reasons: Mapping[Name, str]) -> "Table":
        """The table in which some further columns are not used."""
        set_aside = {**self.set_aside, **reasons}
        return replace(self.without(reasons), set_aside=set_aside, order=tuple(self.all_names))

    def source_of(self, name: Name) -> Name:
        """The user's column that a lagged copy or a unit mean was made from. Any other is its own source."""
        context = self.context.get(name)
        return name if context is None or context.role == "clock" else context.source

    def only_where(self, rows: Annotated[np.ndarray, "rows"]) -> "Table":
        """The table with the same shape and values, in which only the marked rows are `usable`."""
        table = replace(self, intervened=self.intervened | ~rows)
        object.__setattr__(table, "summaries", self.summaries)
        return table

    @cached_property
    def effective_weights(self) -> Annotated[np.ndarray, "rows"]:
        """The weights, scaled to add up to Kish's effective number of rows so that they add no evidence."""
        if self.weights is None:
            return np.ones(self.rows)
        return self.weights * self.weights.sum() / (self.weights @ self.weights)

    @cached_property
    def observed(self) -> Annotated[np.ndarray, "columns rows"]:
        """True where a cell is not missing."""
        return ~np.isnan(self.values)

    def usable(self, family: Family) -> Annotated[np.ndarray, "rows"]:
        """The rows that inform a mechanism: the family is observed and no experiment set the child."""
        child, parents = family
        return self.observed[[child, *parents]].all(axis=0) & ~self.intervened[child]
