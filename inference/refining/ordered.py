"""The proportional odds model (McCullagh, 1980), for an ordered category or a short scale of numbers."""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from tscm.inference.ladder.family import FamilyData
from tscm.inference.ladder.rungs import building
from tscm.inference.settings import COSTS

_RIDGE = 0.05  # keeps the slopes finite where the parents separate the levels


class OrderedFit(NamedTuple):
    rows: np.ndarray  # log-likelihoods
    cost: float  # Akaike's, as no row is left out
    mean: Any  # the leaf
    location: np.ndarray  # its value in each row
    cuts: np.ndarray


def fit_ordered(family: FamilyData, ranks: np.ndarray, count: int) -> OrderedFit:
    """On lines in the parents, and then with more and more of their curves while that pays."""
    design = family.predictors.design
    groups = design.groups.number[: len(design.left)]
    ends = [
        end
        for end in range(design.groups.linear, len(groups) + 1)
        if end == len(groups) or groups[end] != groups[end - 1]
    ]
    sizes = ends[:: max(len(family.parents), 1)][:4]

    def total(fit: OrderedFit) -> float:
        return float(family.weights @ fit.rows) - fit.cost

    best = _fit(family, ranks, count, sizes[0])
    for size in sizes[1:]:
        richer = _fit(family, ranks, count, size)
        if total(richer) < total(best) + COSTS.any_group:
            break
        best = richer
    return best


def _fit(family: FamilyData, ranks: np.ndarray, count: int, terms: int) -> OrderedFit:
    """Maximum likelihood on the first terms. The cuts are the first one and the logs of their gaps."""
    x, weights = family.unpadded(family.predictors.features[1:terms]).astype(float), family.weights
    counts = np.bincount(ranks, weights, count)
    empty = 0.5 * (counts == 0)  # half a row in each level that has none, at the mean of the parents
    x = np.column_stack([x, np.zeros((len(x), count))])
    ranks, weights = np.append(ranks, np.arange(count)), np.append(weights, empty)

    def unpacked(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        slopes, (first, *log_gaps) = np.split(parameters, [len(x)])
        return slopes, first + np.append(0, np.exp(log_gaps).cumsum())

    def cdfs(slopes: np.ndarray, cuts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ends = np.concatenate([[-np.inf], cuts, [np.inf]])
        return expit(ends[ranks] - slopes @ x), expit(ends[ranks + 1] - slopes @ x)

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        slopes, cuts = unpacked(parameters)
        below, above = cdfs(slopes, cuts)
        mass = above - below + 1e-12
        lower, upper = (weights * cdf * (1 - cdf) / mass for cdf in (below, above))
        by_cut = np.bincount(ranks, upper, count)[:-1] - np.bincount(ranks, lower, count)[1:]
        by_gap = by_cut[::-1].cumsum()[::-1] * np.append(1, np.diff(cuts))
        gradient = np.concatenate([x @ (lower - upper) - _RIDGE * slopes, by_gap])
        value = weights @ np.log(mass) - _RIDGE / 2 * slopes @ slopes
        return -value / weights.sum(), -gradient / weights.sum()

    cuts = logit((counts + empty).cumsum()[:-1] / weights.sum())
    start = np.concatenate([np.zeros(len(x)), cuts[:1], np.log(np.diff(cuts))])
    limits = [(None, None)] * (len(x) + 1) + [(-9.0, 6.0)] * (count - 2)
    slopes, cuts = unpacked(minimize(loss, start, jac=True, method="L-BFGS-B", bounds=limits).x)

    below, above = cdfs(slopes, cuts)
    coefficients = np.zeros(len(family.predictors.features))
    coefficients[1:terms] = slopes
    mean = building.function(family.predictors.variables, family.predictors.design, coefficients)
    rows = np.log(above - below + 1e-12)[:-count]
    return OrderedFit(rows, (1 + COSTS.parameter) * len(x) + count - 1, mean, (slopes @ x)[:-count], cuts)
