"""Numbers that are a mean plus scaled noise: continuous, or rounded to integers."""

from collections.abc import Mapping
from dataclasses import field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array

from tscm._util.errors import InputError
from tscm.data.columns import Bounds, Column, Kind, Name
from tscm.model.distributions.conditional import Affine, Rounded, checked_bounds
from tscm.model.distributions.families import require_tails
from tscm.model.distributions.intervals import draw_within
from tscm.model.mechanisms.checks import STEPS, known_outputs, place_and_width, require_digits
from tscm.model.mechanisms.protocol import Values, integers_within
from tscm.model.parts.description import Description, noise_text
from tscm.model.parts.leaves import Constant, as_leaf, parents_of
from tscm.model.parts.nodes import assign, node, show, static, traced
from tscm.model.parts.parents import Parents
from tscm.model.parts.steps import Scales, moved, moved_noise


class _Additive:
    """What continuous and discrete mechanisms share."""

    mean: Any
    noise: Any
    scale: Any

    def __post_init__(self) -> None:
        assign(self, mean=as_leaf(self.mean), scale=None if self.scale is None else as_leaf(self.scale))
        if not isinstance(self.noise, dist.Distribution):
            raise InputError(f"The noise must be a NumPyro distribution, not {self.noise!r:.60}.")

    @property
    def parents(self) -> tuple[Name, ...]:
        return parents_of([self.mean, self.scale])

    def check(self, columns: Mapping[Name, Column]) -> None:
        if self.noise.shape():
            raise InputError(f"The noise must draw one number, not an array of shape {self.noise.shape()}.")
        for what, leaf in [("mean", self.mean), ("scale", self.scale)]:
            for _, outputs, value in known_outputs(leaf):
                if outputs:
                    raise InputError(f"The {what} must be a number, not a vector of {outputs[0]}.")
                if what == "scale" and value is not None and (value <= 0).any():
                    raise InputError(f"The scale must be positive, not {show(value.min())}.")

    def _place(self, parents: Values) -> tuple[Array, Array | None]:
        parents = Parents.of(parents)
        return parents.read(self.mean), None if self.scale is None else parents.read(self.scale)

    def check_digits(self) -> None:
        if not traced(self.noise):
            place, width = place_and_width(self.noise)
            require_digits(self.mean, self.scale, width, place)

    def stepped(self, step: Any, scales: Scales) -> dict[str, Any]:
        """Where a leaf and the noise could both set the location or the scale, only one of them moves."""
        centred = jnp.all(self.mean.value == 0) if isinstance(self.mean, Constant) else np.False_
        noise_has_location = centred | (not jax.tree.leaves(self.mean))
        held = ["scale"] if jax.tree.leaves(self.scale) else []
        return {
            "mean": moved(self.mean, jax.tree.map(lambda change: change * ~centred, step.mean), scales),
            "scale": scales.moved(self.scale, step.scale, "positive", scales.output),
            "noise": moved_noise(self.noise, step.noise, scales, held, noise_has_location),
        }

    def noise_law(self) -> dist.Distribution:
        return self.noise

    def describe(self) -> Description:
        scale = {} if self.scale is None else {"scale": self.scale}
        return {"mean": self.mean, **scale, "noise": noise_text(self.noise)}


def _standard_normal() -> dist.Distribution:
    return dist.Normal(0.0, 1.0, validate_args=False)


@node
class Continuous(_Additive):
    """`mean + scale * noise`.

    Args:
        mean: A number, a leaf or a partition.
        noise: A continuous NumPyro distribution of one number. The default is the standard normal.
        scale: A positive number, leaf or partition, or None for 1.

    Examples:
        >>> print(tscm.Continuous(tscm.Linear({"x": 2.0})))
        mean: 2 * x
        noise: Normal(loc=0, scale=1)
    """

    mean: Any = 0.0
    noise: dist.Distribution = field(default_factory=_standard_normal)
    scale: Any = None

    @property
    def kind(self) -> Kind:
        return "continuous"

    def check(self, columns: Mapping[Name, Column]) -> None:
        super().check(columns)
        if self.noise.is_discrete:
            raise InputError(f"{type(self.noise).__name__} draws integers. Use Discrete, not Continuous.")

    def distribution(self, parents: Values) -> Affine:
        return Affine(self.noise, *self._place(parents))

    def abduct(self, key: Array, value: Array, parents: Parents) -> Array:
        return self.distribution(parents).to_noise(value)

    def predict(self, noise: Array, parents: Parents) -> Array:
        return self.distribution(parents).from_noise(noise)


@node
class Discrete(_Additive):
    """An integer: the rounded mean plus an integer noise, or `mean + scale * noise` rounded.

    Args:
        mean: A number, a leaf or a partition.
        noise: A NumPyro distribution of one number. A continuous one needs a `cdf`.
        scale: For a continuous noise, a positive number, leaf or partition, or None for 1.
        bounds: `(low, high)` clips the value, so an end takes all the mass beyond it. Either may be None.

    Examples:
        >>> tscm.TSCM({"visits": tscm.Discrete(2.0, bounds=(0, None))}).column("visits").is_count
        True
    """

    mean: Any = 0.0
    noise: dist.Distribution = field(default_factory=_standard_normal)
    scale: Any = None
    bounds: Any = static(default=None)

    def __post_init__(self) -> None:
        super().__post_init__()
        assign(self, bounds=Bounds() if self.bounds is None else checked_bounds(self.bounds))

    @property
    def kind(self) -> Kind:
        return "discrete"

    @property
    def _exact(self) -> bool:
        """Whether the value and the mean give the noise."""
        return self.noise.is_discrete and self.bounds == (None, None)

    def check(self, columns: Mapping[Name, Column]) -> None:
        super().check(columns)
        name = type(self.noise).__name__
        if self.noise.is_discrete and self.scale is not None:
            raise InputError(f"{name} draws integers, which cannot be scaled. Drop the scale.")
        if not self._exact:
            require_tails(self.noise)

    def distribution(self, parents: Values) -> Rounded:
        mean, scale = self._place(parents)
        mean = jnp.round(mean) if self.noise.is_discrete else mean
        return Rounded(self.noise, mean, 1.0 if scale is None else scale, self.bounds)

    def abduct(self, key: Array, value: Array, parents: Parents) -> Array:
        interval = self.distribution(parents).interval(value)
        return interval[0] if self._exact else draw_within(key, self.noise, *interval)

    def predict(self, noise: Array, parents: Parents) -> Array:
        return self.distribution(parents).from_noise(noise)

    def check_digits(self) -> None:
        """Every integer near the mean must be representable, however wide the noise is."""
        super().check_digits()
        require_digits(self.mean, None, STEPS)

    def finite_support(self) -> np.ndarray | None:
        """The integers within the bounds, or those of a noise with few values about a constant mean."""
        if self.noise.has_enumerate_support and isinstance(self.mean, Constant) and not traced(self):
            with jax.ensure_compile_time_eval():
                values = np.asarray(self.noise.enumerate_support()) + int(np.round(self.mean.value))
            return values if self.bounds == Bounds() else np.unique(np.clip(values, *self.bounds))
        return integers_within(self.bounds)

    def describe(self) -> Description:
        return super().describe() | ({} if self.bounds == Bounds() else {"bounds": str(tuple(self.bounds))})
