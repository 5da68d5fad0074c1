"""Partitions: regions of the parents' space, with a leaf in each. A partition is a leaf too, so they nest."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tscm._util.errors import InputError, listing
from tscm.data.columns import Column, Name
from tscm.model.parts.conditions import Among, Between, Condition
from tscm.model.parts.leaves import Leaf, LeafLike, as_leaf, parents_of
from tscm.model.parts.nodes import Numbers, assign, join, node, parameter, static, traced
from tscm.model.parts.parents import Parents, require_levels, require_number
from tscm.model.parts.routing import Fork, Levels, count_leaves, fold, route, select, tests_of
from tscm.model.parts.stacks import Stack
from tscm.model.parts.steps import Scales


class Partition(ABC):
    """Regions with a leaf in each. A subclass says what it `reads`, and which `region` a row is in.

    Examples:
        >>> isinstance(tscm.Split("x", 0.0, 1.0, 2.0), tscm.Partition)
        True
    """

    leaves: Stack

    def widths(self) -> Mapping[Name, Numbers]:
        """How far this partition itself blurs its cuts on each parent. By default they are hard."""
        return {}

    def __post_init__(self) -> None:
        assign(self, leaves=Stack(self.leaves))

    @property
    @abstractmethod
    def reads(self) -> tuple[Name, ...]:
        """The parents that decide the region."""

    @abstractmethod
    def region(self, parents: Parents) -> Annotated[Array, "rows"]:
        """Each row's position in `leaves`."""

    def shares(self, parents: Parents) -> Annotated[Array, "regions rows"]:
        """How far each row is in each region, when `parents.softness` blurs the borders."""
        return jax.nn.one_hot(self.region(parents), len(self.leaves), axis=0)

    def conditions(self) -> Sequence[tuple[Condition, ...]]:
        """What holds in each region."""
        return [(f"{type(self).__name__} region {index}",) for index in range(len(self.leaves))]

    @property
    def parents(self) -> tuple[Name, ...]:
        return parents_of([self.leaves], self.reads)

    def __call__(self, parents: Parents) -> Array:
        if softness := {**parents.softness, **self.widths()}:
            shares = self.shares(replace(parents, softness=softness))
            return jnp.einsum("lr,lr...->r...", shares, self.leaves.everywhere(parents))
        return self.leaves.pick(self.region(parents), parents)

    def __str__(self) -> str:
        return "\n".join(
            f"{leaf}  if {' and '.join(map(str, conditions))}" if conditions else str(leaf)
            for conditions, leaf in regions(self)
        )


def regions(leaf: Leaf) -> Iterator[tuple[tuple[Condition, ...], Leaf]]:
    """The regions of a leaf, through any nested partitions.

    Args:
        leaf: A partition. Any other leaf has one region, with no conditions.

    Yields:
        The conditions that hold in a region, and its innermost leaf.

    Examples:
        >>> for conditions, leaf in tscm.regions(tscm.Split("x", 0.5, 1.0, 2.0)):
        ...     print(*conditions, "->", leaf)
        x <= 0.5 -> 1
        x > 0.5 -> 2
    """
    if not isinstance(leaf, Partition):
        yield (), leaf
        return
    for outer, member in zip(leaf.conditions(), leaf.leaves, strict=True):
        for inner, innermost in regions(member):
            yield outer + inner, innermost


def as_levels(levels: Collection[Hashable]) -> Levels:
    """Levels in an order that does not depend on the hash seed."""
    return tuple(sorted((x.item() if isinstance(x, np.generic) else x for x in levels), key=repr))


