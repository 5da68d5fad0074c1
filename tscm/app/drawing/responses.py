"""How a variable responds to its parents, worked out from its mechanism's draws."""

from collections.abc import Mapping
from typing import Annotated, NamedTuple

import numpy as np

from tscm.app.drawing.style import SERIES, label
from tscm.data.columns import Column, Name
from tscm.data.counting import commonest
from tscm.data.table import Table
from tscm.inference.diagnostics.predictive import family_rows, outcomes
from tscm.model.runtime.blocks import LocalModel
from tscm.model.tscm import TSCM

DAY = 86_400
POINTS, OTHERS, DRAWS = 16, 64, 64  # values of the cause, rows that stand for the rest, and draws in each


class Response(NamedTuple):
    """The mean of an effect, or the probabilities of its commonest levels, along one cause."""

    points: list[str] | np.ndarray  # the cause's levels, or its values
    series: dict[str, np.ndarray]
    dated: bool  # whether the cause's values are seconds since 1970


def response(model: TSCM, cause: Name, effect: Name, table: Table) -> Response:
    """The other parents keep the values that they have in the table, and the result is averaged over them."""
    (_, values), source, target = family_rows(model, effect, table), model.column(cause), model.column(effect)
    points = span(source, values[cause], POINTS, trim=0.025)
    chosen = np.random.default_rng(0).choice(len(values[cause]), OTHERS)
    cells = {name: np.tile(x[chosen], len(points)) for name, x in values.items()}
    drawn = outcomes(
        LocalModel(model, effect), cells | {cause: points.repeat(OTHERS)}, len(points) * OTHERS, DRAWS
    )
    means = drawn.reshape(len(points), OTHERS, -1).mean(axis=1, dtype=float)
    if target.is_categorical:
        common = span(target, values[effect], len(SERIES))
        series = dict(zip(levels(target, common), means.T[common.astype(int)], strict=True))
    else:
        series = {"mean": in_units(target, means.mean(axis=1))}
    shown = levels(source, points) if source.is_categorical else in_units(source, points)
    return Response(shown, series, cause in table.roots)


def outcomes_at(
    model: TSCM, name: Name, cells: Mapping[Name, np.ndarray], draws: int
) -> Annotated[np.ndarray, "points outcomes"]:
    """At each point, a category's probabilities or many draws of a number, in its own units."""
    column, points = model.column(name), np.broadcast(*cells.values()).size
    rows = {key: np.broadcast_to(x, points) for key, x in cells.items()}
    found = outcomes(LocalModel(model, name), rows, points, draws)
    return found if column.is_categorical else in_units(column, found)


def span(column: Column, values: np.ndarray, count: int, trim: float = 0.0) -> np.ndarray:
    """Up to `count` encoded values in order: the commonest levels, or numbers across the bulk."""
    if column.is_categorical or len(np.unique(values)) <= min(count, POINTS):
        return np.sort(commonest(values, count))
    even = np.linspace(*bulk(values, trim), count)
    return np.unique(even.round()) if column.is_integer else even


def bulk(values: np.ndarray, trim: float = 0.0) -> tuple[float, float]:
    """The range of the values, less a share at each end and less any that lie far beyond the rest."""
    low, first, last, high = np.quantile(values, [trim, 0.02, 0.98, 1 - trim])
    if first < last:
        low, high = max(low, 2 * first - last), min(high, 2 * last - first)
    return (low, high) if low < high else (values.min() - 0.5, values.max() + 0.5)


def in_units(column: Column, values: np.ndarray) -> np.ndarray:
    return column.in_units(np.asarray(values, float))


def levels(column: Column, codes: np.ndarray) -> list[str]:
    return [label(column.levels[int(code)]) for code in codes]


def date_text(seconds: float, step: float) -> str:
    """Seconds since 1970 as a date, with the time of day if `step` is shorter than a day."""
    return str(np.datetime64(round(seconds), "s"))[: 10 if step >= DAY else 19].replace("T", " ")


def date_ticks(low: float, high: float) -> tuple[np.ndarray, list[str]]:
    """Two places between two times, since dates are wide, and their labels."""
    places, step = low + (high - low) * np.array([0.2, 0.8]), (high - low) / 5
    places = np.round(places / DAY) * DAY if step >= DAY else places
    return places, [date_text(place, step) for place in places]
