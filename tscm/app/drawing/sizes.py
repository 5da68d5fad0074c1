"""How much a cause changes its effect while the other causes stay as they are, with a 95% interval.

Each size is a coefficient of a weighted least-squares regression on the rows, with flexible terms in the
other causes (Robinson 1988). It weights a row by how much the cause varies among rows like it, so that
combinations which never occur count for nothing (Angrist 1998).
"""

import itertools
import math
from collections.abc import Collection, Iterator
from typing import Annotated, Literal, NamedTuple

import numpy as np
from scipy import special

from tscm.app.drawing.groups import Groups, Rows, groups_of, means_by
from tscm.app.drawing.predictions import Predictions
from tscm.app.drawing.settings import SETTINGS
from tscm.data.columns import Column, Name

Terms = Annotated[np.ndarray, "rows terms"]
Shape = Literal["rises", "falls", "rises and falls", "differs", "unclear"]


class Size(NamedTuple):
    """A slope for one unit of the cause, or the difference between two of its groups.

    Attributes:
        estimate: The change in a number's mean, or in the share of a level.
        margin: Half the width of its interval, which allows for the choice among groups and levels.
        outcome: The position of the level in `Predictions.levels`, or 0 for a number.
        rows: How many rows it rests on.
        groups: The baseline and the group that is compared with it, or None for a slope.
        shape: How the effect changes along the cause.
    """

    estimate: float
    margin: float
    outcome: int
    rows: int
    groups: tuple[int, int] | None = None
    shape: Shape = "unclear"

    @property
    def is_clear(self) -> bool:
        return abs(self.estimate) > self.margin


def size(effect: Predictions, cause: Name, held: Collection[Name]) -> Size | None:
    """The slope if a line tells the story, and else the clearest difference between two groups.

    Args:
        effect: The rows of the effect.
        cause: One of its parents.
        held: The other parents to hold fixed.

    Returns:
        The size, with the groups of `groups_of` on the rows that hold the cause. It is None if too few
        rows differ in the cause and are otherwise alike.
    """
    column = effect.parent(cause)
    others = [other for other in effect.parents if other.name in held]
    values = effect.parents[column]
    known = ~np.isnan(values)
    whole = effect.holding([column, *others])
    if whole.rows < 2 * SETTINGS.fewest_rows:
        return None
    index, names = groups_of(column, values[known])
    is_whole = ~np.isnan(sum((effect.parents[other] for other in others), values))
    groups = Groups(index[is_whole[known]], names)

    terms = _terms({other: whole.parents[other] for other in others}, whole.rows)
    adjusted = _Adjusted(whole, terms, np.ones(whole.rows, bool))
    slope = None
    if column.is_numeric and len(np.unique(values[known])) > 2:
        slope = _clearest(list(adjusted.sizes(whole.parents[column], comparisons=1, overlap=1e-6)))
    if slope and slope.is_clear and adjusted.is_straight(whole.parents[column], groups, slope.outcome):
        return slope._replace(shape="rises" if slope.estimate > 0 else "falls")

    differences = list(_differences(whole, column, terms, groups, adjusted))
    best = _clearest(differences)
    if best is None or not best.is_clear:
        if slope and slope.is_clear:
            return slope._replace(shape="rises" if slope.estimate > 0 else "falls")
        return slope or best
    if column.is_categorical:
        return best._replace(shape="differs")
    rising = {own.estimate > 0 for own in differences if own.is_clear and own.outcome == best.outcome}
    return best._replace(shape="rises and falls" if len(rising) > 1 else "rises" if any(rising) else "falls")


def _clearest(sizes: list[Size]) -> Size | None:
    """The size whose interval lies furthest from 0, or else the one that comes nearest to being clear."""
    if clear := [own for own in sizes if own.is_clear]:
        greatest = max(abs(own.estimate) - own.margin for own in clear)
        return next(own for own in clear if abs(own.estimate) - own.margin >= greatest * (1 - 1e-9))
    return max(sizes, key=lambda own: abs(own.estimate) / (own.margin or 1), default=None)


def _differences(
    effect: Predictions, cause: Column, terms: list[Terms], groups: Groups, adjusted: "_Adjusted"
) -> Iterator[Size]:
    """Each pair of groups, compared on the rows of those two alone."""
    present, index = np.unique(groups.labels, return_inverse=True)
    means = means_by(index, adjusted.outcomes / adjusted.roots[:, None], effect.weights)
    enough = np.flatnonzero(np.bincount(index) >= SETTINGS.fewest_rows)
    ranked = present[enough[np.argsort(means[enough, means.var(axis=0).argmax()])]].tolist()
    half, pairs = SETTINGS.compared // 2, math.comb(len(ranked), 2)
    extremes = sorted({*ranked[:half], *ranked[-half:]})
    if len(cause.levels) > 2 and not cause.ordered:  # the commoner level makes the more natural baseline
        extremes.sort(key=lambda group: -np.sum(groups.labels == group))
    for baseline, compared in itertools.combinations(extremes, 2):
        rows = (groups.labels == baseline) | (groups.labels == compared)
        pair, indicator = _Adjusted(effect, terms, rows), (groups.labels[rows] == compared).astype(float)
        if cause.is_categorical or pair.keeps_gap(indicator, effect.parents[cause][rows]):
            for own in pair.sizes(indicator, pairs, SETTINGS.overlap):
                yield own._replace(groups=(baseline, compared))


