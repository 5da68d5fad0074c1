"""Mechanisms: how a variable follows from its parents and its own noise."""

import textwrap
from collections.abc import Hashable, Mapping
from dataclasses import field
from typing import Any, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array

from tscm.model.choices import check_probabilities, choice_of, gumbels_given, known_outputs, winner
from tscm.model.columns import Column, Kind, Name
from tscm.model.distributions import Affine, Choice, Inflated, Rounded, checked_bounds
from tscm.model.errors import InputError
from tscm.model.intervals import draw_within, require_tails
from tscm.model.kde import KDE
from tscm.model.leaves import as_leaf, parents_of
from tscm.model.nodes import Numbers, arguments_of, assign, node, parameter, show, static, traced
from tscm.model.parents import Parents

Values = Mapping[Name, Any]


@runtime_checkable
class Mechanism(Protocol):
    """A variable's law given its parents. Decorate a class of your own with `tscm.node`.

    A categorical one also has `levels`. For counterfactuals it needs `abduct(key, value, parents)`, a draw
    of the noise given the value, and `predict(noise, parents)`, the value given the noise.
    """

    @property
    def kind(self) -> Kind: ...

    @property
    def parents(self) -> tuple[Name, ...]: ...

    def distribution(self, parents: Any) -> dist.Distribution: ...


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

    def __str__(self) -> str:
        scale = "" if self.scale is None else f"\n{_part('scale', self.scale)}"
        return f"{_part('mean', self.mean)}{scale}\nnoise: {noise_text(self.noise)}"


def _standard_normal() -> dist.Distribution:
    return dist.Normal(0.0, 1.0, validate_args=False)


@node
class Continuous(_Additive):
    """`mean + scale * noise`, where the mean and the scale are any leaves or partitions."""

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
        mean, scale = self._place(parents)
        return value - mean if scale is None else (value - mean) / scale

    def predict(self, noise: Array, parents: Parents) -> Array:
        mean, scale = self._place(parents)
        return mean + (noise if scale is None else scale * noise)


@node
class Discrete(_Additive):
    """An integer: the rounded mean plus an integer noise, or `mean + scale * noise` rounded.

    `bounds=(low, high)` clips the value, so that an end takes all the mass beyond it. Either may be None.
    """

    mean: Any = 0.0
    noise: dist.Distribution = field(default_factory=_standard_normal)
    scale: Any = None
    bounds: Any = static(default=None)

    def __post_init__(self) -> None:
        super().__post_init__()
        assign(self, bounds=(None, None) if self.bounds is None else checked_bounds(self.bounds))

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

    def __str__(self) -> str:
        return super().__str__() + ("" if self.bounds == (None, None) else f"\nbounds: {self.bounds}")


@node
class Categorical:
    """One of `levels`, with probabilities from any leaf or partition."""

    levels: tuple[Hashable, ...] = static()
    probabilities: Any

    def __post_init__(self) -> None:
        levels = tuple(x.item() if isinstance(x, np.generic) else x for x in self.levels)
        assign(self, levels=levels, probabilities=as_leaf(self.probabilities))

    @property
    def kind(self) -> Kind:
        return "categorical"

    @property
    def parents(self) -> tuple[Name, ...]:
        return self.probabilities.parents

    def check(self, columns: Mapping[Name, Column]) -> None:
        if len(set(self.levels)) != len(self.levels) or not self.levels:
            raise InputError(f"The levels must be one or more distinct labels, not {self.levels!r:.80}.")
        check_probabilities(self.probabilities, len(self.levels))

    def distribution(self, parents: Values) -> Choice:
        return choice_of(self.probabilities, len(self.levels), parents)

    def abduct(self, key: Array, value: Array, parents: Parents) -> Array:
        return gumbels_given(key, value, self.distribution(parents))

    def predict(self, noise: Array, parents: Parents) -> Array:
        return winner(noise, self.distribution(parents))

    def __str__(self) -> str:
        return f"levels: {', '.join(map(repr, self.levels))}\n{_part('probabilities', self.probabilities)}"


@node
class Atoms:
    """A number that takes one of a few exact `values`, or else follows the mechanism `otherwise`.

    `probabilities` has one entry for each value, and a last one for `otherwise` if there is one.
    """

    values: Numbers
    probabilities: Any
    otherwise: Any = None
    kind: Kind = static(init=False)

    def __post_init__(self) -> None:
        values = parameter(self.values, "The values of Atoms")
        known = np.arange(values.size) if traced(values) else values
        if values.ndim != 1 or not 0 < len(values) == len(set(known[np.isfinite(known)])):
            raise InputError("The values of Atoms must be a list of one or more distinct, finite numbers.")
        whole = not (known % 1).any()
        kind: Any = "discrete" if whole and not traced(values) else "continuous"
        kind = kind if self.otherwise is None else getattr(self.otherwise, "kind", None)
        if kind not in ("continuous", "discrete") or (kind == "discrete" and not whole):
            raise InputError(
                "`otherwise` must be Continuous, or Discrete where the values are whole numbers."
            )
        assign(self, values=values, probabilities=as_leaf(self.probabilities), kind=kind)

    @property
    def parents(self) -> tuple[Name, ...]:
        return parents_of([self.probabilities, self.otherwise])

    @property
    def _outcomes(self) -> int:
        return len(self.values) + (self.otherwise is not None)

    def check(self, columns: Mapping[Name, Column]) -> None:
        check_probabilities(self.probabilities, self._outcomes)

    def distribution(self, parents: Values) -> Inflated:
        otherwise = None if self.otherwise is None else self.otherwise.distribution(parents)
        return Inflated(self.values, choice_of(self.probabilities, self._outcomes, parents), otherwise)

    def abduct(self, key: Array, value: Array, parents: Parents) -> tuple[Array, Any]:
        route, choice, fresh, inner = jax.random.split(key, 4)
        law = self.distribution(parents)
        index, atom, fallen = law.routes(value)
        if law.otherwise is None:
            return gumbels_given(choice, index, law.choice), None
        fell = jax.random.logistic(route, value.shape) < fallen - atom
        gumbels = gumbels_given(choice, jnp.where(fell, len(self.values), index), law.choice)
        value = jnp.where(fell, value, law.otherwise.sample(fresh))
        return gumbels, self.otherwise.abduct(inner, value, parents)

    def predict(self, noise: tuple[Array, Any], parents: Parents) -> Array:
        law = self.distribution(parents)
        fallen = None if self.otherwise is None else self.otherwise.predict(noise[1], parents)
        return law.from_choice(winner(noise[0], law.choice), fallen)

    def __str__(self) -> str:
        otherwise = "" if self.otherwise is None else f"\n{_part('otherwise', self.otherwise)}"
        return f"values: {show(self.values)}\n{_part('probabilities', self.probabilities)}{otherwise}"


def _part(label: str, part: Any) -> str:
    text = str(part)
    return f"{label}:\n{textwrap.indent(text, '  ')}" if "\n" in text else f"{label}: {text}"


def noise_text(noise: dist.Distribution) -> str:
    if isinstance(noise, KDE):
        return "a kernel density estimate"
    names = [name for name in arguments_of(type(noise)) if name in noise.arg_constraints]
    return f"{type(noise).__name__}({', '.join(f'{name}={show(getattr(noise, name))}' for name in names)})"
