"""The mechanisms that the ladder's kernels fitted, in the columns' own units."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
import numpyro.distributions as dist

from tscm.inference.ladder.design import Design
from tscm.inference.ladder.family import FamilyData
from tscm.inference.ladder.kernels import noise
from tscm.inference.ladder.kernels.grids import GridFit
from tscm.inference.ladder.kernels.regression import MeanFit, SpreadFit
from tscm.inference.ladder.regions import Regions
from tscm.inference.ladder.strays import range_without_strays
from tscm.inference.ladder.variables import Category, Classes, Number, WarpedNumber
from tscm.inference.settings import FITTING
from tscm.model.distributions.kde import KDE
from tscm.model.mechanisms.additive import Continuous, Discrete
from tscm.model.mechanisms.categorical import Categorical
from tscm.model.mechanisms.limited import Folded
from tscm.model.mechanisms.warped import Warped
from tscm.model.parts.leaves import Exp, Linear, Softmax
from tscm.model.parts.partitions import Grid
from tscm.model.parts.smooth import Smooth

FAR_FLOOR = 1e-8  # keeps every log-likelihood finite
Variables = Sequence[Category | Number]


def warped(child: WarpedNumber, inner: Continuous) -> Warped:
    bounds = (child.floor, None) if child.column.is_integer else None
    # The curve ends just beyond the values, but short of strays, whose noise would multiply every draw.
    kept = child.plain.distinct[list(range_without_strays(child.plain.distinct))]
    ends = np.arcsinh((kept - child.centre) / child.width) + np.array([-0.5, 0.5])
    return Warped(inner, child.centre, child.width, ends, bounds)


def keeping_sign(child: Number, mechanism: Any) -> Any:
    """The mechanism, folded if the column cannot be negative."""
    if not child.column.is_continuous or child.column.bounds.low != 0 or len(child.distinct) < 2:
        return mechanism
    return Folded(mechanism)


def additive(family: FamilyData, mean: MeanFit | GridFit, spread: SpreadFit) -> Any:
    """`mean + scale * noise`, rounded if the child is an integer on its own scale."""
    child, parents, design = family.target, family.predictors.variables, family.predictors.design

    def in_units(coefficients: np.ndarray) -> np.ndarray:
        scaled = child.sd * coefficients.astype(float)
        scaled[0] += child.mean
        return scaled

    def limited(leaf: Any, coefficients: np.ndarray, tail: float, margin: float) -> Any:
        """A smooth leaf held near the range that it takes on the rows, or samples can run away."""
        if not isinstance(leaf, Smooth):
            return leaf
        seen = np.all([variable.seen for variable in (child, *parents)], axis=0)
        low, high = np.quantile((coefficients @ family.predictors.features)[seen], [tail, 1 - tail])
        return replace(leaf, limits=[low - margin * (high - low), high + margin * (high - low)])

    if isinstance(mean, GridFit):
        regions = family.predictors.regions
        lines = [_linear(regions.numbers, in_units(line)) for line in _borrowing(family, mean)]
        location = _grid(regions, mean, lines)
    else:
        coefficients = in_units(mean.coefficients)
        location = limited(function(parents, design, coefficients), coefficients, 0.0, 0.1)
    scale = None
    if spread.log_scale.any():
        scale = Exp(limited(_smooth(parents, design, spread.log_scale), spread.log_scale, 0.002, 0.0))
    if child.column.is_continuous:
        rounding = 0.0 if isinstance(child, WarpedNumber) else child.column.precision**2 / 12
        return Continuous(location, _noise(spread.noise, child.sd, rounding), scale)
    if isinstance(child, WarpedNumber):
        rounding = np.median(2 * child.sd * child.interval[1, child.seen]) ** 2 / 12
        return Continuous(location, _noise(spread.noise, child.sd, rounding), scale)
    return Discrete(location, _noise(spread.noise, child.sd, rounding=1 / 12), scale, (child.floor, None))


def _borrowing(family: FamilyData, fit: GridFit) -> Annotated[np.ndarray, "regions coefficients"]:
    """Each region's line, shrunk towards the pooled fit where the kernel shrank it towards zero.

    The pooled fit has one slope for each number and one effect for each level. An empty region gets that.
    """
    regions, count = family.predictors.regions, family.predictors.regions.boundaries(fit.cuts)[1]
    sides = np.indices([*regions.sides, count // math.prod(regions.sides)]).reshape(-1, count)
    indicators = [np.eye(size)[side] for size, side in zip(regions.sides, sides, strict=False)]
    levels = np.column_stack([np.ones(count), *indicators])  # of each region
    x = np.column_stack([levels[fit.region], *(number.clipped for number in regions.numbers)])
    weighted = x.T * family.padded_weights
    ridge = 1e-3 * np.eye(x.shape[1])
    pooled = np.linalg.solve(weighted @ x + ridge, weighted @ family.target.clipped)
    effects, slopes = np.split(pooled, [levels.shape[1]])

    prior = np.column_stack([levels @ effects, np.tile(slopes, (count, 1))])
    size = prior.shape[1]
    return fit.leaves[:count, :size] + np.einsum("rab,rb->ra", fit.shrinkage[:count, :size, :size], prior)


def class_regions(family: FamilyData, fit: GridFit) -> Categorical:
    regions = family.predictors.regions
    pools = fit.leaves[: regions.boundaries(fit.cuts)[1]]
    shares = np.exp(_by_class(family.target.classes, np.log(pools + 1e-9), intercept=...))
    shares /= shares.sum(axis=1, keepdims=True)
    return Categorical(family.child.levels, _grid(regions, fit, list(shares)))


def softmax(family: FamilyData, logits: np.ndarray) -> Categorical:
    coefficients = _by_class(family.target.classes, logits, intercept=0)
    leaf = function(family.predictors.variables, family.predictors.design, coefficients)
    return Categorical(family.child.levels, Softmax(leaf))


def _by_class(classes: Classes, logits: np.ndarray, intercept: Any) -> np.ndarray:
    """Logits of pools of classes as logits of the classes, in their first order."""
    pools = logits.shape[-1]
    spread = logits[..., np.arange(len(classes.counts)).clip(max=pools - 1)].astype(float)
    spread[intercept] += classes.log_shares(pools)
    return spread[..., np.argsort(classes.source)]


def _noise(fit: noise.Noise, unit: float, rounding: float) -> dist.Distribution:
    """`rounding` is the variance that the mechanism will add to the noise, and the residuals already hold."""
    if fit.gaussian:
        variance = float(fit.sd * unit) ** 2
        return dist.Normal(0.0, math.sqrt(max(variance - rounding, variance / 2)))
    # The score's Cauchy floor is kept only near the residuals. Whole, it would leave samples with no mean.
    seen = noise.CENTRES[fit.counts > 0]
    near = (seen.min(initial=0) - 0.3 < noise.CENTRES) & (seen.max(initial=0) + 0.3 > noise.CENTRES)
    counts = fit.counts + near * FITTING.cauchy_rows * noise.STEP / (np.pi * np.cosh(noise.CENTRES))
    stretch = float(fit.stretch * unit)
    points = stretch * np.sinh(noise.CENTRES)
    return KDE(points, float(fit.bandwidth), counts, stretch=stretch, floor=FAR_FLOOR)


def _grid(regions: Regions, fit: GridFit, leaves: list[Any]) -> Any:
    boundaries, _ = regions.boundaries(fit.cuts)
    return Grid(boundaries, leaves) if boundaries else leaves[0]


def function(parents: Variables, design: Design, coefficients: np.ndarray) -> Any:
    """A `Linear` leaf where one is exact, since it is easier to read."""
    whole = design.groups.linear == 1 + sum(
        p.curves[1].shape[1] if isinstance(p, Category) else 1 for p in parents
    )
    clipped = any(isinstance(parent, Number) and parent.outlying.any() for parent in parents)
    if coefficients[design.groups.linear :].any() or clipped or not whole:
        return _smooth(parents, design, coefficients)
    return _linear(parents, coefficients)


def _linear(parents: Variables, coefficients: np.ndarray) -> Any:
    intercept, rest, weights = coefficients[0], coefficients[1:], {}
    for parent in parents:
        if isinstance(parent, Number):
            weights[parent.column.name], rest = rest[0] / parent.sd, rest[1:]
            intercept = intercept - parent.mean * weights[parent.column.name]
        else:
            curves = parent.curves[1]
            effects, rest = curves @ rest[: curves.shape[1]], rest[curves.shape[1] :]
            usual = effects[parent.classes.source[0]]
            weights[parent.column.name] = dict(zip(parent.column.levels, effects - usual, strict=True))
            intercept = intercept + usual
    return Linear(weights, intercept) if parents else intercept


def _smooth(parents: Variables, design: Design, coefficients: np.ndarray) -> Smooth:
    """The leaf holds only the curves that some term uses."""
    kept = np.flatnonzero(coefficients.reshape(len(coefficients), -1)[: len(design.left)].any(axis=1))
    used = np.union1d(0, [design.left[kept], design.right[kept]])
    weights = np.zeros((len(used), len(used), *coefficients.shape[1:]))
    left, right = np.searchsorted(used, [design.left[kept], design.right[kept]])
    weights[left, right] = coefficients[kept]
    names, knots, curves, start = [], [], [], 1
    for parent in parents:
        points, table = parent.curves
        own = used[(start <= used) & (used < start + table.shape[1])] - start
        start += table.shape[1]
        if len(own):
            names.append(parent.column.name)
            knots.append(points)
            curves.append(table[:, own])
    return Smooth(tuple(names), knots, curves, weights)
