"""Rough scores from additive fits that second moments give in closed form."""

from functools import cached_property
from itertools import compress
from typing import Annotated

import numpy as np

from tscm.data.table import Family
from tscm.inference.protocols import Score
from tscm.inference.scoring.moments import Moments
from tscm.inference.scoring.scores import ScoreCache
from tscm.inference.settings import COSTS

CELLS = 512  # the most that a table of the parents' bins may have


class RoughScores(ScoreCache):
    """A number is its parents' curves plus Gaussian noise, and a category is a linear discriminant.

    A table of the parents' bins corrects the first and competes with the second.
    """

    def __init__(self, moments: Moments, score: Score) -> None:
        super().__init__(moments.table, score)
        self.moments = moments
        self.weights = (moments.observed * ~self.table.intervened).astype(np.float32)
        self.tested = self.table.intervened.sum(axis=1) > 0
        self.spans = [list(range(a, a + n)) for a, n in zip(moments.starts, moments.sizes, strict=True)]

    def likelihoods(self, families: list[Family]) -> list[float]:
        found = np.empty(len(families))
        numeric = np.array([self.table.columns[child].is_numeric for child, _ in families])
        for chosen, score in [(numeric, self._numbers), (~numeric, self._categories)]:
            if chosen.any():
                found[chosen] = score(list(compress(families, chosen)))
        return found.tolist()

    def _regress(self, families: list[Family], outputs: list[list[int]]) -> tuple[np.ndarray, ...]:
        """The fitted outputs `[families, outputs, rows]`, their covariance, and the number of terms."""
        spans = [[term for parent in parents for term in self.spans[parent]] for _, parents in families]
        given = _padded(spans)
        own = _padded(outputs)
        terms = np.hstack([given, own])
        products = self.moments.consistent_correlations[given[:, :, None], terms[:, None, :]].astype(float)
        for index, (child, _) in enumerate(families):
            if self.tested[child]:  # the rows that an experiment set say nothing of its parents
                cells = self.moments.terms[terms[index]][:, self.weights[child] > 0]
                products[index] = cells[: given.shape[1]] @ cells.T / max(cells.shape[1], 1)
        products *= (given >= 0)[:, :, None] & (terms >= 0)[:, None, :]  # padding
        gram, links = np.split(products, [given.shape[1]], axis=2)
        slopes = np.linalg.solve(gram + 1e-4 * np.eye(given.shape[1]), links)
        used, place = np.unique(given, return_inverse=True)
        dense = np.zeros((len(families), own.shape[1], len(used)), np.float32)
        dense[np.arange(len(families))[:, None], :, place] = slopes
        fitted = dense.reshape(-1, len(used)) @ self.moments.terms[used]
        return fitted.reshape(*own.shape, -1), links.swapaxes(1, 2) @ slopes, (given >= 0).sum(axis=1)

    def _numbers(self, families: list[Family]) -> np.ndarray:
        children = [child for child, _ in families]
        fitted, _, terms = self._regress(families, [self.spans[child][:1] for child in children])
        weights = self.weights[children]
        rows = weights.sum(axis=1).clip(1)
        residuals = (self.moments.terms[self.moments.starts[children]] - fitted[:, 0]) * weights
        squares = np.einsum("fr,fr->f", residuals, residuals) + 1e-3
        cells, width = self._cells(families)
        counts, sums = (
            np.bincount(cells.ravel(), x.ravel(), width * len(families)).reshape(-1, width)
            for x in (weights, residuals)
        )
        left = squares - (sums**2 / counts.clip(1)).sum(axis=1)
        used = np.count_nonzero(counts, axis=1)
        cost = COSTS.rough_cell * used * rows / (rows - used).clip(1)
        table = -rows / 2 * np.log(left.clip(1e-3) / squares) - cost
        return -rows / 2 * np.log(squares / rows) + table.clip(0) - COSTS.rough_term * terms

    def _cells(self, families: list[Family]) -> tuple[Annotated[np.ndarray, "families rows"], int]:
        """Each row's combination of its parents' bins, numbered apart for each family, and a bound."""
        parents = _padded([list(own) for _, own in families])
        sides = np.where(parents >= 0, self.moments.sides[parents], 1)
        spans = sides.cumprod(axis=1, dtype=float)
        strides = np.where((spans[:, -1:] <= CELLS) & (parents >= 0), spans // sides, 0).astype(np.int32)
        width = int(spans[spans <= CELLS].max(initial=1))
        cells = np.einsum("fp,fpr->fr", strides, self.moments.bins[parents])
        return cells + width * np.arange(len(families))[:, None], width

    def _categories(self, families: list[Family]) -> np.ndarray:
        children = [child for child, _ in families]
        outputs = [self.spans[child] for child in children]
        fitted, explained, terms = self._regress(families, outputs)
        depth = fitted.shape[1]
        points, log_shares, codes = (part[children] for part in (*self.classes, self.moments.bins))
        points, log_shares = points[:, : depth + 1, :depth], log_shares[:, : depth + 1]
        discriminants = points @ np.linalg.inv(1.02 * np.eye(depth) - explained)
        offsets = log_shares - 0.5 * (discriminants @ explained * points).sum(axis=2)
        logits = discriminants.astype(np.float32) @ fitted + offsets[..., None].astype(np.float32)
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        own = np.take_along_axis(odds, codes[:, None], axis=1)[:, 0] / odds.sum(axis=1)
        likelihood = np.einsum("fr,fr->f", np.log(own + 1e-3), self.weights[children])
        cells, width = self._cells(families)
        shape, places = (len(families), width, depth + 1), (cells * (depth + 1) + codes).ravel()
        counts = np.bincount(places, self.weights[children].ravel(), np.prod(shape)).reshape(shape)
        totals, free = counts.sum(axis=2, keepdims=True), self.moments.sizes[children]
        prior = 2 * np.exp(log_shares[:, None])
        table = (counts * np.log((counts - 1).clip(0) + prior) - counts * np.log(totals + 1)).sum(axis=(1, 2))
        return np.maximum(likelihood - COSTS.rough_term * terms * free - free, table)

    @cached_property
    def classes(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each class of a category lies among its terms, and the log of its share."""
        count, depth = len(self.spans), self.moments.sizes.max()
        points, log_shares = np.zeros((count, depth + 1, depth)), np.full((count, depth + 1), -50.0)
        for index, column in enumerate(self.table.columns):
            if column.is_categorical:
                members = self.moments.bins[index] == np.arange(depth + 1)[:, None]
                members, terms = members * self.moments.observed[index], self.moments.terms[self.spans[index]]
                sizes = members.sum(axis=1) + 1e-9
                points[index, :, : len(terms)] = members @ terms.T / sizes[:, None]
                log_shares[index] = np.log(sizes / sizes.sum())
        return points, log_shares


def _padded(lists: list[list[int]]) -> np.ndarray:
    width = max(1, *map(len, lists))
    return np.array([items + [-1] * (width - len(items)) for items in lists])
