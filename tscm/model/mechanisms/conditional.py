"""A mechanism from any NumPyro distribution of one number, with a leaf for each of its parameters."""

import inspect
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions import constraints

from tscm._util.errors import InputError
from tscm.data.columns import Bounds, Column, Kind, Name
from tscm.model.distributions.families import count_mean_name, support_ends
from tscm.model.distributions.law import Guarded
from tscm.model.distributions.tails import just_below, log_tails, mixed, point_masses, quantile
from tscm.model.mechanisms.checks import known_outputs, require_digits
from tscm.model.mechanisms.protocol import Values
from tscm.model.parts.description import Description
from tscm.model.parts.leaves import Constant, as_leaf, parents_of
from tscm.model.parts.nodes import Numbers, assign, node, show, static, traced
from tscm.model.parts.parents import Parents
from tscm.model.parts.steps import Role, Scales

_VECTOR_FAMILIES = dist.Categorical, dist.CategoricalProbs, dist.CategoricalLogits, dist.OrderedLogistic
_NEAR_ZERO = 1e-12  # stands in for a count's mean of 0, at which NumPyro's gradients are NaN


class KeepsQuantile:
    """Counterfactuals for any mechanism of ordered values: a row keeps its quantile.

    The noise is that quantile's log-odds, which are standard logistic. A value that carries mass covers a
    range of quantiles, and one is drawn from it.
    """

    distribution: Callable[[Any], dist.Distribution]

    def abduct(self, key: Array, value: Array, parents: Parents) -> Array:
        law = self.distribution(parents)
        end = log_tails(law, value)
        if not law.is_discrete and not point_masses(law).shape[-1]:
            return end[0] - end[1]
        return mixed(log_tails(law, just_below(value)), end, jax.random.logistic(key, jnp.shape(value)))

    def predict(self, noise: Array, parents: Parents) -> Array:
        return quantile(self.distribution(parents), noise)

    def noise_law(self) -> Any:
        return KeepsQuantile


class _Traits(NamedTuple):
    """What a trial run shows about a family. It does not depend on the parameters that can be fitted."""

    kind: Kind
    bounds: Bounds
    roles: tuple[Role, ...]  # of each leaf
    has_mass_at_zero: bool
    integers: frozenset[str]  # the parameters that are whole numbers
    count_mean: str | None  # the parameter that may be 0, though it is otherwise positive


class _Count(Guarded):
    """A count that is 0 for certain in the rows where its mean is 0."""

    pytree_data_fields = ("is_zero",)

    def __init__(self, inner: dist.Distribution, valid: Array | None, is_zero: Array) -> None:
        self.is_zero = is_zero
        super().__init__(inner, valid)

    def log_prob(self, value: Numbers) -> Array:
        return jnp.where(self.is_zero & (value != 0), -jnp.inf, super().log_prob(value))


