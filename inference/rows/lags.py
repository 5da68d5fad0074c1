"""Which lags matter, by forward selection on rough scores."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from tscm.data.columns import Column, Name
from tscm.data.series.clock import Timeline
from tscm.data.series.context import lagged_copies, with_context
from tscm.data.series.names import period_of
from tscm.data.series.seasons import without_seasons
from tscm.data.series.settings import STEPS
from tscm.data.table import Table, with_parent, without_parent
from tscm.inference.scoring.moments import Moments
from tscm.inference.scoring.rough import RoughScores
from tscm.inference.scoring.scores import DefaultScore

ROWS = 2048  # that the selection reads
MOST_CHOSEN = 8  # further parents of one child

Lag = tuple[Name, int]
"""A variable, and a number of steps back."""


def longest_lag(line: Timeline, variables: int) -> int:
    """The longest lag that can be weighed without losing too many rows to gaps and to the starts of units."""
    linked = int(np.count_nonzero(line.depth))
    most = min(STEPS.most_lags, linked // 20, STEPS.most_weighed // max(variables, 1))
    affordable = (lag for lag in range(most, 1, -1) if (line.depth >= lag).sum() >= STEPS.kept_share * linked)
    return next(affordable, 1)


def useful_lags(table: Table, line: Timeline, variables: Sequence[Name], longest: int) -> set[Lag]:
    """The lags up to `longest` that help to predict some variable, given the others and the clock."""
    table = _seasonally_adjusted(table, line)
    every = [(name, lag) for name in variables for lag in range(1, longest + 1)]
    wide = with_context(table, lagged_copies(table, line, every, shown=False))
    wide = wide.take(np.flatnonzero(line.depth >= longest))
    chosen = further_parents(wide, {}, dict.fromkeys(variables, wide.context))
    contexts = (wide.context[name] for parents in chosen.values() for name in parents)
    return {(context.source, context.lag) for context in contexts if context.role == "lag"}


def _seasonally_adjusted(table: Table, line: Timeline) -> Table:
    """The numbers without their seasons, which a rough fit follows too loosely to keep long lags out."""
    seasons = [period for name in table.context if (period := period_of(name, line.clock.name))]
    numbers = [i for i, own in enumerate(table.columns) if own.is_numeric and own.name not in table.context]
    if not (seasons and numbers):
        return table
    values, columns = table.values.copy(), list(table.columns)
    values[numbers] = without_seasons(values[numbers], np.rint(line.ticks), seasons)
    for index in numbers:
        columns[index] = Column(columns[index].name, "continuous")
    return replace(table, values=values, columns=tuple(columns))


def further_parents(
    table: Table, known: Mapping[Name, Iterable[Name]], offered: Mapping[Name, Iterable[Name]]
) -> dict[Name, list[Name]]:
    """For each child, those of the `offered` columns that pay their price beside its `known` parents."""
    rows = np.random.default_rng(0).permutation(table.rows)[:ROWS]
    scores = RoughScores(Moments(table.take(rows)), DefaultScore())
    position = {name: index for index, name in enumerate(table.names)}
    found = {}
    for child, names in offered.items():
        start = tuple(sorted(position[name] for name in known.get(child, ())))
        options = [position[name] for name in names if position[name] not in start]
        family = position[child], start
        for _ in range(2 * MOST_CHOSEN):
            taken = [option for option in options if option in family[1]]
            steps = [family, *(without_parent(family, parent) for parent in taken)]
            if len(taken) < MOST_CHOSEN:
                steps += [with_parent(family, option) for option in options if option not in taken]
            scores.fetch(steps)
            family, before = max(steps, key=scores.totals.__getitem__), family
            if family == before:
                break
        found[child] = [table.names[option] for option in options if option in family[1]]
    return found
