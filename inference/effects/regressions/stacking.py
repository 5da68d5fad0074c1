"""Cross-fitting, and the blend of several regressions that has the least held-out error.

See van der Laan, Polley and Hubbard (2007), "Super learner".
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, NamedTuple

import numpy as np
from scipy.optimize import minimize, nnls
from scipy.special import expit, logit

from tscm._util.parallel import side_by_side
from tscm.inference.effects.regressions import learners, splines
from tscm.inference.effects.regressions.learners import Learner, Matrix, Rows, Vector

FOLDS = 5
TRAINING_ROWS = 20_000  # of one regression; every row is still predicted, and counts in the estimate

POOLED: Mapping[str, Learner] = {
    "linear": learners.linear,
    "sparse linear": learners.sparse_linear,
    "kernel": learners.kernel,
    "splines": splines.splines,
}
BY_ARM: Mapping[str, Learner] = {
    "linear": learners.linear,
    "splines": splines.splines,
    "linear in each arm": learners.in_each_arm(learners.sparse_linear),
    "kernel in each arm": learners.in_each_arm(learners.kernel),
}
LOG_ODDS: Mapping[str, Learner] = {"linear": learners.linear_log_odds, "splines": splines.spline_log_odds}


class Folds(NamedTuple):
    of_row: Annotated[np.ndarray, "rows"]
    order: Annotated[np.ndarray, "rows"]  # shuffled, so that the first rows are a random sample


def cross_fit(
    library: Mapping[str, Learner], rows: Rows, usable: np.ndarray, folds: Folds, treatments: Sequence[Matrix]
) -> Annotated[np.ndarray, "treatments learners folds rows"]:
    """What each learner, trained without each fold, predicts for every row under each treatment."""
    predicted = np.empty((len(treatments), len(library), FOLDS, len(usable)), np.float32)

    def fit(fold: int) -> None:
        chosen = folds.order[(usable & (folds.of_row != fold))[folds.order]][:TRAINING_ROWS]
        training = rows.at(chosen)
        for number, learner in enumerate(library.values()):
            predict = learner(training)
            for start in range(0, len(usable), TRAINING_ROWS):
                part = slice(start, start + TRAINING_ROWS)
                for place, treatment in enumerate(treatments):
                    predicted[place, number, fold, part] = predict(treatment[part], rows.covariates[part])

    side_by_side(fit, range(FOLDS))
    return predicted


def held_out(predicted: Annotated[np.ndarray, "... folds rows"], folds: Folds) -> np.ndarray:
    """Each row's prediction by the fit that did not see it."""
    return predicted[..., folds.of_row, np.arange(len(folds.of_row))].astype(float)


def blend(predicted: Annotated[np.ndarray, "learners rows"], response: Vector, weights: Vector) -> np.ndarray:
    """The learners' shares, which are not negative and sum to 1, with the least squared error."""
    errors = (predicted - response) * np.sqrt(weights)
    errors /= np.linalg.norm(errors, axis=1).min() + 1e-12
    # With a last row of ones, the shares' sum is free, but their proportions are those of the simplex.
    design = np.vstack([errors.T, np.ones(len(errors))])
    shares = nnls(design, np.append(np.zeros(len(response)), 1.0))[0]
    return shares / shares.sum()


def deviations(
    predicted: Annotated[np.ndarray, "learners folds rows"], shares: np.ndarray
) -> Annotated[np.ndarray, "folds+learners rows"]:
    """How far a blended prediction would move with other folds, or with one learner alone.

    They are scaled so that their squares sum to the variance over the folds plus that over the learners,
    each weighted by its share (Buckland, Burnham and Augustin, 1997).
    """
    by_fold = np.tensordot(shares, predicted, 1)
    bagged = by_fold.mean(axis=0)
    instability = (by_fold - bagged) / np.sqrt(FOLDS - 1)
    disagreement = (predicted.mean(axis=1) - bagged) * np.sqrt(shares)[:, None]
    return np.concatenate([instability, disagreement]).astype(np.float32)


def expectation(rows: Rows, usable: np.ndarray, folds: Folds) -> tuple[Vector, np.ndarray]:
    """The held-out expectation of a response given the covariates alone, and its `deviations`."""
    centre, scale = rows.response[usable].mean(), rows.response[usable].std() or 1.0
    rows = rows._replace(treatment=rows.treatment[:, :0], response=(rows.response - centre) / scale)
    by_fold = cross_fit(POOLED, rows, usable, folds, [rows.treatment])[0]
    predicted = held_out(by_fold, folds)
    shares = blend(predicted[:, usable], rows.response[usable], rows.weights[usable])
    return centre + scale * (shares @ predicted), scale * deviations(by_fold, shares)


def probability(rows: Rows, folds: Folds) -> Vector:
    """The held-out chance that a response is 1, given the covariates alone.

    The learners' log-odds are blended by a logistic regression with no negative slope. It undoes their
    shrinkage, and in a randomised trial it falls back to one chance for all.
    """
    rows = rows._replace(treatment=rows.treatment[:, :0])
    share = np.average(rows.response, weights=rows.weights)
    everywhere = np.ones(len(rows.response), bool)
    log_odds = held_out(cross_fit(LOG_ODDS, rows, everywhere, folds, [rows.treatment])[0], folds)
    design = learners.with_intercept(log_odds.T.clip(-15, 15) - logit(share))

    def loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        blended = design @ coefficients
        value = rows.weights @ (np.logaddexp(0, blended) - rows.response * blended)
        return value, design.T @ (rows.weights * (expit(blended) - rows.response))

    start = np.append(logit(share), np.zeros(len(LOG_ODDS)))
    bounds = [(None, None)] + [(0, 2)] * len(LOG_ODDS)
    return expit(design @ minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x)
