"""The final fit of one column, which starts from the ladder's and adds what only a finished model needs."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tscm.data.columns import Bounds
from tscm.data.precision import modelled_step
from tscm.inference.ladder.climbing import best_rung
from tscm.inference.ladder.family import FamilyData
from tscm.inference.ladder.learner import Draft
from tscm.inference.ladder.spikes import CHOICES, spread_over
from tscm.inference.protocols import Fit
from tscm.inference.refining import hidden as scales
from tscm.inference.refining import relations
from tscm.inference.refining.calibration import Calibration, Segments, calibrated, cell_cdfs
from tscm.inference.refining.groups import with_group_means
from tscm.inference.refining.limits import Limits, limits_of
from tscm.inference.refining.ordered import fit_ordered
from tscm.inference.refining.settings import MARGINS, RANGES, TREES
from tscm.inference.refining.trees import fit_trees
from tscm.inference.settings import SHAPES
from tscm.model.distributions.recorded import LEAK
from tscm.model.mechanisms.atoms import Atoms
from tscm.model.mechanisms.categorical import Categorical, Ordinal
from tscm.model.mechanisms.limited import Bounded
from tscm.model.mechanisms.recorded import Recorded
from tscm.model.mechanisms.reshaped import Reshaped
from tscm.model.parts.combined import Blend, Restricted

_LARGEST_POSITION = 2**22  # 32 bits hold the halves between whole numbers up to here


class _Candidate(NamedTuple):
    """A mechanism with each usable row's held-out log-likelihood, which is that of a mass on a grid."""

    mechanism: Any
    rows: np.ndarray
    cost: float
    name: str

    def built(self) -> Any:
        return self.mechanism

    def total(self, family: FamilyData) -> float:
        return float(family.weights @ self.rows) - self.cost


def refined(fit: Fit) -> Fit:
    """The final form of one of the ladder's own fits. Any other fit is final as it is."""
    if not isinstance(fit, Draft) or fit.family is None:
        return fit
    family = fit.family
    used = family.padded_weights[: len(fit.rows)] > 0
    draft = _Candidate(fit.mechanism(), fit.rows[used], fit.cost, fit.rung)
    best = _category(family, draft) if family.child.is_categorical else _number(family, draft)
    return Fit(spread_over(used, best.rows), best.cost, best.built, fit.residuals, best.name)


def _category(family: FamilyData, draft: _Candidate) -> _Candidate:
    """The ladder's probabilities, with trees and exclusions; or an ordered scale, if that is better."""
    levels, codes = family.child.levels, family.y.astype(int)
    probabilities, best = draft.mechanism.probabilities, draft
    if trees := fit_trees(family, codes, len(levels), draft.rows):
        probabilities = Blend([probabilities, trees.forest()], [1 - trees.weight, trees.weight])
        best = draft._replace(rows=trees.rows, name=f"{draft.name} with trees")
    probabilities = relations.restricted(family, codes, len(levels), probabilities)
    if family.child.ordered and family.parents and 2 < len(levels) <= TREES.outcomes:
        fit = fit_ordered(family, codes, len(levels))
        ordinal = _Candidate(Ordinal(levels, fit.mean, fit.cuts), fit.rows, fit.cost, "ordered scale")
        if ordinal.total(family) > best.total(family):
            return ordinal
    return best._replace(mechanism=Categorical(levels, probabilities))


def _number(family: FamilyData, draft: _Candidate) -> _Candidate:
    child = family.target
    if family.parents and (exact := relations.identity(family)):
        return _Candidate(exact, np.zeros(len(family.y)), 0.0, "identity")

    ordinary = family.padded_weights
    if child.has_spikes:
        ordinary = ordinary * (child.which_atom.values == len(child.atoms))
    others = replace(family, padded_weights=ordinary)
    step = modelled_step(family.child, others.y) if len(np.unique(others.y)) > 1 else None
    if step is None or (step and np.abs(child.distinct).max() > _LARGEST_POSITION * step):
        return draft

    was_warped = "warped" in draft.name
    spikes = child.distinct[child.atoms if child.has_spikes else []]
    rest, calibration = _measurement(others, step, spikes, was_warped)
    best = _in_two_parts(family, others, rest) if len(child.atoms) else rest

    # On a grid, an atom is a mass like any other, so a regression of all the rows can compete.
    is_on_grid = step and step == family.child.precision
    if len(child.atoms) and is_on_grid:
        whole, of_all = (
            _measurement(family, step, spikes[:0], was_warped) if len(spikes) else (rest, calibration)
        )
        # Exclusions of a spike are rules. Those among a few values are often just a strong effect.
        has_rules = len(spikes) and isinstance(best.mechanism.probabilities, Restricted)
        if whole.total(family) > best.total(family) and not has_rules:
            best, calibration, others = whole, of_all, family
    if step and (child.has_spikes or not len(child.atoms)):
        best = _with_repeated_values(family, best)
    return best._replace(mechanism=relations.in_order(family, best.mechanism, others, calibration))


