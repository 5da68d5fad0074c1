"""Adaptive regression splines: a sum of products of lines, hinges and steps, chosen term by term.

This is Friedman's MARS (1991), with steps beside its hinges. One matrix product scores every way to extend
a chosen term by a factor, and stepwise least squares then chooses from the best of them.
"""

from collections.abc import Callable
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from tscm.inference.effects.regressions.learners import (
    Matrix,
    Predictor,
    Rows,
    Vector,
    logistic,
    ridge,
    with_intercept,
)

MOST_TERMS = 120
MOST_FACTORS = 3  # of covariates in one term; the treatment may be a further one
MOST_KNOTS = 12  # of a column in the scan; a chosen step may then move to any value
MOST_CELLS = 2**25  # of the scan's matrix of factors and rows
SHORT_LIST = 40  # stems whose best extension one pass scores exactly
LEAST_SUPPORT = 4  # effective rows that a term must rest on
LINE, HINGE, STEP = range(3)


class Factor(NamedTuple):
    """A function of one column, which runs from 0 to 1 in the training rows."""

    column: int
    shape: int
    knot: float = 0.0
    rising: bool = True

    def mirrored(self) -> "Factor":
        return Factor(self.column, self.shape, self.knot, not self.rising)

    def of(self, columns: np.ndarray) -> Vector:
        values = columns[self.column]
        if self.shape == LINE:
            return values if self.rising else 1 - values
        beyond = values - self.knot if self.rising else self.knot - values
        return np.maximum(beyond, 0) if self.shape == HINGE else (beyond > 0).astype(np.float32)


Term = tuple[Factor, ...]
"""A product of factors, which are sorted."""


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
    low, span = inputs.min(axis=0), np.ptp(inputs, axis=0) + 1e-12

    def scaled(treatment: Matrix, covariates: Matrix) -> np.ndarray:
        """`[columns, rows]`, held within the training range, since products extrapolate badly."""
        values = (np.column_stack([treatment, covariates]) - low) / span
        return np.ascontiguousarray(values.T, np.float32).clip(0, 1)

    columns = scaled(rows.treatment, rows.covariates)
    terms = _search(rows, columns) if len(columns) else []
    scales = _products(columns, terms).std(axis=1) + 1e-12
    return lambda treatment, covariates: _products(scaled(treatment, covariates), terms).T / scales


def _products(columns: np.ndarray, terms: list[Term]) -> np.ndarray:
    values = {factor: factor.of(columns) for factor in set().union(*terms)}
    products = np.ones((len(terms), columns.shape[1]), np.float32)
    for product, term in zip(products, terms, strict=True):
        for factor in term:
            product *= values[factor]
    return products


def _replaced(term: Term, old: Factor | None, new: Factor) -> Term:
    return tuple(sorted({*term} - {old} | {new}))


def _search(rows: Rows, columns: np.ndarray) -> list[Term]:
    root = np.sqrt(rows.weights).astype(np.float32)
    free, response = with_intercept(rows.treatment).T * root, rows.response * root
    arms = rows.treatment.shape[1]
    scan = _Scan(columns, root)

    @cache
    def degree(term: Term) -> int:
        return sum(factor.column >= arms for factor in term)

    @cache
    def price(term: Term) -> float:
        """The least F statistic of a term: twice the log of its rivals (Foster and George, 1994).

        Neighbouring factors are nearly alike, so only a share of them count as rivals.
        """
        rivals = len(scan.factors) / 4 * (1 + len(scan.factors) / 20) ** max(degree(term) - 1, 0)
        return 2 * np.log(2 + rivals)

    @cache
    def stems_of(term: Term) -> list[Term]:
        return [stem for stem in _parts(term) if degree(stem) < MOST_FACTORS]

    terms: list[Term] = []
    lines = [(Factor(arm, LINE),) for arm in range(arms)]
    residuals = _stepwise(free, columns[:0], response, np.empty(0), 0)[1]
    for _ in range(max(3, int(np.log2(len(root))) - 3)):  # more rows support more terms
        stems = dict.fromkeys([(), *(stem for term in [*lines, *terms] for stem in stems_of(term))])
        extended = scan.extended(list(stems), residuals)
        offered = list(dict.fromkeys([*terms, *extended, *scan.moved(terms, residuals)]))
        products = _products(columns, offered) * root
        prices = np.array([price(term) for term in offered])
        squares = products.astype(float) ** 2
        support = squares.sum(axis=1) ** 2 / (np.einsum("ij,ij->i", squares, squares) + 1e-300)
        prices[support < LEAST_SUPPORT] = np.inf

        kept, residuals = _stepwise(free, products, response, prices, len(terms))
        previous, terms = terms, [offered[index] for index in kept]
        if terms == previous:
            break
    return terms


