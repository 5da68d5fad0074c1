"""What the correlations among a few curves in each column say about an edge, given other columns or none."""

import math
from typing import Annotated

import numpy as np

from tscm.data.table import Family
from tscm.inference.scoring.moments import Moments
from tscm.search.arrows.settings import SCALES


class Dependence:
    """Two columns' dependence is the sum of their squared canonical correlations, less what chance adds."""

    def __init__(self, moments: Moments) -> None:
        self.moments = moments
        self.by_chance = np.outer(moments.sizes, moments.sizes) / moments.shared
        self.squares = (moments.canonical_squares - self.by_chance).clip(0)
        # A number has one line, and a category a contrast for each level but one.
        self.lines = np.where([column.is_categorical for column in moments.table.columns], moments.sizes, 1)
        # Two categories can have several large correlations, so the sum is shrunk for those with many levels.
        shrunk = self.squares / np.sqrt(np.minimum.outer(self.lines, self.lines))
        self.correlations = np.sqrt(shrunk).clip(max=1)
        np.fill_diagonal(self.correlations, 0)
        self._given: dict[Family, np.ndarray] = {}

    def given(self, column: int, others: tuple[int, ...]) -> Annotated[np.ndarray, "columns"]:
        """The dependence of `column` and each column, in what the others leave unexplained of both."""
        if (column, others) not in self._given:
            self._given[column, others] = self._partial(column, others) if others else self.squares[column]
        return self._given[column, others]

    def _partial(self, column: int, others: tuple[int, ...]) -> Annotated[np.ndarray, "columns"]:
        matrix = self.moments.consistent_correlations
        own, held = self.moments.terms_of([column]), self.moments.terms_of(others)
        links = matrix[held]
        slopes = np.linalg.solve(links[:, held] + SCALES.ridge * np.eye(len(held)), links)
        covariances = matrix[own] - links[:, own].T @ slopes
        variances = (matrix.diagonal() - (links * slopes).sum(axis=0)).clip(SCALES.least_variance)
        squares = (covariances**2 / variances[own, None]).sum(axis=0) / variances
        return (np.add.reduceat(squares, self.moments.starts) - self.by_chance[column]).clip(0)

    def weakest(self, cause: int, effect: int, others: tuple[int, ...]) -> float:
        """The least dependence of a pair, given none, one or all of the effect's other parents.

        An edge that only cancels a path through another parent joins two columns that are unrelated.
        """
        subsets = {(), others, *((other,) for other in others)}
        return float(min(self.given(effect, subset)[cause] for subset in subsets))

    def absent(self, cause: int, effect: int) -> float:
        """The evidence against effect -> cause, from the columns that are unrelated to the cause.

        That arrow would pass the effect's correlations on to the cause, each times that of the pair. This
        is the largest such correlation that is absent, in standard errors.
        """
        passed_on = self.correlations[effect] * self.correlations[cause, effect]
        unrelated = self.moments.dependence[cause] < SCALES.unrelated
        return self._largest(passed_on * unrelated, cause, effect)

    def induced(self, cause: int, effect: int) -> float:
        """The most that a column's correlation with the cause rises given the effect, in standard errors.

        Two causes of one effect explain each other away.
        """
        rises = np.sqrt(self.given(cause, (effect,))) - np.sqrt(self.squares[cause])
        return self._largest(rises, cause, effect)

    def reach(self, column: int) -> float:
        """The sum of a column's squared correlations with all the others."""
        return float(self.correlations[column] @ self.correlations[column])

    def straightness(self, a: int, b: int) -> float:
        """The share of a pair's dependence that one straight line holds."""
        block = self.moments.correlations[np.ix_(self.moments.terms_of([a]), self.moments.terms_of([b]))]
        largest = np.linalg.norm(block[: self.lines[a], : self.lines[b]], ord=2)
        return float(largest**2 / (self.moments.canonical_squares[a, b] + 1e-9))

    def _largest(self, correlations: np.ndarray, cause: int, effect: int) -> float:
        """Of the third columns' correlations with the cause, on the scale of a feature."""
        errors = np.delete(correlations * np.sqrt(self.moments.shared[cause]), [cause, effect])
        return math.asinh(errors.max(initial=0.0) / SCALES.unrelated)
