"""Where a table's cells are missing, as a small tree for each column, for samples that are to have holes."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.stats import rankdata
from sklearn.tree import DecisionTreeClassifier

from tscm.data.columns import HoleRule
from tscm.data.table import Table
from tscm.inference.refining.settings import HOLES


class _Question(NamedTuple):
    """What a split can ask of a column: its value, whether it has one level, or whether it is missing."""

    column: int
    asks: Literal["value", "level", "missing"]
    code: int = 0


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
    ranks = rankdata(x, axis=1).astype(np.float32)
    ranks = (ranks - ranks.mean(axis=1, keepdims=True)) / ranks.std(axis=1, keepdims=True).clip(1e-6)

    rules: dict[int, tuple[int, tuple[HoleRule, ...]]] = {}
    for index in np.flatnonzero(lacking).tolist():
        holes = ~table.observed[index]
        allowed = np.flatnonzero([turns[question.column] < turns[index] for question in questions])
        if not len(allowed) or holes.all():
            rules[index] = int(turns[index]), (HoleRule((), float(np.average(holes, weights=table.weights))),)
            continue
        asked = allowed[np.argsort(-np.abs(ranks @ holes)[allowed], kind="stable")[: HOLES.questions]]
        # A split must gain more nats than chance would give the best of all the questions.
        nats = HOLES.split_cost + np.log(len(allowed))
        tree = DecisionTreeClassifier(
            criterion="entropy",
            max_leaf_nodes=HOLES.leaves,
            min_impurity_decrease=nats / np.log(2) / table.rows,
            random_state=0,
        ).fit(x[asked].T, holes, table.weights)
        rules[index] = (
            int(turns[index]),
            tuple(_rules(table, tree.tree_, [questions[at] for at in asked], 0, ())),
        )
    return rules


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


def _rules(table: Table, tree: Any, questions: list[_Question], at: int, path: tuple) -> Iterator[HoleRule]:
    """A rule for each leaf below a node. Those on the right come later, and so override those on the left."""
    left, right = tree.children_left[at], tree.children_right[at]
    if left < 0:
        yield HoleRule(path, float(tree.value[at, 0, 1] / tree.value[at, 0].sum()))
        return
    column, asks, code = questions[tree.feature[at]]
    ranges = {
        "missing": (None, True),
        "level": (code - 0.5, code + 0.5),
        "value": (float(tree.threshold[at]), np.inf),
    }
    yield from _rules(table, tree, questions, left, path)
    yield from _rules(table, tree, questions, right, (*path, (table.names[column], *ranges[asks])))
