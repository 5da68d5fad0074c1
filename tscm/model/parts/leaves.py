"""Leaves: the functions of the parents that a mechanism applies within one region."""

import dataclasses
import inspect
import itertools
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tscm._util.errors import InputError
from tscm.data.columns import Column, Name
from tscm.model.parts.nodes import Numbers, assign, namespace, node, parameter, show, static, traced
from tscm.model.parts.parents import Parents, require_levels, require_number
from tscm.model.parts.steps import Role, Scales, moved_freely

ACTIVATIONS: dict[str, Callable[[Parents, Array], Array]] = {
    "sigmoid": lambda parents, x: parents.special.expit(x),
    "tanh": lambda parents, x: parents.xp.tanh(x),
    "relu": lambda parents, x: parents.xp.where(x <= 0, 0, x),
}


@runtime_checkable
class Leaf(Protocol):
    """A function of some parents, row by row. Decorate a class of your own with `tscm.node`.

    A leaf may also have `check(columns)`, which a model calls when it is built.

    Examples:
        >>> isinstance(tscm.Linear({"x": 1.0}), tscm.Leaf)
        True
    """

    @property
    def parents(self) -> tuple[Name, ...]: ...

    def __call__(self, parents: Parents) -> Annotated[Array, "rows"] | Annotated[Array, "rows outputs"]: ...


LeafLike = Leaf | Callable[..., Any] | Numbers
"""A leaf, a function whose arguments are named after parents, or a constant."""


def as_leaf(value: LeafLike) -> Leaf:
    if not callable(value):
        return Constant(value)
    return value if hasattr(value, "parents") else Function(value)


def parents_of(parts: Iterable[Any], own: Iterable[Name] = ()) -> tuple[Name, ...]:
    """The names in `own` and the parents of `parts`, each once."""
    return tuple(
        dict.fromkeys([*own, *(name for part in parts if part is not None for name in part.parents)])
    )


@node
class Constant:
    """A number, or a vector such as the probabilities of the levels.

    Args:
        value: The output for every row. A bare number or list stands for a `Constant` wherever a leaf can.

    Examples:
        >>> print(tscm.Constant([0.2, 0.8]))
        [0.2, 0.8]
    """

    value: Numbers
    parents = ()

    def __post_init__(self) -> None:
        assign(self, value=parameter(self.value, "A constant leaf"))

    def __call__(self, parents: Parents) -> Array:
        return parents.xp.broadcast_to(self.value, (parents.rows, *np.shape(self.value)))

    def stepped(self, step: "Constant", scales: Scales) -> dict[str, Any]:
        """A value moves on a scale that suits its role, so that it stays valid."""
        if scales.role == "number":
            return {"value": self.value + scales.output * step.value}
        if scales.role == "unknown":
            return {"value": moved_freely(self.value, step.value)}
        grown = self.value * jnp.exp(step.value)
        if scales.role == "share":
            return {"value": grown / (grown + (1 - self.value))}
        return {"value": grown if scales.role == "positive" else grown / grown.sum(-1, keepdims=True)}

    def __str__(self) -> str:
        return show(self.value)


