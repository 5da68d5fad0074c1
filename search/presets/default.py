"""The default search, stage by stage."""

from collections.abc import Callable, Mapping

from tscm.data.table import Table
from tscm.inference.missing.skips import Skip, skips_in
from tscm.inference.protocols import Learner
from tscm.inference.scoring.moments import Moments
from tscm.inference.scoring.rough import RoughScores
from tscm.inference.scoring.scores import DefaultScore, Scores
from tscm.search.arrows import support
from tscm.search.arrows.covering import covering_edges
from tscm.search.arrows.settings import COVERING
from tscm.search.arrows.turning import turnable
from tscm.search.presets.base import OutOfTime, Search
from tscm.search.settings import CONFIRMING, CONFIRMING_DENSE, EXPLORING, EXPLORING_DENSE, PRUNING, SIZES
from tscm.search.structure import filters
from tscm.search.structure.dag import Edge, parents_in, parents_of, with_edge, without_edges
from tscm.search.structure.exact import exact_search
from tscm.search.structure.misfit import bought_by_misfit
from tscm.search.structure.orders import State
from tscm.search.structure.refinement import Refinement
from tscm.search.structure.weak_edges import weak_edges


class Default(Search):
    """TRACER with the ladder, then a search over orders. Each stage takes more rows and makes fewer fits."""

    def run(self) -> None:
        super().run()
        if self.score:  # a turned arrow scores worse, and would overrule a user's score
            return
        turned = self.turn(self.verdicts)
        try:
            for _ in range(COVERING.passes):
                if turned and not self.stopped_early:
                    turned = self.turn(self.cover(turned))
        except OutOfTime:
            self.stopped_early = True

    def turn(self, verdicts: Mapping[Edge, support.Verdict]) -> set[Edge]:
        """Turn the arrows whose reverse has one of these verdicts, as far as the graph allows."""
        turned = turnable(self.strengths, verdicts, self.sample, self.constraints.most_parents)
        self.strengths = {edge[::-1] if edge in turned else edge: own for edge, own in self.strengths.items()}
        self.parents = parents_of(self.strengths, len(self.parents))
        return turned

    def cover(self, turned: set[Edge]) -> dict[Edge, support.Verdict]:
        """Add the edges that turned arrows call for, and give their verdicts."""
        self.phase, score = "Making up for turned arrows", DefaultScore()
        scores, rough = self.scores(self.moments, self.ladder(), score), RoughScores(self.moments, score)
        added = covering_edges(scores, rough, self.constraints, self.parents, turned)
        if not added:
            return {}
        parents = parents_of([*self.strengths, *added], len(self.parents))
        verdicts = support.verdicts(scores, rough, self.constraints, parents, rivals={}, edges=added)
        # A new edge is needed only if the turned arrows beside it are right.
        chances = {edge: self.verdicts[edge[::-1]].confidence for edge in turned}
        new = {}
        for edge, verdict in verdicts.items():
            beside = [chance for other, chance in chances.items() if set(other) & set(edge)]
            new[edge] = support.discounted(verdict, min(beside or chances.values()))
        self.strengths |= added
        self.verdicts |= new
        return new

    def search(self) -> None:
        skips = skips_in(self.sample)
        scores = self.search_with_skips(skips) if skips else self.search_sample()
        if self.tests_weak_edges and self.table.rows > self.sample.rows:
            self.phase, self.rows_used = "Seeking weak edges in all the rows", self.table.rows
            rough = RoughScores(self.moments, scores.score)
            self.strengths |= weak_edges(self.table, scores, rough, self.constraints, self.parents)

    @property
    def tests_weak_edges(self) -> bool:
        """Not with a user's learner or score, which those tests would overrule."""
        return not (self.learner or self.score)

    def search_with_skips(self, skips: list[Skip]) -> Scores:
        """The rows that hold a skipped column cannot show what its filter does.

        So the filter's edges are found without that column, and kept.
        """
        given = self.constraints
        try:
            self.constraints = filters.without_skipped(given, skips)
            self.search_sample()
            first_strengths, first_verdicts = self.strengths, self.verdicts
            self.constraints, kept = filters.keeping_filters(given, self.parents, skips)
            scores = self.search_sample()
        finally:
            self.constraints = given
        for edge in kept:
            strength = max(self.strengths.pop(edge), first_strengths[edge])
            if filters.is_explained(scores, self.parents, skips, edge):
                self.parents = without_edges(self.parents, [edge])
            elif filters.is_backwards(self.sample, given, self.parents, skips, edge):
                self.parents = with_edge(without_edges(self.parents, [edge]), edge[::-1])
                self.strengths[edge[::-1]] = strength
            else:
                self.strengths[edge] = strength
                if edge in first_verdicts:
                    self.verdicts[edge] = first_verdicts[edge]
        return scores

    def search_sample(self) -> Scores:
        """Find the graph of the sample, and judge its arrows. Gives the scores that it was found by."""
        self.parents, self.verdicts = parents_in(self.constraints.required), {}
        self.sketch(self.moments)
        density = 0.0 if self.score else self.moments.weak_edge_density(self.parents)
        score = self.score or DefaultScore(density)
        scores, rough = self.scores(self.moments, self.ladder(), score), RoughScores(self.moments, score)
        dense = density >= SIZES.dense_share
        if len(self.parents) <= SIZES.exact_columns:
            self.phase = "Trying every order"
            state, rivals = exact_search(scores, self.constraints)
        elif self.sample.rows <= SIZES.explored_whole and not dense:
            state, rivals = self.explore(Refinement(scores, rough, self.constraints, self.parents, PRUNING))
        else:
            state, rivals = self.in_two_stages(scores, rough, dense)

        self.parents, bought = state.parents, set()
        if self.tests_weak_edges and self.sample.rows > SIZES.explored_whole:
            bought = bought_by_misfit(scores, self.moments, self.constraints, state.parents)
        self.parents = without_edges(state.parents, bought)
        others = {edge: without_edges(r.parents, bought) for edge, r in rivals.items() if edge not in bought}
        self.strengths = support.strengths(scores, self.parents)
        self.verdicts = support.verdicts(scores, rough, self.constraints, self.parents, others)
        return scores

    def ladder(self) -> Callable[[Table], Learner]:
        from tscm.inference.ladder.learner import learner_for  # the fast preset does without JAX

        return learner_for(self.learner, self.rungs, screened=True)

    def in_two_stages(
        self, scores: Scores, rough: RoughScores, dense: bool
    ) -> tuple[State, dict[Edge, State]]:
        """Find the strong edges on few rows and at the full price. Then add the weak ones, on all of them."""
        strict = self.score or DefaultScore()
        is_long = self.sample.rows > SIZES.explored_whole
        moments = Moments(self.sample.head(SIZES.exploring_rows)) if is_long else self.moments
        first_scores = self.scores(moments, self.ladder(), strict)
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
