"""What the second moments of a few curves in each column can tell, in milliseconds."""

from collections.abc import Iterable
from functools import cached_property
from typing import Annotated

import numpy as np

from tscm.inference.protocols import Score
from tscm.inference.scores import Scores
from tscm.inference.table import Family, Table
from tscm.inference.variables import Category, variable

CURVES = 4  # a number's line and first cosines
INDICATORS = 6


class Moments:
    """Each column as a few orthonormal terms, which are zero where its cell is missing."""

    def __init__(self, table: Table) -> None:
        self.table, self.observed = table, (~np.isnan(table.values)).astype(np.float32)
        blocks, self.linear = [], []
        for column, values in zip(table.columns, table.values, strict=True):
            own = variable(column, values, table.rows)
            terms = own.rough_basis(INDICATORS if isinstance(own, Category) else CURVES)
            terms = (terms - terms.mean(axis=1, where=own.seen, keepdims=True)) * own.seen
            gram = terms @ terms.T / max(own.seen.sum(), 1) + 1e-6 * np.eye(len(terms))
            blocks.append(np.linalg.inv(np.linalg.cholesky(gram)) @ terms)
            self.linear.append(len(terms) if isinstance(own, Category) else 1)
        self.sizes = np.array([len(block) for block in blocks])
        self.starts = self.sizes.cumsum() - self.sizes
        self.terms = np.concatenate(blocks, dtype=np.float32)

    @cached_property
    def shared(self) -> Annotated[np.ndarray, "columns columns"]:
        """The number of rows that hold both columns."""
        return (self.observed @ self.observed.T).clip(1)

    @cached_property
    def correlations(self) -> Annotated[np.ndarray, "terms terms"]:
        return self.terms @ self.terms.T / self.shared.repeat(self.sizes, 0).repeat(self.sizes, 1)

    @cached_property
    def dependence(self) -> Annotated[np.ndarray, "columns columns"]:
        """Each pair's chi-squared statistic, as a standard normal one (Wilson and Hilferty's cube root)."""
        squares = np.add.reduceat(np.add.reduceat(self.correlations**2, self.starts, 0), self.starts, 1)
        freedom = np.outer(self.sizes, self.sizes)
        z = (np.cbrt(self.shared * squares / freedom) - 1 + 2 / (9 * freedom)) * np.sqrt(4.5 * freedom)
        return np.where(np.eye(len(z), dtype=bool), -np.inf, z)

    def joint_effects(self, limit: float) -> list[tuple[int, int, int]]:
        """Triples whose signs multiply to a mean beyond `limit` standard errors, as those of an XOR do."""
        first = self.terms[self.starts]
        signs = (first > np.median(first, axis=1, keepdims=True)).astype(np.float32)
        signs = np.where(signs.any(axis=1, keepdims=True), signs, first > 0)
        signs = (signs - signs.mean(axis=1, keepdims=True)) * self.observed
        signs /= signs.std(axis=1, keepdims=True) + 1e-6
        apart, triples = self.dependence < limit, []
        for a in range(len(signs) - 2):
            rest = signs[a + 1 :]
            z = np.triu((rest * signs[a]) @ rest.T, 1) / np.sqrt(self.table.rows)
            others = apart[a, a + 1 :].astype(int)
            hidden = others[:, None] + others + apart[a + 1 :, a + 1 :] >= 2
            triples += [
                (abs(z[b, c]), a, a + 1 + b, a + 1 + c) for b, c in np.argwhere(hidden & (abs(z) > limit))
            ]
        return [(a, int(b), int(c)) for _, a, b, c in sorted(triples, reverse=True)[: len(signs)]]


class MomentScores(Scores):
    """Gaussian scores of a child's linear terms, given its parents' linear terms or all their curves.

    With linear terms alone this is the degenerate Gaussian score of Andrews, Ramsey and Cooper.
    """

    def __init__(self, moments: Moments, score: Score) -> None:
        super().__init__(moments.table, None, score)  # type: ignore[arg-type]
        self.moments, self.incomplete = moments, set()
        spans = zip(moments.starts.tolist(), moments.linear, moments.sizes.tolist(), strict=True)
        self.spans = [
            (range(start, start + linear), range(start, start + size)) for start, linear, size in spans
        ]

    def fetch(self, families: Iterable[Family]) -> None:
        new = [family for family in dict.fromkeys(families) if family not in self.totals]
        if not new:
            return
        if self.before_batch:
            self.before_batch(self)
        gains = np.max([self._gains(new, span) for span in range(2)], axis=0)
        for family, gain in zip(new, gains.tolist(), strict=True):
            self.totals[family] = self.score(self.table, family, gain)
            self.families[family[0]].append(family)

    def _gains(self, families: list[Family], span: int) -> np.ndarray:
        given = [[term for parent in parents for term in self.spans[parent][span]] for _, parents in families]
        own = [[*self.spans[child][0]] for child, _ in families]
        width, depth = max(map(len, given)), max(map(len, own))
        index = np.array(
            [
                a + [-1] * (width - len(a)) + b + [-1] * (depth - len(b))
                for a, b in zip(given, own, strict=True)
            ]
        )
        real = index >= 0
        blocks = self.matrix[index[:, :, None], index[:, None, :]] * (real[:, :, None] & real[:, None, :])
        blocks += np.eye(width + depth) * np.where(real, 1e-4, 1)[:, None]
        unexplained = np.log(np.linalg.cholesky(blocks).diagonal(axis1=1, axis2=2)[:, width:]).sum(axis=1)
        rows = self.moments.shared.diagonal()[[child for child, _ in families]]
        return -rows * unexplained - 1.5 * real[:, :width].sum(axis=1) * real[:, width:].sum(axis=1)

    @cached_property
    def matrix(self) -> np.ndarray:
        """The correlations, made positive definite: with missing cells each pair has its own rows."""
        matrix = self.moments.correlations.astype(float)
        if self.moments.observed.all():
            return matrix
        sizes, axes = np.linalg.eigh(matrix)
        return (axes * sizes.clip(0.02)) @ axes.T
