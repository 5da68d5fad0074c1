"""What the distribution of one column says about its place in a graph, and about the fits that it gets."""

import math
from typing import NamedTuple

import numpy as np

from tscm.data.table import Table
from tscm.inference.ladder.variables import Category, Number, variables_of
from tscm.inference.settings import SHAPES
from tscm.search.arrows.settings import SCALES


class Shape(NamedTuple):
    """The defaults are those of a category, or of a number with so few values that it is fitted as one."""

    commonest: float  # the share of its cells that hold its commonest value
    balance: float = 0.0  # of two values: 1 if they are equally common, and -1 if they are far from it
    is_number: bool = False
    tails: float = 0.0  # its skewness, less what its kurtosis falls short of a normal distribution's
    heaping: float = 0.0  # how far the counts of its values jump about, as where people round
    ties: float = 1.0  # the share of its cells that repeat another
    is_coarse: bool = False  # whether it has few values, spikes, heaps or rounding
    has_few_values: bool = True


def shapes_of(table: Table) -> list[Shape]:
    return [_shape(variable) for variable in variables_of(table)]


def coarseness(shapes: list[Shape]) -> float:
    """From 0, if a table's numbers are measured finely, to 1, if many are coarse as in most surveys."""
    numbers = [shape for shape in shapes if shape.is_number or shape.is_coarse]
    if not numbers:
        return 0.0
    coarse_share = np.mean([number.is_coarse for number in numbers])
    all_tied = min(number.ties for number in numbers) > SCALES.tied
    return float(max(np.interp(coarse_share, SCALES.coarse_shares, [0, 1]), all_tied / 2))


def _shape(variable: Category | Number) -> Shape:
    commonest = float(variable.counts.max() / variable.counts.sum())
    if len(variable.distinct) <= 2:
        nearness = math.exp(-(((commonest - 0.5) / SCALES.even_split) ** 2))
        return Shape(commonest, balance=2 * nearness - 1)
    if isinstance(variable, Category):
        return Shape(commonest)
    if len(variable.distinct) <= SCALES.grades:
        return Shape(commonest, is_coarse=True)
    values = variable.clipped[variable.seen].astype(float)  # standardised, with outliers held at the fence
    squares = values * values
    skewness, kurtosis = np.mean(squares * values), np.mean(squares * squares)
    heaping = _heaping(variable.counts)
    return Shape(
        commonest,
        is_number=True,
        tails=math.asinh(abs(skewness)) + min(float(np.log(kurtosis / 3)), 0.0),
        heaping=heaping,
        ties=1 - len(variable.distinct) / len(values),
        is_coarse=len(variable.atoms) > 0 or variable.blur > 0 or heaping > SCALES.heaped,
        has_few_values=len(variable.distinct) <= SHAPES.few_values,
    )


def _heaping(counts: np.ndarray) -> float:
    """Pearson's statistic for each value's count against the mean of its two neighbours', beyond chance."""
    if len(counts) <= 4 or counts.mean() <= 2:
        return 0.0
    own, beside = counts[1:-1], (counts[:-2] + counts[2:]) / 2
    by_chance = 0.75 * len(counts)  # of Poisson counts, the difference has variance 1.5 and the sum mean 2
    excess = np.sum((own - beside) ** 2 / (own + beside)) - by_chance
    return float(np.log1p(max(excess, 0.0) / counts.sum() / SCALES.heaping))
