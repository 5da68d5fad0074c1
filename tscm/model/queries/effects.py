"""Average, conditional and mediated effects of interventions, by simulation with shared noise."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
from jax import Array

from tscm._util.errors import InputError, whole_number, whole_seed
from tscm.data.columns import Column, Name
from tscm.data.encoding import dtype_of, encode_value
from tscm.model.graph import Edge
from tscm.model.mechanisms.protocol import Values
from tscm.model.network import Network
from tscm.model.parts.nodes import Numbers, namespace, static, traced
from tscm.model.queries import gradients, ranges, validity
from tscm.model.queries.conditioning.evidence import Evidence
from tscm.model.queries.conditioning.rows import REPLICATES, Units, units_given
from tscm.model.queries.counterfactuals import InBlocks, InJax, Intervention, rerun
from tscm.model.runtime import programs
from tscm.model.runtime.blocks import rows_of
from tscm.model.runtime.drawing import with_drawn
from tscm.model.runtime.keys import EVIDENCE, stream

_DRAWS, _TRACED_DRAWS = 100_000, 10_000  # a `vmap` holds the draws of all its members at once
_FEWEST_EFFECTIVE = 30  # with fewer, an error bar is itself too uncertain


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Effect:
    """A difference of means under a model. It is a pytree, so `jit` and `vmap` can return it.

    Attributes:
        estimate: The difference. It is NaN where the model cannot tell, as it is flat beyond its range.
        monte_carlo_error: The error of the simulation. It is no sampling error: it takes the model as true.
        effective_size: The number of independent draws that the simulation is worth.
        share_extrapolated: The share of units with a value beyond the range that the model was fitted to.
        uncertain: The edges of unsupported direction that could change the answer.
        extrapolated: The variables that leave their fitted range. It is empty under `jit` and `vmap`.
        has_path: Whether the model lets the intervention reach the outcome at all.
    """

    estimate: Numbers
    monte_carlo_error: Numbers
    effective_size: Numbers
    share_extrapolated: Numbers = 0.0
    uncertain: tuple[Edge, ...] = static(default=())
    extrapolated: tuple[Name, ...] = static(default=())
    has_path: bool = static(default=True)

    def __str__(self) -> str:
        if traced(self) or np.ndim(self.estimate):
            return repr(self)
        if not self.has_path:
            notes = [
                "0 in this model, which has no path from the intervention to the outcome. That is no "
                "evidence of no effect: use tscm.estimate for an estimate from the rows, with an interval"
            ]
        elif np.isnan(self.estimate):
            notes = ["not known"]
        else:
            notes = [f"{self.estimate:.4g} (Monte Carlo error {self.monte_carlo_error:.2g})"]
        if self.extrapolated:
            notes.append(
                f"an extrapolation beyond the fitted range of {', '.join(map(str, self.extrapolated))}"
            )
        if self.uncertain:
            edges = ", ".join(f"{cause} -> {effect}" for cause, effect in self.uncertain)
            notes.append(f"rests on edges of uncertain direction: {edges}")
        return "; ".join(notes)


class Mediation(NamedTuple):
    """A total effect as the sum of its natural direct and indirect effects (Pearl, 2001)."""

    total: Effect
    direct: Effect  # with the mediators as they would be under `versus`
    indirect: Effect  # of moving the mediators from those values, under `do`

    def __str__(self) -> str:
        return "\n".join(f"{name}: {effect}" for name, effect in self._asdict().items())


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Question:
    """What is asked of a model: two interventions to compare on an outcome, in some units."""

    model: Network
    arms: tuple[Intervention, Intervention]
    evidence: Evidence
    outcome: Name = static()
    code: float | None = static()  # of the level whose probability is compared
    mediators: tuple[Name, ...] = static()

    @classmethod
    def of(
        cls,
        model: Network,
        outcome: Name,
        do: Mapping[Name, Any],
        versus: Mapping[Name, Any] | None,
        given: Mapping[Name, Any] | None,
        level: Hashable,
        mediators: tuple[Name, ...] = (),
    ) -> "Question":
        first, second = Intervention.of(model, do), Intervention.of(model, {} if versus is None else versus)
        for name in (first.targets | second.targets | {outcome}).intersection(mediators):
            raise InputError(f"{name!r} cannot be a mediator, as it is the outcome or is intervened on.")
        evidence = Evidence.of(model, {} if given is None else given)
        column = outcome_column(model, outcome, level)
        code = None if level is None else encode_value(column, level)
        return cls(model, (first, second), evidence, outcome, code, mediators)

    @property
    def graph(self) -> nx.DiGraph:
        return nx.compose_all([self.model.graph, *(arm.world.graph for arm in self.arms)])

    @property
    def causes(self) -> set[Name]:
        """The outcome and its ancestors in any world."""
        return {self.outcome, *nx.ancestors(self.graph, self.outcome)}

    @property
    def affected(self) -> set[Name]:
        return set().union(*(arm.world.reached_by(arm.targets) for arm in self.arms))

    @property
    def joins_worlds(self) -> bool:
        """Whether an outcome reads values from two worlds, so that it matters how their noise is tied."""
        affected, causes = self.affected, self.causes
        return bool(self.mediators) or any(a in affected and b in causes for a, b in self.model.confounded)

    @property
    def watched(self) -> list[Column]:
        """The columns with a fitted range whose values the question chooses or moves."""
        moved = (self.affected & self.causes) - {self.outcome}
        return ranges.with_range(self.model, moved | self.evidence.names)


def outcome_column(model: Network, outcome: Name, level: Hashable) -> Column:
    """The outcome's column, which must be categorical exactly if a level is asked for."""
    column = model.column(outcome, "The outcome")
    if column.is_categorical != (level is not None):
        raise InputError(
            f"{outcome!r} is {column.kind}. Pass `level` for a categorical outcome, and only then."
        )
    return column


