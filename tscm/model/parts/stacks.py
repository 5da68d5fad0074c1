"""The leaves of a partition, stored so that a program's size does not grow with their number."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tscm._util.errors import InputError
from tscm.data.columns import Name
from tscm.model.parts.leaves import MLP, Constant, Leaf, LeafLike, Linear, Link, as_leaf, parents_of
from tscm.model.parts.nodes import assign, join, namespace, node, static, walk
from tscm.model.parts.parents import Parents

_CHEAP = Constant | Linear | Link  # reading a row's own parameters costs less than trying each leaf


@node
class Stack(Sequence[Leaf]):
    """A sequence of leaves. Those of one form are held as one leaf whose arrays have a leading axis.

    Args:
        leaves: Leaves, partitions, numbers or functions.

    Examples:
        >>> print(tscm.Stack([1.0, 2.0])[1])
        2
    """

    groups: tuple[Leaf, ...]
    slots: tuple[tuple[int, int], ...] = static()  # each leaf's group, and its position there

    def __init__(self, leaves: Iterable["LeafLike | Stack"]) -> None:
        forms: list[Any] = []
        members: list[list[Leaf]] = []
        sizes: list[int] = []
        slots: list[tuple[int, int]] = []
        for part in leaves:
            groups, inner = (part.groups, part.slots) if isinstance(part, Stack) else _alone(as_leaf(part))
            starts = []
            for index, group in enumerate(groups):
                if (form := _form(group)) not in forms:
                    forms.append(form)
                    members.append([])
                    sizes.append(0)
                at = forms.index(form)
                starts.append((at, sizes[at]))
                members[at].append(group)
                sizes[at] += sum(home == index for home, _ in inner)
            slots += [(starts[home][0], starts[home][1] + position) for home, position in inner]
        groups = tuple(jax.tree.map(lambda *arrays: join(arrays), *alike) for alike in members)
        assign(self, groups=groups, slots=tuple(slots))

    @property
    def parents(self) -> tuple[Name, ...]:
        return parents_of(self.groups)

    def __len__(self) -> int:
        return len(self.slots)

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, slice):
            group, position = self.slots[index]
            return _member(self.groups[group], position)
        members: dict[int, list[int]] = {}
        slots = []
        for group, position in self.slots[index]:
            members.setdefault(group, []).append(position)
            slots.append((list(members).index(group), len(members[group]) - 1))
        part = object.__new__(Stack)
        groups = tuple(_member(self.groups[group], np.array(chosen)) for group, chosen in members.items())
        assign(part, groups=groups, slots=tuple(slots))
        return part

    @property
    def is_table(self) -> bool:
        """Whether the leaves are all constants of one shape."""
        return [type(group) for group in self.groups] == [Constant]

    @property
    def table(self) -> Annotated[Any, "leaves ..."]:
        """The constants, if that is what the leaves are."""
        return self.groups[0].value[np.array(self.slots)[:, 1]]  # type: ignore[attr-defined]

    def few_and_cheap(self) -> bool:
        """Whether running every leaf on every row is faster than looking up each row's parameters."""
        return len(self) <= 8 and all(map(_cheap, self.groups))

    def pick(self, region: Annotated[Array, "rows"], parents: Parents) -> Array:
        """For each row, the output of the leaf at position `region`."""
        if parents.in_numpy:
            return self._region_by_region(region, parents)
        if self.few_and_cheap():
            return _merge(region, [leaf(parents) for leaf in self])
        homes, positions = np.array(self.slots, np.int32).T
        region = _stored(region)
        home, position = look_up(homes, region), look_up(positions, region)
        outputs = []
        for index, group in enumerate(self.groups):
            here = home == index
            outputs.append(_apply(group, (homes == index).sum(), here, jnp.where(here, position, 0), parents))
        return _merge(home, outputs)

    def _region_by_region(self, region: Any, parents: Parents) -> Any:
        """`pick` in NumPy, where a leaf can be given just its own rows."""
        if self.is_table:
            return self.table.take(region, axis=0)
        order, outputs = np.argsort(region.astype(np.int16), kind="stable"), []
        for index, rows in enumerate(np.split(order, np.bincount(region).cumsum()[:-1])):
            if len(rows):
                outputs.append(self[index](parents.take(rows)))
                _require_alike(outputs[0], outputs[-1])
        result = np.empty((parents.rows, *outputs[0].shape[1:]))
        result[order] = np.concatenate(outputs)
        return result

    def everywhere(self, parents: Parents) -> Annotated[Array, "leaves rows ..."]:
        """Every leaf's output on every row. Where one is undefined, another row's stands in."""

        def output(leaf: Leaf) -> Array:
            return _within(leaf, jnp.isfinite(leaf(parents)).reshape(parents.rows, -1).all(1), parents)

        homes, positions = np.array(self.slots).T
        sizes = np.bincount(homes)
        outputs = [jax.vmap(output, axis_size=n)(group) for n, group in zip(sizes, self.groups, strict=True)]
        return jnp.concatenate(outputs)[(np.cumsum(sizes) - sizes)[homes] + positions]


