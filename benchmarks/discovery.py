"""Accuracy, ablation and scaling of `tscm.discover`, on this folder's hard tables and on random models.

python benchmarks/discovery.py accuracy
python benchmarks/discovery.py ablation
python benchmarks/discovery.py scaling --plot scaling.png
"""

import argparse
import resource
import time

import networkx as nx
import numpy as np
import pandas as pd
from hard_tables import hard_table

import tscm
from tscm.data.canonical import canonical
from tscm.data.preparing import prepare
from tscm.inference.ladder.learner import Ladder
from tscm.inference.scoring.scores import default_score
from tscm.search.presets import Default
from tscm.search.structure.dag import edges_of
from tscm.search.structure.refinement import Refinement


def random_table(seed, columns=10, edges=10, rows=1000):
    model = tscm.random_model(columns, edges, seed=seed)
    return model.sample(rows, seed=seed), model.types, model.graph


GENERATORS = {"hard": hard_table, "random_model": random_table}


def accuracy(seeds):
    """F1 of the default, and how often its supported arrows are right."""
    for name, generate in GENERATORS.items():
        f1, right, supported = [], [], []
        for seed in seeds:
            table, types, truth = generate(seed)
            found = tscm.discover(table, types)
            f1.append(tscm.compare(found.graph, truth).f1)
            right += [truth.has_edge(*edge) for edge in found.edges[["cause", "effect"]].to_numpy()]
            supported += list(found.edges.direction == "supported")
        print(
            f"{name}: F1 {np.mean(f1):.3f}; {np.mean(supported):.0%} of the edges are supported, "
            f"and {np.mean(right, where=supported):.1%} of those are right"
        )


def stages(table, types):
    """The graph after each part of the default search."""
    sample = canonical(prepare(table, types), 0, Default.max_rows)
    search = Default(sample, tscm.Knowledge().constraints(sample), seed=0)
    search.sketch()
    steps = Refinement(
        search.scores(Ladder, default_score), search.constraints, search.moments, search.parents
    )
    graphs = [parents for _, parents in steps]
    names = [
        "rough graph (fast)",
        "TRACER's phases, with the ladder",
        "search over orders",
        "reversals (default)",
    ]
    for name, parents in zip(names, [*graphs[:3], graphs[-1]], strict=True):
        graph = nx.empty_graph(list(table), nx.DiGraph)
        graph.add_edges_from((sample.names[a], sample.names[b]) for a, b in edges_of(parents))
        yield name, graph


def ablation(seeds):
    rows = []
    for name, generate in GENERATORS.items():
        for seed in seeds:
            table, types, truth = generate(seed, 10, 15)
            graphs = [
                ("paper preset", tscm.discover(table, types, preset="paper").graph),
                *stages(table, types),
            ]
            rows += [(stage, name, tscm.compare(graph, truth).f1) for stage, graph in graphs]
    frame = pd.DataFrame(rows, columns=["stage", "tables", "F1"])
    print(frame.pivot_table("F1", "stage", "tables", sort=False).round(3))


def scaling(seed, plot):
    """Warm seconds on hard tables with as many edges as columns. Sizes of one width share a table."""
    sweeps = {
        "rows": [(rows, 10) for rows in (1000, 4000, 10_000, 100_000)],
        "columns": [(1000, columns) for columns in (10, 20, 50, 100)],
        "large": [(25_000, 20), (100_000, 50), (2000, 200)],
    }
    seconds = dict.fromkeys(size for sweep in sweeps.values() for size in sweep)
    longest = {columns: rows for rows, columns in sorted(seconds)}
    for rows, columns in seconds:
        tscm.discover(hard_table(0, 10, 10, min(rows, 10_000))[0])  # compiles for these rows
        table, types, truth = hard_table(seed, columns, columns, longest[columns])
        start = time.perf_counter()
        found = tscm.discover(table.head(rows), types)
        seconds[rows, columns] = time.perf_counter() - start
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        f1 = tscm.compare(found.graph, truth).f1
        print(f"{rows:>7,} x {columns:<3} {seconds[rows, columns]:6.1f} s  F1 {f1:.2f}  peak {peak:.1f} GB")
    if plot:
        import matplotlib.pyplot as plt

        figure, panels = plt.subplots(1, 2, figsize=(7, 2.8), layout="constrained", sharey=True)
        for axis, (panel, label) in enumerate(
            zip(panels, ["rows (10 columns)", "columns (1,000 rows)"], strict=True)
        ):
            sizes = sweeps[label.split()[0]]
            panel.loglog([size[axis] for size in sizes], [seconds[size] for size in sizes], "o-")
            panel.set(xlabel=label)
            panel.grid(alpha=0.3)
        panels[0].set(ylabel="seconds, warm")
        figure.savefig(plot, dpi=90)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["accuracy", "ablation", "scaling"])
    parser.add_argument("--seeds", type=int, nargs=2, default=[1000, 1020], metavar=("FIRST", "END"))
    parser.add_argument("--plot")
    options = parser.parse_args()
    if options.part == "scaling":
        scaling(options.seeds[0], options.plot)
    else:
        {"accuracy": accuracy, "ablation": ablation}[options.part](range(*options.seeds))
