"""Trees that give each region of the parents its own table of outcomes, mixed with a mechanism's own law.

The trees are honest: a row is scored only by those whose splits it did not help to choose, and with its own
count left out. Each node's table is shrunk towards its parent's (Agarwal and others, 2022).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from tscm.inference.ladder.family import FamilyData
from tscm.inference.ladder.variables import Category
from tscm.inference.refining.growing import Features, Tree, grown
from tscm.inference.refining.hidden import Rows
from tscm.inference.refining.settings import MARGINS, TREES
from tscm.model.parts.forest import Forest, Inputs

_SHRINKAGES = np.array([0.05, 0.4, 2.0, 8.0, 32.0, 128.0, 512.0])  # rows' worth of the parent's table
_DEPTHS = np.array([3, 7, TREES.depth])  # at which the trees may be cut
_WEIGHTS = (0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97, 0.995, 0.9995)  # of the trees in the mixture
# Of the margin, that so many trees must have gained. Further ones seldom make up the rest.
_NEEDED_SHARES = {1: 0.05, 2: 0.25, 2 * TREES.pairs: 1.0}
_SPLIT_TARGETS = 5  # beyond this many outcomes, splits are chosen on random projections of them


class _Counted(NamedTuple):
    """A tree, with the weight of each outcome among the rows that pass each node."""

    tree: Tree
    counts: Annotated[np.ndarray, "nodes outcomes"]

    def cut_at(self, depth: int) -> "_Counted":
        tree = self.tree.cut_at(depth)
        return _Counted(tree, self.counts[: len(tree.children)])


@dataclass(frozen=True, eq=False)
class TreeFit:
    """Trees, their weight in the mixture, and each row's held-out log-likelihood under that mixture."""

    trees: list[_Counted]
    inputs: Inputs
    shrinkage: float
    weight: float
    rows: Rows

    def forest(self, factor: float = 1.0, rest: np.ndarray | float = 0.0) -> Forest:
        """The mean of the trees' tables, times `factor`, plus `rest`."""
        size = max(len(counts) for _, counts in self.trees)

        def stacked(arrays: Sequence[np.ndarray]) -> np.ndarray:
            return np.array([np.resize(array, (size, *array.shape[1:])) for array in arrays], np.float32)

        def final_tables(tree: Tree, counts: np.ndarray) -> np.ndarray:
            """No row ends at another node. Those get the root's table, which takes little room in a file."""
            tables = factor * _tables(tree, counts, self.shrinkage) + rest
            nodes = np.arange(size)
            is_final = np.resize(tree.children[:, 0], size) == nodes
            return tables[nodes * is_final]

        features, thresholds, children, depths = zip(*(tree for tree, _ in self.trees), strict=True)
        tables = [final_tables(*counted) for counted in self.trees]
        return Forest(
            self.inputs,
            max(depths),
            stacked(features),
            stacked(thresholds),
            stacked(children),
            stacked(tables),
        )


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
        ordered: Whether neighbouring outcomes are alike, so that a row also counts for those beside its own.
    """
    weights, rows = family.weights, len(outcomes)
    if not family.parents or count > TREES.outcomes + 1 or rows < TREES.least_rows:
        return None
    x, inputs = _features(family)
    rng = np.random.default_rng(0)
    leaves = min(TREES.leaves, TREES.cells // count)
    # A likelihood takes a step for each level of a tree, and reads each entry of a table.
    work = _DEPTHS + count / TREES.outcomes_a_level
    margins = MARGINS.trees + MARGINS.tree_rate * weights.sum() * work

    kernel = _kernel(count) if ordered else np.eye(count)
    trees: list[_Counted] = []
    totals, votes = np.zeros((len(_DEPTHS), len(_SHRINKAGES), rows)), np.zeros(rows)
    against = np.exp(-base.clip(-60)) if scored is None else np.where(scored, np.exp(-base.clip(-60)), 1)
    for shaping, held_out in _halves(rows, rng):
        targets = _split_targets(count, ordered, rng)[outcomes[shaping]]
        tree = grown(x[shaping], targets, weights[shaping], leaves, rng)
        counts, chances = _counted(tree, x, outcomes, kernel, weights, held_out)
        trees.append(_Counted(tree, counts))
        totals[..., held_out] += chances
        votes[held_out] += 1
        if len(trees) not in _NEEDED_SHARES:
            continue
        judged = votes > 0
        ratios = (totals * against / votes.clip(1)).astype(np.float32).compress(judged, axis=-1)
        gains = np.array([np.log(1 - weight + weight * ratios) @ weights[judged] for weight in _WEIGHTS])
        surplus = gains - _NEEDED_SHARES[len(trees)] * margins[:, None]
        if surplus.max() < 0:
            return None

    weight, depth, shrinkage = np.unravel_index(surplus.argmax(), surplus.shape)
    mixed = base + np.log(1 - _WEIGHTS[weight] + _WEIGHTS[weight] * ratios[depth, shrinkage].astype(float))
    trees = [counted.cut_at(_DEPTHS[depth]) for counted in trees]
    return TreeFit(trees, inputs, _SHRINKAGES[shrinkage], _WEIGHTS[weight], mixed)


def _kernel(count: int) -> Annotated[np.ndarray, "outcomes outcomes"]:
    """The share of a row that each of some ordered outcomes gets. It is mirrored at both ends."""
    places = np.arange(count)
    images = np.array([places, -1 - places, 2 * count - 1 - places])
    heights = np.exp(-0.5 * ((images[..., None] - places) / TREES.bandwidth) ** 2).sum(axis=0)
    return heights / heights.sum(axis=1, keepdims=True)


def _halves(rows: int, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each tree, the rows that shape it and those that are held out of it."""
    for _ in range(TREES.pairs):
        first, second = np.array_split(rng.permutation(rows), 2)
        yield first[: TREES.rows // 2], second
        yield second[: TREES.rows // 2], first


def _features(family: FamilyData) -> tuple[Features, Inputs]:
    """Each number, and an indicator of each common level, as a `Forest` reads them."""
    features, inputs = [], []
    for parent, values in zip(family.predictors.variables, family.x.T, strict=True):
        if isinstance(parent, Category):
            codes = parent.classes.source[: 1 if len(parent.distinct) == 2 else TREES.levels]
            features += [values == code for code in codes]
            inputs.append((parent.column.name, tuple(parent.column.levels[code] for code in codes)))
        else:
            features.append(values)
            inputs.append((parent.column.name, None))  # type: ignore[arg-type]
    return np.column_stack(features).astype(np.float32, order="C"), tuple(inputs)


def _split_targets(count: int, ordered: bool, rng: np.random.Generator) -> np.ndarray:
    """For each outcome, the numbers whose means a split should separate."""
    if ordered:  # its place, spread and skew
        polynomials = np.polynomial.legendre.legvander((2 * np.arange(count) + 1) / count - 1, 3)[:, 1:]
        return polynomials / polynomials.std(axis=0)
    return np.eye(count) if count <= _SPLIT_TARGETS else rng.normal(size=(count, _SPLIT_TARGETS))


def _counted(
    tree: Tree, x: Features, outcomes: Rows, kernel: np.ndarray, weights: Rows, held_out: np.ndarray
) -> tuple[Annotated[np.ndarray, "nodes outcomes"], Annotated[np.ndarray, "depths shrinkages rows"]]:
    """A tree's counts, and the chance of each held-out row's outcome with that row taken out of them all."""
    paths, count = [np.zeros(len(x), int)], len(kernel)
    for _ in range(tree.depth):
        paths.append(tree.below(paths[-1], x))
    nodes = np.array(paths)
    arrives = np.diff(nodes, axis=0, prepend=-1) > 0  # a row that has reached its leaf stays there
    cells = nodes * count + outcomes
    counts = np.bincount(cells.ravel(), (arrives * weights).ravel(), len(tree.children) * count)
    counts = counts.reshape(-1, count)
    spread, totals = counts @ kernel, counts.sum(axis=1)

    cells, own, arrives = cells[:, held_out], weights[held_out], arrives[:, held_out]
    others = (totals[nodes[:, held_out]] - own).clip(0) * arrives
    nearby = spread.take(cells) - own * kernel.diagonal()[outcomes[held_out]]
    alike = _smoothed(counts.take(cells) - own, nearby, others).clip(0) * arrives
    chances = [np.tile((alike[0] + 1 / count) / (others[0] + 1), (len(_SHRINKAGES), 1))]
    for same, total in zip(alike[1:], others[1:], strict=True):
        chances.append((same + _SHRINKAGES[:, None] * chances[-1]) / (total + _SHRINKAGES[:, None]))
    at_depths = np.array([chances[min(depth, tree.depth)] for depth in _DEPTHS])
    return _smoothed(counts, spread, totals[:, None]), at_depths


def _smoothed(counts: np.ndarray, spread: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Between a node's own counts and those that the kernel has spread. Many rows can show a sharp edge."""
    return spread + (counts - spread) * rows / (rows + TREES.sharp_rows)


def _tables(tree: Tree, counts: np.ndarray, shrinkage: float) -> Annotated[np.ndarray, "nodes outcomes"]:
    """The shares of the outcomes at each node."""
    totals = counts.sum(axis=1, keepdims=True)
    tables = (counts + 1 / counts.shape[1]) / (totals + 1)
    level = np.zeros(1, int)
    for _ in range(tree.depth):
        parents = level[tree.children[level, 0] != level]
        level = tree.children[parents].ravel()
        prior = tables[parents].repeat(2, axis=0)
        tables[level] = (counts[level] + shrinkage * prior) / (totals[level] + shrinkage)
    return tables
