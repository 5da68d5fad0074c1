"""A forest of decision trees as a leaf. The mean of trees is itself tree-structured."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Annotated, Any

import jax
import numpy as np
from jax import Array

from tscm._util.errors import InputError
from tscm.data.columns import Column, Name
from tscm.model.parts.nodes import Numbers, assign, node, parameter, static
from tscm.model.parts.parents import Parents, require_levels, require_number
from tscm.model.parts.steps import Scales

Inputs = tuple[tuple[Name, tuple[Hashable, ...] | None], ...]
"""What the trees can ask about: each number, and an indicator of each listed level of a category."""


@node
class Forest:
    """The mean of the values that a row reaches in each tree, as a whole number if `rounded`.

    A row starts at node 0, and moves to a node's first child if its feature is at most the threshold,
    or else to the second. A final node is its own child.
    """

    inputs: Inputs = static()
    depth: int = static()
    features: Annotated[Numbers, "trees nodes"]
    thresholds: Annotated[Numbers, "trees nodes"]
    children: Annotated[Numbers, "trees nodes 2"]
    values: Annotated[Numbers, "trees nodes"] | Annotated[Numbers, "trees nodes outputs"]
    rounded: bool = static(default=False)

    def __post_init__(self) -> None:
        # Positions are floats too, so that a whole model can be differentiated.
        names = "features", "thresholds", "children", "values"
        assign(self, **{name: parameter(getattr(self, name), f"The {name} of a Forest") for name in names})
        shape = self.features.shape
        others = self.thresholds.shape, self.children.shape, self.values.shape[:2]
        if len(shape) != 2 or others != (shape, (*shape, 2), shape) or not 0 <= self.depth < shape[1]:
            raise InputError(
                "A Forest takes arrays with one entry for each tree and node, and a depth below its nodes."
            )

    @classmethod
    def of(
        cls, trees: Sequence[Any], values: Sequence[np.ndarray], inputs: Inputs, rounded: bool
    ) -> "Forest":
        """From scikit-learn's `tree_` objects, with a value for each of their nodes."""
        size = max(tree.node_count for tree in trees)

        def stacked(arrays: Sequence[np.ndarray]) -> np.ndarray:
            return np.array([np.resize(array, (size, *array.shape[1:])) for array in arrays])

        children = stacked([np.column_stack([tree.children_left, tree.children_right]) for tree in trees])
        exact = stacked([tree.threshold for tree in trees])
        nearest = exact.astype(np.float32)  # rounding up would move the value just above a cut across it
        return cls(
            inputs,
            int(max(tree.max_depth for tree in trees)),
            stacked([tree.feature for tree in trees]).clip(0),
            np.where(nearest > exact, np.nextafter(nearest, -np.inf), nearest),
            np.where(children < 0, np.arange(size)[:, None], children),
            stacked(values),
            rounded,
        )

    @property
    def parents(self) -> tuple[Name, ...]:
        return tuple(name for name, _ in self.inputs)

    def check(self, columns: Mapping[Name, Column]) -> None:
        for name, levels in self.inputs:
            if levels is None:
                require_number(columns[name], "List its levels among the Forest's inputs")
            else:
                require_levels(columns[name], levels)

    def _answers(self, parents: Parents) -> Annotated[Array, "rows features"]:
        def indicators(name: Name, levels: tuple[Hashable, ...]) -> Array:
            group = parents.group(name, [[level] for level in levels])
            return group[:, None] == parents.xp.arange(len(levels))

        return parents.xp.column_stack(
            [parents[name] if levels is None else indicators(name, levels) for name, levels in self.inputs]
        )

    def router(self, parents: Parents) -> Callable[[Any], Annotated[Array, "rows"]]:
        """Given a tree, or one for each row, it tells where each row ends among all the forest's nodes."""
        xp, answers = parents.xp, self._answers(parents)
        repeat = _loop(parents)
        features, children = xp.asarray(self.features, int), xp.asarray(self.children, int)
        thresholds = xp.asarray(self.thresholds)
        starts = xp.arange(parents.rows) * answers.shape[1]  # of each row among the flattened answers

        def final_nodes(tree: Any) -> Array:
            root = tree * self.features.shape[1]

            def descend(_: int, at: Array) -> Array:
                answer = answers.take(starts + features.take(at, mode="clip"), mode="clip")
                goes_right = answer > thresholds.take(at, mode="clip")
                return root + children.take(2 * at + goes_right, mode="clip")

            return repeat(0, self.depth, descend, xp.zeros(parents.rows, int) + root)

        return final_nodes

    def __call__(self, parents: Parents) -> Array:
        xp, final_nodes = parents.xp, self.router(parents)
        trees, _, *outputs = self.values.shape
        values = xp.asarray(self.values).reshape(-1, *outputs)

        def add(tree: int, total: Array) -> Array:
            return total + values.take(final_nodes(tree), axis=0, mode="clip")

        mean = _loop(parents)(0, trees, add, xp.zeros((parents.rows, *outputs))) / trees
        return xp.round(mean) if self.rounded else mean

    def stepped(self, step: "Forest", scales: Scales) -> dict[str, Any]:
        values = self.values + scales.output * step.values if scales.role == "number" else self.values
        trees = {"features": self.features, "thresholds": self.thresholds, "children": self.children}
        return {"values": values, **trees}

    def __str__(self) -> str:
        return f"forest({', '.join(map(str, self.parents))})"


def _loop(parents: Parents) -> Callable[..., Any]:
    return _python_loop if parents.in_numpy else jax.lax.fori_loop


def _python_loop(start: int, stop: int, step: Callable[[int, Any], Any], state: Any) -> Any:
    for index in range(start, stop):
        state = step(index, state)
    return state
