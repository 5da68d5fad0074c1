"""How strong each edge of a graph is, and whether the data supports its direction."""

import math
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np

from tscm.data.table import Family, without_parent
from tscm.inference.scoring.rough import RoughScores
from tscm.inference.scoring.scores import ScoreCache, Scores
from tscm.search.knowledge import Constraints
from tscm.search.structure.dag import Edge, Parents

SUPPORTED = 1.5  # standard errors
CHANCE = 2.0  # nats by which the choices within two equally good fits make them differ
MISFIT = 0.002  # nats a row by which a mechanism can flatter a direction, for each standard error of misfit


def strengths(scores: ScoreCache, parents: Parents) -> dict[Edge, float]:
    """The nats a row that each edge adds to the log-likelihood of its effect, given the other parents."""
    changes = {
        (cause, effect): (without_parent((effect, own), cause), (effect, own))
        for effect, own in enumerate(parents)
        for cause in own
    }
    scores.fetch(family for change in changes.values() for family in change)
    return {edge: max(scores.gain_a_row(old, new), 0.0) for edge, (old, new) in changes.items()}


def evidence(
    scores: Scores, rough: RoughScores, parents: Parents, rivals: Mapping[Edge, Parents]
) -> dict[Edge, float]:
    """The standard errors by which the graph beats each edge's rival, the best graph with the edge reversed.

    This is Vuong's statistic, with the error widened by what chance and misfit can add. Misfit shows as
    residuals that still depend on the parents, and as rough fits that prefer the rival. An edge is no
    better supported than by the best of all the rivals that reverse it.
    """

    @cache
    def misfit(family: Family) -> float:
        residuals = scores.fits([family])[0].residuals
        if residuals is None:
            return 0.0
        return float(rough.moments.score_tests((family[0], ()), residuals)[list(family[1])].max(initial=0.0))

    found: dict[Edge, float] = {}
    for edge, rival in rivals.items():
        changed = [child for child, own in enumerate(parents) if own != rival[child]]
        old, new = ([(child, graph[child]) for child in changed] for graph in (rival, parents))
        gain, parts = scores.contrast(old, new)
        sampling = len(parts) * parts.var() if len(parts) else 0.0
        flattery = MISFIT * len(parts) * (1 + max(map(misfit, new), default=0.0))
        rough.fetch(old + new)
        z = gain / math.sqrt(sampling + CHANCE**2 + flattery**2) / (1 if rough.gain(old, new) > 0 else 2)
        for reversed_edge in {edge} | {(a, b) for a, b in rivals if b in rival[a]}:
            found[reversed_edge] = min(z, found.get(reversed_edge, np.inf))
    return found


class Verdict(NamedTuple):
    """What is known of one arrow. Each field becomes an attribute of the edge."""

    direction: str  # one of `tscm.model.graph.LABELS`
    evidence: float


def untested(edge: Edge, constraints: Constraints) -> Verdict:
    """An arrow is "given" if knowledge rules out the reverse."""
    return Verdict("uncertain" if constraints.allowed[edge[::-1]] else "given", math.nan)


def verdicts(
    scores: Scores,
    rough: RoughScores,
    constraints: Constraints,
    parents: Parents,
    rivals: Mapping[Edge, Parents],
) -> dict[Edge, Verdict]:
    """The verdict on each arrow whose reverse was tried."""
    table, found = scores.table, {}
    for edge, z in evidence(scores, rough, parents, rivals).items():
        if constraints.allowed[edge[::-1]]:
            names = {table.names[node] for node in edge}
            redundant = any(names <= group for group in table.dependent)
            found[edge] = Verdict("supported" if z >= SUPPORTED and not redundant else "uncertain", z)
    return found
