"""How well a generator's rows pass for real ones that it has not seen."""

import itertools
from collections.abc import Callable

import networkx as nx
import numpy as np
import pandas as pd
from scipy import stats
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import tscm
from comparison.problems import Problem, Types, categories, coded

Generator = Callable[[pd.DataFrame, Types, int], pd.DataFrame]


def product(train: pd.DataFrame, types: Types, rows: int) -> pd.DataFrame:
    return tscm.discover(train, types).model.sample(rows, seed=0)


def complete(train: pd.DataFrame, types: Types, rows: int) -> pd.DataFrame:
    """Each column reads all those before it in the order that the search found."""
    found = tscm.discover(train, types)
    order = [name for name in nx.topological_sort(found.graph) if name not in found.set_aside]
    return tscm.fit(train, list(itertools.combinations(order, 2)), types).sample(rows, seed=0)


def cart(train: pd.DataFrame, types: Types, rows: int) -> pd.DataFrame:
    """Trees in sequence, each of which copies a real cell from the same leaf, as R's synthpop does."""
    rng, x = np.random.default_rng(0), coded(train, types).to_numpy()
    donors: list[np.ndarray] = []  # for each column so far, the real row that each sample copies
    for index, name in enumerate(train):
        real_leaves, sample_leaves = np.zeros(len(train), int), np.zeros(rows, int)
        if index:
            learner = DecisionTreeClassifier if types[name] == "categorical" else DecisionTreeRegressor
            tree = learner(min_samples_leaf=5, random_state=0).fit(x[:, :index], x[:, index])
            so_far = np.column_stack([x[donor, column] for column, donor in enumerate(donors)])
            real_leaves, sample_leaves = tree.apply(x[:, :index]), tree.apply(so_far)
        donors.append(np.array([rng.choice(np.flatnonzero(real_leaves == leaf)) for leaf in sample_leaves]))
    return _copied(train, donors)


def copula(train: pd.DataFrame, types: Types, rows: int) -> pd.DataFrame:
    """A Gaussian copula on the columns' own quantiles."""
    rng, x = np.random.default_rng(0), coded(train, types)
    scores = stats.norm.ppf(x.rank() / (len(x) + 1))
    drawn = rng.multivariate_normal(np.zeros(x.shape[1]), np.corrcoef(scores.T), rows)
    ranks = (stats.norm.cdf(drawn) * len(x)).astype(int).T
    return _copied(train, [np.argsort(x[name].to_numpy())[own] for name, own in zip(x, ranks, strict=True)])


GENERATORS: dict[str, Generator] = {
    "tscm": product,
    "tscm-complete": complete,
    "cart": cart,
    "copula": copula,
}


def fidelity(generator: Generator, case: Problem) -> dict[str, float]:
    """The generator gets 70% of the complete rows, and is compared with the rest.

    AUC      of a boosted classifier that tells samples from real rows; 0.5 is perfect
    outside  the share of sampled numbers beyond the training range by over a tenth of its width
    copied   the share of samples that equal a training row, less that share among the real rows
    """
    frame = case.frame.dropna().sample(frac=1, random_state=0, ignore_index=True)
    cut = len(frame) * 7 // 10
    drawn = generator(frame[:cut].copy(), case.types, len(frame) - cut)[list(frame)]
    everything = coded(pd.concat([frame, drawn], ignore_index=True), case.types)
    seen, judged = everything[:cut], everything[cut:]
    is_drawn = judged.index >= len(frame)

    critic = HistGradientBoostingClassifier(
        categorical_features=categories(case.types) or None, random_state=0
    )
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    auc = cross_val_score(critic, judged, is_drawn, scoring="roc_auc", cv=folds).mean()

    numbers = [name for name in frame if case.types[name] != "categorical"]
    low, high, cells = seen[numbers].min(), seen[numbers].max(), judged[is_drawn][numbers]
    margin = (high - low) / 10
    outside = ((cells < low - margin) | (cells > high + margin)).to_numpy().mean()

    known = pd.MultiIndex.from_frame(judged).isin(pd.MultiIndex.from_frame(seen))
    return {"AUC": auc, "outside": outside, "copied": known[is_drawn].mean() - known[~is_drawn].mean()}


def _copied(train: pd.DataFrame, donors: list[np.ndarray]) -> pd.DataFrame:
    return pd.DataFrame({name: train[name].to_numpy()[own] for name, own in zip(train, donors, strict=True)})
