"""The exact search of a few columns, and the weak edges of a long table."""

import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import tscm
from tscm.data.preparing import prepare


class Lines:
    """A learner with no residuals to guide a search: least squares, with Laplace noise."""

    def __init__(self, table):
        self.values = table.values

    def fit(self, families):
        return [self.fit_one(*family) for family in families]

    def fit_one(self, child, parents):
        x = np.column_stack([np.ones(self.values.shape[1]), *self.values[list(parents)]])
        errors = np.abs(self.values[child] - x @ np.linalg.lstsq(x, self.values[child])[0])
        return tscm.Fit(-errors / errors.mean() - np.log(2 * errors.mean()), 0.0, tscm.Continuous)


def priced(table, family, log_likelihood):
    return log_likelihood - 8 * len(family[1])


@pytest.mark.parametrize("seed", range(6))
def test_three_columns_get_the_best_of_all_graphs_when_two_paths_cancel(seed):
    a, first, second = np.random.default_rng(seed).laplace(size=(3, 1000))
    b = a + 0.5 * first
    table = pd.DataFrame({0: a, 1: b, 2: 2 * b - 2.02 * a + 0.5 * second})
    learner = Lines(prepare(table))

    def score(graph):
        families = [(child, tuple(graph.pred.get(child, ()))) for child in range(3)]
        return sum(priced(None, family, learner.fit_one(*family).rows.sum()) for family in families)

    arcs = list(itertools.permutations(range(3), 2))
    graphs = [nx.DiGraph(list(edges)) for size in range(4) for edges in itertools.combinations(arcs, size)]
    best = max(score(graph) for graph in graphs if nx.is_directed_acyclic_graph(graph))
    assert score(tscm.discover(table, learner=Lines, score=priced).graph) == pytest.approx(best)


def test_a_long_table_shows_a_weak_edge_and_its_misfit_buys_none():
    a, b, c, *noise = np.random.default_rng(0).normal(size=(6, 200_000))
    table = {"a": a, "b": b, "c": c, "weak": 0.03 * c + noise[0]}
    table |= {"y": np.sin(2 * a) + a * b + b + 0.5 * noise[1], "twin": np.abs(a - b) + 0.5 * noise[2]}
    found = tscm.discover(table)
    strong = {("a", "y"), ("b", "y"), ("a", "twin"), ("b", "twin")}
    assert set(found.graph.edges) - strong in ({("c", "weak")}, {("weak", "c")})
    assert found.settings["rows searched"] == 200_000


def test_an_end_date_follows_its_start_date():
    rng = np.random.default_rng(0)
    start = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 700, 1000), "D")
    table = {"start": start, "end": start + pd.to_timedelta(rng.integers(1, 15, 1000), "D")}
    assert tscm.discover(table).graph.to_undirected().has_edge("start", "end")


def test_the_papers_preset_keeps_the_edge_of_a_pair():
    x, noise = np.random.default_rng(0).normal(size=(2, 300))
    assert len(tscm.discover({"x": x, "y": 0.2 * x + noise}, preset="paper").edges) == 1
