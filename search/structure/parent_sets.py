"""The best parents of a child among those on offer, by growing and shrinking on cached scores."""

import bisect
import itertools
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from tscm.data.table import Family, with_parent, without_parent
from tscm.inference.scoring.scores import Totals
from tscm.search.knowledge import Constraints
from tscm.search.structure.dag import parents_in

MAX_PARENTS = 16
AHEAD = 4  # the further parents that are tried together
LIKELY = -1.0  # nats that one of them must gain alone, before the price of an edge
Offer = tuple[int, frozenset[int]]
"""A child, and the columns that may be its parents."""
Shortlist = Callable[[Family, frozenset[int]], Sequence[int]]
"""Those of some columns that are worth trying as a further parent of a family."""


def everyone(family: Family, offered: frozenset[int]) -> Sequence[int]:
    return sorted(offered)


class ParentSets:
    def __init__(self, scores: Totals, constraints: Constraints, shortlist: Shortlist = everyone) -> None:
        self.shortlist = shortlist
        self.scores, self.limit = scores, min(constraints.max_parents, MAX_PARENTS)
        self.allowed = list(map(frozenset, parents_in(constraints.allowed)))
        self.required = list(map(frozenset, parents_in(constraints.required)))
        self._ranked: list[list[tuple[float, Family, frozenset[int]]]] = [[] for _ in self.allowed]
        self._climbed: dict[tuple[Family, frozenset[int]], Family] = {}
        scores.fetch((child, tuple(sorted(required))) for child, required in enumerate(self.required))

    def best(self, offers: Sequence[Offer]) -> list[Family]:
        """For each offer, a family that no added or dropped parent improves. All climb in one batch."""
        usable = [(child, offered & self.allowed[child] | self.required[child]) for child, offered in offers]
        starts = [(self._best_known(child, offered), offered) for child, offered in usable]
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
                    self._climbed[start] = self._climbed[path[-1], start[1]] = paths.pop(start)[-1]
        return [self._climbed[start] for start in starts]

    def suggest(self, families: Iterable[tuple[int, Iterable[int]]]) -> None:
        """Score these families, as far as knowledge allows them, so that a climb can start from one."""
        legal = [
            (child, self.allowed[child].intersection(own) | self.required[child]) for child, own in families
        ]
        self.scores.fetch((child, tuple(sorted(own))) for child, own in legal if len(own) <= self.limit)

    def look_ahead(self, offers: Sequence[Offer]) -> list[Family]:
        """As `best`, but also tries the likeliest further parents together: some only pay in company."""
        suggestions = []
        for (child, offered), family in zip(offers, self.best(offers), strict=True):
            steps = self._steps(family, offered & self.allowed[child])
            steps = [step for step in steps if len(step[1]) > len(family[1])]
            gains = sorted(((self.scores.gain_a_row(family, step), step[1]) for step in steps), reverse=True)
            likely = [parents for gain, parents in gains[:AHEAD] if gain * self.scores.table.rows > LIKELY]
            groups = [*itertools.combinations(likely, 2), *(likely[:count] for count in range(3, AHEAD + 1))]
            suggestions += [(child, frozenset().union(*group)) for group in groups]
        self.suggest(suggestions)
        return self.best(offers)

    def _steps(self, family: Family, offered: frozenset[int]) -> list[Family]:
        """The family with one parent fewer, or with one more of the likeliest on offer."""
        child, parents = family
        fewer = [without_parent(family, gone) for gone in parents if gone not in self.required[child]]
        fresh = offered.difference(parents) if len(parents) < self.limit else frozenset()
        return fewer + [with_parent(family, new) for new in (self.shortlist(family, fresh) if fresh else ())]

    def _best_known(self, child: int, offered: frozenset[int]) -> Family:
        ranked, required = self._ranked[child], self.required[child]
        for family in self.scores.families[child][len(ranked) :]:
            valid = len(family[1]) <= max(self.limit, len(required)) and required.issubset(family[1])
            loss = -self.scores.totals[family] if valid else np.inf
            bisect.insort(ranked, (loss, family, frozenset(family[1])))
        return next(family for _, family, parents in ranked if parents <= offered)
