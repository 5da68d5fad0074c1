"""Seconds for the first call and a second one of each public function and command, on two tables.

The functions share one process and an empty cache, so a first call pays for what no earlier line has imported
or compiled. Each command is then run once, in a new process with that cache, and two also with none.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import partial

import jax
from hard_tables import hard_table

import tscm

RESAMPLES = 2
SIZES = {"small": (1000, 10), "large": (20_000, 12)}


def clocks():
    """The wall time, and the CPU time of this process and of its finished children."""
    return time.perf_counter(), sum(os.times()[:4])


def timed(name, call, times=2):
    figures = []
    for _ in range(times):
        wall, cpu = clocks()
        result = jax.block_until_ready(call())
        wall_after, cpu_after = clocks()
        figures.append(f"{wall_after - wall:8.2f} ({cpu_after - cpu:5.2f})")
    print(f"  {name:<28}{''.join(figures)}", flush=True)
    return result


def searches(table, types, truth, pair):
    timed("write_table", lambda: tscm.write_table(table, "table.csv"))
    timed("read_table", lambda: tscm.read_table("table.csv"))
    timed("inspect", lambda: tscm.inspect(table))
    found = timed("discover", lambda: tscm.discover(table, types))
    timed("discover, fast", lambda: tscm.discover(table, types, preset="fast"))
    timed("found.model", lambda: found.model, times=1)
    timed("as_html", lambda: tscm.as_html(found))
    timed("write_report", lambda: tscm.write_report(found, "report.html"))
    timed("TRACER.fit, fast", lambda: tscm.TRACER(types, preset="fast").fit(table))
    timed("stability, fast", lambda: tscm.stability(table, types, preset="fast", resamples=RESAMPLES))
    timed("direction", lambda: tscm.direction(table[pair]))
    timed("directions, 5 columns", lambda: tscm.directions(table.iloc[:, :5]))
    timed("compare", lambda: tscm.compare(found.graph, truth))
    timed("write_graph, read_graph", lambda: (tscm.write_graph(found, "g.dot"), tscm.read_graph("g.dot")))
    effect = timed("estimate", lambda: tscm.estimate(table, *pair, graph=truth, types=types))
    timed("plot_graph", lambda: tscm.plot_graph(found).savefig("plot.png"))
    timed("plot_pair", lambda: tscm.plot_pair(table[pair]).savefig("plot.png"))
    timed("plot_effect", lambda: tscm.plot_effect(effect).savefig("plot.png"))


def models(table, types, truth, pair):
    (cause, effect), rows = pair, len(table)
    usual, other = ({cause: value} for value in table[cause].value_counts().index[:2])
    gaps = table.assign(**{cause: table[cause].mask(table.index % 100 == 0)})
    mediators = [name for name in table if name not in pair][:1]
    model = timed("fit", lambda: tscm.fit(table, truth, types))
    timed("sample", lambda: model.sample(rows))
    timed("log_prob", lambda: model.log_prob(table))
    timed("contributions", lambda: model.contributions(table))
    timed("do, sample", lambda: model.do(usual).sample(rows))
    timed("effect", lambda: model.effect(effect, usual, other))
    timed("counterfactual", lambda: model.counterfactual(table, other))
    timed("mediation", lambda: model.mediation(effect, usual, other, through=mediators))
    timed("attribute_shift", lambda: tscm.attribute_shift(model, model.do(other), effect))
    timed("sample_given", lambda: model.sample_given({effect: table[effect].iloc[0]}, rows))
    timed("impute, 1% of a column", lambda: model.impute(gaps))
    timed("predict, 1% of the rows", lambda: model.predict(table[::100], cause))
    arrays = timed("encode, decode", lambda: model.encode(model.decode(model.encode(table))))
    timed("draw", lambda: model.draw(jax.random.key(0), rows))
    timed("log_prob of arrays", lambda: model.log_prob(arrays))
    timed("save, load", lambda: (model.save("model.tscm"), tscm.load("model.tscm")))
    timed("identifiability", model.identifiability)
    timed("check_model", lambda: tscm.check_model(model, table))
    timed("plot_tree", lambda: tscm.plot_tree(model, effect).savefig("plot.png"))
    timed("plot_regions", lambda: tscm.plot_regions(model, effect, table).savefig("plot.png"))
    timed("plot_noise", lambda: tscm.plot_noise(model, table).savefig("plot.png"))
    timed("plot_samples", lambda: tscm.plot_samples(model, table).savefig("plot.png"))
    written = timed("random_model", lambda: tscm.random_model(len(types), leaves="linear", seed=2000))
    drawn, last = written.sample(rows), written.order[-1]
    timed("optimize, one mechanism", lambda: tscm.optimize(written, drawn, variables=[last]))
    timed("check_laws, one leaf", lambda: tscm.check_laws(tscm.Linear({"x": 2.0})))


def commands(table, types, truth, pair):
    tscm.write_table(table, "table.csv")
    tscm.write_table(table.assign(**{pair[0]: table[pair[0]].mask(table.index % 100 == 0)}), "gaps.csv")
    tscm.write_graph(truth, "truth.dot")
    for name, arguments in {
        "--help": "",
        "inspect": "table.csv",
        "discover --save": "found.tscm table.csv",
        "stability": f"table.csv --preset fast --resamples {RESAMPLES}",
        "direction": f"table.csv {' '.join(pair)}",
        "effect": f"table.csv {' '.join(pair)} --graph truth.dot",
        "fit": "table.csv --graph truth.dot --save model.tscm",
        "sample": f"model.tscm --rows {len(table)} --output out.csv",
        "score": "model.tscm table.csv --output out.csv",
        "impute": "model.tscm gaps.csv --output out.csv",
        "check": "model.tscm table.csv",
        "simulate": f"--columns {len(types)} --rows {len(table)} --seed 2000 --output out.csv",
    }.items():
        words = [sys.executable, "-m", "tscm", *name.split(), *arguments.split()]
        run = partial(subprocess.run, words, check=True, capture_output=True)
        timed(f"tscm {name}", run, times=1)
        if name in ("discover --save", "sample") and table.shape == SIZES["small"]:
            timed("  with no cache", partial(run, env=os.environ | {"TSCM_CACHE_DIR": ""}), times=1)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (searches, models, commands)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--seed", type=int, default=2000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["TSCM_CACHE_DIR"] = os.path.abspath("cache")
        for rows, columns in map(SIZES.get, options.sizes):
            table, types, truth = hard_table(options.seed, columns, columns, rows)
            pair = next([a, b] for a, b in truth.edges if types[b] != "categorical")
            print(f"{rows:,} rows by {columns} columns: first and second call, in wall (and CPU) seconds")
            for part in options.parts:
                parts[part](table, types, truth, pair)
