"""The features of an edge that the rule weighs. None reads a name, a label or a unit."""

import math
from typing import Annotated, NamedTuple

import numpy as np

from tscm.data.counting import pooled
from tscm.data.table import Family
from tscm.inference.scoring.moments import Moments
from tscm.inference.scoring.rough import RoughScores
from tscm.inference.scoring.scores import Scores
from tscm.search.arrows.levels import simplicity
from tscm.search.arrows.likelihoods import Lead, non_normality, strengths
from tscm.search.arrows.settings import SCALES
from tscm.search.arrows.shapes import coarseness, shapes_of
from tscm.search.structure.dag import Edge, Parents


class ForArrow(NamedTuple):
    """The evidence for an arrow over its reverse. Each feature changes its sign when the arrow is turned."""

    likelihood: float  # the lead over the reverse, in standard errors
    odd_noise: float  # minus the lead, where a noise is not normal and so the lead may come from misfit
    triangle: float  # minus the lead, where a third column is linked to both
    residuals: float  # the effect's noise is nearer to normal than the cause's
    share: float  # the lead as a share of all that the edge gains
    levels: float  # of two categories: the cause's levels act in groups, or each favours one class
    collider: float  # a third column is related to the effect, but not to the cause
    explained: float  # its neighbours explain the effect better than the cause's explain the cause
    tails: float  # the cause has the shorter tails
    heaping: float  # the effect is the more heaped, so that the likelihood would rather have it as a root
    ties: float  # the cause has the fewer values


class ForHidden(NamedTuple):
    """The evidence for a hidden cause of both ends. No feature changes when the arrow is turned.

    A hidden cause links all its effects to one another by edges that are weak beside the real ones.
    """

    constant: float
    coarseness: float  # of the table
    strength: float  # of this edge
    mean_strength: float  # of the graph's edges
    weak_share: float  # of the graph's edges
    correlation: float  # of the two columns, given no other
    triangle: float  # a third column is linked to both
    odd_noise: float  # a hidden parent leaves a noise that is not normal
    likelihood: float  # the lead of one arrow over the other


class Features:
    """Measures the edges of one graph. It makes rough fits, but no full fit that a search has not made."""

    def __init__(self, scores: Scores, moments: Moments, parents: Parents) -> None:
        self.table, self.moments = scores.table, moments
        self.shapes = shapes_of(self.table)
        self.coarseness = coarseness(self.shapes)
        self.correlations = _correlations(moments)
        self.strengths: list[dict[int, float]] = [{} for _ in parents]  # of the edge to each neighbour
        gains = strengths(scores, parents)
        for (cause, effect), gain in gains.items():
            self.strengths[cause][effect] = self.strengths[effect][cause] = gain
        self.mean_strength = _log_gain(float(np.minimum(list(gains.values()), SCALES.strong_edge).mean()))
        weak = [_log_gain(gain) < self.mean_strength - SCALES.weak_edge for gain in gains.values()]
        self.weak_share = float(np.mean(weak))
        self.odd_noise = [
            math.asinh(non_normality(scores, family) / SCALES.non_normal) if shape.is_number else 0.0
            for family, shape in zip(enumerate(parents), self.shapes, strict=True)
        ]
        self.explained = _explained(moments, self.strengths)

    def for_arrow(self, edge: Edge, lead: Lead) -> ForArrow:
        a, b = edge
        cause, effect, rows = self.shapes[a], self.shapes[b], self.table.rows
        # An arcsinh is linear near zero and logarithmic beyond, so that no one feature can decide alone.
        errors = math.asinh(lead.errors)
        return ForArrow(
            likelihood=errors,
            odd_noise=-errors * math.tanh(max(self.odd_noise[a], self.odd_noise[b]) / 2),
            triangle=-errors * self._in_triangle(edge),
            residuals=self.odd_noise[a] - self.odd_noise[b],
            share=math.tanh(3 * lead.nats / (rows * (self.strengths[a][b] + SCALES.least_gain))),
            levels=0.0 if cause.is_number or effect.is_number else math.asinh(self._levels(edge) / 4),
            collider=self._collider(a, b) - self._collider(b, a),
            explained=_log_gain(self.explained[b]) - _log_gain(self.explained[a]),
            tails=effect.tails - cause.tails,
            heaping=effect.heaping - cause.heaping,
            ties=cause.ties - effect.ties,
        )

    def for_hidden(self, edge: Edge, errors: float) -> ForHidden:
        a, b = edge
        return ForHidden(
            constant=1.0,
            coarseness=self.coarseness,
            strength=_log_gain(self.strengths[a][b]),
            mean_strength=self.mean_strength,
            weak_share=self.weak_share,
            correlation=float(self.correlations[a, b]),
            triangle=float(self._in_triangle(edge)),
            odd_noise=self.odd_noise[a] + self.odd_noise[b],
            likelihood=math.asinh(abs(errors)),
        )

    def _in_triangle(self, edge: Edge) -> bool:
        return not self.strengths[edge[0]].keys().isdisjoint(self.strengths[edge[1]])

    def _collider(self, cause: int, effect: int) -> float:
        """The evidence against effect -> cause, from the columns that are unrelated to the cause.

        That arrow would pass the effect's correlations on to the cause, each times that of the pair. This
        is the largest such correlation that is absent, in standard errors.
        """
        passed_on = self.correlations[effect] * self.correlations[cause, effect]
        absent = self.moments.dependence[cause] < SCALES.unrelated
        absent[[cause, effect]] = False
        errors = passed_on * np.sqrt(self.moments.shared[cause])
        return math.asinh(errors[absent].max(initial=0.0) / 2)

    def _levels(self, edge: Edge) -> float:
        """The nats by which the effect is a simpler function of the cause than the reverse."""
        values = self.table.values[list(edge)]
        free = ~(np.isnan(values) | self.table.intervened[list(edge)]).any(axis=0)
        if not free.any():
            return 0.0
        first, second = (pooled(row, SCALES.most_levels) for row in values[:, free])
        counts = np.zeros((first.max() + 1, second.max() + 1))
        np.add.at(counts, (first, second), self.table.effective_weights[free])
        return simplicity(counts) - simplicity(counts.T) if min(counts.shape) > 1 else 0.0


def _log_gain(nats_a_row: float) -> float:
    return math.log(max(nats_a_row, 0.0) + SCALES.least_gain)


def _explained(moments: Moments, strengths: list[dict[int, float]]) -> list[float]:
    """The nats a row that each column gains from its strongest neighbours, in a rough fit."""
    rough = RoughScores(moments, lambda table, family, log_likelihood: log_likelihood)
    roots: list[Family] = [(node, ()) for node in range(len(strengths))]
    families = []
    for node, own in enumerate(strengths):
        strongest = sorted(own, key=own.__getitem__, reverse=True)[: SCALES.neighbours]
        families.append((node, tuple(sorted(strongest))))
    rough.fetch(roots)
    rough.fetch(families)
    return list(map(rough.gain_a_row, roots, families))


def _correlations(moments: Moments) -> Annotated[np.ndarray, "columns columns"]:
    """The root of the summed squares of two columns' canonical correlations, less what chance adds.

    Two categories can have several large ones, so the sum is shrunk for those with many levels.
    """
    squares = np.add.reduceat(np.add.reduceat(moments.correlations**2, moments.starts, 0), moments.starts, 1)
    squares = (squares - np.outer(moments.sizes, moments.sizes) / moments.shared).clip(0)
    ranks = np.where([column.is_categorical for column in moments.table.columns], moments.sizes, 1)
    return np.sqrt(squares / np.sqrt(np.minimum.outer(ranks, ranks))).clip(max=1)
