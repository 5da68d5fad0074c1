"""The mean outcome under each value of the treatment: a regression, corrected by its weighted residuals.

For levels this is augmented inverse probability weighting (Robins, Rotnitzky and Zhao, 1994), cross-fitted
(Chernozhukov et al., 2018). For a dose, a kernel stands in for the indicator of a level (Colangelo and Lee,
2020), and the slope is that of residuals on residuals (Robinson, 1988).
"""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from tscm.inference.effects.balance import Balance, balance_of
from tscm.inference.effects.regressions import stacking
from tscm.inference.effects.regressions.learners import Matrix, Rows, Vector
from tscm.inference.effects.study import Study

ByValue = Annotated[np.ndarray, "values rows"]


class Linearised(NamedTuple):
    """An estimate, and what its uncertainty is computed from."""

    estimate: float
    influence: Vector  # each row's part in its error
    doubts: np.ndarray  # their squares sum to the variance that the choice of regression adds
    representer: Vector  # the weight of each row's residual in it

    def minus(self, other: "Linearised") -> "Linearised":
        return Linearised(*(mine - theirs for mine, theirs in zip(self, other, strict=True)))  # type: ignore[operator]


class Assignment(NamedTuple):
    """How the treatment depends on the covariates."""

    match: ByValue  # how far each row's own treatment counts as each value; 0 if the row is not `seen`
    relative: ByValue  # the chance or density of each value in the row, over that in the table
    floor: np.ndarray  # for each value, the `relative` under which a row lacks overlap
    residuals: Vector | None = None  # of a dose

    @property
    def lacking(self) -> ByValue:
        """The part of each row that weighting does not reach, from 0 to 1."""
        return (1 - self.relative / self.floor[:, None]).clip(0)


class DoseResponse(NamedTuple):
    """What the average slope of a dose is computed from."""

    slopes: Vector  # in each row
    partialled: Vector  # the outcome less its expectation given the covariates alone
    deviations: Annotated[np.ndarray, "replicates rows"]  # of that expectation


@dataclass(frozen=True, eq=False)
class Responses:
    """The regressions of one outcome on one completed table. Any average then costs a few sums."""

    study: Study
    assignment: Assignment
    balance: Balance
    settings: np.ndarray  # the treatment's columns at each value
    expected: ByValue  # held out
    bagged: ByValue  # the mean of all the folds' fits
    deviations: Annotated[np.ndarray, "values replicates rows"]  # of `bagged`, over folds and learners
    own_deviations: Annotated[np.ndarray, "replicates rows"]  # at each row's own treatment
    residuals: Vector  # at each row's own treatment
    shares: dict[str, float]  # of the learners
    dose: DoseResponse | None

    def mean(self, value: int, group: np.ndarray, like: int | None = None) -> Linearised:
        """The mean outcome of a group under one value, or of those in it who got the value `like`."""
        match, relative, floor, _ = self.assignment
        target = self.study.weights * group
        inverse = target * match[value] / np.maximum(relative[value], floor[value])
        lacking = self.assignment.lacking[value]
        if like == value:
            target = inverse = target * match[like]
            lacking = np.zeros_like(lacking)
        elif like is not None:
            target, inverse = target * match[like], inverse * relative[like]
        if not (target.any() and inverse.any()):
            return Linearised(np.nan, target * np.nan, np.zeros(1), target * np.nan)
        target = target / target.sum()
        representer = self.balance.corrected(
            inverse / inverse.sum(), np.append(1, self.settings[value]), target
        )

        predicted, correction = target @ self.expected[value], representer @ self.residuals
        influence = target * (self.expected[value] - predicted) + representer * (self.residuals - correction)
        extrapolation = self.deviations[value] @ (target * lacking)
        # Perfect balance would cancel any change of regression, but a small table has none.
        # What weighting does not reach is counted above.
        imbalance = self.deviations[value] @ (target * (1 - lacking)) - self.own_deviations @ representer
        return Linearised(predicted + correction, influence, np.append(extrapolation, imbalance), representer)

    def slope(self, group: np.ndarray) -> Linearised:
        """The change in the outcome for one unit more of a dose, averaged over a group."""
        assert self.dose is not None and self.assignment.residuals is not None
        dose, outcome = self.assignment.residuals, self.dose.partialled
        representer = self.study.weights * group * dose
        representer /= representer @ dose or np.nan
        first = representer @ outcome
        one_unit = np.array([0, 1 / self.study.treatment[self.study.seen].std()])
        representer = self.balance.corrected(representer, one_unit, np.zeros_like(dose))
        influence = representer * (outcome - first * dose)
        return Linearised(first + influence.sum(), influence, self.dose.deviations @ representer, representer)


def treatment_columns(study: Study, values: np.ndarray, is_dose: bool, setting: Vector) -> Matrix:
    """Treatments as the learners read them: a standardised dose, or an indicator of each later level."""
    if is_dose:
        doses = study.treatment[study.seen]
        return np.nan_to_num((setting - doses.mean()) / doses.std())[:, None]
    return (setting[:, None] == values[1:]).astype(float)


def assignment_of_levels(study: Study, covariates: Matrix, values: np.ndarray) -> Assignment:
    """A row counts for a level only if its outcome is seen, so the weights also make up for missing ones."""
    match = ((study.treatment == values[:, None]) & study.seen).astype(float)

    def chance(indicator: Vector) -> Vector:
        return stacking.probability(
            Rows(covariates[:, :0], covariates, indicator, study.weights), study.folds
        )

    if len(values) == 2 and match.any(axis=0).all():
        second = chance(match[1])
        chances = np.array([1 - second, second])
    else:
        chances = np.array([chance(indicator) for indicator in match])
    shares = match @ study.weights / study.weights.sum()
    return Assignment(match, chances / shares[:, None], _floor(study, shares))


