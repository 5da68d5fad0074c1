"""The default learner: it tries a ladder of mechanisms on a family, and the best rung gives the score.

A number gets the better of a smooth mean and regions with linear leaves, then a scale and a noise density.
A category gets the better of a softmax and regions with constant probabilities. A number with a long tail
is also tried on a warped scale, and one with spikes or few values is first a choice among them.
Every rung is scored by leaving each row out in turn.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tscm._util.padding import power_of_two
from tscm._util.parallel import side_by_side
from tscm.data.table import Family, Table
from tscm.inference.ladder.design import Design, design
from tscm.inference.ladder.kernels import cuts, grids, regression, softmax
from tscm.inference.ladder.kernels.whitening import Terms
from tscm.inference.ladder.regions import Regions
from tscm.inference.ladder.variables import Category, Classes, Number, variable
from tscm.inference.protocols import Fit

MIN_STEP, MAX_STEP = 1024, 8192
RESIDUALS = 4  # the commonest classes, whose residuals a fit reports


class Given(NamedTuple):
    """A family's parents, in the forms that the kernels take."""

    variables: list[Category | Number]
    design: Design
    terms: Terms
    regions: Regions
    axes: cuts.Axes


class Ladder:
    """The default `Learner`."""

    def __init__(self, table: Table) -> None:
        self.table, self.size = table, _padded(table.rows)
        columns = zip(table.columns, table.values, strict=True)
        self.variables = [variable(column, values, self.size) for column, values in columns]

    def fit(self, families: Sequence[Family]) -> list[Fit]:
        """Fit a batch of families, on every core."""
        numbers = [family for family in families if isinstance(self.variables[family[0]], Number)]
        categories = [family for family in families if isinstance(self.variables[family[0]], Category)]
        # Taking them in turn lets their kernels compile side by side.
        in_turn = list(filter(None, itertools.chain(*itertools.zip_longest(numbers, categories))))
        fits = dict(zip(in_turn, side_by_side(self._fit, in_turn), strict=True))
        return [fits[family] for family in families]

    def _fit(self, family: Family) -> Fit:
        child, parents = self.variables[family[0]], [self.variables[parent] for parent in family[1]]
        weight = np.zeros(self.size, np.float32)
        weight[: self.table.rows] = self.table.usable(family)
        plan, regions = design(parents, int(weight.sum())), Regions(parents)
        terms = Terms(plan.features(parents, self.size), plan.group, plan.linear)
        given = Given(parents, plan, terms, regions, regions.axes(self.size))

        if isinstance(child, Category):
            fit = _fit_classes(child.classes, given, weight)
            fit = replace(fit, mechanism=partial(_build, "categorical", child, fit.mechanism))
        else:
            fit = (_fit_atoms if len(child.atoms) else _fit_number)(child, given, weight)
            fit = replace(fit, mechanism=partial(_build, "keeping_sign", child, fit.mechanism))
        rows = slice(self.table.rows)
        return replace(fit, rows=fit.rows[rows], residuals=np.asarray(fit.residuals)[:, rows])


def _padded(rows: int) -> int:
    """One of a few lengths, so that few tables need a new compilation and little work goes on padding."""
    step = min(power_of_two(rows // 8, MIN_STEP), MAX_STEP)
    return -(-rows // step) * step


def _fit_atoms(child: Number, given: Given, weight: np.ndarray) -> Fit:
    other = child.classes.source[child.classes.codes] == len(child.atoms)
    few = len(child.atoms) == len(child.distinct)
    choice = _fit_classes(child.classes, given, weight)
    rest = _fit_number(child, given, weight if few else weight * other)
    build = partial(_build, "atoms", child, choice.mechanism, rest.mechanism)
    residuals = np.vstack([rest.residuals, choice.residuals])  # type: ignore[list-item]
    fit = Fit(choice.rows + other * rest.rows, choice.cost + (not few) * rest.cost, build, residuals)
    both_are_masses = few and child.column.is_integer
    return _best([fit, rest], weight) if both_are_masses else fit


def _fit_number(child: Number, given: Given, weight: np.ndarray) -> Fit:
    fits = [_fit_additive(child, given, weight)]
    if warped := child.warped:
        fit = _fit_additive(warped, given, weight)
        build = partial(_build, "warped", warped, fit.mechanism)
        fits.append(replace(fit, rows=fit.rows + warped.log_slope, mechanism=build))
    return _best(fits, weight)


def _fit_additive(child: Number, given: Given, weight: np.ndarray) -> Fit:
    numbers, grid = given.regions.numbers, None
    rival, rival_cost = weight, np.inf
    if given.variables and len(numbers) <= grids.SLOPES:
        x, tame = np.zeros((grids.SLOPES, len(weight)), np.float32), weight.copy()
        for axis, parent in enumerate(numbers):
            x[axis], tame[parent.wild] = parent.raw, 0
        grid = grids.fit_linear_grid(given.axes, tame, x, child.clipped)
        if given.regions.categories or (grid.cuts < cuts.NO_CUT).any():
            rival, rival_cost = grid.rows, float(grid.cost)
    y = np.stack([child.clipped, child.raw])
    fit = regression.fit_number(given.terms, weight, y, child.interval, child.blur, rival, rival_cost)
    residual = np.tanh(fit.residual / (2 * fit.noise.stretch))
    rows = fit.noise.rows.astype(float) - np.log(child.sd)
    build = partial(_build, "numeric", child, given.variables, given.design, given.regions, fit, grid)
    return Fit(rows, float(fit.cost), build, np.stack([residual, abs(residual)]))


def _fit_classes(classes: Classes, given: Given, weight: np.ndarray) -> Fit:
    """The fit of a choice among classes. Its `mechanism` builds the leaf of their probabilities."""
    shown = np.clip(np.count_nonzero(classes.counts) - 1, 1, RESIDUALS)
    seen = (classes.codes == np.arange(shown)[:, None]).astype(np.float32)
    fits = []
    if len(given.regions.numbers) <= cuts.AXES:
        codes, within = classes.pooled(grids.CLASSES)
        grid = grids.fit_class_grid(given.axes, weight, codes)
        build = partial(_build, "class_grid", classes, given.regions, grid)
        residuals = seen - grid.leaves[grid.region, :shown].T
        fits.append(Fit(grid.rows + within, float(grid.cost), build, residuals))
    if given.regions.numbers or len(given.variables) > 1:
        codes, within = classes.pooled(softmax.CLASSES)
        fit = softmax.fit_softmax(given.terms, weight, codes)
        build = partial(_build, "softmax", classes, given.variables, given.design, fit)
        fits.append(Fit(fit.rows + within, float(fit.cost), build, seen - fit.probabilities[:shown]))
    return _best(fits, weight)


def _best(fits: list[Fit], weight: np.ndarray) -> Fit:
    return max(fits, key=lambda fit: np.nan_to_num((fit.rows * weight).sum() - fit.cost, nan=-np.inf))


def _build(builder: str, *fitted: Any) -> Any:
    from tscm.inference.ladder import building  # imports NumPyro, which a search does without

    return getattr(building, builder)(*fitted)
