"""Time reading and encoding a CSV file, beside pandas reading it alone.

python benchmarks/reading.py [ROWS]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import tscm
from tscm.data.preparing import prepare


def mixed_table(rows: int) -> pd.DataFrame:
    """Four continuous columns, three integer ones and three of text. One of each kind has holes."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {f"real{i}": rng.normal(10.0**i, 1 + i, rows).round(5) for i in range(4)}
        | {f"count{i}": pd.array(rng.poisson(4 * 10**i, rows)) for i in range(3)}
        | {f"label{i}": rng.choice([f"level {k}" for k in range(3 ** (i + 1))], rows) for i in range(3)}
    )
    for name in ("real0", "count0", "label0"):
        table[name] = table[name].mask(rng.random(rows) < 0.05)
    return table


def main(rows: int) -> None:
    jobs = {
        "pandas.read_csv": pd.read_csv,
        "tscm.read_table": tscm.read_table,
        "read and encode": lambda path: prepare(tscm.read_table(path)),
    }
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in jobs}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        mixed_table(rows).to_csv(path, index=False)
        for name, job in list(jobs.items()) * 5:
            wall, cpu = time.perf_counter(), time.process_time()
            job(path)
            times[name].append((time.perf_counter() - wall, time.process_time() - cpu))
    best = pd.DataFrame({name: np.min(runs, axis=0) for name, runs in times.items()}, ["wall s", "CPU s"]).T
    print(f"{rows:,} rows by 10 columns, best of 5")
    print(best.join((best / best.iloc[0]).set_axis(["wall ratio", "CPU ratio"], axis=1)).round(2))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
