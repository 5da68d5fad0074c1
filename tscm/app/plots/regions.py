"""A mechanism's regions and what it predicts in them, drawn over the data."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from tscm._util.errors import InputError
from tscm.app.drawing.predictions import affirmative
from tscm.app.drawing.style import GREY, INK, SERIES, label
from tscm.app.drawing.wording import date_text
from tscm.app.plots.diagrams import finished
from tscm.app.plots.sides import MAX_LEVELS, Side, bulk, in_units, left_out, levels, span
from tscm.data.columns import Column, Name
from tscm.data.table import Table
from tscm.inference.diagnostics.predictive import family_rows, outcomes, table_for
from tscm.model.parts.description import Chances, description_of
from tscm.model.parts.partitions import Among, Between, regions
from tscm.model.runtime.blocks import LocalModel
from tscm.model.tscm import TSCM

MAX_POINTS, MAX_STEPS = 2000, 30
FINE = 400  # steps along a number in which borders are sought
Values = Mapping[Name, np.ndarray]


def plot_regions(model: TSCM, name: Name, table: Any, parents: Sequence[Name] | None = None) -> Figure:
    """Draw a variable's mechanism over the rows of a table, along one or two of its `parents`.

    Args:
        model: A fitted or written model.
        name: One of its variables.
        table: Rows of its variables.
        parents: By default the first two that it reads. Any other is held at its median or commonest level.

    Returns:
        A Matplotlib figure.

    Examples:
        >>> model = tscm.TSCM({"x": tscm.Continuous(), "y": tscm.Continuous(tscm.Split("x", 0.0, 1.0, 3.0))})
        >>> tscm.plot_regions(model, "y", model.sample(100)).axes[0].get_xlabel()
        'x'
    """
    typed = table_for(model, table)
    known = list(model[name].parents)
    parents = known[:2] if parents is None else parents
    chosen = list(parents) if isinstance(parents, list | tuple) else [parents]
    if not known:
        raise InputError(f"{name!r} has no parents, so it has no regions. See plot_noise or plot_samples.")
    if len(chosen) not in (1, 2) or len({*chosen} & {*known}) < len(chosen):
        raise InputError(f"Choose one or two of the parents of {name!r}: {', '.join(map(repr, known))}.")
    axes = plt.subplots(figsize=(7, 4.8), layout="constrained")[1]
    draw_regions(axes, model, name, typed, chosen)
    return finished(axes)


def draw_regions(axes: Axes, model: TSCM, name: Name, table: Table, parents: Sequence[Name]) -> None:
    values = observed(model, name, table)
    held = {key: _typical(model.column(key), x) for key, x in values.items()}
    sides = [Side(model.column(parent), values[parent]) for parent in parents]
    chosen = np.random.default_rng(0).permutation(len(values[name]))[:MAX_POINTS]
    rows = {key: x[chosen] for key, x in values.items()}
    (_along_one if len(sides) == 1 else _over_two)(axes, model, name, rows, held, *sides)
    _borders(axes, model, name, held, sides)
    others = [model.column(parent) for parent in model[name].parents if parent not in parents]
    fixed = ", ".join(f"{label(c.name)} = {_shown(c, held[c.name])}" for c in others)
    axes.set_title(label(name, 40) + (f", where {label(fixed, 60)}" if fixed else ""), loc="left", size=10)


def observed(model: TSCM, name: Name, table: Table) -> Values:
    usable, values = family_rows(model, name, table)
    if not usable.any():
        raise InputError(f"No row of the table holds {name!r} and all its parents.")
    return values


def _outcomes_at(model: TSCM, name: Name, cells: Values, draws: int) -> np.ndarray:
    """At each point, a category's probabilities or many draws of a number, in its own units."""
    column, points = model.column(name), np.broadcast(*cells.values()).size
    rows = {key: np.broadcast_to(x, points) for key, x in cells.items()}
    found = outcomes(LocalModel(model, name), rows, points, draws)
    return found if column.is_categorical else in_units(column, found)


def _along_one(axes: Axes, model: TSCM, name: Name, rows: Values, held: Values, x: Side) -> None:
    """A number's median and 90% range over its values, or a category's probabilities beside its shares."""
    column, (points, edges) = model.column(name), x.cells(120)
    predicted, places = _outcomes_at(model, name, {**held, x.name: points}, 8192), x.place(rows[x.name], 0)
    stepped = x.column.is_categorical or len(points) <= MAX_STEPS
    along = np.repeat(edges, 2)[1:-1] if stepped else (edges[1:] + edges[:-1]) / 2
    predicted = predicted.repeat(1 + stepped, axis=0)
    if column.is_categorical:
        shown, groups, keys = span(column, rows[name], len(SERIES)), _groups(x, rows[x.name]), []
        omitted = left_out(column, rows[name], shown)
        if len(column.levels) == 2:  # the other level's curve would only mirror it
            shown = np.array([affirmative(column)])
        for code, text, colour in zip(shown, levels(column, shown), SERIES, strict=False):
            keys += axes.plot(along, predicted[:, int(code)], color=colour, lw=2, label=text)
            shares = [(np.median(places[group]), np.mean(rows[name][group] == code)) for group in groups]
            axes.plot(*np.transpose(shares), "o", color=colour, mec="white")
        last: Artist = Line2D([], [], marker="o", ls="", color=GREY, label="share in the data")
        axes.set(ylim=(-0.03, 1.03), ylabel=f"probability of {label(name)}{omitted}")
    else:
        y, (low, middle, high) = Side(column, rows[name]), np.quantile(predicted, [0.05, 0.5, 0.95], axis=1)
        axes.scatter(places, y.place(rows[name], 1), s=7, c=GREY, alpha=0.5, lw=0)
        keys = axes.plot(along, middle, color=SERIES[0], lw=2, label="median", zorder=3)
        last = axes.fill_between(along, low, high, lw=0, color=SERIES[0], alpha=0.15, label="90% range")
        y.mark(axes, "y")
    x.mark(axes, "x")
    axes.legend(handles=[*keys, last], fontsize=8)  # by itself, it would drop a level that starts with "_"