def _merge(index: Array, outputs: list[Array]) -> Array:
    result = outputs[0]
    for position, output in enumerate(outputs[1:], 1):
        result = choose(index == position, output, result)
    return result


def _stored(region: Array) -> Array:
    """`region` unchanged. The idle loop stops XLA from working it out again inside every look-up."""
    return jax.lax.while_loop(lambda region: (region[:1] < 0).any(), lambda region: region + 1, region)


def _cheap(leaf: Leaf) -> bool:
    return all(isinstance(part, _CHEAP) for part in walk(leaf))


def choose(mask: Annotated[Array, "rows"], a: Array, b: Array) -> Array:
    """Rows of `a` where `mask` holds, and of `b` elsewhere."""
    _require_alike(a, b)
    xp = np if isinstance(mask, np.ndarray) else jnp
    return xp.where(mask.reshape(-1, *[1] * (a.ndim - 1)), a, b)


def _require_alike(a: Array, b: Array) -> None:
    if a.shape[1:] != b.shape[1:]:
        raise InputError(f"The leaves of one partition differ in shape: {a.shape[1:]} and {b.shape[1:]}.")


def look_up(table: Any, index: Array) -> Array:
    """`table[index]`, by arithmetic where the table is a known arithmetic sequence."""
    if isinstance(table, np.ndarray) and table.dtype.kind == "i" and len(steps := set(np.diff(table))) <= 1:
        return table[0] + index * (steps.pop() if steps else 0)
    return jnp.asarray(table).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _apply(group: Leaf, size: int, here: Array, position: Array, parents: Parents) -> Array:
    if _cheap(group):
        if size == 1:
            return _member(group, 0)(parents)
        return parents.each_row(jax.tree.map(lambda array: look_up(array, position), group))
    if size == 1 or not jax.tree.leaves(group):
        return _within(_member(group, 0), here, parents)

    def step(result: Array, member: tuple[Array, Leaf]) -> tuple[Array, None]:
        mine = here & (position == member[0])
        return choose(mine, _within(member[1], mine, parents), result), None

    return jax.lax.scan(step, _blank(_member(group, 0), parents), (jnp.arange(size), group))[0]


def _within(leaf: Leaf, here: Array, parents: Parents) -> Array:
    """Run a leaf on its own region only, since a NaN in a masked row would still reach the gradient."""
    if isinstance(leaf, MLP) or _cheap(leaf) or not parents.rows:
        return leaf(parents)

    def run() -> Array:
        inside = jnp.argmax(here)
        safe = {name: jnp.where(here, parents[name], parents[name][inside]) for name in leaf.parents}
        return leaf(replace(parents, arrays=safe)).astype(float)

    return jax.lax.cond(here.any(), run, lambda: _blank(leaf, parents))


def _blank(leaf: Leaf, parents: Parents) -> Array:
    return jnp.zeros(jax.eval_shape(lambda: leaf(parents)).shape)


def _alone(leaf: Leaf) -> tuple[tuple[Leaf], tuple[tuple[int, int]]]:
    if jax.tree_util.all_leaves([leaf]):
        raise InputError(f"{type(leaf).__name__} is not a pytree. Decorate its class with @tscm.node.")
    return (jax.tree.map(lambda array: namespace(array).asarray(array)[None], leaf),), ((0, 0),)


def _member(group: Leaf, position: Any) -> Leaf:
    return jax.tree.map(lambda array: array[position], group)


def _form(group: Leaf) -> Any:
    arrays, structure = jax.tree.flatten(group)
    return structure, [(array.shape[1:], array.dtype.kind) for array in arrays]
