"""How close found graphs are to the truth, and whether the arrows that a method stands behind are true."""

import itertools
import math
import time
from collections.abc import Iterable

import networkx as nx
import numpy as np
import pandas as pd

from comparison.methods import Method
from comparison.problems import Problem


def accuracy(method: Method, problems: Iterable[Problem]) -> dict[str, float]:
    """Mean directed F1, mean structural Hamming distance for each true edge, and median seconds.

    An undirected edge is half right where the truth has it. An arc counts whatever its label.
    """
    rows = []
    for frame, types, truth in problems:
        start = time.perf_counter()
        found = method(frame.copy(), types)
        seconds = time.perf_counter() - start
        links, true_links = ({frozenset(edge) for edge in graph.edges} for graph in (found, truth))
        right = sum(0.5 if found.has_edge(b, a) else 1 for a, b in truth.edges if found.has_edge(a, b))
        f1 = 2 * right / max(len(links) + len(true_links), 1)
        rows.append((f1, (len(links | true_links) - right) / max(len(true_links), 1), seconds))
    results = pd.DataFrame(rows, columns=["F1", "SHD", "seconds"])
    return {"tables": len(rows), **results.agg({"F1": "mean", "SHD": "mean", "seconds": "median"})}


def claims(method: Method, problems: Iterable[Problem]) -> dict[str, float]:
    """Shares, pooled over the problems. Siblings share a hidden parent, and neither causes the other.

    right           of the supported arrows, those that start at an ancestor of their end
    found           of the true edges between columns, those that are supported
    fooled          of the siblings, those with a supported arrow between them
    named           of the siblings, those that are called confounded
    right if named  of the pairs that are called confounded, those where neither causes the other
    """
    right, found, fooled, named, right_if_named = [], [], [], [], []
    for frame, types, truth in problems:
        arcs = method(frame.copy(), types).edges(data="direction")
        supported = {(a, b) for a, b, direction in arcs if direction == "supported"}
        confounded = {frozenset((a, b)) for a, b, direction in arcs if direction == "confounded"}
        causes = nx.transitive_closure_dag(truth)
        related = causes.to_undirected()
        right += [causes.has_edge(*edge) for edge in supported]
        found += [edge in supported for edge in truth.subgraph(frame.columns).edges]
        right_if_named += [not related.has_edge(*pair) for pair in confounded]
        for a, b in itertools.combinations(frame, 2):
            hidden_parents = set(truth.pred[a]).intersection(truth.pred[b]).difference(frame)
            if hidden_parents and not related.has_edge(a, b):
                fooled.append((a, b) in supported or (b, a) in supported)
                named.append(frozenset((a, b)) in confounded)
    answers = {
        "right": right,
        "found": found,
        "fooled": fooled,
        "named": named,
        "right if named": right_if_named,
    }
    return {name: float(np.mean(values)) if values else math.nan for name, values in answers.items()}
