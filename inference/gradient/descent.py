"""Maximum likelihood for any written model, by gradient descent."""

from collections.abc import Iterable
from functools import partial
from typing import Annotated, Any, NamedTuple

import jax
import numpy as np
import optax
from jax import Array

from tscm._util.errors import InputError, about, whole_number
from tscm._util.parallel import side_by_side
from tscm.data.columns import Column, Name
from tscm.data.encoding import encoded_parts, frame_of, typed
from tscm.inference.gradient import runs
from tscm.inference.gradient.incomplete import JointFit
from tscm.model.parts.parents import Parents
from tscm.model.parts.steps import moved
from tscm.model.runtime.blocks import LocalModel, Rows
from tscm.model.runtime.compiling import small_program
from tscm.model.runtime.keys import stream, typed_key
from tscm.model.series.dynamic import DynamicTSCM
from tscm.model.tscm import TSCM

_FEWEST_FOR_A_START = 20  # complete rows; a fit to fewer could collapse onto them
_FAR = 4.0  # standard deviations, or factors of e, from a parameter's start
_GAIN = 0.005  # nats a row, below which a fit counts as settled
_SETTLING_RUNS, _SETTLING_STEPS = 10, 40
_RETREATS = (1e-6, 1e-5, 1e-4, 1e-3, 0.01, 0.03, 0.1, 0.5)  # shares of the way back to the start
_LBFGS = optax.lbfgs()


class Optimized(NamedTuple):
    """A fitted model, and the mean negative log-likelihood of each step's rows."""

    model: Any  # of the class that was given
    losses: Annotated[np.ndarray, "steps"]


def optimize(
    model: TSCM | DynamicTSCM,
    data: Any,
    optimizer: optax.GradientTransformation | None = None,
    steps: int = 500,
    *,
    variables: Iterable[Name] | None = None,
    latent: Iterable[Name] = (),
    thresholds: bool = True,
    batch_size: int = 4096,
    seed: int = 0,
) -> Optimized:
    """Maximise the likelihood of a table's known cells, starting from the model's present parameters.

    Missing cells and latent variables are integrated out. A fit that is no improvement is not kept.

    Args:
        model: The model to fit.
        data: A table.
        optimizer: Any optax optimiser, by default Adam with a decaying rate.
        steps: The gradient steps in a run.
        variables: The variables whose mechanisms are fitted, by default all.
        latent: Variables that the table does not hold, besides those that the model declares latent.
        thresholds: Whether to move cuts, as soft splits that anneal to hard ones. It takes two more runs.
        batch_size: The most rows that a step reads.
        seed: It fixes the batches, and the draws of unknown cells.

    Returns:
        The fitted `model`, and the `losses`.

    Examples:
        >>> start = tscm.TSCM({"x": tscm.Continuous(1.0)})
        >>> fitted, _ = tscm.optimize(start, {"x": [2.0, 4.0, 6.0]})
        >>> round(float(fitted["x"].mean.value), 1)
        4.0
    """
    if isinstance(model, DynamicTSCM):  # its model of one step is fitted to each row beside that row's past
        options: Any = {"latent": latent, "thresholds": thresholds, "batch_size": batch_size, "seed": seed}
        variables = model.names if variables is None else variables
        step, losses = optimize(
            model.step, model.windows(data), optimizer, steps, variables=variables, **options
        )
        return Optimized(DynamicTSCM.of(step), losses)
    steps, batch_size = whole_number(steps, "steps", 1), whole_number(batch_size, "batch_size", 1)
    plan = runs.Plan(optimizer or runs.adam(steps), steps, batch_size)
    names = model.names if variables is None else model.listed(variables, "`variables`")
    latent = model.listed(latent, "`latent`")
    frame = frame_of(data, model.columns, dict.fromkeys([*model.latent, *latent]))
    cells = np.concatenate(list(encoded_parts(model.columns, frame)), axis=1)
    cells[[name in latent for name in model.names]] = np.nan
    joint, by_name = JointFit(model, cells, names, plan, seed), dict(zip(model.names, cells, strict=True))

    def fit_alone(name: Name) -> tuple[Any, np.ndarray] | None:
        """A fit to the rows that hold a whole family. For a mechanism of the joint fit, it is a start."""
        family = [name, *model[name].parents]
        usable = ~np.isnan([by_name[member] for member in family]).any(axis=0)
        if name in joint.names and usable.sum() < _FEWEST_FOR_A_START:
            return None
        if not usable.any():
            raise InputError(
                f"No row holds {name!r} or a variable that depends on it, so it cannot be fitted. "
                "Leave it out of `variables`."
            )
        return _fit(
            model, name, {member: by_name[member][usable] for member in family}, plan, thresholds, seed
        )

    fits = {name: fit for name, fit in zip(names, side_by_side(fit_alone, names), strict=True) if fit}
    final = {name: fit for name, fit in fits.items() if name not in joint.names}
    fitted = model.with_mechanisms({name: mechanism for name, (mechanism, _) in final.items()})
    histories = [history for _, history in final.values()]
    if joint.names:
        starts = {name: fits[name][0] for name in joint.names if name in fits}
        fitted, history = joint.run(
            [fitted, fitted.with_mechanisms(starts)] if starts else [fitted], thresholds
        )
        histories.append(history)
    losses = np.zeros(max(map(len, histories), default=0))
    for history in histories:
        losses += np.pad(history, (0, len(losses) - len(history)), "edge")
    return Optimized(fitted, losses)


