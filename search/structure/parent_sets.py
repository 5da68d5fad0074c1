"""The best parents of a child among those on offer, by stepwise selection on cached scores."""

import bisect
import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from tscm.data.table import Family, with_parent, without_parent
from tscm.inference.scoring.scores import ScoreCache
from tscm.search.knowledge import Constraints
from tscm.search.settings import PRUNING
from tscm.search.structure.dag import parents_in
from tscm.search.structure.screening import Screen

Offer = tuple[int, frozenset[int]]
"""A child, and the columns that may be its parents."""


class ParentSets:
    def __init__(self, scores: ScoreCache, constraints: Constraints, screen: Screen | None = None) -> None:
        self.scores = scores
        self.screen = screen or Screen()
        self.limit = constraints.most_parents
        self.allowed = list(map(frozenset, parents_in(constraints.allowed)))
        self.required = list(map(frozenset, parents_in(constraints.required)))
        self._ranked: list[list[tuple[float, Family, frozenset[int]]]] = [[] for _ in self.allowed]
        self._climbed: dict[tuple[Family, frozenset[int]], Family] = {}
        self.suggest((child, ()) for child in range(len(self.required)))

    def best(self, offers: Sequence[Offer]) -> list[Family]:
        """For each offer, a family that no added or dropped parent improves. All climb in one batch."""
        usable = [(child, offered & self.allowed[child] | self.required[child]) for child, offered in offers]
        starts = [(self.best_known(child, offered), offered) for child, offered in usable]
        paths = {start: [start[0]] for start in starts if start not in self._climbed}
        while paths:
            steps = {start: self._steps(path[-1], start[1]) for start, path in paths.items()}
            self.scores.fetch(step for options in steps.values() for step in options)
            for start, options in steps.items():
                path = paths[start]
                gains = [(self.scores.gain(path[-1:], [step]), step) for step in options if step not in path]
                gain, step = max(gains, default=(0.0, path[-1]))
                if gain > 0:
                    path.append(step)
                else:
                    self._climbed[start] = self._climbed[path[-1], start[1]] = path[-1]
                    del paths[start]
        return [self._climbed[start] for start in starts]

    def suggest(self, families: Iterable[tuple[int, Iterable[int]]]) -> None:
        """Score these families, as far as knowledge allows them, so that a climb can start from one."""
        legal = [
            (child, self.allowed[child].intersection(own) | self.required[child]) for child, own in families
        ]
        self.scores.fetch((child, tuple(sorted(own))) for child, own in legal if self._fits_limit(child, own))

    def look_ahead(self, offers: Sequence[Offer]) -> list[Family]:
        """As `best`, but also tries the likeliest further parents together: some only pay in company."""
        suggestions = []
        for (child, offered), family in zip(offers, self.best(offers), strict=True):
            steps = self._additions(family, offered & self.allowed[child])
            self.scores.fetch(steps)
            gains = [
                (self.scores.gain_a_row(family, step) * self.scores.table.rows, step[1]) for step in steps
            ]
            best = sorted(gains, reverse=True)[: PRUNING.together]
            likely = [parents for gain, parents in best if gain > PRUNING.least_alone]
            groups = [*itertools.combinations(likely, 2), *(likely[:n] for n in range(3, len(likely) + 1))]
            suggestions += [(child, frozenset().union(*group)) for group in groups]
        self.suggest(suggestions)
        return self.best(offers)

    def _steps(self, family: Family, offered: frozenset[int]) -> list[Family]:
        """The family with one parent fewer or one more, as far as the screen passes them."""
        droppable = [
            parent for parent in self.screen.removals(family) if parent not in self.required[family[0]]
        ]
        return [without_parent(family, parent) for parent in droppable] + self._additions(family, offered)

    def _additions(self, family: Family, offered: frozenset[int]) -> list[Family]:
        fresh = offered.difference(family[1])
        if not fresh or len(family[1]) >= self.limit:
            return []
        return [with_parent(family, parent) for parent in self.screen.additions(family, fresh)]

    def _fits_limit(self, child: int, parents: frozenset[int]) -> bool:
        return len(parents) <= max(self.limit, len(self.required[child]))

    def best_known(self, child: int, offered: frozenset[int]) -> Family:
        """The best family scored so far whose parents are all on offer."""
        ranked = self._ranked[child]
        for family in self.scores.families[child][len(ranked) :]:
            parents = frozenset(family[1])
            valid = self._fits_limit(child, parents) and self.required[child] <= parents
            bisect.insort(ranked, (-self.scores.totals[family] if valid else np.inf, family, parents))
        return next(family for _, family, parents in ranked if parents <= offered)