@node
class Split(Partition):
    """`left` where `parent <= threshold`, or where it is in a set of levels; `right` elsewhere.

    Nested hard splits are held flat: `thresholds` from the root down, left side first, and `leaves` from left
    to right.

    Args:
        parent: The variable that decides.
        threshold: A number, or a set of levels.
        left: A number, a leaf or a partition.
        right: Likewise.
        softness: A width in the parent's units. With it, `left` has the weight
            `sigmoid((threshold - parent) / softness)` and `right` the rest, so the threshold has a gradient.

    Examples:
        >>> print(tscm.Split("age", 50, 1.0, tscm.Linear({"age": 0.1})))
        1  if age <= 50
        0.1 * age  if age > 50
    """

    thresholds: Annotated[Numbers, "forks"]
    leaves: Stack
    root: Fork = static()
    softness: Numbers | None

    def __init__(
        self, parent: Name, threshold: Any, left: LeafLike, right: LeafLike, softness: Numbers | None = None
    ) -> None:
        threshold = {threshold} if isinstance(threshold, str) else threshold
        levels = as_levels(threshold) if isinstance(threshold, set | frozenset | list | tuple) else None
        cut = parameter(threshold if levels is None else 0.0, f"The threshold on {parent!r}")
        if cut.ndim:
            raise InputError(f"A Split on {parent!r} takes one threshold or a set of levels. See Grid.")
        if softness is not None and levels is not None:
            raise InputError(f"A Split on levels of {parent!r} cannot be soft.")
        thresholds, leaves, forks = [cut[None]], [], []
        for side in as_leaf(left), as_leaf(right):
            flat: Any = side if isinstance(side, Split) and softness is side.softness is None else None
            thresholds += [] if flat is None else [flat.thresholds]
            leaves.append(side if flat is None else flat.leaves)
            forks.append(None if flat is None else flat.root)
        assign(self, thresholds=join(thresholds), leaves=Stack(leaves), root=Fork(parent, levels, *forks))
        assign(self, softness=_width(softness))

    def widths(self) -> Mapping[Name, Numbers]:
        return {} if self.softness is None else {self.parent: self.softness}

    @property
    def parent(self) -> Name:
        return self.root.parent

    @property
    def threshold(self) -> Any:
        return self.thresholds[0] if self.root.levels is None else frozenset(self.root.levels)

    @property
    def left(self) -> Leaf:
        return self._side(self.root.left, 1, 0)

    @property
    def right(self) -> Leaf:
        before = count_leaves(self.root.left)
        return self._side(self.root.right, before, before)

    def _side(self, root: Fork | None, first_fork: int, first_leaf: int) -> Leaf:
        if root is None:
            return self.leaves[first_leaf]
        side, count = object.__new__(Split), count_leaves(root)
        thresholds = self.thresholds[first_fork : first_fork + count - 1]
        assign(side, root=root, thresholds=thresholds, leaves=self.leaves[first_leaf : first_leaf + count])
        assign(side, softness=None)
        return side

    @property
    def reads(self) -> tuple[Name, ...]:
        return tuple(dict.fromkeys(parent for parent, _ in tests_of(self.root)))

    def check(self, columns: Mapping[Name, Column]) -> None:
        for parent, levels in tests_of(self.root):
            if levels is None:
                require_number(columns[parent], "Split on a set of its levels")
            else:
                require_levels(columns[parent], levels)

    def __call__(self, parents: Parents) -> Array:
        if parents.softness or self.widths() or not self.leaves.few_and_cheap():
            return super().__call__(parents)
        return select(self.root, self.thresholds, parents, [leaf(parents) for leaf in self.leaves])

    def region(self, parents: Parents) -> Array:
        if parents.in_numpy:
            positions: Any = np.broadcast_to(np.arange(len(self.leaves)), (parents.rows, len(self.leaves))).T
            return select(self.root, self.thresholds, parents, positions)
        return route(self.root, self.thresholds, parents)

    def shares(self, parents: Parents) -> Array:
        def divide(at: int, fork: Fork, left: Array, right: Array) -> Array:
            if fork.levels is None:
                share = parents.below(fork.parent, self.thresholds[at])
            else:
                share = 1 - parents.group(fork.parent, [fork.levels])
            return jnp.concatenate([share * left, (1 - share) * right])

        return fold(self.root, lambda _: jnp.ones((1, parents.rows)), divide)

    def stepped(self, step: "Split", scales: Scales) -> dict[str, Any]:
        cut_on = fold(self.root, lambda _: [], lambda _, fork, left, right: [fork.parent, *left, *right])
        spreads = jnp.array([scales.spreads[parent] for parent in cut_on])
        return {"thresholds": self.thresholds + spreads * step.thresholds, "softness": self.softness}

    def conditions(self) -> Sequence[tuple[Condition, ...]]:
        def extend(at: int, fork: Fork, left: list[Any], right: list[Any]) -> list[Any]:
            name, cut = fork.parent, self.thresholds[at]
            if fork.levels is None:
                below, above = (
                    Between(name, None, cut, self.softness),
                    Between(name, cut, None, self.softness),
                )
                return _after(below, left) + _after(above, right)
            return _after(Among(name, fork.levels), left) + _after(Among(name, fork.levels, False), right)

        return fold(self.root, lambda _: [()], extend)


