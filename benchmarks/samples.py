"""A fitted model's held-out likelihood, and the seconds for its search, its fit and 100,000 samples.

python benchmarks/samples.py TABLE_FOLDER [...]

Each folder holds `data.csv.gz` and `truth.json`. `compare.py` measures how well samples pass for real rows.
The script runs under 0.1.0 too. So that versions compare, the likelihood is that of a row as it was recorded:
a density is multiplied by the step of its column's grid.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from comparison.problems import categories, stored

import tscm

LEAST_NATS = -1000  # of a row, so that an impossible one leaves the mean finite
DECIMALS = 9


def seconds(task: Callable[[], object]) -> float:
    start = time.perf_counter()
    task()
    return time.perf_counter() - start


def grid_step(cells: pd.Series) -> float:
    multiples = np.rint(cells.dropna().to_numpy(float) * 10**DECIMALS).astype(np.int64)
    return np.gcd.reduce(multiples) / 10**DECIMALS


def log_widths(mechanism: Any, cells: pd.Series, step: float) -> np.ndarray:
    """What turns the log-likelihoods of a continuous column's cells into those of cells of width `step`."""
    is_atom = np.zeros(len(cells), bool)
    while mechanism is not None and not getattr(mechanism, "step", 0):
        if isinstance(mechanism, tscm.Atoms):
            is_atom |= np.isin(np.float32(cells), np.float32(mechanism.values))
        if getattr(mechanism, "deterministic", False):
            is_atom[:] = True
        mechanism = getattr(mechanism, "inner", getattr(mechanism, "otherwise", None))
    scored_width = 1.0 if mechanism is None else mechanism.step
    return np.where(is_atom, 0.0, np.log(step / scored_width))


def held_out(model: Any, train: pd.DataFrame, test: pd.DataFrame) -> float:
    """Nats a row."""
    nats = np.clip(model.log_prob(test), LEAST_NATS, None)
    for column in model.columns:
        if column.kind == "continuous":
            nats = nats + log_widths(model[column.name], test[column.name], grid_step(train[column.name]))
    return float(nats.mean())


def split(folder: Path) -> tuple[pd.DataFrame, pd.DataFrame, dict[str, str]]:
    """Four fifths of the rows; those of the rest that are complete and have no new level; and the types."""
    case = stored(folder)
    frame = case.frame.sample(frac=1, random_state=0)
    train, test = frame[: len(frame) * 4 // 5], frame[len(frame) * 4 // 5 :].dropna()
    for name in categories(case.types):
        test = test[test[name].isin(train[name])]
    return train, test, case.types


def figures(folder: Path) -> dict[str, float]:
    train, test, types = split(folder)
    start = time.perf_counter()
    found = tscm.discover(train, types=types)
    search = time.perf_counter() - start
    first_fit = seconds(lambda: found.model)
    sample = partial(found.model.sample, 100_000)
    return {
        "search": search,
        "first fit": first_fit,
        "fit": seconds(partial(tscm.fit, train, found.graph, types=types)),
        "first sample": seconds(sample),
        "sample": seconds(sample),
        "held out": held_out(found.model, train, test),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    table = pd.DataFrame({folder.name: figures(folder) for folder in parser.parse_args().folders}).T
    print(pd.concat([table, table.sum().to_frame("sum").T]).round(2).to_string())
