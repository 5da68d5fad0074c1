"""Small programs on a model's parts, which are shared by parts of one form and kept on disk.

A form is what tracing can see of a pytree: its classes, its static fields, and its arrays' shapes and types.
"""

import dataclasses
import inspect
import itertools
from collections.abc import Callable, Iterator
from functools import lru_cache, partial, wraps
from pathlib import Path
from typing import Any

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist

from tscm._util.executables import OPTIONS, Executable, source_digest

_OPTIONS = OPTIONS | {"xla_backend_optimization_level": 1, "xla_cpu_parallel_codegen_split_count": 1}
small_program = partial(jax.jit, compiler_options=_OPTIONS)
"""`jax.jit` with options that halve the time to compile a small program, which runs as fast."""

_SETTINGS = jax.enable_x64, jax.default_device, jax.default_matmul_precision, jax.threefry_partitionable
_PACKAGE = Path(__file__).parents[2]
_CODE = numpyro.__version__, source_digest(_PACKAGE / "model"), source_digest(_PACKAGE / "data")


class _UsersCodeError(Exception):
    """A form holds something that could change without any sign of it in the form."""


def stored_program(function: Callable[..., Any]) -> Callable[..., Any]:
    """A `small_program` that a later process neither traces nor compiles."""

    @wraps(function)
    def run(*arguments: Any) -> Any:
        arrays, structure = jax.tree.flatten(arguments)
        settings = tuple(setting.value for setting in _SETTINGS)
        program, order = _program(function, structure, tuple(map(jax.typeof, arrays)), settings)
        return program(*(arrays[place] for place in order))

    return run


@lru_cache(maxsize=2048)
def _program(
    function: Callable[..., Any], structure: Any, types: tuple[Any, ...], settings: tuple[Any, ...]
) -> tuple[Executable, list[int]]:
    """The program for one form, and the order in which it takes the arrays."""
    outline, order = _outline(structure, itertools.count())

    def of_arrays(*arrays: Any) -> Any:
        return function(*structure.unflatten(arrays[index] for index in np.argsort(order)))

    of_arrays.__name__ = function.__name__
    shapes = [(types[place].shape, str(types[place].dtype), types[place].weak_type) for place in order]
    try:
        identity = _text((function, outline, shapes, settings, _CODE))
    except _UsersCodeError:
        identity = None
    return Executable(of_arrays, _OPTIONS, identity if jax.default_backend() == "cpu" else None), order


def _outline(structure: Any, places: Iterator[int]) -> tuple[Any, list[int]]:
    """A pytree's classes and static fields, and the places of its arrays, in an order for every process.

    NumPyro orders a distribution's fields by the hash seed, so those are sorted by name.
    """
    if structure.node_data() is None:
        return None, [next(places)]
    kind, fixed = structure.node_data()
    children = [_outline(child, places) for child in structure.children()]
    if getattr(kind, "tree_flatten", None) is dist.Distribution.tree_flatten:
        fixed = sorted(zip(kind.gather_pytree_aux_fields(), fixed, strict=True))
        children = [
            child for _, child in sorted(zip(kind.gather_pytree_data_fields(), children, strict=True))
        ]
    return (kind, fixed, [outline for outline, _ in children]), [x for _, own in children for x in own]


def _text(value: Any) -> str:
    """A text that fixes a static value, if that is plain data or names the code of tscm or NumPyro."""
    if value is None or type(value) in (bool, int, float, str):
        return repr(value)
    if inspect.isclass(value) or inspect.isfunction(value):
        name = f"{value.__module__}.{value.__qualname__}"
        if name.startswith(("builtins.", "tscm.", "numpyro.")) and "<" not in name:
            return name
    elif isinstance(value, list | tuple):
        return f"{_text(type(value))}({', '.join(map(_text, value))})"
    elif isinstance(value, set | frozenset | dict):
        return repr(sorted(map(_text, value.items() if isinstance(value, dict) else value)))
    elif dataclasses.is_dataclass(value):
        return _text([type(value), *(getattr(value, field.name) for field in dataclasses.fields(value))])
    raise _UsersCodeError
