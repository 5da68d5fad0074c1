"""Seconds and memory of `tscm.discover` against the numbers of rows and of columns.

python benchmarks/scaling.py --plot scaling.png
"""

import argparse
import resource
import time

from hard_tables import hard_table

import tscm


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
    parser.add_argument("--seed", type=int, default=1200)
    parser.add_argument("--plot")
    options = parser.parse_args()
    scaling(options.seed, options.plot)
