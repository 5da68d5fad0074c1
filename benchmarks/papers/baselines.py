"""The papers' baselines that maintained packages provide: pip install "tscm[bench]".

Each imports its package when it is called. An undirected edge is an edge in both directions.
"""

import logging
import warnings
from collections.abc import Callable

import networkx as nx
import numpy as np
import pandas as pd

MAX_KERNEL_ROWS = 300  # ANM and PNL see a sample: their time grows with the cube of the rows

Types = dict[str, str]


def standardized(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(axis=0)) / values.std(axis=0).clip(1e-12)


def dg(values: np.ndarray, categorical: list[int]) -> np.ndarray:
    import andrey

    return adjacency(andrey.ges(values, score_func="local_score_degen_gauss", categorical=categorical))


def gs(values: np.ndarray, categorical: list[int]) -> np.ndarray:
    from causallearn.search.ScoreBased.GES import ges

    return ges(standardized(values), score_func="local_score_CV_general")["G"].graph == -1


def direct_lingam(values: np.ndarray, categorical: list[int]) -> np.ndarray:
    import andrey

    return adjacency(andrey.direct_lingam(standardized(values)))


def notears(values: np.ndarray, categorical: list[int]) -> np.ndarray:
    logging.disable(logging.INFO)
    from castle.algorithms import Notears

    search = Notears()
    search.learn(standardized(values))
    return np.asarray(search.causal_matrix)


def adjacency(found: object) -> np.ndarray:
    graph = found.structure.to_networkx()
    place = {node: index for index, node in enumerate(graph)}
    matrix = np.zeros((len(place), len(place)), bool)
    for a, b, marks in graph.edges(data="endpoints"):
        matrix[place[a], place[b]], matrix[place[b], place[a]] = (mark == 1 for mark in marks)  # a tail
    return matrix


def on_table(
    search: Callable[[np.ndarray, list[int]], np.ndarray], frame: pd.DataFrame, types: Types
) -> nx.DiGraph:
    """Run a graph search on a table whose levels are replaced by their codes."""
    codes = {name: pd.factorize(frame[name], sort=True)[0] for name in frame if types[name] == "categorical"}
    with warnings.catch_warnings(action="ignore"):
        matrix = search(
            frame.assign(**codes).to_numpy(float), [frame.columns.get_loc(name) for name in codes]
        )
    return nx.from_numpy_array(matrix, create_using=nx.DiGraph, nodelist=list(frame))


def on_pair(search: Callable[[np.ndarray, list[int]], np.ndarray], x: np.ndarray, y: np.ndarray) -> float:
    """Positive if a search says that x causes y. It is asked in both column orders."""
    with warnings.catch_warnings(action="ignore"):
        forward, backward = (search(np.column_stack(pair), []).astype(int) for pair in ((x, y), (y, x)))
    return float(forward[0, 1] - forward[1, 0] + backward[1, 0] - backward[0, 1])


def by_residuals(name: str, x: np.ndarray, y: np.ndarray) -> float:
    """ANM or PNL, by `name`: positive if the noise is more independent of x than of y."""
    import andrey

    values = np.random.default_rng(0).permutation(np.column_stack([x, y]))[:MAX_KERNEL_ROWS]
    with warnings.catch_warnings(action="ignore"):
        matrix = adjacency(getattr(andrey, name)(standardized(values)))
    return float(matrix[0, 1]) - float(matrix[1, 0])
