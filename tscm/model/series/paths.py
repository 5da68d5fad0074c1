"""A series as JAX programs: a scan that draws it step by step, and one pass that scores every step."""

from collections.abc import Mapping
from functools import partial
from typing import Annotated

import jax
import jax.numpy as jnp
from jax import Array

from tscm.data.columns import Name
from tscm.data.encoding import Encoded, dtype_of
from tscm.model.network import Network
from tscm.model.runtime.keys import typed_key
from tscm.model.runtime.programs import draw_rest, log_prob_of
from tscm.model.series.inputs import Inputs


@jax.jit
def draw(
    step: Network,
    world: Network | None,
    active: Annotated[Array, "steps"],
    past: Mapping[Name, Annotated[Array, "paths lags"]],
    first_tick: Annotated[Array, "paths"],
    key: Array,
) -> Encoded:
    """`[paths, steps]` of each variable. An `active` step is drawn from `world`, with the same noise."""
    inputs, shape = Inputs.of(step), first_tick.shape
    variables = [name for name in step.names if name not in inputs.names]

    def draw_from(model: Network, given: Encoded, key: Array) -> Encoded:
        values = draw_rest(model, given, shape, key)
        return Encoded({name: values[name] for name in variables})

    def advance(past: Encoded, turn: tuple[Array, Array]) -> tuple[Encoded, Encoded]:
        number, is_active = turn
        given = Encoded(inputs.readings(first_tick + number))
        given.update({label: past[name][-lag] for label, (name, lag) in inputs.lags.items()})
        own_key = jax.random.fold_in(typed_key(key), number)
        if world is None:
            now = draw_from(step, given, own_key)
        else:
            now = jax.lax.cond(is_active, partial(draw_from, world), partial(draw_from, step), given, own_key)
        return Encoded({name: jnp.vstack([own[1:], now[name]]) for name, own in past.items()}), now

    start = Encoded({name: own.T.astype(dtype_of(step.column(name))) for name, own in past.items()})
    _, drawn = jax.lax.scan(advance, start, (jnp.arange(len(active)), active))
    return Encoded({name: own.T for name, own in drawn.items()})


@jax.jit
def log_prob(step: Network, arrays: Encoded) -> Annotated[Array, "... steps"]:
    """Each step's log-probability given its past, and 0 for the first steps, which have none."""
    inputs, shape = Inputs.of(step), jnp.broadcast_shapes(*map(jnp.shape, arrays.values()))
    first, steps = inputs.longest, shape[-1]
    if steps <= first:
        return jnp.zeros(shape)
    now = {name: array[..., first:] for name, array in arrays.items()}
    values = now | inputs.readings(jnp.arange(first, steps, dtype=float))
    values |= {label: arrays[name][..., first - lag : -lag] for label, (name, lag) in inputs.lags.items()}
    return jnp.pad(log_prob_of(step, now, values), [(0, 0)] * (len(shape) - 1) + [(first, 0)])
