"""Discovery as a scikit-learn estimator."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import networkx as nx
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils.validation import check_is_fitted

from tscm._util.errors import InputError
from tscm.data.cells import Cells, as_frame, level_codes
from tscm.data.columns import Name
from tscm.data.experiments import Interventions, for_fold, split_targets
from tscm.data.preparing import Types
from tscm.data.table import Table
from tscm.inference.protocols import Learner, Score
from tscm.search.discovery import discover
from tscm.search.knowledge import Knowledge
from tscm.search.series.result import SeriesDiscovery

if TYPE_CHECKING:
    from tscm.inference.ladder.family import Rung
    from tscm.model.tscm import TSCM


class TRACER(DensityMixin, BaseEstimator):
    """`tscm.discover` as an estimator. It takes the same settings, with `family_score` for `score`.

    Args:
        unit: The name of a column, as are `time` and `weights`, so that each fold brings its own cells.
        interventions: As in `discover`. Under cross-validation, each fold of a DataFrame takes its own rows
            of the masks, found by its index. A column that lists the targets works for any table.

    Attributes:
        causal_graph_: A DAG over the columns.
        adjacency_matrix_: 1 where the row causes the column, else 0.
        model_: The fitted `TSCM`, built on first use.
        discovery_: The whole result, with each edge's strength and support.
        n_features_in_: The number of columns.
        feature_names_in_: Their names, if all are strings.

    Examples:
        >>> table = tscm.random_model(3, seed=0).sample(200)
        >>> tscm.TRACER(preset="fast").fit(table).adjacency_matrix_.shape
        (3, 3)
    """

    def __init__(
        self,
        types: Types | None = None,
        knowledge: Knowledge | None = None,
        preset: str = "default",
        seed: int = 0,
        *,
        time: Name = None,
        lags: int | None = None,
        unit: Name = None,
        weights: Name = None,
        frequencies: bool | None = None,
        interventions: Interventions = None,
        time_budget: float | None = None,
        rungs: Sequence[Rung] = (),
        learner: Callable[[Table], Learner] | None = None,
        family_score: Score | None = None,
    ) -> None:
        self.types = types
        self.knowledge = knowledge
        self.preset = preset
        self.seed = seed
        self.time = time
        self.lags = lags
        self.unit = unit
        self.weights = weights
        self.frequencies = frequencies
        self.interventions = interventions
        self.time_budget = time_budget
        self.rungs = rungs
        self.learner = learner
        self.family_score = family_score

    def fit(self, X: Any, y: Any = None, *, interventions: Interventions = None) -> Self:
        """Search a table. `y` is ignored, and `interventions` takes the place of the estimator's own."""
        settings = self.get_params(deep=False)
        settings["score"] = settings.pop("family_score")
        frame = as_frame(X)
        self._experiments = self.interventions if interventions is None else interventions
        self._labels = frame.columns
        self._rows = _fingerprints(frame)
        settings["interventions"] = self._experiments
        if isinstance(X, pd.DataFrame):  # the fold of an array does not say which rows it holds
            settings["interventions"] = for_fold(self._experiments, frame.index)
        self.discovery_ = discover(frame, **settings)
        self.causal_graph_ = self.discovery_.graph
        names = pd.Index(list(self.causal_graph_), tupleize_cols=False)
        matrix = nx.to_numpy_array(self.causal_graph_, dtype=int, weight=None)
        self.adjacency_matrix_ = pd.DataFrame(matrix, names, names)
        self.n_features_in_ = frame.shape[1]
        self.__dict__.pop("feature_names_in_", None)
        if all(isinstance(name, str) for name in frame.columns):
            self.feature_names_in_ = frame.columns.to_numpy(object)
        return self

    @property
    def model_(self) -> TSCM:
        check_is_fitted(self)
        return self.discovery_.model

    def score_samples(self, X: Any) -> np.ndarray:
        """Each row's log-likelihood, given the cells that an experiment set.

        A fold may hold what the fit never saw. A new level counts as missing. So does a number that the
        model rules out, at the price of 1 / (rows + 1): the chance that a new value is the most extreme yet.
        """
        model, frame = self.model_, as_frame(X).copy(deep=False)
        if isinstance(X, np.ndarray | list):  # a bare array also holds the columns that were set aside
            if frame.shape[1] != self.n_features_in_:
                raise InputError(f"X has {frame.shape[1]} features, and the fit had {self.n_features_in_}.")
            frame.columns = self._labels
        if isinstance(self.discovery_, SeriesDiscovery):
            return self._score_steps(model, frame)
        targets = {name: rows for name, rows in self._targets(frame).items() if name in model.names}
        for column in model.columns:
            if column.is_categorical and column.name in frame:
                frame[column.name] = frame[column.name].mask(level_codes(column, frame[column.name]) == -1)
        ruled_out = _blank_ruled_out(model, frame, targets)
        set_by_hand = _log_prob_of_targets(model, frame, targets)
        scores = np.asarray(model.log_prob(frame, seed=self.seed)) - set_by_hand
        return scores - ruled_out * np.log(len(self._rows) + 1)

    def _score_steps(self, model: Any, frame: pd.DataFrame) -> np.ndarray:
        """Each step of a series given its past, without the cells that an experiment set."""
        terms = model.contributions(frame)
        for name, rows in self._targets(frame).items():
            terms[name] = terms[name].mask(rows) if name in terms else 0.0
        return terms.sum(axis=1).to_numpy()

    def _targets(self, frame: pd.DataFrame) -> dict[Name, np.ndarray]:
        """The rows of `frame` in which each variable was set. Masks describe only their own table."""
        experiments = self._experiments
        if not isinstance(experiments, Mapping | pd.DataFrame):
            return split_targets(frame, experiments if experiments in frame else None)[1]
        rows = _fingerprints(frame)
        seen = rows.index.isin(self._rows.index)
        masked_rows = max((len(mask) for _, mask in experiments.items()), default=0)
        has_changed_rows = not rows[seen].isin(self._rows).all()
        if has_changed_rows or len(self._rows) + np.sum(~seen) > masked_rows:  # it is another table
            return {}
        return split_targets(frame, for_fold(experiments, frame.index))[1]

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-likelihood of the rows. Higher is better."""
        weights = None if self.weights is None else as_frame(X).get(self.weights)
        return float(np.average(self.score_samples(X), weights=weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        return tags


def _fingerprints(frame: pd.DataFrame) -> pd.Series:
    """A hash of each row's label and numbers, by which a row is known again."""
    return pd.util.hash_pandas_object(frame.select_dtypes("number"))


