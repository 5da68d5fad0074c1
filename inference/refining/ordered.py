"""The proportional odds model (McCullagh, 1980), for an ordered category or a short scale of numbers."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

from tscm.inference.ladder.family import FamilyData
from tscm.inference.ladder.rungs import building
from tscm.inference.settings import COSTS

_RIDGE = 0.05  # keeps the slopes finite where the parents separate the levels
_LEAST_GAP = 1e-4  # between two cuts, which 32 bits must tell apart
_NEWTON_STEPS = 30
_TOLERANCE = 0.01  # nats that a further step would gain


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
    """Maximum likelihood on the first terms, by Newton's method with step halving."""
    x, weights = family.unpadded(family.predictors.features[1:terms]).astype(float), family.weights
    counts = np.bincount(ranks, weights, count)
    empty = 0.5 * (counts == 0)  # half a row in each level that has none, at the mean of the parents
    x = np.column_stack([x, np.zeros((len(x), count))])
    ranks, weights = np.append(ranks, np.arange(count)), np.append(weights, empty)

    def cdfs(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        slopes, cuts = np.split(parameters, [len(x)])
        ends, location = np.concatenate([[-np.inf], cuts, [np.inf]]), slopes @ x
        return expit(ends[ranks] - location), expit(ends[ranks + 1] - location)

    def objective(parameters: np.ndarray) -> float:
        (below, above), (slopes, cuts) = cdfs(parameters), np.split(parameters, [len(x)])
        if (np.diff(cuts) <= 0).any():
            return -np.inf
        return weights @ np.log(above - below + 1e-12) - _RIDGE / 2 * slopes @ slopes

    parameters = np.append(np.zeros(len(x)), logit((counts + empty).cumsum()[:-1] / weights.sum()))
    for _ in range(_NEWTON_STEPS):
        gradient, hessian = _derivatives(x, ranks, weights, *cdfs(parameters))
        ridge = _RIDGE * (np.arange(len(parameters)) < len(x))
        gradient -= ridge * parameters
        step = np.linalg.solve(np.diag(ridge + 1e-9) - hessian, gradient)
        now = objective(parameters)
        while gradient @ step > _TOLERANCE and objective(parameters + step) < now:
            step /= 2
        if not gradient @ step > _TOLERANCE:
            break
        parameters = parameters + step

    (below, above), (slopes, cuts) = cdfs(parameters), np.split(parameters, [len(x)])
    cuts = cuts[0] + np.append(0, np.diff(cuts).clip(_LEAST_GAP).cumsum())
    coefficients = np.zeros(len(family.predictors.features))
    coefficients[1:terms] = slopes
    mean = building.function(family.predictors.variables, family.predictors.design, coefficients)
    rows = np.log(above - below + 1e-12)[:-count]
    return OrderedFit(rows, (1 + COSTS.parameter) * len(x) + count - 1, mean, (slopes @ x)[:-count], cuts)


def _derivatives(
    x: np.ndarray, ranks: np.ndarray, weights: np.ndarray, below: np.ndarray, above: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The log-likelihood's gradient and Hessian in the slopes and the cuts, from each row's two cdfs."""
    # Each row's derivatives in the cut below it and the cut above it. Its location moves against both.
    mass = above - below + 1e-12
    lower, upper = -below * (1 - below) / mass, above * (1 - above) / mass
    lower_twice = weights * (lower * (1 - 2 * below) - lower**2)
    upper_twice = weights * (upper * (1 - 2 * above) - upper**2)
    mixed = -weights * lower * upper

    def by_cut(of_lower: np.ndarray, of_upper: np.ndarray) -> np.ndarray:
        return np.bincount(ranks, of_lower)[1:] + np.bincount(ranks, of_upper)[:-1]

    gradient = np.append(-x @ (weights * (lower + upper)), by_cut(weights * lower, weights * upper))
    of_slopes = x * (lower_twice + 2 * mixed + upper_twice) @ x.T
    neighbours = np.diag(np.bincount(ranks, mixed)[1:-1], 1)
    of_cuts = np.diag(by_cut(lower_twice, upper_twice)) + neighbours + neighbours.T
    across = [-by_cut(term * (lower_twice + mixed), term * (upper_twice + mixed)) for term in x]
    of_both = np.reshape(across, (len(x), len(of_cuts)))
    return gradient, np.block([[of_slopes, of_both], [of_both.T, of_cuts]])
