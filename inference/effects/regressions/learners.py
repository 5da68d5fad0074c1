"""Regressions that a stack chooses among. Each takes `Rows` and returns a function that predicts."""

from collections.abc import Callable
from typing import Annotated, NamedTuple

import numpy as np
from scipy.linalg import solve
from scipy.special import expit

Matrix = Annotated[np.ndarray, "rows columns"]
Vector = Annotated[np.ndarray, "rows"]
Predictor = Callable[[Matrix, Matrix], Vector]
"""From the treatment's columns and the covariates to the expected response."""

PENALTIES = np.logspace(-6, 2, 25)  # of a ridge, as multiples of the mean eigenvalue
LANDMARKS = 150  # rows that span a kernel's features; its cost grows with their square


class Rows(NamedTuple):
    """What a regression learns from."""

    treatment: Matrix  # an indicator of each level but the first, or the dose, or no column at all
    covariates: Matrix  # standardised
    response: Vector
    weights: Vector  # with mean near 1

    def at(self, chosen: np.ndarray) -> "Rows":
        return Rows(*(array[chosen] for array in self))


Learner = Callable[[Rows], Predictor]


class Ridge(NamedTuple):
    free: np.ndarray  # the coefficients of the columns that have no penalty
    slopes: np.ndarray
    variances: np.ndarray  # of the slopes, a posteriori
    error: float  # by generalised cross-validation

    def predict(self, free: Matrix, features: Matrix) -> Vector:
        return free @ self.free + features @ self.slopes


def ridge(free: Matrix, features: Matrix, response: Vector, weights: Vector) -> Ridge:
    """Weighted ridge regression, with the penalty of least GCV error (Golub, Heath and Wahba, 1979)."""
    root = np.sqrt(weights)[:, None]
    free = free * root
    rest = np.column_stack([features, response]) * root
    explained = np.linalg.pinv(free.T @ free, hermitian=True) @ (free.T @ rest)
    rest -= free @ explained
    gram = rest.T @ rest

    eigenvalues, vectors = np.linalg.eigh(gram[:-1, :-1])
    eigenvalues = eigenvalues.clip(0)
    projections = vectors.T @ gram[:-1, -1]
    penalties = PENALTIES[:, None] * (eigenvalues.sum() / max(len(eigenvalues), 1) + 1e-9)
    inverses = 1 / (eigenvalues + penalties)
    squares = gram[-1, -1] - (projections**2 * inverses * (2 - eigenvalues * inverses)).sum(axis=1)
    squares = squares.clip(0)
    # A degree of freedom counts 1.4 times, since plain GCV now and then interpolates (Kim and Gu, 2004).
    spare = (len(response) - free.shape[1] - 1.4 * (eigenvalues * inverses).sum(axis=1)).clip(1e-6)
    errors = len(response) * squares / spare**2
    best = len(errors) - 1 - np.argmin(errors[::-1])

    slopes = vectors @ (projections * inverses[best])
    variances = squares[best] / spare[best] * (vectors**2 @ inverses[best])
    return Ridge(explained[:, -1] - explained[:, :-1] @ slopes, slopes, variances, errors[best])


def sparse_ridge(free: Matrix, features: Matrix, response: Vector, weights: Vector) -> Ridge:
    """A ridge that is repeated with each column scaled by its slope, which acts as a lasso does.

    See Grandvalet (1998), "Least absolute shrinkage is equivalent to quadratic penalization".
    """
    fit = ridge(free, features, response, weights)
    for _ in range(2):
        scales = np.sqrt(np.abs(fit.slopes) * fit.slopes**2 / (fit.slopes**2 + fit.variances + 1e-300))
        scaled = ridge(free, features * scales, response, weights)
        fit = scaled._replace(slopes=scaled.slopes * scales, variances=scaled.variances * scales**2)
    return fit


def with_intercept(treatment: Matrix) -> Matrix:
    return np.column_stack([np.ones(len(treatment)), treatment])


def linear(rows: Rows) -> Predictor:
    """The same slopes at every value of the treatment, whose own effect is not shrunk."""
    fit = ridge(with_intercept(rows.treatment), rows.covariates, rows.response, rows.weights)
    return lambda treatment, covariates: fit.predict(with_intercept(treatment), covariates)


