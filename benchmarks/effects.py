"""Effects where the truth is known: on public sets, and the coverage of intervals on simulated tables.

    python benchmarks/effects.py sets tscm,ols,bcf FOLDER...
    python benchmarks/effects.py coverage [--tables 400] [--rows 300 500] [--discover]

A folder holds covariates.csv.gz, and outcomes.csv.gz with the columns case, t, y and effect (each row's true
one). bcf needs the package stochtree.

error     of the average effect, in standard deviations of the outcome
by_row    the root mean squared error of each row's effect (PEHE), in the same unit
covered   the share of 95% intervals that hold the true average effect
width     of those intervals, in the same unit
z         the error in standard errors: its mean should be 0, and its spread 1
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import tscm

SIZES = (300, 500, 1000, 2000, 5000)
KINDS = ("linear", "smooth", "varying", "steps", "binary", "skewed", "many", "selective", "dose", "missing")


def product(covariates, t, y):
    found = tscm.estimate(covariates.assign(t=t, y=y), "t", "y", adjust=list(covariates))
    return found.estimate, found.interval, found.by_row.to_numpy()


def ols(covariates, t, y):
    """Least squares, with White's standard error."""
    design = np.column_stack([t, np.ones(len(t)), matrix(covariates)])
    solver = np.linalg.pinv(design)
    effect, error = solver[0] @ y, np.linalg.norm(solver[0] * (y - design @ (solver @ y)))
    return effect, (effect - 1.96 * error, effect + 1.96 * error), np.full(len(t), effect)


def bcf(covariates, t, y):
    """Bayesian causal forests."""
    from stochtree import BCFModel

    model, settings = BCFModel(), {"random_seed": 0}
    model.sample(matrix(covariates), t.astype(float), y, num_gfr=10, num_mcmc=300, general_params=settings)
    draws = model.tau_hat_train
    return draws.mean(), np.quantile(draws.mean(axis=0), [0.025, 0.975]), draws.mean(axis=1)


ESTIMATORS = {"tscm": product, "ols": ols, "bcf": bcf}


def matrix(covariates):
    return pd.get_dummies(covariates, drop_first=True).to_numpy(float)


def judge(estimator, folder):
    covariates, rows = pd.read_csv(Path(folder, "covariates.csv.gz")), []
    for _, case in pd.read_csv(Path(folder, "outcomes.csv.gz")).groupby("case"):
        t, y, truth = case[["t", "y", "effect"]].to_numpy().T
        start, processor = time.perf_counter(), time.process_time()
        effect, (low, high), by_row = estimator(covariates, t, y)
        rows.append(
            {
                "error": abs(effect - truth.mean()) / y.std(),
                "by_row": np.sqrt(np.mean((by_row - truth) ** 2)) / y.std(),
                "covered": low <= truth.mean() <= high,
                "width": (high - low) / y.std(),
                "seconds": time.perf_counter() - start,
                "cpu": time.process_time() - processor,
            }
        )
    return pd.DataFrame(rows).mean()


def population(kind, rows, seed):
    """A confounded table, and each row's effect. The seed fixes the coefficients, whatever the rows."""
    count = 20 if kind == "many" else 5
    design, draw = np.random.default_rng([seed, 0]), np.random.default_rng([seed, rows])
    signs = design.choice([-1, 1], count)
    on_treatment, on_outcome = signs * design.uniform(0.3, 1, (2, count)) / np.sqrt(count)
    x = 0.9 * draw.normal(size=(rows, count)) + 0.4 * draw.normal(size=(rows, 1))
    group = draw.choice(3, rows, p=[0.5, 0.3, 0.2])
    noise, effect = draw.normal(size=rows), np.full(rows, design.uniform(0, 2))

    terms = x.copy()
    if kind in ("smooth", "dose"):
        terms[:, :3] = np.column_stack(
            [2 * np.sin(1.5 * x[:, 0]), np.abs(x[:, 1]) * 2 - 1.6, x[:, 2] * x[:, 3]]
        )
    elif kind == "steps":
        terms = np.where(x > design.uniform(-0.7, 0.7, count), 1.0, -1.0)
        terms[:, 0] *= np.where(group == 0, 1, -1)
    elif kind == "skewed":
        x, noise = np.exp(x), draw.standard_t(4, rows) * (0.5 + expit(x[:, 0]))
    elif kind == "varying":
        effect = effect + x[:, 0] + 0.5 * x[:, 1] ** 2 + (group == 1)
    tendency = (3 if kind == "selective" else 1.2) * terms @ on_treatment + 0.5 * (group == 1) - 0.4
    baseline = 2 * terms @ on_outcome + 0.5 * group

    t = tendency + draw.normal(size=rows) if kind == "dose" else 1.0 * (draw.random(rows) < expit(tendency))
    y = baseline + effect * t + noise
    if kind == "binary":
        y = 1.0 * (draw.random(rows) < expit(baseline - 1 + effect * t))
        effect = expit(baseline - 1 + effect) - expit(baseline - 1)
    if kind == "missing":
        x[:, :2] = np.where(draw.random((rows, 2)) < 0.3 * expit(x[:, 2:4]), np.nan, x[:, :2])
    table = pd.DataFrame(x).add_prefix("x").assign(group=np.array(list("abc"))[group], t=t, y=y)
    return table.assign(collider=t + y + draw.normal(size=rows)), effect


def coverage(tables, sizes, first_seed, discover):
    results = []
    for number in range(tables):
        kind, rows = KINDS[number % len(KINDS)], sizes[number // len(KINDS) % len(sizes)]
        seed = first_seed + number
        table, truth = population(kind, rows, seed)[0], population(kind, 100_000, seed)[1].mean()
        tiers = [list(table.columns[:-3]), ["t"], ["y", "collider"]]
        graph = tscm.discover(table, knowledge=tscm.Knowledge(tiers)).graph if discover else None
        found = tscm.estimate(table, "t", "y", graph=graph, tiers=tiers)
        (low, high), z = found.interval, (found.estimate - truth) / found.standard_error
        results.append((kind, rows, low <= truth <= high, z, (high - low) / table["y"].std()))

    results = pd.DataFrame(results, columns=["kind", "rows", "covered", "z", "width"]).assign(tables="all")
    for by in ("kind", "rows", "tables"):
        figures = {"covered": "mean", "z": ["mean", "std"], "width": "mean"}
        print(results.groupby(by, sort=False).agg(figures).round(3), end="\n\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    sets = commands.add_parser("sets")
    sets.add_argument("estimators", help=f"comma separated, of: {', '.join(ESTIMATORS)}")
    sets.add_argument("folders", nargs="+")
    simulated = commands.add_parser("coverage")
    simulated.add_argument("--tables", type=int, default=400)
    simulated.add_argument("--rows", type=int, nargs="+", default=SIZES)
    simulated.add_argument("--seed", type=int, default=0, help="that of the first table")
    simulated.add_argument("--discover", action="store_true", help="adjust by a graph found in the same rows")
    options = parser.parse_args()
    if options.command == "coverage":
        coverage(options.tables, options.rows, options.seed, options.discover)
    for folder in getattr(options, "folders", ()):
        for name in options.estimators.split(","):
            figures = "  ".join(
                f"{key} {value:.3f}" for key, value in judge(ESTIMATORS[name], folder).items()
            )
            print(f"{Path(folder).name:8}{name:6}{figures}", flush=True)
