"""Scores of families, fitted in batches and kept. A graph's score is the sum of its families'."""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from tscm.inference.protocols import Learner, Score
from tscm.inference.table import Family, Table

BATCH = 64
EDGE_COST = 2.5  # nats, beyond the log of the number of pairs that could have been chosen
EDGE_SHARE = 0.002  # nats a row, so that a mechanism's small misfit cannot buy an edge in a long table


def default_score(table: Table, family: Family, log_likelihood: float) -> float:
    """The log-likelihood, less a price for each parent that chance seldom pays."""
    columns = len(table.columns)
    price = math.log(max(columns * (columns - 1) / 2, 10)) + EDGE_COST + EDGE_SHARE * table.rows
    return log_likelihood - price * len(family[1])


class Scores:
    """The scores of one table's families, by child and sorted parents.

    Where cells are missing, families are observed on different rows. `totals` then only ranks them
    roughly, and `gain` compares them on the rows that they share.
    """

    def __init__(self, table: Table, learner: Learner, score: Score = default_score) -> None:
        self.table, self.learner, self.score = table, learner, score
        self.before_batch: Callable[[Scores], None] | None = None  # may report progress, or raise to stop
        self.totals: dict[Family, float] = {}
        self.families: list[list[Family]] = [[] for _ in table.columns]  # of each child, as they were fitted
        self.observed = ~np.isnan(table.values)
        self.incomplete = {int(column) for column in np.flatnonzero(~self.observed.all(axis=1))}
        self._fits: dict[Family, tuple[np.ndarray, float]] = {}

    def fetch(self, families: Iterable[Family]) -> None:
        """Score those of the families that are new."""
        new = [family for family in dict.fromkeys(families) if family not in self.totals]
        if self.incomplete:
            new = [
                *dict.fromkeys((c, ()) for c, _ in new if (c, ()) not in self.totals),
                *(f for f in new if f[1]),
            ]
        for start in range(0, len(new), BATCH):
            if self.before_batch:
                self.before_batch(self)
            batch = new[start : start + BATCH]
            for family, (rows, cost) in zip(batch, self._fit(batch), strict=True):
                total = float(rows.sum())
                if self.incomplete:
                    self._fits[family] = rows.astype(np.float32), cost
                    usable, alone = self.table.usable(family), self._fits[family[0], ()][0]
                    scale = self.table.usable((family[0], ())).sum() / max(usable.sum(), 1)
                    total = float(alone.sum(dtype=float) + scale * (total - alone[usable].sum(dtype=float)))
                self.totals[family] = self.score(self.table, family, total - cost)
                self.families[family[0]].append(family)

    def gain(self, old: Sequence[Family], new: Sequence[Family]) -> float:
        """How much better the `new` families score than the `old` ones of the same children. All are fetched."""
        if not self.incomplete:
            return sum(map(self.totals.__getitem__, new)) - sum(map(self.totals.__getitem__, old))
        return self.contrast(old, new)[0]

    def gain_a_row(self, old: Family, new: Family) -> float:
        """The gain in log-likelihood alone, without what the score charges for parents."""
        price = self.score(self.table, old, 0.0) - self.score(self.table, new, 0.0)
        return (self.gain([old], [new]) + price) / self._rows(new)

    def _rows(self, family: Family) -> int:
        return max(int(self.table.usable(family).sum()), 1)

    def contrast(self, old: Sequence[Family], new: Sequence[Family]) -> tuple[float, np.ndarray]:
        """The gain, and each shared row's part in it."""
        signs = dict.fromkeys(sorted({*new} - {*old}), 1) | dict.fromkeys(sorted({*old} - {*new}), -1)
        if unseen := [family for family in signs if family not in self._fits]:
            self._fits.update(zip(unseen, self._fit(unseen), strict=True))
        involved = self.incomplete & {column for child, parents in signs for column in (child, *parents)}
        shared = self.observed[list(involved)].all(axis=0)
        gain, parts = 0.0, np.zeros(self.table.rows)
        for family, sign in signs.items():
            rows, cost = self._fits[family]
            parts += sign * rows
            gain += sign * self.score(self.table, family, float(rows.sum(where=shared, dtype=float)) - cost)
        return gain, parts[shared]

    def _fit(self, families: list[Family]) -> list[tuple[np.ndarray, float]]:
        fits = zip(families, self.learner.fit(families), strict=True)
        return [(np.where(self.table.usable(family), fit.rows, 0.0), fit.cost) for family, fit in fits]
