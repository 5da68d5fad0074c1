"""The main job, run in the current folder on the tscm that is installed beside this interpreter."""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
from sklearn.datasets import load_diabetes

import tscm


def command(words: str) -> str:
    program = Path(sys.executable).with_name("tscm")
    done = subprocess.run([program, *words.split()], capture_output=True, text=True)
    assert done.returncode == 0 and "Warning" not in done.stderr, done.stderr
    return done.stdout


assert tscm.__file__.startswith(sys.prefix), tscm.__file__
for name in tscm.__all__:
    getattr(tscm, name)

table = load_diabetes(as_frame=True, scaled=False).frame[["age", "sex", "bmi", "bp", "target"]]
table["sex"] = table["sex"].map({1: "one", 2: "two"})
for name in ("table.csv", "table.xlsx", "table.parquet"):
    tscm.write_table(table, name)
    pd.testing.assert_frame_equal(tscm.read_table(name), table, check_dtype=False)
tscm.plot_graph(tscm.random_model(3).graph)

assert json.loads(command("discover table.xlsx --json --save model.tscm --report page.html"))["edges"]
assert "bmi" in command("inspect table.parquet")
assert len(command("sample model.tscm --rows 3").splitlines()) == 4

# Workers must be started afresh, since a fork after JAX has started can hang.
script = "import jax, tscm; jax.numpy.ones(1); "
script += "tscm.stability(tscm.read_table('table.csv'), preset='fast', resamples=2, workers=2)"
done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
assert done.returncode == 0 and "fork" not in done.stderr, done.stderr