def _groups(x: Side, values: np.ndarray) -> list[np.ndarray]:
    """The rows at each of a few values, or in each tenth of the range."""
    if x.column.is_categorical or len(np.unique(values)) <= MAX_LEVELS:
        return [values == code for code in x.codes if code in values]
    tenth = np.searchsorted(np.quantile(values, np.arange(1, 10) / 10), values)
    return [tenth == part for part in np.unique(tenth)]


def _over_two(axes: Axes, model: TSCM, name: Name, rows: Values, held: Values, x: Side, y: Side) -> None:
    """The model's mean, or a blend of its levels, behind the rows in the same colours."""
    column, (xs, x_edges), (ys, y_edges) = model.column(name), x.cells(64), y.cells(48)
    grid = {x.name: np.tile(xs, len(ys)), y.name: ys.repeat(len(xs))}
    predicted = _outcomes_at(model, name, {**held, **grid}, 1024).reshape(len(ys), len(xs), -1)
    dots = partial(axes.scatter, x.place(rows[x.name], 0), y.place(rows[y.name], 1), 14, ec="white", lw=0.4)
    if column.is_categorical:
        shown, palette = span(column, rows[name], len(SERIES) - 1), to_rgba_array([GREY] * len(column.levels))
        palette[shown.astype(int)] = to_rgba_array(SERIES[: len(shown)])
        blend = (0.55 + 0.45 * predicted @ palette[:, :3]).clip(0, 1)
        axes.pcolormesh(x_edges, y_edges, blend, rasterized=True)
        dots(c=palette[rows[name].astype(int)])
        keys = [
            Line2D([], [], c=c, marker="o", ls="", label=t)
            for c, t in zip(SERIES, levels(column, shown), strict=False)
        ]
        if rest := len(np.unique(rows[name])) - len(shown):
            keys.append(Line2D([], [], c=GREY, marker="o", ls="", label=f"{rest} more"))
        axes.legend(handles=keys, fontsize=8, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    else:
        scale = Normalize(*in_units(column, np.array(bulk(rows[name], 0.01))))
        mesh = axes.pcolormesh(x_edges, y_edges, predicted.mean(axis=-1), norm=scale, rasterized=True)
        dots(c=in_units(column, rows[name]), norm=scale)
        axes.figure.colorbar(mesh, ax=axes, label=f"{label(name)}: the model's mean, and the rows")
    x.mark(axes, "x")
    y.mark(axes, "y")


def _borders(axes: Axes, model: TSCM, name: Name, held: Values, sides: Sequence[Side]) -> None:
    """A line wherever neighbouring cells of a fine grid lie in different regions."""
    xs, x_edges = sides[0].cells(FINE)
    ys, y_edges = sides[1].cells(FINE) if sides[1:] else (np.zeros(1), np.array(axes.get_ylim()))
    grid = {**held, **{side.name: x for side, x in zip(sides, [xs, ys[:, None]], strict=False)}}
    region = np.zeros((len(ys), len(xs)), int)
    for index, (conditions, _) in enumerate(regions(_location(model[name]))):
        inside = np.ones(region.shape, bool)
        for condition in conditions:
            if isinstance(condition, Among):
                known = model.column(condition.parent).levels
                codes: list[Any] = [known.index(level) if known else level for level in condition.levels]
                inside &= np.isin(grid[condition.parent], codes) == condition.inside
            elif isinstance(condition, Between):
                inside &= True if condition.low is None else grid[condition.parent] > condition.low
                inside &= True if condition.high is None else grid[condition.parent] <= condition.high
        region[inside] = index
    upright, level = (np.argwhere(np.diff(region, axis=axis)) for axis in (1, 0))
    lines = [[(x_edges[j + 1], y) for y in y_edges[i : i + 2]] for i, j in upright]
    lines += [[(x, y_edges[i + 1]) for x in x_edges[j : j + 2]] for i, j in level]
    axes.add_collection(LineCollection(lines, colors=INK, lw=0.9, capstyle="projecting"), autolim=False)


def _location(mechanism: Any) -> Any:
    """The part of a mechanism's description that gives its mean, or else the first that is not mere text."""
    parts = {title: part for title, part in description_of(mechanism).items() if not isinstance(part, str)}
    means = [part for title, part in parts.items() if title.startswith("mean")]
    part = next(iter([*means, *parts.values()]), None)
    return part.leaf if isinstance(part, Chances) else part


def _typical(column: Column, values: np.ndarray) -> np.ndarray:
    return span(column, values, 1)[0] if column.is_categorical else np.quantile(values, 0.5, method="lower")


def _shown(column: Column, value: np.ndarray) -> str:
    if column.is_date:
        return date_text(float(in_units(column, value)), column.date_step)
    return label(column.levels[int(value)]) if column.is_categorical else f"{in_units(column, value):.4g}"
