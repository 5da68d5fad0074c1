"""The chances that an edge is its arrow, the reverse, or a hidden cause: two logistic regressions.

benchmarks/calibrate_arrows.py fits the weights, and docs/trust.md reports how well they do.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import log_expit, softmax

from tscm.search.arrows.features import ForArrow, ForHidden


class Weights(NamedTuple):
    """A table takes a blend of `fine` and `coarse`, by its coarseness."""

    fine: ForArrow
    coarse: ForArrow
    hidden: ForHidden


WEIGHTS = Weights(
    fine=ForArrow(
        likelihood=2.35,
        curved=0.08,
        alone=0.40,
        odd_noise=1.66,
        triangle=0.76,
        standing=0.44,
        mixed_standing=0.31,
        levels=1.50,
        collider=0.86,
        induced=1.11,
        reach=0.78,
        explained=0.25,
        tails=0.12,
        heaping=0.50,
        coarse=1.67,
        ties=0.27,
        balance=0.08,
    ),
    coarse=ForArrow(
        likelihood=0.18,
        curved=0.62,
        alone=0.79,
        odd_noise=0.02,
        triangle=0.00,
        standing=0.27,
        mixed_standing=1.25,
        levels=0.00,
        collider=0.28,
        induced=0.66,
        reach=0.22,
        explained=0.96,
        tails=0.74,
        heaping=0.23,
        coarse=0.99,
        ties=1.88,
        balance=1.06,
    ),
    hidden=ForHidden(
        constant=-2.37,
        coarseness=-5.50,
        mean_strength=0.72,
        weak_share=2.11,
        share=-0.23,
        correlation=-1.73,
        weakest=-0.60,
        triangle=0.92,
        common_parent=0.28,
        through_noise=0.55,
        odd_noise=2.25,
        category=1.02,
        lopsided=-0.99,
        likelihood=-0.90,
        odd_likelihood=0.72,
    ),
)


class Evidence(NamedTuple):
    """All that is measured of one edge."""

    arrow: ForArrow
    hidden: ForHidden
    errors: float  # the standard errors by which the reverse fits worse, or NaN if it was not tried
    reversible: bool  # whether knowledge allows the reverse
    exact: bool  # whether the columns follow from one another so closely that no direction can be read
    alone: bool  # whether no other edge touches it
    from_context: bool  # whether its cause is a lag, a trend or a unit's mean, which no calibration had
    experiments: tuple[float, float]  # their log-likelihood ratios for the arrow, and for its reverse


class Chances(NamedTuple):
    """They add up to 1."""

    arrow: float
    reverse: float
    hidden: float


def terms(evidence: Evidence, weights: Weights = WEIGHTS) -> ForArrow:
    """What each feature adds to the log-odds of the arrow over its reverse."""
    coarseness = evidence.hidden.coarseness
    blend = (1 - coarseness) * np.array(weights.fine) + coarseness * np.array(weights.coarse)
    return ForArrow(*(blend * evidence.arrow * (not evidence.exact)).tolist())


def chances(evidence: Evidence, weights: Weights = WEIGHTS) -> Chances:
    """The two regressions give the chances from observed rows. Bayes's rule adds any experiments."""
    for_hidden = float(np.dot(weights.hidden, evidence.hidden))
    for_arrow = sum(terms(evidence, weights)) if evidence.reversible else np.inf
    arrows = log_expit(-for_hidden) + log_expit([for_arrow, -for_arrow]) + evidence.experiments
    return Chances(*softmax([*arrows, log_expit(for_hidden)]).tolist())
