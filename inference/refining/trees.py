"""Trees that give each region of the parents its own table of outcomes, mixed with a mechanism's own law.

The trees are honest: a row is scored only by those whose splits it did not help to choose, and with its own
count left out. Each node's table is shrunk towards its parent's (Agarwal and others, 2022).
"""

from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.tree import DecisionTreeRegressor

from tscm.inference.ladder.family import FamilyData
from tscm.inference.ladder.variables import Category
from tscm.inference.refining.hidden import Rows
from tscm.inference.refining.settings import MARGINS, TREES
from tscm.model.parts.forest import Forest, Inputs

_SHRINKAGES = np.array([0.25, 2.0, 8.0, 32.0, 128.0, 512.0])  # rows' worth of the parent's table
_WEIGHTS = np.array([0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97, 0.995, 0.9995])  # of the trees in the mixture
_SPLIT_TARGETS = 12  # beyond this many outcomes, splits are chosen on random projections of them


class _Tree(NamedTuple):
    nodes: Any  # scikit-learn's `tree_`
    counts: Annotated[np.ndarray, "nodes outcomes"]


@dataclass(frozen=True, eq=False)
class TreeFit:
    """Trees, their weight in the mixture, and each row's held-out log-likelihood under that mixture."""

    trees: list[_Tree]
    inputs: Inputs
    shrinkage: float
    weight: float
    rows: Rows

    def forest(self, factor: float = 1.0, rest: np.ndarray | float = 0.0) -> Forest:
        """The mean of the trees' tables, times `factor`, plus `rest`."""
        tables = [(factor * _tables(tree, self.shrinkage) + rest).astype(np.float32) for tree in self.trees]
        return Forest.of([tree.nodes for tree in self.trees], tables, self.inputs, rounded=False)


def fit_trees(
    family: FamilyData,
    outcomes: Rows,
    count: int,
    base: Rows,
    scored: Rows | None = None,
    ordered: bool = False,
) -> TreeFit | None:
    """Trees for each row's outcome, if they beat the `base` log-likelihoods by enough.

    Args:
        family: The parents and the weights.
        outcomes: Each row's outcome, below `count`.
        count: The number of outcomes.
        base: Each row's held-out log-likelihood without trees.
        scored: The rows whose outcome is their value. The last outcome of the others is "as `base` says".
        ordered: Whether neighbouring outcomes are alike.
    """
    weights, rows = family.weights, len(outcomes)
    if not family.parents or count > TREES.outcomes + 1 or rows < 20 * TREES.leaf_rows:
        return None
    x, inputs = _features(family)
    rng = np.random.default_rng(0)
    targets = _split_targets(count, ordered, rng)[outcomes]
    counted = sparse.csr_array((weights, (np.arange(rows), outcomes)), (rows, count))
    margin = MARGINS.trees + MARGINS.tree_rate * weights.sum()

    trees, chances = [], np.zeros((len(_SHRINKAGES), rows))
    for pair in range(1, TREES.pairs + 1):
        halves = np.array_split(rng.permutation(rows), 2)
        for shaping, held_out in (halves, halves[::-1]):
            shaping = shaping[: TREES.rows // 2]
            learner = DecisionTreeRegressor(
                min_samples_leaf=TREES.leaf_rows,
                max_leaf_nodes=TREES.leaves,
                max_depth=TREES.depth,
                random_state=pair,
            ).fit(x[shaping], targets[shaping], weights[shaping])
            paths = learner.decision_path(x)
            trees.append(_Tree(learner.tree_, (paths.T @ counted).toarray()))
            chances[:, held_out] += _left_out(
                trees[-1], paths[held_out], outcomes[held_out], weights[held_out]
            )
        ratios = chances / pair * np.exp(-base.clip(-60))
        ratios = ratios if scored is None else np.where(scored, ratios, chances / pair)
        gains = np.array([np.log(1 - weight + weight * ratios) @ weights for weight in _WEIGHTS])
        if gains.max() < margin * (pair / TREES.pairs) ** 2:  # more trees seldom add that much
            return None
    weight, shrinkage = np.unravel_index(gains.argmax(), gains.shape)
    mixed = base + np.log(1 - _WEIGHTS[weight] + _WEIGHTS[weight] * ratios[shrinkage])
    return TreeFit(trees, inputs, _SHRINKAGES[shrinkage], _WEIGHTS[weight], mixed)


def _features(family: FamilyData) -> tuple[np.ndarray, Inputs]:
    """Each number, and an indicator of each common level, as a `Forest` reads them."""
    features, inputs = [], []
    for parent, values in zip(family.predictors.variables, family.x.T, strict=True):
        if isinstance(parent, Category):
            codes = parent.classes.source[
                : min(TREES.levels, 1 if len(parent.distinct) == 2 else TREES.levels)
            ]
            features += [values == code for code in codes]
            inputs.append((parent.column.name, tuple(parent.column.levels[code] for code in codes)))
        else:
            features.append(values)
            inputs.append((parent.column.name, None))  # type: ignore[arg-type]
    return np.column_stack(features).astype(np.float32), tuple(inputs)


def _split_targets(count: int, ordered: bool, rng: np.random.Generator) -> np.ndarray:
    """For each outcome, the numbers whose means a split should separate."""
    if ordered:  # its place, spread and skew
        polynomials = np.polynomial.legendre.legvander((2 * np.arange(count) + 1) / count - 1, 3)[:, 1:]
        return polynomials / polynomials.std(axis=0)
    return np.eye(count) if count <= _SPLIT_TARGETS else rng.choice([-1.0, 1.0], (count, _SPLIT_TARGETS))


def _left_out(
    tree: _Tree, paths: Any, outcomes: Rows, weights: Rows
) -> Annotated[np.ndarray, "shrinkages rows"]:
    """The chance of each row's outcome at its leaf, with the row taken out of every count on the way."""
    chances = np.full((len(_SHRINKAGES), len(outcomes)), 1 / tree.counts.shape[1])
    lengths, totals = np.diff(paths.indptr), tree.counts.sum(axis=1)
    for depth in range(lengths.max()):
        rows = np.flatnonzero(lengths > depth)
        nodes = paths.indices[paths.indptr[rows] + depth]
        prior = _SHRINKAGES[:, None] if depth else 1.0
        own = (tree.counts[nodes, outcomes[rows]] - weights[rows]).clip(0) + prior * chances[:, rows]
        chances[:, rows] = own / ((totals[nodes] - weights[rows]).clip(0) + prior)
    return chances


def _tables(tree: _Tree, shrinkage: float) -> Annotated[np.ndarray, "nodes outcomes"]:
    """The shares of the outcomes at each node. A node comes after its parent."""
    counts, totals = tree.counts, tree.counts.sum(axis=1)
    tables = np.empty_like(counts)
    tables[0] = (counts[0] + 1 / counts.shape[1]) / (totals[0] + 1)
    for parent, children in enumerate(zip(tree.nodes.children_left, tree.nodes.children_right, strict=True)):
        for child in children if children[0] >= 0 else ():
            tables[child] = (counts[child] + shrinkage * tables[parent]) / (totals[child] + shrinkage)
    return tables
