"""The verdict on each arrow of a graph: its label, and the chance that it is a real cause."""

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from tscm.inference.scoring.rough import RoughScores
from tscm.inference.scoring.scores import Scores
from tscm.search.arrows.features import Features
from tscm.search.arrows.likelihoods import Lead, experiment, leads
from tscm.search.arrows.likelihoods import strengths as strengths
from tscm.search.arrows.rule import Chances, Evidence, chances
from tscm.search.arrows.settings import LABELS
from tscm.search.knowledge import Constraints
from tscm.search.structure.dag import Edge, Parents, edges_of


class Verdict(NamedTuple):
    """What is known of one arrow. Each field becomes an attribute of the edge."""

    direction: str  # one of `tscm.model.graph.LABELS`
    evidence: float
    confidence: float


def untested(edge: Edge, constraints: Constraints) -> Verdict:
    """An arrow is "given" if knowledge rules out the reverse. A required one is taken on trust."""
    label = "uncertain" if constraints.allowed[edge[::-1]] else "given"
    return Verdict(label, math.nan, 1.0 if constraints.required[edge] else math.nan)


def measure(
    scores: Scores,
    rough: RoughScores,
    constraints: Constraints,
    parents: Parents,
    rivals: Mapping[Edge, Parents],
    edges: Collection[Edge] = (),
) -> dict[Edge, Evidence]:
    """The evidence on some edges, or on all, but none that is required.

    A rival is the best graph with one edge reversed.
    """
    edges = [edge for edge in edges or edges_of(parents) if not constraints.required[edge]]
    if not edges:
        return {}
    reversible = {e: rivals[e] for e in edges if e in rivals and constraints.allowed[e[::-1]]}
    tried = leads(scores, rough, parents, reversible)
    table, features = scores.table, Features(scores, rough.moments, parents, tried)
    found = {}
    for edge in edges:
        lead = tried.get(edge, Lead(math.nan, math.nan))
        names = {table.names[node] for node in edge}
        found[edge] = Evidence(
            arrow=features.for_arrow(edge),
            hidden=features.for_hidden(edge),
            errors=lead.errors,
            reversible=bool(constraints.allowed[edge[::-1]]),
            exact=lead.at_floor or any(names <= group for group in table.dependent),
            alone=features.is_alone(edge),
            from_context=table.names[edge[0]] in table.context,
            experiments=(experiment(scores, parents, edge), experiment(scores, parents, edge[::-1])),
        )
    return found


def verdicts(
    scores: Scores,
    rough: RoughScores,
    constraints: Constraints,
    parents: Parents,
    rivals: Mapping[Edge, Parents],
    edges: Collection[Edge] = (),
) -> dict[Edge, Verdict]:
    """The verdict on each arrow, and also on its reverse where the arrow had better be turned round."""
    measured = measure(scores, rough, constraints, parents, rivals, edges)
    return judged({edge: (evidence, chances(evidence)) for edge, evidence in measured.items()})


def judged(edges: Mapping[Edge, tuple[Evidence, Chances]]) -> dict[Edge, Verdict]:
    found = {}
    for edge, (evidence, own) in edges.items():
        found[edge] = Verdict(label(own, evidence), evidence.errors, own.arrow)
        if is_turned(own, evidence):
            turned = Chances(own.reverse, own.arrow, own.hidden)
            found[edge[::-1]] = Verdict(label(turned, evidence), -evidence.errors, own.reverse)
    return found


def label(own: Chances, evidence: Evidence) -> str:
    if own.hidden > LABELS.confounded and not (evidence.exact or evidence.from_context):
        return "confounded"
    if not evidence.reversible:
        return "given"
    return "supported" if own.arrow >= LABELS.supported else "uncertain"


def discounted(verdict: Verdict, chance: float) -> Verdict:
    """The verdict on an edge that exists only with some chance. Its reverse was not fitted."""
    direction = "uncertain" if verdict.direction == "supported" else verdict.direction
    return Verdict(direction, verdict.evidence, min(chance * verdict.confidence, LABELS.untried))


def is_turned(own: Chances, evidence: Evidence) -> bool:
    """Whether the reverse is so much likelier that it is worth a worse fit."""
    if evidence.alone:
        return own.reverse > own.arrow
    needed = np.interp(evidence.hidden.coarseness, [0.5, 1], [LABELS.turned_if_fine, LABELS.turned_if_coarse])
    return bool(own.reverse > needed * (own.arrow + own.reverse))
