"""One randomised regression tree (Geurts, Ernst and Wehenkel, 2006), grown a level at a time.

Importing scikit-learn's would take longer than most final fits do.
"""

from typing import Annotated, NamedTuple

import numpy as np

from tscm.inference.refining.settings import TREES

Features = Annotated[np.ndarray, "rows features"]


class Tree(NamedTuple):
    """A row goes to a node's second child if its feature is over the threshold. A leaf is its own child."""

    features: Annotated[np.ndarray, "nodes"]
    thresholds: Annotated[np.ndarray, "nodes"]
    children: Annotated[np.ndarray, "nodes 2"]
    depth: int

    def below(self, nodes: np.ndarray, x: Features) -> Annotated[np.ndarray, "rows"]:
        """The node that each row moves to from its present one."""
        goes_right = _cells(x, self.features[nodes]) > self.thresholds[nodes]
        return self.children.take(2 * nodes + goes_right)

    def cut_at(self, depth: int) -> "Tree":
        """The tree without its nodes below `depth`. Nodes are numbered level by level."""
        size = 1
        for _ in range(depth):
            size = self.children[:size].max() + 1
        children = np.where(self.children[:size] < size, self.children[:size], np.arange(size)[:, None])
        return Tree(self.features[:size], self.thresholds[:size], children, min(depth, self.depth))


def grown(
    x: Features,
    targets: Annotated[np.ndarray, "rows targets"],
    weights: Annotated[np.ndarray, "rows"],
    leaves: int,
    rng: np.random.Generator,
) -> Tree:
    """A tree with at most `leaves` leaves, whose splits separate the means of the targets."""
    size = 2 * leaves - 1
    tree = Tree(np.zeros(size, int), np.zeros(size, x.dtype), np.arange(size).repeat(2).reshape(-1, 2), 0)
    summands = np.vstack([np.ones(len(x)), weights, weights * targets.T]).astype(np.float32)
    nodes, used = np.zeros(len(x), int), 1  # the rows are kept in the order of their nodes

    while tree.depth < TREES.depth:
        sizes = np.bincount(nodes - nodes[0])
        starts = sizes.cumsum() - sizes
        features, thresholds = _random_splits(x, starts, sizes, rng)
        goes_right = _cells(x, features.repeat(sizes, 1)) > thresholds.repeat(sizes, 1)
        gains = _gains(summands, goes_right, starts)

        best, best_gain = gains.argmax(axis=0), gains.max(axis=0)
        count = min(int(np.count_nonzero(best_gain)), (size - used) // 2)
        if not count:
            break
        chosen = np.argsort(-best_gain, kind="stable")[:count]
        parents = nodes[starts[chosen]]
        tree.features[parents] = features[best[chosen], chosen]
        tree.thresholds[parents] = thresholds[best[chosen], chosen]
        tree.children[parents] = used + np.arange(2 * count).reshape(-1, 2)
        tree = tree._replace(depth=tree.depth + 1)

        nodes = tree.below(nodes, x)
        moved = np.argsort(nodes, kind="stable")[np.count_nonzero(nodes < used) :]
        nodes, x, summands = nodes[moved], x.take(moved, axis=0), summands.take(moved, axis=1)
        used += 2 * count
    return Tree(tree.features[:used], tree.thresholds[:used], tree.children[:used], tree.depth)


def _cells(x: Features, features: Annotated[np.ndarray, "... rows"]) -> np.ndarray:
    """Each row's value of its own feature. This is several times as fast as two arrays of indices."""
    return x.take(np.arange(0, x.size, x.shape[1]) + features)


def _random_splits(
    x: Features, starts: np.ndarray, sizes: np.ndarray, rng: np.random.Generator
) -> tuple[Annotated[np.ndarray, "splits nodes"], Annotated[np.ndarray, "splits nodes"]]:
    """Features and thresholds. Each split lies halfway between two of a node's rows, where those differ."""
    pairs = starts + (sizes * rng.random((2, TREES.splits, len(starts)))).astype(int)
    differs = np.not_equal(*x.take(pairs, axis=0))
    features = (differs * rng.random(differs.shape, np.float32)).argmax(axis=-1)
    return features, x[pairs, features].mean(axis=0)


def _gains(
    summands: Annotated[np.ndarray, "sums rows"], goes_right: np.ndarray, starts: np.ndarray
) -> Annotated[np.ndarray, "splits nodes"]:
    """Each split's sum of squares between its two sides, or 0 if a side has no rows."""
    right = np.add.reduceat(summands[:, None] * goes_right, starts, axis=-1)
    left = np.add.reduceat(summands[:, None], starts, axis=-1) - right
    left_weight, right_weight = left[1].clip(1e-6), right[1].clip(1e-6)
    distance = np.square(left[2:] / left_weight - right[2:] / right_weight).sum(axis=0)
    is_allowed = (np.minimum(left[0], right[0]) > 0) & (distance > 1e-6)
    return is_allowed * distance * left_weight * right_weight / (left_weight + right_weight)
