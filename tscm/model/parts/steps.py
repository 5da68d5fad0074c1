"""Unconstrained steps away from a part, for an optimiser to take.

A step is a pytree like the part, and zeros leave it as it is. A part says how it moves with the optional
method `stepped(step, scales)`, which returns new values for some of its fields. Built-in parts measure steps
in the data's standard deviations, so that one learning rate suits all units, and keep their parameters valid.
"""

import copy
import dataclasses
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import biject_to, constraints

from tscm.data.columns import Name
from tscm.model.parts.nodes import Numbers, arguments_of, assign, is_node

Role = Literal["number", "positive", "share", "probabilities", "unknown"]


@dataclass(frozen=True)
class Scales:
    """Each variable's mean and spread, the spread of the output in hand, and what that output is."""

    means: Mapping[Name, Numbers]
    spreads: Mapping[Name, Numbers]
    output: Numbers = 1.0
    role: Role = "number"

    def moved(self, part: Any, step: Any, role: Role = "number", output: Numbers = 1.0) -> Any:
        """An inner part after its step, where its output has another role or spread."""
        return moved(part, step, replace(self, role=role, output=output))


def moved(part: Any, step: Any, scales: Scales) -> Any:
    """`part` after `step`."""
    if isinstance(part, dist.Distribution):
        return moved_noise(part, step, scales)
    if is_node(part):
        fields = part.stepped(step, scales) if hasattr(part, "stepped") else {}
        for field in dataclasses.fields(part):
            if field.name not in fields and not field.metadata.get("static"):
                fields[field.name] = moved(getattr(part, field.name), getattr(step, field.name), scales)
        result = copy.copy(part)
        assign(result, **fields)
        return result
    if jax.tree_util.all_leaves([part]):
        return moved_freely(part, step) if np.result_type(part).kind == "f" else part
    return jax.tree.map(lambda a, b: moved(a, b, scales), part, step, is_leaf=lambda inner: inner is not part)


def moved_freely(value: Numbers, step: Numbers) -> Numbers:
    """A parameter whose size is unknown. It moves on an arcsinh scale: by factors, except near zero.

    So a few hundred steps reach any size and either sign, and a large value is not thrown across zero.
    """
    size = jnp.sqrt(jnp.mean(jnp.square(value)))
    near_zero = jnp.where(size > 0, jnp.minimum(size, 1), 1)
    start = jnp.arcsinh(value / near_zero)
    rounding = value - near_zero * jnp.sinh(start)
    return near_zero * jnp.sinh(start + step) + rounding


def moved_noise(
    noise: Any, step: Any, scales: Scales, held: Collection[str] = (), located: Any = True
) -> dist.Distribution:
    """Move the continuous arguments of a distribution within their constraints. A KDE has none."""
    names, changed = arguments_of(type(noise)), {}
    if not all(hasattr(noise, name) for name in names):
        return noise
    for name in names:
        value, constraint = getattr(noise, name), noise.arg_constraints.get(name, constraints.dependent)
        if isinstance(value, dist.Distribution):
            changed[name] = moved_noise(value, getattr(step, name), scales)
        elif name in held or constraints.is_dependent(constraint) or constraint.is_discrete:
            continue
        elif name == "loc" and constraint is constraints.real:
            changed[name] = value + scales.output * located * step.loc
        elif constraint is constraints.real:
            changed[name] = moved_freely(value, getattr(step, name))
        else:
            transform, change = biject_to(constraint), getattr(step, name)
            change = change[..., :-1] if constraint is constraints.simplex else change
            changed[name] = transform(transform.inv(jnp.asarray(value, float)) + change)
    return type(noise)(**{name: getattr(noise, name) for name in names} | changed) if changed else noise