def sparse_linear(rows: Rows) -> Predictor:
    fit = sparse_ridge(with_intercept(rows.treatment), rows.covariates, rows.response, rows.weights)
    return lambda treatment, covariates: fit.predict(with_intercept(treatment), covariates)


def kernel(rows: Rows) -> Predictor:
    """Kernel ridge regression on columns weighted by their sparse slopes, or on the linear index alone.

    The kernel is Gaussian, in the low-rank form of Nyström (Williams and Seeger, 2001). Of a few ways to
    measure distance, that with the least GCV error is kept.
    """
    free = with_intercept(rows.treatment)
    first = sparse_ridge(free, rows.covariates, rows.response, rows.weights)
    slopes = np.concatenate([first.free[1:], first.slopes])
    inputs = np.column_stack([rows.treatment, rows.covariates])
    landmarks = np.random.default_rng(0).permutation(len(inputs))[:LANDMARKS]

    candidates = []
    for projection, count in ((slopes[:, None], 20), (np.diag(np.abs(slopes)), LANDMARKS)):
        projected = inputs @ projection
        bandwidth = 3 * np.sqrt(projected.var(axis=0).sum()) + 1e-12
        features = _nystrom(projection / bandwidth, inputs[landmarks[:count]])
        fit = ridge(free, features(inputs), rows.response, rows.weights)
        candidates.append((fit, features))
    fit, features = min(candidates, key=lambda candidate: candidate[0].error)

    def predict(treatment: Matrix, covariates: Matrix) -> Vector:
        return fit.predict(with_intercept(treatment), features(np.column_stack([treatment, covariates])))

    return predict


def _nystrom(projection: np.ndarray, landmarks: Matrix) -> Callable[[Matrix], Matrix]:
    """Features whose inner products approximate exp(-|a - b|² / 2) between projected rows."""
    origin = landmarks.mean(axis=0)
    centres = (landmarks - origin) @ projection

    def similarity(inputs: Matrix) -> Matrix:
        points = (inputs - origin) @ projection
        return np.exp(
            points @ centres.T - (points**2).sum(axis=1)[:, None] / 2 - (centres**2).sum(axis=1) / 2
        )

    root = np.linalg.cholesky(similarity(landmarks) + 1e-7 * np.eye(len(centres)))
    whitening = np.linalg.inv(root).T
    return lambda inputs: similarity(inputs) @ whitening


def in_each_arm(learner: Learner) -> Learner:
    """`learner`, fitted apart at each level of the treatment."""

    def fit(rows: Rows) -> Predictor:
        def arm_of(treatment: Matrix) -> Vector:
            return (treatment @ np.arange(1, treatment.shape[1] + 1)).astype(int)

        arms = arm_of(rows.treatment)
        untreated = rows._replace(treatment=rows.treatment[:, :0])
        predictors = {arm: learner(untreated.at(arms == arm)) for arm in np.unique(arms)}

        def predict(treatment: Matrix, covariates: Matrix) -> Vector:
            expected = np.full(len(covariates), rows.response.mean())
            for arm, predictor in predictors.items():
                chosen = arm_of(treatment) == arm
                expected[chosen] = predictor(treatment[chosen, :0], covariates[chosen])
            return expected

        return predict

    return fit


def logistic(design: Matrix, response: Vector, weights: Vector, precision: float = 1.0) -> np.ndarray:
    """Logistic regression by Newton's method, with a normal prior on all but the first coefficient."""
    prior = np.full(design.shape[1], precision)
    prior[0] = 1e-3
    coefficients = np.zeros(design.shape[1])
    for _ in range(25):
        chance = expit(design @ coefficients)
        gradient = design.T @ (weights * (response - chance)) - prior * coefficients
        scaled = design * np.sqrt(weights * chance * (1 - chance))[:, None]
        step = solve(scaled.T @ scaled + np.diag(prior), gradient, assume_a="pos", check_finite=False)
        coefficients += step
        if gradient @ step < 1e-2:  # twice the log-likelihood that is still to gain
            break
    return coefficients


def linear_log_odds(rows: Rows) -> Predictor:
    coefficients = logistic(with_intercept(rows.covariates), rows.response, rows.weights)
    return lambda _, covariates: with_intercept(covariates) @ coefficients
