"""Discovery as a scikit-learn estimator."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import networkx as nx
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils.validation import check_is_fitted

from tscm._util.errors import InputError
from tscm.data.cells import Cells, as_frame
from tscm.data.experiments import Interventions
from tscm.data.preparing import Types
from tscm.data.table import Table
from tscm.inference.protocols import Learner, Score
from tscm.search.discovery import discover
from tscm.search.knowledge import Knowledge

if TYPE_CHECKING:
    from tscm.model.tscm import TSCM


class TRACER(DensityMixin, BaseEstimator):
    """`tscm.discover` as an estimator. It takes the same settings, with `family_score` for `score`.

    Attributes:
        causal_graph_: A DAG over the columns.
        adjacency_matrix_: 1 where the row causes the column, else 0.
        model_: The fitted `TSCM`, built on first use.
        discovery_: The whole result, with each edge's strength and support.
        n_features_in_: The number of columns.
        feature_names_in_: Their names, if all are strings.
    """

    def __init__(
        self,
        types: Types | None = None,
        knowledge: Knowledge | None = None,
        preset: str = "default",
        seed: int = 0,
        *,
        time_budget: float | None = None,
        learner: Callable[[Table], Learner] | None = None,
        family_score: Score | None = None,
    ) -> None:
        self.types = types
        self.knowledge = knowledge
        self.preset = preset
        self.seed = seed
        self.time_budget = time_budget
        self.learner = learner
        self.family_score = family_score

    def fit(self, X: Any, y: Any = None, *, interventions: Interventions = None) -> Self:
        """Search a table. `y` is ignored."""
        settings = self.get_params(deep=False)
        score = settings.pop("family_score")
        self.discovery_ = discover(X, **settings, score=score, interventions=interventions)
        self.causal_graph_ = self.discovery_.graph
        names = pd.Index(list(self.causal_graph_), tupleize_cols=False)
        matrix = nx.to_numpy_array(self.causal_graph_, dtype=int, weight=None)
        self.adjacency_matrix_ = pd.DataFrame(matrix, names, names)
        self.n_features_in_ = len(names)
        self.__dict__.pop("feature_names_in_", None)
        if all(isinstance(name, str) for name in names):
            self.feature_names_in_ = names.to_numpy(object)
        return self

    @property
    def model_(self) -> TSCM:
        check_is_fitted(self)
        return self.discovery_.model

    def score_samples(self, X: Any) -> np.ndarray:
        """Each row's log-likelihood. A level that the fit never saw, as in a fold, counts as missing."""
        model, frame = self.model_, as_frame(X).copy(deep=False)
        if isinstance(X, np.ndarray | list):  # a bare array also holds the columns that were set aside
            if frame.shape[1] != self.n_features_in_:
                raise InputError(f"X has {frame.shape[1]} features, and the fit had {self.n_features_in_}.")
            frame.columns = self.adjacency_matrix_.columns
        for column in model.columns:
            if column.is_categorical and column.name in frame:
                labels, known = Cells(frame[column.name]).labels, {*column.levels, *map(str, column.levels)}
                new = [code for code, x in enumerate(labels.levels) if known.isdisjoint([x, str(x)])]
                frame[column.name] = frame[column.name].mask(np.isin(labels.codes, new))
        return np.asarray(model.log_prob(frame, seed=self.seed))

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-likelihood of the rows. Higher is better."""
        return float(self.score_samples(X).mean())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        return tags