def _in_two_parts(family: FamilyData, others: FamilyData, rest: _Candidate) -> _Candidate:
    """Which atom a number is, and else its value."""
    child = family.target
    which = replace(family, target=child.which_atom)
    fit = best_rung(CHOICES, which)
    assert fit
    choice = _category(which, _Candidate(fit.mechanism(), fit.rows, fit.cost, fit.rung))
    mechanism = Atoms(child.distinct[child.atoms], choice.mechanism.probabilities, rest.mechanism)
    if not child.has_spikes:
        return _Candidate(mechanism, choice.rows, choice.cost, f"atoms by {choice.name}")
    rows = choice.rows + spread_over(family.unpadded(others.padded_weights > 0), rest.rows)
    return _Candidate(mechanism, rows, choice.cost + rest.cost, f"atoms by {choice.name}, else {rest.name}")


def _with_repeated_values(family: FamilyData, base: _Candidate) -> _Candidate:
    """Trees for values that go with certain parents, as a state's wage does with its tuition."""
    distinct, position, counts = np.unique(family.y, return_inverse=True, return_counts=True)
    listed = np.sort(np.argsort(-counts, kind="stable")[: min(TREES.outcomes, np.count_nonzero(counts > 1))])
    if counts[listed].sum() < len(position) / 2:
        return base
    outcome = np.full(len(distinct), len(listed))
    outcome[listed] = np.arange(len(listed))
    outcomes = outcome[position]
    trees = fit_trees(family, outcomes, len(listed) + 1, base.rows, scored=outcomes < len(listed))
    if trees is None:
        return base
    rest = (1 - trees.weight) * (np.arange(len(listed) + 1) == len(listed))
    probabilities = trees.forest(trees.weight, rest)
    mechanism = Atoms(distinct[listed], probabilities, base.mechanism)
    return _Candidate(mechanism, trees.rows, base.cost, f"atoms by trees, else {base.name}")


def _measurement(
    family: FamilyData, step: float, spikes: np.ndarray, was_warped: bool
) -> tuple[_Candidate, Calibration]:
    """The best regression with the curve that suits it, for rows that hold no spike."""
    margin = MARGINS.rate * family.weights.sum()
    own = scales.on_own_scale(family)
    limits = limits_of(family, own, step)
    segments = Segments.of(family.y, family.weights, step, limits.bounds, spikes)

    tried = [(own, MARGINS.curve * was_warped)]
    if family.target.warped is not None:
        tried.append((scales.on_warped_scale(family), MARGINS.curve * (not was_warped)))
    if family.parents:
        is_short = step and len(np.unique(family.y)) <= 2 * SHAPES.few_values
        if scored := scales.on_ordered_scale(family) if is_short else scales.on_normal_scores(family):
            tried.append((scored, MARGINS.curve if is_short else MARGINS.scores + margin))
    fits = [(calibrated(hidden, segments), handicap) for hidden, handicap in tried]
    fit = max(fits, key=lambda pair: pair[0].total - pair[1])[0]
    fit = with_group_means(family, fit, segments)

    # The randomised quantile of each cell (Dunn and Smyth, 1996) is uniform if the noise's shape is right.
    below, above, _ = cell_cdfs(fit.hidden, segments, fit.ruler)
    quantiles = below + np.random.default_rng(0).random(len(below)) * (above - below)
    slices = (quantiles * TREES.bins).astype(int).clip(0, TREES.bins - 1)
    even = np.full(len(slices), -np.log(TREES.bins))
    trees = fit_trees(family, slices, TREES.bins, even, ordered=True)

    inner, rows, name = fit.hidden.mechanism, fit.rows, fit.hidden.name
    if trees:
        inner = Reshaped(inner, trees.forest(trees.weight, (1 - trees.weight) / TREES.bins))
        rows, name = rows + trees.rows - even, f"{name} with trees"
    is_plain = not trees and _needs_no_curve(family, fit, limits)
    mechanism = fit.hidden.plain if is_plain else _recorded(family, inner, fit, limits)
    return _Candidate(mechanism, rows, fit.cost, name), fit


def _needs_no_curve(family: FamilyData, fit: Calibration, limits: Limits) -> bool:
    """Whether the rung's own mechanism already has the column's grid, shape and range."""
    has_grid = fit.ruler.step == float(family.child.is_integer)
    floor = getattr(fit.hidden.plain, "bounds", None) or Bounds()
    has_bounds = limits.bounds.high is None and limits.bounds.low in (None, floor.low)
    if family.child.is_continuous and limits.bounds.high is None and limits.leaks[0]:
        has_bounds |= fit.hidden.is_gaussian  # a normal tail ends near the rows by itself
    most_far = RANGES.tail_rows / family.weights.sum() if fit.hidden.is_gaussian else RANGES.plain_far_share
    return bool(
        fit.hidden.plain and has_grid and has_bounds and not fit.is_moved and fit.far_share <= most_far
    )


def _recorded(family: FamilyData, inner: Any, fit: Calibration, limits: Limits) -> Any:
    ruler, child = fit.ruler, family.child
    if not ruler.step:
        bent: Any = Recorded(inner, 0.0, ruler.cuts, ruler.places)
        for leaks in (False, True):  # one truncation for the stated bounds, and one for the learnt
            low, high = (end if own == leaks else None for end, own in zip(*limits, strict=True))
            if low is not None or high is not None:
                bent = Bounded(bent, low, high, leak=LEAK * leaks)
        return bent
    labels = None
    if ruler.step != child.precision:  # the values have more digits than the grid
        distinct, counts = np.unique(family.y, return_counts=True)
        labels = distinct[counts > 1]
    marks = ruler.places * ruler.step
    return Recorded(inner, ruler.step, ruler.cuts, marks, limits.bounds, child.kind, limits.leaks, labels)
