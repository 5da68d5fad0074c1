"""How strong each edge of a graph is, and whether the data supports its direction."""

import math
from collections.abc import Mapping

import numpy as np

from tscm.inference.scores import Scores, Totals
from tscm.inference.table import Table
from tscm.search.knowledge import Constraints
from tscm.search.tracer import Edge, Parents

SUPPORTED = 1.5  # standard errors
CHANCE = 2.0  # nats by which the choices within two equally good fits make them differ
MISFIT = 0.005  # nats a row by which an imperfect mechanism can flatter one direction


def strengths(scores: Totals, parents: Parents) -> dict[Edge, float]:
    """The nats a row that each edge adds to the log-likelihood of its effect, given the other parents."""
    changes = {
        (cause, effect): ((effect, tuple(p for p in own if p != cause)), (effect, own))
        for effect, own in enumerate(parents)
        for cause in own
    }
    scores.fetch(family for change in changes.values() for family in change)
    return {edge: max(scores.gain_a_row(old, new), 0.0) for edge, (old, new) in changes.items()}


def evidence(scores: Scores, parents: Parents, rivals: Mapping[Edge, Parents]) -> dict[Edge, float]:
    """The standard errors by which the graph beats each edge's rival, the best graph with the edge reversed.

    This is Vuong's statistic, with the error widened by what chance and misfit can add. An edge is no
    better supported than the best of all the rivals that reverse it.
    """
    found: dict[Edge, float] = {}
    for edge, rival in rivals.items():
        gain, parts = scores.contrast(list(enumerate(rival)), list(enumerate(parents)))
        variance = len(parts) * parts.var() if len(parts) else 0.0
        z = gain / math.sqrt(variance + CHANCE**2 + (MISFIT * len(parts)) ** 2)
        for reversed_edge in {edge} | {(a, b) for a, b in rivals if b in rival[a]}:
            found[reversed_edge] = min(z, found.get(reversed_edge, np.inf))
    return found


def label(edge: Edge, z: float, table: Table, constraints: Constraints) -> str:
    """An arrow is "given" if knowledge rules out the reverse, else "supported" or "uncertain" by its evidence."""
    if not constraints.allowed[edge[::-1]]:
        return "given"
    names = {table.names[node] for node in edge}
    redundant = any(names <= group for group in table.dependent)
    return "supported" if z >= SUPPORTED and not redundant else "uncertain"
