"""The compiled programs that draw and score rows. Arrays travel as lists, in the model's order."""

from __future__ import annotations

import hashlib
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array

from tscm.model.assembly import about
from tscm.model.columns import Column, Name
from tscm.model.distributions import PerUnit
from tscm.model.encoding import BLOCK, dtype_of
from tscm.model.errors import InputError
from tscm.model.parents import Parents

if TYPE_CHECKING:
    from tscm.model.tscm import TSCM

_LONG = 2**18  # longer arrays are worked through in pieces of this length, to bound memory


def whole_number(value: Any, what: str, least: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or not least <= value < 2**32:
        raise InputError(f"`{what}` must be a whole number from {least} to 2**32 - 1, not {value!r}.")
    return int(value)


def stream(seed: int, *counters: int) -> np.ndarray:
    """The data of a key for each seed and block of rows, made without compiling."""
    return np.random.SeedSequence(whole_number(seed, "seed"), spawn_key=counters).generate_state(2)


def key_for(key: Array, name: Name) -> Array:
    """A variable's key depends on its name alone, so an intervention leaves other draws as they were.

    A hash of the name is mixed into the key's bits, since each `fold_in` would compile a loop.
    """
    key = _typed(key)
    bits, text = jax.random.key_data(key), repr(name.item() if isinstance(name, np.generic) else name)
    digest = np.frombuffer(hashlib.shake_128(text.encode()).digest(4 * bits.size), "<u4")
    return jax.random.wrap_key_data(bits ^ digest, impl=jax.random.key_impl(key))


def _typed(key: Array) -> Array:
    if jax.dtypes.issubdtype(key.dtype, jax.dtypes.prng_key):
        return key
    return jax.random.wrap_key_data(key, impl="threefry2x32" if len(key) == 2 else None)


def parents_for(model: TSCM, name: Name, values: Mapping[Name, Any], shape: tuple[int, ...] = ()) -> Parents:
    columns = {parent: model.column(parent) for parent in model[name].parents}
    read = {p: jnp.asarray(values[p], int if c.kind == "categorical" else float) for p, c in columns.items()}
    return Parents.of(read, shape, columns=columns)


def law(model: TSCM, name: Name, parents: Parents) -> dist.Distribution:
    """A variable's distribution given its parents."""
    with about(name):
        encoded = model[name].distribution(parents)
    unit = model.column(name).unit
    return encoded if unit == 1 else PerUnit(encoded, unit)


def draw_from(distribution: dist.Distribution, key: Array, column: Column, rows: int) -> Array:
    return distribution.expand((rows,)).sample(key_for(key, column.name)).astype(dtype_of(column))


def draw_rows(model: TSCM, key: Any, rows: int) -> list[Array]:
    values: dict[Name, Array] = {}
    for name in model.order:
        distribution = law(model, name, parents_for(model, name, values, (rows,)))
        values[name] = draw_from(distribution, key, model.column(name), rows)
    return [values[name] for name in model.names]


@partial(jax.jit, static_argnames="rows")
def draw(model: TSCM, key: Array, rows: int = BLOCK) -> list[Array]:
    if rows <= _LONG:
        return draw_rows(model, key, rows)
    return _in_pieces(lambda start: draw_rows(model, jax.random.fold_in(_typed(key), start), _LONG), rows)


@jax.jit
def terms(model: TSCM, arrays: Sequence[Array]) -> list[Array]:
    """Each variable's log-probability given its parents."""
    values = dict(zip(model.names, arrays, strict=True))
    return [law(model, name, parents_for(model, name, values)).log_prob(x) for name, x in values.items()]


@jax.jit
def total(model: TSCM, arrays: Sequence[Array]) -> Array:
    """Each row's log-probability, or NaN if the row holds one."""

    def add(arrays: Sequence[Array]) -> Array:
        incomplete = reduce(operator.or_, map(jnp.isnan, arrays))
        return jnp.where(incomplete, jnp.nan, reduce(operator.add, terms(model, arrays)))

    arrays = jnp.broadcast_arrays(*arrays)
    if arrays[0].ndim != 1 or len(arrays[0]) <= _LONG:
        return add(arrays)
    return _in_pieces(
        lambda at: add([jax.lax.dynamic_slice(x, [at], [_LONG]) for x in arrays]), len(arrays[0])
    )


@jax.jit
def weigh(
    model: TSCM, key: Array, cells: Sequence[Array], known: Sequence[Array]
) -> tuple[list[Array], list[Array]]:
    """Draw the cells that are not known, and score those that are, each given its parents."""
    given = dict(zip(model.names, zip(cells, known, strict=True), strict=True))
    values: dict[Name, Array] = {}
    scores = {}
    for name in model.order:
        cell, is_known = given[name]
        distribution = law(model, name, parents_for(model, name, values, cell.shape))
        values[name] = jnp.where(is_known, cell, draw_from(distribution, key, model.column(name), len(cell)))
        scores[name] = jnp.where(is_known, distribution.log_prob(values[name]), 0)
    return [values[name] for name in model.names], [scores[name] for name in model.names]


def _in_pieces(piece: Callable[[Array], Any], rows: int) -> Any:
    """Fill long arrays from `piece(start)`. The last piece overlaps the one before it."""

    def step(index: Array, filled: Any) -> Any:
        start = jnp.minimum(index * _LONG, rows - _LONG)
        return jax.tree.map(lambda a, b: jax.lax.dynamic_update_slice(a, b, [start]), filled, piece(start))

    blank = jax.tree.map(lambda a: jnp.zeros(rows, a.dtype), jax.eval_shape(piece, 0))
    return jax.lax.fori_loop(0, -(-rows // _LONG), step, blank)
