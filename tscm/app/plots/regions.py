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
from tscm.app.drawing.responses import bulk, date_ticks, in_units, levels, outcomes_at, span
from tscm.app.drawing.style import GREY, INK, SERIES, label
from tscm.app.drawing.wording import date_text
from tscm.app.plots.diagrams import finished
from tscm.data.columns import Column, Name
from tscm.data.table import Table
from tscm.inference.diagnostics.predictive import family_rows, table_for
from tscm.model.parts.description import Chances, description_of
from tscm.model.parts.partitions import Among, Between, regions
from tscm.model.tscm import TSCM

MAX_POINTS, MAX_LEVELS, MAX_STEPS = 2000, 12, 30
FINE = 400  # steps along a number in which borders are sought
Values = Mapping[Name, np.ndarray]


def plot_regions(model: TSCM, name: Name, table: Any, parents: Sequence[Name] | None = None) -> Figure:
    """Draw a variable's mechanism over the rows of a table, along one or two of its `parents`.

    By default these are the first two that it reads. Any other is held at its median or its commonest level.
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


class Side:
    """A column along one side of a plot. A category's commonest levels stand at 0, 1, 2 and so on."""

    def __init__(self, column: Column, values: np.ndarray) -> None:
        self.column, self.name, self.codes = column, column.name, span(column, values, MAX_LEVELS)
        self.title = label(self.name) + _left_out(column, values, self.codes)
        low, high = bulk(values)
        pad = 0.5 if column.is_integer else 0.02 * (high - low)
        self.ends = np.array(
            [-0.5, len(self.codes) - 0.5] if column.is_categorical else [low - pad, high + pad]
        )

    def cells(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The encoded value in each of about `count` cells, and the places of the cells' edges."""
        if self.column.is_categorical:
            return self.codes, np.arange(len(self.codes) + 1) - 0.5
        edges = np.linspace(self.ends[0], self.ends[1], count + 1)
        if self.column.is_integer:
            step = np.ceil(edges[1] - edges[0])
            edges = np.arange(np.floor(edges[0] + 0.5), edges[-1] + step, step) - 0.5
        middles = (edges[1:] + edges[:-1]) / 2
        return middles.round() if self.column.is_integer else middles, in_units(self.column, edges)

    def place(self, values: np.ndarray, seed: int) -> np.ndarray:
        """Where values go, shaken apart if they are levels or whole numbers."""
        reach = 0.0 if self.column.is_continuous else 0.3
        shake = np.random.default_rng(seed).uniform(-reach, reach, len(values))
        if self.column.is_categorical:
            return np.where(np.isin(values, self.codes), np.searchsorted(self.codes, values) + shake, np.nan)
        return in_units(self.column, values + shake)

    def mark(self, axes: Axes, which: str) -> None:
        ends = self.ends if self.column.is_categorical else in_units(self.column, self.ends)
        axes.set(**{f"{which}lim": ends, f"{which}label": self.title})
        if names := self.column.levels and levels(self.column, self.codes):
            crowded = which == "x" and sum(map(len, names)) > 5 * axes.bbox.width / axes.figure.dpi + 8
            turn = {"rotation": 35, "ha": "right"} if crowded else {}
            getattr(axes, f"set_{which}ticks")(range(len(names)), names, **turn)
        elif self.column.date_step:
            getattr(axes, f"set_{which}ticks")(*date_ticks(*ends))


def _along_one(axes: Axes, model: TSCM, name: Name, rows: Values, held: Values, x: Side) -> None:
    """A number's median and 90% range over its values, or a category's probabilities beside its shares."""
    column, (points, edges) = model.column(name), x.cells(120)
    outcomes, places = outcomes_at(model, name, {**held, x.name: points}, 8192), x.place(rows[x.name], 0)
    stepped = x.column.is_categorical or len(points) <= MAX_STEPS
    along = np.repeat(edges, 2)[1:-1] if stepped else (edges[1:] + edges[:-1]) / 2
    outcomes = outcomes.repeat(1 + stepped, axis=0)
    if column.is_categorical:
        shown, groups, keys = span(column, rows[name], len(SERIES)), _groups(x, rows[x.name]), []
        omitted = _left_out(column, rows[name], shown)
        if len(column.levels) == 2:  # the other level's curve would only mirror it
            shown = np.array([affirmative(column)])
        for code, text, colour in zip(shown, levels(column, shown), SERIES, strict=False):
            keys += axes.plot(along, outcomes[:, int(code)], color=colour, lw=2, label=text)
            shares = [(np.median(places[group]), np.mean(rows[name][group] == code)) for group in groups]
            axes.plot(*np.transpose(shares), "o", color=colour, mec="white")
        last: Artist = Line2D([], [], marker="o", ls="", color=GREY, label="share in the data")
        axes.set(ylim=(-0.03, 1.03), ylabel=f"probability of {label(name)}{omitted}")
    else:
        y, (low, middle, high) = Side(column, rows[name]), np.quantile(outcomes, [0.05, 0.5, 0.95], axis=1)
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
    outcomes = outcomes_at(model, name, {**held, **grid}, 1024).reshape(len(ys), len(xs), -1)
    dots = partial(axes.scatter, x.place(rows[x.name], 0), y.place(rows[y.name], 1), 14, ec="white", lw=0.4)
    if column.is_categorical:
        shown, palette = span(column, rows[name], len(SERIES) - 1), to_rgba_array([GREY] * len(column.levels))
        palette[shown.astype(int)] = to_rgba_array(SERIES[: len(shown)])
        blend = (0.55 + 0.45 * outcomes @ palette[:, :3]).clip(0, 1)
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
        mesh = axes.pcolormesh(x_edges, y_edges, outcomes.mean(axis=-1), norm=scale, rasterized=True)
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


def _left_out(column: Column, values: np.ndarray, shown: np.ndarray) -> str:
    """Words for a label, if some of a category's levels are not shown."""
    count = len(np.unique(values))
    return f" (the commonest {len(shown)} of {count} levels)" if column.levels and len(shown) < count else ""


def _typical(column: Column, values: np.ndarray) -> np.ndarray:
    return span(column, values, 1)[0] if column.is_categorical else np.quantile(values, 0.5, method="lower")


def _shown(column: Column, value: np.ndarray) -> str:
    if column.is_date:
        return date_text(float(in_units(column, value)), column.date_step)
    return label(column.levels[int(value)]) if column.is_categorical else f"{in_units(column, value):.4g}"
