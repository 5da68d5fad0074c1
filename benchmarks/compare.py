"""The figures of the README, beside the peers. `make bench` runs every part.

    python benchmarks/compare.py [PART ...] [--data FOLDER]
    python benchmarks/compare.py graphs --suites hard random --methods tscm-paper tscm-fast tscm --edges 15

graphs   F1, SHD and seconds on generated tables
speed    seconds of a warm search, on a small table and a large one
claims   supported arrows under hidden causes, measurement error and selection
public   F1 on public sets; needs FOLDER/graphs/NAME
tiers    directions between the known tiers of real tables; needs FOLDER/tiers/NAME
pairs    directions of the Tuebingen pairs; needs FOLDER/pairs, as pairs.py reads it
samples  whether samples pass for real rows; needs FOLDER/tiers/NAME

Each NAME is a folder with data.csv.gz and truth.json. That has "types", which gives each column as
"continuous", "discrete" or "categorical", and "edges", as [cause, effect], or "tiers", as lists of columns.
The peers need the package andrey-core.
"""

import argparse
import math
import time
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path

import pandas as pd
from comparison import directions
from comparison.fidelity import GENERATORS, fidelity
from comparison.graphs import accuracy
from comparison.graphs import claims as judge_claims
from comparison.methods import METHODS
from comparison.problems import FAMILIES, Problem, problem, stored
from comparison.violations import SETTINGS
from hard_tables import hard_table
from papers.pair_sets import read_pairs

import tscm

FIRST_SEED = 600  # lower ones were used for tuning
SLOW_TABLES = 5  # of each suite, for plain TRACER, which takes many seconds on one

Rows = Iterator[tuple[str, str, Mapping[str, float]]]
"""The tables' name, the method's name, and its figures on them."""


def random_table(seed: int, columns: int, edges: int, rows: int) -> Problem:
    model = tscm.random_model(columns, edges, seed=seed)
    return Problem(model.sample(rows, seed=seed), model.types, model.graph)


SUITES = {name: partial(problem, mechanism) for name, mechanism in FAMILIES.items()}
SUITES |= {"hard": hard_table, "random": random_table}


def graphs(options: argparse.Namespace) -> Rows:
    for suite in options.suites:
        size = options.columns, options.edges, options.rows
        problems = [SUITES[suite](seed, *size) for seed in seeds(options, 40)]
        for name in options.methods or ["tscm", "boss-dg", "plain-tracer"]:
            yield (
                suite,
                name,
                accuracy(METHODS[name], problems[: SLOW_TABLES if name == "plain-tracer" else None]),
            )


def speed(options: argparse.Namespace) -> Rows:
    for suite, rows, columns, count in [("regions", 1000, 10, 10), ("hard", 100_000, 50, 1)]:
        problems = [SUITES[suite](seed, columns, columns, rows) for seed in seeds(options, count)[:count]]
        for name in options.methods or ["tscm", "boss-dg"]:
            accuracy(METHODS[name], problems[:1])  # compiles
            yield f"{suite}, {rows:,} by {columns}", name, accuracy(METHODS[name], problems)


def claims(options: argparse.Namespace) -> Rows:
    for setting, generate in SETTINGS.items():
        problems = [
            generate(mechanism, seed) for mechanism in FAMILIES.values() for seed in seeds(options, 10)
        ]
        for name in options.methods or ["tscm", "fci", "gfci"]:
            yield setting, name, judge_claims(METHODS[name], problems)


def public(options: argparse.Namespace) -> Rows:
    for name in options.methods or ["tscm", "boss-dg"]:
        sets = folders(options.data / "graphs")
        yield from with_mean((set_.name, name, accuracy(METHODS[name], [stored(set_)])) for set_ in sets)


def tiers(options: argparse.Namespace) -> Rows:
    pooled = []
    for folder in folders(options.data / "tiers"):
        start = time.perf_counter()
        pooled.append(directions.tier_answers(folder))
        yield folder.name, "tscm", directions.shares(pooled[-1]) | {"seconds": time.perf_counter() - start}
    yield "pooled", "tscm", directions.shares(pd.concat([found for found in pooled if len(found)] or pooled))


def pairs(options: argparse.Namespace) -> Rows:
    answers = directions.pair_answers(read_pairs(options.data / "pairs", "tuebingen"))
    yield "tuebingen", "tscm", directions.shares(answers)


def samples(options: argparse.Namespace) -> Rows:
    for name, generator in GENERATORS.items():
        sets = folders(options.data / "tiers")
        yield from with_mean((set_.name, name, fidelity(generator, stored(set_))) for set_ in sets)


PARTS = {part.__name__: part for part in (graphs, speed, claims, public, tiers, pairs, samples)}
NEEDS = {"public": "graphs", "tiers": "tiers", "pairs": "pairs", "samples": "tiers"}


def seeds(options: argparse.Namespace, usual: int) -> range:
    return range(options.first, options.first + (options.seeds or usual))


def folders(parent: Path) -> list[Path]:
    found = sorted(path.parent for path in parent.glob("*/truth.json"))
    if not found:
        raise SystemExit(f"No folder in {parent} has a truth.json. See --help for the layout.")
    return found


def with_mean(rows: Iterable[tuple[str, str, Mapping[str, float]]]) -> Rows:
    seen = []
    for tables, method, figures in rows:
        seen.append(figures)
        yield tables, method, figures
    yield "mean", method, pd.DataFrame(seen).mean().to_dict()


def show(rows: Rows) -> None:
    """Print each row as it comes, since a part takes minutes."""
    for index, (tables, method, figures) in enumerate(rows):
        if index == 0:
            print(f"{'':40}" + "".join(f"  {name:>8}" for name in figures))
        line = f"{tables:26}{method:14}"
        for name, value in figures.items():
            text = "-" if math.isnan(value) else f"{value:.{0 if name in ('tables', 'answers') else 3}f}"
            line += "  " + text.rjust(max(len(name), 8))
        print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help="by default, all")
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="the public data")
    parser.add_argument("--methods", nargs="+", choices=METHODS, metavar="METHOD", help=", ".join(METHODS))
    parser.add_argument("--seeds", type=int, help="how many; by default 40 for graphs and 10 for claims")
    parser.add_argument("--first", type=int, default=FIRST_SEED, help="the first seed")
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=list(FAMILIES), help="for graphs")
    for flag, default in {"--columns": 10, "--edges": 10, "--rows": 1000}.items():
        parser.add_argument(flag, type=int, default=default, help="for graphs")
    options = parser.parse_args()
    if unknown := [name for name in options.parts if name not in PARTS]:
        parser.error(f"{unknown[0]!r} is none of the parts: {', '.join(PARTS)}")
    if options.data and not options.data.is_dir():
        parser.error(f"{options.data} is not a folder")

    for name in options.parts or PARTS:
        print(f"\n{name}", flush=True)
        if name in NEEDS and options.data is None:
            print("Skipped: it needs public data. Name its folder with `make bench DATA=FOLDER`.")
        elif name in NEEDS and not (options.data / NEEDS[name]).is_dir():
            print(f"Skipped: {options.data} has no folder {NEEDS[name]!r}.")
        else:
            show(PARTS[name](options))


if __name__ == "__main__":
    main()
