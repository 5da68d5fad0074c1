"""Exact draws of an outcome from a leaf of probabilities, in NumPy, without working out all of them.

A blend is a mixture, and so is a forest. A row therefore picks one part or one tree, and reads only that.
"""

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from numpy.random import Generator

from tscm.model.mechanisms.checks import require_count
from tscm.model.parts.combined import Blend, Restricted
from tscm.model.parts.forest import Forest
from tscm.model.parts.leaves import Constant, Softmax
from tscm.model.parts.parents import Parents
from tscm.model.parts.partitions import Grid
from tscm.model.parts.searching import count_within

Outcomes = Annotated[np.ndarray, "rows"]
Chooser = Callable[[Parents, np.ndarray, Generator], Outcomes]
"""Takes a uniform number for each row, which decides its outcome, and a generator for any steps before that.

Each part spawns its own generator, so that further rows change no earlier one.
"""
_MOST_PROBABILITIES = 2**20  # that are held at once
_TOLERANCE = 1e-4  # of a sum of probabilities that were stored in 32 bits


def by_inversion(probabilities: Annotated[Any, "rows outcomes"], uniform: np.ndarray) -> Outcomes:
    """The outcome at which each row's cdf passes its uniform number."""
    totals = np.array(probabilities.T, order="C")
    for outcome in range(1, len(totals)):  # several times as fast as `cumsum` along a short axis
        totals[outcome] += totals[outcome - 1]
    return (totals[:-1] <= uniform * totals[-1]).sum(axis=0, dtype=np.int32)


def chooser(leaf: Any, count: int) -> Chooser | None:
    """What draws from a NumPy leaf. None unless it is sure to give `count` probabilities in each row."""
    if type(leaf) is Softmax:
        return _from_all(leaf, count)
    if type(leaf) is Constant:
        return _from_table(leaf.value[None], count, lambda parents, rng: 0)
    if type(leaf) is Grid and leaf.leaves.is_table:
        return _from_table(leaf.leaves.table, count, lambda parents, rng: leaf.region(parents))
    if type(leaf) is Forest and not leaf.rounded:
        return _from_forest(leaf, count)
    if type(leaf) is Blend:
        return _from_mixture(leaf, count)
    return _by_rejection(leaf, count) if type(leaf) is Restricted else None


def _from_all(leaf: Any, count: int) -> Chooser:
    """Inversion of each row's own cdf."""

    def choose(parents: Parents, uniform: np.ndarray, rng: Generator) -> Outcomes:
        outcomes = []
        for rows in np.array_split(np.arange(parents.rows), -(-parents.rows * count // _MOST_PROBABILITIES)):
            probabilities = leaf(parents.take(rows))
            require_count(probabilities.shape[1:], count)
            outcomes.append(by_inversion(probabilities, uniform[rows]))
        return np.concatenate(outcomes)

    return choose


def _from_table(
    table: Annotated[np.ndarray, "entries outcomes"], count: int, entries: Callable[[Parents, Generator], Any]
) -> Chooser | None:
    """Inversion of the cdf in each row's entry."""
    if table.shape[1:] != (count,):
        return None
    totals = table.cumsum(axis=1)
    if table.min() < 0 or not np.allclose(totals[:, -1], 1, rtol=0, atol=_TOLERANCE):
        return None
    cdfs = (totals / totals[:, -1:]).ravel()

    def choose(parents: Parents, uniform: np.ndarray, rng: Generator) -> Outcomes:
        return count_within(cdfs, count * entries(parents, rng), count - 1, uniform)

    return choose


def _from_forest(forest: Forest, count: int) -> Chooser | None:
    def final_nodes(parents: Parents, rng: Generator) -> Any:
        trees = rng.integers(len(forest.values), size=parents.rows)
        return forest.router(parents)(trees)

    return _from_table(forest.values.reshape(-1, *forest.values.shape[2:]), count, final_nodes)


def _from_mixture(blend: Blend, count: int) -> Chooser | None:
    pick = chooser(Constant(blend.weights), len(blend.leaves))
    parts = [chooser(leaf, count) for leaf in blend.leaves]
    if pick is None or None in parts:
        return None

    def choose(parents: Parents, uniform: np.ndarray, rng: Generator) -> Outcomes:
        picked, outcomes = pick(parents, rng.random(parents.rows), rng), np.zeros(parents.rows, int)
        for index, (part, own) in enumerate(zip(filter(None, parts), rng.spawn(len(parts)), strict=True)):
            if len(rows := np.flatnonzero(picked == index)):
                outcomes[rows] = part(parents.take(rows), uniform[rows], own)
        return outcomes

    return choose


def _by_rejection(leaf: Restricted, count: int) -> Chooser | None:
    """An unrestricted draw is kept with the chance that its factor gives. The other rows are worked out."""
    if (unrestricted := chooser(leaf.probabilities, count)) is None:
        return None
    factors = [np.exp(table - table.max()) for table in leaf.log_factors]

    def choose(parents: Parents, uniform: np.ndarray, rng: Generator) -> Outcomes:
        outcomes, chances = unrestricted(parents, uniform, rng.spawn(1)[0]), np.ones(parents.rows)
        for table, entries in zip(factors, leaf.entries(parents), strict=True):
            chances *= table[entries, outcomes]
        test, again = rng.random((parents.rows, 2)).T
        if len(rejected := np.flatnonzero(test >= chances)):
            outcomes[rejected] = _from_all(leaf, count)(parents.take(rejected), again[rejected], rng)
        return outcomes

    return choose
