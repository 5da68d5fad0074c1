"""The regions that some parents can be cut into, as the grid kernels take them."""

import math
from collections.abc import Sequence

import numpy as np

from tscm.inference.ladder.kernels.cuts import AXES, CUTS, NO_CUT, REGIONS, Axes
from tscm.inference.ladder.variables import Category, Number


class Regions:
    """Categorical parents come first in a region's number, each with its rarest levels pooled if need be."""

    def __init__(self, parents: Sequence[Category | Number]) -> None:
        self.categories = [parent for parent in parents if isinstance(parent, Category)]
        self.numbers = [parent for parent in parents if isinstance(parent, Number)]
        self.sides = [min(len(parent.distinct), REGIONS) for parent in self.categories]
        room = REGIONS // 2 if self.numbers else REGIONS
        while math.prod(self.sides) > room:
            self.sides[self.sides.index(max(self.sides))] -= 1 + max(self.sides) // 16

    def combinations(self, size: int) -> np.ndarray:
        """Each row's combination of the categorical parents' levels."""
        base = np.zeros(size, np.int32)
        for parent, sides in zip(self.categories, self.sides, strict=True):
            base = base * sides + np.minimum(parent.classes.codes, sides - 1)
        return base

    def cells(self, size: int, count: float) -> np.ndarray:
        """Each row's cell, among about `count` that combine the levels with quantile bins of the numbers."""
        cells = self.combinations(size)
        left = count / math.prod(self.sides)
        for place, number in enumerate(self.numbers):
            bins = max(round(left ** (1 / (len(self.numbers) - place))), 2)
            cells = cells * bins + (number.share_below * bins).astype(np.int32)[number.rank]
            left /= min(bins, len(number.distinct))
        return cells

    def axes(self, size: int) -> Axes:
        ranks, orders = np.zeros((2, AXES, size), np.int32)
        orders[0], middle = np.arange(size), np.zeros((AXES, 2), np.int32)
        start, combinations = np.full(CUTS, NO_CUT, np.int32), math.prod(self.sides)
        for axis, number in enumerate(self.numbers[:AXES]):
            ranks[axis], orders[axis], middle[axis] = number.rank, number.order, number.quantiles[::2]
            if combinations << (axis + 1) <= REGIONS:
                start[axis] = number.quantiles[1]
        return Axes(self.combinations(size), combinations, ranks, orders, start, middle, len(self.numbers))

    def boundaries(self, cuts: np.ndarray) -> tuple[dict, int]:
        """Each parent's groups of levels or thresholds, in the regions' order, and the number of regions."""
        boundaries: dict = {}
        count = math.prod(self.sides)
        for parent, sides in zip(self.categories, self.sides, strict=True):
            levels = [parent.column.levels[code] for code in parent.classes.source]
            alone = [[level] for level in levels[: sides - 1]]
            boundaries[parent.column.name] = [*alone, levels[sides - 1 :]]
        for axis, number in enumerate(self.numbers):
            if ranks := sorted(cut for cut in cuts[axis :: len(self.numbers)] if cut < NO_CUT):
                boundaries[number.column.name] = [number.threshold(rank) for rank in ranks]
                count *= len(ranks) + 1
        return boundaries, count
