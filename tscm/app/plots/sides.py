"""A column along one side of a plot: its range, its ticks, and where its values go."""

import numpy as np
from matplotlib.axes import Axes

from tscm.app.drawing.style import label
from tscm.app.drawing.wording import date_ticks, distinct_labels
from tscm.data.columns import Column
from tscm.data.counting import commonest

MAX_LEVELS = 12


class Side:
    """A column along one side of a plot. A category's commonest levels stand at 0, 1, 2 and so on."""

    def __init__(self, column: Column, values: np.ndarray) -> None:
        self.column, self.name, self.codes = column, column.name, span(column, values, MAX_LEVELS)
        self.title = label(self.name) + left_out(column, values, self.codes)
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


def span(column: Column, values: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` encoded values in order: the commonest levels, or numbers across the bulk."""
    if column.is_categorical or len(np.unique(values)) <= count:
        return np.sort(commonest(values, count))
    even = np.linspace(*bulk(values), count)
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
    return list(distinct_labels(column.levels[int(code)] for code in codes).values())


def left_out(column: Column, values: np.ndarray, shown: np.ndarray) -> str:
    """Words for a label, if some of a category's levels are not shown."""
    count = len(np.unique(values))
    return f" (the commonest {len(shown)} of {count} levels)" if column.levels and len(shown) < count else ""
