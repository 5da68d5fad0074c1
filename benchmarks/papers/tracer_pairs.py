"""The TRACER paper's table 1 (section 6.2): the Abalone pairs, and generated pairs in place of ChaLearn's."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import baselines
import numpy as np
import pandas as pd
from generated_pairs import NUMBER_AND_CATEGORY, generate
from pair_sets import FOLDER, Pair, read_pairs
from results import options, publish
from small_baselines import igci

import tscm


def ours(method: str, pair: Pair) -> float:
    """The share of the two column orders in which the answer is right."""
    leans = [tscm.direction(pair.frame[order], pair.types, method).lean for order in (["x", "y"], ["y", "x"])]
    return leans.count(pair.cause) / 2


def theirs(method: Callable, pair: Pair) -> float:
    return (np.sign(method(*pair.numbers())) + 1) / 2  # no answer is a coin toss


BASELINES = {
    "NOTEARS": partial(baselines.on_pair, baselines.notears),
    "ANM": partial(baselines.by_residuals, "anm"),
    "PNL": partial(baselines.by_residuals, "pnl"),
    "IGCI": igci,
}
METHODS = {"TRACER": partial(ours, "tracer"), "auto": partial(ours, "auto")}
METHODS |= {name: partial(theirs, method) for name, method in BASELINES.items()}

if __name__ == "__main__":
    parser = options(__doc__)
    parser.add_argument("folder", type=Path, help=FOLDER)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--pairs", type=int, default=120, help="generated pairs; ChaLearn's were 594")
    args = parser.parse_args()
    shifted, softmax, regions = NUMBER_AND_CATEGORY.values()
    models = [shifted, softmax, shifted, regions]  # the category is the cause in half of them
    generated = [Pair(*generate(models[i % 4], 1000, args.seed + i)) for i in range(args.pairs)]
    sets = {"Abalone": read_pairs(args.folder, "abalone"), "generated": generated}
    found = {
        method: {name: np.mean([METHODS[method](pair) for pair in pairs]) for name, pairs in sets.items()}
        for method in args.methods
    }
    publish(args.out, "tracer-pairs", pd.DataFrame(found))
