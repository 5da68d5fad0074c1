"""The searches that `discover` can run."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from tscm._util.errors import InputError
from tscm.data.canonical import FIT_ROWS
from tscm.data.table import Family, Table
from tscm.inference.protocols import Learner, Score
from tscm.inference.scoring.moments import Moments
from tscm.inference.scoring.rough import RoughScores
from tscm.inference.scoring.scores import Scores, Totals, default_score
from tscm.search.arrows import support
from tscm.search.knowledge import Constraints
from tscm.search.structure.dag import Edge, Parents, parents_in
from tscm.search.structure.refinement import Refinement, rough_search
from tscm.search.structure.tracer import tracer

ROUGH_MISFIT = 0.015  # nats a row for each parent: rough fits leave much that another column can explain


class OutOfTime(Exception):
    pass


def _wary(score: Score, table: Table, family: Family, log_likelihood: float) -> float:
    return score(table, family, log_likelihood - ROUGH_MISFIT * table.rows * len(family[1]))


@dataclass
class Search(ABC):
    """What the presets share. A rough graph comes first, so that there is always one to return."""

    table: Table
    constraints: Constraints
    seed: int
    learner: Callable[[Table], Learner] | None = None
    score: Score | None = None
    deadline: float = math.inf
    progress: Callable[[str], None] | None = None
    max_rows: ClassVar[int] = 8192

    def __post_init__(self) -> None:
        self.moments = Moments(self.table)
        self.rough = RoughScores(self.moments, partial(_wary, self.score or default_score))
        self.parents: Parents = parents_in(self.constraints.required)
        self.strengths: dict[Edge, float] = {}
        self.evidence: dict[Edge, float] = {}
        self.stopped_early, self.phase = False, "Finding a rough graph"

    def check_in(self, scores: Totals) -> None:
        if time.monotonic() > self.deadline:
            raise OutOfTime
        if self.progress:
            self.progress(f"{self.phase}: {len(scores.totals):,} parent sets scored")

    def run(self) -> None:
        self.rough.before_batch = self.check_in
        try:
            self.search()
        except OutOfTime:
            self.stopped_early, self.rough.before_batch = True, None
            self.strengths = support.strengths(self.rough, self.parents)

    @abstractmethod
    def search(self) -> None: ...

    def sketch(self) -> None:
        for parents in rough_search(self.rough, self.constraints):
            self.parents = parents

    def scores(self, learner: Callable[[Table], Learner], score: Score) -> Scores:
        self.learner = self.learner or learner
        scores = Scores(self.table, self.learner(self.table), self.score or score)
        scores.before_batch = self.check_in
        return scores


class Fast(Search):
    """The rough graph alone. It tests no direction."""

    def search(self) -> None:
        if self.learner:
            raise InputError('The preset "fast" fits no mechanisms, so it takes no learner.')
        self.sketch()
        self.strengths = support.strengths(self.rough, self.parents)


class Default(Search):
    """TRACER with the ladder of mechanisms, then a search over orders."""

    def search(self) -> None:
        from tscm.inference.ladder.learner import Ladder

        self.sketch()
        scores = self.scores(Ladder, default_score)
        refinement = Refinement(scores, self.constraints, self.moments, self.parents)
        try:
            for phase, parents in refinement:
                self.phase, self.parents = phase, parents
        except OutOfTime:
            self.parents = refinement.best_so_far()
            raise
        self.strengths = support.strengths(scores, self.parents)
        second_opinion = RoughScores(self.moments, scores.score)
        self.evidence = support.evidence(scores, second_opinion, self.parents, refinement.rivals)


class Paper(Search):
    """TRACER's three phases with the paper's parts. It tests no direction."""

    max_rows = FIT_ROWS

    def search(self) -> None:
        from tscm.inference.paper import PaperLearner, paper_score, tree_selector

        if self.deadline < math.inf:
            self.sketch()
        self.phase = "Running TRACER's phases"
        scores = self.scores(partial(PaperLearner, seed=self.seed), paper_score)
        self.parents = tracer(scores, self.constraints, tree_selector)
        self.strengths = support.strengths(scores, self.parents)


PRESETS: dict[str, type[Search]] = {"default": Default, "fast": Fast, "paper": Paper}
