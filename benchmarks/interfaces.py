"""Seconds for the first call and a second one of each public function and command, on one table."""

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

RESAMPLES = 4


def timed(name, call):
    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        result = jax.block_until_ready(call())
        seconds.append(time.perf_counter() - start)
    print(f"  {name:<28}{seconds[0]:7.2f}{seconds[1]:7.2f}", flush=True)
    return result


def searches(table, types, truth, pair):
    timed("write_table", lambda: tscm.write_table(table, "table.csv"))
    timed("read_table", lambda: tscm.read_table("table.csv"))
    timed("inspect", lambda: tscm.inspect(table))
    timed("discover, fast", lambda: tscm.discover(table, types, preset="fast"))
    found = timed("discover", lambda: tscm.discover(table, types))
    timed("TRACER.fit", lambda: tscm.TRACER(types).fit(table))
    timed(f"stability, {RESAMPLES} resamples", lambda: tscm.stability(table, types, resamples=RESAMPLES))
    timed("direction", lambda: tscm.direction(table[pair]))
    timed("directions", lambda: tscm.directions(table, types))
    timed("compare", lambda: tscm.compare(found.graph, truth))
    timed("write_graph, read_graph", lambda: (tscm.write_graph(found, "g.dot"), tscm.read_graph("g.dot")))
    timed("plot_graph", lambda: tscm.plot_graph(found).savefig("plot.png"))
    timed("plot_pair", lambda: tscm.plot_pair(table[pair]).savefig("plot.png"))
    timed("as_html", lambda: tscm.as_html(found))
    timed("write_report", lambda: tscm.write_report(found, "report.html"))


def models(table, types, truth, pair):
    (cause, effect), rows = pair, len(table)
    usual, other = table[cause].value_counts().index[:2]
    gaps = table.assign(**{cause: table[cause].mask(table.index % 100 == 0)})
    model = timed("fit", lambda: tscm.fit(table, truth, types))
    timed("sample", lambda: model.sample(rows))
    timed("log_prob", lambda: model.log_prob(table))
    timed("contributions", lambda: model.contributions(table))
    timed("do, sample", lambda: model.do({cause: usual}).sample(rows))
    timed("effect", lambda: model.effect(effect, {cause: usual}, {cause: other}))
    timed("counterfactual", lambda: model.counterfactual(table, {cause: other}))
    timed("sample_given", lambda: model.sample_given({effect: table[effect].iloc[0]}, rows))
    timed("impute, 1% of a column", lambda: model.impute(gaps))
    arrays = timed("encode, decode", lambda: model.encode(model.decode(model.encode(table))))
    timed("draw", lambda: model.draw(jax.random.key(0), rows))
    timed("log_prob of arrays", lambda: model.log_prob(arrays))
    timed("save, load", lambda: (model.save("model.tscm"), tscm.load("model.tscm")))
    timed("identifiability", model.identifiability)
    timed("check_model", lambda: tscm.check_model(model, table))
    timed("check_laws, one mechanism", lambda: tscm.check_laws(model[effect], model.mechanisms))
    timed("plot_tree", lambda: tscm.plot_tree(model, effect).savefig("plot.png"))
    timed("plot_regions", lambda: tscm.plot_regions(model, effect, table).savefig("plot.png"))
    timed("plot_noise", lambda: tscm.plot_noise(model, table).savefig("plot.png"))
    timed("plot_samples", lambda: tscm.plot_samples(model, table).savefig("plot.png"))
    written = timed("random_model", lambda: tscm.random_model(len(types), leaves="linear", seed=2000))
    drawn = written.sample(rows)
    timed("optimize", lambda: tscm.optimize(written, drawn))


def commands(table, types, truth, pair):
    """Each command starts with an empty compilation cache, and then finds what it left there."""
    tscm.write_table(table, "table.csv")
    tscm.write_graph(truth, "truth.dot")
    for name, arguments in {
        "--help": "",
        "inspect": "table.csv",
        "discover": "table.csv",
        "discover --report": "report.html table.csv",
        "stability": f"table.csv --resamples {RESAMPLES}",
        "direction": f"table.csv {' '.join(pair)}",
        "fit": "table.csv --graph truth.dot --save model.tscm",
        "sample": f"model.tscm --rows {len(table)} --output out.csv",
        "score": "model.tscm table.csv --output out.csv",
        "check": "model.tscm table.csv",
        "simulate": f"--columns {len(types)} --rows {len(table)} --seed 2000 --output out.csv",
    }.items():
        words = [sys.executable, "-m", "tscm", *name.split(), *arguments.split()]
        environment = os.environ | {"XDG_CACHE_HOME": tempfile.mkdtemp(dir=".")}
        run = partial(subprocess.run, words, env=environment, check=True, capture_output=True)
        timed(f"tscm {name}", run)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (searches, models, commands)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("rows", type=int)
    parser.add_argument("columns", type=int)
    parser.add_argument("--seed", type=int, default=2000)
    options = parser.parse_args()
    table, types, truth = hard_table(options.seed, options.columns, options.columns, options.rows)
    pair = next([a, b] for a, b in truth.edges if types[b] != "categorical")
    print(f"{options.rows:,} rows by {options.columns} columns: first, second")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        parts[options.part](table, types, truth, pair)
