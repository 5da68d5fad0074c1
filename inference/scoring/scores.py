"""Scores of families, fitted in batches and kept. A graph's score is the sum of its families'."""

import math
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tscm.data.table import Family, Table
from tscm.inference.protocols import Learner, Score

BATCH = 64
KEPT_CELLS = 25_000_000  # rows times fits. Beyond it, the oldest fits are dropped, and redone if need be
FAILED_COST = 1e12  # nats for a fit that is not finite
EDGE_COST = 2.5  # nats, beyond the log of the number of pairs that could have been chosen
MISFIT_COST = 2.0  # nats at 1,000 rows. It grows with them, or small misfits would buy edges in a long table


def default_score(table: Table, family: Family, log_likelihood: float) -> float:
    """The log-likelihood, less a price for each parent that chance seldom pays."""
    columns = len(table.columns)
    chance = math.log(max(columns * (columns - 1) / 2, 10)) + EDGE_COST
    price = chance + MISFIT_COST * (table.rows / 1000) ** 0.75
    return log_likelihood - price * len(family[1])


class Totals(ABC):
    """The scores of one table's families, by child and sorted parents."""

    def __init__(self, table: Table, score: Score) -> None:
        self.table, self.score = table, score
        self.before_batch: Callable[[Totals], None] | None = None  # may report progress, or raise to stop
        self.totals: dict[Family, float] = {}
        self.families: list[list[Family]] = [[] for _ in table.columns]  # of each child, as they were scored

    def fetch(self, families: Iterable[Family]) -> None:
        """Score those of the families that are new."""
        new = [family for family in dict.fromkeys(families) if family not in self.totals]
        for start in range(0, len(new), BATCH):
            if self.before_batch:
                self.before_batch(self)
            batch = new[start : start + BATCH]
            for family, likelihood in zip(batch, self.likelihoods(batch), strict=True):
                self.totals[family] = self.score(self.table, family, likelihood)
                self.families[family[0]].append(family)

    @abstractmethod
    def likelihoods(self, families: list[Family]) -> list[float]:
        """Each family's log-likelihood, less its cost."""

    def gain(self, old: Sequence[Family], new: Sequence[Family]) -> float:
        """How much better the `new` families score than the `old` ones of the same children, once fetched."""
        return sum(map(self.totals.__getitem__, new)) - sum(map(self.totals.__getitem__, old))

    def gain_a_row(self, old: Family, new: Family) -> float:
        """The gain in log-likelihood alone, without what the score charges for parents."""
        price = self.score(self.table, old, 0.0) - self.score(self.table, new, 0.0)
        return (self.gain([old], [new]) + price) / max(int(self.table.usable(new).sum()), 1)


class Scored(NamedTuple):
    """What a search keeps of a `Fit`. `rows` is zero in those that do not inform it."""

    rows: np.ndarray
    cost: float
    residuals: np.ndarray | None


class Scores(Totals):
    """Scores from a learner's fits.

    Where cells are missing, families are observed on different rows. `totals` then only ranks them
    roughly, and `gain` compares them on the rows that they share.
    """

    def __init__(self, table: Table, learner: Learner, score: Score = default_score) -> None:
        super().__init__(table, score)
        self.learner, self.observed = learner, ~np.isnan(table.values)
        self.incomplete = set(np.flatnonzero(~self.observed.all(axis=1)).tolist())
        self._fits: OrderedDict[Family, Scored] = OrderedDict()
        self._gains: dict[tuple[tuple[Family, ...], tuple[Family, ...]], float] = {}

    def fits(self, families: Sequence[Family]) -> list[Scored]:
        new = [family for family in dict.fromkeys(families) if family not in self._fits]
        for family, fit in zip(new, self.learner.fit(new) if new else (), strict=True):
            rows = np.where(self.table.usable(family), fit.rows, 0.0)
            if np.isfinite(rows).all() and np.isfinite(fit.cost):
                self._fits[family] = Scored(rows, fit.cost, fit.residuals)
            else:
                self._fits[family] = Scored(np.where(np.isfinite(rows), rows, 0.0), FAILED_COST, None)
        for family in families:
            self._fits.move_to_end(family)
        while len(self._fits) > len(families) + KEPT_CELLS // self.table.rows:
            self._fits.popitem(last=False)
        return [self._fits[family] for family in families]

    def likelihoods(self, families: list[Family]) -> list[float]:
        fits = self.fits(families)
        if not self.incomplete:
            return [float(fit.rows.sum()) - fit.cost for fit in fits]
        roots = [(child, ()) for child, _ in families]
        likelihoods = []
        for family, fit, root, alone in zip(families, fits, roots, self.fits(roots), strict=True):
            usable = self.table.usable(family)
            gain = (fit.rows - alone.rows)[usable].sum() / max(usable.sum(), 1)
            gain *= self.table.usable(root).sum()
            likelihoods.append(float(alone.rows.sum() + gain) - fit.cost)
        return likelihoods

    def gain(self, old: Sequence[Family], new: Sequence[Family]) -> float:
        if not self.incomplete:
            return super().gain(old, new)
        if (key := (tuple(old), tuple(new))) not in self._gains:
            self._gains[key] = self.contrast(old, new)[0]
        return self._gains[key]

    def contrast(self, old: Sequence[Family], new: Sequence[Family]) -> tuple[float, np.ndarray]:
        """The gain, and each shared row's part in it."""
        signs = dict.fromkeys(sorted({*new} - {*old}), 1) | dict.fromkeys(sorted({*old} - {*new}), -1)
        involved = self.incomplete & {column for child, parents in signs for column in (child, *parents)}
        shared = self.observed[list(involved)].all(axis=0)
        gain, parts = 0.0, np.zeros(shared.sum())
        for (family, sign), fit in zip(signs.items(), self.fits(list(signs)), strict=True):
            rows = fit.rows[shared]
            parts += sign * rows
            gain += sign * self.score(self.table, family, float(rows.sum()) - fit.cost)
        return gain, parts
