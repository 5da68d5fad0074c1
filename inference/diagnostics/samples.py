"""Whether a model's samples pass for real rows: a classifier two-sample test (Lopez-Paz and Oquab, 2017)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.ensemble import HistGradientBoostingClassifier

from tscm.data.table import Table
from tscm.inference.diagnostics.predictive import table_for
from tscm.model.tscm import TSCM

MIN_ROWS, MAX_ROWS = 60, 2048
_FOLDS = 3
_ROUNDS = 40
_LEVELS = 200  # the commonest of a category; the classifier takes no more than 255
_SHUFFLED_COLUMNS = 64  # the most whose part is measured


@dataclass(frozen=True, eq=False)
class SampleCheck:
    """How a model's samples compare with the rows of a table.

    Attributes:
        auc: Of a boosted classifier that tells samples from rows, on those that it was not fitted to.
            0.5 means that it cannot, and 1 that it always can.
        error: The standard error that `auc` would have if it could not.
        giveaways: For each column, how much the AUC falls when that column is shuffled, the largest first.
        copied: The share of samples that equal a row of the table in every variable.
        repeated: The share of the table's rows that equal another one. A model that has not memorised its
            rows copies about that many.
    """

    auc: float
    error: float
    giveaways: pd.Series
    copied: float
    repeated: float

    @property
    def is_told_apart(self) -> bool:
        """Whether the AUC is beyond three standard errors."""
        return self.auc - 0.5 > 3 * self.error

    def __str__(self) -> str:
        text = f"A classifier tells samples from rows with an AUC of {self.auc:.2f} (0.5 is chance)"
        telling = self.giveaways.index[self.giveaways > self.error][:3] if self.is_told_apart else []
        text += f", mostly by {', '.join(map(repr, telling))}." if len(telling) else "."
        return (
            f"{text} {self.copied:.1%} of samples equal a row, and {self.repeated:.1%} of rows equal another."
        )


def check_samples(model: TSCM, table: Table, seed: int) -> SampleCheck | None:
    """Compare samples with the rows that no experiment touched, unless those are too few.

    Samples get the table's holes where the model knows them, and else the complete rows are compared.
    """
    names = [name for name in model.names if name not in model.latent]
    shown = [table.names.index(name) for name in names]
    real = table.values[shown][:, ~table.intervened.any(axis=0)].T
    knows_holes = np.array([bool(c.source and c.source.holes) for c in map(model.column, names)])
    real = real[~np.isnan(real[:, ~knows_holes]).any(axis=1)]
    if len(real) < MIN_ROWS:
        return None
    rows, has_holes = min(len(real), MAX_ROWS), bool(np.isnan(real).any())
    sample = model.sample(rows, seed + 1, latent=True, missing=has_holes)
    drawn = table_for(model, sample).values[[model.names.index(name) for name in names]].T

    keys, drawn_keys = (
        pd.util.hash_pandas_object(pd.DataFrame(x.astype(np.float32) + 0), index=False) for x in (real, drawn)
    )
    # Copies of a row would vouch for each other across the folds, so equal rows share a fold.
    rng = np.random.default_rng(seed)
    chosen = rng.permutation(len(real))[:rows]
    groups = pd.factorize(np.concatenate([keys.to_numpy()[chosen], drawn_keys]))[0]
    folds = rng.integers(_FOLDS, size=groups.max() + 1)[groups]

    is_category = [model.column(name).is_categorical for name in names]
    x = _with_rare_levels_pooled(np.concatenate([real[chosen], drawn]), is_category)
    auc, falls = _classified(x, np.arange(2 * rows) >= rows, is_category, folds, rng)
    giveaways = pd.Series(falls, pd.Index(names, name="variable", tupleize_cols=False), name="fall in AUC")
    return SampleCheck(
        auc,
        float(np.sqrt(1 / (6 * rows))),  # of Mann and Whitney's statistic
        giveaways.sort_values(ascending=False, kind="stable"),
        float(drawn_keys.isin(keys).mean()),
        float(keys.duplicated(keep=False).mean()),
    )


def _with_rare_levels_pooled(x: np.ndarray, is_category: list[bool]) -> np.ndarray:
    for column in np.flatnonzero(is_category):
        codes, _ = pd.factorize(x[:, column])
        ranks = np.argsort(np.argsort(-np.bincount(codes + 1), kind="stable"))
        x[:, column] = ranks[codes + 1].clip(max=_LEVELS)
    return x


def _classified(
    x: np.ndarray, is_drawn: np.ndarray, is_category: list[bool], folds: np.ndarray, rng: np.random.Generator
) -> tuple[float, np.ndarray]:
    """The cross-validated AUC, and its fall when each column is shuffled."""
    shuffled = range(x.shape[1]) if x.shape[1] <= _SHUFFLED_COLUMNS else range(0)
    aucs = []
    for fold in range(_FOLDS):
        held = folds == fold
        if len({*is_drawn[held]}) < 2 or len({*is_drawn[~held]}) < 2:
            continue
        classifier = HistGradientBoostingClassifier(
            max_iter=_ROUNDS,
            learning_rate=0.15,
            max_leaf_nodes=15,
            categorical_features=is_category,
            random_state=0,
        ).fit(x[~held], is_drawn[~held])
        versions = np.repeat(x[held][None], 1 + len(shuffled), axis=0)
        for column in shuffled:
            versions[1 + column, :, column] = rng.permutation(x[held, column])
        scores = classifier.decision_function(versions.reshape(-1, x.shape[1])).reshape(len(versions), -1)
        mean_ranks = rankdata(scores, axis=1)[:, is_drawn[held]].mean(axis=1)
        aucs.append((mean_ranks - (is_drawn[held].sum() + 1) / 2) / (~is_drawn[held]).sum())
    auc, *without = np.mean(aucs, axis=0) if aucs else [0.5]
    return float(auc), auc - np.array(without) if without else np.full(x.shape[1], np.nan)
