"""How simply one category explains another."""

from typing import Annotated

import numpy as np
from scipy.special import betaln, gammaln

from tscm.data.counting import pooled
from tscm.data.table import Table
from tscm.search.arrows.settings import SCALES
from tscm.search.structure.dag import Edge

STRENGTHS = np.geomspace(0.1, 100, 10)  # rows a class that a Dirichlet prior may be worth

Counts = Annotated[np.ndarray, "cause effect"]


def simpler_effect(table: Table, edge: Edge) -> float:
    """The nats by which the effect is a simpler function of the cause than the reverse."""
    values = table.values[list(edge)]
    free = ~(np.isnan(values) | table.intervened[list(edge)]).any(axis=0)
    if not free.any():
        return 0.0
    first, second = (pooled(row, SCALES.most_levels) for row in values[:, free])
    counts = np.zeros((first.max() + 1, second.max() + 1))
    np.add.at(counts, (first, second), table.effective_weights[free])
    return simplicity(counts) - simplicity(counts.T) if min(counts.shape) > 1 else 0.0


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
