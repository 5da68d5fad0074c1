"""A whole model as one JAX program, for `jit`, `vmap` and `grad`."""

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array

from tscm._util.errors import about
from tscm.data.columns import Name
from tscm.data.encoding import Encoded, dtype_of
from tscm.model.distributions.conditional import per_unit
from tscm.model.mechanisms.protocol import Values
from tscm.model.network import Network
from tscm.model.parts.parents import Parents
from tscm.model.runtime.keys import key_for, typed_key

_LONG = 2**18  # longer arrays are worked through in pieces of this length, to bound memory


def parents_for(model: Network, name: Name, values: Values, shape: tuple[int, ...] = ()) -> Parents:
    names = model[name].parents
    return Parents.typed([*map(model.column, names)], [values[parent] for parent in names], shape)


def law(model: Network, name: Name, values: Values, shape: tuple[int, ...] = ()) -> dist.Distribution:
    """A variable's distribution given its parents' values, in a batch of any `shape` that is asked for."""
    with about(name):
        encoded = model[name].distribution(parents_for(model, name, values, shape))
    distribution = per_unit(encoded, model.column(name).unit)
    return distribution.expand(shape) if shape else distribution


def draw_one(model: Network, name: Name, values: Values, shape: tuple[int, ...], key: Array) -> Array:
    return law(model, name, values, shape).sample(key).astype(dtype_of(model.column(name)))


def draw_rest(model: Network, known: Values, shape: tuple[int, ...], key: Any) -> Encoded:
    """Every variable, with those that are not `known` drawn given their parents."""
    values = dict(known)
    for name in model.order:
        if name not in known:
            values[name] = draw_one(model, name, values, shape, key_for(key, name))
    return Encoded({name: values[name] for name in model.names})


def log_prob_of(model: Network, names: Iterable[Name], values: Values) -> Array:
    """The sum of some variables' log-probabilities given their parents."""
    return reduce(operator.add, [law(model, name, values).log_prob(values[name]) for name in names])


@partial(jax.jit, static_argnames="rows")
def draw(model: Network, key: Array, rows: int) -> Encoded:
    if rows <= _LONG:
        return draw_rest(model, {}, (rows,), key)
    return _in_pieces(lambda at: draw_rest(model, {}, (_LONG,), jax.random.fold_in(typed_key(key), at)), rows)


@jax.jit
def total(model: Network, arrays: Sequence[Array]) -> Array:
    """Each row's log-probability, or NaN if the row holds one. The arrays are in the model's order."""

    def add(arrays: Sequence[Array]) -> Array:
        scores = log_prob_of(model, model.names, dict(zip(model.names, arrays, strict=True)))
        incomplete = reduce(operator.or_, map(jnp.isnan, arrays))
        return jnp.where(incomplete, jnp.nan, scores)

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
