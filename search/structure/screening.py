"""Which changes to a family are worth a fit, judged from its residuals and from rough scores."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtr, ndtri

from tscm.data.table import Family, without_parent
from tscm.inference.scoring.rough import RoughScores
from tscm.inference.scoring.scores import Scores
from tscm.search.settings import Pruning


class Screen:
    """No screen at all: every change is tried."""

    def additions(self, family: Family, offered: frozenset[int]) -> Sequence[int]:
        """Those of some columns that are worth trying as a further parent."""
        return sorted(offered)

    def removals(self, family: Family) -> Sequence[int]:
        """The parents that may not be needed."""
        return family[1]


@dataclass
class ResidualScreen(Screen):
    """Tries every removal, and the few columns that are most related to a family's residuals."""

    scores: Scores
    rough: RoughScores
    pruning: Pruning
    tests: dict[Family, np.ndarray | None] = field(default_factory=dict)

    def additions(self, family: Family, offered: frozenset[int]) -> Sequence[int]:
        if self.score_tests(family) is None:
            return sorted(offered)
        return self.related(family, offered, self.pruning.weak_test)[: self.pruning.tried]

    def related(self, family: Family, offered: frozenset[int], least: float) -> list[int]:
        """The columns whose score test passes `least` standard errors, strongest first.

        Among many columns the bar is higher, by as much as keeps the number that chance lets through.
        """
        share = min(self.pruning.few_columns / max(len(offered), 1), 1)
        least = -ndtri(ndtr(-least) * share)
        tests = self.score_tests(family)
        if tests is None:
            return []
        passed = [column for column in np.flatnonzero(tests > least).tolist() if column in offered]
        return sorted(passed, key=tests.__getitem__, reverse=True)

    def score_tests(self, family: Family) -> np.ndarray | None:
        if family not in self.tests:
            residuals = self.scores.fits([family])[0].residuals
            self.tests[family] = (
                None if residuals is None else self.rough.moments.score_tests(family, residuals)
            )
        return self.tests[family]


@dataclass
class PassingScreen(ResidualScreen):
    """For the many families that a search only passes through. It also keeps parents that are plainly needed.

    A needless parent can only look useful to a rough fit by standing in for what that fit cannot follow. So
    the nats by which the rough score misjudges the family bound the error in its verdict on a parent.
    """

    _removals: dict[Family, Sequence[int]] = field(default_factory=dict)

    def additions(self, family: Family, offered: frozenset[int]) -> Sequence[int]:
        ranked = super().additions(family, offered)
        return ranked if self.score_tests(family) is None else ranked[: self.pruning.tried_in_passing]

    def removals(self, family: Family) -> Sequence[int]:
        if family not in self._removals:
            self._removals[family] = self._doubtful(family) if len(family[1]) > 1 else family[1]
        return self._removals[family]

    def _doubtful(self, family: Family) -> list[int]:
        fewer = {parent: without_parent(family, parent) for parent in family[1]}
        self.rough.fetch([family, *fewer.values()])
        misfit = rough_misfit(self.scores, self.rough, family)
        doubtful = []
        for parent, without in fewer.items():
            price = self.scores.price(without, family)
            worth = self.rough.gain([without], [family]) + price
            if worth < self.pruning.needed_prices * price + self.pruning.needed_misfit * misfit:
                doubtful.append(parent)
        return doubtful


def rough_misfit(scores: Scores, rough: RoughScores, family: Family) -> float:
    """The nats by which the rough and the full fits disagree on what a family's parents are worth."""
    root = family[0], ()
    worth = []
    for cache in (scores, rough):
        cache.fetch([root, family])
        worth.append(cache.totals[family] - cache.totals[root])
    return abs(worth[0] - worth[1])
