"""A last adjustment of the weights, so that they balance many functions of the covariates.

A doubly robust estimate is biased by the confounding that both of its regressions miss, and in a small table
both miss the same faint terms. Weights that balance those terms remove the bias whatever their coefficients,
for a little variance that the interval counts. See Hirshberg and Wager (2021), "Augmented minimax linear
estimation".
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from tscm.inference.effects.regressions.learners import Matrix, Rows, Vector, ridge, with_intercept
from tscm.inference.effects.regressions.splines import knots

FREEDOM = 0.04, 0.2  # the least and the most degrees of freedom to spend, as shares of the rows
MOST_FEATURES, MOST_CELLS = 400, 2**25
MOST_STEPS = 40  # of one column
MOST_PAIRED = 8  # columns whose products are balanced
PAIR_SCALE = 0.5  # of a product, beside a column alone


@dataclass(frozen=True, eq=False)
class Balance:
    """A ridge regression on the treatment, which has no penalty, and on features of the covariates."""

    free: Matrix  # a constant and the treatment's columns
    features: Matrix
    weights: Vector  # 0 in the rows that have no residual
    inverse: np.ndarray  # of the penalised Gram matrix

    def corrected(self, representer: Vector, free: np.ndarray, target: Vector) -> Vector:
        """The nearest weights whose sums of the columns are `free`, and nearly those of `target`."""
        gaps = np.concatenate([free - representer @ self.free, (target - representer) @ self.features])
        on_free, on_features = np.split(self.inverse @ gaps, [self.free.shape[1]])
        return representer + self.weights * (self.free @ on_free + self.features @ on_features)


def balance_of(rows: Rows, seen: np.ndarray, residuals: Vector) -> Balance:
    """The more of the outcome the covariates explain, the more can have been missed, and is balanced."""
    free, weights = with_intercept(rows.treatment), rows.weights * seen
    crude = ridge(free, free[:, :0], rows.response, weights).predict(free, free[:, :0])
    explained = 1 - weights @ residuals**2 / (weights @ (rows.response - crude) ** 2 + 1e-12)
    budget = seen.sum() * np.clip(2 * explained * FREEDOM[1], *FREEDOM)

    features = _features(rows.covariates, np.column_stack([rows.treatment, rows.response]))
    design = np.hstack([free, features]) * np.sqrt(weights)[:, None]
    gram = design.T @ design
    eigenvalues = np.linalg.eigvalsh(gram[free.shape[1] :, free.shape[1] :]).clip(0)

    def excess(log_penalty: float) -> float:
        return (eigenvalues / (eigenvalues + np.exp(log_penalty))).sum() - budget

    penalty = np.exp(brentq(excess, 0, 40)) if excess(0) > 0 else 1.0
    penalties = np.concatenate([np.full(free.shape[1], 1e-9), np.full(features.shape[1], penalty)])
    return Balance(free, features, weights, np.linalg.inv(gram + np.diag(penalties)))


def _features(covariates: Matrix, responses: Matrix) -> Matrix:
    """Each column, its steps, and products of ranks. Columns that predict the responses get more weight."""
    rows, count = covariates.shape
    room = min(MOST_FEATURES, MOST_CELLS // rows)
    if not count:
        return covariates
    relevance = np.array([_relevance(column, responses) for column in covariates.T])
    order = np.argsort(-relevance, kind="stable")[: room // 2]
    scales = np.sqrt(relevance / relevance.max())

    paired = order[: min(MOST_PAIRED, int(np.sqrt(room / 4)))]
    ranks = pd.DataFrame(covariates[:, paired]).rank(pct=True).to_numpy()
    ranks = (ranks - ranks.mean(axis=0)) * np.sqrt(12 * scales[paired])  # a uniform variance is 1 / 12
    features = [PAIR_SCALE * first * second for first, second in combinations(ranks.T, 2)]
    features += [scales[index] * covariates[:, index] for index in order]

    # Steps with equal, independent coefficients make a random walk, which suits curves and jumps alike.
    steps = min(int(np.sqrt(rows)), MOST_STEPS)
    for index in order:
        column = covariates[:, index]
        cuts = knots(np.sort(column), min(int(steps * scales[index]), room - len(features)))
        features += [2 * scales[index] * (column > cut) / np.sqrt(len(cuts)) for cut in cuts]
    matrix = np.column_stack(features)
    return matrix - matrix.mean(axis=0)


def _relevance(column: Vector, responses: Matrix) -> float:
    """The root of the largest share of a response's variance that a few bins of the column explain."""
    bins = np.searchsorted(knots(np.sort(column), 5) or [column.mean()], column)
    sizes = np.bincount(bins).clip(1)
    shares = [
        (np.bincount(bins, response - response.mean()) ** 2 / sizes).sum()
        / (len(bins) * response.var() + 1e-12)
        for response in responses.T
    ]
    return float(np.sqrt(max(shares) + 1 / len(bins)))
