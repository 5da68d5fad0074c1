"""A run of gradient steps, whatever the loss."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from tscm.data.columns import Column, Name
from tscm.model.distributions.families import support_ends
from tscm.model.parts.nodes import traced, walk
from tscm.model.parts.parents import Parents
from tscm.model.parts.partitions import Partition
from tscm.model.parts.steps import Scales

_BLUR = (0.3, 2e-4)  # the first and last width of a soft cut, in standard deviations of its parent
_PENALTY = 3.0  # times the least slope that holds the data inside a support
_MARGIN = 1e-6  # relative: a few roundings of 32 bits

Moments = Annotated[Any, "2 columns"]
"""The mean and the standard deviation of each column."""


class Plan(NamedTuple):
    """How to descend."""

    optimizer: optax.GradientTransformation
    steps: int
    batch_size: int

    def stages(self, has_cuts: bool) -> list[Annotated[np.ndarray, "steps"] | None]:
        """For each run, the width of a soft cut at each step, or None where the cuts are hard and stay.

        The leaves settle first, or the one that learns fastest would take every row. The width then narrows,
        slowly at first while the cuts travel.
        """
        progress = np.linspace(0, 1, self.steps) ** 2
        blurs = _BLUR[0] * (_BLUR[1] / _BLUR[0]) ** progress
        return [None, blurs, None] if has_cuts else [None]


@cache
def adam(steps: int) -> optax.GradientTransformation:
    """It has a short memory, or the steep gradients of a poor start would hold back every later step."""
    return optax.adam(optax.cosine_decay_schedule(0.1, steps), b2=0.9)


def descend(
    plan: Plan, loss: Callable[[Any, Any], Array], state: tuple[Any, Any], turns: Any
) -> tuple[Any, Array]:
    """Take a step for each of `turns` on `loss(step, turn)`, from a step and the optimiser's memory.

    A step to where the loss or its slope is not finite is rejected, and half of it is tried next. The losses
    are those of the last accepted step, and are NaN until there is one.
    """
    optimizer = optax.with_extra_args_support(plan.optimizer)

    def update(carry: tuple[Any, Any, Array], turn: Any) -> tuple[Any, Array]:
        (step, memory), accepted, accepted_loss = carry

        def loss_now(step: Any) -> Array:
            return loss(step, turn)

        value, slope = jax.value_and_grad(loss_now)(step)
        change, later = optimizer.update(slope, memory, step, value=value, grad=slope, value_fn=loss_now)
        onward = (optax.apply_updates(step, change), later), (step, memory), value
        halfway = jax.tree.map(lambda a, b: jnp.where(jnp.isfinite(b), (a + b) / 2, a), accepted[0], step)
        back = (halfway, memory), accepted, accepted_loss
        is_finite = jnp.isfinite(value + sum(x.sum() for x in jax.tree.leaves(slope)))
        carry = jax.tree.map(partial(jnp.where, is_finite), onward, back)
        return carry, carry[2]

    turns = jax.tree.map(lambda x: jnp.concatenate([x, x[-1:]]), turns)  # one more judges the last step
    (_, accepted, _), losses = jax.lax.scan(update, (state, state, jnp.full((), jnp.nan)), turns)
    return accepted, losses[:-1]


def penalised_loss(law: Any, values: Array, spread: Any) -> Array:
    """The mean negative log-likelihood, with a penalty in the place of infinity beyond a moving support.

    The likeliest ends of a uniform or a Pareto law touch the data, where rejected steps would halt all other
    parameters too. So a row beyond an end is scored just inside it, and the farthest one adds an exact
    penalty (Nocedal and Wright, 2006, section 17.2). Its slope must pass the pull on the end, which is the
    density there.
    """
    low, high = support_ends(law)
    if law.is_discrete or not traced(low, high):
        return -law.log_prob(values).mean()
    excess = values - jnp.clip(values, low, high)
    margin = _MARGIN * jnp.sign(excess) * (jnp.abs(values) + jnp.abs(excess))
    scores = law.log_prob(values - excess - jax.lax.stop_gradient(margin))
    density = jax.lax.stop_gradient(
        jnp.maximum(jnp.exp(jnp.where(excess == 0, -jnp.inf, scores)), 1 / spread)
    )
    return -scores.mean() + _PENALTY * ((density * excess).max().clip(0) + (-density * excess).max().clip(0))


def no_step(mechanisms: Any) -> Any:
    return jax.tree.map(lambda array: np.zeros(np.shape(array)), mechanisms)


def moments_of(columns: Sequence[np.ndarray]) -> Moments:
    return np.array([(np.nanmean(values), np.nanstd(values) or 1.0) for values in columns]).T


def scales_for(name: Name, columns: Sequence[Column], moments: Moments) -> Scales:
    """The units in which steps of a variable's mechanism are measured."""
    names = [column.name for column in columns]
    means, spreads = (dict(zip(names, row, strict=True)) for row in moments)
    return Scales(means, spreads, spreads[name])


def blurred(parents: Parents, blur: Array | None, spreads: Mapping[Name, Any]) -> Parents:
    if blur is None:
        return parents
    return replace(parents, softness={name: blur * spreads[name] for name in parents})


def cut_parents(mechanism: Any) -> set[Name]:
    """The parents that a mechanism's regions depend on."""
    return {name for part in walk(mechanism) if isinstance(part, Partition) for name in part.reads}


def keeping_digits(written: Any, fitted: Any) -> Any:
    """`fitted`, in which a parameter that did not move is as it was written, and not as 32 bits hold it."""

    def keep(old: Any, new: np.ndarray) -> Any:
        return old if np.array_equal(np.asarray(old, new.dtype), new) else new

    arrays, structure = jax.tree.flatten(jax.device_get(fitted))
    return jax.tree.unflatten(structure, map(keep, jax.tree.leaves(written), arrays))
