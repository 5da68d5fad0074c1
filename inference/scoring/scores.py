"""Scores of families, fitted in batches and kept. A graph's score is the sum of its families'."""

import copy
import math
from abc import ABC, abstractmethod
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tscm.data.table import Family, Table
from tscm.inference.protocols import Fit, Learner, Score
from tscm.inference.settings import COSTS, EDGE_PRICE

BATCH = 64
KEPT_CELLS = 25_000_000  # rows times fits. Beyond it, the oldest fits are dropped, and redone if need be


@dataclass(frozen=True)
class DefaultScore:
    """The log-likelihood, less a price for each parent that neither chance nor misfit often pays.

    `density` is the share of the pairs of columns that the table shows to have a weak edge.
    """

    density: float = 0.0

    def __call__(self, table: Table, family: Family, log_likelihood: float) -> float:
        misfit = EDGE_PRICE.misfit * (table.rows / 1000) ** EDGE_PRICE.misfit_growth
        return log_likelihood - (self.chance(table) + misfit) * len(family[1])

    def chance(self, table: Table) -> float:
        """Minus the log of an edge's prior chance, which in a sparse table is less than one pair in all."""
        pairs = max(math.comb(len(table.columns), 2), 10)
        sparse = math.exp(-EDGE_PRICE.chance) / pairs
        return -math.log(sparse + min(self.density, EDGE_PRICE.most_density))


class ScoreCache(ABC):
    """The scores of one table's families, by child and sorted parents."""

    def __init__(self, table: Table, score: Score) -> None:
        self.table, self.score = table, score
        self.before_batch: Callable[[ScoreCache], None] | None = None  # may report progress, or raise to stop
        self.totals: dict[Family, float] = {}
        self.families: list[list[Family]] = [[] for _ in table.columns]  # of each child, as they were scored

    def fetch(self, families: Iterable[Family]) -> None:
        """Score those of the families that are new."""
        new = [family for family in dict.fromkeys(families) if family not in self.totals]
        for start in range(0, len(new), BATCH):
            self.check_in()
            batch = new[start : start + BATCH]
            for family, likelihood in zip(batch, self.likelihoods(batch), strict=True):
                self.totals[family] = self.score(self.table, family, likelihood)
                self.families[family[0]].append(family)

    def check_in(self) -> None:
        if self.before_batch:
            self.before_batch(self)

    @abstractmethod
    def likelihoods(self, families: list[Family]) -> list[float]:
        """Each family's log-likelihood, less its cost."""

    def gain(self, old: Sequence[Family], new: Sequence[Family]) -> float:
        """How much better the `new` families score than the `old` ones of the same children, once fetched."""
        return sum(map(self.totals.__getitem__, new)) - sum(map(self.totals.__getitem__, old))

    def price(self, old: Family, new: Family) -> float:
        """What the score charges for the parents of `new`, beyond those of `old`."""
        return self.score(self.table, old, 0.0) - self.score(self.table, new, 0.0)

    def gain_a_row(self, old: Family, new: Family) -> float:
        """The gain in log-likelihood alone, without the price."""
        rows = self.table.effective_weights @ self.table.usable(new)
        return (self.gain([old], [new]) + self.price(old, new)) / max(float(rows), 1)


class Scored(NamedTuple):
    """What a search keeps of a `Fit`. `rows` is weighted, and zero in those that do not inform the fit."""

    rows: np.ndarray
    cost: float
    residuals: np.ndarray | None
    rung: str


