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
        likelihood=2.53,
        curved=0.33,
        odd_noise=1.80,
        triangle=0.89,
        standing=0.00,
        mixed_standing=0.69,
        levels=1.55,
        collider=0.93,
        induced=1.04,
        reach=0.97,
        explained=0.28,
        tails=0.06,
        heaping=0.71,
        coarse=1.10,
        ties=0.33,
        balance=0.17,
    ),
    coarse=ForArrow(
        likelihood=0.25,
        curved=0.47,
        odd_noise=0.00,
        triangle=0.18,
        standing=0.66,
        mixed_standing=1.02,
        levels=0.00,
        collider=0.20,
        induced=0.64,
        reach=0.30,
        explained=1.07,
        tails=0.68,
        heaping=0.14,
        coarse=1.16,
        ties=2.03,
        balance=1.04,
    ),
    hidden=ForHidden(
        constant=-2.77,
        coarseness=-6.02,
        mean_strength=0.65,
        weak_share=2.43,
        share=-0.22,
        correlation=-1.85,
        weakest=-0.63,
        triangle=1.07,
        common_parent=0.17,
        through_noise=0.49,
        odd_noise=2.13,
        category=1.01,
        lopsided=-0.79,
        likelihood=-0.87,
        odd_likelihood=0.74,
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
