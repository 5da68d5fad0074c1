"""Maximum likelihood for one mechanism, on rows that hold its variable and all its parents."""

from functools import partial
from typing import Annotated, Any

import jax
import numpy as np
import optax
from jax import Array

from tscm._util.errors import InputError, about
from tscm.data.columns import Column, Name
from tscm.data.encoding import typed
from tscm.inference.gradient import runs
from tscm.model.parts.parents import Parents
from tscm.model.parts.steps import moved
from tscm.model.runtime.blocks import LocalModel, Rows
from tscm.model.runtime.compiling import small_program
from tscm.model.runtime.keys import stream, typed_key
from tscm.model.tscm import TSCM

_FAR = 4.0  # standard deviations, or factors of e, from a parameter's start
_GAIN = 0.005  # nats a row, below which a fit counts as settled
_SETTLING_RUNS, _SETTLING_STEPS = 10, 40
_RETREATS = (1e-6, 1e-5, 1e-4, 1e-3, 0.01, 0.03, 0.1, 0.5)  # shares of the way back to the start
_LBFGS = optax.lbfgs()


class FamilyFit:
    """The fit of the mechanism of `name` to `values`, which hold that variable and then its parents."""

    def __init__(self, model: TSCM, name: Name, values: Rows) -> None:
        self.model, self.name, self.values = model, name, values
        self.columns = tuple(map(model.column, values))
        self.table = typed(self.columns, values.values())
        self.moments = runs.moments_of([*values.values()])

    def run(self, plan: runs.Plan, thresholds: bool, seed: int) -> tuple[Any, np.ndarray]:
        """The better of the written and the fitted mechanism, and the loss at each step."""
        name, written = self.name, self.model[self.name]
        before = self._score(written)
        if not np.isfinite(before):
            raise InputError(
                f"The likelihood of {name!r} is not finite at step 0. "
                "Check that its mechanism can give every value in the table."
            )
        step, losses = runs.no_step(written), []
        for blurs in plan.stages(thresholds and bool(runs.cut_parents(written))):
            step, fitted, history = self._descend(plan, written, seed, step, blurs)
            losses.append(history)
        if not np.isfinite(losses[0]).any():
            raise InputError(
                f"The gradient of the likelihood of {name!r} is not finite. Start from other values."
            )
        fitted, after = self._possible(written, fitted)
        if plan.optimizer is runs.adam(plan.steps) and _is_unsettled(step, history):
            fitted, after = self._settled(fitted, after)
        return runs.keeping_digits(written, fitted) if after > before else written, np.concatenate(losses)

    def _score(self, mechanism: Any) -> float:
        return LocalModel(self.model, self.name, mechanism).score(self.values).mean()

    def _descend(self, plan: runs.Plan, start: Any, seed: int, step: Any, blurs: np.ndarray | None) -> Any:
        with about(self.name):
            result = _descent(plan, self.columns, start, self.table, self.moments, stream(seed), step, blurs)
        return jax.device_get(result)

    def _possible(self, start: Any, fitted: Any) -> tuple[Any, float]:
        """`fitted` and its mean score, drawn back towards `start` if it cannot give every row."""
        arrays, structure = jax.tree.flatten(fitted)
        pairs = list(zip(jax.tree.leaves(start), arrays, strict=True))
        mechanism, score = fitted, self._score(fitted)
        for share in _RETREATS:
            if np.isfinite(score):
                break
            between = [
                np.where(old == new, new, share * old + (1 - share) * new).astype(new.dtype)
                for old, new in pairs
            ]
            mechanism = jax.tree.unflatten(structure, between)
            score = self._score(mechanism)
        return mechanism, score

    def _settled(self, mechanism: Any, best: float) -> tuple[Any, float]:
        """The mechanism and its mean score after L-BFGS on all rows, which finds its own step length."""
        plan = runs.Plan(_LBFGS, _SETTLING_STEPS, len(self.values[self.name]))
        for _ in range(_SETTLING_RUNS):
            _, further, _ = self._descend(plan, mechanism, 0, runs.no_step(mechanism), None)
            gain = self._score(further) - best
            if gain > 0:
                mechanism, best = further, best + gain
            if not gain > _GAIN:
                break
        return mechanism, best


def _is_unsettled(step: Any, history: np.ndarray) -> bool:
    """Whether Adam may have stopped short, as it had far to go or was still gaining at the end."""
    travel = max((np.abs(change).max(initial=0) for change in jax.tree.leaves(step)), default=0)
    *_, earlier, last = np.array_split(history, 10)
    return bool(travel > _FAR or (last.size and earlier.mean() - last.mean() > _GAIN))


@partial(small_program, static_argnums=(0, 1))
def _descent(
    plan: runs.Plan,
    columns: tuple[Column, ...],  # of the variable and then its parents, as are `table` and `moments`
    written: Any,
    table: list[Array],
    moments: runs.Moments,
    key: Array,
    step: Any,
    blurs: Annotated[Array, "steps"] | None,
) -> tuple[Any, Any, Annotated[Array, "steps"]]:
    """One run from `step`: the step that it ends at, the mechanism there, and the losses on the way."""
    scales = runs.scales_for(columns[0].name, columns, moments)

    def loss(step: Any, turn: tuple[Array, Array | None]) -> Array:
        (key, blur), (own, *others) = turn, table
        if len(own) > plan.batch_size:
            chosen = jax.random.randint(key, (plan.batch_size,), 0, len(own))
            own, *others = (x[chosen] for x in table)
        parents = runs.blurred(Parents.typed(columns[1:], others, own.shape), blur, scales.spreads)
        return runs.penalised_loss(moved(written, step, scales).distribution(parents), own, scales.output)

    turns = jax.random.split(typed_key(key), plan.steps), blurs
    (step, _), history = runs.descend(plan, loss, (step, plan.optimizer.init(step)), turns)
    return step, moved(written, step, scales), history
