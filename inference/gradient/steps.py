"""Unconstrained steps away from a mechanism, for an optimiser to take.

A step is a pytree like the mechanism, and zeros leave it as it is. Steps are measured in the data's standard
deviations, so one learning rate suits all units, and no step can make a scale or a probability invalid.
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
from tscm.model.mechanisms.additive import Continuous, Discrete
from tscm.model.mechanisms.atoms import Atoms
from tscm.model.mechanisms.categorical import Categorical
from tscm.model.mechanisms.interventions import Fixed
from tscm.model.mechanisms.warped import Warped
from tscm.model.parts.forest import Forest
from tscm.model.parts.leaves import Constant, Exp, Linear, Softmax
from tscm.model.parts.nodes import Numbers, arguments_of, assign, is_node
from tscm.model.parts.partitions import Grid, Split
from tscm.model.parts.routing import fold
from tscm.model.parts.smooth import Smooth


@dataclass(frozen=True)
class Scales:
    """Each variable's mean and spread, the spread of the output in hand, and what that output is."""

    means: Mapping[Name, Numbers]
    spreads: Mapping[Name, Numbers]
    output: Numbers = 1.0
    role: Literal["number", "scale", "probabilities"] = "number"
    rounded: bool = False


def moved(part: Any, step: Any, scales: Scales) -> Any:
    """`part` after `step`."""
    if isinstance(part, list | tuple):
        return tuple(moved(a, b, scales) for a, b in zip(part, step, strict=True))
    if isinstance(part, dist.Distribution):
        return _noise(part, step, scales)
    if not is_node(part):
        return jax.tree.map(lambda a, b: a + b if np.result_type(a).kind == "f" else a, part, step)
    fields = _special_fields(part, step, scales)
    for field in dataclasses.fields(part):
        if field.name not in fields and not field.metadata.get("static"):
            fields[field.name] = moved(getattr(part, field.name), getattr(step, field.name), scales)
    result = copy.copy(part)
    assign(result, **fields)
    return result


def _special_fields(part: Any, step: Any, scales: Scales) -> dict[str, Any]:
    plain = replace(scales, output=1.0, role="number")
    match part:
        case Continuous():
            return _additive(part, step, scales)
        case Discrete():
            return _additive(part, step, replace(scales, rounded=True))
        case Categorical() | Atoms():
            chances = moved(part.probabilities, step.probabilities, replace(plain, role="probabilities"))
            return {"probabilities": chances} | ({"values": part.values} if isinstance(part, Atoms) else {})
        case Fixed():
            return {"value": part.value}
        case Warped():
            kept = {"centre": part.centre, "width": part.width, "ends": part.ends}
            return {"inner": moved(part.inner, step.inner, replace(plain, rounded=part.rounded)), **kept}
        case Smooth():
            weights = part.weights + scales.output * step.weights / len(part.weights)
            return {"knots": part.knots, "curves": part.curves, "weights": weights, "limits": part.limits}
        case Forest():
            return {"values": part.values + scales.output * step.values * (scales.role == "number")}
        case Softmax():
            return {"logits": moved(part.logits, step.logits, plain)}
        case Exp():
            return {"exponent": moved(part.exponent, step.exponent, plain)}
        case Constant() if scales.role == "number":
            return {"value": part.value + scales.output * step.value}
        case Constant():
            value = part.value * jnp.exp(step.value)
            return {"value": value if scales.role == "scale" else value / value.sum(-1, keepdims=True)}
        case Linear():
            return _linear(part, step, scales)
        case Split():
            cut_on = fold(part.root, lambda _: [], lambda _, fork, left, right: [fork.parent, *left, *right])
            spreads = jnp.array([scales.spreads[parent] for parent in cut_on])
            return {"thresholds": part.thresholds + spreads * step.thresholds}
        case Grid():
            axes = zip(part.reads, part.cuts, step.cuts, strict=True)
            cuts = (c if c is None else jnp.sort(c + scales.spreads[p] * s) for p, c, s in axes)
            return {"cuts": tuple(cuts)}
    return {}


def _additive(part: Any, step: Any, scales: Scales) -> dict[str, Any]:
    """Where a leaf and the noise could both set the location or the scale, only one of them moves."""
    centred = jnp.all(part.mean.value == 0) if isinstance(part.mean, Constant) else np.False_
    located = centred | (not jax.tree.leaves(part.mean))
    held = ["scale"] if jax.tree.leaves(part.scale) else []
    held += ["df"] if scales.rounded else []  # JAX cannot differentiate the cdf by it
    return {
        "mean": moved(part.mean, jax.tree.map(lambda change: change * ~centred, step.mean), scales),
        "scale": moved(part.scale, step.scale, replace(scales, role="scale")),
        "noise": _noise(part.noise, step.noise, scales, held, located),
    }


def _linear(part: Linear, step: Linear, scales: Scales) -> dict[str, Any]:
    """A slope turns about its parent's mean, so that it does not fight the intercept."""
    slopes, intercept = [], part.intercept + scales.output * step.intercept
    for (name, levels), slope, change in zip(part.terms, part.slopes, step.slopes, strict=True):
        change = change * scales.output
        if levels is None:
            change = change / scales.spreads[name]
            intercept -= scales.means[name] * jnp.expand_dims(change, range(change.ndim, intercept.ndim))
        slopes.append(slope + change)
    return {"slopes": tuple(slopes), "intercept": intercept}


def _noise(
    noise: Any, step: Any, scales: Scales, held: Collection[str] = (), located: Any = True
) -> dist.Distribution:
    """Move the continuous arguments of a distribution within their constraints. A KDE has none."""
    names, changed = arguments_of(type(noise)), {}
    if not all(hasattr(noise, name) for name in names):
        return noise
    for name in names:
        value, constraint = getattr(noise, name), noise.arg_constraints.get(name, constraints.dependent)
        if isinstance(value, dist.Distribution):
            changed[name] = _noise(value, getattr(step, name), scales)
        elif not (name in held or constraints.is_dependent(constraint) or constraint.is_discrete):
            transform, change = biject_to(constraint), getattr(step, name)
            free = transform.inv(jnp.asarray(value, float))
            change = change[..., :-1] if constraint is constraints.simplex else change
            changed[name] = transform(free + change * (scales.output * located if name == "loc" else 1))
    return type(noise)(**{name: getattr(noise, name) for name in names} | changed) if changed else noise