@node
class Linear:
    """`intercept + sum(weight * parent)`.

    Args:
        weights: `{parent: weight}`. A categorical parent takes `{level: weight}`, with 0 for the rest.
        intercept: Like each weight, a number or a vector with one entry for each output.

    Examples:
        >>> print(tscm.Linear({"age": 0.5, "drug": {"high": -2.0}}, 100.0))
        100 + 0.5 * age - 2 * (drug is 'high')
    """

    slopes: tuple[Numbers, ...]
    intercept: Numbers
    terms: tuple[tuple[Name, tuple[Hashable, ...] | None], ...] = static()

    def __init__(self, weights: Mapping[Name, Any], intercept: Numbers = 0.0) -> None:
        if not isinstance(weights, Mapping):
            raise InputError(f"Linear takes {{parent: weight}}, not {weights!r:.60}.")
        terms = tuple((name, tuple(w) if isinstance(w, Mapping) else None) for name, w in weights.items())
        listed = (list(w.values()) if isinstance(w, Mapping) else w for w in weights.values())
        slopes = [parameter(w, "The weights of a Linear leaf") for w in listed]
        intercept = parameter(intercept, "An intercept")
        outputs = [w.shape[levels is not None :] for w, (_, levels) in zip(slopes, terms, strict=True)]
        if len(shapes := {intercept.shape, *outputs} - {()}) > 1:
            raise InputError("The weights and intercept of a Linear leaf must be vectors of one length.")
        intercept = namespace(intercept).broadcast_to(intercept, shapes.pop()) if shapes else intercept
        assign(self, slopes=tuple(slopes), intercept=intercept, terms=terms)

    @property
    def parents(self) -> tuple[Name, ...]:
        return tuple(name for name, _ in self.terms)

    @property
    def weights(self) -> dict[Name, Any]:
        return {
            name: slope if levels is None else dict(zip(levels, slope, strict=True))
            for (name, levels), slope in zip(self.terms, self.slopes, strict=True)
        }

    def check(self, columns: Mapping[Name, Column]) -> None:
        for name, levels in self.terms:
            if levels is None:
                require_number(
                    columns[name], "Give Linear a weight for each level: {parent: {level: weight}}"
                )
            else:
                require_levels(columns[name], levels)

    def __call__(self, parents: Parents) -> Array:
        xp = parents.xp
        total = xp.broadcast_to(self.intercept, (parents.rows, *np.shape(self.intercept)))
        column = (parents.rows, -1)[: total.ndim]
        for (name, levels), slope in zip(self.terms, self.slopes, strict=True):
            if levels is None:
                total = total + parents[name].reshape(column) * slope
            elif levels:
                position = parents.group(name, [[level] for level in levels])
                weight = xp.take(slope, position, axis=0, mode="clip").reshape(column)
                total = total + xp.where((position < len(levels)).reshape(column), weight, 0)
        return total

    def stepped(self, step: "Linear", scales: Scales) -> dict[str, Any]:
        """A slope turns about its parent's mean, so that it does not fight the intercept."""
        slopes, intercept = [], self.intercept + scales.output * step.intercept
        for (name, levels), slope, change in zip(self.terms, self.slopes, step.slopes, strict=True):
            change = change * scales.output
            if levels is None:
                change = change / scales.spreads[name]
                intercept -= scales.means[name] * jnp.expand_dims(change, range(change.ndim, intercept.ndim))
            slopes.append(slope + change)
        return {"slopes": tuple(slopes), "intercept": intercept}

    def __str__(self) -> str:
        terms = [(self.intercept, "")]
        for name, weight in self.weights.items():
            if isinstance(weight, dict):
                terms += [(w, f" * ({name} is {level!r})") for level, w in weight.items()]
            else:
                terms.append((weight, f" * {name}"))
        first, *rest = [show(w) + factor for w, factor in terms if traced(w) or np.any(w)] or ["0"]
        return first + "".join(f" - {term[1:]}" if term[0] == "-" else f" + {term}" for term in rest)


@node
class MLP:
    """A small network on numeric parents.

    Args:
        parents: Its inputs.
        layers: `(weights[inputs, outputs], biases[outputs])` for each. One last output gives a number.
        activation: "sigmoid", "tanh" or "relu".

    Examples:
        >>> print(tscm.MLP.random(["a", "b"]))
        network(a, b)
    """

    parents: tuple[Name, ...] = static()
    layers: Sequence[tuple[Numbers, Numbers]]
    activation: str = static(default="sigmoid")

    def __post_init__(self) -> None:
        layers = tuple((parameter(w, "Weights"), parameter(b, "Biases")) for w, b in self.layers)
        assign(self, parents=tuple(self.parents), layers=layers)
        if self.activation not in ACTIVATIONS:
            raise InputError(f"The activation must be one of {list(ACTIVATIONS)}, not {self.activation!r}.")
        width = len(self.parents)
        for index, (weights, biases) in enumerate(layers):
            if biases.ndim != 1 or weights.shape != (width, len(biases)):
                raise InputError(
                    f"Layer {index} of an MLP has weights {weights.shape} and biases {biases.shape}, "
                    f"but needs ({width}, outputs) and (outputs,)."
                )
            width = len(biases)

    @classmethod
    def random(
        cls, parents: Sequence[Name], hidden: Sequence[int] = (16,), outputs: int = 1, seed: int = 0
    ) -> "MLP":
        """A tanh network with small random weights, as a start for `tscm.optimize`."""
        rng, widths = np.random.default_rng(seed), [len(parents), *hidden, outputs]
        shapes = itertools.pairwise(widths)
        return cls(tuple(parents), [(rng.normal(0, m**-0.5, (m, n)), np.zeros(n)) for m, n in shapes], "tanh")

    def check(self, columns: Mapping[Name, Column]) -> None:
        for name in self.parents:
            require_number(columns[name], "Split on its levels, with an MLP on each side")

    def __call__(self, parents: Parents) -> Array:
        values = parents.xp.stack([parents[name] for name in self.parents], axis=-1)
        for index, (weights, biases) in enumerate(self.layers):
            values = (ACTIVATIONS[self.activation](parents, values) if index else values) @ weights + biases
        return values[:, 0] if values.shape[1] == 1 else values

    def stepped(self, step: "MLP", scales: Scales) -> dict[str, Any]:
        return {"layers": jax.tree.map(jnp.add, self.layers, step.layers)}

    def __str__(self) -> str:
        return f"network({', '.join(map(str, self.parents))})"


