"""The TRACER paper's experiments on generated tables: figures 2 to 6 (section 6.1 and appendix C.2).

Each run is added to tracer-runs.csv as it ends, and is not repeated: delete that file to start afresh.
"""

import time
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import baselines
import networkx as nx
import pandas as pd
from results import OutOfTime, curves, options, panels, publish, time_limit

import tscm

MEASURES = {"f1": "F1", "shd": "SHD", "sid": "SID", "precision": "precision", "recall": "recall"}


def discover(preset: str, frame: pd.DataFrame, types: dict[str, str]) -> nx.DiGraph:
    return tscm.discover(frame, types, preset=preset).graph


OURS = {"TRACER": partial(discover, "paper"), "default": partial(discover, "default")}
SEARCHES = {
    "DG": baselines.dg,
    "GS": baselines.gs,
    "DirectLiNGAM": baselines.direct_lingam,
    "NOTEARS": baselines.notears,
}
METHODS = OURS | {name: partial(baselines.on_table, search) for name, search in SEARCHES.items()}


@dataclass(frozen=True)
class Setting:
    rows: int = 1000
    columns: int = 10
    density: float = 0.2
    categorical: float = 0.3


def run(method: str, setting: Setting, seed: int, limit: float) -> dict[str, float]:
    """One search, scored by the paper's conventions. Out of time, it has no measures."""
    mix = (0.7 - setting.categorical, 0.3, setting.categorical)
    model = tscm.random_model(setting.columns, setting.density * setting.columns**2 / 2, mix, seed)
    frame, start = model.sample(setting.rows, seed=seed), time.process_time()
    try:
        with time_limit(0 if method in OURS else limit):
            found = METHODS[method](frame, model.types)
    except OutOfTime:
        return {"seconds": limit}
    seconds, result = time.process_time() - start, tscm.compare(found, model.graph, undirected=1)
    low, high = result.bounds["normalized_sid"]
    distances = {"shd": result.normalized_shd, "sid": result.normalized_sid, "sid_low": low, "sid_high": high}
    return {
        "seconds": seconds,
        "f1": result.f1,
        "precision": result.precision,
        "recall": result.recall,
    } | distances


def collect(path: Path, jobs: list[tuple[str, Setting, int]], limit: float) -> pd.DataFrame:
    """Run the jobs that `path` lacks. Once out of time, a method is spared all tables at least as large."""
    keys = ["method", *asdict(Setting()), "seed"]
    runs = pd.read_csv(path).to_dict("records") if path.exists() else []
    path.parent.mkdir(parents=True, exist_ok=True)
    for method, setting, seed in jobs:
        job = {"method": method, **asdict(setting), "seed": seed}
        failed = [r for r in runs if r["method"] == method and pd.isna(r.get("f1")) and r["seconds"] >= limit]
        hopeless = any(r["rows"] <= setting.rows and r["columns"] <= setting.columns for r in failed)
        if not hopeless and not any(all(r[key] == job[key] for key in keys) for r in runs):
            runs.append(job | run(method, setting, seed, limit))
            pd.DataFrame(runs).to_csv(path, index=False)
    wanted = pd.DataFrame([{"method": m, **asdict(s), "seed": seed} for m, s, seed in jobs]).drop_duplicates()
    return wanted.merge(pd.DataFrame(runs), on=keys)


def at(runs: pd.DataFrame, settings: list[Setting]) -> pd.DataFrame:
    return runs.dropna().merge(pd.DataFrame(map(asdict, settings)))


def boxes(out: Path, runs: pd.DataFrame) -> None:
    methods = at(runs, [Setting()]).groupby("method", sort=False)
    figure, grid = panels(1, 4)
    titles = {"f1": "F1", "shd": "SHD", "sid_low": "SID, lower bound", "sid_high": "SID, upper bound"}
    for axes, (measure, title) in zip(grid, titles.items(), strict=True):
        axes.boxplot([group[measure] for _, group in methods], orientation="horizontal")
        axes.set(title=title, yticklabels=[name * (axes is grid[0]) for name, _ in methods])
        axes.invert_yaxis()
    table = methods[[*MEASURES, "sid_low", "sid_high", "seconds"]].mean().assign(tables=methods.size())
    publish(out, "tracer-boxes", table, figure)


def sweeps(out: Path, name: str, runs: pd.DataFrame, lines: dict[str, tuple[str, list[Setting]]]) -> None:
    """One row of panels for each sweep, and one column for each measure."""
    figure, grid = panels(len(lines), len(MEASURES), width=2.3)
    places, tables = iter(grid), {}
    for title, (varied, settings) in lines.items():
        tables[title] = (
            at(runs, settings).pivot_table(list(MEASURES), varied, "method", sort=False).sort_index()
        )
        for measure, label in MEASURES.items():
            curves(next(places), tables[title][measure], title=f"{label}, {title}")
    publish(out, name, pd.concat(tables), figure)


if __name__ == "__main__":
    parser = options(__doc__)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--tables", type=int, default=20, help="for figure 2; the paper has 100")
    parser.add_argument(
        "--repeats", type=int, default=3, help="tables for each point of a sweep; the paper has 100"
    )
    parser.add_argument("--max-columns", type=int, default=20, help="from 10; the paper goes to 50")
    parser.add_argument("--limit", type=float, default=60, help="CPU seconds for a baseline on one table")
    args = parser.parse_args()
    widths = range(10, args.max_columns + 1, 10)
    shares = {
        f"{width} columns": ("categorical", [Setting(columns=width, categorical=k / 10) for k in range(1, 6)])
        for width in widths[:3]
    }
    sizes = {
        "by rows": ("rows", [Setting(rows=rows) for rows in (200, 500, 1000, 2000, 4000)]),
        "by density": ("density", [Setting(density=k / 10) for k in range(1, 6)]),
        "by columns": ("columns", [Setting(columns=width) for width in widths]),
    }
    swept = [setting for _, settings in (sizes | shares).values() for setting in settings]
    tables = [(Setting(), index) for index in range(args.tables)]
    tables += [(setting, index) for index in range(args.repeats) for setting in swept]
    jobs = [(method, setting, args.seed + index) for setting, index in tables for method in args.methods]
    runs = collect(args.out / "tracer-runs.csv", jobs, args.limit)
    print(f"Out of time:\n{runs[runs.f1.isna()].dropna(axis=1).to_string(index=False)}")
    boxes(args.out, runs[runs.seed < args.seed + args.tables])
    for name, lines in {"tracer-categorical": shares, "tracer-sizes": sizes}.items():
        sweeps(args.out, name, runs[runs.seed < args.seed + args.repeats], lines)
