"""A whole model as one JAX program, for `jit`, `vmap` and `grad`. Arrays travel as lists, in its order."""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array

from tscm._util.errors import about
from tscm.data.columns import Name
from tscm.data.encoding import dtype_of
from tscm.model.distributions.conditional import per_unit
from tscm.model.network import Network
from tscm.model.parts.parents import Parents
from tscm.model.runtime.keys import key_for, typed_key

_LONG = 2**18  # longer arrays are worked through in pieces of this length, to bound memory


def parents_for(
    model: Network, name: Name, values: Mapping[Name, Any], shape: tuple[int, ...] = ()
) -> Parents:
    names = model[name].parents
    return Parents.typed([*map(model.column, names)], [values[parent] for parent in names], shape)


def law(model: Network, name: Name, parents: Parents) -> dist.Distribution:
    """A variable's distribution given its parents."""
    with about(name):
        return per_unit(model[name].distribution(parents), model.column(name).unit)


def draw_rows(model: Network, key: Any, rows: int) -> list[Array]:
    values: dict[Name, Array] = {}
    for name in model.order:
        distribution = law(model, name, parents_for(model, name, values, (rows,)))
        drawn = distribution.expand((rows,)).sample(key_for(key, name))
        values[name] = drawn.astype(dtype_of(model.column(name)))
    return [values[name] for name in model.names]


@partial(jax.jit, static_argnames="rows")
def draw(model: Network, key: Array, rows: int) -> list[Array]:
    if rows <= _LONG:
        return draw_rows(model, key, rows)
    return _in_pieces(lambda start: draw_rows(model, jax.random.fold_in(typed_key(key), start), _LONG), rows)


@jax.jit
def total(model: Network, arrays: Sequence[Array]) -> Array:
    """Each row's log-probability, or NaN if the row holds one."""

    def add(arrays: Sequence[Array]) -> Array:
        values = dict(zip(model.names, arrays, strict=True))
        terms = [law(model, name, parents_for(model, name, values)).log_prob(x) for name, x in values.items()]
        incomplete = reduce(operator.or_, map(jnp.isnan, arrays))
        return jnp.where(incomplete, jnp.nan, reduce(operator.add, terms))

    arrays = jnp.broadcast_arrays(*arrays)
    if arrays[0].ndim != 1 or (rows := len(arrays[0])) <= _LONG:
        return add(arrays)
    return _in_pieces(lambda at: add([jax.lax.dynamic_slice(x, [at], [_LONG]) for x in arrays]), rows)


def _in_pieces(piece: Callable[[Array], Any], rows: int) -> Any:
    """Fill long arrays from `piece(start)`. The last piece overlaps the one before it."""

    def step(index: Array, filled: Any) -> Any:
        start = jnp.minimum(index * _LONG, rows - _LONG)
        return jax.tree.map(lambda a, b: jax.lax.dynamic_update_slice(a, b, [start]), filled, piece(start))

    blank = jax.tree.map(lambda a: jnp.zeros(rows, a.dtype), jax.eval_shape(piece, 0))
    return jax.lax.fori_loop(0, -(-rows // _LONG), step, blank)
