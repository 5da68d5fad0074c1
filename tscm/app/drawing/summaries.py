"""Any mechanism in a few readable rules: a small regression tree fitted to what it predicts in each row.

The tree grows best split first (Breiman et al. 1984). Since it sees only rows of the table, no rule is about
a combination that never occurs, and regions of a few rows are merged with their neighbours.
"""

import math
from collections.abc import Iterator
from typing import Annotated, NamedTuple

import numpy as np

from tscm.app.drawing.groups import Rows, groups_of, means_by, range_text, roundest
from tscm.app.drawing.predictions import Predictions
from tscm.app.drawing.settings import SETTINGS
from tscm.app.drawing.wording import listed
from tscm.data.columns import Column

Limits = tuple[float, float] | frozenset[int]
"""`low <= value < high` for a number, or the groups of a category."""


class PlainRule(NamedTuple):
    """One region.

    Attributes:
        conditions: What holds in it, in words.
        rows: How many rows it has.
        expected: The model's mean in those rows, or its share of each level.
        observed: The same in the table.
        usual: The range that holds 80% of a number under the model.
    """

    conditions: list[str]
    rows: int
    expected: Annotated[np.ndarray, "outcomes"]
    observed: Annotated[np.ndarray, "outcomes"]
    usual: tuple[float, float] | None


class Summary(NamedTuple):
    """A mechanism in brief.

    Attributes:
        rules: Regions that share out the rows.
        share: How much of the variance of the model's predictions they hold.
        line: The intercept and the parents' slopes, if the model's mean is linear in them.
    """

    rules: list[PlainRule]
    share: float
    line: tuple[float, dict[Column, float]] | None


class _Region(NamedTuple):
    rows: np.ndarray
    limits: dict[Column, Limits]


class _Split(NamedTuple):
    gain: float
    sides: list[_Region]


def summary(effect: Predictions) -> Summary | None:
    """The rules of a variable, on the rows that hold all its parents, or None if those are too few."""
    effect = effect.holding(effect.parents)
    if effect.rows < SETTINGS.fewest_rows:
        return None
    tree = _Tree(effect)
    regions = [_Region(np.arange(effect.rows), {})]
    splits, explained = [tree.best_split(regions[0])], 0.0
    while len(regions) < SETTINGS.rules:
        place = int(np.argmax([split.gain for split in splits]))
        gain, sides = splits[place]
        if gain <= max(SETTINGS.rule_gain * tree.variation, tree.chance_gain):
            break
        explained += gain
        regions[place : place + 1] = sides
        splits[place : place + 1] = map(tree.best_split, sides)
    share = min(explained / tree.variation, 1.0) if tree.variation > tree.chance_gain else 1.0
    return Summary([tree.rule(region) for region in regions], share, _line(effect))


def _simulation_variance(effect: Predictions) -> float:
    """What the finite number of draws adds to the weighted sum of squares of a number's predicted means."""
    draws = effect.draws.shape[1]
    return float(effect.weights @ effect.draws.var(axis=1, ddof=1)) / draws if draws else 0.0


def _line(effect: Predictions) -> tuple[float, dict[Column, float]] | None:
    columns = [effect.column, *effect.parents]
    if not effect.parents or any(column.is_categorical or column.is_date for column in columns):
        return None
    cells, means = np.column_stack(list(effect.parents.values())), effect.expected[:, 0]
    centres, centre = np.average(cells, 0, effect.weights), np.average(means, weights=effect.weights)
    roots, scales = np.sqrt(effect.weights), cells.std(axis=0) + np.finfo(float).tiny
    terms, centred = (cells - centres) / scales * roots[:, None], (means - centre) * roots
    fitted = np.linalg.lstsq(terms, centred, rcond=None)[0]
    explained, noise = np.sum((terms @ fitted) ** 2), _simulation_variance(effect)
    if explained < max(SETTINGS.faithful * (centred @ centred - noise), noise):
        return None
    slopes = fitted / scales
    return float(centre - slopes @ centres), dict(zip(effect.parents, slopes.tolist(), strict=True))


