"""The TRACER paper's parts (Qin, Wang and Zhou): its learner, its score and its selector."""

from tscm.inference.paper.learner import PaperLearner, paper_score
from tscm.inference.paper.selection import tree_selector

__all__ = ["PaperLearner", "paper_score", "tree_selector"]
