"""The features of an edge that the rule weighs. None reads a name, a label or a unit."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tscm.data.table import without_parent
from tscm.inference.scoring.moments import Moments
from tscm.inference.scoring.rough import RoughScores
from tscm.inference.scoring.scores import Scores
from tscm.search.arrows.dependence import Dependence
from tscm.search.arrows.levels import simpler_effect
from tscm.search.arrows.likelihoods import Lead, noise_dependence, non_normality, strengths
from tscm.search.arrows.settings import SCALES
from tscm.search.arrows.shapes import coarseness, shapes_of
from tscm.search.structure.dag import Edge, Parents


class ForArrow(NamedTuple):
    """The evidence for an arrow over its reverse. Each feature changes its sign when the arrow is turned."""

    # From the fitted mechanisms
    likelihood: float  # the lead over the reverse, in standard errors
    curved: float  # the lead, as far as the pair's dependence is no straight line
    odd_noise: float  # minus the lead, where a noise is not normal and so the lead may come from misfit
    triangle: float  # minus the lead, where a third column is linked to both
    standing: float  # over all their edges, the cause leads as a cause by more than the effect does
    mixed_standing: float  # the same, between a number and a category
    levels: float  # of two categories: the cause's levels act in groups, or each favours one class
    # From the other columns
    collider: float  # a third column is related to the effect, but not to the cause
    induced: float  # a third column is more closely related to the cause once the effect is given
    reach: float  # the cause is the more closely related to the table as a whole
    explained: float  # its neighbours explain the effect better than the cause's explain the cause
    elsewhere: float  # the same, without what each of the two explains of the other
    # From the two columns' own distributions
    tails: float  # of two numbers: the cause is the less skewed, and has the shorter tails
    heaping: float  # the effect is the more heaped, so that the likelihood would rather have it as a root
    coarse: float  # the same for any coarse number, but not between two that have no other edge
    ties: float  # the cause has the fewer values
    balance: float  # the cause splits the rows in halves, as chance or design does, or the effect unevenly


class ForHidden(NamedTuple):
    """The evidence for a hidden cause of both ends.

    A hidden cause links all its effects to one another by edges that are weak beside the real ones.
    """

    constant: float
    coarseness: float  # of the table
    mean_strength: float  # of the graph's edges
    weak_share: float  # of the graph's edges
    share: float  # of this edge in all that the effect gains from its parents
    correlation: float  # of the two columns, given no other
    weakest: float  # their least dependence, given some of the effect's other parents
    triangle: float  # a third column is linked to both
    common_parent: float  # and it is a parent of both
    through_noise: (
        float  # the effect goes with the cause's own noise, beyond what the edge's strength implies
    )
    odd_noise: float  # of the cause: a hidden parent leaves a noise that is not normal
    category: float  # the cause is a category, whose noise cannot be seen
    lopsided: float  # the ends mostly hold one value, so that even a real edge is weak
    likelihood: float  # the lead of the arrow over its reverse
    odd_likelihood: float  # the same, where a noise is not normal


class Features:
    """Measures the edges of one graph. It makes rough fits, but no full fit that a search has not made."""

    def __init__(
        self, scores: Scores, moments: Moments, parents: Parents, leads: Mapping[Edge, Lead]
    ) -> None:
        self.scores, self.parents = scores, parents
        self.shapes, self.dependence = shapes_of(scores.table), Dependence(moments)
        self.strengths = strengths(scores, parents)
        self.leads = {edge: Lead(0.0, 0.0) if self._is_tie(edge) else lead for edge, lead in leads.items()}
        self.neighbours: list[dict[int, float]] = [{} for _ in parents]  # each with its edge's strength
        for (cause, effect), strength in self.strengths.items():
            self.neighbours[cause][effect] = self.neighbours[effect][cause] = strength
        self.straightness = {edge: self.dependence.straightness(*edge) for edge in self.strengths}

        # Of the whole graph
        self.coarseness = coarseness(self.shapes)
        if len(self.strengths) > 1:  # curves show a direction even in coarse numbers
            straightness = np.mean(list(self.straightness.values()))
            kept = float(np.interp(straightness, SCALES.straight_shares, [0.5, 1]))
            few_values = np.mean([shape.has_few_values for shape in self.shapes])  # which trace no curve
            self.coarseness = max(kept * self.coarseness, min(self.coarseness, few_values / SCALES.mostly))
        gains = list(self.strengths.values())
        self.mean_strength = _log(float(np.minimum(gains, SCALES.strong_edge).mean()))
        self.weak_share = float(
            np.mean([_log(gain) < self.mean_strength - SCALES.weak_edge for gain in gains])
        )

        # Of each column
        scores.fetch((column, ()) for column, own in enumerate(parents) if own)
        self.standing = self._standing()
        self.explained = self._explained(moments)
        self.odd_noise = [
            math.asinh(non_normality(scores, family) / SCALES.non_normal) if shape.is_number else 0.0
            for family, shape in zip(enumerate(parents), self.shapes, strict=True)
        ]

    def for_arrow(self, edge: Edge) -> ForArrow:
        a, b = edge
        cause, effect, dependence = self.shapes[a], self.shapes[b], self.dependence
        numbers = cause.is_number + effect.is_number
        # An arcsinh is linear near zero and logarithmic beyond, so that no one feature can decide alone.
        errors = math.asinh(self.leads[edge].errors) if edge in self.leads else 0.0
        levels = 0.0 if numbers else simpler_effect(self.scores.table, edge)
        standing = self.standing[a] - self.standing[b]
        in_company = not self.is_alone(edge)  # else what the neighbours say only repeats the lead
        coarser = (effect.is_number and effect.is_coarse) - (cause.is_number and cause.is_coarse)
        return ForArrow(
            likelihood=errors,
            curved=errors * (1 - self.straightness[edge]),
            odd_noise=-errors * self._oddness(edge),
            triangle=-errors * self._in_triangle(edge),
            standing=standing,
            mixed_standing=standing * (numbers == 1 and in_company),
            levels=math.asinh(levels / SCALES.level_nats),
            collider=dependence.absent(a, b) - dependence.absent(b, a),
            induced=dependence.induced(a, b) - dependence.induced(b, a),
            reach=_log(dependence.reach(a)) - _log(dependence.reach(b)),
            explained=(_log(self.explained[b, None]) - _log(self.explained[a, None])) * in_company,
            elsewhere=_log(self.explained[b, a]) - _log(self.explained[a, b]),
            tails=(effect.tails - cause.tails) * (numbers == 2),
            heaping=effect.heaping - cause.heaping,
            coarse=coarser * (in_company or numbers == 1),
            ties=cause.ties - effect.ties,
            balance=cause.balance - effect.balance,
        )

    def for_hidden(self, edge: Edge) -> ForHidden:
        a, b = edge
        errors = math.asinh(abs(self.leads[edge].errors if edge in self.leads else SCALES.untried_evidence))
        _, others = without_parent((b, self.parents[b]), a)
        strength = _log(self.strengths[edge])
        of_noises = noise_dependence(self.scores, self.parents, edge)
        return ForHidden(
            constant=1.0,
            coarseness=self.coarseness,
            mean_strength=self.mean_strength,
            weak_share=self.weak_share,
            share=strength - _log(self.scores.gain_a_row((b, ()), (b, self.parents[b]))),
            correlation=float(self.dependence.correlations[a, b]),
            weakest=_log(self.dependence.weakest(a, b, others)),
            triangle=float(self._in_triangle(edge)),
            common_parent=float(not set(others).isdisjoint(self.parents[a])),
            through_noise=0.0 if of_noises is None else _log(of_noises) - strength,
            odd_noise=math.tanh(self.odd_noise[a]),
            category=float(not self.shapes[a].is_number),
            lopsided=self.shapes[a].commonest + self.shapes[b].commonest,
            likelihood=errors,
            odd_likelihood=errors * self._oddness(edge),
        )

    def is_alone(self, edge: Edge) -> bool:
        """Whether no other edge touches it."""
        return all(len(self.neighbours[end]) == 1 for end in edge)

    def _is_tie(self, edge: Edge) -> bool:
        """A free table fits two categories either way if their other parents agree, so a lead is chance."""
        a, b = edge
        both_categories = not (self.shapes[a].is_number or self.shapes[b].is_number)
        return both_categories and set(self.parents[b]) == {a, *self.parents[a]}

    def _oddness(self, edge: Edge) -> float:
        """From 0 if both ends have normal noise, towards 1 if either is far from it."""
        return math.tanh(max(self.odd_noise[end] for end in edge) / 2)

    def _in_triangle(self, edge: Edge) -> bool:
        return not self.neighbours[edge[0]].keys().isdisjoint(self.neighbours[edge[1]])

    def _standing(self) -> list[float]:
        """Each column's mean lead as a cause, as a share of its edges' gains, shrunk as by one more tie."""
        standing = [0.0] * len(self.parents)
        for (cause, effect), lead in self.leads.items():
            gain = self.scores.table.rows * (self.strengths[cause, effect] + SCALES.least_gain)
            share = math.tanh(lead.nats / gain / SCALES.large_share)
            standing[cause] += share / (len(self.neighbours[cause]) + 1)
            standing[effect] -= share / (len(self.neighbours[effect]) + 1)
        return standing

    def _explained(self, moments: Moments) -> dict[tuple[int, int | None], float]:
        """The nats a row that a rough fit gives a column from its strongest neighbours, less one or none."""
        families = {}
        for column, own in enumerate(self.neighbours):
            strongest = sorted(own, key=own.__getitem__, reverse=True)[: SCALES.neighbours]
            for without in (None, *own):
                families[column, without] = column, tuple(sorted(set(strongest) - {without}))
        rough = RoughScores(moments, lambda table, family, log_likelihood: log_likelihood)
        rough.fetch((column, ()) for column, _ in families)
        rough.fetch(families.values())
        return {key: rough.gain_a_row((key[0], ()), family) for key, family in families.items()}


def _log(gain: float) -> float:
    """Of nats a row or a squared correlation, which are alike where they are small."""
    return math.log(max(gain, 0.0) + SCALES.least_gain)
