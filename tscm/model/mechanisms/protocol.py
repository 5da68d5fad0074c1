"""What every mechanism provides, and the questions that it may answer through optional methods."""

from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

import jax
import numpy as np
import numpyro.distributions as dist

from tscm._util.errors import InputError
from tscm.data.columns import Bounds, Kind, Name
from tscm.model.parts.nodes import Numbers, traced, walk

Values = Mapping[Name, Any]

MAX_LISTED = 2**16  # a range of more integers than this is treated as endless


@runtime_checkable
class Mechanism(Protocol):
    """A variable's law given its parents. Decorate a class of your own with `tscm.node`.

    A categorical one also has `levels`. For counterfactuals it needs `abduct(key, value, parents)`, a draw
    of the noise given the value, and `predict(noise, parents)`, the value given the noise. The manual's
    page on extending lists the other optional members.

    Examples:
        >>> isinstance(tscm.Continuous(), tscm.Mechanism)
        True
    """

    @property
    def kind(self) -> Kind: ...

    @property
    def parents(self) -> tuple[Name, ...]: ...

    def distribution(self, parents: Any) -> dist.Distribution: ...


def layers(mechanism: Any) -> list[Any]:
    """A mechanism, and then each one that it wraps."""
    return [part for part in walk(mechanism) if hasattr(part, "distribution")]


def bounds_of(mechanism: Any) -> Bounds:
    """The encoded values that a mechanism cannot pass, from its attribute `bounds`."""
    return Bounds(*(getattr(mechanism, "bounds", None) or ()))


def is_deterministic(mechanism: Any) -> bool:
    """Whether the parents decide the value, as the attribute `deterministic` says."""
    return getattr(mechanism, "deterministic", False)


def noise_law(mechanism: Any) -> Any:
    """A pytree that identifies the law of what `abduct` gives. By default each class has its own."""
    return mechanism.noise_law() if hasattr(mechanism, "noise_law") else type(mechanism)


def shares_noise(old: Any, new: Any) -> bool:
    """Whether the noise of one mechanism can drive another, because the two noises have one law."""
    ours, theirs = _classes_and_numbers(noise_law(old)), _classes_and_numbers(noise_law(new))
    if not ours or len(ours) != len(theirs):
        return False
    differing = [(a, b) for a, b in zip(ours, theirs, strict=True) if a is not b]
    if not all(np.array_equal(a, b) for a, b in differing if not traced(a, b)):
        return False
    if traced(differing):
        raise InputError(
            "Under a JAX transformation, a new mechanism's noise cannot be compared with the old one's. "
            "To keep each row's noise, build the new mechanism with `model[name].noise` itself."
        )
    return True


def _classes_and_numbers(law: Any) -> list[Any]:
    """A pytree's leaves, with the class of each distribution before its parameters."""
    found = []
    for part in jax.tree.leaves(law, is_leaf=lambda part: isinstance(part, dist.Distribution)):
        found += [type(part), *jax.tree.leaves(part)] if isinstance(part, dist.Distribution) else [part]
    return found


def exact_values(mechanism: Any) -> Numbers:
    """Encoded values that carry mass, and so must be decoded with all their digits.

    By default they are those of any mechanisms that this one wraps.
    """
    if hasattr(mechanism, "exact_values"):
        return mechanism.exact_values()
    wrapped = layers(mechanism)[1:]
    return exact_values(wrapped[0]) if wrapped else np.zeros(0)


def ruler_of(mechanism: Any) -> Any:
    """The `Ruler` of the grid that a mechanism's values lie on, if that is not simply the integers.

    By default it is that of the mechanism that this one wraps.
    """
    if hasattr(mechanism, "ruler"):
        return mechanism.ruler()
    wrapped = layers(mechanism)[1:]
    return ruler_of(wrapped[0]) if wrapped else None


def finite_support(mechanism: Any) -> Numbers | None:
    """Every encoded value that a mechanism can give, each once, or None unless they are known to be few.

    By default these are a category's codes, or the integers between two bounds. Some may have no mass.
    """
    if hasattr(mechanism, "finite_support"):
        return mechanism.finite_support()
    if mechanism.kind == "categorical":
        return np.arange(len(mechanism.levels))
    return integers_within(bounds_of(mechanism)) if mechanism.kind == "discrete" else None


def integers_within(bounds: Bounds) -> np.ndarray | None:
    if bounds.low is None or bounds.high is None or bounds.high - bounds.low >= MAX_LISTED:
        return None
    return np.arange(int(bounds.low), int(bounds.high) + 1)