class Link:
    """A fixed function of one inner leaf, which takes its output into the range that `role` names."""

    role: ClassVar[Role]

    @property
    def _field(self) -> str:
        return dataclasses.fields(self)[0].name  # type: ignore[arg-type]

    @property
    def inner(self) -> Leaf:
        return getattr(self, self._field)

    def __post_init__(self) -> None:
        assign(self, **{self._field: as_leaf(self.inner)})

    @property
    def parents(self) -> tuple[Name, ...]:
        return self.inner.parents

    def stepped(self, step: "Link", scales: Scales) -> dict[str, Any]:
        return {self._field: scales.moved(self.inner, step.inner)}

    def __str__(self) -> str:
        return f"{type(self).__name__.lower()}({self.inner})"


@node
class Softmax(Link):
    """Probabilities from logits.

    Args:
        logits: A leaf that gives one for each level.

    Examples:
        >>> print(tscm.Softmax(tscm.Linear({"x": [0.0, 2.0]})))
        softmax([0, 2] * x)
    """

    logits: LeafLike
    role = "probabilities"

    def __call__(self, parents: Parents) -> Array:
        logits: Any = self.inner(parents)
        if parents.in_numpy:  # which is slow to sum along a short axis that is contiguous
            logits = np.asfortranarray(logits)
        return parents.special.softmax(logits, axis=-1)


@node
class Exp(Link):
    """A positive number, such as a scale or a rate.

    Args:
        exponent: A leaf that gives its logarithm.

    Examples:
        >>> print(tscm.Exp(tscm.Linear({"x": 0.5})))
        exp(0.5 * x)
    """

    exponent: LeafLike
    role = "positive"

    def __call__(self, parents: Parents) -> Array:
        return parents.xp.exp(self.inner(parents).clip(-60.0, 60.0))  # finite and positive in 32 bits


@node
class Sigmoid(Link):
    """A share between 0 and 1, such as a probability or the mean of a Beta distribution.

    Args:
        log_odds: A leaf that gives its log-odds.

    Examples:
        >>> print(tscm.Sigmoid(tscm.Linear({"x": 0.5})))
        sigmoid(0.5 * x)
    """

    log_odds: LeafLike
    role = "share"

    def __call__(self, parents: Parents) -> Array:
        share = parents.special.expit(self.inner(parents))
        floats = jnp.finfo(jax.dtypes.canonicalize_dtype(share.dtype))
        return share.clip(floats.tiny**0.5, 1 - floats.eps)  # never quite 0 or 1


@node
class Function:
    """Any JAX function of arrays. A bare function stands for a `Function` wherever a leaf can.

    Args:
        function: For a vector it returns `[rows, outputs]`, or a list with one entry for each output.
        parents: What it reads. By default, its arguments that have no default value.

    Examples:
        >>> print(tscm.Function(lambda x: x**2, ["body mass"]))
        f(body mass)
    """

    function: Callable[..., Any] = static()
    parents: tuple[Name, ...] = static(default=())

    def __post_init__(self) -> None:
        assign(self, parents=tuple(self.parents) or _required_arguments(self.function))

    def __call__(self, parents: Parents) -> Array:
        output = self.function(*(parents[name] for name in self.parents))
        if isinstance(output, list | tuple):
            return jnp.stack([jnp.broadcast_to(part, parents.rows) for part in output], axis=-1)
        shape = jnp.shape(output)
        if shape and self.parents and shape[0] != parents.rows:
            raise InputError(f"{self} gave the shape {shape} for {parents.rows} rows. Put the rows first.")
        return jnp.broadcast_to(output, (parents.rows, *shape[bool(self.parents) :]))

    def __str__(self) -> str:
        name = getattr(self.function, "__name__", "f").replace("<lambda>", "f")
        return f"{name}({', '.join(map(str, self.parents))})"


def _required_arguments(function: Callable[..., Any]) -> tuple[str, ...]:
    required = [p for p in inspect.signature(function).parameters.values() if p.default is p.empty]
    if any(p.kind not in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) for p in required):
        raise InputError(
            f"Cannot tell which parents {function!r} reads. "
            "Name its arguments after them, or write Function(function, parents)."
        )
    return tuple(p.name for p in required)