def _fit(
    model: TSCM, name: Name, values: Rows, plan: runs.Plan, cuts: bool, seed: int
) -> tuple[Any, np.ndarray]:
    """The better of a variable's written and fitted mechanisms, and the loss at each step."""
    written, columns = model[name], tuple(map(model.column, values))
    table, moments = typed(columns, values.values()), runs.moments_of([*values.values()])
    step, losses = runs.no_step(written), []
    before = LocalModel(model, name, written).score(values).mean()
    if not np.isfinite(before):
        raise InputError(
            f"The likelihood of {name!r} is not finite at step 0. "
            "Check that its mechanism can give every value in the table."
        )
    # The leaves settle first, or the one that learns fastest would take every row.
    for blurs in [None, plan.blurs, None] if cuts and runs.cut_parents(written) else [None]:
        with about(name):
            result = _descend(plan, columns, written, table, moments, stream(seed), step, blurs)
        step, fitted, history = jax.device_get(result)
        losses.append(history)
    if not np.isfinite(losses[0]).any():
        raise InputError(
            f"The gradient of the likelihood of {name!r} is not finite. Start from other values."
        )
    fitted, after = _possible(model, name, values, written, fitted)
    if plan.optimizer is runs.adam(plan.steps) and _is_unsettled(step, history):
        fitted, after = _settled(model, name, values, fitted, after)
    return runs.keeping_digits(written, fitted) if after > before else written, np.concatenate(losses)


def _possible(model: TSCM, name: Name, values: Rows, start: Any, fitted: Any) -> tuple[Any, float]:
    """`fitted` and its mean score, drawn back towards `start` if it cannot give every row."""
    arrays, structure = jax.tree.flatten(fitted)
    pairs = list(zip(jax.tree.leaves(start), arrays, strict=True))
    mechanism, score = fitted, LocalModel(model, name, fitted).score(values).mean()
    for share in _RETREATS:
        if np.isfinite(score):
            break
        between = [
            np.where(old == new, new, share * old + (1 - share) * new).astype(new.dtype) for old, new in pairs
        ]
        mechanism = jax.tree.unflatten(structure, between)
        score = LocalModel(model, name, mechanism).score(values).mean()
    return mechanism, score


def _is_unsettled(step: Any, history: np.ndarray) -> bool:
    """Whether Adam may have stopped short, as it had far to go or was still gaining at the end."""
    travel = max((np.abs(change).max(initial=0) for change in jax.tree.leaves(step)), default=0)
    *_, earlier, last = np.array_split(history, 10)
    return bool(travel > _FAR or (last.size and earlier.mean() - last.mean() > _GAIN))


def _settled(model: TSCM, name: Name, values: Rows, mechanism: Any, best: float) -> tuple[Any, float]:
    """The mechanism and its mean score after runs of L-BFGS on all rows, which finds its own step length."""
    columns, plan = tuple(map(model.column, values)), runs.Plan(_LBFGS, _SETTLING_STEPS, len(values[name]))
    table, moments = typed(columns, values.values()), runs.moments_of([*values.values()])
    for _ in range(_SETTLING_RUNS):
        result = _descend(plan, columns, mechanism, table, moments, stream(0), runs.no_step(mechanism), None)
        further = jax.device_get(result[1])
        gain = LocalModel(model, name, further).score(values).mean() - best
        if gain > 0:
            mechanism, best = further, best + gain
        if not gain > _GAIN:
            break
    return mechanism, best


@partial(small_program, static_argnums=(0, 1))
def _descend(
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
