"""Adaptive regression splines: a sum of products of lines, hinges and steps, chosen term by term.

This is Friedman's MARS (1991), with steps beside its hinges. One matrix product scores every way to extend
a chosen term by a factor, and stepwise least squares then chooses from the best of them.
"""

from collections.abc import Callable, Iterable
from itertools import combinations
from typing import NamedTuple

import numpy as np

from tscm.inference.effects.learners import Matrix, Predictor, Rows, Vector, logistic, ridge, with_intercept

Term = frozenset[int]
"""The positions of the factors whose product it is."""

MOST_TERMS = 120
MOST_FACTORS = 3  # of covariates in one term; the treatment may be a further one
MOST_KNOTS = 12
SHORT_LIST = 40  # extensions that one pass scores exactly
PASSES = 12
LEAST_SUPPORT = 4  # effective rows that a term must rest on


class Factors(NamedTuple):
    """Functions `clip(slope * (column - knot), 0, top)`. Factors 2i and 2i + 1 are mirror images."""

    column: np.ndarray
    knot: np.ndarray
    slope: np.ndarray
    top: np.ndarray

    def of(self, inputs: Matrix, chosen: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The values of the chosen factors, as `[factors, rows]`."""
        column, knot, slope, top = (field[chosen] for field in self)
        values = np.ascontiguousarray(inputs.T, np.float32)[column]
        values -= knot[:, None]
        values *= slope[:, None]
        return values.clip(0, top[:, None], out=values)


def splines(rows: Rows) -> Predictor:
    basis = _chosen_basis(rows)
    terms = basis(rows.treatment, rows.covariates)
    fit = ridge(with_intercept(rows.treatment), terms, rows.response, rows.weights)
    return lambda treatment, covariates: fit.predict(with_intercept(treatment), basis(treatment, covariates))


def spline_log_odds(rows: Rows) -> Predictor:
    """Logistic regression on the terms that least squares chooses."""
    basis = _chosen_basis(rows)
    design = with_intercept(basis(rows.treatment, rows.covariates))
    coefficients = logistic(design, rows.response, rows.weights)
    return lambda treatment, covariates: with_intercept(basis(treatment, covariates)) @ coefficients


def _chosen_basis(rows: Rows) -> Callable[[Matrix, Matrix], Matrix]:
    """The function that gives the chosen terms of any rows, each scaled to unit variance."""
    inputs = np.column_stack([rows.treatment, rows.covariates])
    factors = _factors(inputs)
    values = factors.of(inputs)
    terms = _search(rows, factors, values)
    scales = _products(values, terms).std(axis=1) + 1e-12

    used = sorted(set().union(*terms))
    renumbered = [frozenset(map(used.index, term)) for term in terms]

    def basis(treatment: Matrix, covariates: Matrix) -> Matrix:
        values = factors.of(np.column_stack([treatment, covariates]), np.array(used, int))
        return _products(values, renumbered).T / scales

    return basis


def _factors(inputs: Matrix) -> Factors:
    """Each column as a line, and as a step and a hinge at some of its quantiles."""
    steep = 1e6  # a hinge this steep, with a top of 1, is a step
    count = int(np.clip(np.sqrt(len(inputs)) / 5, 3, MOST_KNOTS))
    quantiles = len(inputs) * np.arange(1, count + 1) // (count + 1)
    entries = []
    for column, values in enumerate(np.sort(inputs.T)):
        low, high = values[0], values[-1]
        entries += [(column, low, 1, high - low), (column, high, -1, high - low)]
        distinct = np.unique(values)
        if len(distinct) <= 2:
            continue
        for place in np.unique(np.searchsorted(distinct[:-2], values[quantiles])):
            knot = (distinct[place] + distinct[place + 1]) / 2
            entries += [(column, knot, steep, 1), (column, knot, -steep, 1)]
            entries += [(column, knot, 1, high - knot), (column, knot, -1, knot - low)]
    column, *numbers = np.array(entries, np.float32).reshape(-1, 4).T
    return Factors(column.astype(int), *numbers)


def _products(values: np.ndarray, terms: list[Term]) -> np.ndarray:
    products = np.ones((len(terms), values.shape[1]), np.float32)
    for product, term in zip(products, terms, strict=True):
        for factor in term:
            product *= values[factor]
    return products


def _search(rows: Rows, factors: Factors, values: np.ndarray) -> list[Term]:
    root = np.sqrt(rows.weights).astype(np.float32)
    free = with_intercept(rows.treatment).T * root
    of_treatment = frozenset(np.flatnonzero(factors.column < rows.treatment.shape[1]).tolist())
    lines = [frozenset([2 * arm]) for arm in range(rows.treatment.shape[1])]
    scan = _Scan(values[::2], root)

    def price(term: Term) -> float:
        """The least F statistic of a term: twice the log of its rivals (Foster and George, 1994)."""
        rivals = len(values) / 8 * (len(values) / 40 + 1) ** max(len(term - of_treatment) - 1, 0)
        return 2 * np.log(2 + rivals)

    terms: list[Term] = []
    residuals = _stepwise(free, values[:0], rows.response * root, np.empty(0), 0)[1]
    for _ in range(PASSES):
        stems = [stem for stem in _stems([*lines, *terms]) if len(stem - of_treatment) < MOST_FACTORS]
        extensions = scan.best(stems, _products(values, stems), residuals)
        offered = list(dict.fromkeys([*terms, *extensions]))
        products = _products(values, offered) * root
        prices = np.array([price(term) for term in offered])
        squares = products**2
        support = squares.sum(axis=1) ** 2 / (np.einsum("ij,ij->i", squares, squares) + 1e-30)
        prices[support < LEAST_SUPPORT] = np.inf

        kept, residuals = _stepwise(free, products, rows.response * root, prices, len(terms))
        previous, terms = terms, [offered[index] for index in kept]
        if terms == previous:
            break
    return terms


def _stems(terms: Iterable[Term]) -> list[Term]:
    """What a new term may extend: any part of a chosen term, also with one factor mirrored."""
    stems: dict[Term, None] = {frozenset(): None}
    for term in terms:
        for size in range(1, len(term) + 1):
            for part in map(frozenset, combinations(sorted(term), size)):
                stems[part] = None
                stems.update({part - {factor} | {factor ^ 1}: None for factor in part})
    return list(stems)


class _Scan:
    """Scores each product of a stem and a factor by the squares that it explains beyond the stem alone."""

    def __init__(self, factors: np.ndarray, root: Vector) -> None:
        self.factors, self.squares, self.root = factors, factors**2, root
        self.moments: dict[Term, tuple[np.ndarray, np.ndarray]] = {}

    def best(self, stems: list[Term], products: np.ndarray, residuals: Vector) -> list[Term]:
        """The best products, with their mirror images and their stems."""
        products = products * self.root
        new = [index for index, stem in enumerate(stems) if stem not in self.moments]
        weights = products[new] ** 2
        total = weights.sum(axis=1, keepdims=True) + 1e-20
        means, squares = weights @ self.factors.T / total, weights @ self.squares.T
        spreads = squares - total * means**2 + 1e-4 * squares + 1e-20  # the last terms outweigh rounding
        self.moments.update({stems[index]: pair for index, *pair in zip(new, means, spreads, strict=True)})

        means, spreads = map(np.array, zip(*(self.moments[stem] for stem in stems), strict=True))
        products *= residuals.astype(np.float32)
        gains = (products @ self.factors.T - products.sum(axis=1, keepdims=True) * means) ** 2 / spreads

        # The constant stem and the treatment come first, and may offer many factors. Others offer their best.
        found: list[Term] = []
        pairs = [(stem, factor) for stem in range(min(3, len(stems))) for factor in _top(gains[stem], 12)]
        pairs += [(stem, gains[stem].argmax()) for stem in _top(gains.max(axis=1, initial=0), SHORT_LIST)]
        for stem, factor in pairs:
            found += [stems[stem] | {2 * int(factor)}, stems[stem] | {2 * int(factor) + 1}, stems[stem]]
        return found


def _top(scores: np.ndarray, count: int) -> np.ndarray:
    return np.argsort(-scores, kind="stable")[:count]


def _stepwise(
    free: np.ndarray, products: np.ndarray, response: Vector, prices: np.ndarray, start: int
) -> tuple[np.ndarray, Vector]:
    """Add and drop terms, from the first `start` of them, while one is worth more or less than its price.

    Each step is one sweep of the Gram matrix (Goodnight, 1979). Returns the terms kept, and the residuals.
    """
    columns = np.vstack([free, products, response])
    gram = columns @ columns.T
    least_pivot = 1e-5 * gram.diagonal()[:-1] + 1e-20
    prices = np.concatenate([np.full(len(free), -np.inf), prices])
    inside = np.zeros(len(prices), bool)
    exact = 1e-10 * gram[-1, -1] + 1e-300

    def sweep(term: int) -> None:
        pivot, row = gram[term, term], gram[term].copy()
        gram[:] -= np.outer(row, row / pivot)
        gram[term] = gram[:, term] = row / abs(pivot)
        gram[term, term] = -1 / pivot
        inside[term] = not inside[term]

    for term in range(len(free) + start):
        if gram[term, term] > least_pivot[term]:
            sweep(term)
    for _ in range(2 * SHORT_LIST):
        pivots = gram.diagonal()[:-1]
        variance = max(gram[-1, -1], exact) / max(len(response) - inside.sum(), 1)
        worth = gram[-1, :-1] ** 2 / (np.abs(pivots) + 1e-300) / variance - prices
        room = inside.sum() < min(MOST_TERMS, len(response) / 4)
        gains = np.where(inside, -worth, np.where((pivots > least_pivot) & room, worth, 0))
        if gains.max() <= 0:
            break
        sweep(int(gains.argmax()))

    residuals = response - gram[-1, :-1][inside] @ columns[:-1][inside]
    return np.flatnonzero(inside[len(free) :]), residuals
