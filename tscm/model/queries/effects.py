"""Average and conditional effects of interventions, by simulation with shared noise."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import networkx as nx
import numpy as np

from tscm._util.errors import InputError
from tscm.data.columns import Name
from tscm.data.encoding import encode_value
from tscm.model.graph import Edge
from tscm.model.network import Network
from tscm.model.queries.conditioning import effective_size, weighted_rows
from tscm.model.queries.counterfactuals import rerun


@dataclass(frozen=True)
class Effect:
    """A difference of means. `standard_error` is that of the simulation, not of the model's fit."""

    estimate: float
    standard_error: float
    effective_size: float
    uncertain: tuple[Edge, ...]  # edges of unsupported direction that could change the answer

    def __str__(self) -> str:
        text = f"{self.estimate:.4g} (Monte Carlo error {self.standard_error:.2g})"
        edges = ", ".join(f"{cause} -> {effect}" for cause, effect in self.uncertain)
        return f"{text}; rests on edges of uncertain direction: {edges}" if edges else text


def effect(
    model: Network,
    outcome: Name,
    arms: tuple[Mapping[Name, Any], Mapping[Name, Any]],
    given: Mapping[Name, Any],
    level: Hashable,
    draws: int,
    seed: int,
) -> Effect:
    column, worlds = model.column(outcome, "The outcome"), [model.do(arm) for arm in arms]
    if (column.is_categorical) != (level is not None):
        raise InputError(
            f"{outcome!r} is {column.kind}. Pass `level` for a categorical outcome, and only then."
        )
    graph, targets = nx.compose_all([m.graph for m in (model, *worlds)]), {*arms[0], *arms[1]}
    affected = targets.union(*(nx.descendants(graph, target) for target in targets))
    wanted = {outcome, *nx.ancestors(graph, outcome)}
    if affected.isdisjoint(given):  # the evidence weighs the same in every world
        (first, weights), (second, _) = (weighted_rows(w, given, [outcome], draws, seed) for w in worlds)
    else:
        facts, weights = weighted_rows(model, given, wanted, draws, seed)
        facts = {name: facts[name] for name in wanted}
        first, second = (rerun(model, w, arm, facts, seed) for w, arm in zip(worlds, arms, strict=True))
    a, b = (rows[outcome].astype(float) for rows in (first, second))
    if level is None:
        gains = (a - b) * column.unit
    else:
        code = encode_value(column, level)
        gains = (a == code) * 1.0 - (b == code)
    estimate = float(weights @ gains)
    error = float(np.linalg.norm(weights * (gains - estimate)))
    relied_on = _relied_on(graph, model.uncertain, targets, outcome)
    return Effect(estimate, error, effective_size(weights), relied_on)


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
