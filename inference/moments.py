"""What the second moments of a few curves in each column can tell, in milliseconds."""

from functools import cached_property
from typing import Annotated

import numpy as np

from tscm.inference.protocols import Score
from tscm.inference.scores import Totals
from tscm.inference.table import Family, Table
from tscm.inference.variables import Category, variable

CURVES = 4  # a number's line and first cosines
INDICATORS = 6
CAT = 1.0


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
        """Each pair's chi-squared statistic, in standard errors."""
        squares = np.add.reduceat(np.add.reduceat(self.correlations**2, self.starts, 0), self.starts, 1)
        z = _normal(self.shared * squares, np.outer(self.sizes, self.sizes))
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

    def leads(
        self, family: Family, residuals: Annotated[np.ndarray, "kinds rows"]
    ) -> Annotated[np.ndarray, "columns"]:
        """How strongly each column is related to what a family leaves unexplained, in standard errors.

        The first kind of residual is also tried against the column's product with each parent.
        """
        usable, parents = self.table.usable(family), list(family[1])
        left = np.vstack([residuals, residuals[0] * self.terms[self.starts[parents]]]) * usable
        left = (left - left.sum(axis=1, keepdims=True) / max(usable.sum(), 1)) * usable
        left /= np.sqrt((left * left).sum(axis=1, keepdims=True)) + 1e-6
        squares = (self.terms @ left.T.astype(np.float32)) ** 2
        if parents:  # only what the parents do not already tell of a column can show
            given = np.concatenate([np.arange(self.sizes[p]) + self.starts[p] for p in parents])
            links = self.correlations[given]
            told = (links * np.linalg.solve(links[:, given] + 0.01 * np.eye(len(given)), links)).sum(axis=0)
            squares[:, : len(residuals)] /= (1 - told).clip(0.01)[:, None]
        each = np.add.reduceat(squares, self.starts) * (self.table.rows / self.shared.diagonal())[:, None]
        together = _normal(each.sum(axis=1), self.sizes * len(left))
        return np.maximum(_normal(each.max(axis=1), self.sizes) - 0.25 * np.log(len(left)), together)


def _normal(chi_squared: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """Wilson and Hilferty's cube root, which makes the statistic nearly a standard normal one."""
    return (np.cbrt(chi_squared / freedom) - 1 + 2 / (9 * freedom)) * np.sqrt(4.5 * freedom)


class MomentScores(Totals):
    """Gaussian scores of a child's linear terms, given its parents' linear terms or all their curves.

    With linear terms alone this is the degenerate Gaussian score of Andrews, Ramsey and Cooper.
    """

    def __init__(self, moments: Moments, score: Score) -> None:
        super().__init__(moments.table, score)
        self.moments = moments
        spans = zip(moments.starts.tolist(), moments.linear, moments.sizes.tolist(), strict=True)
        self.spans = [
            (range(start, start + linear), range(start, start + size)) for start, linear, size in spans
        ]

    def likelihoods(self, families: list[Family]) -> list[float]:
        linear, curved = self._gains(families, 0), self._gains(families, 1)
        cat = np.array([bool(self.table.columns[child].levels) for child, _ in families])
        return (linear + (curved - linear).clip(0) * np.where(cat, CAT, 1)).tolist()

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
