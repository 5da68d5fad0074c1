"""Variable selection by optimal trees: a parent is selected if the best tree asks about it."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np

from tscm.data.counting import commonest, pooled
from tscm.data.table import Family, Table
from tscm.inference.paper.optimal_trees import LEAF, optimal_tree

DEPTH = 3
QUESTIONS = 7  # about one column: cuts at its octiles, or its commonest levels
MAX_QUESTIONS = 2048  # about all the offered columns; a very wide table gets fewer for each
SHORTLIST = 10  # columns that a tree of full depth chooses among
MAX_CLASSES = 10
MAX_ROWS = 4096
LEAST_PRICE = 0.01  # of a split, as a share of the loss with no split


def tree_selector(table: Table, families: Sequence[Family]) -> list[tuple[int, ...]]:
    """For each family, the offered parents that the child's optimal tree of depth three splits on."""
    return [_select(table, child, offered) for child, offered in families]


def _select(table: Table, child: int, offered: tuple[int, ...]) -> tuple[int, ...]:
    rows = np.flatnonzero(table.usable((child, ())))
    rows = np.random.default_rng(0).permutation(rows)[:MAX_ROWS]
    if not offered or len(rows) < 2:
        return ()
    target, classify = table.values[child, rows], table.columns[child].is_categorical
    if classify:
        target = pooled(target, MAX_CLASSES)
    count = int(np.clip(MAX_QUESTIONS // len(offered), 1, QUESTIONS))
    blocks = [_answers(table.values[p, rows], table.columns[p].is_categorical, count) for p in offered]
    answers, about = np.hstack(blocks), np.repeat(offered, [block.shape[1] for block in blocks])
    price = max(LEAST_PRICE, 2 * np.log(len(rows)) / len(rows))

    def used(answers: np.ndarray, about: np.ndarray, depth: int) -> set[int]:
        if not about.size:
            return set()
        tree = optimal_tree(answers, target, classify=classify, depth=depth, price=price)
        return {int(about[question]) for question in tree.questions if question != LEAF}

    if len(offered) > SHORTLIST:
        shortlist: list[int] = []
        while len(shortlist) < SHORTLIST and (more := used(answers & ~np.isin(about, shortlist), about, 2)):
            shortlist += more
        answers, about = answers[:, np.isin(about, shortlist)], about[np.isin(about, shortlist)]
    return tuple(sorted(used(answers, about, DEPTH)))


def _answers(values: np.ndarray, labels: bool, count: int) -> Annotated[np.ndarray, "rows questions"]:
    """Yes/no questions about one column. A missing cell answers no to all of them."""
    seen = values[~np.isnan(values)]
    if labels or not seen.size:
        return values[:, None] == commonest(seen, count)
    return values[:, None] <= np.unique(np.quantile(seen, np.arange(1, count + 1) / (count + 1)))
