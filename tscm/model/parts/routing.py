"""The structure of nested splits, and two ways to send rows down them."""

import itertools
from collections.abc import Callable, Hashable
from typing import Annotated, Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tscm.data.columns import Name
from tscm.model.parts.nodes import Numbers
from tscm.model.parts.parents import Parents
from tscm.model.parts.stacks import choose, look_up

_MANY_ROWS = 20_000  # past this, the time to run matters more than the time to compile
T = TypeVar("T")
Levels = tuple[Hashable, ...]


class Fork(NamedTuple):
    """A test and what lies on each side of it. A side that is None is a leaf."""

    parent: Name
    levels: Levels | None  # None where a threshold decides
    left: "Fork | None"
    right: "Fork | None"


def fold(root: Fork | None, on_leaf: Callable[[int], T], on_fork: Callable[[int, Fork, T, T], T]) -> T:
    """Combine the two sides of each fork. Both functions take the position of their leaf or fork first."""
    leaves, forks = itertools.count(), itertools.count()

    def visit(fork: Fork | None) -> T:
        if fork is None:
            return on_leaf(next(leaves))
        return on_fork(next(forks), fork, visit(fork.left), visit(fork.right))

    return visit(root)


def count_leaves(root: Fork | None) -> int:
    return 1 if root is None else count_leaves(root.left) + count_leaves(root.right)


def tests_of(root: Fork | None) -> list[tuple[Name, Levels | None]]:
    """The distinct pairs of a parent and a set of levels that the forks read."""
    if root is None:
        return []
    return list(dict.fromkeys([(root.parent, root.levels), *tests_of(root.left), *tests_of(root.right)]))


def select(root: Fork, thresholds: Numbers, parents: Parents, values: list[Array]) -> Array:
    """Each row's leaf's value, by a select at every fork: fast to run, but slow to compile."""

    def on_fork(at: int, fork: Fork, left: Array, right: Array) -> Array:
        return choose(_goes_left(fork, thresholds, at, parents), left, right)

    return fold(root, values.__getitem__, on_fork)


def route(root: Fork, thresholds: Numbers, parents: Parents) -> Annotated[Array, "rows"]:
    """Each row's leaf: by selects near the root, and from there by a loop of look-ups.

    Nodes are numbered forks first, and a leaf is its own child. A node's code is its number followed by
    the bits of its test's position, which saves a look-up.
    """
    count, tests = len(thresholds), tests_of(root)
    bits, forks = len(tests).bit_length(), {}
    children = np.repeat(np.arange(2 * count + 1, dtype=np.int32) << bits, 2).reshape(-1, 2)

    def record(at: int, fork: Fork, left: tuple[int, int], right: tuple[int, int]) -> tuple[int, int]:
        children[at], forks[at] = (left[0], right[0]), fork
        return at << bits | tests.index(fork[:2]), 1 + max(left[1], right[1])

    def top(code: int, levels: int) -> Any:
        if (at := code >> bits) >= count or not levels:
            return np.int32(code)
        sides = (top(int(child), levels - 1) for child in children[at])
        return jnp.where(_goes_left(forks[at], thresholds, at, parents), *sides)

    start, depth = fold(root, lambda leaf: (count + leaf << bits, 0), record)
    cuts = jax.lax.stop_gradient(thresholds)

    def descend(_: int, code: Array) -> Array:
        at, right = code >> bits, jnp.zeros(parents.rows, bool)
        cut = look_up(cuts, jnp.minimum(at, count - 1))
        for index, (name, levels) in enumerate(tests):
            beyond = parents[name] > cut if levels is None else parents.group(name, [levels]) > 0
            right |= (code - (at << bits) == index) & beyond
        return look_up(children.ravel(), 2 * at + right)

    selected = 7 if parents.rows > _MANY_ROWS else 3
    if depth <= selected:
        return (top(start, depth) >> bits) - count
    selected -= 1  # XLA would inline a loop of one turn, and then repeat its work
    return (jax.lax.fori_loop(selected, depth, descend, top(start, selected)) >> bits) - count


def _goes_left(fork: Fork, thresholds: Numbers, at: int, parents: Parents) -> Array:
    if fork.levels is None:
        return parents[fork.parent] <= thresholds[at]
    return parents.group(fork.parent, [fork.levels]) == 0
