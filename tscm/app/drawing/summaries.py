"""Any mechanism in a few readable rules: a small regression tree fitted to what it predicts in each row.

The tree grows best split first (Breiman et al. 1984). Since it sees only rows of the table, no rule is about
a combination that never occurs, and regions of a few rows are merged with their neighbours. Steps that
only follow a line are then joined, and told as its formula.
"""

import math
from collections import Counter, defaultdict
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
Line = tuple[float, dict[Column, float]]
"""An intercept, and the slope of each numeric parent."""


class Rule(NamedTuple):
    """One region.

    Attributes:
        conditions: What holds in it, in words.
        rows: How many rows it has.
        expected: The model's mean in those rows, or its share of each level.
        observed: The same in the table.
        usual: The range that holds 80% of a number under the model.
        line: The model's mean, if it is linear in the numeric parents here.
    """

    conditions: list[str]
    rows: int
    expected: Annotated[np.ndarray, "outcomes"]
    observed: Annotated[np.ndarray, "outcomes"]
    usual: tuple[float, float] | None
    line: Line | None


class Summary(NamedTuple):
    """A mechanism in brief.

    Attributes:
        rules: Regions that share out the rows.
        share: How much of the variance of the model's predictions they hold.
    """

    rules: list[Rule]
    share: float

    @property
    def is_brief(self) -> bool:
        """Whether a few rules stand for the mechanism."""
        return self.share >= SETTINGS.faithful and len(self.rules) <= SETTINGS.steps


class _Region(NamedTuple):
    rows: np.ndarray
    limits: dict[Column, Limits]
    line: Line | None = None


class _Split(NamedTuple):
    gain: float
    sides: list[_Region]


def summary(effect: Predictions) -> Summary | None:
    """The rules of a variable, on the rows that hold all its parents, or None if those are too few."""
    effect = effect.holding(effect.parents)
    if effect.rows < SETTINGS.fewest_rows:
        return None
    tree = _Tree(effect)
    regions = _grown(tree, _Region(np.arange(effect.rows), {}), SETTINGS.rules)
    found = tree.summary(regions)
    return found if found.is_brief else tree.summary(list(_joined(tree, regions)))


def _grown(tree: "_Tree", root: _Region, most: int) -> list[_Region]:
    regions, splits = [root], [tree.best_split(root)]
    while len(regions) < most:
        place = int(np.argmax([split.gain for split in splits]))
        gain, sides = splits[place]
        if gain <= max(SETTINGS.rule_gain * tree.variation, tree.chance_gain):
            break
        regions[place : place + 1] = sides
        splits[place : place + 1] = map(tree.best_split, sides)
    return regions


def _joined(tree: "_Tree", regions: list[_Region]) -> Iterator[_Region]:
    """Regions that share out all the rows of some levels become one line, or are grown anew within them."""
    alike = defaultdict(list)
    for region in regions:
        alike[tuple(own for own in region.limits.items() if own[0].is_categorical)].append(region)
    for levels, steps in alike.items():
        inside = np.ones(tree.effect.rows, bool)
        for column, groups in levels:
            inside &= np.isin(tree.groups[column].labels, list(groups))
        whole = _Region(np.flatnonzero(inside), dict(levels))
        if len(steps) == 1 or sum(len(step.rows) for step in steps) < len(whole.rows):
            yield from steps
        elif line := _line(tree.effect.take(inside)):
            yield whole._replace(line=line)
        else:
            yield from _grown(tree, whole, len(steps))


def _simulation_variance(effect: Predictions) -> float:
    """What the finite number of draws adds to the weighted sum of squares of a number's predicted means."""
    draws = effect.draws.shape[1]
    return float(effect.weights @ effect.draws.var(axis=1, ddof=1)) / draws if draws else 0.0


