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
        with jax.default_matmul_precision("highest"):
            value = xp.einsum("rb...,rb->r...", xp.tensordot(basis, self.weights, 1), basis)
        return value if self.limits is None else value.clip(*xp.asarray(self.limits))

    def stepped(self, step: "Smooth", scales: Scales) -> dict[str, Any]:
        weights = self.weights + scales.output * step.weights / len(self.weights)
        return {"knots": self.knots, "curves": self.curves, "weights": weights, "limits": self.limits}

    def __str__(self) -> str:
        return f"smooth({', '.join(map(str, self.parents))})"


def _interpolate(xp: ModuleType, x: Array, knots: Array, curves: Array) -> Annotated[Array, "rows terms"]:
    def at(index: Array) -> Array:
        # NumPy is twice as fast if each term is contiguous, and XLA if each row is.
        return curves.T.take(index, axis=1, mode="clip").T if xp is np else curves[index]

    if x.dtype.kind in "iu":
        return at(x)
    left = xp.searchsorted(knots[1:-1], x, side="right")
    gap = knots.take(left + 1, mode="clip") - knots[left]
    part = ((x - knots[left]) / xp.where(gap > 0, gap, 1)).clip(0, 1)[:, None]
    return at(left) * (1 - part) + at(left + 1) * part
