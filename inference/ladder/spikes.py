"""A number with spikes, or with few values, in two parts: which of those atoms it is, and else its value.

A mass and a density cannot be compared, so the split comes before the rungs, which then compete in each part.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tscm.inference.ladder.climbing import best_rung, total
from tscm.inference.ladder.family import FamilyData, Rung
from tscm.inference.ladder.rungs.categories import ClassRegions, SmoothSoftmax
from tscm.inference.protocols import Fit

CHOICES = (ClassRegions(), SmoothSoftmax())
ATOMS = "atoms"  # the name of the two-part fit


def fit_with_atoms(rungs: Sequence[Rung], family: FamilyData) -> Fit:
    """The two-part fit. For an integer, whose every value is a mass, a fit of the whole competes with it."""
    child = family.target
    whole = best_rung(rungs, family) if child.column.is_integer or not child.has_spikes else None
    if whole and whole.residuals is not None and family.trails(ATOMS):
        return whole
    choice = family.once(best_choice)
    ordinary = child.which_atom.values == len(child.atoms)
    others = replace(family, padded_weights=family.padded_weights * ordinary)
    rest = best_rung(rungs, others) if child.has_spikes else whole
    assert rest

    rows, cost = choice.rows.copy(), choice.cost
    residuals = [part for part in (rest.residuals, choice.residuals) if part is not None]
    if child.has_spikes:
        inside = family.unpadded(ordinary)
        rows[inside] += rest.rows
        cost += rest.cost
        residuals[0] = spread_over(inside, residuals[0])

    def mechanism() -> Any:
        from tscm.model.mechanisms.atoms import Atoms  # imports NumPyro, which a search does without

        category: Any = choice.mechanism()
        return Atoms(child.distinct[child.atoms], category.probabilities, rest.mechanism())

    name = f"{ATOMS} by {choice.rung}" + (f", else {rest.rung}" if child.has_spikes else "")
    two_part = Fit(rows, cost, mechanism, np.vstack(residuals), name)
    if not (whole and child.column.is_integer):
        return two_part
    deficit = total(whole, family) - total(two_part, family)
    family.deficits[ATOMS] = max(deficit, 0.0)
    if deficit <= 0:
        return two_part
    return whole if whole.residuals is not None else replace(whole, residuals=two_part.residuals)


def best_choice(family: FamilyData) -> Fit:
    """The fit of which atom a number is, if any."""
    choice = best_rung(CHOICES, replace(family, target=family.target.which_atom))
    assert choice
    return choice


def last_part(name: str) -> str:
    """From the name of a fit, that of the rung which fitted its last part, or its only one."""
    return name.removeprefix(f"{ATOMS} by ").split(", else ")[-1]


def spread_over(rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Values that belong to the marked rows, with zeros in the others."""
    if rows.all():
        return values
    spread = np.zeros((*values.shape[:-1], len(rows)), values.dtype)
    spread[..., rows] = values
    return spread
