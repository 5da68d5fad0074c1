"""The searches that `discover` can run."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from tscm._util.errors import InputError
from tscm.data.canonical import FIT_ROWS
from tscm.data.table import Family, Table
from tscm.inference.missing.patterns import selections
from tscm.inference.missing.skips import skips_in
from tscm.inference.protocols import Learner, Score
from tscm.inference.scoring.moments import Moments
from tscm.inference.scoring.rough import RoughScores
from tscm.inference.scoring.scores import DefaultScore, ScoreCache, Scores
from tscm.search.arrows import support
from tscm.search.knowledge import Constraints
from tscm.search.settings import CONFIRMING, CONFIRMING_DENSE, EXPLORING, EXPLORING_DENSE, PRUNING, SIZES
from tscm.search.structure import filters
from tscm.search.structure.dag import Edge, Parents, order_of, parents_in, with_edge, without_edges
from tscm.search.structure.exact import exact_search
from tscm.search.structure.misfit import bought_by_misfit
from tscm.search.structure.orders import State
from tscm.search.structure.refinement import Refinement, rough_search
from tscm.search.structure.tracer import tracer
from tscm.search.structure.weak_edges import weak_edges


class OutOfTime(Exception):
    pass


@dataclass
class Search(ABC):
    """What the presets share. `parents` holds the best graph so far, so that a search can be stopped."""

    table: Table  # in its canonical order, so that any first rows are a random sample
    constraints: Constraints
    seed: int
    learner: Callable[[Table], Learner] | None = None
    rungs: Sequence[Any] = ()
    score: Score | None = None
    deadline: float = math.inf
    progress: Callable[[str], None] | None = None

    sample: Table = field(init=False)  # the rows that mechanisms are fitted to
    moments: Moments = field(init=False)  # of the sample
    parents: Parents = field(init=False)
    rows_used: int = field(init=False)
    strengths: dict[Edge, float] = field(init=False, default_factory=dict)
    verdicts: dict[Edge, support.Verdict] = field(init=False, default_factory=dict)
    phase: str = field(init=False, default="Finding a rough graph")
    stopped_early: bool = field(init=False, default=False)

    def __post_init__(self) -> None:
        self.sample = self.table.head(SIZES.confirming_rows)
        self.moments = Moments(self.sample)
        self.parents = parents_in(self.constraints.required)
        self.rows_used = self.sample.rows

    def run(self) -> None:
        try:
            self.search()
        except OutOfTime:
            self.stopped_early = True
            self.strengths = support.strengths(RoughScores(self.moments, DefaultScore()), self.parents)

    @abstractmethod
    def search(self) -> None: ...

    def check_in(self, scores: ScoreCache) -> None:
        if time.monotonic() > self.deadline:
            raise OutOfTime
        if self.progress:
            self.progress(f"{self.phase}: {len(scores.totals):,} parent sets scored")

    def sketch(self, moments: Moments) -> None:
        """Find the rough graph."""
        rough = RoughScores(moments, partial(_wary, self.score or DefaultScore()))
        search = rough_search(rough, self.constraints)
        rough.before_batch = self.check_in
        order = order_of(self.parents)
        try:
            self.parents = search.descend(search.state(order), order).parents
        except OutOfTime:
            self.parents = (search.reached or search.known_state(order)).parents
            raise

    def scores(self, moments: Moments, learner: Callable[[Table], Learner], score: Score) -> Scores:
        scores = Scores(moments.table, learner, score, selections(moments))
        scores.before_batch = self.check_in
        return scores


def _wary(score: Score, table: Table, family: Family, log_likelihood: float) -> float:
    return score(table, family, log_likelihood - PRUNING.rough_misfit * table.rows * len(family[1]))


class Fast(Search):
    """The rough graph alone. It tests no direction."""

    def search(self) -> None:
        if self.learner or self.rungs:
            raise InputError('The preset "fast" fits no mechanisms, so it takes no learner and no rungs.')
        self.sketch(self.moments)
        self.strengths = support.strengths(RoughScores(self.moments, DefaultScore()), self.parents)


class Default(Search):
    """TRACER with the ladder, then a search over orders. Each stage takes more rows and makes fewer fits."""

    def search(self) -> None:
        skips = skips_in(self.sample)
        if not skips:
            self.search_all()
            return
        # The rows that hold a skipped column cannot show what its filter does. So the filter's edges are
        # found without that column, and kept.
        given = self.constraints
        first = replace(self, constraints=filters.without_skipped(given, skips))
        try:
            first.search_all()
        finally:
            self.parents = first.parents
        self.constraints, kept = filters.keeping_filters(given, self.parents, skips)
        try:
            scores = self.search_all()
        finally:
            self.constraints = given
        for edge in kept:
            strength = max(self.strengths.pop(edge), first.strengths[edge])
            if filters.is_explained(scores, self.parents, skips, edge):
                self.parents = without_edges(self.parents, [edge])
            elif filters.is_backwards(self.sample, given, self.parents, skips, edge):
                self.parents = with_edge(without_edges(self.parents, [edge]), edge[::-1])
                self.strengths[edge[::-1]] = strength
            else:
                self.strengths[edge] = strength
                self.verdicts |= {edge: first.verdicts[edge]} if edge in first.verdicts else {}

    def search_all(self) -> Scores:
        self.parents = parents_in(self.constraints.required)
        self.sketch(self.moments)
        density = 0.0 if self.score else self.moments.weak_edge_density(self.parents)
        score = self.score or DefaultScore(density)
        scores, rough = self.scores(self.moments, self.ladder(), score), RoughScores(self.moments, score)
        if len(self.parents) <= SIZES.exact_columns:
            self.phase = "Trying every order"
            state, rivals = exact_search(scores, self.constraints)
        elif self.sample.rows <= SIZES.explored_whole and density < SIZES.dense_share:
            state, rivals = self.explore(Refinement(scores, rough, self.constraints, self.parents, PRUNING))
        else:
            state, rivals = self.in_two_stages(scores, rough, dense=density >= SIZES.dense_share)

        self.parents, bought = state.parents, set()
        own_parts = not (self.learner or self.score)  # the tests of weak edges would overrule a user's score
        if own_parts and self.sample.rows > SIZES.explored_whole:
            bought = bought_by_misfit(scores, self.moments, self.constraints, state.parents)
        self.parents = without_edges(state.parents, bought)
        others = {edge: without_edges(r.parents, bought) for edge, r in rivals.items() if edge not in bought}
        self.strengths = support.strengths(scores, self.parents)
        self.verdicts = support.verdicts(scores, rough, self.constraints, self.parents, others)
        if own_parts and self.table.rows > self.sample.rows:
            self.phase, self.rows_used = "Seeking weak edges in all the rows", self.table.rows
            self.strengths |= weak_edges(self.table, scores, rough, self.constraints, self.parents)
        return scores

    def ladder(self) -> Callable[[Table], Learner]:
        from tscm.inference.ladder.learner import learner_for  # the fast preset does without JAX

        return learner_for(self.learner, self.rungs, screened=True)

    def in_two_stages(
        self, scores: Scores, rough: RoughScores, dense: bool
    ) -> tuple[State, dict[Edge, State]]:
        """Find the strong edges on few rows and at the full price. Then add the weak ones, on all of them."""
        strict = self.score or DefaultScore()
        if self.sample.rows > SIZES.explored_whole:
            moments = Moments(self.sample.head(SIZES.exploring_rows))
            first_scores = self.scores(moments, self.ladder(), strict)
        else:
            moments, first_scores = self.moments, scores.priced_by(strict)
        pruning = EXPLORING_DENSE if dense else EXPLORING
        first = Refinement(
            first_scores, RoughScores(moments, strict), self.constraints, self.parents, pruning
        )
        state, rivals = self.explore(first)

        self.phase, self.parents = "Confirming the graph", state.parents
        second = Refinement(
            scores, rough, self.constraints, self.parents, CONFIRMING_DENSE if dense else CONFIRMING
        )
        return second.reverse_each(second.adopt(state), first.close_rivals(state, rivals))

    def explore(self, refinement: Refinement) -> tuple[State, dict[Edge, State]]:
        """The whole search from the rough graph: the best graph, and each arrow's rival."""
        try:
            self.phase = "Running TRACER's phases"
            parents = refinement.run_tracer()
            self.phase = "Searching over orders"
            state = refinement.search_orders(parents)
            self.phase = "Trying each arrow in reverse"
            return refinement.reverse_each(state, {})
        except OutOfTime:
            self.parents = refinement.best_so_far()
            raise


class Paper(Search):
    """TRACER's three phases with the paper's parts. It tests no direction."""

    def search(self) -> None:
        from tscm.inference.paper import PaperLearner, paper_score, tree_selector

        if self.rungs:
            raise InputError('The preset "paper" has its own learner, so it takes no rungs.')
        if self.deadline < math.inf:
            self.sketch(self.moments)
        self.phase = "Running TRACER's phases"
        self.learner = self.learner or partial(PaperLearner, seed=self.seed)
        rows = self.table.head(FIT_ROWS)
        scores = self.scores(Moments(rows), self.learner, self.score or paper_score)
        self.parents = tracer(scores, self.constraints, tree_selector)
        self.strengths = support.strengths(scores, self.parents)
        self.rows_used = rows.rows


PRESETS: dict[str, type[Search]] = {"default": Default, "fast": Fast, "paper": Paper}
