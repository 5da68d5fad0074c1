"""A mechanism that works on a nearly logarithmic scale, for measurements and counts with one long tail."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array

from tscm._util.errors import InputError
from tscm.data.columns import Bounds, Column, Kind, Name
from tscm.model.distributions.conditional import Rounded, checked_bounds
from tscm.model.distributions.families import Tails, require_tails, tails
from tscm.model.distributions.intervals import draw_within
from tscm.model.distributions.law import Law
from tscm.model.distributions.tails import log_tails, quantile
from tscm.model.mechanisms.additive import Continuous
from tscm.model.mechanisms.protocol import Values
from tscm.model.parts.description import Description, description_of
from tscm.model.parts.nodes import Numbers, assign, namespace, node, parameter, show, static, traced
from tscm.model.parts.parents import Parents
from tscm.model.parts.steps import Scales


@node
class Warped:
    """`centre + width * sinh(inner)`. Far from `centre`, `inner` is a logarithm, and near it a line.

    Args:
        inner: A `Continuous` mechanism.
        centre: The value where `inner` is 0.
        width: The slope there.
        ends: Where `inner` passes these, the curve goes on straight, so that a far draw is not exponentiated.
        bounds: With `(low, high)` it is an integer, rounded and clipped as in `Discrete`.

    Examples:
        >>> tscm.Warped(tscm.Continuous(3.0), width=2.0, bounds=(0, None)).kind
        'discrete'
    """

    inner: Continuous
    centre: Numbers = 0.0
    width: Numbers = 1.0
    ends: Numbers = (-40.0, 40.0)  # finite in 32 bits
    bounds: Any = static(default=None)

    def __post_init__(self) -> None:
        assign(self, centre=parameter(self.centre, "A centre"), width=parameter(self.width, "A width"))
        assign(self, ends=parameter(self.ends, "The ends"))
        assign(self, bounds=None if self.bounds is None else checked_bounds(self.bounds))

    def check(self, columns: Mapping[Name, Column]) -> None:
        if not isinstance(self.inner, Continuous):
            raise InputError(f"Warped takes a Continuous mechanism, not a {type(self.inner).__name__}.")
        if not traced(self.width) and (self.width <= 0).any():
            raise InputError(f"The width must be positive, not {show(self.width)}.")
        if np.shape(self.ends) != (2,) or not (traced(self.ends) or self.ends[0] < self.ends[1]):
            raise InputError(f"The ends must be (low, high), not {show(self.ends)}.")
        if self.rounded:
            require_tails(self.inner.noise)

    @property
    def rounded(self) -> bool:
        return self.bounds is not None

    @property
    def kind(self) -> Kind:
        return "discrete" if self.rounded else "continuous"

    @property
    def parents(self) -> tuple[Name, ...]:
        return self.inner.parents

    @property
    def curve(self) -> "_Curve":
        return _Curve(self.centre, self.width, self.ends)

    def distribution(self, parents: Values) -> Any:
        inner = self.inner.distribution(parents)
        if not self.rounded:
            return _Sinh(inner, self.curve)
        scale = 1.0 if inner.scale is None else inner.scale
        return Rounded(inner.noise, inner.loc, scale, self.bounds, self.curve)

    def abduct(self, key: Array, value: Array, parents: Parents) -> Array:
        if self.rounded:
            return draw_within(key, self.inner.noise, *self.distribution(parents).interval(value))
        return self.inner.abduct(key, self.curve.shrink(value)[0], parents)

    def predict(self, noise: Array, parents: Parents) -> Array:
        if self.rounded:
            return self.distribution(parents).from_noise(noise)
        return self.curve.stretch(self.inner.predict(noise, parents))

    def noise_law(self) -> Any:
        return self.inner.noise_law()

    def stepped(self, step: "Warped", scales: Scales) -> dict[str, Any]:
        curve = {"centre": self.centre, "width": self.width, "ends": self.ends}
        return {"inner": scales.moved(self.inner, step.inner), **curve}

    def describe(self) -> Description:
        curve = f"{show(self.centre)} + {show(self.width)} * sinh(u)".removeprefix("0 + ")
        value = {"value": f"{curve}, rounded" if self.rounded else curve}
        bounds = {"bounds": str(tuple(self.bounds))} if self.rounded and self.bounds != Bounds() else {}
        return value | description_of(self.inner, " of u") | bounds


class _Curve(NamedTuple):
    """`stretch` and `shrink` work in NumPy too."""

    centre: Numbers
    width: Numbers
    ends: Numbers

    def stretch(self, inner: Numbers) -> Numbers:
        xp = jnp if isinstance(inner, Array) else namespace(self)
        curved = xp.clip(inner, *self.ends)
        return self.centre + self.width * (xp.sinh(curved) + xp.cosh(curved) * (inner - curved))

    def shrink(self, value: Numbers) -> tuple[Numbers, Numbers]:
        """The inverse of `stretch`, and the slope of `stretch` there."""
        xp = jnp if isinstance(value, Array) else namespace(self)
        outer = (value - self.centre) / self.width
        curved = xp.clip(outer, *xp.sinh(self.ends))
        slope = xp.hypot(curved, 1.0)
        return xp.arcsinh(curved) + (outer - curved) / slope, slope * self.width

    def cell(self, value: Numbers) -> tuple[Array, Array]:
        """The middle and the width of what is stretched and rounded to `value`."""
        (low, slope), (high, next_slope) = self.shrink(value - 0.5), self.shrink(value + 0.5)
        steep = slope > 50  # the difference would lose its digits
        return (low + high) / 2, jnp.where(steep, 2 / (slope + next_slope), high - low)


class _Sinh(Law):
    support = dist.constraints.real
    pytree_data_fields = ("inner", "curve")

    def __init__(self, inner: dist.Distribution, curve: _Curve) -> None:
        self.inner, self.curve = inner, curve
        super().__init__(inner.batch_shape, validate_args=False)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        return self.curve.stretch(self.inner.sample(key, sample_shape))

    def log_prob(self, value: Numbers) -> Array:
        inner, slope = self.curve.shrink(value)
        return self.inner.log_prob(inner) - jnp.log(slope)

    def tails(self, value: Array) -> Tails:
        return tails(self.inner, self.curve.shrink(value)[0])

    def log_tails(self, value: Array) -> Tails:
        return log_tails(self.inner, self.curve.shrink(value)[0])

    def quantile(self, log_odds: Array) -> Array:
        return self.curve.stretch(quantile(self.inner, log_odds))
