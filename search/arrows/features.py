"""The features of an edge that the rule weighs. None reads a name, a label or a unit."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, NamedTuple

import numpy as np

from tscm.data.counting import pooled
from tscm.data.table import Family, Table
from tscm.inference.ladder.variables import Number, variables_of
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
    share: float  # the lead as a share of all that the edge gains
    standing: float  # over all their edges, the cause leads as a cause by more than the effect does
    ranks: float  # the lead of a rough fit to the two columns' ranks, which no monotone change can move
    levels: float  # of two categories: the cause's levels act in groups, or each favours one class
    collider: float  # a third column is related to the effect, but not to the cause
    explained: float  # its neighbours explain the effect better than the cause's explain the cause
    tails: float  # the cause has the shorter tails
    heaping: float  # the effect is the more heaped, so that the likelihood would rather have it as a root
    ties: float  # the cause has the fewer values


class ForHidden(NamedTuple):
    """The evidence for a hidden cause of both ends.

    A hidden cause links all its effects to one another by edges that are weak beside the real ones.
    """

    constant: float
    coarseness: float  # of the table
    strength: float  # of this edge
    mean_strength: float  # of the graph's edges
    weak_share: float  # of the graph's edges
    correlation: float  # of the two columns, given no other
    triangle: float  # a third column is linked to both
    odd_noise: float  # of the cause: a hidden parent leaves a noise that is not normal
    likelihood: float  # the lead of the arrow over its reverse
    odd_likelihood: float  # the same, where a noise is not normal


class Features:
    """Measures the edges of one graph. It makes rough fits, but no full fit that a search has not made."""

    def __init__(
        self, scores: Scores, moments: Moments, parents: Parents, leads: Mapping[Edge, Lead]
    ) -> None:
        self.table, self.moments = scores.table, moments
        self.shapes = shapes_of(self.table)
        # A free table fits two categories either way if their other parents agree, so a lead is only chance.
        self.leads = dict(leads)
        for a, b in leads:
            both_categories = not (self.shapes[a].is_number or self.shapes[b].is_number)
            if both_categories and set(parents[b]) == {a, *parents[a]}:
                self.leads[a, b] = Lead(0.0, 0.0)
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

        self.shares = {}
        self.standing = [0.0] * len(parents)  # a column's mean share as a cause, shrunk as by one more tie
        for (cause, effect), lead in self.leads.items():
            whole = self.table.rows * (gains[cause, effect] + SCALES.least_gain)
            self.shares[cause, effect] = share = math.tanh(lead.nats / whole / SCALES.large_share)
            self.standing[cause] += share / (len(self.strengths[cause]) + 1)
            self.standing[effect] -= share / (len(self.strengths[effect]) + 1)

        blankets = [(node, _strongest(own)) for node, own in enumerate(self.strengths)]
        self.explained = list(_rough_gains(moments, blankets).values())
        pairs = [(child, (parent,)) for child, own in enumerate(self.strengths) for parent in own]
        self.rank_gains = _rough_gains(Moments(_ranked(self.table)), pairs)

    def for_arrow(self, edge: Edge) -> ForArrow:
        a, b = edge
        cause, effect = self.shapes[a], self.shapes[b]
        both_categories = not (cause.is_number or effect.is_number)
        rank_lead = self.rank_gains[b, (a,)] - self.rank_gains[a, (b,)]
        # An arcsinh is linear near zero and logarithmic beyond, so that no one feature can decide alone.
        errors = math.asinh(self.leads[edge].errors) if edge in self.leads else 0.0
        return ForArrow(
            likelihood=errors,
            odd_noise=-errors * self._oddness(edge),
            triangle=-errors * self._in_triangle(edge),
            share=self.shares.get(edge, 0.0),
            standing=self.standing[a] - self.standing[b],
            ranks=math.asinh(rank_lead * math.sqrt(self.table.rows) / SCALES.rank_chance),
            levels=math.asinh(self._levels(edge) / SCALES.level_nats) if both_categories else 0.0,
            collider=self._collider(a, b) - self._collider(b, a),
            explained=_log_gain(self.explained[b]) - _log_gain(self.explained[a]),
            tails=effect.tails - cause.tails,
            heaping=effect.heaping - cause.heaping,
            ties=cause.ties - effect.ties,
        )

    def for_hidden(self, edge: Edge) -> ForHidden:
        a, b = edge
        errors = self.leads[edge].errors if edge in self.leads else SCALES.untried_evidence
        return ForHidden(
            constant=1.0,
            coarseness=self.coarseness,
            strength=_log_gain(self.strengths[a][b]),
            mean_strength=self.mean_strength,
            weak_share=self.weak_share,
            correlation=float(self.correlations[a, b]),
            triangle=float(self._in_triangle(edge)),
            odd_noise=self.odd_noise[a],
            likelihood=math.asinh(abs(errors)),
            odd_likelihood=math.asinh(abs(errors)) * self._oddness(edge),
        )

    def _oddness(self, edge: Edge) -> float:
        """From 0 if both ends have normal noise, towards 1 if either is far from it."""
        return math.tanh(max(self.odd_noise[end] for end in edge) / 2)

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


def _strongest(strengths: Mapping[int, float]) -> tuple[int, ...]:
    return tuple(sorted(sorted(strengths, key=strengths.__getitem__, reverse=True)[: SCALES.neighbours]))


def _rough_gains(moments: Moments, families: Sequence[Family]) -> dict[Family, float]:
    """The nats a row that each child gains from its parents, in a rough fit."""
    rough = RoughScores(moments, lambda table, family, log_likelihood: log_likelihood)
    rough.fetch((child, ()) for child, _ in families)
    rough.fetch(families)
    return {family: rough.gain_a_row((family[0], ()), family) for family in families}


def _ranked(table: Table) -> Table:
    """The table with each number replaced by the share of its column that lies below it."""
    values = table.values.copy()
    for cells, variable in zip(values, variables_of(table), strict=True):
        if isinstance(variable, Number):
            shares = variable.share_below[variable.rank[: table.rows]]
            cells[:] = np.where(np.isnan(cells), np.nan, shares)
    return replace(table, values=values)


def _correlations(moments: Moments) -> Annotated[np.ndarray, "columns columns"]:
    """The root of the summed squares of two columns' canonical correlations, less what chance adds.

    Two categories can have several large ones, so the sum is shrunk for those with many levels.
    """
    squares = np.add.reduceat(np.add.reduceat(moments.correlations**2, moments.starts, 0), moments.starts, 1)
    squares = (squares - np.outer(moments.sizes, moments.sizes) / moments.shared).clip(0)
    ranks = np.where([column.is_categorical for column in moments.table.columns], moments.sizes, 1)
    return np.sqrt(squares / np.sqrt(np.minimum.outer(ranks, ranks))).clip(max=1)
