"""The best of some rungs on one family."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tscm._util.errors import InputError
from tscm.inference.ladder.family import FamilyData, Rung
from tscm.inference.protocols import Fit
from tscm.inference.settings import COSTS


def best_rung(rungs: Sequence[Rung], family: FamilyData) -> Fit | None:
    """The best fit among the rungs that apply, if any does. It records by how much each of them lost."""
    tried = [rung for rung in rungs if rung.applies(family)]
    fits = [_checked(rung, rung.fit(family), family) for rung in tried]
    residuals = next((fit.residuals for fit in fits if fit.residuals is not None), None)
    if residuals is None and family.expected_deficits:
        # The rung that won next door does not apply or gives no residuals, so those that trailed get a turn.
        return best_rung(rungs, replace(family, expected_deficits={}))
    if not fits:
        return None
    totals = [total(fit, family) for fit in fits]
    for rung, own in zip(tried, totals, strict=True):
        family.deficits[rung.name] = max(totals) - own
    best = fits[int(np.argmax(totals))]
    if best.residuals is None:  # another rung's still tell which parents are worth trying
        best = replace(best, residuals=residuals)
    return best


def total(fit: Fit, family: FamilyData) -> float:
    return less_cost(family.weights @ fit.rows, fit.cost)


def less_cost(log_likelihood: Any, cost: float) -> float:
    """What fits are compared by. One that is not finite loses."""
    value = float(log_likelihood) - cost
    return value if math.isfinite(value) else -COSTS.failed


def _checked(rung: Rung, fit: Fit, family: FamilyData) -> Fit:
    rows = np.count_nonzero(family.padded_weights)
    if not isinstance(fit, Fit) or np.shape(fit.rows) != (rows,):
        raise InputError(
            f"The rung {rung.name!r} must return a tscm.Fit with a log-likelihood for each of the "
            f"{rows:,} values in `family.y`."
        )
    residuals = None if fit.residuals is None else np.atleast_2d(fit.residuals)
    return Fit(np.asarray(fit.rows), fit.cost, fit.mechanism, residuals, fit.rung or rung.name)
