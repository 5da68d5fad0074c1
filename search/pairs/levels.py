"""How well one column explains a category."""

from typing import Annotated

import numpy as np
from scipy.special import betaln, gammaln
from scipy.stats import random_table

from tscm.search.dc import dependences
from tscm.search.pairs.numbers import MEAN_KNOTS, Rows, Smoother

STRENGTHS = np.geomspace(0.1, 100, 10)  # rows a class that a Dirichlet prior may be worth
SHUFFLES = 63
MAX_DEPTH = 2  # with more steps, any probabilities look stepwise

Counts = Annotated[np.ndarray, "cause effect"]


def simplicity(counts: Counts) -> float:
    """The nats of marginal likelihood by which a simple P(effect | cause) beats a free table, if it does.

    A free table fits any pair in either direction, so only this part of the likelihood tells them apart.
    """
    shares = counts.sum(axis=0) / counts.sum()
    priors = STRENGTHS[:, None, None] * len(shares) * shares
    free = _evidence(counts, priors).sum(axis=1)
    groups, cost = _group(counts, priors[free.argmax()])
    return float(max(_evidence(groups, priors).sum(axis=1).max() - cost, _favoured(counts)) - free.max())


def _evidence(
    counts: Counts, prior: Annotated[np.ndarray, "... 1 effect"]
) -> Annotated[np.ndarray, "... cause"]:
    whole, cells = prior.sum(axis=-1), gammaln(counts + prior) - gammaln(prior)
    return cells.sum(axis=-1) + gammaln(whole) - gammaln(counts.sum(axis=-1) + whole)


def _group(counts: Counts, prior: np.ndarray) -> tuple[Counts, float]:
    """Greedily merge levels that share a distribution. Each merge pays for its choice."""
    cost = 0.0
    while len(counts) > 2:
        first, second = np.triu_indices(len(counts), 1)
        merged, apart, price = counts[first] + counts[second], _evidence(counts, prior), np.log(len(counts))
        gains = _evidence(merged, prior) - apart[first] - apart[second]
        if gains[best := gains.argmax()] <= price:
            break
        counts = np.vstack([np.delete(counts, [first[best], second[best]], axis=0), merged[best]])
        cost += price
    return counts, cost


def _favoured(counts: Counts) -> float:
    """Each level gives one class, which noise replaces by any other at one rate."""
    (levels, classes), kept = counts.shape, counts.max(axis=1).sum()
    replaced = counts.sum() - kept
    return float(betaln(kept + 1, replaced + 1) - replaced * np.log(classes - 1) - levels * np.log(classes))


def dc_excess(counts: Counts, rng: np.random.Generator) -> float:
    """DC's margin, less its mean on independent tables with the same totals, where it favours more levels."""
    shuffled = random_table.rvs(counts.sum(axis=1), counts.sum(axis=0), size=SHUFFLES, random_state=rng)
    margins = np.diff(dependences(np.concatenate([counts[None], shuffled])))
    return float(margins[0, 0] - margins[1:].mean())


def stepwise(number: Rows, codes: Rows) -> bool:
    """Whether a few regions of a number predict a category better than smooth probabilities do."""
    order = np.argsort(number, kind="stable")
    number, classes = number[order], np.eye(codes.max() + 1)[codes[order]]
    spline, weight = Smoother.of_number(number, MEAN_KNOTS), np.ones(len(number))
    smooth = sum(np.sum(spline.residuals(chosen, weight) ** 2) for chosen in classes.T)
    price = 2 * np.log(len(number)) * smooth / len(number) / codes.max()

    def error(counts: np.ndarray) -> np.ndarray:
        """The leave-one-out squared error of a region's shares. A row alone is wholly wrong."""
        rows = counts.sum(axis=-1)
        return np.where(rows > 1, (rows**2 - np.sum(counts**2, axis=-1)) * rows / (rows - 1).clip(1) ** 2, 2)

    def least(start: int, stop: int, depth: int) -> float:
        below = classes[start:stop].cumsum(axis=0)
        cuts, whole = np.flatnonzero(np.diff(number[start:stop])), float(error(below[-1]))
        split = error(below[cuts]) + error(below[-1] - below[cuts]) + price
        if depth == MAX_DEPTH or split.min(initial=whole) == whole:
            return whole
        middle = start + cuts[split.argmin()] + 1
        return least(start, middle, depth + 1) + least(middle, stop, depth + 1) + price

    return least(0, len(number), 0) < smooth
