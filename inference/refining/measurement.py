"""A number without its spikes: the best regression, with the curve, the grid and the bounds that suit it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tscm.data.precision import on_grid
from tscm.inference.ladder.family import FamilyData
from tscm.inference.refining import hidden as scales
from tscm.inference.refining.calibration import Calibration, Segments, calibrated, cell_cdfs
from tscm.inference.refining.groups import with_group_means
from tscm.inference.refining.hidden import Rows
from tscm.inference.refining.limits import Limits, limits_of
from tscm.inference.refining.settings import MARGINS, RANGES, TREES
from tscm.inference.refining.trees import TreeFit, fit_trees
from tscm.inference.settings import SHAPES
from tscm.model.distributions.recorded import LEAK
from tscm.model.mechanisms.limited import Bounded
from tscm.model.mechanisms.protocol import bounds_of
from tscm.model.mechanisms.recorded import Recorded
from tscm.model.mechanisms.reshaped import Reshaped

_LOG_EVEN = -np.log(TREES.bins)  # the log-probability of each slice of a noise that has the right shape


@dataclass(frozen=True, eq=False)
class Measurement:
    """A calibrated regression, with any trees that give its noise another shape in each region."""

    family: FamilyData
    segments: Segments
    limits: Limits
    fit: Calibration
    trees: TreeFit | None = None

    @classmethod
    def of(cls, family: FamilyData, step: float, spikes: np.ndarray, was_warped: bool) -> "Measurement":
        """For rows that hold no spike. Each scale but the one that the ladder chose must win by a margin."""
        own = scales.on_own_scale(family)
        limits = limits_of(family, own, step)
        segments = Segments.of(family.y, family.weights, step, limits.bounds, spikes)

        margins = {own: MARGINS.curve * was_warped}
        if family.target.warped is not None:
            margins[scales.on_warped_scale(family)] = MARGINS.curve * (not was_warped)
        is_short = step and len(np.unique(family.y)) <= 2 * SHAPES.few_values
        if family.parents and is_short and (ordered := scales.on_ordered_scale(family)):
            margins[ordered] = MARGINS.curve
        if family.parents and not is_short and (scored := scales.on_normal_scores(family)):
            margins[scored] = MARGINS.scores + MARGINS.rate * family.weights.sum()

        fits = [calibrated(hidden, segments) for hidden in margins]
        best = max(fits, key=lambda fit: fit.total - margins[fit.hidden])
        return cls(family, segments, limits, with_group_means(family, best, segments))

    def reshaped(self) -> "Measurement | None":
        """The same with trees, if they help.

        The randomised quantile of each cell (Dunn and Smyth, 1996) is uniform if the noise's shape is right.
        """
        below, above, _ = cell_cdfs(self.fit.hidden, self.segments, self.fit.ruler)
        quantiles = below + np.random.default_rng(0).random(len(below)) * (above - below)
        slices = (quantiles * TREES.bins).astype(int).clip(0, TREES.bins - 1)
        trees = fit_trees(self.family, slices, TREES.bins, np.full(len(slices), _LOG_EVEN), ordered=True)
        return replace(self, trees=trees) if trees else None

    @property
    def name(self) -> str:
        return self.fit.hidden.name + (" with trees" if self.trees else "")

    @property
    def rows(self) -> Rows:
        """Each row's held-out log-likelihood."""
        return self.fit.rows + (self.trees.rows - _LOG_EVEN if self.trees else 0)

    def mechanism(self) -> Any:
        hidden, trees = self.fit.hidden, self.trees
        if trees:
            shares = trees.forest(trees.weight, (1 - trees.weight) / TREES.bins)
            return self._recorded(Reshaped(hidden.mechanism, shares))
        return hidden.plain if self._needs_no_curve() else self._recorded(hidden.mechanism)

    def _needs_no_curve(self) -> bool:
        """Whether the rung's own mechanism already has the column's grid, shape and range."""
        child, hidden, (low, high) = self.family.child, self.fit.hidden, self.limits.bounds
        if hidden.plain is None or self.fit.is_moved or high is not None:
            return False
        has_grid = self.segments.step == float(child.is_integer)
        has_floor = low in (None, bounds_of(hidden.plain).low)
        if child.is_continuous and self.limits.leaks[0]:
            has_floor |= hidden.is_gaussian  # a normal tail ends near the rows by itself
        rows = self.family.weights.sum()
        most_far = RANGES.tail_rows / rows if hidden.is_gaussian else RANGES.plain_far_share
        return bool(has_grid and has_floor and self.fit.far_share <= most_far)

    def _recorded(self, inner: Any) -> Any:
        ruler, child, limits = self.fit.ruler, self.family.child, self.limits
        if not ruler.step:
            bent: Any = Recorded(inner, 0.0, ruler.cuts, ruler.places)
            for leaks in (False, True):  # one truncation for the stated bounds, and one for the learnt
                low, high = (end if own == leaks else None for end, own in zip(*limits, strict=True))
                if low is not None or high is not None:
                    bent = Bounded(bent, low, high, leak=LEAK * leaks)
            return bent
        is_coarser = ruler.step != child.precision  # than the values, which have too many digits for 32 bits
        labels = _labels(self.family.y, ruler.step)
        if not is_coarser:  # then only arithmetic can add digits, as in 6.904679999999999 or in rescaling
            labels = labels[:0] if child.is_rescaled else labels[on_grid(labels, ruler.step) != labels]
        return Recorded(
            inner,
            ruler.step,
            ruler.cuts,
            ruler.places * ruler.step,
            limits.bounds,
            child.kind,
            limits.leaks,
            labels if len(labels) else None,
            lenient=is_coarser,
        )


def _labels(values: np.ndarray, step: float) -> np.ndarray:
    """The values that repeat, in order. Of those nearest to one point of the grid, it keeps the commonest."""
    distinct, counts = np.unique(values, return_counts=True)
    repeated = distinct[np.argsort(-counts, kind="stable")[: np.count_nonzero(counts > 1)]]
    return repeated[np.unique(np.rint(repeated / step), return_index=True)[1]]
