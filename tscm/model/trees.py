"""The structure of nested splits, and two ways to send rows down them."""

import itertools
from collections.abc import Callable, Hashable
from typing import Annotated, Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tscm.model.columns import Name
from tscm.model.nodes import Numbers
from tscm.model.parents import Parents
from tscm.model.stacks import choose, look_up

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


def select(root: Fork, thresholds: Numbers, parents: Parents, on_leaf: Callable[[int], Array]) -> Array:
    """Each row's leaf's value, by a select at every fork: fast to run, but the program grows with the tree."""
    return fold(root, on_leaf, lambda at, fork, a, b: choose(_goes_left(fork, thresholds, at, parents), a, b))


def route(root: Fork, thresholds: Numbers, parents: Parents) -> Annotated[Array, "rows"]:
    """Each row's leaf: by selects near the root, and from there by a loop of look-ups."""
    forks, tests = len(thresholds), tests_of(root)
    # Nodes are numbered forks first. A leaf is its own child.
    children = np.repeat(np.arange(2 * forks + 1, dtype=np.int32), 2).reshape(-1, 2)
    test = np.zeros(2 * forks + 1, np.int32)
    found: dict[int, Fork] = {}

    def record(at: int, fork: Fork, left: tuple[int, int], right: tuple[int, int]) -> tuple[int, int]:
        children[at], test[at], found[at] = (left[0], right[0]), tests.index(fork[:2]), fork
        return at, 1 + max(left[1], right[1])

    def top(at: int, levels: int) -> Any:
        if at >= forks or not levels:
            return at
        sides = (top(int(child), levels - 1) for child in children[at])
        return jnp.where(_goes_left(found[at], thresholds, at, parents), *sides)

    depth = fold(root, lambda leaf: (forks + leaf, 0), record)[1]
    selected = 6 if parents.rows > 20_000 else 3
    if depth <= selected:
        return top(0, depth) - forks

    cuts = jnp.pad(jax.lax.stop_gradient(thresholds), (0, forks + 1))
    values = [parents[name] if levels is None else parents.group(name, [levels]) for name, levels in tests]

    def descend(at: Array) -> Array:
        which, cut, right = look_up(test, at), look_up(cuts, at), jnp.zeros(parents.rows, bool)
        for index, ((_, levels), value) in enumerate(zip(tests, values, strict=True)):
            right |= (which == index) & (value > (cut if levels is None else 0))
        return look_up(children.ravel(), 2 * at + right).astype(at.dtype)

    return jax.lax.while_loop(lambda at: (at < forks).any(), descend, top(0, selected).astype(int)) - forks


def _goes_left(fork: Fork, thresholds: Numbers, at: int, parents: Parents) -> Array:
    if fork.levels is None:
        return parents[fork.parent] <= thresholds[at]
    return parents.group(fork.parent, [fork.levels]) == 0
