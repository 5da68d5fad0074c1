"""Maximum likelihood for any written model, by gradient descent."""

from collections.abc import Iterable
from typing import Annotated, Any, NamedTuple

import numpy as np
import optax

from tscm._util.errors import InputError, whole_number
from tscm._util.parallel import side_by_side
from tscm.data.columns import Name
from tscm.data.encoding import encoded_parts, frame_of
from tscm.inference.gradient import runs
from tscm.inference.gradient.complete import FamilyFit
from tscm.inference.gradient.incomplete import JointFit
from tscm.model.series.dynamic import DynamicTSCM
from tscm.model.tscm import TSCM

_FEWEST_FOR_A_START = 20  # complete rows; a fit to fewer could collapse onto them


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
        values = {member: by_name[member][usable] for member in family}
        return FamilyFit(model, name, values).run(plan, thresholds, seed)

    fits = {name: fit for name, fit in zip(names, side_by_side(fit_alone, names), strict=True) if fit}
    final = {name: fit for name, fit in fits.items() if name not in joint.names}
    fitted = model.with_mechanisms({name: mechanism for name, (mechanism, _) in final.items()})
    histories = [history for _, history in final.values()]
    if joint.names:
        starts = {name: fits[name][0] for name in joint.names if name in fits}
        candidates = [fitted, fitted.with_mechanisms(starts)] if starts else [fitted]
        fitted, history = joint.run(candidates, thresholds)
        histories.append(history)
    losses = np.zeros(max(map(len, histories), default=0))
    for history in histories:
        losses += np.pad(history, (0, len(losses) - len(history)), "edge")
    return Optimized(fitted, losses)