class Scores(ScoreCache):
    """Scores from a learner's fits.

    Where cells are missing, families are observed on different rows. `totals` then only ranks them
    roughly, and `gain` compares them on the rows that they share. `selections` gives for each child the
    columns whose holes it is related to. A family is fitted again to the shared rows that hold those, or a
    cell's presence would pass for its value.
    """

    def __init__(
        self,
        table: Table,
        learner: Callable[[Table], Learner],
        score: Score,
        selections: Sequence[frozenset[int]] = (),
    ) -> None:
        super().__init__(table, score)
        self.incomplete = frozenset(np.flatnonzero(~table.observed.all(axis=1)).tolist())
        self.selections = selections or [frozenset()] * len(table.columns)
        self._make_learner = learner
        self._learners = {frozenset[int](): learner(table)}  # by the further columns that their rows hold
        self._fits: OrderedDict[tuple[Family, frozenset[int]], Scored] = OrderedDict()
        self._gains: dict[tuple[tuple[Family, ...], tuple[Family, ...]], float] = {}

    def fits(self, families: Sequence[Family], present: frozenset[int] = frozenset()) -> list[Scored]:
        """Each family's fit, to the rows that also hold those of the `present` columns that matter to it."""
        keys = [
            (family, (present & self.selections[family[0]]).difference(_members(family)))
            for family in families
        ]
        new: dict[frozenset[int], list[Family]] = defaultdict(list)
        for family, further in dict.fromkeys(keys):
            if (family, further) not in self._fits:
                new[further].append(family)
        for further, batch in new.items():
            self.check_in()  # with missing cells, most fits are made for comparisons and not by `fetch`
            rows: np.ndarray = np.all(self.table.observed[list(further)], axis=0)
            if further not in self._learners:
                self._learners[further] = self._make_learner(self.table.only_where(rows))
            for family, fit in zip(batch, self._learners[further].fit(batch), strict=True):
                self._fits[family, further] = self._scored(fit, self.table.usable(family) & rows)

        for key in keys:
            self._fits.move_to_end(key)
        while len(self._fits) > len(keys) + KEPT_CELLS // self.table.rows:
            self._fits.popitem(last=False)
        return [self._fits[key] for key in keys]

    def priced_by(self, score: Score) -> "Scores":
        """The scores of the same fits, under another price for parents."""
        other = copy.copy(self)
        ScoreCache.__init__(other, self.table, score)
        other._gains = {}
        return other

    def _scored(self, fit: Fit, usable: np.ndarray) -> Scored:
        rows = np.where(usable, fit.rows, 0.0) * self.table.effective_weights
        if np.isfinite(rows).all() and np.isfinite(fit.cost):
            return Scored(rows, fit.cost, fit.residuals, fit.rung)
        return Scored(np.where(np.isfinite(rows), rows, 0.0), COSTS.failed, None, fit.rung)

    def likelihoods(self, families: list[Family]) -> list[float]:
        fits = self.fits(families)
        if not self.incomplete:
            return [float(fit.rows.sum()) - fit.cost for fit in fits]
        # The gain over no parents, on the rows that hold them, stands for the gain on all the child's rows.
        roots = [(child, ()) for child, _ in families]
        likelihoods = []
        for family, fit, root, alone in zip(families, fits, roots, self.fits(roots), strict=True):
            usable = self.table.usable(family)
            gain = (fit.rows - alone.rows)[usable].sum() / max(usable.sum(), 1)
            gain *= self.table.usable(root).sum()
            likelihoods.append(float(alone.rows.sum() + gain) - fit.cost)
        return likelihoods

    def gain(self, old: Sequence[Family], new: Sequence[Family]) -> float:
        if all(self.incomplete.isdisjoint(_members(family)) for family in (*old, *new)):
            return super().gain(old, new)
        key = tuple(old), tuple(new)
        if key not in self._gains:
            self._gains[key] = self.contrast(old, new)[0]
        return self._gains[key]

    def contrast(self, old: Sequence[Family], new: Sequence[Family]) -> tuple[float, np.ndarray]:
        """The gain, and each shared row's part in it."""
        signs = dict.fromkeys(sorted({*new} - {*old}), 1) | dict.fromkeys(sorted({*old} - {*new}), -1)
        involved = self.incomplete.intersection(column for family in signs for column in _members(family))
        shared = self.table.observed[list(involved)].all(axis=0)
        fits = self.fits(list(signs), involved)
        gain, parts = 0.0, np.zeros(shared.sum())
        for (family, sign), fit in zip(signs.items(), fits, strict=True):
            rows = fit.rows[shared]
            parts += sign * rows
            gain += sign * self.score(self.table, family, float(rows.sum()) - fit.cost)
        return gain, parts


def _members(family: Family) -> tuple[int, ...]:
    return family[0], *family[1]