class _Arm(NamedTuple):
    """The units in one world."""

    outcomes: Numbers  # in the user's units, less any offset; or 1 where the level is taken
    weights: Numbers  # they sum to one
    is_beyond: list[Numbers]  # for each watched column

    @classmethod
    def of(cls, question: Question, values: Values, weights: Numbers, refusal: Any = 0) -> "_Arm":
        outcomes = values[question.outcome].astype(float)
        unit = question.model.column(question.outcome).unit
        outcomes = outcomes * unit if question.code is None else (outcomes == question.code) * 1.0
        is_beyond = [ranges.is_beyond(column, values[column.name]) for column in question.watched]
        return cls(outcomes + refusal, weights, is_beyond)


def answer(question: Question, draws: int | None, seed: int) -> list[Effect]:
    """The total effect, and then the direct and the indirect one if there are mediators."""
    is_traced, seed = traced(question), whole_seed(seed)
    if draws is None:
        lengths = [rows_of(arm.world[name]) for arm in question.arms for name in arm.targets]
        draws = next(filter(None, lengths), _TRACED_DRAWS if is_traced else _DRAWS)
    draws = whole_number(draws, "draws", 2)
    if is_traced:
        contrasts = _contrasts_in_jax(question, stream(seed), draws)
    else:
        units = units_given(question.model, question.evidence, draws, draws, seed)
        arms = _arms_in_blocks(question, units, draws, seed)
        contrasts = [_contrast(question, *pair, units) for pair in _pairs(arms)]

    targets = set().union(*(arm.targets for arm in question.arms))
    relied_on = _relied_on(question.graph, question.model.uncertain, targets, question.outcome)
    effects = []
    for *numbers, shares in contrasts:
        pairs = [] if traced(shares) else zip(question.watched, shares, strict=True)
        extrapolated = tuple(column.name for column, share in pairs if share > ranges.NOTABLE)
        numbers = numbers if is_traced else [float(number) for number in numbers]
        effects.append(Effect(*numbers, relied_on, extrapolated, question.outcome in question.affected))  # type: ignore[call-arg]
    return effects


def _pairs(arms: list[_Arm]) -> list[tuple[_Arm, _Arm]]:
    treated, control, *crossed = arms
    return [(treated, control), *((arm, control) for arm in crossed), *((treated, arm) for arm in crossed)]


def _contrast(question: Question, first: _Arm, second: _Arm, units: Units | None = None) -> tuple[Any, ...]:
    """The numbers of an `Effect`, and the share of units beyond the range of each watched column."""
    xp, weights = namespace(first, second), second.weights
    gains = first.outcomes - second.outcomes
    # The two sets of weights are equal in value. Their difference carries the score function's gradient.
    estimate = weights @ gains + (first.weights - weights) @ first.outcomes
    deviations = weights * (gains - estimate)
    error = xp.sqrt(deviations @ deviations)
    size = 1 / (weights @ weights) if units is None else units.effective_size
    if units is not None and not units.is_independent:
        by_replicate = np.bincount(np.arange(len(gains)) % REPLICATES, deviations)
        error = max(error, np.sqrt(by_replicate @ by_replicate * REPLICATES / (REPLICATES - 1)))

    is_beyond = [a | b for a, b in zip(first.is_beyond, second.is_beyond, strict=True)]
    share = weights @ xp.any(xp.stack(is_beyond), axis=0) if is_beyond else 0.0
    is_held = (share > 1 - ranges.NOTABLE) & (gains == 0).all() & (question.outcome in question.affected)
    is_enough = size >= min(_FEWEST_EFFECTIVE, len(gains) / 2)
    is_unsound = bool(question.evidence.names) & xp.logical_not(is_enough)
    unknown = xp.where(is_held | is_unsound, np.nan, 1.0)
    return estimate * unknown, error * unknown, size, share, [weights @ beyond for beyond in is_beyond]


