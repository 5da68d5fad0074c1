"""How well one column explains a number as `mean(cause) + scale(cause) * noise`.

The margins between two directions are hundredths of a nat, less than the ladder's choices among rungs and
terms move a score. So both directions get one form of model here, and only its smoothness is chosen.
"""

from typing import Annotated, NamedTuple

import numpy as np
from scipy.interpolate import BSpline
from scipy.linalg import block_diag, eigh
from scipy.ndimage import gaussian_filter1d
from scipy.stats import rankdata

MEAN_KNOTS, SCALE_KNOTS = 20, 8
PENALTIES = np.array([1e-2, 1e-1, 1, 1e1, 1e2, 1e3, 1e4, 1e6])
WAVES = 6  # of each column's rank, in the measure of dependence
STEPS = 6  # to a bandwidth, on the KDE's grid
FLOOR = 0.005  # the KDE's share of Cauchy density

Rows = Annotated[np.ndarray, "rows"]


class Explanation(NamedTuple):
    gain: float  # nats a row, held out, with the noise's density estimated
    gaussian_gain: float  # the same for Gaussian noise of one scale
    independence: float  # minus the log of the dependence that remains between the noise and the cause


class Smoother(NamedTuple):
    basis: Annotated[np.ndarray, "rows terms"]
    roughness: Annotated[np.ndarray, "terms terms"]

    @classmethod
    def of_levels(cls, codes: Rows) -> "Smoother":
        indicators = codes[:, None] == np.unique(codes)
        basis = np.column_stack([np.ones(len(codes)), indicators])
        return cls(basis, block_diag(0, np.eye(indicators.shape[1])))

    @classmethod
    def of_number(cls, values: Rows, knots: int) -> "Smoother":
        """A line, and a cubic spline in a blend of rank and value, so that a skewed column bends evenly."""
        values = _tame(values)
        blend = 0.7 * rankdata(values) / len(values) + 0.3 * values / np.ptp(values)
        grid = np.pad(np.linspace(blend.min(), blend.max(), knots), 3, mode="edge")
        splines = BSpline.design_matrix(blend, grid, 3).toarray()
        bends = np.diff(np.eye(splines.shape[1]), 2, axis=0)
        return cls(np.column_stack([values, splines]), block_diag(0, bends.T @ bends))

    def residuals(self, target: Rows, weight: Rows) -> Rows:
        """Leave-one-out residuals, under the penalty that makes them least."""
        penalty = self.roughness + 1e-6 * np.eye(len(self.roughness))
        rough, directions = eigh(penalty, self.basis.T * weight @ self.basis + penalty)
        terms, shrink = self.basis @ directions, 1 / (1 + np.outer(rough, PENALTIES - 1))
        fitted = terms @ (shrink * (weight * target @ terms)[:, None])
        leverage = (weight[:, None] * (terms**2 @ shrink)).clip(max=0.95)
        residuals = (target[:, None] - fitted) / (1 - leverage)
        return residuals[:, (weight @ residuals**2).argmin()]


def explain(cause: Rows, effect: Rows, labels: bool, rng: np.random.Generator) -> Explanation:
    """Fit `effect` on `cause`, which holds codes if `labels`. The scale is kept only where it pays."""
    effect = _tame(effect)
    effect += np.median(np.diff(np.unique(effect))) * rng.uniform(-0.5, 0.5, len(effect))  # undoes rounding
    mean, spread = (
        Smoother.of_levels(cause) if labels else Smoother.of_number(cause, knots)
        for knots in (MEAN_KNOTS, SCALE_KNOTS)
    )
    plain = residuals = mean.residuals(effect, np.ones(len(effect)))
    for _ in range(2):
        scale = _scale(spread, np.abs(residuals))
        residuals = mean.residuals(effect, scale**-2 / np.mean(scale**-2))
    scaled = _entropy(residuals / scale) + np.log(scale).mean() + 2 / len(effect)
    return Explanation(
        max(_entropy(effect) - min(_entropy(plain), scaled), 0),
        float(np.log(effect.std() / plain.std())),
        -np.log(_dependence(cause, residuals / scale)),
    )


def _tame(values: Rows) -> Rows:
    """Standard scores, after holding wild values at one bulk's width beyond the bulk."""
    distinct = np.unique(values)
    trim = max(len(distinct) // 100, 1) if len(distinct) > 12 else 0
    low, high = distinct[[trim, -1 - trim]]
    values = (values.clip(2 * low - high, 2 * high - low) - low) / (high - low)
    return (values - values.mean()) / values.std()


def _scale(smoother: Smoother, sizes: Rows) -> Rows:
    """The expected size of each residual, by Fisher scoring on its logarithm."""
    scale, weight = np.full(len(sizes), sizes.mean()), np.ones(len(sizes))
    for _ in range(3):
        working = np.log(scale) + (sizes / scale - 1).clip(max=5)
        scale = np.exp(working - smoother.residuals(working, weight)).clip(0.05 * sizes.mean())
    return scale


def _entropy(values: Rows) -> float:
    """Held-out nats a value under a Gaussian or a KDE on an arcsinh scale, whichever needs fewer."""
    rows, (low, middle, high) = len(values), np.quantile(values, [0.25, 0.5, 0.75])
    stretch = 1.5 * (high - low)
    warped = np.arcsinh((values - middle) / stretch)
    width = 0.72 * warped.std() * rows**-0.2
    cells = np.round((warped - warped.min()) / width * STEPS).astype(int)
    kernels = gaussian_filter1d(np.bincount(cells).astype(float), STEPS, mode="constant")[cells] * STEPS
    others = (kernels - 1 / np.sqrt(2 * np.pi)).clip(0) / (rows - 1) / width
    density = ((1 - FLOOR) * others + FLOOR / np.pi / (1 + warped**2)) / np.hypot(values - middle, stretch)
    return float(min(-np.log(density).mean(), np.log(2 * np.pi * np.e * values.var()) / 2))


def _dependence(first: Rows, second: Rows) -> float:
    """The sum of the squared canonical correlations between smooth functions of two columns' ranks."""

    def waves(values: Rows) -> np.ndarray:
        count = min(WAVES, len(np.unique(values)) - 1)
        curves = np.cos(np.pi * np.outer(rankdata(values) / (len(values) + 1), np.arange(1, count + 1)))
        return np.linalg.qr(curves - curves.mean(axis=0)).Q

    return float(np.sum((waves(first).T @ waves(second)) ** 2) + 20 / len(first))
