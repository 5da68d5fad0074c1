"""A number as people write it down: to some precision, within a range, and with values that they favour."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jax import Array

from tscm._util.errors import InputError
from tscm.data.columns import Bounds, Column, Kind, Name
from tscm.model.distributions.conditional import LARGEST
from tscm.model.distributions.intervals import draw_within
from tscm.model.distributions.recorded import Bent, OnGrid, Ruler
from tscm.model.mechanisms.protocol import MAX_LISTED, Values, exact_values, noise_law
from tscm.model.parts.description import Description, description_of
from tscm.model.parts.nodes import Numbers, assign, namespace, node, parameter, show, static, traced
from tscm.model.parts.parents import Parents
from tscm.model.parts.steps import Scales


@node
class Recorded:
    """A continuous mechanism, passed through an increasing curve and then rounded to multiples of `step`.

    This is a transformation model (Hothorn, Möst and Bühlmann, 2018). Where the curve is nearly level, one
    value takes a wide range of `inner`, and so is favoured. With a step, `log_prob` is that of a mass, and a
    value off the grid gets a ten-millionth of its neighbour's.

    Args:
        inner: A mechanism with a density and a cdf.
        step: The distance between neighbouring values, or 0 for no rounding.
        cuts: Increasing values of `inner`. By default the curve changes nothing.
        marks: The values that the curve has there. With a step, each is halfway between two multiples.
        bounds: With a step, `(low, high)` clips the value. Either may be None.
        kind: "continuous", or "discrete" with a whole `step`.
        leaks: For each bound, whether a value beyond it counts as off the grid, and not as impossible.
        labels: Increasing values with more digits than the grid, which a table shows for the multiples
            nearest to them.
        lenient: Whether every value is scored as its nearest multiple, so that none is off the grid.

    Examples:
        >>> model = tscm.TSCM({"weight": tscm.Recorded(tscm.Continuous(70.0), step=0.5)})
        >>> bool((model.sample(100)["weight"] % 0.5 == 0).all())
        True
    """

    inner: Any
    step: float = static(default=0.0)
    cuts: Numbers = None
    marks: Numbers = None
    bounds: Any = static(default=None)
    kind: Kind = static(default="continuous")
    leaks: tuple[bool, bool] = static(default=(False, False))
    labels: Numbers = None
    lenient: bool = static(default=False)

    def __post_init__(self) -> None:
        if getattr(self.inner, "kind", None) != "continuous" or len(exact_values(self.inner)):
            raise InputError("Recorded takes a mechanism with a density. With Atoms, record its `otherwise`.")
        assign(self, step=float(self.step), bounds=Bounds(*(self.bounds or ())), leaks=tuple(self.leaks))
        unchanged = np.array([-0.5, 0.5]) * (self.step or 1.0)
        assign(self, cuts=parameter(unchanged if self.cuts is None else self.cuts, "The cuts"))
        assign(self, marks=parameter(self.cuts if self.marks is None else self.marks, "The marks"))
        assign(self, labels=None if self.labels is None else parameter(self.labels, "The labels"))

    def check(self, columns: Mapping[Name, Column]) -> None:
        if not 0 <= self.step < np.inf or (self.kind != "continuous" and (self.step % 1 or not self.step)):
            raise InputError(f"A {self.kind} number cannot have the step {self.step:g}.")
        if not self.step and self.bounds != Bounds():
            raise InputError("Recorded takes bounds only with a step. Wrap it in Bounded or Censored.")
        if self.cuts.ndim != 1 or len(self.cuts) < 2 or self.cuts.shape != self.marks.shape:
            raise InputError("Recorded takes two or more cuts, and one mark for each.")
        if self.labels is not None and not traced(self.labels):
            is_list = self.labels.ndim == 1 and len(self.labels)
            if not (self.step and is_list and (np.diff(self.labels) > 0).all()):
                raise InputError("Recorded takes labels only with a step, as a list of increasing values.")
        if not traced(self.cuts, self.marks):
            ruler = self._ruler
            if not ((np.diff(ruler.cuts) > 0).all() and (np.diff(ruler.places) > 0).all()):
                raise InputError("The cuts and the marks must increase, the marks by a step or more.")

    @property
    def parents(self) -> tuple[Name, ...]:
        return self.inner.parents

    @property
    def _ruler(self) -> Ruler:
        if not self.step:
            return Ruler(self.cuts, self.marks, 0.0)
        return Ruler(self.cuts, namespace(self.marks).floor(self.marks / self.step) + 0.5, self.step)

    def ruler(self) -> Ruler | None:
        return self._ruler if self.step else None

    def written(self, hidden: np.ndarray) -> np.ndarray:
        """The values that draws of `inner` give, worked out in NumPy."""
        ruler = jax.tree.map(np.asarray, self._ruler)
        if not self.step:
            return ruler.stretch(hidden)
        low, high = (None if end is None else round(end / self.step) for end in self.bounds)
        most = LARGEST // self.step if self.kind == "discrete" else LARGEST  # so that 32 bits hold it
        positions = np.nan_to_num(np.rint(ruler.stretch(hidden))).clip(-most, most)
        return ruler.value(positions.clip(low, high))

    def labelled(self, values: np.ndarray) -> np.ndarray:
        """Drawn values, with each one that has a label replaced by it."""
        nearest = self.labels[np.searchsorted((self.labels[1:] + self.labels[:-1]) / 2, values)]
        is_own = self._ruler.value(self._ruler.position(nearest)).astype(values.dtype) == values
        return np.where(is_own, nearest, values)

    def distribution(self, parents: Values) -> Bent | OnGrid:
        inner = self.inner.distribution(parents)
        if not self.step:
            return Bent(inner, self._ruler)
        return OnGrid(inner, self._ruler, self.bounds, self.kind == "discrete", self.leaks, self.lenient)

    def abduct(self, key: Array, value: Array, parents: Parents) -> Any:
        within, inner = jax.random.split(key)
        law = self.distribution(parents)
        if isinstance(law, Bent):
            hidden = law.ruler.cell(value)[0]
        else:
            hidden = draw_within(within, law.positions.noise, *law.positions.interval(law.nearest(value)))
        return self.inner.abduct(inner, hidden, parents)

    def predict(self, noise: Any, parents: Parents) -> Array:
        return self.distribution(parents).from_hidden(self.inner.predict(noise, parents))

    def noise_law(self) -> Any:
        return noise_law(self.inner)

    def finite_support(self) -> Numbers | None:
        low, high = self.bounds
        if low is None or high is None or high - low >= MAX_LISTED * self.step:
            return None
        positions = np.arange(round(low / self.step), round(high / self.step) + 1)
        values = replace(self._ruler, shift=0.0).value(positions)
        return values.astype(int) if self.kind == "discrete" else values

    def stepped(self, step: "Recorded", scales: Scales) -> dict[str, Any]:
        return {"cuts": self.cuts, "marks": self.marks, "labels": self.labels}

    def describe(self) -> Description:
        low, high = self.bounds
        is_straight = traced(self.cuts, self.marks) or np.allclose(self.cuts, self.marks, atol=0)
        parts = [] if is_straight else ["through an increasing curve"]
        parts += [f"in steps of {show(self.step)}"] if self.step else []
        parts += [] if low is None else [f"at least {show(low)}"]
        parts += [] if high is None else [f"at most {show(high)}"]
        return description_of(self.inner) | {"recorded": ", ".join(parts) or "as it is"}
