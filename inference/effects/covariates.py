"""Covariates as a matrix of numbers, with their missing cells imputed several times."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree

from tscm.data.columns import Column
from tscm.data.counting import commonest
from tscm.inference.effects.regressions.learners import Matrix, Vector
from tscm.inference.effects.study import Study

MOST_LEVELS = 300  # of a category that get an indicator; the rarest others are pooled
DONORS = 5  # the usual number in predictive mean matching
CYCLES = 3


def completed(study: Study, treatment: Matrix, outcome: Matrix, seed: int) -> Iterator[Matrix]:
    """The standardised covariates: once if they are complete, else once for each imputation.

    The imputation is by chained equations with predictive mean matching (van Buuren, 2018, sections 3.4
    and 4.5). It reads the treatment and the outcome, as it must: a value drawn without them would not
    confound, and adjusting for it would remove nothing.
    """
    blocks = [numbers(column, values) for column, values in zip(study.columns, study.covariates, strict=True)]
    missing = np.isnan(study.covariates)
    nothing = np.empty((len(study.outcome), 0))
    if not missing.any():
        yield np.hstack([nothing, *blocks])
        return

    generator = np.random.default_rng(seed)
    products = (treatment[:, :, None] * outcome[:, None, :]).reshape(len(outcome), -1)
    known = np.hstack([np.ones((len(outcome), 1)), treatment, outcome, products])
    for _ in range(imputations(missing.any(axis=0).mean())):
        for _ in range(CYCLES if missing.any(axis=1).sum() > 1 else 1):
            for index in np.flatnonzero(missing.any(axis=1) & ~missing.all(axis=1)):
                predictors = np.hstack([known, *blocks[:index], *blocks[index + 1 :]])
                _match(blocks[index], missing[index], predictors, study.weights, generator)
        yield np.hstack(blocks)


def imputations(incomplete: float) -> int:
    """One for each percent of the rows that is incomplete (White, Royston and Wood, 2011), within limits."""
    return int(np.clip(np.ceil(100 * incomplete), 2, 8))


def numbers(column: Column, values: Vector) -> Matrix:
    """A column as standardised numbers or as indicators, with 0 where it is missing."""
    if column.is_numeric:
        return standardised(_without_outliers(values))[:, None]
    missing = np.isnan(values)
    codes = np.unique(values[~missing])
    kept = codes[-1:] if len(codes) <= 2 else np.sort(commonest(values[~missing], MOST_LEVELS))
    parts = [np.where(missing, np.nan, values == code) for code in kept]
    if column.ordered or not parts:
        parts.append(values)
    # A rare level's indicator is not scaled up in full, or it would escape the learners' penalties.
    return np.column_stack([standardised(part, least_scale=0.2) for part in parts])


def _without_outliers(values: Vector) -> Vector:
    """Draw in the values so far out that they would flatten all others, and keep their order."""
    seen = np.sort(values[~np.isnan(values)])
    if len(seen) < 3:
        return values
    skipped = 1 + len(seen) // 100
    low, high = seen[skipped], seen[-1 - skipped]
    if high <= low:
        return values
    span = high - low
    inner = values.clip(low - 2 * span, high + 2 * span)
    excess = (values - inner) / span
    return inner + np.sign(excess) * span * np.log1p(np.log1p(np.abs(excess)))


def standardised(values: Vector, least_scale: float = 0.0) -> Vector:
    seen = values[~np.isnan(values)]
    if not len(seen) or seen.min() == seen.max():
        return np.zeros(len(values))
    return np.nan_to_num((values - seen.mean()) / max(seen.std(), least_scale))


def _match(
    block: Matrix, missing: np.ndarray, predictors: Matrix, weights: Vector, generator: np.random.Generator
) -> None:
    """Fill each missing row of `block` from a donor whose prediction is near its own.

    The regression and the donors are a bootstrap sample, so that their uncertainty reaches the interval.
    """
    seen = np.flatnonzero(~missing)
    donors = generator.choice(seen, len(seen), p=weights[seen] / weights[seen].sum())
    design = predictors[donors]
    slopes = np.linalg.solve(design.T @ design + 0.1 * np.eye(design.shape[1]), design.T @ block[donors])
    predicted = predictors @ slopes
    # The jitter breaks ties at random, where the predictors are all categories.
    points, wanted = predicted[donors], predicted[missing]
    points += 1e-6 * generator.standard_normal(points.shape)
    wanted += 1e-6 * generator.standard_normal(wanted.shape)
    count = min(DONORS, len(donors))
    nearest = KDTree(points).query(wanted, range(1, count + 1))[1]
    chosen = nearest[np.arange(len(wanted)), generator.integers(count, size=len(wanted))]
    block[missing] = block[donors[chosen]]
