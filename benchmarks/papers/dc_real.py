"""The DC paper's experiment on 78 real pairs: figure 7 (section 5.6)."""

from functools import partial
from pathlib import Path

import baselines
import numpy as np
import pandas as pd
from pair_sets import FOLDER, Pair, read_pairs
from results import OutOfTime, options, panels, publish, time_limit
from small_baselines import dr, igci

from tscm.data.columns import Column
from tscm.search.dc import dependences, tabulate

LEFT_OUT = {17, 44, 45, 52, 53, 54, 55, 68, 71, 75}
STOCK_RETURNS = {65, 66, 67}


def dc(x: np.ndarray, y: np.ndarray) -> float:
    return np.diff(dependences(tabulate([Column("rounded", "discrete")] * 2, np.array([x, y])))).item()


ON_INTEGERS = {"DC": dc, "DR": dr}
METHODS = {
    **ON_INTEGERS,
    "IGCI": igci,
    "LiNGAM": partial(baselines.on_pair, baselines.direct_lingam),
    "ANM": partial(baselines.by_residuals, "anm"),
    "PNL": partial(baselines.by_residuals, "pnl"),
}


def answer(name: str, pair: Pair, resample: int, seed: int) -> float:
    """1 if right, 0 if wrong and 0.5 for no answer. Resamples are bootstraps; 0 is the pair itself."""
    columns = pair.numbers()
    if name in ON_INTEGERS:
        factors = (100 if pair.number in STOCK_RETURNS else 20 if abs(v).max() < 1 else 1 for v in columns)
        columns = tuple(np.round(factor * v) for factor, v in zip(factors, columns, strict=True))
    size = len(pair.frame)
    rows = np.random.default_rng([seed, pair.number, resample]).integers(size, size=size)
    return (np.sign(METHODS[name](*(v[rows] if resample else v for v in columns))) + 1) / 2


def accuracies(name: str, pairs: list[Pair], resamples: int, seconds: float, seed: int) -> pd.Series:
    """The accuracy on each resample that the method finishes in time."""
    found = []
    try:
        with time_limit(seconds):
            for resample in range(resamples + 1):
                found.append(np.mean([answer(name, pair, resample, seed) for pair in pairs]))
    except OutOfTime:
        print(f"{name} reached the limit of {seconds:g} CPU seconds.", flush=True)
    return pd.Series(found, dtype=float)


if __name__ == "__main__":
    parser = options(__doc__)
    parser.add_argument("folder", type=Path, help=FOLDER)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--resamples", type=int, default=50)
    parser.add_argument("--limit", type=float, default=90, help="CPU seconds for each method")
    args = parser.parse_args()
    pairs = [p for p in read_pairs(args.folder, "tuebingen") if p.number <= 88 and p.number not in LEFT_OUT]
    found = pd.DataFrame(
        {m: accuracies(m, pairs, args.resamples, args.limit, args.seed) for m in args.methods}
    )
    plain, resampled = found.reindex([0]).iloc[0], found.iloc[1:]
    figure, (axes,) = panels(1, 1, width=5.5)
    axes.boxplot([resampled[name].dropna() for name in found], tick_labels=list(found))
    axes.plot(range(1, len(plain) + 1), plain, "D", markersize=4, label="without resampling")
    axes.set(ylabel=f"accuracy on {len(pairs)} pairs")
    table = resampled.agg(["mean", "std", "count"]).T.rename(columns={"count": "resamples"})
    publish(args.out, "dc-real", table.assign(plain=plain), figure)
