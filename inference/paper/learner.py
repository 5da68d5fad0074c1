"""The TRACER paper's learner and score.

A random forest gives a number's mean or a category's probabilities. Each row is predicted by the trees
that were grown without it, since a forest scored on its own rows rewards every extra parent.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.distance import pdist
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from tscm._util.parallel import side_by_side
from tscm.data.columns import Column
from tscm.data.counting import commonest
from tscm.data.table import Family, Table
from tscm.inference.protocols import Fit
from tscm.model.distributions.kde import KDE
from tscm.model.mechanisms.additive import Continuous, Discrete
from tscm.model.mechanisms.categorical import Categorical
from tscm.model.parts.forest import Forest, Inputs

TREES = 50
LEAF_ROWS = 5
CLASS_LEAF_ROWS = 30  # probabilities from fewer rows are overconfident, and so favour the reverse arrow
MAX_TREE_ROWS = 10_000
MAX_TREE_VALUES = 20_000  # leaves times classes
MAX_INDICATORS = 32  # levels of a parent that the trees can ask about
MAX_COUNTED = 1000  # integers that span more than this are too sparse to count
NARROW = 0.125  # a kernel of this width keeps its mass within one integer
STEPS = 32  # to a kernel width, on the grid where the density is computed


def paper_score(table: Table, family: Family, log_likelihood: float) -> float:
    """Definition 5.1, times the number of rows: each edge costs 1 / log(rows) nats a row."""
    return log_likelihood - len(family[1]) * table.rows / math.log(table.rows)


class PaperLearner:
    """Section 6: random forests, with noise that is counted or has a wide kernel."""

    def __init__(self, table: Table, seed: int = 0) -> None:
        self.table, self.seed = table, seed

    def fit(self, families: Sequence[Family]) -> list[Fit]:
        """Fit a batch of families, on every core."""
        return side_by_side(self._fit, families)

    def _fit(self, family: Family) -> Fit:
        child, usable = self.table.columns[family[0]], self.table.usable(family)
        values = self.table.values[family[0]]
        features, inputs = self._features(family[1], usable)
        if child.is_categorical:
            fit = self._fit_category(child, values[usable].astype(int), features, inputs)
        else:
            counted = child.is_integer and np.nanmax(values) - np.nanmin(values) <= MAX_COUNTED
            fit = self._fit_number(child, values[usable], features, inputs, counted)
        rows = np.zeros(self.table.rows)
        rows[usable] = fit.rows
        return Fit(rows, fit.cost, fit.mechanism)

    def _features(self, parents: tuple[int, ...], usable: np.ndarray) -> tuple[list[np.ndarray], Inputs]:
        """Each number as it is, and an indicator of each common level. Too few rows to split get none."""
        features, inputs = [], []
        for parent in parents if usable.sum() >= 2 * LEAF_ROWS else ():
            column, values = self.table.columns[parent], self.table.values[parent, usable]
            codes = commonest(values, MAX_INDICATORS).astype(int) if column.is_categorical else None
            features.append(values if codes is None else values[:, None] == codes)
            inputs.append((column.name, None if codes is None else tuple(column.levels[c] for c in codes)))
        return features, tuple(inputs)

    def _grow(
        self, kind: type, features: list[np.ndarray], target: np.ndarray, leaf: int, outputs: int
    ) -> Any:
        forest = kind(
            TREES,
            min_samples_leaf=leaf,
            max_samples=min(len(target), MAX_TREE_ROWS),
            max_leaf_nodes=max(MAX_TREE_VALUES // outputs, 8),
            oob_score=lambda *_: 0.0,  # only the predictions are wanted
            random_state=self.seed % 2**32,
        )
        return forest.fit(np.column_stack(features), target)

    def _fit_category(
        self, child: Column, codes: np.ndarray, features: list[np.ndarray], inputs: Inputs
    ) -> Fit:
        rows, levels = len(codes), len(child.levels)
        seen, classes, counts = np.unique(codes, return_inverse=True, return_counts=True)

        def smoothed(shares: np.ndarray) -> np.ndarray:
            return (shares * rows + 1) / (rows + levels)  # one more row of each level: none is impossible

        def of_all_levels(shares: Annotated[np.ndarray, "... seen"]) -> Annotated[np.ndarray, "... levels"]:
            full = np.zeros((*shares.shape[:-1], levels))
            full[..., seen] = shares
            return smoothed(full)

        if not features:
            overall = of_all_levels(counts / rows)
            return Fit(np.log(overall[codes]), 0.0, partial(Categorical, child.levels, overall))
        leaf = int(np.clip(math.sqrt(rows), LEAF_ROWS, CLASS_LEAF_ROWS))
        forest = self._grow(RandomForestClassifier, features, classes, leaf, levels)
        own = smoothed(forest.oob_decision_function_[np.arange(rows), classes])
        return Fit(np.log(own), 0.0, lambda: Categorical(child.levels, _leaf(forest, inputs, of_all_levels)))

    def _fit_number(
        self, child: Column, values: np.ndarray, features: list[np.ndarray], inputs: Inputs, counted: bool
    ) -> Fit:
        values = values if values.size else np.zeros(1)
        centre, unit = values.mean(), values.std() or 1.0  # scikit-learn does not split a tiny variance
        standard = (values - centre) / unit
        forest = self._grow(RandomForestRegressor, features, standard, LEAF_ROWS, 1) if features else None
        predicted = centre + unit * (forest.oob_prediction_ if forest else 0.0)
        whole = child.is_integer
        noise = values - (np.round(predicted) if whole else predicted)
        width, floor = NARROW if counted else kernel_width(noise), 1 / (len(noise) + 1)

        def mechanism() -> Continuous | Discrete:
            mean = np.round(centre) if whole else centre
            mean = _leaf(forest, inputs, lambda value: centre + unit * value[:, 0], whole) if forest else mean
            points, counts = np.unique(noise, return_counts=True)
            return (Discrete if whole else Continuous)(mean, KDE(points, width, counts, floor=floor))

        return Fit(np.log(_frequency(noise) if counted else _density(noise, width)), 0.0, mechanism)


def kernel_width(points: np.ndarray) -> float:
    """Twice the median distance between different points. A thousand quantiles stand for more points."""
    quantiles = np.sort(points)[np.linspace(0, len(points) - 1, min(len(points), 1000)).astype(int)]
    distances = pdist(quantiles[:, None], "cityblock")
    if not distances.any():
        return float(np.ptp(points)) or 1e-6
    return float(max(2 * np.median(distances[distances > 0]), np.ptp(points) / 2000))  # bounds the grid


def _frequency(points: np.ndarray) -> np.ndarray:
    _, index, counts = np.unique(points, return_inverse=True, return_counts=True)
    return counts[index] / len(points)


def _density(points: np.ndarray, width: float) -> np.ndarray:
    place = (points - points.min()) / width * STEPS
    counts = np.bincount(np.round(place).astype(int), minlength=int(place.max()) + 2)
    heights = gaussian_filter1d(counts / len(points), STEPS, mode="constant") * STEPS / width
    return np.interp(place, np.arange(len(heights)), heights)


def _leaf(
    forest: Any, inputs: Inputs, convert: Callable[[np.ndarray], np.ndarray], whole: bool = False
) -> Forest:
    trees = [estimator.tree_ for estimator in forest.estimators_]
    return Forest.of(trees, [convert(tree.value[:, 0]) for tree in trees], inputs, whole)
