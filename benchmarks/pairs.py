"""How often `tscm.direction` leans the right way, claims a cause, and is right when it does.

Generated pairs need no data. Name a folder to add the public sets.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from comparison.directions import shares
from papers.generated_pairs import CAUSAL, NO_DIRECTION, generate
from papers.pair_sets import FOLDER, Pair, read_pairs

import tscm

ROWS = [100, 300, 1000, 3000]
SETS = ["abalone", "tuebingen", "SIM", "SIM-G", "AN", "LS"]


def answers(pairs: list[Pair], method: str, seed: int) -> pd.DataFrame:
    """One row a pair."""
    rows = []
    for pair in pairs:
        found = tscm.direction(pair.frame, pair.types, method, seed=seed)
        rows.append({"right": found.lean == pair.cause, "supported": found.supported, "weight": pair.weight})
    return pd.DataFrame(rows)


def report(name: str, found: pd.DataFrame) -> None:
    figures = shares(found)
    if name in NO_DIRECTION:
        figures |= {"right": np.nan, "right if supported": np.nan}
    line = "{answers:6}{right:8.3f}{supported:11.3f}{right if supported:20.3f}".format_map(figures)
    print(f"{name:18}{line.replace('nan', '  -')}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, nargs="?", help=FOLDER)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--method", choices=["auto", "tracer", "dc"], default="auto")
    parser.add_argument(
        "--pairs", type=int, default=100, help="of each generated family, at 100 to 3,000 rows"
    )
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    print(f"{'':18} pairs   right  supported  right if supported")
    first = 1_000_000 * (1 + args.seed)  # the rule was calibrated on lower seeds
    for name, model in (CAUSAL | NO_DIRECTION).items() if args.pairs else ():
        pairs = [Pair(*generate(model, ROWS[i % len(ROWS)], first + i)) for i in range(args.pairs)]
        report(name, answers(pairs, args.method, args.seed))
    for name in args.sets if args.folder else ():
        report(name, answers(read_pairs(args.folder, name), args.method, args.seed))