def _width(softness: Numbers | None) -> Numbers | None:
    if softness is None:
        return None
    width = parameter(softness, "The softness")
    if width.ndim or not (traced(width) or 0 < width < np.inf):
        raise InputError(f"The softness must be a positive number, or None for a hard cut, not {softness!r}.")
    return width


def _after(first: Condition, paths: list[tuple[Condition, ...]]) -> list[tuple[Condition, ...]]:
    return [(first, *path) for path in paths]


@node
class Grid(Partition):
    """Every combination of one interval or group of levels of each parent.

    Args:
        axes: For each parent, its sorted cuts or its groups of levels. A value on a cut goes below it.
        leaves: A flat list, in which the last parent varies fastest.
        softness: A width that blurs every cut as in `Split`, or `{parent: width}` for each parent with cuts.

    Examples:
        >>> len(tscm.Grid({"age": [30, 60], "sex": [["f"], ["m"]]}, [1, 2, 3, 4, 5, 6]).leaves)
        6
    """

    cuts: tuple[Numbers | None, ...]
    leaves: Stack
    groups: tuple[tuple[Name, tuple[Levels, ...] | None], ...] = static()
    blurs: tuple[Numbers, ...]  # one for each parent with cuts, or none

    def __init__(self, axes: Mapping[Name, Any], leaves: Sequence[LeafLike], softness: Any = None) -> None:
        read = [_axis(name, axis) for name, axis in axes.items()]
        groups = tuple((name, groups) for name, (_, groups) in zip(axes, read, strict=True))
        assign(self, cuts=tuple(cuts for cuts, _ in read), groups=groups, leaves=Stack(leaves))
        sizes = [len(cuts) + 1 if groups is None else len(groups) for cuts, groups in read]
        if len(self.leaves) != math.prod(sizes):
            raise InputError(
                f"A Grid of shape {sizes} needs {math.prod(sizes)} leaves, not {len(self.leaves)}."
            )

        by_parent = softness if isinstance(softness, Mapping) else dict.fromkeys(self._cut_on, softness)
        if set(by_parent) != set(self._cut_on):
            raise InputError(
                f"The softness needs a width for each parent with cuts: {listing(self._cut_on)}."
            )
        assign(
            self, blurs=() if softness is None else tuple(_width(by_parent[name]) for name in self._cut_on)
        )

    @property
    def _cut_on(self) -> list[Name]:
        return [name for name, groups in self.groups if groups is None]

    @property
    def softness(self) -> dict[Name, Numbers] | None:
        return dict(self.widths()) or None

    def widths(self) -> Mapping[Name, Numbers]:
        return dict(zip(self._cut_on, self.blurs, strict=False))

    @property
    def axes(self) -> dict[Name, Any]:
        return {name: groups or cuts for (name, groups), cuts in zip(self.groups, self.cuts, strict=True)}

    @property
    def reads(self) -> tuple[Name, ...]:
        return tuple(name for name, _ in self.groups)

    def check(self, columns: Mapping[Name, Column]) -> None:
        for name, groups in self.groups:
            if groups is None:
                require_number(columns[name], "Give Grid a list of groups of its levels")
                continue
            require_levels(columns[name], listed := [level for group in groups for level in group])
            if not len(listed) == len(set(listed)) == len(columns[name].levels):
                raise InputError(f"The groups of a Grid must hold each level of {name!r} exactly once.")

    def region(self, parents: Parents) -> Array:
        region = parents.xp.zeros(parents.rows, int)
        for name, axis in self.axes.items():
            if isinstance(axis, tuple):
                region = region * len(axis) + parents.group(name, axis).clip(max=len(axis) - 1)
            else:
                region = region * (len(axis) + 1) + _interval(axis, parents, name)
        return region

    def shares(self, parents: Parents) -> Array:
        shares = jnp.ones((1, parents.rows))
        for name, axis in self.axes.items():
            if isinstance(axis, tuple):
                along = jax.nn.one_hot(parents.group(name, axis), len(axis), axis=0)
            else:
                below = parents.below(name, jnp.sort(axis)[:, None])
                along = jnp.diff(below, axis=0, prepend=0.0, append=1.0)
            shares = (shares[:, None] * along).reshape(-1, parents.rows)
        return shares

    def stepped(self, step: "Grid", scales: Scales) -> dict[str, Any]:
        cuts = tuple(
            None if axis is None else jnp.sort(axis + scales.spreads[parent] * change)
            for parent, axis, change in zip(self.reads, self.cuts, step.cuts, strict=True)
        )
        return {"cuts": cuts, "blurs": self.blurs}

    def conditions(self) -> Sequence[tuple[Condition, ...]]:
        choices: list[Sequence[Condition]] = []
        for name, axis in self.axes.items():
            if isinstance(axis, tuple):
                choices.append([Among(name, group) for group in axis])
            elif len(axis):
                intervals, width = itertools.pairwise([None, *axis, None]), self.widths().get(name)
                choices.append([Between(name, low, high, width) for low, high in intervals])
        return list(itertools.product(*choices))


