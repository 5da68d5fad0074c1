"""Maximum likelihood for any written model, by gradient descent."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache, partial
from typing import Annotated, Any, NamedTuple

import jax
import numpy as np
import optax
from jax import Array

from tscm._util.errors import InputError, about, whole_number
from tscm._util.parallel import side_by_side
from tscm.data.columns import Column, Name
from tscm.data.encoding import encoded_parts, frame_of, typed
from tscm.inference.gradient.steps import Scales, moved
from tscm.model.parts.nodes import walk
from tscm.model.parts.parents import Parents
from tscm.model.parts.partitions import Partition
from tscm.model.runtime.blocks import LocalModel, Rows, small_program
from tscm.model.runtime.keys import stream, typed_key
from tscm.model.tscm import TSCM

_BLUR = (0.3, 2e-4)  # the first and last width of a soft cut, in standard deviations of its parent


class Optimized(NamedTuple):
    model: TSCM
    losses: Annotated[np.ndarray, "steps"]  # the mean negative log-likelihood of each step's rows


def optimize(
    model: TSCM,
    data: Any,
    optimizer: optax.GradientTransformation | None = None,
    steps: int = 500,
    *,
    variables: Iterable[Name] | None = None,
    thresholds: bool = True,
    batch_size: int = 4096,
    seed: int = 0,
) -> Optimized:
    """Fit the parameters of a model's `variables`, by default all, starting from their present values.

    With `thresholds`, a mechanism with regions gets three runs of `steps`. The second moves the cuts, as soft
    splits that anneal to hard ones. The default optimiser is Adam with a decaying rate. A mechanism learns
    from the rows in which it and its parents are known, and stays as it was if it does not improve on them.
    """
    steps, batch_size = whole_number(steps, "steps", 1), whole_number(batch_size, "batch_size", 1)
    asked = model.names if variables is None else variables
    names = [model.column(name, "`variables`").name for name in asked]
    parts = encoded_parts(model.columns, frame_of(data, model.columns))
    cells = dict(zip(model.names, np.concatenate(list(parts), axis=1), strict=True))
    plan = _Plan(optimizer or _adam(steps), steps, batch_size)

    def fit(name: Name) -> tuple[Any, np.ndarray]:
        family = [name, *model[name].parents]
        usable = ~np.isnan([cells[member] for member in family]).any(axis=0)
        if not usable.any():
            raise InputError(f"No row holds {name!r} and all its parents, so it cannot be fitted.")
        return _fit(model, name, {member: cells[member][usable] for member in family}, plan, thresholds, seed)

    fits = dict(zip(names, side_by_side(fit, names), strict=True))
    losses = np.zeros(max((len(history) for _, history in fits.values()), default=0))
    for _, history in fits.values():
        losses += np.pad(history, (0, len(losses) - len(history)), "edge")
    return Optimized(_with(model, {name: mechanism for name, (mechanism, _) in fits.items()}), losses)


class _Plan(NamedTuple):
    optimizer: optax.GradientTransformation
    steps: int
    batch_size: int


@cache
def _adam(steps: int) -> optax.GradientTransformation:
    """It has a short memory, or the steep gradients of a poor start would hold back every later step."""
    return optax.adam(optax.cosine_decay_schedule(0.1, steps), b2=0.9)


def _with(model: TSCM, mechanisms: dict[Name, Any]) -> TSCM:
    merged = model.mechanisms | mechanisms
    return TSCM(merged, columns=model.columns, graph=model.edges, uncertain=model.uncertain)


def _fit(model: TSCM, name: Name, values: Rows, plan: _Plan, cuts: bool, seed: int) -> tuple[Any, np.ndarray]:
    """The better of a variable's written and fitted mechanisms, and the loss at each step."""
    written, columns = model[name], tuple(map(model.column, values))
    moments = np.array([(x.mean(), x.std() or 1.0) for x in values.values()]).T
    run = partial(_descend, plan, columns, written, typed(columns, values.values()), moments, stream(seed))
    annealed = _BLUR[0] * (_BLUR[1] / _BLUR[0]) ** np.linspace(0, 1, plan.steps) ** 2
    cuts = cuts and any(isinstance(part, Partition) for part in walk(written))
    step, losses = jax.tree.map(lambda x: np.zeros(np.shape(x)), written), []
    # The leaves settle first, or the one that learns fastest would take every row.
    for blurs in [None, annealed, None] if cuts else [None]:
        with about(name):
            step, fitted, history = jax.device_get(run(step, blurs))
        losses.append(history)
        if not np.isfinite(history).all():
            raise InputError(
                f"The likelihood of {name!r} is not finite at step {np.isfinite(history).argmin()}. "
                "Check that its mechanism can give every value in the table, or lower the learning rate."
            )
    arrays, structure = jax.tree.flatten(fitted)
    fitted = jax.tree.unflatten(structure, map(_keeping_digits, jax.tree.leaves(written), arrays))
    before, after = (LocalModel(model, name, m).score(values).mean() for m in (written, fitted))
    return fitted if after > before else written, np.concatenate(losses)


@partial(small_program, static_argnums=(0, 1))
def _descend(
    plan: _Plan,
    columns: tuple[Column, ...],  # of the variable and then its parents, as are `table` and `moments`
    written: Any,
    table: list[Array],
    moments: Annotated[Array, "2 columns"],
    key: Array,
    step: Any,
    blurs: Annotated[Array, "steps"] | None,
) -> tuple[Any, Any, Annotated[Array, "steps"]]:
    """One run from `step`: the step that it ends at, the mechanism there, and the losses on the way."""
    means, spreads = (dict(zip((c.name for c in columns), row, strict=True)) for row in moments)
    scales, optimizer = Scales(means, spreads, moments[1, 0]), optax.with_extra_args_support(plan.optimizer)

    def update(state: Any, turn: tuple[Array, Any]) -> tuple[Any, Array]:
        (step, memory), (key, blur), (own, *others) = state, turn, table
        if len(own) > plan.batch_size:
            chosen = jax.random.randint(key, (plan.batch_size,), 0, len(own))
            own, *others = (x[chosen] for x in table)
        parents = Parents.typed(columns[1:], others, own.shape)
        if blur is not None:
            parents = replace(parents, softness={name: blur * spreads[name] for name in parents})

        def loss(step: Any) -> Array:
            return -moved(written, step, scales).distribution(parents).log_prob(own).mean()

        value, slope = jax.value_and_grad(loss)(step)
        change, memory = optimizer.update(slope, memory, step, value=value, grad=slope, value_fn=loss)
        return (optax.apply_updates(step, change), memory), value

    turns = jax.random.split(typed_key(key), plan.steps), blurs
    (step, _), history = jax.lax.scan(update, (step, optimizer.init(step)), turns)
    return step, moved(written, step, scales), history


def _keeping_digits(old: Any, new: np.ndarray) -> Any:
    """A parameter that did not move stays as it was written, and not as 32 bits hold it."""
    return old if np.array_equal(np.asarray(old, new.dtype), new) else new