def _line(effect: Predictions) -> Line | None:
    """The least-squares line through a number's predicted means, if it holds nearly all their variance."""
    if effect.column.is_categorical or effect.column.is_date:
        return None
    numbers = {own: cells for own, cells in effect.parents.items() if own.is_numeric and np.ptp(cells) > 0}
    cells, means = np.column_stack(list(numbers.values())), effect.expected[:, 0]
    centres, centre = np.average(cells, 0, effect.weights), np.average(means, weights=effect.weights)
    roots, scales = np.sqrt(effect.weights), cells.std(axis=0)
    terms, centred = (cells - centres) / scales * roots[:, None], (means - centre) * roots
    fitted = np.linalg.lstsq(terms, centred, rcond=None)[0]
    explained, noise = np.sum((terms @ fitted) ** 2), _simulation_variance(effect)
    if explained < max(SETTINGS.faithful * (centred @ centred - noise), noise):
        return None
    # A slope within three standard errors of the simulation is that of a parent which plays no part here.
    slopes = fitted / scales * (np.abs(fitted) > 3 * math.sqrt(noise / effect.weights.sum() / effect.rows))
    kept = {column: slope for column, slope in zip(numbers, slopes.tolist(), strict=True) if slope}
    return float(centre - slopes @ centres), kept


def _twice_simulated(effect: Predictions) -> list[Annotated[np.ndarray, "rows targets"]]:
    """A number's mean and mean deviation in each half of its draws. A category's probabilities are exact."""
    if not effect.draws.size:
        return [effect.expected, effect.expected]
    targets = []
    for draws in np.array_split(effect.draws, 2, axis=1):
        means = draws.mean(axis=1, keepdims=True)
        targets.append(np.column_stack([means, np.abs(draws - means).mean(axis=1)]))
    return targets


class _Tree:
    """The targets are a category's probabilities, or a number's mean and its mean deviation."""

    def __init__(self, effect: Predictions) -> None:
        self.effect, (first, second) = effect, _twice_simulated(effect)
        targets = (first + second) / 2
        self.targets = targets - np.average(targets, 0, effect.weights)
        # What chance adds to each row's square. The two halves show it, whatever the shape of the noise.
        self.noise = effect.weights * ((first - second) ** 2).sum(axis=1) / 4
        self.variation = float(effect.weights @ (self.targets**2).sum(axis=1) - self.noise.sum())
        # Without any pattern, the variation stays within five standard errors of 0.
        rounding = 1e-12 * effect.rows * effect.spread**2
        self.has_pattern = self.variation > 5 * np.linalg.norm(self.noise) + rounding
        # A split must gain as much as those errors would be for normal noise.
        self.chance_gain = 5 * self.noise.sum() * math.sqrt(2 / effect.rows) + rounding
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

    def summary(self, regions: list[_Region]) -> Summary:
        """What a region leaves out is the variance of its targets, and a line is taken to leave none."""
        left_out = 0.0
        for region in regions:
            if region.line is None:
                targets, weights = self.targets[region.rows], self.effect.weights[region.rows]
                squares = weights @ ((targets - np.average(targets, 0, weights)) ** 2).sum(axis=1)
                left_out += squares - self.noise[region.rows].sum()
        share = 1 - max(left_out, 0) / self.variation if self.has_pattern else 1.0

        # The parent that most rules read comes first in each, so that rules which start alike stand together.
        uses = Counter(column for region in regions for column in region.limits)
        order = sorted(uses, key=lambda column: (-uses[column], column.is_numeric))
        regions = sorted(regions, key=lambda region: [sorted(region.limits.get(own, ())) for own in order])
        return Summary([self._rule(region, order) for region in regions], max(share, 0.0))

    def _rule(self, region: _Region, order: list[Column]) -> Rule:
        effect, rows = self.effect, region.rows
        weights, usual = effect.weights[rows], None
        if effect.draws.size:
            low, high = _quantiles(effect.draws[rows], weights, [0.1, 0.9])
            usual = float(low), float(high)
        expected, observed = (np.average(x[rows], 0, weights) for x in (effect.expected, effect.observed))
        conditions = [self._condition(own, region.limits[own]) for own in order if own in region.limits]
        return Rule(conditions, len(rows), expected, observed, usual, region.line)

    def _condition(self, column: Column, limits: Limits) -> str:
        if isinstance(limits, tuple):
            return f"{column.name} is {range_text(column, self.effect.parents[column], *limits)}"
        names = self.groups[column].names
        inside = [name for group, name in enumerate(names) if group in limits]
        outside = [name for group, name in enumerate(names) if group not in limits]
        if len(inside) > max(len(outside), 3):
            return f"{column.name} is not {listed(outside, 'or')}"
        return f"{column.name} is {listed(inside, 'or')}"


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
