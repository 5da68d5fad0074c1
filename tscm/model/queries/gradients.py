"""Gradients of simulated values: right, or refused.

A draw that is a smooth function of its noise is differentiated along its path. One that jumps, such as a
category, has a zero derivative almost everywhere although its law moves. The mean of what follows from it
is then differentiated by the score function (Mohamed et al., 2020). Where that cannot be done, asking for
the gradient raises an error.
"""

from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from jax.custom_derivatives import SymbolicZero
from numpyro.distributions import constraints

from tscm._util.errors import InputError
from tscm.data.columns import Name
from tscm.model.mechanisms.atoms import Atoms
from tscm.model.mechanisms.conditional import Conditional
from tscm.model.mechanisms.interventions import Fixed
from tscm.model.mechanisms.protocol import layers
from tscm.model.network import Network
from tscm.model.parts.forest import Forest
from tscm.model.parts.nodes import walk
from tscm.model.parts.partitions import Partition
from tscm.model.queries.validity import undefined
from tscm.model.twins import is_simulated

_FIXED_SUPPORTS = constraints.real, constraints.positive, constraints.nonnegative, constraints.unit_interval


def jumping(model: Network, names: Collection[Name]) -> set[Name]:
    """The variables among `names` whose draws jump when their laws move."""

    def jumps(name: Name) -> bool:
        has_atoms = any(map(_has_atoms, layers(model[name])))
        is_rounded = any(getattr(layer, "step", 0) for layer in layers(model[name]))
        return (
            has_atoms
            or is_rounded
            or not (model.column(name).is_continuous or isinstance(model[name], Fixed))
        )

    return set(filter(jumps, names))


def _has_atoms(layer: Any) -> bool:
    return isinstance(layer, Atoms) or (isinstance(layer, Conditional) and layer.traits.has_mass_at_zero)


def cut_on(model: Network, names: Collection[Name]) -> set[Name]:
    """The variables, other than fixed ones, at whose thresholds the mechanisms of `names` jump."""
    read = {parent for name in names for part in walk(model[name]) for parent in _hard_cut_parents(part)}
    return {name for name in read if not isinstance(model[name], Fixed)}


def _hard_cut_parents(part: Any) -> Collection[Name]:
    if isinstance(part, Partition):
        return set(part.reads) - set(part.widths())
    if isinstance(part, Conditional):
        return part.rounded_parents
    return part.parents if isinstance(part, Forest) else ()


def has_score(mechanism: Any, law: dist.Distribution) -> bool:
    """Whether the score function gives the whole gradient, which needs a support that does not move."""
    if is_simulated(mechanism):
        return False
    if noises := [layer.noise for layer in layers(mechanism) if hasattr(layer, "noise")]:
        return all(noise.support is constraints.real for noise in noises)
    return mechanism.kind != "continuous" or any(law.support is support for support in _FIXED_SUPPORTS)


def refusals(model: Network, values: Mapping[Name, Array], jumps: Collection[Name]) -> dict[Name, Any]:
    """For each variable a zero to add to it, which refuses any gradient that would cross one of `jumps`.

    It is NaN in a row where the variable, or a cause of it, was drawn with a parameter out of its range.
    """
    zeros: dict[Name, Any] = {}
    for name in (name for name in model.order if name in values):
        parents = model[name].parents
        zeros[name] = sum(zeros.get(parent, 0) for parent in parents) + undefined(model, name, values)
        if name in jumps:
            zeros[name] += refusal(name, (model[name], [values[parent] for parent in parents]))
    return zeros


def guarded(values: Mapping[Name, Array], zeros: Mapping[Name, Any]) -> dict[Name, Array]:
    """Values with their refusals added. An integer has no gradient to refuse."""
    return {name: x + zeros[name] if x.dtype.kind == "f" else x for name, x in values.items()}


def threshold_refusal(model: Network, names: Collection[Name], known: Collection[Name]) -> Any:
    """Zero, but it has no gradient by a hard threshold in `names` that simulated values can cross.

    Asking for that gradient alone is an error. Beside those of other parameters it is NaN, so that a whole
    model can still be differentiated.
    """
    crossing = {name for name in cut_on(model, names) - set(known) if model.column(name).is_continuous}
    cuts = []
    for part in (part for name in names for part in walk(model[name])):
        if isinstance(part, Partition | Forest) and crossing.intersection(_hard_cut_parents(part)):
            cuts += _tracers([x for field, x in vars(part).items() if field not in ("leaves", "values")])
    others = [x for x in _tracers(model) if not any(x is cut for cut in cuts)]
    return _no_slope(cuts, others) if cuts else 0


@jax.custom_jvp
def _no_slope(cuts: list[Array], others: list[Array]) -> Array:
    return jnp.zeros(())


@partial(_no_slope.defjvp, symbolic_zeros=True)
def _no_slope_tangent(_: Any, changes: tuple[list[Any], list[Any]]) -> tuple[Array, Array]:
    cuts, others = ([x for x in group if not isinstance(x, SymbolicZero)] for group in changes)
    if cuts and not others:
        raise InputError(
            "A hard threshold has no gradient in a simulation. Give its Split or Grid a `softness`, "
            "or take differences."
        )
    return jnp.zeros(()), sum((jnp.nan * change.sum() for change in cuts), jnp.zeros(()))


def _tracers(tree: Any) -> list[Any]:
    return [leaf for leaf in jax.tree.leaves(tree) if isinstance(leaf, jax.core.Tracer)]


def refusal(name: Name, sources: Any) -> Array:
    """Zero, but a gradient of it with respect to anything in `sources` raises an error."""
    return _refusal(name, _tracers(sources))


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _refusal(name: Name, sources: list[Array]) -> Array:
    return jnp.zeros(())


def _backward(name: Name, _: None, cotangent: Any) -> tuple[None]:
    if isinstance(cotangent, SymbolicZero):  # what is being differentiated does not depend on the jump
        return (None,)
    raise InputError(
        f"This gradient passes through a draw of {name!r}, which jumps, so part of it would be lost. "
        "Differentiate `log_prob` or a plain `effect`, fix that variable with `do`, or take differences."
    )


_refusal.defvjp(lambda name, sources: (jnp.zeros(()), None), _backward, symbolic_zeros=True)
