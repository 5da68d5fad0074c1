"""Maximum likelihood for mechanisms that unknown cells tie together.

Each round draws the unknown cells given the known ones under the present parameters. With those draws,
importance sampling estimates the likelihood of the known cells for all nearby parameters (Geyer, 1994), and a
few gradient steps climb it. At the start of a round its gradient is unbiased, so the rounds settle at the
maximum of the observed-data likelihood. Reweighting the draws makes this faster than Monte Carlo EM.
"""

import math
from collections.abc import Collection
from functools import partial
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tscm._util.errors import InputError
from tscm.data.columns import Name
from tscm.data.encoding import dtype_of
from tscm.inference.gradient import runs
from tscm.model.network import Network
from tscm.model.parts.steps import moved
from tscm.model.queries.conditioning import rows as conditioning
from tscm.model.queries.conditioning.gaps import Cells, Variables, find_gaps, needed
from tscm.model.runtime import programs
from tscm.model.runtime.compiling import small_program
from tscm.model.runtime.keys import COMPLETE, key_for, typed_key
from tscm.model.tscm import TSCM
from tscm.model.twins import is_simulated

_ROUND = 20  # steps between draws, over which the parameters move too little for the draws to go stale
_COMPLETIONS = 16  # of each row in a round
_DRAWS = 256  # the effort behind those


class _Sample(NamedTuple):
    """Completed rows."""

    values: list[Annotated[Any, "rows completions"]]  # in the model's order, as are the marks
    is_scored: Annotated[Any, "variables rows"]  # whether a cell is known or has a known descendant
    is_unknown: Annotated[Any, "variables rows"]
    log_evidence: Annotated[Any, "rows"]  # of the known cells that have an unknown parent


class JointFit:
    """The fit of those mechanisms among `names` that read or give an unknown cell with a known descendant."""

    def __init__(
        self, model: Network, cells: Cells, names: Collection[Name], plan: runs.Plan, seed: int
    ) -> None:
        variables = Variables(model)
        gaps = find_gaps(variables, cells)
        is_tied = (gaps.unknown | gaps.observed).any(1)
        self.tied = tuple(name for name, tied in zip(model.names, is_tied, strict=True) if tied)
        self.names = tuple(name for name in self.tied if name in names)
        self.cells, self.plan, self.seed = cells, plan, seed
        self.is_scored, self.incomplete = needed(variables, cells), np.unique(gaps.rows)
        self.rng = conditioning.generator((seed, COMPLETE))

    def run(self, starts: list[TSCM], thresholds: bool) -> tuple[TSCM, np.ndarray]:
        """The fit from the likeliest of `starts`, or that start if it is no better, and the losses."""
        scores = [self._likelihood(start) for start in starts]
        model, best = starts[int(np.argmax(scores))], max(scores)
        if best == -np.inf:
            self._explain_impossible(model)
        cut = set().union(*(runs.cut_parents(model[name]) for name in self.names))
        has_cuts = thresholds and any(model.column(name).is_numeric for name in cut)
        losses = []
        for blurs in self.plan.stages(has_cuts):
            fitted, history = self._descend(model, blurs)
            if fitted is None and blurs is None:
                raise InputError(
                    f"The likelihood of {', '.join(map(repr, self.names))} is not finite after step "
                    f"{len(history)}. Start nearer to the answer, or lower the learning rate."
                )
            losses.append(history)
            if fitted is not None and (score := self._likelihood(fitted)) > best:
                model, best = fitted, score
        return model, np.concatenate(losses)

    def _likelihood(self, model: Network) -> float:
        """The mean over evenly spaced rows, at most four batches of them."""
        stride = math.ceil(self.cells.shape[1] / (4 * self.plan.batch_size))
        return conditioning.log_prob(model, self.cells[:, ::stride], _DRAWS, (self.seed, COMPLETE)).mean()

    def _explain_impossible(self, model: Network) -> None:
        row = conditioning.log_prob(model, self.cells, _DRAWS, (self.seed, COMPLETE)).argmin()
        raise InputError(
            f"The model cannot give row {row + 1}, whatever its unknown cells are, so its likelihood is not "
            "finite. Check that the mechanisms can give every value in the table."
        )

    def _descend(self, start: TSCM, blurs: np.ndarray | None) -> tuple[TSCM | None, np.ndarray]:
        """One run of rounds. There is no model if the likelihood ceases to be finite."""
        plan, written = self.plan, [start[name] for name in self.names]
        complete = np.setdiff1d(np.arange(self.cells.shape[1]), self.incomplete)
        whole = self._sample(start, complete, self.cells[:, complete, None], np.zeros(len(complete)))
        step = jax.device_put(runs.no_step(written))
        state, model, losses = (step, plan.optimizer.init(step)), start, [np.zeros(0)]
        moments = None
        for first in range(0, plan.steps, _ROUND):
            rows = self.rng.permutation(self.incomplete)[: plan.batch_size]
            drawn = conditioning.complete_gaps(
                Variables(model), self.cells[:, rows], _COMPLETIONS, _DRAWS, self.rng, strict=False
            )
            if not np.isfinite(drawn.log_evidence).all():
                return None, np.concatenate(losses)
            if moments is None:
                both = zip(whole.values, self._sample(start, rows, *drawn[:2]).values, strict=True)
                moments = runs.moments_of([np.concatenate([a[:, 0], b[:, 0]]) for a, b in both])
                # One draw for each row at first, so that classes which start alike come apart.
                drawn.values[:] = drawn.values[..., :1]
            keys = self.rng.integers(2**32, size=(min(_ROUND, plan.steps - first), 2), dtype=np.uint32)
            turns = keys, None if blurs is None else blurs[first : first + _ROUND]
            samples = whole, self._sample(start, rows, drawn.values, drawn.log_evidence)
            share = len(self.incomplete) / self.cells.shape[1]
            state, fitted, history = _round(
                plan, self.names, self.tied, start, moments, samples, share, state, turns
            )
            if not all(np.isfinite(array).all() for array in jax.tree.leaves([history, state[0]])):
                return None, np.concatenate(losses)
            losses.append(np.asarray(history))
            fitted = runs.keeping_digits(written, fitted)
            model = start.with_mechanisms(dict(zip(self.names, fitted, strict=True)))
        return model, np.concatenate(losses)

    def _sample(
        self, model: Network, rows: np.ndarray, values: np.ndarray, log_evidence: np.ndarray
    ) -> _Sample:
        """Cells that are not scored hold any value of their column, which keeps the gradient finite."""
        filled = []
        for column, cells, completions in zip(model.columns, self.cells, values, strict=True):
            stand_in = cells[np.isnan(cells).argmin()]
            filled.append(np.nan_to_num(completions, nan=np.nan_to_num(stand_in)).astype(dtype_of(column)))
        return _Sample(filled, self.is_scored[:, rows], np.isnan(self.cells[:, rows]), log_evidence)


