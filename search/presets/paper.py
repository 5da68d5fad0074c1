"""TRACER as published."""

import math
from functools import partial

from tscm._util.errors import InputError
from tscm.data.canonical import FIT_ROWS
from tscm.inference.scoring.moments import Moments
from tscm.search.arrows import support
from tscm.search.presets.base import Search
from tscm.search.structure.tracer import tracer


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