def _terms(causes: dict[Column, Rows], rows: int) -> list[Terms]:
    """Three blocks, the most needed first: each cause itself, its bends, and the products of pairs."""
    plain, bends, leading = [np.ones((rows, 1))], [np.empty((rows, 0))], []
    for column, values in causes.items():
        if column.is_categorical:
            index = groups_of(column, values).labels
            commonest = np.argsort(-np.bincount(index), kind="stable")
            plain.append((index[:, None] == commonest[1:]).astype(float))
            leading.append(plain[-1][:, :3])
            continue
        standard = (values[:, None] - values.mean()) / (values.std() or 1)
        knots = np.unique(np.quantile(standard, [0.1, 0.3, 0.5, 0.7, 0.9]))
        plain.append(standard)
        bends.append(np.maximum(standard - knots, 0))
        leading.append(standard)
    products = [np.empty((rows, 0))]
    for first, second in itertools.combinations(leading, 2):
        products.append((first[:, :, None] * second[:, None, :]).reshape(rows, -1))
    return [np.hstack(block) for block in (plain, bends, products)]


def _orthonormal(terms: Terms) -> Terms:
    """An orthonormal basis of the terms' span."""
    variances, directions = np.linalg.eigh(terms.T @ terms)
    kept = variances > 1e-10 * variances.max()
    return terms @ (directions[:, kept] / np.sqrt(variances[kept]))


class _Adjusted:
    """Some rows, with what the other causes explain taken out (the Frisch-Waugh-Lovell theorem)."""

    def __init__(self, effect: Predictions, terms: list[Terms], rows: Rows) -> None:
        self.rows, self.is_share = int(rows.sum()), effect.column.is_categorical
        self.roots = np.sqrt(effect.weights[rows])
        self.units = np.unique(effect.units[rows], return_inverse=True)[1]
        widths = np.cumsum([block.shape[1] for block in terms])
        blocks = max(int(np.sum(widths * SETTINGS.rows_per_term <= self.rows)), 1)
        self.basis = _orthonormal(np.hstack([block[rows] for block in terms[:blocks]]) * self.roots[:, None])
        self.outcomes = self.residuals(effect.observed[rows])

    def residuals(self, values: Terms) -> Terms:
        weighted = (values - values.mean(axis=0)) * self.roots[:, None]
        return weighted - self.basis @ (self.basis.T @ weighted)

    def sizes(self, cause: Rows, comparisons: int, overlap: float) -> Iterator[Size]:
        """The coefficient of `cause` for each outcome, unless the other causes all but decide it."""
        free = self.residuals(cause[:, None])[:, 0]
        centred = (cause - np.average(cause, weights=self.roots**2)) * self.roots
        information, units = free @ free, self.units.max() + 1
        freedom = min(self.rows - self.basis.shape[1] - 1, units - 1)
        if freedom < 2 or information <= overlap * (centred @ centred):
            return
        # Bonferroni's bound keeps the level, though the clearest of many comparisons is the one shown.
        tail = SETTINGS.alpha / 2 / comparisons / self.outcomes.shape[1]
        quantile = special.stdtrit(freedom, 1 - tail)
        row_leverage = (self.basis**2).sum(axis=1)
        unit_leverage = np.bincount(self.units, free**2) / information
        for outcome, values in enumerate(self.outcomes.T):
            estimate = free @ values / information
            # The sandwich variance over units, with a jackknife's correction (MacKinnon and White 1985).
            errors = (values - estimate * free) / np.maximum(1 - row_leverage, 0.1)
            influence = np.bincount(self.units, free * errors) / information
            influence /= np.maximum(1 - unit_leverage, 0.1)
            variance = influence @ influence * units / (units - 1)
            if self.is_share:  # rows that all agree do not prove a share of 0 or 1, so one more may differ
                variance += np.max((free * self.roots / information) ** 2)
            yield Size(float(estimate), float(quantile * np.sqrt(variance)), outcome, self.rows)

    def keeps_gap(self, indicator: Rows, cause: Rows) -> bool:
        """Whether like rows of two ranges lie about as far apart as the ranges do.

        Where another cause follows this one closely, the only like rows are those at the ranges' border.
        """
        low, high = means_by(indicator.astype(int), cause, self.roots**2)[:, 0]
        free, values = self.residuals(np.column_stack([indicator, cause])).T
        return bool(free @ values >= SETTINGS.gap * (high - low) * (free @ free))

    def is_straight(self, cause: Rows, groups: Groups, outcome: int) -> bool:
        """Whether a mean for each group adds little to a line, or no more than chance (an F-test)."""
        values = self.outcomes[:, outcome]
        standard = (cause[:, None] - cause.mean()) / cause.std()
        line = _orthonormal(self.residuals(standard))
        steps = _orthonormal(self.residuals(np.hstack([standard, np.eye(len(groups.names))[groups.labels]])))
        by_line, by_steps = np.sum((values @ line) ** 2), np.sum((values @ steps) ** 2)
        extra, units = steps.shape[1] - 1, self.units.max() + 1
        freedom = min(self.rows - self.basis.shape[1], units) - steps.shape[1]
        if min(extra, freedom) < 1 or by_steps - by_line <= SETTINGS.bend * extra * by_line:
            return True
        errors = values - steps @ (values @ steps)
        scores = np.array([np.bincount(self.units, step * errors) for step in steps.T])
        noise = (scores**2).sum(axis=1).mean() * units / freedom  # a coefficient's sandwich variance
        return bool((by_steps - by_line) / extra <= noise * special.fdtri(extra, freedom, 0.99))