def _axis(name: Name, axis: Any) -> tuple[Any, Any]:
    if isinstance(axis, list | tuple) and axis and isinstance(axis[0], set | frozenset | list | tuple):
        return None, tuple(as_levels(group) for group in axis)
    cuts = parameter(axis, f"The cuts on {name!r}")
    if cuts.ndim != 1 or (not traced(cuts) and (np.diff(cuts) < 0).any()):
        raise InputError(f"The cuts on {name!r} must be a list in increasing order.")
    return cuts, None


def _interval(cuts: Numbers, parents: Parents, name: Name) -> Array:
    if len(cuts) > 32:
        return parents.xp.searchsorted(cuts, parents[name])
    return sum((parents[name] > cut for cut in cuts), parents.xp.zeros(parents.rows, int))


@node
class Where(Partition):
    """`inside` where a predicate holds, else `outside`.

    Args:
        predicate: A JAX function whose arguments are named after parents, or a leaf.
        inside: A number, a leaf or a partition.
        outside: Likewise.

    Examples:
        >>> tscm.Where(lambda a, b: a > b, 1.0, 0.0).parents
        ('a', 'b')
    """

    predicate: Leaf
    leaves: Stack

    def __init__(self, predicate: LeafLike, inside: LeafLike, outside: LeafLike) -> None:
        assign(self, predicate=as_leaf(predicate), leaves=Stack([inside, outside]))

    @property
    def inside(self) -> Leaf:
        return self.leaves[0]

    @property
    def outside(self) -> Leaf:
        return self.leaves[1]

    @property
    def reads(self) -> tuple[Name, ...]:
        return self.predicate.parents

    def region(self, parents: Parents) -> Array:
        return jnp.where(self.predicate(parents), 0, 1)

    def conditions(self) -> Sequence[tuple[Condition, ...]]:
        return [(str(self.predicate),), (f"not {self.predicate}",)]
