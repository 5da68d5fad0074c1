"""Where a table's cells are missing, as a small tree for each column, for samples that are to have holes."""

from collections.abc import Iterator
from typing import Annotated, Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import entr

from tscm.data.columns import HoleRule, Name
from tscm.data.table import Table
from tscm.inference.refining.settings import HOLES


class _Question(NamedTuple):
    """What a split can ask of a column: its value, whether it has one level, or whether it is missing."""

    column: int
    asks: Literal["value", "level", "missing"]
    code: int = 0

    def condition(self, table: Table, cut: float) -> tuple[Name, float | None, float]:
        """That the answer is above `cut`, as a `HoleRule` says it."""
        name = table.names[self.column]
        if self.asks == "missing":
            return name, None, True
        return (name, cut, np.inf) if self.asks == "value" else (name, self.code - 0.5, self.code + 0.5)


Path = tuple[tuple[int, float], ...]
"""Questions, each with the cut that its answer is above."""


class _Leaf(NamedTuple):
    """A leaf with its best split."""

    path: Path
    rows: np.ndarray
    gain: float
    question: int
    cut: float


def hole_rules(table: Table) -> dict[int, tuple[int, tuple[HoleRule, ...]]]:
    """For each incomplete column, its turn and its rules. They ask only about fuller columns."""
    if table.observed.all():
        return {}
    rng = np.random.default_rng(0)
    table = table.take(rng.permutation(table.rows)[: min(HOLES.rows, HOLES.cells // len(table.columns))])
    lacking = (~table.observed).sum(axis=1)
    turns = np.argsort(np.argsort(lacking, kind="stable"))
    questions, answers = zip(*_questions(table, rng), strict=True)
    x = np.array(answers, np.float32)
    ranks = pd.DataFrame(x.T).rank().to_numpy(np.float32).T
    ranks = (ranks - ranks.mean(axis=1, keepdims=True)) / ranks.std(axis=1, keepdims=True).clip(1e-6)
    weights = np.ones(table.rows) if table.weights is None else table.weights / table.weights.mean()

    def rules(index: int) -> tuple[HoleRule, ...]:
        holes = ~table.observed[index]
        allowed = np.flatnonzero([turns[question.column] < turns[index] for question in questions])
        asked = allowed[np.argsort(-np.abs(ranks @ holes)[allowed], kind="stable")[: HOLES.questions]]
        # A split must gain more nats than chance would give the best of all the questions.
        cost = HOLES.split_cost + np.log(max(len(allowed), 1))
        return tuple(
            HoleRule(tuple(questions[asked[at]].condition(table, cut) for at, cut in path), chance)
            for path, chance in _leaves(x[asked], holes, weights, cost)
        )

    return {index: (int(turns[index]), rules(index)) for index in np.flatnonzero(lacking).tolist()}


def _questions(table: Table, rng: np.random.Generator) -> Iterator[tuple[_Question, np.ndarray]]:
    """Each question with its answers. A missing cell answers as a random known one does."""
    for index, (column, values, seen) in enumerate(
        zip(table.columns, table.values, table.observed, strict=True)
    ):
        if not seen.all():
            yield _Question(index, "missing"), ~seen
        if not seen.any():
            continue
        values = np.where(seen, values, rng.choice(values[seen], len(values)))
        if column.is_numeric:
            yield _Question(index, "value"), values
            continue
        for code in np.argsort(-np.bincount(values.astype(int)), kind="stable")[: HOLES.levels]:
            yield _Question(index, "level", int(code)), values == code


def _leaves(
    x: Annotated[np.ndarray, "questions rows"], holes: np.ndarray, weights: np.ndarray, cost: float
) -> list[tuple[Path, float]]:
    """A classification tree, grown best first: the path to each leaf, and the share of holes in it.

    A path lists only its turns to the right. Those leaves come later, and so override the ones on the left.
    """

    def leaf(path: Path, rows: np.ndarray) -> _Leaf:
        return _Leaf(path, rows, *_best_split(x[:, rows], holes[rows], weights[rows]))

    leaves = [leaf((), np.arange(len(holes)))]
    while len(leaves) < HOLES.leaves:
        best = int(np.argmax([each.gain for each in leaves]))
        path, rows, gain, question, cut = leaves[best]
        if gain < cost:
            break
        is_right = x[question, rows] > cut
        leaves[best : best + 1] = leaf(path, rows[~is_right]), leaf((*path, (question, cut)), rows[is_right])
    return [(each.path, float(np.average(holes[each.rows], weights=weights[each.rows]))) for each in leaves]


def _best_split(x: np.ndarray, holes: np.ndarray, weights: np.ndarray) -> tuple[float, int, float]:
    """The nats that it gains, its question and its cut."""
    if not len(x) or holes.all() or not holes.any():
        return 0.0, 0, 0.0
    order = np.argsort(x, axis=1)
    x = np.take_along_axis(x, order, axis=1)
    counts = np.array([weights * holes, weights * ~holes])
    questions, places = np.nonzero(np.diff(x, axis=1))
    if not len(places):
        return 0.0, 0, 0.0

    def entropy(counts: np.ndarray) -> np.ndarray:
        return entr(counts.clip(0)).sum(axis=0) - entr(counts.clip(0).sum(axis=0))

    total = counts.sum(axis=1, keepdims=True)
    left = counts[:, order].cumsum(axis=2)[:, questions, places]
    gains = entropy(total) - entropy(left) - entropy(total - left)
    question, place = questions[gains.argmax()], places[gains.argmax()]
    return float(gains.max()), int(question), float(x[question, place : place + 2].mean(dtype=float))
