"""Maximum likelihood for any written model, by gradient descent."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from tscm.model.columns import Name
from tscm.model.encoding import encoded_parts, frame_of, typed
from tscm.model.errors import InputError
from tscm.model.nodes import walk
from tscm.model.partitions import Partition
from tscm.model.programs import parents_for, whole_number
from tscm.model.steps import Scales, moved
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

    With `thresholds` there are three runs of `steps`, and the second moves the cuts, as soft splits that
    anneal to hard ones. The default optimiser is Adam with a decaying rate. A mechanism learns from the
    rows in which it and its parents are known, and stays as it was if it does not improve on them.
    """
    steps, batch_size = whole_number(steps, "steps", 1), whole_number(batch_size, "batch_size", 1)
    names = [
        model.column(name, "`variables`").name for name in (model.names if variables is None else variables)
    ]
    frame = frame_of(data, model.columns)
    problem = _Problem(model, names, np.concatenate(list(encoded_parts(model.columns, frame)), axis=1))
    # A short memory, or the steep gradients of a poor start would hold back every later step.
    optimizer = optimizer or optax.adam(optax.cosine_decay_schedule(0.1, steps), b2=0.9)
    annealed = _BLUR[0] * (_BLUR[1] / _BLUR[0]) ** np.linspace(0, 1, steps) ** 2
    has_cuts = any(isinstance(part, Partition) for part in walk([model[name] for name in names]))
    fitted, losses = model, []
    # The leaves settle first, or the one that learns fastest would take every row.
    for blurs in [None, annealed, None] if thresholds and has_cuts else [None]:
        fitted, history = problem.descend(
            fitted, optimizer, steps, blurs, batch_size, whole_number(seed, "seed")
        )
        losses.append(history)
    before, after = (m.contributions(frame).mean().tolist() for m in (model, fitted))
    better = {name: fitted[name] for name, a, b in zip(model.names, before, after, strict=True) if b > a}
    return Optimized(_with(model, better), np.concatenate(losses))


def _with(model: TSCM, mechanisms: dict[Name, Any]) -> TSCM:
    merged = model.mechanisms | mechanisms
    return TSCM(merged, columns=model.columns, graph=model.edges, uncertain=model.uncertain)


class _Problem:
    """The rows, and the scale of each variable."""

    def __init__(self, model: TSCM, names: list[Name], cells: np.ndarray) -> None:
        known = dict(zip(model.names, ~np.isnan(cells), strict=True))
        self.names = names
        self.usable = [np.all([known[v] for v in (name, *model[name].parents)], axis=0) for name in names]
        for name, usable in zip(names, self.usable, strict=True):
            if not usable.any():
                raise InputError(f"No row holds {name!r} and all its parents, so it cannot be fitted.")
        self.arrays = typed(model.columns, np.nan_to_num(cells))
        seen = {
            name: row[known[name]] for name, row in zip(model.names, cells, strict=True) if known[name].any()
        }
        self.scales = Scales(
            {n: x.mean() for n, x in seen.items()}, {n: x.std() or 1.0 for n, x in seen.items()}
        )

    def mechanisms(self, model: TSCM, step: list[Any]) -> list[Any]:
        return [
            moved(model[name], change, replace(self.scales, output=self.scales.spreads[name]))
            for name, change in zip(self.names, step, strict=True)
        ]

    def losses(
        self, model: TSCM, step: list[Any], batch: tuple[list[Array], list[Array]], blur: Any
    ) -> Array:
        """Each fitted variable's mean negative log-likelihood."""
        arrays, usable = batch
        values, losses = dict(zip(model.names, arrays, strict=True)), []
        for name, mechanism, rows in zip(self.names, self.mechanisms(model, step), usable, strict=True):
            safe = {
                v: jnp.where(rows, values[v], values[v][rows.argmax()]) for v in (name, *mechanism.parents)
            }
            parents = parents_for(model, name, safe)
            if blur is not None:
                parents = replace(parents, softness={p: blur * self.scales.spreads[p] for p in parents})
            losses.append(-jnp.where(rows, mechanism.distribution(parents).log_prob(safe[name]), 0).mean())
        return jnp.array(losses)

    def descend(
        self, model: TSCM, optimizer: Any, steps: int, blurs: np.ndarray | None, batch_size: int, seed: int
    ) -> tuple[TSCM, np.ndarray]:
        written, rows = [model[name] for name in self.names], len(self.arrays[0])
        start = jax.tree.map(lambda x: np.zeros(np.shape(x)), written)
        optimizer = optax.with_extra_args_support(optimizer)

        @jax.jit
        def run(start: Any, table: Any) -> Any:
            def update(state: Any, turn: tuple[Array, Any]) -> tuple[Any, Array]:
                (step, memory), (key, blur), batch = state, turn, table
                if rows > batch_size:
                    chosen = jax.random.randint(key, (batch_size,), 0, rows)
                    batch = jax.tree.map(lambda x: x[chosen], table)

                def loss(step: Any) -> tuple[Array, Array]:
                    each = self.losses(model, step, batch, blur)
                    return each.sum(), each

                (value, each), slope = jax.value_and_grad(loss, has_aux=True)(step)
                change, memory = optimizer.update(
                    slope, memory, step, value=value, grad=slope, value_fn=lambda step: loss(step)[0]
                )
                return (optax.apply_updates(step, change), memory), each

            turns = jax.random.split(jax.random.key(seed), steps), blurs
            (step, _), history = jax.lax.scan(update, (start, optimizer.init(start)), turns)
            return self.mechanisms(model, step), history

        fitted, history = jax.device_get(run(start, (self.arrays, self.usable)))
        if not np.isfinite(history).all():
            turn, index = np.argwhere(~np.isfinite(history))[0]
            raise InputError(
                f"The likelihood of {self.names[index]!r} is not finite at step {turn}. Check that its "
                "mechanism can give every value in the table, or lower the learning rate."
            )
        arrays, structure = jax.tree.flatten(fitted)
        fitted = jax.tree.unflatten(structure, map(_keeping_digits, jax.tree.leaves(written), arrays))
        return _with(model, dict(zip(self.names, fitted, strict=True))), history.sum(axis=1)


def _keeping_digits(old: Any, new: np.ndarray) -> Any:
    """A parameter that did not move stays as it was written, and not as 32 bits hold it."""
    return old if np.array_equal(np.asarray(old, new.dtype), new) else new
