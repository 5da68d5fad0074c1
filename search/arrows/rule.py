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
        likelihood=2.44,
        curved=0.37,
        odd_noise=1.70,
        triangle=0.91,
        standing=0.00,
        mixed_standing=0.78,
        levels=1.54,
        collider=0.93,
        induced=1.05,
        reach=0.99,
        explained=0.30,
        tails=0.05,
        heaping=0.69,
        coarse=1.14,
        ties=0.33,
        balance=0.19,
    ),
    coarse=ForArrow(
        likelihood=0.23,
        curved=0.46,
        odd_noise=0.00,
        triangle=0.19,
        standing=0.71,
        mixed_standing=0.99,
        levels=0.00,
        collider=0.21,
        induced=0.62,
        reach=0.27,
        explained=1.03,
        tails=0.70,
        heaping=0.14,
        coarse=1.16,
        ties=1.98,
        balance=1.05,
    ),
    hidden=ForHidden(
        constant=-2.74,
        coarseness=-6.12,
        mean_strength=0.64,
        weak_share=2.45,
        share=-0.23,
        correlation=-1.86,
        weakest=-0.62,
        triangle=1.06,
        common_parent=0.16,
        through_noise=0.50,
        odd_noise=2.13,
        category=1.02,
        lopsided=-0.78,
        likelihood=-0.88,
        odd_likelihood=0.75,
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
