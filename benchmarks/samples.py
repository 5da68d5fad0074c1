"""Seconds for the final fit of a model and for 100,000 samples, at the first call and the second.

python benchmarks/samples.py TABLE_FOLDER [...]

Each folder holds `data.csv.gz` and `truth.json`. `compare.py` measures how well samples pass for real rows.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd
from comparison.problems import stored

import tscm


def seconds(task: Callable[[], object]) -> float:
    start = time.perf_counter()
    task()
    return time.perf_counter() - start


def times(folder: Path) -> dict[str, float]:
    case = stored(folder)
    found = tscm.discover(case.frame, case.types)
    first_fit = seconds(lambda: found.model)
    sample = partial(found.model.sample, 100_000)
    return {
        "first fit": first_fit,
        "fit": seconds(partial(tscm.fit, case.frame, found.graph, case.types)),
        "first sample": seconds(sample),
        "sample": seconds(sample),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    print(pd.DataFrame({folder.name: times(folder) for folder in parser.parse_args().folders}).T.round(2))
