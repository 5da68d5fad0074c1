"""The product and its peers, each as a function from a table and its types to a graph.

As in `tscm`, an undirected edge is two opposite arcs, and an arc may have a `direction`.
"""

import functools
import warnings
from collections.abc import Callable

import networkx as nx
import numpy as np
import pandas as pd
from papers.baselines import adjacency, on_table, standardized
from scipy.spatial.distance import pdist
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.neighbors import KernelDensity
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import tscm
from comparison.problems import Types, categories, coded

Method = Callable[[pd.DataFrame, Types], nx.DiGraph]
TAIL, ARROW = 1, 2  # andrey's end marks


def product(frame: pd.DataFrame, types: Types, preset: str = "default") -> nx.DiGraph:
    return tscm.discover(frame, types, preset=preset).graph


def boss(values: np.ndarray, categorical: list[int]) -> np.ndarray:
    """BOSS with the degenerate Gaussian score (Andrews and others, 2019 and 2023)."""
    import andrey

    score = "local_score_degen_gauss"
    return adjacency(andrey.boss(values, score_func=score, lambda_value=1.0, categorical=categorical))


def ancestral(frame: pd.DataFrame, types: Types, search: str, **options: str) -> nx.DiGraph:
    """The definite edges that FCI or GFCI finds with the degenerate Gaussian test: none with a circle."""
    import andrey

    with warnings.catch_warnings(action="ignore"):
        found = getattr(andrey, search)(
            frame, indep_test="degen_gauss", alpha=0.01, categorical=categories(types), **options
        )
    graph = nx.empty_graph(list(frame), nx.DiGraph)
    for a, b, marks in found.structure.to_networkx().edges(data="endpoints"):
        if marks == (TAIL, ARROW):
            graph.add_edge(a, b, direction="supported")
        elif marks == (ARROW, TAIL):
            graph.add_edge(b, a, direction="supported")
        elif marks == (ARROW, ARROW):
            graph.add_edge(a, b, direction="confounded")
    return graph


def plain_tracer(frame: pd.DataFrame, types: Types) -> nx.DiGraph:
    """TRACER as a reader of the paper would write it on scikit-learn, with CART for the optimal tree."""
    codes, rows = coded(frame, types), len(frame)
    scaled = dict(zip(frame, standardized(codes.to_numpy()).T, strict=True))
    labels = {name: pd.factorize(frame[name])[0] for name in categories(types)}

    def inputs(names: list[str]) -> np.ndarray:
        return np.column_stack([scaled[name] for name in names] or [np.zeros(rows)])

    def select(child: str, names: list[str]) -> set[str]:
        learner = DecisionTreeClassifier if child in labels else DecisionTreeRegressor
        tree = learner(max_depth=5, ccp_alpha=0.005, random_state=0)
        tree.fit(inputs(names), labels.get(child, scaled[child]))
        return {name for name, used in zip(names, tree.feature_importances_, strict=False) if used}

    @functools.cache
    def log_likelihood(child: str, parents: frozenset[str]) -> float:
        x = inputs(sorted(parents))
        if child in labels:
            forest = RandomForestClassifier(min_samples_leaf=5, random_state=0).fit(x, labels[child])
            return np.log(forest.predict_proba(x)[np.arange(rows), labels[child]]).mean()
        y = codes[child].to_numpy()
        fitted = RandomForestRegressor(min_samples_leaf=5, random_state=0).fit(x, y).predict(x)
        if types[child] == "discrete":
            shares = np.unique(y - np.round(fitted), return_counts=True)[1] / rows
            return shares @ np.log(shares)
        noise = (y - fitted)[:, None]
        bandwidth = 2 * np.median(pdist(noise[:1000])) or 1e-3
        return KernelDensity(bandwidth=bandwidth).fit(noise).score(noise) / rows

    def gain_without(edge: tuple[str, str]) -> float:
        cause, effect = edge
        parents = frozenset(found.pred[effect])
        return log_likelihood(effect, parents - {cause}) - log_likelihood(effect, parents)

    found = nx.empty_graph(list(frame), nx.DiGraph)
    for child in frame:  # phase 1: the candidate parents
        others = [name for name in frame if name != child]
        found.add_edges_from((parent, child) for parent in sorted(select(child, others)))
    while cyclic := [(a, b) for a, b in found.edges if nx.has_path(found, b, a)]:  # phase 2: no cycle
        found.remove_edge(*max(cyclic, key=gain_without))
    spare = []
    for child in frame:  # phase 3: pruning
        parents = sorted(found.pred[child])
        used = select(child, parents)
        spare += [(parent, child) for parent in parents if parent not in used]
    while spare and gain_without(edge := max(spare, key=gain_without)) > -1 / np.log(rows):
        found.remove_edge(*edge)
        spare.remove(edge)
    return found


METHODS: dict[str, Method] = {
    "tscm": product,
    "tscm-fast": functools.partial(product, preset="fast"),
    "tscm-paper": functools.partial(product, preset="paper"),
    "boss-dg": functools.partial(on_table, boss),
    "plain-tracer": plain_tracer,
    "fci": functools.partial(ancestral, search="fci"),
    "gfci": functools.partial(ancestral, search="gfci", score_func="local_score_degen_gauss"),
}
