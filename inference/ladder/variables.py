"""What is worked out once about each column, for its part as a parent and its part as a child."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from tscm._util.padding import padded_rows
from tscm.data.columns import Column
from tscm.data.counting import beside
from tscm.data.table import Table
from tscm.inference.settings import SHAPES

JOINTS = np.array([8, 4, 12, 2, 6, 10, 14, 1, 3, 5, 7, 9, 11, 13, 15]) / 16
CONTRASTS = 23  # the most levels of a category that have their own term in a basis
KNOTS = 65
FAR = 1e6  # standard deviations at which an outlier is held, so that float32 can square it


@dataclass(frozen=True)
class Classes:
    """A choice among classes, numbered from the commonest."""

    codes: Annotated[np.ndarray, "rows"]
    counts: Annotated[np.ndarray, "classes"]
    source: Annotated[np.ndarray, "classes"]  # what each class was before it was renumbered

    @classmethod
    def of(cls, labels: np.ndarray, weights: np.ndarray, size: int) -> "Classes":
        """From each row's label, which is below `size`. Ties go to the class that appears first."""
        seen = weights > 0
        first = np.full(size, len(labels))
        first[labels[seen][::-1]] = np.flatnonzero(seen)[::-1]
        counts = np.bincount(labels, weights, minlength=size)
        source = np.lexsort((first, -counts))
        return cls(np.argsort(source)[labels].astype(np.int32), counts[source], source)

    def log_shares(self, limit: int) -> Annotated[np.ndarray, "classes"]:
        """Each class's share of its pool, when the rarer ones are pooled to leave `limit` classes."""
        counts = self.counts[limit - 1 :] + 0.5
        return np.append(np.zeros(len(self.counts) - len(counts)), np.log(counts / counts.sum()))

    def pooled(self, limit: int) -> tuple[Annotated[np.ndarray, "rows"], Annotated[np.ndarray, "rows"]]:
        """Each row's pool, and the log of its class's share of it."""
        return np.minimum(self.codes, limit - 1), self.log_shares(limit)[self.codes]


class Variable:
    """One column, padded to `size` rows. Missing and padded cells are harmless, and not `seen`."""

    def __init__(
        self, column: Column, values: np.ndarray, size: int, weights: np.ndarray | None = None
    ) -> None:
        self.column = column
        padded = np.concatenate([values, np.full(size - len(values), np.nan)])
        self.seen = ~np.isnan(padded)
        self.weights = self.seen if weights is None else self.seen * np.resize(weights, size)
        self.distinct, self.counts = np.unique(padded[self.seen], return_counts=True)
        if not len(self.distinct):
            self.distinct, self.counts = np.zeros(1), np.ones(1, int)
        self.values = np.where(self.seen, padded, self.distinct[self.counts.argmax()])


class Category(Variable):
    @cached_property
    def classes(self) -> Classes:
        return Classes.of(self.values.astype(int), self.weights, len(self.column.levels))

    @cached_property
    def curves(self) -> tuple[Annotated[np.ndarray, "levels"], Annotated[np.ndarray, "levels terms"]]:
        """An indicator of each common level but the commonest, at about unit variance."""
        source, share = self.classes.source, self.classes.counts / self.classes.counts.sum().clip(1)
        kept = np.arange(1, min(len(self.distinct), CONTRASTS + 1))
        indicators = np.arange(len(source))[:, None] == source[kept]
        return np.arange(len(source), dtype=float), 2.0 * (indicators - share[kept])

    @cached_property
    def basis(self) -> Annotated[np.ndarray, "terms rows"]:
        return np.ascontiguousarray(self.curves[1][self.values.astype(int)].T, np.float32)

    def rough_basis(self, terms: int) -> Annotated[np.ndarray, "terms rows"]:
        """The first few terms, and at least one."""
        return (self.classes.codes == np.arange(1, np.clip(len(self.distinct), 2, terms + 1))[:, None]) * 1.0


