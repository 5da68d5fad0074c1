"""What the distribution of one column says about its place in a graph, and about the fits that it gets."""

from typing import NamedTuple

import numpy as np

from tscm.data.table import Table
from tscm.inference.ladder.variables import Category, Number, variables_of
from tscm.search.arrows.settings import SCALES


class Shape(NamedTuple):
    """The defaults are those of a category, or of a number with two values."""

    is_number: bool = False
    tails: float = 0.0  # the log of its kurtosis over a normal distribution's, if that is negative
    heaping: float = 0.0  # how far the counts of its values jump about, as where people round
    ties: float = 1.0  # the share of its cells that repeat another
    is_coarse: bool = False  # whether it has few values, spikes, heaps or rounding


def shapes_of(table: Table) -> list[Shape]:
    return [_shape(variable) for variable in variables_of(table)]


def coarseness(shapes: list[Shape]) -> float:
    """From 0, if a table's numbers are all measured finely, to 1, if many are coarse as in most surveys."""
    coarse = [shape.is_coarse for shape in shapes if shape.is_number]
    return min(float(np.mean(coarse)) / SCALES.coarse_share, 1.0) if coarse else 0.0


def _shape(variable: Category | Number) -> Shape:
    if isinstance(variable, Category) or len(variable.distinct) <= 2:
        return Shape()
    values = variable.clipped[variable.seen].astype(float)  # standardised, with outliers held at the fence
    heaping = _heaping(variable.counts)
    return Shape(
        is_number=True,
        tails=min(float(np.log(np.mean(values**4) / 3)), 0.0),
        heaping=heaping,
        ties=1 - len(variable.distinct) / len(values),
        is_coarse=len(variable.atoms) > 0 or variable.blur > 0 or heaping > SCALES.heaped,
    )


def _heaping(counts: np.ndarray) -> float:
    """Pearson's statistic for each value's count against the mean of its two neighbours', beyond chance."""
    if len(counts) <= 4 or counts.mean() <= 2:
        return 0.0
    own, beside = counts[1:-1], (counts[:-2] + counts[2:]) / 2
    by_chance = 0.75 * len(counts)  # of Poisson counts, the difference has variance 1.5 and the sum mean 2
    excess = np.sum((own - beside) ** 2 / (own + beside)) - by_chance
    return float(np.log1p(max(excess, 0.0) / counts.sum() / SCALES.heaping))