class _Tree:
    """The targets are a category's probabilities, or a number's mean and its mean deviation."""

    def __init__(self, effect: Predictions) -> None:
        self.effect, targets = effect, effect.expected
        if effect.draws.size:
            targets = np.column_stack([targets, np.abs(effect.draws - targets).mean(axis=1)])
        self.targets = targets - np.average(targets, 0, effect.weights)
        # A mean deviation has about 0.4 of the simulation variance of a mean, if the noise is normal.
        noise = 1.4 * _simulation_variance(effect)
        self.variation = float(effect.weights @ (self.targets**2).sum(axis=1)) - noise
        # Without any pattern, the targets' sum of squares stays within five standard errors of `noise`.
        self.chance_gain = 5 * noise * math.sqrt(2 / effect.rows) + 1e-12 * effect.rows * effect.spread**2
        self.groups = {c: groups_of(c, cells) for c, cells in effect.parents.items() if c.is_categorical}

    def best_split(self, region: _Region) -> _Split:
        splits = (self._split(region, column) for column in self.effect.parents)
        return max(splits, key=lambda split: split.gain, default=_Split(0.0, []))

    def _split(self, region: _Region, column: Column) -> _Split:
        """The best cut along a number, or along a category's groups in the order of their means."""
        targets, weights = self.targets[region.rows], self.effect.weights[region.rows]
        keys = self.effect.parents[column][region.rows]
        if column.is_categorical:
            present, index = np.unique(self.groups[column].labels[region.rows], return_inverse=True)
            means = means_by(index, targets, weights)
            ranks = means[:, means.var(axis=0).argmax()].argsort().argsort()
            keys = ranks[index]
        order = np.argsort(keys, kind="stable")
        ordered = keys[order]
        gains = _gains(targets[order], weights[order]) * (ordered[1:] > ordered[:-1])
        if gains.max() <= 0:
            return _Split(0.0, [])

        best = int(gains.argmax())
        limits: list[Limits]
        if column.is_categorical:
            cut = ordered[best + 1]
            limits = [frozenset(present[side].tolist()) for side in (ranks < cut, ranks >= cut)]
        else:
            first, last = np.flatnonzero(gains >= 0.99 * gains[best])[[0, -1]]
            cut = roundest(column, ordered[first], ordered[last + 1])
            if gains[np.searchsorted(ordered, cut) - 1] < 0.98 * gains[best]:  # between two separate peaks
                cut = roundest(column, ordered[best], ordered[best + 1])
            low, high = region.limits.get(column, (-math.inf, math.inf))
            limits = [(low, cut), (cut, high)]
        halves = zip([keys < cut, keys >= cut], limits, strict=True)
        sides = [_Region(region.rows[inside], region.limits | {column: own}) for inside, own in halves]
        return _Split(float(gains[np.searchsorted(ordered, cut) - 1]), sides)

    def rule(self, region: _Region) -> PlainRule:
        effect, rows = self.effect, region.rows
        weights, usual = effect.weights[rows], None
        if effect.draws.size:
            low, high = _quantiles(effect.draws[rows], weights, [0.1, 0.9])
            usual = float(low), float(high)
        expected, observed = (np.average(x[rows], 0, weights) for x in (effect.expected, effect.observed))
        return PlainRule(list(self._conditions(region)), len(rows), expected, observed, usual)

    def _conditions(self, region: _Region) -> Iterator[str]:
        for column, limits in region.limits.items():
            if isinstance(limits, tuple):
                yield f"{column.name} is {range_text(column, self.effect.parents[column], *limits)}"
                continue
            names = self.groups[column].names
            inside = [name for group, name in enumerate(names) if group in limits]
            outside = [name for group, name in enumerate(names) if group not in limits]
            if len(inside) > max(len(outside), 3):
                yield f"{column.name} is not {listed(outside, 'or')}"
            else:
                yield f"{column.name} is {listed(inside, 'or')}"


def _gains(targets: np.ndarray, weights: Rows) -> Annotated[np.ndarray, "rows-1"]:
    """The fall in the sum of squares from a cut after each row, or 0 where a side would be too small."""
    centred = targets - np.average(targets, 0, weights)
    sums, left = np.cumsum(centred * weights[:, None], axis=0)[:-1], np.cumsum(weights)[:-1]
    right = np.cumsum(weights[::-1])[::-1][1:]
    before = np.arange(1, len(weights))
    allowed = np.minimum(before, len(weights) - before) >= SETTINGS.fewest_rows
    return allowed * (sums**2).sum(axis=1) * (1 / left + 1 / right)


def _quantiles(draws: np.ndarray, weights: Rows, levels: list[float]) -> np.ndarray:
    """Quantiles of all the rows' draws, in which each row counts by its weight."""
    order = np.argsort(draws, axis=None)
    mass = np.cumsum(weights[order // draws.shape[1]])
    return draws.ravel()[order[np.searchsorted(mass, np.multiply(levels, mass[-1]))]]