def _worlds(
    question: Question, facts: Values, simulation: InBlocks | InJax, simulated: set[Name]
) -> list[tuple[Network, Values]]:
    """Each arm's model and units, and then the first again with the mediators of the second."""
    causes, (first, second) = {name: facts[name] for name in question.causes}, question.arms
    run = partial(rerun, question.model, facts=causes, simulation=simulation, simulated=simulated)
    treated, control = run(first), run(second)
    worlds: list[tuple[Network, Values]] = [(first.world, treated), (second.world, control)]
    if question.mediators:
        held = {name: control[name] for name in question.mediators if name in control}
        worlds.append((first.world, run(first, held=held)))
    return worlds


def _arms_in_blocks(question: Question, units: Units, draws: int, seed: int) -> list[_Arm]:
    facts = with_drawn(question.model, units.values, question.causes, draws, (seed, EVIDENCE), paired=True)
    simulated = set() if question.joins_worlds else question.causes - set(units.values)
    arms = []
    for world, values in _worlds(question, facts, InBlocks(draws, seed), simulated):
        validity.require_defined(world, values, world.with_ancestors([question.outcome]))
        arms.append(_Arm.of(question, {**facts, **values}, np.full(draws, 1 / draws)))
    return arms


@partial(jax.jit, static_argnums=2)
def _contrasts_in_jax(question: Question, key: Array, draws: int) -> list[tuple[Any, ...]]:
    """Evidence is met by likelihood weighting, since a JAX program cannot adapt its length."""
    model, simulation, causes = question.model, InJax((draws,), key), question.causes
    arms = []
    if not question.joins_worlds and question.affected.isdisjoint(question.evidence.names):
        for arm in question.arms:
            values, weights, refusal = _weighted(question, arm.world, simulation, by_score=True)
            arms.append(_Arm.of(question, values, weights, refusal))
    else:
        facts, weights, refusal = _weighted(question, model, simulation, by_score=False)
        for world, values in _worlds(question, facts, simulation, set()):
            jumps = gradients.jumping(world, causes) | gradients.cut_on(world, causes)
            zero = gradients.refusals(world, values, jumps & question.affected)[question.outcome]
            cuts = gradients.threshold_refusal(world, world.with_ancestors([question.outcome]), ())
            arms.append(_Arm.of(question, {**facts, **values}, weights, refusal + cuts + zero))
    return [_contrast(question, *pair) for pair in _pairs(arms)]


def _weighted(
    question: Question, model: Network, simulation: InJax, by_score: bool
) -> tuple[Values, Array, Any]:
    """Units from `model` with the evidence filled in, their weights, and a refusal of lost gradients."""
    evidence = question.evidence
    names = question.causes | model.with_ancestors(evidence.names)
    jumps = gradients.jumping(model, names) | gradients.cut_on(model, names) | set(evidence.sets)
    values: dict[Name, Array] = {}
    log_weights = jnp.zeros(simulation.shape)
    bearing = model.with_ancestors([question.outcome, *evidence.names])
    refusal = gradients.threshold_refusal(model, bearing, evidence.values)
    for name in (name for name in model.order if name in names):
        law = programs.law(model, name, values, simulation.shape)
        if name in evidence.values:
            values[name] = jnp.full(simulation.shape, evidence.values[name], dtype_of(model.column(name)))
            log_weights += law.log_prob(values[name])
            continue
        values[name] = simulation.draw(model, name, values, EVIDENCE)
        if name in bearing:
            refusal += validity.undefined(model, name, values)
        if name in evidence.sets:
            refusal += gradients.refusal(name, evidence.sets[name])
            log_weights += jnp.where(evidence.sets[name].distance(values[name]) > 0, -jnp.inf, 0)
        if name in jumps and by_score and gradients.has_score(model[name], law):
            values[name] = jax.lax.stop_gradient(values[name])
            score = law.log_prob(values[name])
            log_weights += jnp.where(jnp.isfinite(score), score - jax.lax.stop_gradient(score), 0)
        elif name in jumps:
            refusal += gradients.refusal(name, (model[name], [values[p] for p in model[name].parents]))
    return values, jax.nn.softmax(log_weights), refusal


def _relied_on(
    graph: nx.DiGraph, uncertain: tuple[Edge, ...], targets: set[Name], outcome: Name
) -> tuple[Edge, ...]:
    """The uncertain edges that could lie on a path from a target to the outcome, either way round."""
    graph = graph.copy()
    graph.add_edges_from((b, a) for a, b in uncertain)

    def reaches(start: Name, end: Name, avoiding: set[Name]) -> bool:
        view = nx.restricted_view(graph, avoiding, [])
        return start in view and end in view and nx.has_path(view, start, end)

    def on_a_path(a: Name, b: Name) -> bool:
        return reaches(b, outcome, {a, *targets}) and any(reaches(t, a, {b, outcome}) for t in targets)

    return tuple((a, b) for a, b in uncertain if on_a_path(a, b) or on_a_path(b, a))
