"""The rungs of a number: `mean + scale * noise`, on its own scale or on a nearly logarithmic one.

The mean is smooth, or linear in each of some regions.
"""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tscm.inference.ladder.climbing import less_cost
from tscm.inference.ladder.family import FamilyData
from tscm.inference.ladder.kernels import cuts, grids, regression
from tscm.inference.ladder.kernels.grids import GridFit
from tscm.inference.ladder.kernels.regression import MeanFit, SpreadFit
from tscm.inference.ladder.kernels.whitening import Whitened
from tscm.inference.ladder.variables import WarpedNumber
from tscm.inference.protocols import Fit
from tscm.inference.settings import FITTING, SCREENS

CELL_ROWS = 8  # in each cell of the screen for regions


class Regression(NamedTuple):
    """A mean, with the scale and the noise of its residuals. All are in the child's standard units."""

    mean: MeanFit | GridFit
    spread: SpreadFit

    @property
    def cost(self) -> float:
        return float(self.mean.cost + self.spread.cost)


class Additive:
    """A location-scale regression, with Gaussian noise or a kernel density."""

    name = "additive"

    def applies(self, family: FamilyData) -> bool:
        return _has_a_density(family) and not family.trails(self.name)

    def fit(self, family: FamilyData) -> Fit:
        return _as_fit(family, family.once(best_regression), 0.0, self)

    def build(self, family: FamilyData, fitted: Regression) -> Any:
        from tscm.inference.ladder.rungs import building  # imports NumPyro, which a search does without

        return building.keeping_sign(family.target, building.additive(family, *fitted))


class WarpedAdditive:
    """The same on an arcsinh scale, for a long tail or a skewed count."""

    name = "warped"

    def applies(self, family: FamilyData) -> bool:
        return _has_a_density(family) and family.target.warped is not None and not family.trails(self.name)

    def fit(self, family: FamilyData) -> Fit:
        warped = replace(family, target=family.target.warped)
        fit = _as_fit(warped, warped.once(best_regression), warped.target.log_slope, self)
        return replace(fit, rung=f"warped {fit.rung}")

    def build(self, family: FamilyData, fitted: Regression) -> Any:
        from tscm.inference.ladder.rungs import building

        mechanism = building.warped(family.target, building.additive(family, *fitted))
        return building.keeping_sign(family.target.plain, mechanism)


def _has_a_density(family: FamilyData) -> bool:
    """Whether the child is a number, and any spikes of it are outside these rows."""
    if family.child.is_categorical:
        return False
    child = family.target
    return not (child.has_spikes and family.padded_weights @ (child.which_atom.values < len(child.atoms)))


def _as_fit(family: FamilyData, fitted: Regression, log_slope: Any, rung: Additive | WarpedAdditive) -> Fit:
    noise = fitted.spread.noise
    rows = noise.rows.astype(float) - np.log(family.target.sd) + log_slope
    bounded = np.tanh(family.unpadded(fitted.mean.rows) / (2 * noise.stretch))
    name = "regions" if isinstance(fitted.mean, GridFit) else "smooth"
    build = partial(rung.build, family, fitted)
    return Fit(family.unpadded(rows), fitted.cost, build, np.stack([bounded, abs(bounded)]), name)


def best_regression(family: FamilyData) -> Regression:
    """Fit both means, and go on with each that may still win."""
    weight = family.padded_weights
    smooth = _smooth_mean(family, weight)
    name = "warped regions" if isinstance(family.target, WarpedNumber) else "regions"
    grid = None if family.trails(name) else _regions_mean(family, smooth)
    close = FITTING.close_means * weight.sum()
    advantage = -np.inf if grid is None else _loss(smooth, weight) - _loss(grid, weight)

    candidates = []
    if grid is not None and advantage > -close:
        candidates.append(_with_spread(family, grid, smooth.terms))
    if advantage < 3 * close or not candidates:
        first = _with_spread(family, smooth, smooth.terms)
        candidates.append(first)
        if _worth_reweighting(family, first.spread):  # the noisier rows then deserve less weight
            reweighted = _smooth_mean(family, first.spread.precision)
            candidates.append(_with_spread(family, reweighted, smooth.terms))

    totals = [less_cost(weight @ fit.spread.noise.rows, fit.cost) for fit in candidates]
    if grid is not None:  # regions are the first candidate, unless their mean alone was too far behind
        family.deficits[name] = max(totals) - totals[0] if advantage > -close else -advantage
    return candidates[totals.index(max(totals))]


def _worth_reweighting(family: FamilyData, spread: SpreadFit) -> bool:
    uneven = bool(family.parents) and (not spread.noise.gaussian or spread.log_scale.any())
    if not uneven or not family.screened:
        return uneven
    rows = np.count_nonzero(spread.precision)
    effective_rows = spread.precision.sum() ** 2 / (spread.precision @ spread.precision + 1e-12)
    return bool(rows <= SCREENS.reweighted_rows and effective_rows < SCREENS.even_weights * rows)


def _smooth_mean(family: FamilyData, weight: np.ndarray) -> MeanFit:
    predictors = family.predictors
    return regression.fit_mean(predictors.features, weight, predictors.design.groups, family.target.clipped)


def _regions_mean(family: FamilyData, smooth: MeanFit) -> GridFit | None:
    """Linear leaves, if the parents allow them and they differ from one line."""
    regions, weight = family.predictors.regions, family.padded_weights.copy()
    if not family.parents or len(regions.numbers) > grids.SLOPES:
        return None
    least = SCREENS.region_share if len(regions.numbers) <= grids.FEW_SLOPES else SCREENS.dear_region_share
    if family.screened and _share_in_cells(family, smooth.rows) < least:
        return None
    x = np.zeros((grids.SLOPES, len(weight)), np.float32)
    for axis, parent in enumerate(regions.numbers):
        x[axis] = parent.raw
        weight[parent.outlying] = 0  # or one row would set a slope
    grid = grids.fit_linear_grid(regions.axes(len(weight)), weight, x, family.target.clipped)
    divided = regions.categories or (grid.cuts < cuts.NO_CUT).any()
    return grid._replace(rows=grid.rows * (family.padded_weights > 0)) if divided else None


def _share_in_cells(family: FamilyData, residual: np.ndarray) -> float:
    """The intraclass correlation of residuals within small cells of the parents' space.

    A smooth mean that cannot follow a jump or a change of slope leaves residuals that neighbours share.
    """
    used = family.padded_weights > 0
    if not used.any():
        return 0.0
    cells = family.predictors.regions.cells(len(used), used.sum() / CELL_ROWS)[used]
    residual = residual[used]
    limit = 3 * np.abs(residual).mean()
    residual = residual.clip(-limit, limit)
    others = np.bincount(cells)[cells] - 1
    others_mean = (np.bincount(cells, residual)[cells] - residual) / others.clip(1)
    return float(residual @ others_mean / (residual**2 @ (others > 0) + 1e-12))


def _loss(mean: MeanFit | GridFit, weight: np.ndarray) -> float:
    """Minus a mean's log-likelihood under a noise between Gauss's and Laplace's, up to a constant."""
    return float(weight.sum() / 1.5 * np.log(weight @ np.abs(mean.rows) ** 1.5 + 1e-12) + mean.cost)


def _with_spread(family: FamilyData, mean: MeanFit | GridFit, terms: Whitened) -> Regression:
    child, groups = family.target, family.predictors.design.groups
    excess = child.raw - child.clipped
    spread = regression.fit_spread(
        terms, family.padded_weights, groups, mean.rows, excess, child.interval, child.blur
    )
    return Regression(mean, spread)
