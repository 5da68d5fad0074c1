"""How often `tscm.check_model` raises an alarm, on right models and on tables with a hidden cause.

python benchmarks/model_check.py [--models 6] [--first 100] [--rows 1000]
"""

import argparse
from collections.abc import Iterator

import networkx as nx
import pandas as pd

import tscm

COLUMNS, TABLES = 6, 20


def alarms(seed: int, rows: int) -> Iterator[tuple[str, bool]]:
    """Random models on random graphs, in which the root "hidden" causes two columns that share no edge."""
    graph = tscm.random_model(COLUMNS - 1, seed=seed, leaves="constant").graph
    pair = min(map(sorted, nx.non_edges(graph.to_undirected())))
    graph.add_edges_from(("hidden", name) for name in pair)
    truth = tscm.random_model(graph=graph, seed=seed)
    tables = [truth.sample(rows, seed=TABLES * seed + index) for index in range(TABLES)]

    for index, table in enumerate(tables):
        yield "the true model", not tscm.check_model(truth, table, seed=index).passed
    fitted = tscm.fit(tables[0], graph, truth.types)
    yield "fitted to the true graph, on its own rows", not tscm.check_model(fitted, tables[0]).passed
    yield "fitted to the true graph, on new rows", not tscm.check_model(fitted, tables[1]).passed

    seen = tables[0].drop(columns="hidden")
    check = tscm.check_model(tscm.fit(seen, graph.subgraph(seen.columns)), seen)
    yield "hidden cause, true graph of the rest", not check.passed
    yield "  and the pair is named", any(set(problem.names) == set(pair) for problem in check.problems)
    yield "hidden cause, discovered graph", not tscm.check_model(tscm.discover(seen).model, seen).passed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for flag, default in [("--models", 6), ("--first", 100), ("--rows", 1000)]:
        parser.add_argument(flag, type=int, default=default)
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.models)
    results = pd.DataFrame(
        [x for seed in seeds for x in alarms(seed, options.rows)], columns=["case", "alarm"]
    )
    print(results.groupby("case", sort=False)["alarm"].agg(alarms="sum", checks="count"))
