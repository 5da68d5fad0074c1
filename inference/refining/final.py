"""The final fit of one column, which starts from the ladder's and adds what only a finished model needs."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tscm.data.precision import modelled_step
from tscm.inference.ladder.family import FamilyData
from tscm.inference.ladder.learner import Draft
from tscm.inference.ladder.spikes import best_choice, spread_over
from tscm.inference.protocols import Fit
from tscm.inference.refining import relations
from tscm.inference.refining.measurement import Measurement
from tscm.inference.refining.ordered import fit_ordered
from tscm.inference.refining.settings import TREES
from tscm.inference.refining.trees import fit_trees
from tscm.model.mechanisms.atoms import Atoms
from tscm.model.mechanisms.categorical import Categorical, Ordinal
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
    if family.child.is_categorical:
        best = _category(family, _Candidate(fit.mechanism(), fit.rows[used], fit.cost, fit.rung))
    elif number := _number(family, was_warped="warped" in fit.rung):
        best = number
    else:
        return Fit(fit.rows, fit.cost, fit.mechanism, fit.residuals, fit.rung)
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


def _number(family: FamilyData, was_warped: bool) -> _Candidate | None:
    """None for a number that has one value besides its spikes, or whose grid is too fine."""
    child = family.target
    if family.parents and (exact := relations.identity(family)):
        return _Candidate(exact, np.zeros(len(family.y)), 0.0, "identity")

    ordinary = family.padded_weights
    if child.has_spikes:
        ordinary = ordinary * (child.which_atom.values == len(child.atoms))
    others = replace(family, padded_weights=ordinary)
    step = modelled_step(family.child, others.y) if len(np.unique(others.y)) > 1 else None
    if step is None or (step and np.abs(child.distinct).max() > _LARGEST_POSITION * step):
        return None

    spikes = child.distinct[child.atoms if child.has_spikes else []]
    measured = Measurement.of(others, step, spikes, was_warped)
    choice = _which_atom(family) if len(child.atoms) else None
    best = _with_atoms(family, choice, measured)

    # On a grid, an atom is a mass like any other, so a regression of all the rows can compete.
    # Exclusions of a spike are rules, though. Those among a few values are often just a strong effect.
    has_rules = len(spikes) and isinstance(best.mechanism.probabilities, Restricted)
    if choice and step and step == family.child.precision and not has_rules:
        of_all = Measurement.of(family, step, spikes[:0], was_warped) if len(spikes) else measured
        whole = _with_atoms(family, None, of_all)
        if whole.total(family) > best.total(family):
            best, choice, measured = whole, None, of_all

    if (child.has_spikes or not choice) and (reshaped := measured.reshaped()):
        best = _with_atoms(family, choice, reshaped)
    if step and (child.has_spikes or not len(child.atoms)):
        best = _with_repeated_values(family, best)
    return best._replace(mechanism=relations.in_order(family, best.mechanism, measured.family, measured.fit))


def _which_atom(family: FamilyData) -> _Candidate:
    """The choice among a number's atoms and all its other values."""
    which, fit = replace(family, target=family.target.which_atom), family.once(best_choice)
    return _category(which, _Candidate(fit.mechanism(), fit.rows, fit.cost, fit.rung))


def _with_atoms(family: FamilyData, choice: _Candidate | None, rest: Measurement) -> _Candidate:
    """Which atom a number is, if it has any, and else its value."""
    child, cost = family.target, rest.fit.cost
    if choice is None:
        return _Candidate(rest.mechanism(), rest.rows, cost, rest.name)
    mechanism = Atoms(child.distinct[child.atoms], choice.mechanism.probabilities, rest.mechanism())
    if not child.has_spikes:
        return _Candidate(mechanism, choice.rows, choice.cost, f"atoms by {choice.name}")
    rows = choice.rows + spread_over(family.unpadded(rest.family.padded_weights > 0), rest.rows)
    return _Candidate(mechanism, rows, choice.cost + cost, f"atoms by {choice.name}, else {rest.name}")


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
