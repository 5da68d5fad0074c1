"""A leaf of smooth curves in each parent and of their pairwise products."""

from collections.abc import Sequence
from types import ModuleType
from typing import Annotated, Any

import jax
import numpy as np
from jax import Array

from tscm.data.columns import Name
from tscm.model.parts.nodes import Numbers, assign, node, parameter, static
from tscm.model.parts.parents import Parents
from tscm.model.parts.searching import count_up_to
from tscm.model.parts.steps import Scales


@node
class Smooth:
    """`b @ weights @ b`, where `b` holds 1 and then each parent's curves at the parent's value.

    Args:
        parents: What it reads.
        knots: For each parent, sorted values. A category's knots are its codes.
        curves: For each parent, `[knots, terms]`. They are straight between the knots and level beyond them.
        weights: `[terms, terms]`, over all the terms of `b`. A third axis gives several outputs.
        limits: `(low, high)` clips the result, which products can drive far off in unseen combinations.

    Examples:
        >>> ramp = tscm.Smooth(["x"], [[0.0, 1.0]], [[[0.0], [1.0]]], [[0.0, 2.0], [0.0, 0.0]])
        >>> float(tscm.Parents.of({"x": 0.25}).read(ramp))
        0.5
    """

    parents: tuple[Name, ...] = static()
    knots: Sequence[Annotated[Numbers, "knots"]]
    curves: Sequence[Annotated[Numbers, "knots terms"]]
    weights: Annotated[Numbers, "terms terms ..."]
    limits: Annotated[Numbers, "2"] | None = None

    def __post_init__(self) -> None:
        assign(
            self,
            parents=tuple(self.parents),
            knots=tuple(parameter(knots, "Knots") for knots in self.knots),
            curves=tuple(parameter(curves, "Curves") for curves in self.curves),
            weights=parameter(self.weights, "Weights"),
            limits=None if self.limits is None else parameter(self.limits, "Limits"),
        )

    def __call__(self, parents: Parents) -> Array:
        xp = parents.xp
        terms = [xp.ones((parents.rows, 1))]
        for name, knots, curves in zip(self.parents, self.knots, self.curves, strict=True):
            terms.append(_interpolate(xp, parents[name], xp.asarray(knots), xp.asarray(curves)))
        basis = xp.concatenate(terms, axis=1)
        if parents.in_numpy:
            value = _sparse_form(basis, self.weights)
        else:
            with jax.default_matmul_precision("highest"):
                value = xp.einsum("rb...,rb->r...", xp.tensordot(basis, self.weights, 1), basis)
        return value if self.limits is None else value.clip(*xp.asarray(self.limits))

    def stepped(self, step: "Smooth", scales: Scales) -> dict[str, Any]:
        weights = self.weights + scales.output * step.weights / len(self.weights)
        return {"knots": self.knots, "curves": self.curves, "weights": weights, "limits": self.limits}

    def __str__(self) -> str:
        return f"smooth({', '.join(map(str, self.parents))})"


def _sparse_form(basis: Annotated[Any, "rows terms"], weights: Numbers) -> Any:
    """`b @ weights @ b` in NumPy, which can skip the many terms that are the second factor of no product."""
    second = np.flatnonzero(weights.any(axis=(0, *range(2, weights.ndim))))
    return np.einsum("b...r,br->...r", np.tensordot(weights[:, second], basis.T, (0, 0)), basis.T[second]).T


def _interpolate(xp: ModuleType, x: Array, knots: Array, curves: Array) -> Annotated[Array, "rows terms"]:
    def at(table: Array, index: Array) -> Array:
        # NumPy is twice as fast if each term is contiguous, and XLA if each row is.
        return table.T.take(index, axis=1, mode="clip").T if xp is np else table[index]

    if x.dtype.kind in "iu":
        return at(curves, x)
    gaps, rises = xp.diff(knots, append=knots[-1:]), xp.diff(curves, axis=0, append=curves[-1:])
    left = count_up_to(knots[1:-1], x)
    part = ((x - knots[left]) / xp.where(gaps > 0, gaps, 1)[left]).clip(0, 1)
    values = at(rises, left)
    values *= part[:, None]
    values += at(curves, left)
    return values
