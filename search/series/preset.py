"""The default search, on a table that has context columns."""

from collections.abc import Sequence
from dataclasses import replace

from tscm.data.table import without_parent
from tscm.inference.scoring.moments import Moments
from tscm.inference.scoring.scores import DefaultScore, Scores
from tscm.search.presets import Default
from tscm.search.settings import SIZES
from tscm.search.structure.dag import edges_of, without_edges
from tscm.search.structure.misfit import bought_by_misfit

SHARED = 3.0  # standard errors by which a column must depend on the clock to be said to follow it


class SparseMoments(Moments):
    """Context columns have no parents and are related to one another, which is no sign of weak edges."""

    def weak_edge_density(self, parents: Sequence[tuple[int, ...]]) -> float:
        return 0.0


class DefaultInContext(Default):
    """The default search, and then two tests of edges that context columns make likelier to be false."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.moments = SparseMoments(self.sample)

    def search(self) -> None:
        super().search()
        if not self.tests_weak_edges:
            return
        scores = self.scores(self.moments, self.ladder(), DefaultScore())
        for cause, effect in sorted(edges_of(self.parents), key=self.strengths.__getitem__):
            self.try_clock_instead(scores, cause, effect)
        if self.sample.rows <= SIZES.explored_whole:  # a longer table has had this test
            # Each lag of a cause is related to the others, and so can make up for a slightly wrong mechanism.
            scores.fetch(enumerate(self.parents))
            for cause, effect in bought_by_misfit(scores, self.moments, self.constraints, self.parents):
                if self.table.names[cause] not in self.table.hidden:
                    self.remove(cause, effect)

    def try_clock_instead(self, scores: Scores, cause: int, effect: int) -> None:
        """Replace an edge by the trend or season that both of its ends follow, if it adds nothing to that."""
        names, context = self.table.names, self.table.context
        clock = [names.index(name) for name, own in context.items() if own.role == "clock"]
        if cause in clock or self.table.source_of(names[cause]) == names[effect]:
            return
        shared = [
            reading for reading in clock if self.moments.dependence[reading, [cause, effect]].min() > SHARED
        ]
        missing = {reading for reading in shared if self.constraints.allowed[reading, effect]}
        missing -= set(self.parents[effect])
        if not missing or self.constraints.required[cause, effect]:
            return
        fuller = effect, tuple(sorted({*self.parents[effect], *missing}))
        instead = without_parent(fuller, cause)
        scores.fetch([fuller, instead])
        if scores.gain([instead], [fuller]) <= 0:
            self.remove(cause, effect)
            self.parents[effect] = instead[1]
            for reading in missing:
                scores.fetch([fewer := without_parent(instead, reading)])
                self.strengths[reading, effect] = max(scores.gain_a_row(fewer, instead), 0.0)

    def remove(self, cause: int, effect: int) -> None:
        self.parents = without_edges(self.parents, {(cause, effect)})
        del self.strengths[cause, effect]
        allowed = self.constraints.allowed.copy()
        allowed[[cause, effect], [effect, cause]] = False  # so that no later stage adds it again
        self.constraints = replace(self.constraints, allowed=allowed)
