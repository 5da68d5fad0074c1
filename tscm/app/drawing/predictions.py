"""What a model expects of a variable in each row of its own table, beside what the row holds.

The report's figures all come from these, and so serve any kind of mechanism.
"""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Annotated, Any

import numpy as np

from tscm._util.errors import InputError
from tscm.app.drawing.groups import Rows
from tscm.app.drawing.settings import SETTINGS
from tscm.app.drawing.wording import DAY
from tscm.data.columns import Column, Name
from tscm.data.series.clock import Clock
from tscm.data.table import Table
from tscm.inference.diagnostics.predictive import outcomes
from tscm.inference.missing.completion import complete
from tscm.model.runtime.blocks import LocalModel
from tscm.model.runtime.keys import COMPLETE
from tscm.model.tscm import TSCM

AFFIRMATIVE = {"1", "1.0", "true", "yes", "y"}
Outcomes = Annotated[np.ndarray, "rows outcomes"]


@dataclass(frozen=True, eq=False)
class Predictions:
    """A variable in the rows that hold it, outside experiments on it. Numbers are in the table's units.

    Attributes:
        column: The variable.
        levels: The commonest levels of a category. A yes/no variable has one, and a number has none.
        parents: The cells of each parent, with NaN where they are missing.
        observed: A number's value, or whether the row has each level.
        expected: The model's mean of `observed`, given the row's parents.
        draws: Some values of a number from the model. A category has none.
        weights: How much each row counts.
        units: The number of each row's unit. Rows of different units are independent.
    """

    column: Column
    levels: list[str]
    parents: dict[Column, Rows]
    observed: Outcomes
    expected: Outcomes
    draws: Annotated[np.ndarray, "rows draws"]
    weights: Rows
    units: Rows

    @property
    def rows(self) -> int:
        return len(self.weights)

    @property
    def spread(self) -> float:
        """The standard deviation of a number, which decides how many decimals its figures get."""
        return float(self.observed.std())

    @property
    def rare_levels(self) -> int:
        """How many levels have no outcome. The "no" of a yes/no variable does not count."""
        count = len(self.column.levels)
        return count - len(self.levels) if count > 2 else 0

    def parent(self, name: Name) -> Column:
        return next(column for column in self.parents if column.name == name)

    def holding(self, parents: Iterable[Column]) -> "Predictions":
        """The rows that hold all these parents, without the other parents."""
        kept = {column: self.parents[column] for column in parents}
        is_missing = np.isnan([self.weights, *kept.values()]).any(axis=0)
        return replace(self, parents=kept).take(np.flatnonzero(~is_missing))

    def take(self, rows: np.ndarray) -> "Predictions":
        own = {field.name: getattr(self, field.name) for field in fields(self)}
        arrays: dict[str, Any] = {name: x[rows] for name, x in own.items() if isinstance(x, np.ndarray)}
        return replace(self, parents={column: x[rows] for column, x in self.parents.items()}, **arrays)


def sampled(table: Table, seed: int) -> Table:
    """The rows that the figures come from: all of them, or a random sample of a long table."""
    levels = max(len(column.levels) for column in table.columns)
    most = min(SETTINGS.most_rows, SETTINGS.most_probabilities // max(levels, 1))
    if table.rows <= most:
        return table
    return table.take(np.sort(np.random.default_rng(seed).choice(table.rows, most, replace=False)))


def filled_in(model: TSCM, table: Table, seed: int) -> Table:
    """The table with its holes drawn from the model, so that a row which lacks one cause still counts."""
    causes = [table.names.index(cause) for cause, _ in model.edges]
    if table.observed[causes].all():
        return table
    try:
        return complete(table, dict(enumerate(model[name] for name in table.names)), (seed, COMPLETE))
    except InputError:  # some row is impossible under the model, so only the whole rows are used
        return table


def predictions(
    model: TSCM, name: Name, table: Table, filled: Table, seed: int = 0, clock: Clock | None = None
) -> Predictions | None:
    """A variable's predictions, or None if too few rows hold it.

    `filled` is from `filled_in`. In a series, `clock` turns the numbers of the steps back into times.
    """
    column, child = model.column(name), table.names.index(name)
    parents = {model.column(parent): table.names.index(parent) for parent in model[name].parents}
    weights = table.effective_weights
    rows = table.observed[child] & filled.usable((child, tuple(parents.values()))) & (weights > 0)
    count = int(rows.sum())
    if count < SETTINGS.fewest_rows:
        return None

    given = {parent.name: filled.values[place, rows] for parent, place in parents.items()}
    each = int(np.clip(SETTINGS.draws // count, 4, 256))
    predicted = outcomes(LocalModel(model, name), given, count, each, seed).astype(float)
    own = column.in_units(table.values[child, rows])
    if column.is_categorical:
        codes = _shown_levels(column, own)
        levels = [str(column.levels[code]) for code in codes]
        observed, expected, draws = 1.0 * (own[:, None] == codes), predicted[:, codes], np.empty((count, 0))
    else:
        # A heavy-tailed noise may have no mean, so draws stop one range's width beyond the data.
        draws = column.in_units(predicted).clip(own.min() - np.ptp(own), own.max() + np.ptp(own))
        levels, observed, expected = [], own[:, None], draws.mean(axis=1, keepdims=True)

    cells = dict(_as_read(parent, table.values[place, rows], clock) for parent, place in parents.items())
    units = np.arange(count) if table.units is None else table.units[rows].astype(int)
    return Predictions(column, levels, cells, observed, expected, draws, weights[rows], units)


def _as_read(column: Column, values: Rows, clock: Clock | None) -> tuple[Column, Rows]:
    """A column with its cells in the table's own units."""
    cells = column.in_units(values)
    if clock is None or column.name != clock.name:
        return column, cells
    times = clock.times(cells)
    if clock.scale == "numbers":
        return column, times.astype(float)
    seconds = times.astype("datetime64[s]").astype(float)
    return replace(column, date_step=1 if (seconds % DAY).any() else DAY), seconds


def affirmative(column: Column) -> int:
    """The code of the level that stands for a yes/no variable: one that says yes, or else the last."""
    words = [str(level).lower() for level in column.levels]
    return next((code for code, word in enumerate(words) if word in AFFIRMATIVE), len(words) - 1)


def is_yes_or_no(column: Column) -> bool:
    """Whether a column records an event, as 0 and 1 do, rather than two kinds, as male and female do."""
    return len(column.levels) == 2 and str(column.levels[affirmative(column)]).lower() in AFFIRMATIVE


def _shown_levels(column: Column, codes: Rows) -> Annotated[np.ndarray, "outcomes"]:
    """The codes of the levels that get an outcome, in their own order."""
    if len(column.levels) <= 2:
        return np.array([affirmative(column)])
    counts = np.bincount(codes.astype(int))
    common = np.clip(np.sum(counts >= SETTINGS.fewest_rows), 1, SETTINGS.outcomes)
    return np.sort(np.argsort(-counts, kind="stable")[:common])
