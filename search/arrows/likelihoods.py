"""What the fitted mechanisms say about an edge: its strength, its lead over its reverse, and experiments."""

import math
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from tscm.data.table import Family, with_parent, without_parent
from tscm.inference.scoring.rough import RoughScores
from tscm.inference.scoring.scores import ScoreCache, Scores
from tscm.inference.settings import FITTING
from tscm.search.arrows.settings import COMPARISON, SCALES
from tscm.search.structure.dag import Edge, Parents


def strengths(scores: ScoreCache, parents: Parents) -> dict[Edge, float]:
    """The nats a row that each edge adds to the log-likelihood of its effect, given the other parents."""
    changes = {
        (cause, effect): (without_parent((effect, own), cause), (effect, own))
        for effect, own in enumerate(parents)
        for cause in own
    }
    scores.fetch(family for change in changes.values() for family in change)
    return {edge: max(scores.gain_a_row(old, new), 0.0) for edge, (old, new) in changes.items()}


class Lead(NamedTuple):
    """By how much a graph beats the best graph with one arrow reversed."""

    errors: float  # standard errors
    nats: float
    at_floor: bool = False  # whether both graphs have a fit whose noise is too small to be measured


def leads(
    scores: Scores, rough: RoughScores, parents: Parents, rivals: Mapping[Edge, Parents]
) -> dict[Edge, Lead]:
    """The graph's lead over each edge's rival.

    This is Vuong's (1989) statistic, with the error widened by what chance and misfit can add. Misfit shows
    as residuals that still depend on the parents, and as rough fits that prefer the rival. An edge leads by
    no more standard errors than over the best of all the rivals that reverse it.
    """

    @cache
    def misfit(family: Family) -> float:
        residuals = scores.fits([family])[0].residuals
        child, own = family
        if residuals is None or not own:
            return 0.0
        return float(rough.moments.score_tests((child, ()), residuals, columns=own).max(initial=0.0))

    @cache
    def at_floor(family: Family) -> bool:
        """A fit gains minus the log of its noise, in standard deviations, over one without parents."""
        root = family[0], ()
        scores.fetch([root, family])
        return scores.gain_a_row(root, family) > -math.log(COMPARISON.near_floor * FITTING.least_noise)

    changes = {
        edge: [(child, own) for child, own in enumerate(rival) if own != parents[child]]
        for edge, rival in rivals.items()
    }
    rough.fetch(family for old in changes.values() for family in old)
    rough.fetch(enumerate(parents))
    found: dict[Edge, Lead] = {}
    least: dict[Edge, float] = {}
    for edge, old in changes.items():
        new = [(child, parents[child]) for child, _ in old]
        nats, parts = scores.contrast(old, new)
        sampling_variance = len(parts) * parts.var() if len(parts) else 0.0
        bias = COMPARISON.misfit * len(parts) * (1 + max(map(misfit, new), default=0.0))
        errors = nats / math.sqrt(sampling_variance + COMPARISON.chance**2 + bias**2)
        if rough.gain(old, new) <= 0:
            errors /= 2
        found[edge] = Lead(errors, nats, any(map(at_floor, old)) and any(map(at_floor, new)))

        turned = [(a, b) for a, own in old for b in own if a in parents[b]]
        for other in [edge, *turned]:
            least[other] = min(errors, least.get(other, math.inf))
    return {edge: lead._replace(errors=least[edge]) for edge, lead in found.items()}


def non_normality(scores: Scores, family: Family) -> float:
    """How far a number's residuals lie from the line of a normal quantile plot, as a share of their spread.

    It is the root of one less Shapiro and Francia's (1972) statistic.
    """
    residuals = scores.fits([family])[0].residuals
    if residuals is None:
        return SCALES.unknown_noise
    ordered = np.sort(residuals[0][scores.table.usable(family)]).astype(float)
    if len(ordered) < 3 or ordered[0] == ordered[-1]:
        return SCALES.unknown_noise
    if np.abs(ordered).max() <= 1:  # the ladder bounds its residuals by a tanh, which would hide their tails
        ordered = np.arctanh(ordered.clip(-0.999, 0.999))
    normal = ndtri((np.arange(len(ordered)) + 0.5) / len(ordered))
    return math.sqrt(max(1 - np.corrcoef(ordered, normal)[0, 1] ** 2, 0.0))


def noise_dependence(scores: Scores, parents: Parents, edge: Edge) -> float | None:
    """The summed squared correlations of the cause's residuals with the effect's, fitted without the edge.

    A real cause acts through all of its value. A hidden one is only in the part that the cause's own parents
    leave unexplained. This is None if a learner gives no residuals.
    """
    cause, effect = edge
    families = [(cause, parents[cause]), without_parent((effect, parents[effect]), cause)]
    rows = scores.table.usable(families[0]) & scores.table.usable(families[1])
    directions = []
    for fit in scores.fits(families):
        if fit.residuals is None or not rows.any():
            return None
        residuals = fit.residuals.compress(rows, axis=1)
        residuals = residuals - residuals.mean(axis=1, keepdims=True)
        directions.append(residuals / (np.linalg.norm(residuals, axis=1, keepdims=True) + 1e-9))
    return float(np.square(directions[0] @ directions[1].T).sum())


def experiment(scores: Scores, parents: Parents, edge: Edge) -> float:
    """The log of the likelihood ratio for `edge` in the rows where an experiment set its cause.

    Only a real effect outlasts the setting of its cause. For a well fitted edge, the square of
    Vuong's statistic is half the gain of those rows, and a few odd rows cannot inflate it. It is negative
    where the link vanishes.
    """
    cause, effect = edge
    if not scores.table.intervened[cause].any():
        return 0.0
    without = without_parent((effect, parents[effect]), cause)
    family = with_parent(without, cause)
    set_here = scores.table.intervened[cause] & scores.table.usable(family)
    if not set_here.any():
        return 0.0
    linked, apart = scores.fits([family, without], frozenset({cause}))
    gains = (linked.rows - apart.rows)[set_here]
    errors = gains.sum() / math.sqrt(len(gains) * gains.var() + COMPARISON.chance**2)
    return float(errors * abs(errors))
