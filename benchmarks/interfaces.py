"""Seconds for the first call and a warm one of each public function, on a small and a large table."""

import argparse
import tempfile
import time
from pathlib import Path

from hard_tables import hard_table

import tscm


def timed(name, call):
    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    print(f"  {name:<16}{seconds[0]:7.2f}{seconds[1]:7.2f}", flush=True)
    return result


def run(rows, columns, folder):
    print(f"{rows:,} rows by {columns} columns: first, warm")
    frame, types, truth = hard_table(2000, columns, columns, rows)
    cause, effect = next((a, b) for a, b in truth.edges if types[b] != "categorical")
    low, high = frame[cause].min(), frame[cause].max()
    timed("write_table", lambda: tscm.write_table(frame, folder / "table.csv"))
    table = timed("read_table", lambda: tscm.read_table(folder / "table.csv"))
    timed("inspect", lambda: tscm.inspect(table))
    timed("discover, fast", lambda: tscm.discover(table, types, preset="fast"))
    found = timed("discover", lambda: tscm.discover(table, types))
    model = timed("fit", lambda: tscm.fit(table, truth, types))
    timed("direction", lambda: tscm.direction(table[[cause, effect]]))
    timed("sample", lambda: model.sample(rows))
    timed("log_prob", lambda: model.log_prob(table))
    timed("effect", lambda: model.effect(effect, {cause: high}, {cause: low}))
    timed("counterfactual", lambda: model.counterfactual(table, {cause: high}))
    timed("save and load", lambda: (model.save(folder / "model.tscm"), tscm.load(folder / "model.tscm")))
    timed("check_model", lambda: tscm.check_model(model, table))
    timed("plot_graph", lambda: tscm.plot_graph(found).savefig(folder / "graph.png"))
    timed("write_report", lambda: tscm.write_report(found, folder / "report.html"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int)
    parser.add_argument("columns", type=int)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        run(options.rows, options.columns, Path(folder))
