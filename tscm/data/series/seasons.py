"""The periods of a table's seasons, from the peaks of its columns' periodograms."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Annotated

import numpy as np
import scipy

from tscm.data.series.settings import SEASONS

OVERSAMPLING = 16  # frequencies for each of Fourier's, so that a phase drifts little over the whole series
LEAST_STEPS = 24


def periods(
    values: Annotated[np.ndarray, "columns rows"], ticks: np.ndarray, likely: Sequence[float] = ()
) -> list[float]:
    """The lengths in steps of the cycles that some column keeps to, with a preference for `likely` ones."""
    steps = np.rint(ticks - ticks.min()).astype(np.int64)
    values, steps = values[:, steps < SEASONS.longest], steps[steps < SEASONS.longest]
    span = int(steps.max()) + 1
    if span < LEAST_STEPS or not len(values):
        return []
    # Without a season, each relative power is a standard exponential variable (Fisher, 1929).
    threshold = math.log(span * len(values) / SEASONS.significance)
    whitened = np.array([_whitened(column, steps, span) for column in values])
    present = np.flatnonzero(whitened.any(axis=0))
    found: list[float] = []
    for _ in range(2 * SEASONS.most):
        heights = reduce(np.maximum, map(_relative_power, whitened))
        heights[: int(SEASONS.least_cycles * OVERSAMPLING)] = 0
        if heights.max() < threshold:
            break
        period = _rounded(span, heights.argmax() / OVERSAMPLING, heights.max(), likely)
        found = _merged(found, period)[: SEASONS.most]
        whitened[:, present] = without_seasons(whitened[:, present], present, found)
    return found


def _merged(found: list[float], period: float) -> list[float]:
    """The periods with one more. Two that are harmonics of one season become that season."""
    for other in found:
        common = math.lcm(int(other), int(period)) if other % 1 == period % 1 == 0 else math.inf
        if common <= SEASONS.most_levels or period / other in range(1, SEASONS.multiples + 1):
            rest = [own for own in found if own != other]
            return _merged(rest, float(common) if common < math.inf else period)
    return [*found, period]


def without_seasons(
    values: Annotated[np.ndarray, "columns rows"], ticks: np.ndarray, periods: Sequence[float]
) -> Annotated[np.ndarray, "columns rows"]:
    """The columns less their least squares fits on the first harmonics of each period."""
    frequencies = [k / p for p in periods for k in range(1, min(int(p / 2), SEASONS.harmonics) + 1)]
    angles = 2 * np.pi * np.outer(ticks, frequencies)
    waves = np.hstack([np.cos(angles), np.sin(angles)])
    centred = np.nan_to_num(values - np.nanmean(values, axis=1, keepdims=True))
    return values - (waves @ np.linalg.lstsq(waves, centred.T, rcond=1e-6)[0]).T


def _whitened(values: np.ndarray, steps: np.ndarray, span: int) -> Annotated[np.ndarray, "span"]:
    """Each step's mean, less what the step before predicts, or a trend would leak into every frequency."""
    seen = ~np.isnan(values)
    counts = np.bincount(steps[seen], minlength=span)
    centred = values[seen] - values[seen].sum() / max(seen.sum(), 1)
    means = np.bincount(steps[seen], centred, span) / counts.clip(1)
    paired = (counts[1:] > 0) & (counts[:-1] > 0)
    before, after = means[:-1] * paired, means[1:] * paired
    innovations = after - before * (before @ after) / (before @ before + 1e-300)
    return np.append(0.0, innovations - paired * innovations.sum() / max(paired.sum(), 1))


def _relative_power(series: np.ndarray) -> np.ndarray:
    """The periodogram, over its local mean. The median of an exponential variable is log 2 of its mean."""
    power = np.abs(np.fft.rfft(series, len(series) * OVERSAMPLING)) ** 2
    background = scipy.ndimage.median_filter(
        power[::OVERSAMPLING], SEASONS.neighbours, mode="mirror"
    ) / math.log(2)
    return power / (background.repeat(OVERSAMPLING)[: len(power)] + 1e-6 * power.mean() + 1e-300)


def _rounded(span: int, cycles: float, height: float, likely: Sequence[float]) -> float:
    """A likely or a whole period that has this peak among its first harmonics, or else the peak's own."""
    error = 1 / OVERSAMPLING + 1.7 / math.sqrt(height)  # three standard errors (Rife and Boorstyn, 1974)
    harmonics = range(1, SEASONS.multiples + 1)
    options = [(period, harmonic) for period in likely for harmonic in harmonics]
    options += [(round(harmonic * span / cycles), harmonic) for harmonic in harmonics]
    fitting = (period for period, harmonic in options if abs(harmonic * span / period - cycles) < error)
    return float(f"{next(fitting, span / cycles):.7g}")
