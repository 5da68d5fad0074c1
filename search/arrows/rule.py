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
        likelihood=2.55,
        curved=0.32,
        odd_noise=1.81,
        triangle=0.90,
        standing=0.00,
        mixed_standing=0.67,
        levels=1.55,
        collider=0.93,
        induced=1.07,
        reach=0.97,
        explained=0.30,
        elsewhere=0.00,
        tails=0.00,
        heaping=0.64,
        coarse=1.38,
        ties=0.32,
        balance=0.21,
    ),
    coarse=ForArrow(
        likelihood=0.40,
        curved=0.51,
        odd_noise=0.13,
        triangle=0.25,
        standing=0.66,
        mixed_standing=1.01,
        levels=0.00,
        collider=0.17,
        induced=0.64,
        reach=0.37,
        explained=0.61,
        elsewhere=0.38,
        tails=0.70,
        heaping=0.17,
        coarse=1.09,
        ties=2.04,
        balance=0.99,
    ),
    hidden=ForHidden(
        constant=-2.66,
        coarseness=-5.61,
        mean_strength=0.67,
        weak_share=2.46,
        share=-0.23,
        correlation=-1.91,
        weakest=-0.61,
        triangle=1.06,
        common_parent=0.17,
        through_noise=0.49,
        odd_noise=2.11,
        category=1.00,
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