@partial(small_program, static_argnums=(0, 1, 2))
def _round(
    plan: runs.Plan,
    names: tuple[Name, ...],
    tied: tuple[Name, ...],
    start: Network,
    moments: runs.Moments,
    samples: tuple[_Sample, _Sample],  # of the complete rows and of the others
    incomplete_share: Array,
    state: Any,
    turns: Any,
) -> tuple[Any, list[Any], Annotated[Array, "steps"]]:
    """The optimiser's state after a round, the mechanisms there, and the losses on the way."""
    whole, partial_rows = samples
    scales = [runs.scales_for(name, start.columns, moments) for name in names]

    def mechanisms(step: Any) -> list[Any]:
        return [moved(start[name], *pair) for name, *pair in zip(names, step, scales, strict=True)]

    def terms(step: Any, sample: _Sample, blur: Array | None) -> tuple[Array, Array]:
        """Each completion's log-probability, and the part of it that reads no unknown cell."""
        current = start.mechanisms | dict(zip(names, mechanisms(step), strict=True))
        values = dict(zip(start.names, sample.values, strict=True))
        is_unknown = dict(zip(start.names, sample.is_unknown[..., None], strict=True))
        total = known = jnp.zeros(sample.values[0].shape)
        for name in (name for name in start.order if name in tied):
            is_scored = sample.is_scored[start.names.index(name), :, None]
            parents = programs.parents_for(start, name, values, total.shape)
            law = current[name].distribution(runs.blurred(parents, blur, scales[0].spreads))
            if is_simulated(current[name]):  # it follows its parents as the parameters move
                simulated = law.sample(key_for(jax.random.key(0), name))
                values[name] = jnp.where(is_unknown[name], simulated, values[name])
                is_scored &= ~is_unknown[name]
            term = jnp.where(is_scored, law.log_prob(values[name]), 0)
            reads_unknown = sum(is_unknown[member] for member in (name, *parents)) > 0
            total, known = total + term, known + jnp.where(reads_unknown, 0, term)
        return total, known

    # The log-probability with which each completion was drawn.
    total, known = terms(state[0], partial_rows, None)
    log_proposal = total - known - partial_rows.log_evidence[:, None]
    log_proposal = jnp.where(jnp.isfinite(log_proposal), log_proposal, 1e30)  # rounding made it impossible

    def loss(step: Any, turn: tuple[Array, Array | None]) -> Array:
        (key, blur), batch = turn, whole
        log_weights = terms(step, partial_rows, blur)[0] - log_proposal
        result = -incomplete_share * (jax.nn.logsumexp(log_weights, axis=1).mean() - np.log(_COMPLETIONS))
        if (rows := len(whole.log_evidence)) > plan.batch_size:
            chosen = jax.random.randint(typed_key(key), (plan.batch_size,), 0, rows)
            marks = whole.is_scored[:, chosen], whole.is_unknown[:, chosen]
            batch = _Sample([x[chosen] for x in whole.values], *marks, None)
        return result - (1 - incomplete_share) * terms(step, batch, blur)[0].mean() if rows else result

    state, history = runs.descend(plan, loss, state, turns)
    return state, mechanisms(state[0]), history