def _parts(term: Term) -> list[Term]:
    """What a new term may extend: any part of a chosen term, also with one factor mirrored."""
    parts: list[Term] = []
    for size in range(1, len(term) + 1):
        for part in combinations(term, size):
            parts += [part, *(_replaced(part, factor, factor.mirrored()) for factor in part)]
    return parts


class _Scan:
    """Proposes terms, by the squares of the residuals that each would explain on its own."""

    def __init__(self, columns: np.ndarray, root: Vector) -> None:
        self.columns, self.root = columns, root
        self.order = np.argsort(columns, kind="stable")
        self.sorted = np.take_along_axis(columns, self.order, axis=1)
        self.factors = [Factor(column, LINE) for column in range(len(columns))]
        count = int(min(np.clip(np.sqrt(len(root)) / 5, 3, MOST_KNOTS), MOST_CELLS / columns.size / 2))
        for column, values in enumerate(self.sorted):
            for knot in knots(values, count):
                self.factors += [Factor(column, STEP, knot), Factor(column, HINGE, knot)]
        self.values = np.array([factor.of(columns) for factor in self.factors])
        self.squares = self.values**2
        self.moments: dict[Term, list[np.ndarray]] = {}

    def extended(self, stems: list[Term], residuals: Vector) -> list[Term]:
        """The best products of a stem and a factor, with their mirror images and their stems."""
        products = _products(self.columns, stems) * self.root
        new = [index for index, stem in enumerate(stems) if stem not in self.moments]
        weights = products[new] ** 2
        total = weights.sum(axis=1, keepdims=True) + 1e-20
        means, squares = weights @ self.values.T / total, weights @ self.squares.T
        spreads = squares - total * means**2 + 1e-4 * squares + 1e-20  # the last terms outweigh rounding
        self.moments.update({stems[index]: pair for index, *pair in zip(new, means, spreads, strict=True)})

        means, spreads = map(np.array, zip(*(self.moments[stem] for stem in stems), strict=True))
        products *= residuals.astype(np.float32)
        gains = (products @ self.values.T - products.sum(axis=1, keepdims=True) * means) ** 2 / spreads

        # The first stems are the constant and the treatment. Each may offer many factors; the others, one.
        pairs = [(stem, factor) for stem in range(min(3, len(stems))) for factor in _top(gains[stem], 12)]
        pairs += [(stem, gains[stem].argmax()) for stem in _top(gains.max(axis=1), SHORT_LIST)]
        found: list[Term] = []
        for stem, factor in ((stems[stem], self.factors[factor]) for stem, factor in pairs):
            found += [stem, _replaced(stem, None, factor), _replaced(stem, None, factor.mirrored())]
        return found

    def moved(self, terms: list[Term], residuals: Vector) -> list[Term]:
        """Each term with one step moved, so that the rows between its old and new knots are most amiss."""
        steps = [(term, factor) for term in terms for factor in term if factor.shape == STEP]
        stems = [tuple(other for other in term if other != factor) for term, factor in steps]
        found = []
        for (term, factor), stem in zip(steps, _products(self.columns, stems) * self.root, strict=True):
            order, values = self.order[factor.column], self.sorted[factor.column]
            sums, sizes = np.cumsum((stem * residuals)[order]), np.cumsum(stem[order] ** 2, dtype=float)
            old = np.searchsorted(values, factor.knot) - 1
            gains = (sums - sums[old]) ** 2 / (np.abs(sizes - sizes[old]) + 1e-9)
            best = np.argmax(gains[:-1] * (np.diff(values) > 0))
            found.append(_replaced(term, factor, factor._replace(knot=float(values[best : best + 2].mean()))))
        return found


def knots(ascending: Vector, count: int) -> list[float]:
    """Points between neighbouring values, near evenly spaced quantiles. Two values need none."""
    distinct = np.unique(ascending)
    if len(distinct) <= 2:
        return []
    quantiles = ascending[len(ascending) * np.arange(1, count + 1) // (count + 1)]
    places = np.unique(np.searchsorted(distinct[:-2], quantiles))
    return ((distinct[places] + distinct[places + 1]) / 2).tolist()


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