@node
class Conditional(KeepsQuantile):
    """A number that follows a NumPyro distribution, whose parameters depend on the parents.

    In a counterfactual, a row keeps its quantile.

    Args:
        distribution: A class of distributions of one number, or a function that returns one.
        **parameters: Its arguments by name. Each is a number, a leaf or a partition. Wrap a leaf in `Exp`
            where it must be positive, and in `Sigmoid` where it must be a share. One that is a whole number,
            such as `total_count`, is rounded and is never fitted.

    Examples:
        >>> import numpyro.distributions as dist
        >>> visits = tscm.Conditional(dist.Poisson, rate=tscm.Exp(tscm.Linear({"age": 0.5})))
        >>> print(visits)
        distribution: Poisson
        rate: exp(0.5 * age)
    """

    family: Callable[..., dist.Distribution] = static()
    names: tuple[str, ...] = static()
    leaves: tuple[Any, ...]
    settings: tuple[tuple[str, Any], ...] = static()  # such as a number of trials, which is never fitted
    traits: _Traits = static()

    def __init__(self, distribution: Callable[..., dist.Distribution], **parameters: Any) -> None:
        if isinstance(distribution, dist.Distribution) or not callable(distribution):
            raise InputError(
                "Conditional takes a class of distributions and then its parameters, as in "
                f"Conditional(dist.Poisson, rate=2.0), not {distribution!r:.60}."
            )
        if distribution in _VECTOR_FAMILIES:
            raise InputError(f"For {distribution.__name__}, use tscm.Categorical or tscm.Ordinal.")
        assign(self, family=distribution, settings=())
        given = {name: value for name, value in parameters.items() if value is not None}
        whole = self._tried(given, _integer_parameters)
        settings = {name: x for name, x in given.items() if name in whole and isinstance(x, Real)}
        leaves = {name: as_leaf(value) for name, value in given.items() if name not in settings}
        assign(self, settings=tuple(settings.items()), names=tuple(leaves), leaves=tuple(leaves.values()))
        assign(self, traits=self._tried(leaves, self._traits))

    def _built(self, values: Mapping[str, Any]) -> Any:
        unchecked = {"validate_args": False} if "validate_args" in _signature(self.family) else {}
        return self.family(**dict(self.settings), **values, **unchecked)

    def _tried(self, names: Mapping[str, Any], read: Callable[[Any], Any]) -> Any:
        """What `read` finds in a distribution with unknown parameters. Nothing is computed."""
        found = []
        try:
            jax.eval_shape(lambda values: found.append(read(self._built(values))), dict.fromkeys(names, 1.0))
        except (TypeError, ValueError, AttributeError, AssertionError, NotImplementedError) as error:
            takes = ", ".join(name for name in _signature(self.family) if name != "validate_args")
            raise InputError(
                f"{self._title} does not give one number from the parameters ({', '.join(names)}). "
                f"It takes ({takes}). {error}"
            ) from error
        return found[0]

    def _traits(self, law: dist.Distribution) -> _Traits:
        if law.shape():
            raise ValueError(f"It draws an array of shape {law.shape()}.")
        ends = (0, 1) if law.support is constraints.boolean else support_ends(law)
        number = int if law.is_discrete else float
        bounds = Bounds(*(None if traced(end) or np.isinf(end) else number(end) for end in ends))
        roles = tuple(_role(law.arg_constraints.get(name)) for name in self.names)
        kind: Kind = "discrete" if law.is_discrete else "continuous"
        integers = frozenset(_integer_parameters(law)).intersection(self.names)
        return _Traits(kind, bounds, roles, bool(point_masses(law).shape[-1]), integers, count_mean_name(law))

    @property
    def _title(self) -> str:
        return getattr(self.family, "__name__", "f").replace("<lambda>", "f")

    @property
    def parameters(self) -> dict[str, Any]:
        """Each parameter's leaf, or its number if it is never fitted."""
        return dict(self.settings) | dict(zip(self.names, self.leaves, strict=True))

    @property
    def kind(self) -> Kind:
        return self.traits.kind

    @property
    def bounds(self) -> Bounds:
        return self.traits.bounds

    @property
    def parents(self) -> tuple[Name, ...]:
        return parents_of(self.leaves)

    @property
    def rounded_parents(self) -> tuple[Name, ...]:
        """The parents of the parameters that are whole numbers. The law jumps as they move."""
        return parents_of([self.parameters[name] for name in self.names if name in self.traits.integers])

    @property
    def may_leave_range(self) -> bool:
        """Whether some values of the parents could give parameters that the family does not allow."""
        is_constant = all(isinstance(leaf, Constant) for leaf in self.leaves)
        return not is_constant and bool(self._unsafe or self._has_ends)

    @property
    def _unsafe(self) -> list[str]:
        """The parameters that have a range, and no link that keeps them in it."""
        return [
            name
            for name, leaf, role in zip(self.names, self.leaves, self.traits.roles, strict=True)
            if (role in ("positive", "share") or name in (self.traits.count_mean, "total_count"))
            and getattr(leaf, "role", None) not in (("share",) if role == "share" else ("positive", "share"))
        ]

    @property
    def _has_ends(self) -> bool:
        return {"low", "high"} <= set(self.parameters) and not {"low", "high"}.isdisjoint(self.names)

    def _in_range(self, name: str, value: Any) -> Any:
        role = self.traits.roles[self.names.index(name)]
        if name == self.traits.count_mean or (name == "total_count" and name in self.traits.integers):
            return value >= 0
        if role == "share":
            return (value >= 0) & (value <= 1)
        return value > 0 if role == "positive" else value > -np.inf

    def check(self, columns: Mapping[Name, Column]) -> None:
        for name, value in self.settings:
            if value % 1:
                raise InputError(f"`{name}` must be a whole number, not {value!r}.")
        for name, leaf, role in zip(self.names, self.leaves, self.traits.roles, strict=True):
            for _, outputs, value in known_outputs(leaf):
                if outputs:
                    raise InputError(f"`{name}` must be a number, not a vector of {outputs[0]}.")
                if value is not None and name in self._unsafe and not np.all(self._in_range(name, value)):
                    allowed = "from 0 to 1" if role == "share" else "positive"
                    raise InputError(f"`{name}` must be {allowed}, not {show(value.ravel())}.")

    def check_digits(self) -> None:
        if {"loc", "scale"} <= set(self.names) and self.bounds == Bounds():
            require_digits(self.parameters["loc"], self.parameters["scale"], 1.0)

    def distribution(self, parents: Values) -> Guarded:
        parents = Parents.of(parents)
        values = {name: parents.read(leaf) for name, leaf in zip(self.names, self.leaves, strict=True)}
        for name in self.traits.integers:
            values[name] = jnp.rint(values[name]).astype(int)

        checks = []
        for name in self._unsafe:
            checks.append(self._in_range(name, values[name]))
            values[name] = jnp.where(checks[-1], values[name], 0 if name in self.traits.integers else jnp.nan)
        if self._has_ends:
            ends = dict(self.settings) | values
            checks.append(ends["low"] <= ends["high"])
        valid = jnp.stack(checks).all(axis=0) if checks else None

        if (mean := self.traits.count_mean) is None or mean not in self._unsafe:
            return Guarded(self._built(values), valid)
        is_zero = values[mean] == 0
        values[mean] += _NEAR_ZERO * is_zero
        return _Count(self._built(values), valid, is_zero)

    def exact_values(self) -> np.ndarray:
        return np.zeros(1 if self.traits.has_mass_at_zero else 0)

    def stepped(self, step: "Conditional", scales: Scales) -> dict[str, Any]:
        """A location, a mean or a count's rate is in the variable's own units. Other parameters have none."""
        leaves = []
        for name, leaf, change, role in zip(
            self.names, self.leaves, step.leaves, self.traits.roles, strict=True
        ):
            located = name in ("loc", "low", "high") and self.bounds.low is None
            in_units = located or name == "mean" or (name == "rate" and self.kind == "discrete")
            is_held = name in self.traits.integers
            leaves.append(
                leaf if is_held else scales.moved(leaf, change, role, scales.output if in_units else 1.0)
            )
        return {"leaves": tuple(leaves)}

    def arguments(self) -> dict[str, Any]:
        return {"distribution": self.family, **self.parameters}

    def describe(self) -> Description:
        settings = {name: show(value) for name, value in self.settings}
        return {"distribution": self._title} | self.parameters | settings


def _signature(family: Callable[..., Any]) -> list[str]:
    """NumPyro's metaclass hides the signature of a class, but not that of its constructor."""
    function = family.__init__ if isinstance(family, type) else family  # type: ignore[misc]
    return [name for name in inspect.signature(function).parameters if name != "self"]


def _integer_parameters(law: dist.Distribution) -> set[str]:
    if isinstance(law, dist.DiscreteUniform):
        return {"low", "high"}
    known = {name: rule for name, rule in law.arg_constraints.items() if not constraints.is_dependent(rule)}
    return {name for name, rule in known.items() if rule.is_discrete}


def _role(constraint: Any) -> Role:
    if constraint is None:
        return "unknown"
    if constraints.is_dependent(constraint) or constraint.is_discrete:
        return "number"
    ends = getattr(constraint, "lower_bound", None), getattr(constraint, "upper_bound", None)
    roles: dict[Any, Role] = {(0, None): "positive", (0, 1): "share"}
    return roles.get(ends, "number")
