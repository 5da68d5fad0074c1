"""Leaves: the functions of the parents that a mechanism applies within one region."""

import inspect
import itertools
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Annotated, Any, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tscm._util.errors import InputError
from tscm.data.columns import Column, Name
from tscm.model.parts.nodes import Numbers, assign, namespace, node, parameter, show, static, traced
from tscm.model.parts.parents import Parents, require_levels, require_number

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "sigmoid": jax.nn.sigmoid,
    "tanh": jnp.tanh,
    "relu": jax.nn.relu,
}


@runtime_checkable
class Leaf(Protocol):
    """A function of some parents, row by row. Decorate a class of your own with `tscm.node`.

    A leaf may also have `check(columns)`, which a model calls when it is built.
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
    """A number, or a vector such as the probabilities of the levels."""

    value: Numbers
    parents = ()

    def __post_init__(self) -> None:
        assign(self, value=parameter(self.value, "A constant leaf"))

    def __call__(self, parents: Parents) -> Array:
        return jnp.broadcast_to(self.value, (parents.rows, *jnp.shape(self.value)))

    def __str__(self) -> str:
        return show(self.value)


@node
class Linear:
    """`intercept + sum(weight * parent)`. A categorical parent takes `{level: weight}`, with 0 for the rest.

    Weights and the intercept are numbers, or vectors with one entry for each output.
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
        total = jnp.broadcast_to(self.intercept, (parents.rows, *jnp.shape(self.intercept)))
        column = (parents.rows, -1)[: total.ndim]
        for (name, levels), slope in zip(self.terms, self.slopes, strict=True):
            if levels is None:
                total += parents[name].reshape(column) * slope
            elif levels:
                position = parents.group(name, [[level] for level in levels])
                total += jnp.take(slope, position, axis=0, mode="fill", fill_value=0).reshape(column)
        return total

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
    """A small network on numeric parents. `layers` holds `(weights[inputs, outputs], biases[outputs])`.

    A last layer with one output gives a number.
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
        values = jnp.stack([parents[name] for name in self.parents], axis=-1)
        for index, (weights, biases) in enumerate(self.layers):
            values = (ACTIVATIONS[self.activation](values) if index else values) @ weights + biases
        return values[:, 0] if values.shape[1] == 1 else values

    def __str__(self) -> str:
        return f"network({', '.join(map(str, self.parents))})"


@node
class Softmax:
    """Probabilities from a leaf that gives one logit for each level."""

    logits: LeafLike

    def __post_init__(self) -> None:
        assign(self, logits=as_leaf(self.logits))

    @property
    def parents(self) -> tuple[Name, ...]:
        return self.logits.parents  # type: ignore[union-attr]

    def __call__(self, parents: Parents) -> Array:
        return jax.nn.softmax(self.logits(parents), axis=-1)

    def __str__(self) -> str:
        return f"softmax({self.logits})"


@node
class Exp:
    """A positive number, such as a scale, from a leaf that gives its logarithm."""

    exponent: LeafLike

    def __post_init__(self) -> None:
        assign(self, exponent=as_leaf(self.exponent))

    @property
    def parents(self) -> tuple[Name, ...]:
        return self.exponent.parents  # type: ignore[union-attr]

    def __call__(self, parents: Parents) -> Array:
        return jnp.exp(jnp.clip(self.exponent(parents), -60.0, 60.0))  # finite and positive in 32 bits

    def __str__(self) -> str:
        return f"exp({self.exponent})"


@node
class Function:
    """Any JAX function of arrays. It reads `parents`, by default its arguments that have no default value.

    For a vector it returns an array `[rows, outputs]`, or a list with one entry for each output.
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