def _blank_ruled_out(model: TSCM, frame: pd.DataFrame, targets: Mapping[Name, np.ndarray]) -> np.ndarray:
    """Blank the numbers that the model cannot produce, and count those in each row that nobody set."""
    counts = np.zeros(len(frame))

    def blank(name: Name, rows: np.ndarray) -> None:
        if rows.any():
            frame[name] = frame[name].mask(rows)
            counts[rows & ~targets.get(name, np.False_)] += 1

    numeric = [column for column in model.columns if column.is_numeric and column.name in frame]
    for column in numeric:
        if column.is_integer:
            blank(column.name, Cells(frame[column.name]).numbers() % 1 > 0)
    terms = model.contributions(frame)
    for column in numeric:
        values = column.from_units(Cells(frame[column.name]).numbers())
        low, high = column.bounds
        inside = np.clip(values, -np.inf if low is None else low, high)
        term = terms[column.name].to_numpy()
        # Without a term, as where a parent is missing, only the bounds can tell.
        blank(column.name, np.isneginf(term) | (np.isnan(term) & (np.abs(values - inside) > 0)))
    return counts


def _log_prob_of_targets(model: TSCM, frame: pd.DataFrame, targets: Mapping[Name, np.ndarray]) -> np.ndarray:
    """The factors that an experiment removes from each row's likelihood (the truncated factorisation).

    Where a factor is unknown, as when a parent is missing, the cell and its descendants are blanked.
    """
    if not targets:
        return np.zeros(len(frame))
    terms = model.contributions(frame)
    for name, rows in targets.items():
        unknown = rows & terms[name].isna().to_numpy()
        for reached in (name, *nx.descendants(model.graph, name)):
            frame[reached] = frame[reached].mask(unknown)
    terms = model.contributions(frame).fillna(0.0)
    return np.sum([terms[name].where(rows, 0.0) for name, rows in targets.items()], axis=0)
