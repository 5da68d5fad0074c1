"""What the second moments of a few curves in each column can tell, in milliseconds."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Annotated

import numpy as np
from scipy.special import ndtr, ndtri

from tscm.data.table import Family, Table
from tscm.inference.ladder.variables import Category, variables_of
from tscm.inference.settings import EDGE_PRICE

CURVES = 4  # a number's line and first cosines
INDICATORS = 6
BINS = 4


class Moments:
    """Each column as a few orthonormal terms, which are zero where its cell is missing, and as a few bins."""

    def __init__(self, table: Table) -> None:
        self.table, self.observed = table, table.observed.astype(np.float32)
        blocks, bins = [], []
        for own in variables_of(table):
            terms = own.rough_basis(INDICATORS if isinstance(own, Category) else CURVES)
            terms = (terms - (terms @ own.seen)[:, None] / max(own.seen.sum(), 1)) * own.seen
            gram = terms @ terms.T / max(own.seen.sum(), 1) + 1e-6 * np.eye(len(terms))
            blocks.append(np.linalg.inv(np.linalg.cholesky(gram)) @ terms)
            if isinstance(own, Category):
                bins.append(np.where(own.classes.codes > len(terms), 0, own.classes.codes))
            else:
                bins.append((own.share_below * BINS).astype(np.int32)[own.rank])
        self.sizes = np.array([len(block) for block in blocks])
        self.bins = np.array(bins, np.int32)[:, : table.rows]
        self.sides = self.bins.max(axis=1) + 1
        self.starts = self.sizes.cumsum() - self.sizes
        self.terms = np.concatenate([block[:, : table.rows] for block in blocks], dtype=np.float32)

    def terms_of(self, columns: Sequence[int]) -> Annotated[np.ndarray, "terms"]:
        """The positions of some columns' terms."""
        return np.array([self.starts[c] + k for c in columns for k in range(self.sizes[c])], int)

    def terms_at(self, values: Annotated[np.ndarray, "columns rows"]) -> Annotated[np.ndarray, "terms rows"]:
        """The terms of further rows. Each cell takes those of the nearest value that the table holds."""
        blocks = []
        for (borders, terms), cells in zip(self._by_value, values, strict=True):
            blocks.append(terms.take(np.searchsorted(borders, cells), axis=1) * ~np.isnan(cells))
        return np.concatenate(blocks)

    @cached_property
    def _by_value(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each column, the midpoints between its distinct values, and the terms of each value."""
        tables = []
        for column, values in enumerate(self.table.values):
            distinct, rows = np.unique(values, return_index=True)  # a missing cell comes last
            count = max(int(np.count_nonzero(~np.isnan(distinct))), 1)
            borders = (distinct[1:count] + distinct[: count - 1]) / 2
            tables.append((borders, self.terms[np.ix_(self.terms_of([column]), rows[:count])]))
        return tables

    @cached_property
    def shared(self) -> Annotated[np.ndarray, "columns columns"]:
        """The number of rows that hold both columns."""
        return (self.observed @ self.observed.T).clip(1)

    @cached_property
    def correlations(self) -> Annotated[np.ndarray, "terms terms"]:
        products = self.terms @ self.terms.T
        for start, size, shared in zip(self.starts, self.sizes, self.shared, strict=True):
            products[start : start + size] /= shared.repeat(self.sizes)
        return products

    @cached_property
    def canonical_squares(self) -> Annotated[np.ndarray, "columns columns"]:
        """The sum of each pair's squared canonical correlations."""
        blocks = np.split(self.correlations, self.starts[1:])
        return np.add.reduceat([(block * block).sum(axis=0) for block in blocks], self.starts, axis=1)

    @cached_property
    def consistent_correlations(self) -> Annotated[np.ndarray, "terms terms"]:
        """Where cells are missing, each pair has its own rows, and the matrix is made positive definite."""
        if self.observed.all():
            return self.correlations
        sizes, axes = np.linalg.eigh(self.correlations.astype(float))
        return (axes * sizes.clip(0.02)) @ axes.T

    @cached_property
    def dependence(self) -> Annotated[np.ndarray, "columns columns"]:
        """Each pair's chi-squared statistic, in standard errors."""
        z = _normal(self.shared * self.canonical_squares, np.outer(self.sizes, self.sizes).astype(np.float32))
        return np.where(np.eye(len(z), dtype=bool), -np.inf, z)

    def residual_map(
        self, outputs: np.ndarray, parents: Sequence[int]
    ) -> Annotated[np.ndarray, "outputs terms"]:
        """The matrix that turns all the terms into the residuals of some, by least squares on the parents."""
        matrix = np.zeros((len(outputs), len(self.terms)), np.float32)
        matrix[np.arange(len(outputs)), outputs] = 1
        if parents:
            given = self.terms_of(parents)
            complete = self.observed[list(parents)].all(axis=0) & self.terms[outputs].any(axis=0)
            x, y = self.terms[given][:, complete], self.terms[outputs][:, complete]
            matrix[:, given] = -np.linalg.lstsq(x.T, y.T, rcond=1e-4)[0].T
        return matrix

    def weak_edge_density(self, parents: Sequence[tuple[int, ...]]) -> float:
        """A lower bound on the share of pairs of columns that are still related, given their parents.

        Storey's (2002) estimate: the excess of small p-values among the correlations of the pairs' residuals.
        """
        maps = [self.residual_map(self.starts[[child]], own) for child, own in enumerate(parents)]
        complete = [self.observed[[child, *own]].all(axis=0) for child, own in enumerate(parents)]
        residuals = np.vstack(maps) @ self.terms * complete
        squares = residuals**2
        z = (residuals @ residuals.T / np.sqrt(squares @ squares.T + 1e-9))[np.triu_indices(len(parents), 1)]
        level = EDGE_PRICE.density_level
        small = np.count_nonzero(2 * ndtr(-np.abs(z)) < level)
        by_chance = level * len(z) + EDGE_PRICE.density_margin * np.sqrt(level * (1 - level) * len(z))
        return float(max(small - by_chance, 0) / max((1 - level) * len(z), 1))

    def joint_effects(self, limit: float, check_in: Callable[[], None]) -> list[tuple[int, int, int]]:
        """Triples whose signs multiply to a mean beyond `limit` standard errors, as those of an XOR do.

        The limit rises to the largest that chance gives among so many triples. `check_in` may raise to stop.
        """
        first = self.terms[self.starts]
        limit = max(limit, -ndtri(0.1 / max(math.comb(len(first), 3), 1)))
        signs = (first > np.median(first, axis=1, keepdims=True)).astype(np.float32)
        signs = np.where(signs.any(axis=1, keepdims=True), signs, first > 0)
        signs = (signs - signs.mean(axis=1, keepdims=True)) * self.observed
        signs /= signs.std(axis=1, keepdims=True) + 1e-6
        linked, triples = self.dependence >= limit, []
        for a in range(len(signs) - 2):
            check_in()
            rest = signs[a + 1 :]
            z = np.abs((rest * (signs[a] / math.sqrt(self.table.rows))) @ rest.T)
            for place in np.flatnonzero(z > limit).tolist():
                b, c = (a + 1 + index for index in divmod(place, len(rest)))
                shown_by_pairs = sum([linked[a, b], linked[a, c], linked[b, c]]) >= 2
                if b < c and not shown_by_pairs:
                    triples.append((z.flat[place], a, b, c))
        return [(a, b, c) for _, a, b, c in sorted(triples, reverse=True)[: len(signs)]]

    def score_tests(
        self,
        family: Family,
        residuals: Annotated[np.ndarray, "kinds rows"],
        columns: Sequence[int] | None = None,
    ) -> Annotated[np.ndarray, "columns"]:
        """How strongly each column is related to what a family leaves unexplained, in standard errors.

        The first kind of residual is also tried against the column's product with each parent.
        With `columns`, only those are tested, in their order.
        """
        tested = slice(None) if columns is None else list(columns)
        terms = slice(None) if columns is None else self.terms_of(columns)
        sizes = self.sizes[tested]
        usable, parents = self.table.usable(family), list(family[1])
        left = np.vstack([residuals, residuals[0] * self.terms[self.starts[parents]]]) * usable
        left = (left - left.sum(axis=1, keepdims=True) / max(usable.sum(), 1)) * usable
        left /= np.sqrt((left * left).sum(axis=1, keepdims=True)) + 1e-6
        squares = (self.terms[terms] @ left.T.astype(np.float32)) ** 2
        if parents:  # only what the parents do not already tell of a column can show
            given = self.terms_of(parents)
            links = self.correlations[given][:, terms]
            among_parents = self.correlations[np.ix_(given, given)] + 0.01 * np.eye(len(given))
            told = (links * np.linalg.solve(among_parents, links)).sum(axis=0)
            squares[:, : len(residuals)] /= (1 - told).clip(0.01)[:, None]
        each = np.add.reduceat(squares, sizes.cumsum() - sizes)
        each = each * (self.table.rows / self.shared.diagonal()[tested])[:, None]
        together = _normal(each.sum(axis=1), sizes * len(left))
        return np.maximum(_normal(each.max(axis=1), sizes) - 0.25 * np.log(len(left)), together)


def _normal(chi_squared: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """Wilson and Hilferty's cube root, which makes the statistic nearly a standard normal one."""
    return (np.cbrt(chi_squared / freedom) - 1 + 2 / (9 * freedom)) * np.sqrt(4.5 * freedom)
