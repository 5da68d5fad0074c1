"""Effects in any group of rows, pooled over imputations, with their intervals."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from tscm.inference.effects import covariates, responses
from tscm.inference.effects.regressions.learners import Vector
from tscm.inference.effects.responses import Linearised, Responses
from tscm.inference.effects.study import Study

CONFIDENCE = 0.95
LEAST_ROWS = 5  # at each side of a comparison


class Effect(NamedTuple):
    """An estimate with its 95% interval, its standard error, and the two-sided p-value of no effect."""

    estimate: float
    interval: tuple[float, float]
    standard_error: float
    p_value: float


UNKNOWN = Effect(np.nan, (np.nan, np.nan), np.nan, np.nan)


@dataclass(frozen=True, eq=False)
class Analysis:
    """The regressions of one outcome, one for each imputation.

    Attributes:
        values: The treatment's levels, or the doses of its curve.
        contrast: The positions in `values` of the baseline and of what is compared with it. None for a slope.
    """

    study: Study
    values: np.ndarray
    contrast: tuple[int, int] | None
    fits: list[Responses]

    def effect(self, group: np.ndarray, on_treated: bool = False) -> Effect:
        sides = (
            [self.study.seen] if self.contrast is None else self.fits[0].assignment.match[[*self.contrast]]
        )
        if min(np.count_nonzero(side * group) for side in sides) < LEAST_ROWS:
            return UNKNOWN
        return self._pooled(lambda fit: self._effect(fit, group, on_treated))

    def mean(self, value: int, group: np.ndarray) -> Effect:
        return self._pooled(lambda fit: fit.mean(value, group))

    def difference(self, value: int, baseline: int, group: np.ndarray) -> Effect:
        return self._pooled(lambda fit: fit.mean(value, group).minus(fit.mean(baseline, group)))

    def by_row(self) -> Vector:
        if self.contrast is None:
            return np.mean([fit.dose.slopes for fit in self.fits if fit.dose], axis=0)
        baseline, compared = self.contrast
        return np.mean([fit.bagged[compared] - fit.bagged[baseline] for fit in self.fits], axis=0)

    def overlapping(self) -> np.ndarray:
        """The rows in which both sides of the contrast have a fair chance."""
        if self.contrast is None:
            return np.ones(len(self.study.weights), bool)
        relative = np.mean([fit.assignment.relative for fit in self.fits], axis=0)
        return (relative >= self.fits[0].assignment.floor[:, None])[[*self.contrast]].all(axis=0)

    def robustness(self, group: np.ndarray, bias: float) -> float:
        """The least share of the unexplained treatment and outcome that a hidden cause needs for a bias.

        The bias is at most `scale * share / sqrt(1 - share)` (Cinelli and Hazlett, 2020; Chernozhukov et al.,
        2022, "Long story short"), which is solved for the share.
        """
        weights, used = self.study.weights, self.study.seen & group

        def scale(fit: Responses) -> float:
            noise = np.average(fit.residuals[used] ** 2, weights=weights[used])
            representer = self._effect(fit, group).representer
            return np.sqrt(noise * weights[group].sum() * (representer**2 / weights).sum())

        ratio = (bias / (np.mean([scale(fit) for fit in self.fits]) + 1e-30)) ** 2
        return float(2 / (1 + np.sqrt(1 + 4 / ratio))) if ratio > 0 else 0.0

    def _effect(self, fit: Responses, group: np.ndarray, on_treated: bool = False) -> Linearised:
        if self.contrast is None:
            return fit.slope(group)
        baseline, compared = self.contrast
        like = compared if on_treated else None
        return fit.mean(compared, group, like).minus(fit.mean(baseline, group, like))

    def _pooled(self, quantity: Callable[[Responses], Linearised]) -> Effect:
        """Rubin's rules, with Satterthwaite's degrees of freedom for the sum of the variances."""
        found = [quantity(fit) for fit in self.fits]
        estimates = np.array([one.estimate for one in found])
        if np.isnan(estimates).any():
            return UNKNOWN
        within, freedom = np.mean([self.study.variance(one.influence) for one in found], axis=0)
        modelling = np.mean([one.doubts @ one.doubts for one in found])
        count = len(found)
        between = (1 + 1 / count) * estimates.var(ddof=1) if count > 1 else 0.0

        estimate, variance = float(estimates.mean()), within + between + modelling
        if variance == 0:
            return Effect(estimate, (estimate, estimate), 0.0, float(estimate == 0))
        imputed = between / variance
        freedom = 1 / ((1 - imputed) ** 2 / freedom + imputed**2 / max(count - 1, 1))
        error = float(np.sqrt(variance))
        reach = error * float(stdtrit(freedom, (1 + CONFIDENCE) / 2))  # Student's t
        p_value = float(2 * stdtr(freedom, -abs(estimate) / error))
        return Effect(estimate, (estimate - reach, estimate + reach), error, p_value)


def analyses(
    study: Study,
    outcomes: list[Vector],
    values: np.ndarray,
    contrast: tuple[int, int] | None,
    is_dose: bool,
    seed: int,
) -> list[Analysis]:
    """An analysis of each outcome. They share their imputations and their model of the treatment."""
    treatment = responses.treatment_columns(study, values, is_dose, study.treatment)
    standard = np.column_stack([covariates.standardised(outcome) for outcome in outcomes])
    assign = responses.assignment_of_doses if is_dose else responses.assignment_of_levels
    fits: list[list[Responses]] = [[] for _ in outcomes]
    for matrix in covariates.completed(study, treatment, standard, seed):
        assignment = assign(study, matrix, values)
        for own, outcome in zip(fits, outcomes, strict=True):
            own.append(responses.responses(study, matrix, outcome, values, assignment))
    return [Analysis(study, values, contrast, own) for own in fits]
