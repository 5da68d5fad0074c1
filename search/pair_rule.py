"""The default rule for the direction of a pair."""

from tscm.inference.ladder import Ladder
from tscm.inference.table import Table
from tscm.search.pair_methods import Verdict, gains


def weigh(pair: Table, seed: int) -> Verdict:
    """Compare the likelihoods of the two directions, with flexible and with Gaussian noise."""
    flexible, plain = (gains(pair, Ladder(pair, seed, gaussian=g)).mean(axis=1) for g in (False, True))
    margin, gaussian = flexible[0] - flexible[1], plain[0] - plain[1]
    supported = abs(margin) > 0.05 and margin * gaussian > 0
    reason = f"The margin is {abs(margin):.3f} nats a row."
    margins = {"margin": margin, "gaussian_margin": gaussian}
    return Verdict(margin if abs(margin) > 0.02 else gaussian, supported, reason, margins)
