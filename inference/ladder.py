"""The default learner: it tries a ladder of mechanisms on a family, and the best rung gives the score.

A number gets the better of a smooth mean and regions with linear leaves, then a scale and a noise density.
A category gets the better of a softmax and regions with constant probabilities. A number with spikes, or
with few values, is first a choice among them. Every rung is scored by leaving each row out in turn.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from tscm.inference import grids, regression
from tscm.inference.design import Design, design
from tscm.inference.protocols import Fit
from tscm.inference.regions import Regions
from tscm.inference.table import Family, Table
from tscm.inference.variables import Category, Classes, Number, variable

MIN_SIZE = 1024  # rows are padded to a power of two, so that few tables need a new compilation


@dataclass(frozen=True)
class Parents:
    """A family's parents in the forms that the kernels take."""

    variables: list[Category | Number]
    design: Design
    terms: regression.Terms
    regions: Regions
    axes: grids.Axes


class Ladder:
    """The default `Learner`. With `gaussian`, a number's noise is Gaussian and of one scale."""

    def __init__(self, table: Table, seed: int = 0, *, gaussian: bool = False) -> None:
        self.table, self.gaussian = table, gaussian
        self.size = max(MIN_SIZE, 1 << (table.rows - 1).bit_length())
        self.variables = [
            variable(column, values, self.size)
            for column, values in zip(table.columns, table.values, strict=True)
        ]

    def fit(self, families: Sequence[Family]) -> list[Fit]:
        """Fit a batch of families, on every core."""
        return list(_workers().map(self._fit, families))

    def _fit(self, family: Family) -> Fit:
        child, variables = self.variables[family[0]], [self.variables[parent] for parent in family[1]]
        weight = np.zeros(self.size, np.float32)
        weight[: self.table.rows] = self.table.usable(family)
        terms, regions = design(variables, int(weight.sum())), Regions(variables)
        features = regression.Terms(terms.features(variables, self.size), terms.group, terms.linear)
        parents = Parents(variables, terms, features, regions, regions.axes(self.size))

        if isinstance(child, Category):
            fit = _fit_classes(child.classes, parents, weight)
            fit = replace(fit, mechanism=partial(_build, "categorical", child, fit.mechanism))
        elif self.gaussian or not len(child.atoms):
            fit = self._fit_number(child, parents, weight)
        else:
            fit = self._fit_atoms(child, parents, weight)
        return Fit(fit.rows[: self.table.rows], fit.cost, fit.mechanism, fit.residuals[:, : self.table.rows])

    def _fit_number(self, child: Number, parents: Parents, weight: np.ndarray) -> Fit:
        plain = self._fit_additive(child, parents, weight)
        if self.gaussian or not child.warp:
            return plain
        fit = self._fit_additive(child.warped, parents, weight)
        build = partial(_build, "warped", child, fit.mechanism)
        return _best([plain, replace(fit, rows=fit.rows + child.warped.log_slope, mechanism=build)], weight)

    def _fit_additive(self, child: Number, parents: Parents, weight: np.ndarray) -> Fit:
        numbers, grid = parents.regions.numbers, None
        rival, rival_cost = weight, np.inf
        if parents.variables and len(numbers) <= grids.SLOPES:
            x, tame = np.zeros((grids.SLOPES, self.size), np.float32), weight.copy()
            for axis, parent in enumerate(numbers):
                x[axis], tame[parent.wild] = parent.raw, 0
            grid = grids.fit_linear_grid(parents.axes, tame, x, child.clipped)
            if parents.regions.categories or (grid.cuts < grids.NO_CUT).any():
                rival, rival_cost = grid.rows, float(grid.cost)
        y = np.stack([child.clipped, child.raw])
        fit = regression.fit_number(parents.terms, weight, y, child.interval, child.blur, rival, rival_cost)
        rows = fit.noise.rows
        if self.gaussian:
            variance = np.average(fit.residual**2, weights=weight + 1e-12) + 1e-10
            rows = -0.5 * (fit.residual**2 / variance + np.log(2 * np.pi * variance))
        build = partial(
            _build, "numeric", child, parents.variables, parents.design, parents.regions, fit, grid
        )
        residual = np.tanh(fit.residual / (2 * fit.noise.stretch))
        return Fit(
            rows.astype(float) - np.log(child.sd), float(fit.cost), build, np.stack([residual, abs(residual)])
        )

    def _fit_atoms(self, child: Number, parents: Parents, weight: np.ndarray) -> Fit:
        choice = _fit_classes(child.classes, parents, weight)
        other = child.classes.source[child.classes.codes] == len(child.atoms)
        few = len(child.atoms) == len(child.distinct)
        rest = self._fit_number(child, parents, weight if few else weight * other)
        build = partial(_build, "atoms", child, choice.mechanism, rest.mechanism)
        residuals = np.vstack([rest.residuals, choice.residuals])
        fit = Fit(choice.rows + other * rest.rows, choice.cost + (not few) * rest.cost, build, residuals)
        both_are_masses = few and child.column.kind == "discrete"
        return _best([fit, rest], weight) if both_are_masses else fit


def _fit_classes(classes: Classes, parents: Parents, weight: np.ndarray) -> Fit:
    """The fit of a choice among classes. Its `mechanism` builds the leaf of their probabilities."""
    fits, shown = [], np.clip(np.count_nonzero(classes.counts) - 1, 1, regression.SHOWN)
    seen = (classes.codes == np.arange(shown)[:, None]).astype(np.float32)
    if len(parents.regions.numbers) <= grids.AXES:
        codes, within = classes.pooled(grids.CLASSES)
        grid = grids.fit_class_grid(parents.axes, weight, codes)
        build = partial(_build, "class_grid", classes, parents.regions, grid)
        fits.append(
            Fit(grid.rows + within, float(grid.cost), build, seen - grid.leaves[grid.region, :shown].T)
        )
    if parents.regions.numbers or len(parents.variables) > 1:
        codes, within = classes.pooled(regression.CLASSES)
        softmax = regression.fit_softmax(parents.terms, weight, codes)
        build = partial(_build, "softmax", classes, parents.variables, parents.design, softmax)
        fits.append(Fit(softmax.rows + within, float(softmax.cost), build, seen - softmax.expected[:shown]))
    return _best(fits, weight)


def _best(fits: list[Fit], weight: np.ndarray) -> Fit:
    return max(fits, key=lambda fit: (fit.rows * weight).sum() - fit.cost)


def _build(builder: str, *fitted: Any) -> Any:
    from tscm.inference import building  # imports NumPyro, which a search does without

    return getattr(building, builder)(*fitted)


@cache
def _workers() -> ThreadPoolExecutor:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return ThreadPoolExecutor(cores, "tscm")
