"""What every search holds, and the rough graph that each can start from."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from tscm._util.errors import InputError
from tscm.data.table import Family, Table
from tscm.inference.missing.patterns import selections
from tscm.inference.protocols import Learner, Score
from tscm.inference.scoring.moments import Moments
from tscm.inference.scoring.rough import RoughScores
from tscm.inference.scoring.scores import DefaultScore, ScoreCache, Scores
from tscm.search.arrows import support
from tscm.search.knowledge import Constraints
from tscm.search.settings import PRUNING, SIZES
from tscm.search.structure.dag import Edge, Parents, order_of, parents_in
from tscm.search.structure.refinement import rough_search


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
    fitted: dict[int, Scores] = field(init=False, default_factory=dict)  # by their number of rows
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
        rough = RoughScores(moments, partial(_less_misfit, self.score or DefaultScore()))
        search = rough_search(rough, self.constraints)
        rough.before_batch = self.check_in
        order = order_of(self.parents)
        try:
            self.parents = search.descend(search.state(order), order).parents
        except OutOfTime:
            self.parents = (search.reached or search.known_state(order)).parents
            raise

    def scores(self, moments: Moments, learner: Callable[[Table], Learner], score: Score) -> Scores:
        """Scores on the rows of `moments`, which share their fits with any earlier ones on those rows."""
        rows = moments.table.rows
        if rows not in self.fitted:
            self.fitted[rows] = Scores(moments.table, learner, score, selections(moments))
        scores = self.fitted[rows].priced_by(score)
        scores.before_batch = self.check_in
        return scores


def _less_misfit(score: Score, table: Table, family: Family, log_likelihood: float) -> float:
    """A score that also charges each parent for what it may owe to the misfit of a rough fit."""
    return score(table, family, log_likelihood - PRUNING.rough_misfit * table.rows * len(family[1]))


class Fast(Search):
    """The rough graph alone. It tests no direction."""

    def search(self) -> None:
        if self.learner or self.rungs:
            raise InputError('The preset "fast" fits no mechanisms, so it takes no learner and no rungs.')
        self.sketch(self.moments)
        self.strengths = support.strengths(RoughScores(self.moments, DefaultScore()), self.parents)
