"""A model's work on encoded arrays, under `jit`, `vmap` and `grad`, and as a NumPyro model."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import numpyro
from jax import Array

from tscm.data.columns import Name
from tscm.data.encoding import Encoded, dtype_of, require_columns
from tscm.model.distributions.sites import enumerable_site
from tscm.model.mechanisms.protocol import finite_support, is_deterministic
from tscm.model.network import Network
from tscm.model.queries import gradients
from tscm.model.queries.conditioning.marginals import marginal
from tscm.model.queries.counterfactuals import InJax, Intervention, rerun
from tscm.model.runtime import programs
from tscm.model.runtime.blocks import require_rows, rows_of
from tscm.model.runtime.keys import COMPLETE, stream

_SITE_DRAWS = 512  # a sampler evaluates the likelihood thousands of times


@partial(jax.jit, static_argnames="rows")
def draw(model: Network, key: Array, rows: int) -> Encoded:
    _require_rows(model, rows)
    values = programs.draw(model, key, rows)
    zeros = gradients.refusals(model, values, gradients.jumping(model, model.names))
    return Encoded(gradients.guarded(values, zeros))


def _require_rows(model: Network, rows: int) -> None:
    for name, mechanism in model.mechanisms.items():
        require_rows(name, rows_of(mechanism), rows)


def log_prob(model: Network, arrays: Encoded, draws: int, seed: int) -> Array:
    if len(arrays) == len(model.names) and not arrays.incomplete:
        return programs.total(model, [arrays[name] for name in model.names])
    return _marginal(model, arrays, draws, stream(seed, COMPLETE))[0]


@partial(jax.jit, static_argnums=2)
def _marginal(model: Network, arrays: Encoded, draws: int, key: Array) -> tuple[Array, Encoded]:
    require_columns([column for column in model.columns if column.name not in model.latent], arrays)
    total, filled = marginal(model, arrays, arrays.incomplete & set(arrays), model.names, draws, key)
    has_stray_hole = sum(jnp.isnan(x) for name, x in arrays.items() if name not in arrays.incomplete)
    return jnp.where(has_stray_hole, jnp.nan, total), Encoded(
        {n: filled[n] for n in model.names if n in filled}
    )


@partial(jax.jit, static_argnums=3)
def counterfactual(
    model: Network, arrays: Encoded, intervention: Intervention, draws: int, key: Array
) -> Encoded:
    """Every variable of `arrays` under the intervention. Unknown cells are drawn first."""
    shape = jnp.broadcast_shapes(*map(jnp.shape, arrays.values()))
    _require_rows(intervention.world, shape[-1] if shape else 1)
    facts, refusal = dict(arrays), jnp.zeros(())
    if len(arrays) < len(model.names) or arrays.incomplete:
        total, filled = _marginal(model, arrays, draws, key)
        facts |= jax.lax.stop_gradient(filled)
        refusal = gradients.refusal(next(iter(filled)), (model, arrays))
        refusal += jnp.where(jnp.isfinite(jax.lax.stop_gradient(total)), 0, jnp.nan)
    facts = {c.name: jnp.broadcast_to(facts[c.name], shape).astype(dtype_of(c)) for c in model.columns}
    values = rerun(model, intervention, facts, InJax(shape, key))
    changed = [name for name in model.names if values[name] is not facts[name]]
    zeros = gradients.refusals(intervention.world, values, gradients.jumping(intervention.world, changed))
    values = gradients.guarded(values, {name: zero + refusal for name, zero in zeros.items()})
    return Encoded({name: values[name] for name in arrays})


def sites(model: Network, observed: Encoded, rows: int | None) -> Encoded:
    """Run the model in NumPyro. Holes and latent causes of observed variables are integrated out."""
    plate, observed = _plate(observed, rows)
    rows = plate.size if isinstance(plate, numpyro.plate) else None
    graph, bearing = model.graph, model.with_ancestors(observed)
    absent = set(model.names) - set(observed)
    integrated = observed.incomplete & set(observed) | (absent & bearing & set(model.latent))
    later = absent.intersection(set().union(*(nx.descendants(graph, name) for name in integrated)))
    integrated |= later & bearing
    in_factor = integrated | {name for name in observed if integrated.intersection(model[name].parents)}

    values: dict[Name, Any] = dict(observed)
    with plate:
        for name in model.order:
            if name not in in_factor | later:
                values[name] = _site(model, name, values, observed, rows)
        if integrated:
            key = numpyro.prng_key() if later - integrated else None
            key = stream(0) if key is None else key
            total, filled = marginal(model, values, integrated, in_factor, _SITE_DRAWS, key)
            numpyro.factor("tscm_marginal", total)
            values |= filled
        for name in model.order:
            if name in later - integrated:
                values[name] = _site(model, name, values, observed, rows)
    return Encoded({name: values[name] for name in model.names})


def _site(model: Network, name: Name, values: Mapping[Name, Any], observed: Encoded, rows: int | None) -> Any:
    law, seen = programs.law(model, name, values), observed.get(name)
    if seen is None and is_deterministic(model[name]):  # a sampler must not take it for a free parameter
        seen = (law if rows is None else law.expand((rows,))).sample(jax.random.key(0))
    if seen is None and name in model.with_ancestors(observed):  # a sampler must sum over it
        return enumerable_site(str(name), law, finite_support(model[name]))
    return numpyro.sample(str(name), law, obs=seen)


def _plate(observed: Encoded, rows: int | None) -> tuple[AbstractContextManager[Any], Encoded]:
    """The plate of the rows, unless the caller's own is open, and the rows that this run is about."""
    lengths = [np.shape(array)[-1] for array in observed.values() if np.ndim(array)]
    if not lengths:
        return nullcontext() if rows is None else numpyro.plate("tscm_rows", rows), observed
    plate = numpyro.plate("tscm_rows", lengths[0] if rows is None else rows)
    if plate.dim == -1:  # NumPyro gives a new plate the last axis that is free
        return plate, observed
    with suppress(ValueError):  # which it raises if the caller has taken the subsample already
        observed = jax.tree.map(partial(numpyro.subsample, event_dim=0), observed)
    return nullcontext(), observed
