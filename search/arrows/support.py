"""The verdict on each arrow of a graph: its label, and the chance that it is a real cause."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from tscm.inference.scoring.rough import RoughScores
from tscm.inference.scoring.scores import Scores
from tscm.search.arrows.features import Features
from tscm.search.arrows.likelihoods import Lead, experiment, leads
from tscm.search.arrows.likelihoods import strengths as strengths
from tscm.search.arrows.rule import Chances, Evidence, chances
from tscm.search.arrows.settings import LABELS, SCALES
from tscm.search.knowledge import Constraints
from tscm.search.structure.dag import Edge, Parents, edges_of

SUPPORTED = LABELS.supported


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
) -> dict[Edge, Evidence]:
    """The evidence on each edge that is not required. A rival is the best graph with one edge reversed."""
    edges = [edge for edge in edges_of(parents) if not constraints.required[edge]]
    if not edges:
        return {}
    table, features = scores.table, Features(scores, rough.moments, parents)
    tried = leads(scores, rough, parents, rivals)
    found = {}
    for edge in edges:
        reversible = bool(constraints.allowed[edge[::-1]])
        was_tried = reversible and edge in tried
        lead = tried[edge] if was_tried else Lead(0.0, 0.0)
        names = {table.names[node] for node in edge}
        found[edge] = Evidence(
            arrow=features.for_arrow(edge, lead),
            hidden=features.for_hidden(edge, lead.errors if was_tried else SCALES.untried_evidence),
            errors=lead.errors if was_tried else math.nan,
            reversible=reversible,
            exact=lead.at_floor or any(names <= group for group in table.dependent),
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
) -> dict[Edge, Verdict]:
    """The verdict on each arrow, and also on its reverse where the arrow had better be turned round."""
    measured = measure(scores, rough, constraints, parents, rivals)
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


def is_turned(own: Chances, evidence: Evidence) -> bool:
    """Whether the reverse is so much likelier that it is worth a worse fit."""
    tried = not math.isnan(evidence.errors)
    return tried and own.reverse > LABELS.turned * (own.arrow + own.reverse)
