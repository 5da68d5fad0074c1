"""The command as a process: at its limits under caps on memory and time, and when it is told to stop."""

import contextlib
import gzip
import os
import signal
import subprocess
import sys
import time

import numpy as np
import openpyxl
import pandas as pd
import psutil
import pytest

import tscm

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps and signals are those of Linux")
SECONDS = 120  # against a hang only
TSCM = [sys.executable, "-m", "tscm"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@contextlib.contextmanager
def started(*words):
    process = psutil.Popen([*TSCM, *words], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    try:
        yield process
    finally:
        if process.poll() is None:
            process.kill()


def wait_for(process, condition, megabytes=None):
    """Watch the memory in use, since a cap on addresses would count those that threads only reserve."""
    deadline = time.monotonic() + SECONDS
    while not condition():
        assert process.poll() is None or condition(), process.communicate()
        assert time.monotonic() < deadline
        with contextlib.suppress(psutil.NoSuchProcess):
            assert megabytes is None or process.memory_info().rss < megabytes * 2**20
        time.sleep(0.02)


def capped(*words, megabytes=500):
    with started(*words) as process:
        wait_for(process, lambda: process.poll() is not None, megabytes)
        return process.returncode, "".join(process.communicate())


def test_a_far_cell_of_a_workbook_is_named_unless_it_is_blank():
    book = openpyxl.Workbook()
    for row in [["a", "b"], [1, "x"], [2, "y"], [4, "x"]]:
        book.active.append(row)
    book.active["Z1048576"] = " "
    book.active["XFD1048576"] = 1
    book.save("book.xlsx")
    code, output = capped("inspect", "book.xlsx")
    assert code == 2 and "cell XFD1048576" in output


def test_a_small_file_of_too_many_cells_is_refused(tmp_path):
    million = gzip.compress(b"1,2,3,4\n" * 10**6)
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"a,b,c,d\n") + 25 * million)
    code, output = capped("inspect", "t.csv.gz")
    assert code == 2 and "limit of 50,000,000 cells" in output


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.xlsx"])
def test_the_limit_on_cells_can_be_moved(name):
    tscm.write_table({"a": range(300), "b": 1.5}, name)
    assert tscm.read_table(name, max_cells=700).shape == (300, 2)
    with pytest.raises(tscm.InputError, match="limit of 500 cells"):
        tscm.read_table(name, max_cells=500)


def test_a_huge_sample_streams_and_sigterm_leaves_no_file(tmp_path):
    tscm.TSCM({"x": tscm.Continuous()}).save("m.tscm")
    with started("sample", "m.tscm", "--rows", "2000000000", "-o", "big.csv") as process:
        wait_for(process, lambda: any(x.stat().st_size for x in tmp_path.glob(".*/big.csv")), megabytes=1500)
        process.terminate()
        assert process.communicate(timeout=SECONDS) == ("", "tscm: Stopped.\n")
    assert (process.returncode, os.listdir()) == (143, ["m.tscm"])


@pytest.mark.parametrize(
    ("victim", "number", "code", "message"),
    [
        ("command", signal.SIGTERM, 143, "Stopped"),
        ("worker", signal.SIGKILL, 1, "--checkpoint"),
    ],
)
def test_no_worker_outlives_stability(victim, number, code, message):
    pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["a", "b"]).to_csv(
        "t.csv", index=False
    )
    flags = ["--preset", "fast", "--workers", "2", "--resamples", "5000", "--checkpoint", "runs.json"]
    with started("stability", "t.csv", *flags) as process:
        wait_for(process, lambda: os.path.exists("runs.json"))
        workers = [child for child in process.children() if "LokyProcess" in " ".join(child.cmdline())]
        (process if victim == "command" else workers[0]).send_signal(number)
        _, errors = process.communicate(timeout=SECONDS)  # returns once no worker holds the pipes
    assert process.returncode == code
    said = [line for line in errors.splitlines() if not line.startswith("Searched")]
    assert len(said) == 1 and message in said[0]


def test_a_truncated_entry_of_the_compilation_cache_heals(tmp_path):
    script = """
import pathlib
from tscm._util.compilation_cache import use_cache
use_cache()
import jax
double = jax.jit(lambda x: 2 * x)
double(1.0)
(entry,) = pathlib.Path("tscm").iterdir()
entry.write_bytes(entry.read_bytes()[:20])
jax.clear_caches()
print(double(2.0), entry.stat().st_size > 20)
"""
    own = {name: value for name, value in os.environ.items() if not name.startswith(("JAX_", "TSCM_"))}
    environment = own | {"XDG_CACHE_HOME": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("4.0 True\n", "")
