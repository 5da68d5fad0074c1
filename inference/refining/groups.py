"""Means within large groups. A fit by likelihood need not keep them, least of all on a warped scale."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit

from tscm.data.columns import Column
from tscm.inference.ladder.family import FamilyData
from tscm.inference.refining.calibration import Calibration, Segments, log_likelihoods
from tscm.inference.refining.hidden import Hidden
from tscm.inference.refining.settings import GROUPS
from tscm.model.mechanisms.limited import Folded
from tscm.model.parts.combined import Blend
from tscm.model.parts.conditions import Among
from tscm.model.parts.leaves import Constant, Linear
from tscm.model.parts.partitions import Grid, regions

_SHARES = expit(np.linspace(-9, 9, 91))  # a mean is the integral of the quantiles over these
_SHARE_WEIGHTS = _SHARES * (1 - _SHARES) / (_SHARES * (1 - _SHARES)).sum()
_TYPICAL_ROWS = 96
_NEWTON_STEPS = 3


def with_group_means(family: FamilyData, fit: Calibration, segments: Segments) -> Calibration:
    """The fit with its location moved in each large level of a parent, so that its mean is the table's."""
    for parent, values in zip(family.parents, family.x.T, strict=True):
        if not parent.is_categorical:
            continue
        codes = values.astype(int)
        large = np.flatnonzero(np.bincount(codes, family.weights) >= GROUPS.rows)
        if len(large) and not segments.step and isinstance(fit.hidden.plain, Folded):
            # Folding moves means, and the curve does not.
            fit = replace(fit, hidden=replace(fit.hidden, plain=None))
        offsets, misfits = np.zeros((2, len(parent.levels)))
        for code in large:
            offsets[code], misfits[code] = _offset(fit, segments, codes == code)
        if misfits.max() <= (GROUPS.plain_tolerance if fit.hidden.plain else GROUPS.tolerance):
            continue
        moved = _moved(fit.hidden, parent, offsets, codes)
        before, after = (log_likelihoods(hidden, segments, fit.ruler) for hidden in (fit.hidden, moved))
        change = after - before
        if family.weights @ change >= -GROUPS.loss * family.weights.sum():
            fit = replace(fit, hidden=moved, rows=fit.rows + change)
    return fit


def _offset(fit: Calibration, segments: Segments, group: np.ndarray) -> tuple[float, float]:
    """What a group's location lacks, and the standard errors by which its mean is off without that."""
    hidden, weights, positions = fit.hidden, segments.weights[group], segments.positions[group]
    target = np.average(positions, weights=weights)
    error = np.sqrt(np.average((positions - target) ** 2, weights=weights) / weights.sum())
    rows, shares = hidden.typical(group, _TYPICAL_ROWS)
    quantiles = hidden.quantiles(rows, _SHARES)
    spread = float(np.mean(quantiles[:, 50] - quantiles[:, 40]))
    if not error or not spread:
        return 0.0, 0.0

    def excess(offset: float) -> float:
        drawn = np.clip(fit.ruler.stretch(hidden.stretch(quantiles + offset)), *segments.bounds)
        return float(shares @ (drawn.round() if segments.step else drawn) @ _SHARE_WEIGHTS - target)

    slope = max((excess(spread / 4) - excess(-spread / 4)) / (spread / 2), 1e-30)
    offset, excesses = 0.0, []
    for _ in range(_NEWTON_STEPS):
        excesses.append(excess(offset))
        offset -= np.clip(excesses[-1] / slope, -spread, spread)
    return offset, abs(excesses[0]) / error


def _moved(hidden: Hidden, parent: Column, offsets: np.ndarray, codes: np.ndarray) -> Hidden:
    mean = _plus(hidden.additive.mean, parent, offsets)
    additive = replace(hidden.additive, mean=mean)
    plain = hidden.plain and _with_mean(hidden.plain, mean)
    return replace(hidden, additive=additive, plain=plain, location=hidden.location + offsets[codes])


def _with_mean(mechanism: Any, mean: Any) -> Any:
    if hasattr(mechanism, "inner"):
        return replace(mechanism, inner=_with_mean(mechanism.inner, mean))
    return replace(mechanism, mean=mean)


def _plus(leaf: Any, parent: Column, offsets: np.ndarray) -> Any:
    """A leaf plus a number for each level, in the leaf's own form where it can hold that."""
    by_level = dict(zip(parent.levels, offsets, strict=True))
    if isinstance(leaf, Grid):
        leaves: list[Constant | Linear] = []
        for conditions, line in regions(leaf):
            (levels,) = (c.levels for c in conditions if isinstance(c, Among) and c.parent == parent.name)
            offset = np.mean([by_level[level] for level in levels])
            if isinstance(line, Linear):
                leaves.append(Linear(line.weights, line.intercept + offset))
            else:
                assert isinstance(line, Constant)
                leaves.append(Constant(line.value + offset))
        return Grid(leaf.axes, leaves)
    if isinstance(leaf, Linear):
        own = leaf.weights.get(parent.name, {})
        summed = {level: own.get(level, 0.0) + offset for level, offset in by_level.items()}
        return Linear(leaf.weights | {parent.name: summed}, leaf.intercept)
    listed = {level: offset for level, offset in by_level.items() if offset}
    return Blend([leaf, Linear({parent.name: listed})], [1.0, 1.0])
