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
        likelihood=3.23,
        odd_noise=2.58,
        triangle=0.74,
        share=0.00,
        standing=0.81,
        ranks=0.00,
        levels=2.11,
        collider=0.99,
        explained=0.00,
        tails=0.00,
        heaping=1.43,
        ties=0.31,
    ),
    coarse=ForArrow(
        likelihood=0.27,
        odd_noise=0.19,
        triangle=0.00,
        share=0.39,
        standing=1.33,
        ranks=0.11,
        levels=0.00,
        collider=0.15,
        explained=0.81,
        tails=2.54,
        heaping=0.71,
        ties=1.62,
    ),
    hidden=ForHidden(
        constant=-1.36,
        coarseness=-4.41,
        strength=-0.77,
        mean_strength=1.17,
        weak_share=2.18,
        correlation=-2.25,
        triangle=1.26,
        odd_noise=0.62,
        likelihood=-1.26,
        odd_likelihood=1.36,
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