def assignment_of_doses(study: Study, covariates: Matrix, values: np.ndarray) -> Assignment:
    """The dose is taken to be its expectation plus noise of one law, whose density is estimated."""
    seen, dose = study.seen, np.nan_to_num(study.treatment)
    expected, _ = stacking.expectation(
        Rows(covariates[:, :0], covariates, dose, study.weights), seen, study.folds
    )
    residuals = np.where(seen, dose - expected, 0)

    bandwidth = 0.9 * _spread(dose[seen]) * seen.sum() ** -0.2  # Silverman's rule
    match = np.exp(-0.5 * ((dose - values[:, None]) / bandwidth) ** 2) * seen
    match[match < 1e-4] = 0

    noise = residuals[seen]
    smoothing = max(0.9 * _spread(noise) * len(noise) ** -0.2, bandwidth / 2)
    edges = np.linspace(noise.min() - 4 * smoothing, noise.max() + 4 * smoothing, 2049)
    counts = np.histogram(noise, edges, weights=study.weights[seen])[0]
    density = gaussian_filter1d(counts, smoothing / (edges[1] - edges[0]), mode="constant")
    densities = np.interp(values[:, None] - expected, (edges[1:] + edges[:-1]) / 2, density, left=0, right=0)
    relative = densities / (np.average(densities, axis=1, weights=study.weights)[:, None] + 1e-300)
    return Assignment(match, relative, _floor(study, match.mean(axis=1)), residuals)


def _floor(study: Study, shares: np.ndarray) -> np.ndarray:
    """A chance is held above 5 / (√n log n) (Gruber et al., 2022), or a tenth of the level's share."""
    count = len(study.weights)
    return np.minimum(5 / (np.sqrt(count) * np.log(count)) / (shares + 1e-12), 0.1)


def _spread(values: Vector) -> float:
    """The standard deviation, or less where the quartiles say that tails inflate it."""
    low, high = np.quantile(values, [0.25, 0.75])
    return min(values.std(), (high - low) / 1.34) or values.std()


def responses(
    study: Study, covariates: Matrix, outcome: Vector, values: np.ndarray, assignment: Assignment
) -> Responses:
    """Regress an outcome, which is a number or an indicator, on the treatment and the covariates."""
    seen, folds, doses = study.seen, study.folds, assignment.residuals
    centre, scale = outcome[seen].mean(), outcome[seen].std() or 1.0
    standard = np.where(seen, (outcome - centre) / scale, 0)

    # Each row is predicted at its own treatment, at each value, and at a step to either side of a dose.
    settings = [study.treatment, *(np.full(len(seen), value) for value in values)]
    if doses is not None:
        observed, step = study.treatment[seen], max(doses[seen].std(), 0.1 * study.treatment[seen].std())
        settings += [
            (study.treatment + shift).clip(observed.min(), observed.max()) for shift in (-step, step)
        ]
    treatments = [treatment_columns(study, values, doses is not None, setting) for setting in settings]
    rows = Rows(treatments[0], covariates, standard, study.weights)
    library = stacking.BY_ARM if doses is None else stacking.POOLED
    predicted = stacking.cross_fit(library, rows, seen, folds, treatments)

    # An indicator's mean stays within its two values. Other outcomes may pass their range, but not by far.
    low, high = standard[seen].min(), standard[seen].max()
    margin = 0 if np.isin(standard[seen], [low, high]).all() else high - low
    predicted.clip(low - margin, high + margin, out=predicted)

    # The learners are blended in each arm apart, and for a dose in all rows at once.
    factual = stacking.held_out(predicted[0], folds)
    arms = assignment.match > 0 if doses is None else seen[None]
    shares = np.array([stacking.blend(factual[:, arm], standard[arm], study.weights[arm]) for arm in arms])
    residuals = (arms * (standard - shares @ factual)).sum(axis=0)

    shares = np.broadcast_to(shares, (len(settings) - 1, len(library)))
    by_fold = np.einsum("vl,vlfr->vfr", shares, predicted[1:])
    bagged = by_fold.mean(axis=1, keepdims=True)
    count = len(values)
    deviations = np.array([stacking.deviations(predicted[1 + at], shares[at]) for at in range(count)])
    own_deviations = np.sum(
        [arm * stacking.deviations(predicted[0], shares[at]) for at, arm in enumerate(arms)], axis=0
    )

    dose = None
    if doses is not None:
        slopes = scale * (bagged[-1, 0] - bagged[-2, 0]) / (settings[-1] - settings[-2])
        # With a first guess of the dose's part taken out, less is left for the covariates to predict.
        guess = slopes[seen].mean()
        rest = np.where(seen, outcome - guess * study.treatment, 0)
        explained, doubts = stacking.expectation(rows._replace(response=rest), seen, folds)
        dose = DoseResponse(slopes, np.where(seen, rest - explained + guess * doses, 0), doubts)

    return Responses(
        study=study,
        assignment=assignment,
        balance=balance_of(rows, seen, residuals),
        settings=treatment_columns(study, values, doses is not None, values),
        expected=centre + scale * stacking.held_out(by_fold[:count], folds),
        bagged=centre + scale * bagged[:count, 0],
        deviations=scale * deviations,
        own_deviations=scale * own_deviations,
        residuals=scale * residuals,
        shares=dict(zip(library, shares.mean(axis=0).tolist(), strict=True)),
        dose=dose,
    )
