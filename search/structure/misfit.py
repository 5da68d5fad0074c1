"""Edges that only make up for a slightly wrong mechanism, which enough rows would otherwise let in.

A column that the other parents help to predict can stand in for a function of them that the ladder misses.
A real cause also acts through its own noise. So the child and the cause are both regressed on the other
parents, and their residuals must still be related: the generalised covariance measure of Shah and
Peters (2020).
"""

import numpy as np
from scipy.special import chdtrc

from tscm.data.table import without_parent
from tscm.inference.scoring.moments import Moments
from tscm.inference.scoring.scores import Scores
from tscm.search.knowledge import Constraints
from tscm.search.settings import WEAK_EDGES
from tscm.search.structure.dag import Edge, Parents, edges_of


def bought_by_misfit(
    scores: Scores, moments: Moments, constraints: Constraints, parents: Parents
) -> set[Edge]:
    """The weak edges whose cause, given the effect's other parents, shows no relation to the effect."""
    fewer = {(a, b): without_parent((b, parents[b]), a) for a, b in edges_of(parents) if len(parents[b]) > 1}
    scores.fetch(fewer.values())
    weak = [
        (cause, effect)
        for (cause, effect), family in fewer.items()
        if scores.gain_a_row(family, (effect, parents[effect])) < WEAK_EDGES.buyable
        and not constraints.required[cause, effect]
    ]
    effects = scores.fits([fewer[edge] for edge in weak])
    causes = scores.fits([(edge[0], fewer[edge][1]) for edge in weak])
    bought = set()
    for edge, effect, cause in zip(weak, effects, causes, strict=True):
        if effect.residuals is None or cause.residuals is None:
            continue
        # The cause may act in company with another parent, so its products with those are tried too.
        others = moments.terms[moments.starts[list(fewer[edge][1])]]
        signals = np.vstack([cause.residuals, cause.residuals[0] * others])
        rows = scores.table.usable((edge[1], parents[edge[1]])) & scores.table.usable((edge[0], ()))
        if rows.any() and _p_value(effect.residuals[:, rows], signals[:, rows]) > WEAK_EDGES.significance:
            bought.add(edge)
    return bought


def _p_value(first: np.ndarray, second: np.ndarray) -> float:
    """Of the covariances of two sets of residuals: the smaller of the test of all and that of the largest."""
    first, second = (x - x.mean(axis=1, keepdims=True) for x in (first, second))
    chi_squared = (first @ second.T) ** 2 / (first**2 @ second.T**2 + 1e-12)
    together = chdtrc(chi_squared.size, chi_squared.sum())
    return float(min(together, chi_squared.size * chdtrc(1, chi_squared.max())))
