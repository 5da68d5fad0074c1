"""A regression as the law of a hidden number behind each cell, in NumPy, so that nothing has to compile."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np
import numpyro.distributions as dist
from scipy.special import expit, logit, ndtr, ndtri

from tscm.data.columns import Bounds
from tscm.inference.ladder.family import FamilyData
from tscm.inference.ladder.kernels.grids import GridFit
from tscm.inference.ladder.rungs import building
from tscm.inference.ladder.rungs.numbers import best_regression
from tscm.inference.ladder.variables import Number
from tscm.inference.refining.ordered import fit_ordered
from tscm.inference.refining.settings import MARGINS
from tscm.model.distributions.kde import KDE
from tscm.model.distributions.recorded import Ruler
from tscm.model.mechanisms.additive import Continuous
from tscm.model.mechanisms.warped import Warped

Rows = Annotated[np.ndarray, "rows"]
_TABLE = 512  # points at which a cdf is tabulated
_TYPICAL_ROWS = 192  # that stand for all of them in the marginal cdf
_SCORE_SHARES = expit(np.linspace(-5, 5, 17))  # the quantiles at which normal scores are exact
_UNCHANGED = Ruler(np.array([0.0, 1.0]), np.array([0.0, 1.0]), 0.0)


@dataclass(frozen=True, eq=False)
class Hidden:
    """`location + scale * noise` in each row, where the row is left out of its own location."""

    name: str
    additive: Continuous
    start: Ruler  # from the hidden number to the column's values, before any calibration
    location: Rows
    scale: Rows
    weights: Rows
    cost: float
    warp: Warped | None = None  # whose curve lies between the additive part and the hidden number
    plain: Any = None  # the rung's own mechanism, if the hidden number is on the column's scale

    @property
    def mechanism(self) -> Any:
        return self.additive if self.warp is None else replace(self.warp, inner=self.additive)

    @property
    def is_gaussian(self) -> bool:
        return self.warp is None and isinstance(self.additive.noise, dist.Normal)

    def stretch(self, additive: np.ndarray) -> np.ndarray:
        """The hidden numbers that values of the additive part give."""
        return additive if self.warp is None else self.warp.curve.stretch(additive)

    def shrink(self, hidden: np.ndarray) -> np.ndarray:
        """The inverse of `stretch`."""
        return hidden if self.warp is None else self.warp.curve.shrink(hidden)[0]

    @cached_property
    def _noise_table(self) -> tuple[np.ndarray, np.ndarray]:
        """Values of the noise, and its cdf at them."""
        noise: Any = self.additive.noise
        if isinstance(noise, dist.Logistic):
            standard = np.linspace(-25, 25, _TABLE)
            return standard, expit(standard)
        if not isinstance(noise, KDE):
            standard = np.linspace(-7, 7, _TABLE)
            return noise.scale * standard, ndtr(standard)
        used = noise.weights > 0
        centres = np.arcsinh(noise.points[used] / noise.stretch)
        grid = np.linspace(centres[0] - 6 * noise.bandwidth, centres[-1] + 6 * noise.bandwidth, _TABLE)
        kernels = ndtr((grid[:, None] - centres) / noise.bandwidth)
        return noise.stretch * np.sinh(grid), kernels @ noise.weights[used] / noise.weights.sum()

    def cdf(self, hidden: Rows) -> Rows:
        """In each row, the chance of at most its own entry of `hidden`."""
        return np.interp((self.shrink(hidden) - self.location) / self.scale, *self._noise_table)

    def quantiles(self, rows: np.ndarray, shares: np.ndarray) -> Annotated[np.ndarray, "rows shares"]:
        """The additive part's quantiles in some rows."""
        values, below = self._noise_table
        return self.location[rows, None] + self.scale[rows, None] * np.interp(shares, below, values)

    def typical(self, among: np.ndarray, count: int = _TYPICAL_ROWS) -> tuple[np.ndarray, np.ndarray]:
        """Some of the marked rows, spread evenly over their locations, and the share that each stands for."""
        rows = np.flatnonzero(among)
        rows = rows[np.argsort(self.location[rows], kind="stable")]
        if len(rows) > count:  # the outermost rows decide the tails, so more of those are kept
            ranks = np.rint((len(rows) - 1) * (1 - np.cos(np.linspace(0, np.pi, count))) / 2)
            kept = np.unique(ranks.astype(int))
            nearest = np.searchsorted((kept[1:] + kept[:-1]) / 2, np.arange(len(rows)))
            return rows[kept], np.bincount(nearest, self.weights[rows]) / self.weights[rows].sum()
        return rows, self.weights[rows] / self.weights[rows].sum()

    @cached_property
    def _marginal(self) -> tuple[np.ndarray, np.ndarray]:
        """Values of the additive part, and the log-odds of its cdf over all the rows."""
        rows, shares = self.typical(self.weights > 0)
        spread = self.quantiles(rows, expit(np.linspace(-16, 16, 17)))
        low, high = spread.min(), spread.max()
        bulk = np.quantile(self.quantiles(rows, np.linspace(0.02, 0.98, 9)), np.linspace(0, 1, _TABLE // 4))
        tails = np.quantile(spread, np.linspace(0, 1, _TABLE // 4))
        far = (high - low) * np.array([1.0, 1e6])
        grid = np.unique(np.concatenate([bulk, tails, np.linspace(low, high, 32), low - far, high + far]))
        grid = grid[np.append(True, np.diff(grid) > 1e-9 * (bulk[-1] - bulk[0]))]
        noises = (grid - self.location[rows, None]) / self.scale[rows, None]
        below = shares @ np.interp(noises, *self._noise_table)
        rising = 1e-8 * np.linspace(0.01, 0.99, len(grid))  # so that the cdf has an inverse everywhere
        return grid, logit((1 - 1e-8) * below.clip(0, 1) + rising)

    def marginal_cdf(self, hidden: np.ndarray) -> np.ndarray:
        return expit(np.interp(self.shrink(hidden), *self._marginal))

    def marginal_quantile(self, shares: np.ndarray) -> np.ndarray:
        grid, log_odds = self._marginal
        return self.stretch(np.interp(logit(shares), log_odds, grid))


def on_own_scale(family: FamilyData) -> Hidden:
    """The additive rung."""
    hidden, built = _hidden("", family, _UNCHANGED)
    return replace(hidden, plain=building.keeping_sign(family.target, built))


def on_warped_scale(family: FamilyData) -> Hidden:
    """The warped rung."""
    hidden, built = _hidden("warped ", replace(family, target=family.target.warped), _UNCHANGED)
    warped = building.warped(family.target.warped, built)
    plain = building.keeping_sign(family.target, warped)
    return replace(hidden, warp=replace(warped, bounds=None), plain=plain)


def on_normal_scores(family: FamilyData) -> Hidden | None:
    """The additive rung on the scale that makes the column normal, as suits a share."""
    child = family.target
    distinct, position = np.unique(family.y, return_inverse=True)
    counts = np.bincount(position, family.weights)
    below = (counts.cumsum() - counts / 2) / counts.sum()
    knots = np.unique(np.searchsorted(below, _SCORE_SHARES).clip(max=len(distinct) - 1))
    if len(knots) < 3:
        return None
    start = Ruler(child.mean + child.sd * ndtri(below[knots]), distinct[knots], 0.0)
    scores = np.where(family.padded_weights > 0, start.cell(child.values)[0], np.nan)
    column = replace(child.column, kind="continuous", bounds=Bounds(), step=0.0)
    scored = replace(family, target=Number(column, scores, len(scores)))
    return _hidden("scored ", scored, start)[0]


def on_ordered_scale(family: FamilyData) -> Hidden | None:
    """The proportional odds model, for a number with few values."""
    distinct, ranks = np.unique(family.y, return_inverse=True)
    if len(distinct) < 3:
        return None
    fit = fit_ordered(family, ranks, len(distinct))
    start = Ruler(fit.cuts, (distinct[1:] + distinct[:-1]) / 2, 0.0)
    additive = Continuous(fit.mean, dist.Logistic(0.0, 1.0))
    ones = np.ones(len(ranks))
    return Hidden("ordered scale", additive, start, fit.location, ones, family.weights, fit.cost)


def _hidden(prefix: str, family: FamilyData, start: Ruler) -> tuple[Hidden, Any]:
    """The best regression of the family's target, as a hidden number and as a mechanism."""
    fitted = family.once(best_regression)
    child, (mean, spread) = family.target, fitted
    built = building.additive(family, mean, spread)
    log_scale = family.unpadded(spread.log_scale @ family.predictors.features).astype(float)
    overfit = np.count_nonzero(spread.log_scale) + MARGINS.noise_density * (not spread.noise.gaussian)
    hidden = Hidden(
        name=prefix + ("regions" if isinstance(mean, GridFit) else "smooth"),
        additive=Continuous(built.mean, built.noise, built.scale),
        start=start,
        location=child.mean + child.sd * family.unpadded(child.clipped - mean.rows).astype(float),
        scale=np.exp(log_scale.clip(*np.quantile(log_scale, [0.002, 0.998]))),
        weights=family.weights,
        cost=fitted.cost + overfit,
    )
    return hidden, built
