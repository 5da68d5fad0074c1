"""The mechanisms that the ladder's kernels fitted, in the columns' own units."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import numpyro.distributions as dist
from scipy.special import ndtr

from tscm.inference.ladder.design import Design
from tscm.inference.ladder.kernels import grids, noise, regression
from tscm.inference.ladder.kernels.softmax import SoftmaxFit
from tscm.inference.ladder.regions import Regions
from tscm.inference.ladder.variables import Category, Classes, Number, WarpedNumber
from tscm.model.distributions.kde import KDE
from tscm.model.mechanisms.additive import Continuous, Discrete
from tscm.model.mechanisms.atoms import Atoms
from tscm.model.mechanisms.categorical import Categorical
from tscm.model.mechanisms.folded import Folded
from tscm.model.mechanisms.warped import Warped
from tscm.model.parts.leaves import Exp, Linear, Softmax
from tscm.model.parts.partitions import Grid
from tscm.model.parts.smooth import Smooth

FAR_FLOOR = 1e-8  # keeps every log-likelihood finite
STRAY = 1.5  # the gap on a warped scale, a factor of 4.5, that sets the outermost values apart
ABSENT = 5  # the negative cells that a column must lack before their absence counts as a rule
Variables = Sequence[Category | Number]


def categorical(child: Category, probabilities: Callable[[], Any]) -> Categorical:
    return Categorical(child.column.levels, probabilities())


def atoms(child: Number, probabilities: Callable[[], Any], otherwise: Callable[[], Any]) -> Atoms:
    return Atoms(child.distinct[child.atoms], probabilities(), otherwise())


def warped(child: WarpedNumber, inner: Callable[[], Continuous]) -> Warped:
    bounds = (child.floor, None) if child.column.is_integer else None
    return Warped(inner(), child.centre, child.width, _ends(child.distinct), bounds)


def _ends(distinct: np.ndarray) -> np.ndarray:
    """Just beyond the values, but short of stray ones, whose noise would else multiply every row's draws."""
    outer, gaps = max(len(distinct) // 100, 3), np.flatnonzero(np.diff(distinct) > STRAY)
    first = gaps[gaps < outer].max(initial=-1) + 1
    last = gaps[gaps >= max(len(distinct) - 1 - outer, first)].min(initial=len(distinct) - 1)
    return distinct[[first, last]] + [-0.5, 0.5]


def keeping_sign(child: Number, build: Callable[[], Any]) -> Any:
    """The mechanism, folded if no cell is negative although their mean and spread would have several be."""
    mechanism, seen = build(), child.values[child.seen]
    if not child.column.is_continuous or child.column.bounds.low != 0:
        return mechanism
    if len(child.distinct) < 2 or len(seen) * ndtr(-seen.mean() / seen.std()) < ABSENT:
        return mechanism
    if isinstance(mechanism, Atoms):
        return replace(mechanism, otherwise=Folded(mechanism.otherwise))
    return Folded(mechanism)


def numeric(
    child: Number,
    parents: Variables,
    design: Design,
    regions: Regions,
    fit: regression.NumberFit,
    grid: grids.GridFit | None,
) -> Continuous | Discrete:
    def in_units(coefficients: np.ndarray) -> np.ndarray:
        return child.sd * coefficients.astype(float) + child.mean * (np.arange(len(coefficients)) == 0)

    def limited(leaf: Any, coefficients: np.ndarray, tail: float, margin: float) -> Any:
        """A smooth leaf held near the range that it takes on the rows, or samples can run away."""
        if not isinstance(leaf, Smooth):
            return leaf
        seen = np.all([variable.seen for variable in (child, *parents)], axis=0)
        low, high = np.quantile((coefficients @ design.features(parents, len(seen)))[seen], [tail, 1 - tail])
        return replace(leaf, limits=[low - margin * (high - low), high + margin * (high - low)])

    if grid and fit.rival_won:
        slopes = 1 + len(regions.numbers)
        mean = _grid(regions, grid, lambda leaf: _linear(regions.numbers, in_units(leaf[:slopes])))
    else:
        mean = limited(_function(parents, design, in_units(fit.mean)), in_units(fit.mean), 0.0, 0.1)
    scale = None
    if fit.log_scale.any():
        scale = Exp(limited(_smooth(parents, design, fit.log_scale), fit.log_scale, 0.002, 0.0))
    if child.column.is_continuous:
        return Continuous(mean, _noise(fit.noise, child.sd, rounding=0.0), scale)
    if isinstance(child, WarpedNumber):
        rounding = np.median(2 * child.sd * child.interval[1, child.seen]) ** 2 / 12
        return Continuous(mean, _noise(fit.noise, child.sd, rounding), scale)
    return Discrete(mean, _noise(fit.noise, child.sd, rounding=1 / 12), scale, (child.floor, None))


def class_grid(classes: Classes, regions: Regions, fit: grids.GridFit) -> Any:
    def probabilities(pools: np.ndarray) -> np.ndarray:
        shares = np.exp(_by_class(classes, np.log(pools + 1e-9), intercept=...))
        return shares / shares.sum()

    return _grid(regions, fit, probabilities)


def softmax(classes: Classes, parents: Variables, design: Design, fit: SoftmaxFit) -> Softmax:
    return Softmax(_function(parents, design, _by_class(classes, fit.logits, intercept=0)))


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
    counts = fit.counts + near * noise.FLOOR * noise.STEP / (np.pi * np.cosh(noise.CENTRES))
    stretch = float(fit.stretch * unit)
    points = stretch * np.sinh(noise.CENTRES)
    return KDE(points, float(fit.bandwidth), counts, stretch=stretch, floor=FAR_FLOOR)


def _grid(regions: Regions, fit: grids.GridFit, leaf: Callable[[np.ndarray], Any]) -> Any:
    boundaries, count = regions.boundaries(fit.cuts)
    leaves = [leaf(row) for row in fit.leaves[:count]]
    return Grid(boundaries, leaves) if boundaries else leaves[0]


def _function(parents: Variables, design: Design, coefficients: np.ndarray) -> Any:
    """A `Linear` leaf where one is exact, since it is easier to read."""
    whole = design.linear == 1 + sum(p.curves[1].shape[1] if isinstance(p, Category) else 1 for p in parents)
    clipped = any(isinstance(parent, Number) and parent.wild.any() for parent in parents)
    if coefficients[design.linear :].any() or clipped or not whole:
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
