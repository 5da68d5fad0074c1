"""Numeric mechanisms between limits: censored at them, truncated to them, or mirrored at zero."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tscm._util.errors import InputError
from tscm.data.columns import Bounds, Column, Kind, Name
from tscm.model.distributions.limited import Absolute, Clipped, Truncated
from tscm.model.mechanisms.conditional import KeepsQuantile
from tscm.model.mechanisms.interventions import Shifted, shifted
from tscm.model.mechanisms.protocol import (
    Values,
    bounds_of,
    exact_values,
    finite_support,
    integers_within,
    noise_law,
    ruler_of,
)
from tscm.model.parts.description import Description, description_of
from tscm.model.parts.leaves import as_leaf, parents_of
from tscm.model.parts.nodes import Numbers, assign, join, node, parameter, show, static, traced
from tscm.model.parts.parents import Parents
from tscm.model.parts.steps import Scales

_MOST_LEAK = 1e-4  # with more, the probabilities would visibly sum to over 1


class _Limited:
    """A mechanism with limits. One that is a number is structure, and one that is a leaf may vary by row."""

    inner: Any
    fixed: Bounds
    varying: tuple[Any, Any]

    def _set(self, inner: Any, *limits: Any) -> None:
        if getattr(inner, "kind", None) not in ("continuous", "discrete"):
            raise InputError(f"{type(self).__name__} takes a numeric mechanism, not {inner!r:.60}.")
        fixed = Bounds(*(_number(limit) for limit in limits))
        varying = tuple(None if x is None or isinstance(x, Real) else as_leaf(x) for x in limits)
        assign(self, inner=inner, fixed=fixed, varying=varying)

    @property
    def low(self) -> Any:
        return self.varying[0] if self.fixed.low is None else self.fixed.low

    @property
    def high(self) -> Any:
        return self.varying[1] if self.fixed.high is None else self.fixed.high

    @property
    def kind(self) -> Kind:
        return self.inner.kind

    @property
    def parents(self) -> tuple[Name, ...]:
        return parents_of([self.inner, *self.varying])

    @property
    def bounds(self) -> Bounds:
        """The tighter of each limit and of the inner bound, which a varying limit could pull a value past."""
        inner = bounds_of(self.inner)
        lows = self.fixed.low, inner.low if self.varying[1] is None else None
        highs = self.fixed.high, inner.high if self.varying[0] is None else None
        low = max((end for end in lows if end is not None), default=None)
        return Bounds(low, min((end for end in highs if end is not None), default=None))

    def check(self, columns: Mapping[Name, Column]) -> None:
        (low, high), limits = self.bounds, [limit for limit in self.fixed if limit is not None]
        if self.low is None and self.high is None:
            raise InputError(f"{type(self).__name__} needs a finite `low`, a finite `high` or both.")
        if low is not None and high is not None and low >= high:
            raise InputError(f"The limits leave no range: they run from {show(low)} to {show(high)}.")
        if self.kind == "discrete" and any(limit % 1 for limit in limits):
            raise InputError(f"The limits of an integer must be whole numbers, not {show(limits)}.")

    def _limits(self, parents: Parents) -> list[Any]:
        limits = []
        for number, leaf in zip(self.fixed, self.varying, strict=True):
            limit = number if leaf is None else parents.read(leaf)
            if limit is not None:
                limit = jnp.round(limit).astype(int) if self.kind == "discrete" else jnp.asarray(limit, float)
            limits.append(limit)
        return limits

    def finite_support(self) -> Numbers | None:
        if ruler_of(self.inner) is not None:
            return finite_support(self.inner) if isinstance(self, Bounded) else None
        if self.kind == "discrete" and (integers := integers_within(self.bounds)) is not None:
            return integers
        inner = finite_support(self.inner)
        if inner is None or traced(inner) or self.varying != (None, None):
            return None
        return np.unique(np.clip(inner, *self.fixed))

    def stepped(self, step: Any, scales: Scales) -> dict[str, Any]:
        return {"varying": self.varying}

    def _describe(self, low_title: str, high_title: str) -> Description:
        limits = {low_title: self.low, high_title: self.high}
        shown = {title: show(x) if isinstance(x, Real) else x for title, x in limits.items() if x is not None}
        return description_of(self.inner) | shown


def _number(limit: Any) -> float | None:
    if not isinstance(limit, Real) or np.isinf(parameter(limit, "The limits")):
        return None
    return float(limit)


@node
class Censored(_Limited):
    """A number that is recorded as a limit whenever it would pass it, so that the limit carries mass.

    With a normal `inner`, this is the Tobit model. A counterfactual first draws how far past the limit a
    censored row was.

    Args:
        inner: Any numeric mechanism whose distribution has a cdf.
        low: A number, None for no limit, or a leaf for a limit that depends on parents. It is never fitted.
        high: Likewise, such as the end of each patient's follow-up.

    Examples:
        >>> spending = tscm.Censored(tscm.Continuous(), low=0.0)
        >>> round(float(tscm.TSCM({"y": spending}).log_prob({"y": [0.0]})[0]), 3)  # the log of 1/2
        -0.693
    """

    inner: Any
    fixed: Bounds = static()
    varying: tuple[Any, Any]

    def __init__(self, inner: Any, low: Any = None, high: Any = None) -> None:
        self._set(inner, low, high)

    def distribution(self, parents: Values) -> Clipped:
        parents = Parents.of(parents)
        return Clipped(self.inner.distribution(parents), *self._limits(parents))

    def abduct(self, key: Array, value: Array, parents: Parents) -> Any:
        beyond, inner = jax.random.split(key)
        return self.inner.abduct(inner, self.distribution(parents).unclipped(beyond, value), parents)

    def predict(self, noise: Any, parents: Parents) -> Array:
        return jnp.clip(self.inner.predict(noise, parents), *self._limits(parents))

    def noise_law(self) -> Any:
        return noise_law(self.inner)

    def exact_values(self) -> Numbers:
        return join([exact_values(self.inner), np.array([x for x in self.fixed if x is not None])])

    def shifted(self, amount: Numbers) -> Any:
        """The limits themselves move, since they must be matched exactly."""
        if amount.ndim or traced(amount) or self.varying != (None, None):
            return Shifted(self, amount)
        limits = (None if limit is None else limit + float(amount) for limit in self.fixed)
        return Censored(shifted(self.inner, amount), *limits)

    def describe(self) -> Description:
        return self._describe("censored below", "censored above")


@node
class Bounded(_Limited, KeepsQuantile):
    """A number that never passes its limits: `inner`, truncated to them and scaled up to a total of 1.

    In a counterfactual, a row keeps its quantile.

    Args:
        inner: Any numeric mechanism whose distribution has a cdf.
        low: A number, None for no limit, or a leaf for a limit that depends on parents. It is never fitted.
        high: Likewise. An integer can equal either limit.
        leak: A tiny share of its probability that a value beyond the limits keeps in `log_prob`, where the
            limits were learnt from a table and a later row may break them. No such value is drawn, unless
            limits that vary leave no value in a row.

    Examples:
        >>> share = tscm.TSCM({"y": tscm.Bounded(tscm.Continuous(0.9), 0.0, 1.0)})
        >>> bool(share.sample(100)["y"].between(0, 1).all())
        True
    """

    inner: Any
    fixed: Bounds = static()
    varying: tuple[Any, Any]
    leak: float = static()

    def __init__(self, inner: Any, low: Any = None, high: Any = None, leak: float = 0.0) -> None:
        if not 0 <= leak <= _MOST_LEAK:
            raise InputError(f"The leak must be from 0 to {_MOST_LEAK:g}, not {leak!r}.")
        self._set(inner, low, high)
        assign(self, leak=float(leak))

    def distribution(self, parents: Values) -> Truncated:
        parents = Parents.of(parents)
        low, high = self._limits(parents)
        law = Truncated(self.inner.distribution(parents), low, high, self.leak)
        return law.giving_way() if self.leak and self.varying != (None, None) else law

    def describe(self) -> Description:
        return self._describe("at least", "at most")


@node
class Folded:
    """`abs(inner)`: what a continuous mechanism puts below zero is mirrored above it.

    Args:
        inner: A mechanism with a density, such as `Continuous` or `Warped`.

    Examples:
        >>> float(tscm.Folded(tscm.Continuous()).distribution({}).log_prob(-1.0))
        -inf
    """

    inner: Any
    bounds = Bounds(0, None)

    def __post_init__(self) -> None:
        if getattr(self.inner, "kind", None) != "continuous" or len(exact_values(self.inner)):
            raise InputError("Folded takes a mechanism with a density. With Atoms, fold its `otherwise`.")

    @property
    def kind(self) -> Kind:
        return "continuous"

    @property
    def parents(self) -> tuple[Name, ...]:
        return self.inner.parents

    def distribution(self, parents: Values) -> Absolute:
        return Absolute(self.inner.distribution(parents))

    def abduct(self, key: Array, value: Array, parents: Parents) -> Any:
        side, inner = jax.random.split(key)
        law = self.inner.distribution(parents)
        mirrored = jax.random.logistic(side, value.shape) < law.log_prob(-value) - law.log_prob(value)
        return self.inner.abduct(inner, jnp.where(mirrored, -value, value), parents)

    def predict(self, noise: Any, parents: Parents) -> Array:
        return jnp.abs(self.inner.predict(noise, parents))

    def noise_law(self) -> Any:
        return noise_law(self.inner)

    def describe(self) -> Description:
        return description_of(self.inner) | {"sign": "made positive"}
