"""The parts of a model as immutable pytrees that are known by name, and the arrays that they hold."""

import dataclasses
import inspect
import textwrap
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np

from tscm._util.errors import InputError

T = TypeVar("T")
Numbers = Any
"""A NumPy array, a JAX array or a traced value."""

NODES: dict[str, type] = {}
"""The classes that a model file may name."""


def static(**options: Any) -> Any:
    """A field that is structure and not a parameter. It must be hashable, and a new value recompiles.

    Args:
        **options: Those of `dataclasses.field`, such as `default`.

    Returns:
        A field for a class that `node` decorates.

    Examples:
        >>> tscm.static(default="x").default
        'x'
    """
    return dataclasses.field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(static, dataclasses.field))
def node(cls: type[T]) -> type[T]:
    """Make a class a frozen dataclass and a pytree, which a model file holds by its constructor's arguments.

    Fields hold arrays or other nodes, unless they are `static()`. JAX rebuilds a node without running
    `__init__` or `__post_init__`, so these may check and convert, with `assign`. Its text comes from
    `describe` if it has that and no `__str__`.

    Args:
        cls: A class with annotated fields.

    Returns:
        The same class.

    Examples:
        >>> import jax
        >>> @tscm.node
        ... class Power:
        ...     parent: str = tscm.static()
        ...     exponent: float
        >>> jax.tree.leaves(Power("x", 2.0))
        [2.0]
    """
    dataclasses.dataclass(cls, frozen=True, eq=False, repr=False, init="__init__" not in vars(cls))  # type: ignore[call-overload]
    fields = dataclasses.fields(cls)  # type: ignore[arg-type]
    fixed = [field.name for field in fields if field.metadata.get("static")]
    free = [field.name for field in fields if field.name not in fixed]

    def flatten(self: Any) -> tuple[list[Any], tuple[Any, ...]]:
        return [getattr(self, name) for name in free], tuple(getattr(self, name) for name in fixed)

    def flatten_with_keys(self: Any) -> tuple[list[Any], tuple[Any, ...]]:
        children, structure = flatten(self)
        return list(zip(map(jax.tree_util.GetAttrKey, free), children, strict=True)), structure

    def unflatten(structure: Any, children: Any) -> T:
        self = object.__new__(cls)
        vars(self).update(zip([*fixed, *free], [*structure, *children], strict=True))
        return self

    jax.tree_util.register_pytree_with_keys(cls, flatten_with_keys, unflatten, flatten)
    if hasattr(cls, "describe") and cls.__str__ is object.__str__:  # type: ignore[comparison-overlap]
        cls.__str__ = _described  # type: ignore[assignment, method-assign]
    if cls.__repr__ is object.__repr__:  # type: ignore[comparison-overlap]
        printed = cls.__str__ is not object.__str__  # type: ignore[comparison-overlap]
        cls.__repr__ = cls.__str__ if printed else lambda self: cls.__name__  # type: ignore[assignment, method-assign, misc]
    NODES[node_name(cls)] = cls
    return cls


def _described(self: Any) -> str:
    """A line for each part of a node's description, or an indented block where one line is too few."""
    lines = []
    for title, part in self.describe().items():
        text = str(part)
        lines.append(f"{title}:\n{textwrap.indent(text, '  ')}" if "\n" in text else f"{title}: {text}")
    return "\n".join(lines)


def built_in(cls: type) -> bool:
    return cls.__module__.startswith("tscm.")


def node_name(cls: type) -> str:
    """A class's name in a model file. Those of other packages cannot shadow this one's."""
    return cls.__name__ if built_in(cls) else f"{cls.__module__}.{cls.__qualname__}"


def arguments_of(cls: type) -> list[str]:
    """The arguments that build a node or a distribution again, from its attributes of the same names."""
    names = inspect.signature(cls.__init__).parameters  # type: ignore[misc]
    return [name for name in names if name not in ("self", "validate_args", "support")]


def assign(self: Any, **fields: Any) -> None:
    """Set fields of a node that is being built."""
    vars(self).update(fields)


def is_node(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type)


def walk(value: Any, is_wanted: Callable[[Any], bool] = is_node) -> Iterator[Any]:
    """Every node in `value`, outermost first. Stacked leaves appear once, with their arrays stacked."""
    if is_wanted(value):
        yield value
    if is_node(value):
        value = [getattr(value, f.name) for f in dataclasses.fields(value) if not f.metadata.get("static")]
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for child in value:
            yield from walk(child, is_wanted)


def traced(*values: Any) -> bool:
    """Whether any of these pytrees holds a value that is not known yet."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def namespace(*values: Any) -> ModuleType:
    """NumPy where it can do the work, since each eager JAX operation compiles."""
    return jnp if traced(*values) else np


def parameter(value: Any, what: str) -> Numbers:
    """Numbers as an array of floats, which stays in NumPy unless it is traced."""
    if traced(value):
        return jnp.asarray(value, float)
    try:
        array = np.array(value, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be numbers, not {value!r:.60}.") from error
    if np.isnan(array).any():
        raise InputError(f"{what} must be numbers, not {value!r:.60}.")
    return array


def join(arrays: Sequence[Numbers]) -> Numbers:
    return namespace(arrays).concatenate(arrays)


def show(value: Numbers) -> str:
    """A number or a short vector as text."""
    if traced(value):
        return "?"
    if np.ndim(value):
        return f"[{', '.join(map(show, value[:8]))}{', ...' * (len(value) > 8)}]"
    return f"{float(value):.0f}" if 1e4 <= abs(value) < 1e9 else f"{float(value):.4g}"
