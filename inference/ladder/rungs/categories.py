"""The rungs of a category: constant probabilities in regions, and a softmax on smooth terms."""

from functools import partial
from typing import Any

import numpy as np

from tscm.inference.ladder.family import FamilyData
from tscm.inference.ladder.kernels import cuts, grids, softmax
from tscm.inference.ladder.variables import Classes
from tscm.inference.protocols import Fit

RESIDUALS = 4  # the commonest classes, whose residuals a fit reports


class ClassRegions:
    """Regions with constant probabilities, under a Dirichlet prior or as one class a region with noise."""

    name = "class regions"

    def applies(self, family: FamilyData) -> bool:
        few_axes = len(family.predictors.regions.numbers) <= cuts.AXES
        return family.child.is_categorical and few_axes and not family.trails(self.name)

    def fit(self, family: FamilyData) -> Fit:
        classes = family.target.classes
        pools, within_pool = classes.pooled(grids.CLASSES)
        grid = grids.fit_class_grid(family.predictors.regions.axes(len(pools)), family.padded_weights, pools)
        residuals = _residuals(classes, grid.leaves[:, :RESIDUALS].T[:, grid.region])
        build = partial(self.build, family, grid)
        return Fit(
            family.unpadded(grid.rows + within_pool), float(grid.cost), build, family.unpadded(residuals)
        )

    def build(self, family: FamilyData, grid: grids.GridFit) -> Any:
        from tscm.inference.ladder.rungs import building  # imports NumPyro, which a search does without

        return building.class_regions(family, grid)


class SmoothSoftmax:
    """A multinomial logistic regression on lines, splines and products of the parents."""

    name = "softmax"

    def applies(self, family: FamilyData) -> bool:
        # Regions fit a root exactly, and also the child of one category.
        one_table = len(family.parents) <= 1 and not family.predictors.regions.numbers
        return family.child.is_categorical and not one_table and not family.trails(self.name)

    def fit(self, family: FamilyData) -> Fit:
        classes, predictors = family.target.classes, family.predictors
        narrow, wide = softmax.WIDTHS
        width = narrow if len(classes.counts) <= narrow else wide
        pools, within_pool = classes.pooled(width)
        observed = (pools == np.arange(width)[:, None]) * family.padded_weights
        fit = softmax.fit_softmax(predictors.features, observed, predictors.design.groups)
        residuals = _residuals(classes, fit.probabilities)
        build = partial(self.build, family, fit.logits)
        return Fit(
            family.unpadded(fit.rows + within_pool), float(fit.cost), build, family.unpadded(residuals)
        )

    def build(self, family: FamilyData, logits: np.ndarray) -> Any:
        from tscm.inference.ladder.rungs import building

        return building.softmax(family, logits)


def _residuals(classes: Classes, probabilities: np.ndarray) -> np.ndarray:
    """The indicator of each common class, less its probability. The last class follows from the others."""
    shown = np.clip(np.count_nonzero(classes.counts) - 1, 1, RESIDUALS)
    return (classes.codes == np.arange(shown)[:, None]) - probabilities[:shown]