class Number(Variable):
    def __init__(
        self, column: Column, values: np.ndarray, size: int, weights: np.ndarray | None = None
    ) -> None:
        super().__init__(column, values, size, weights)
        self.rank = np.searchsorted(self.distinct, self.values).astype(np.int32)
        self.order = np.argsort(self.rank, kind="stable").astype(np.int32)
        self.share_below = (self.counts.cumsum() - self.counts / 2) / self.counts.sum()
        self.quantiles = np.searchsorted(self.share_below[1:], [0.15, 0.5, 0.85])  # as ranks

        trim = max(len(self.distinct) // 100, 1)
        bulk = self.distinct[
            slice(trim, -trim) if len(self.distinct) > SHAPES.few_values else self.counts > 2
        ]
        low, high = (bulk if len(bulk) > 1 else self.distinct)[[0, -1]]
        self.low = max(low - SHAPES.fence * (high - low), self.distinct[0])
        self.high = min(high + SHAPES.fence * (high - low), self.distinct[-1])
        clipped = self.values.clip(self.low, self.high)
        self.outlying = clipped != self.values
        self.mean = float(np.average(self.distinct.clip(self.low, self.high), weights=self.counts))
        variance = np.mean((clipped[self.seen] - self.mean) ** 2) if self.high > self.low else 1.0
        self.sd = float(np.sqrt(variance))
        self.raw = self.standard(self.values)
        self.clipped = self.standard(clipped)

    def standard(self, values: np.ndarray) -> np.ndarray:
        return ((values - self.mean) / self.sd).clip(-FAR, FAR).astype(np.float32)

    def threshold(self, rank: int) -> float:
        """The cut that sends the values up to `rank` left."""
        return float(self.distinct[rank : rank + 2].mean())

    @cached_property
    def curves(self) -> tuple[Annotated[np.ndarray, "knots"], Annotated[np.ndarray, "knots terms"]]:
        """The value itself, then orthonormal cubic splines, each with one more joint than the last.

        Knots and joints are spread evenly over a blend of value and rank, so that they follow the rows.
        """
        values = self.distinct.clip(self.low, self.high)
        blend = (self.share_below + (values - self.low) / (self.high - self.low or 1)) / 2
        blend = (blend - blend[0]) / (blend[-1] - blend[0] or 1)
        even = np.interp(np.linspace(0, 1, KNOTS), blend, values)
        knots = np.unique(values if len(values) <= KNOTS else even)
        if len(knots) < 3:
            return knots, self.standard(knots)[:, None]
        u = (knots - self.mean) / self.sd
        if self.warp:
            u = np.arcsinh((knots - self.warp[0]) / self.warp[1])
        elif np.abs(u).max() > SHAPES.heavy_tail:
            u = np.arcsinh(u / 1.5)
        joints = np.interp(JOINTS * (len(u) - 1), np.arange(len(u)), u)
        beyond = ((u[:, None] - joints) * np.where(JOINTS < 0.5, -1, 1)).clip(0) ** 3
        first = u if self.warp else u**2
        powers = np.column_stack([u**0, self.standard(knots), first, u * first, beyond])[:, : len(knots)]
        splines = np.linalg.qr(powers)[0][:, 2:] * np.sqrt(len(knots))
        return knots, np.column_stack([self.standard(knots), splines])

    @cached_property
    def basis(self) -> Annotated[np.ndarray, "terms rows"]:
        knots, table = self.curves
        curves = np.array([np.interp(self.distinct, knots, curve) for curve in table.T], np.float32)
        return curves.take(self.rank, axis=1)

    def rough_basis(self, terms: int) -> Annotated[np.ndarray, "terms rows"]:
        """The line, and cosines of the rank."""
        waves = np.outer(np.arange(2, min(terms + 1, len(self.distinct))), np.pi * self.share_below)
        return np.vstack([self.clipped, np.cos(waves, dtype=np.float32)[:, self.rank]])

    @cached_property
    def gaps(self) -> Annotated[np.ndarray, "distinct"]:
        """The width that each value stands for: ties show rounding, at most to the nearest value."""
        steps = np.diff(self.distinct, prepend=-np.inf, append=np.inf)
        nearest = np.minimum(steps[:-1], steps[1:]).clip(max=max(self.sd, 1.0))
        tied = self.counts > 1
        if not tied.any():
            return np.full(len(tied), float(self.column.is_integer))
        typical = np.quantile(nearest[tied], 0.5, weights=self.counts[tied], method="inverted_cdf")
        rounded = self.column.is_integer or self.counts[tied].sum() > 0.2 * self.counts.sum()
        return np.minimum(nearest, typical) * rounded

    @cached_property
    def blur(self) -> float:
        """The narrowest kernel, in standard deviations, that leaves no trace of rounding in a density."""
        gap = float(self.gaps.max())
        return 0.0 if self.column.is_integer and gap == 1 else 0.4 * gap / self.sd

    @cached_property
    def floor(self) -> float | None:
        """A count never falls below zero, nor below one where its zeros are a spike that is fitted apart."""
        if not self.column.is_count:
            return None
        spiked = 0 in self.distinct[self.atoms] and self.has_spikes
        return 1.0 if spiked else 0.0

    @cached_property
    def interval(self) -> Annotated[np.ndarray, "2 rows"]:
        """How far below and above its value each cell reaches, in standard deviations."""
        return _interval(self.gaps[self.rank] / 2 / self.sd, self.values == self.floor)

    @cached_property
    def warped(self) -> "WarpedNumber | None":
        """The column on a nearly logarithmic scale, if that is worth a fit. Causes multiply most counts."""
        counted = self.floor is not None and len(self.distinct) > 5
        if counted and np.mean(self.clipped[self.seen] ** 3) > SHAPES.count_skewness:
            return WarpedNumber(self, 0.0, SHAPES.count_width)
        return WarpedNumber(self, *self.warp) if self.warp else None

    @cached_property
    def warp(self) -> tuple[float, float] | None:
        """The centre and width of an arcsinh that makes a long tail far more Gaussian, if one does."""
        if len(self.distinct) <= 2 * SHAPES.few_values:
            return None
        values = np.interp(np.linspace(0.005, 0.995, 100), self.share_below, self.distinct)
        short_end = values[0] if values.mean() > values[50] else values[-1]
        reach = max(abs(values[50] - short_end), 0.01 * np.ptp(values))
        warps = [(float(short_end), float(share * reach)) for share in (0.1, 0.3, 1.0)]
        smallest = np.abs(values[values != 0]).min(initial=np.inf)
        if smallest < 0.01 * reach:  # over many decades, only the logarithm itself will do
            warps.append((0.0, float(smallest)))

        def entropy(warp: tuple[float, float]) -> float:
            """Of the column if it is Gaussian on that scale, up to a constant: Box and Cox's criterion."""
            centre, width = warp
            log_slope = -np.log(np.hypot(values - centre, width))
            return float(np.log(np.arcsinh((values - centre) / width).std()) - log_slope.mean())

        best = min(warps, key=entropy)
        return best if np.log(values.std()) - entropy(best) >= SHAPES.warp_gain else None

    @cached_property
    def atoms(self) -> Annotated[np.ndarray, "atoms"]:
        """The ranks of the values that no density describes: all of a few, or the spikes among many."""
        if len(self.distinct) <= SHAPES.few_values and self.counts.sum() >= 4 * len(self.distinct):
            return np.arange(len(self.distinct))
        stands_out = self.counts >= SHAPES.spike_ratio * beside(self.counts) + SHAPES.spike_rows
        return np.flatnonzero(stands_out & (self.counts >= SHAPES.spike_share * self.counts.sum()))

    @property
    def has_spikes(self) -> bool:
        """Whether some of its values are atoms, and the others have a density."""
        return 0 < len(self.atoms) < len(self.distinct)

    @cached_property
    def which_atom(self) -> Category:
        """Which atom each cell is, with a last level for every other value."""
        atom = np.full(len(self.distinct), len(self.atoms))
        atom[self.atoms] = np.arange(len(self.atoms))
        column = Column(self.column.name, "categorical", tuple(range(len(self.atoms) + 1)))
        return Category(column, np.where(self.seen, atom[self.rank], np.nan), len(self.rank), self.weights)


class WarpedNumber(Number):
    """A number as `arcsinh((value - centre) / width)`, which is nearly a logarithm.

    An integer stands in the middle of what is rounded to it, and that interval narrows as it grows.
    """

    def __init__(self, plain: Number, centre: float, width: float) -> None:
        self.plain, self.centre, self.width = plain, centre, width
        whole = plain.column.is_integer
        gaps = plain.gaps[plain.rank] * whole
        low, high = np.arcsinh((plain.values + np.array([-gaps, gaps]) / 2 - centre) / width)
        super().__init__(plain.column, np.where(plain.seen, (low + high) / 2, np.nan), len(gaps))
        if not whole:
            self.log_slope = -np.log(np.hypot(plain.values - centre, width))
            return
        half = (high - low) / 2 / self.sd
        self.log_slope, self.floor = np.log((high - low) / gaps), plain.floor
        self.interval = _interval(half, plain.values == plain.floor)
        self.blur = 0.8 * float(np.median(half[self.seen])) if plain.blur else 0.0


def _interval(half: np.ndarray, open_below: np.ndarray) -> Annotated[np.ndarray, "2 rows"]:
    return np.array([np.where(open_below, FAR, half), half], np.float32)


def variables_of(table: Table) -> list[Category | Number]:
    """The summary of each column, which is made once for a table."""
    if not table.summaries:
        size = padded_rows(table.rows)
        table.summaries[:] = [
            (Category if column.is_categorical else Number)(column, values, size, table.weights)
            for column, values in zip(table.columns, table.values, strict=True)
        ]
    return table.summaries
