import io
import json
import os
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import tscm
from tscm.app.cli.commands import _show_edges
from tscm.app.cli.main import main

ROWS = 600


@pytest.fixture(autouse=True)
def clinic(tmp_path, monkeypatch):
    """A folder with table.csv, in which drug -> heart rate <- age, and that graph in graph.txt."""
    rng = np.random.default_rng(1)
    age, drug = rng.integers(20, 80, ROWS), rng.choice(["none", "low", "high"], ROWS)
    rate = 60 + 0.3 * age - 12 * (drug == "high") + rng.uniform(-3, 3, ROWS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    pd.DataFrame({"id": range(ROWS), "age": age, "drug": drug, "heart rate": rate}).to_csv(
        "table.csv", index=False
    )
    (tmp_path / "graph.txt").write_text('age -> "heart rate" <- drug')


@pytest.fixture
def command(capsys):
    def run(*words, code=0):
        assert main(words) == code
        return capsys.readouterr()

    return run


def pairs(output):
    return {(edge["cause"], edge["effect"]): edge["direction"] for edge in json.loads(output.out)["edges"]}


def table(output):
    return pd.read_csv(io.StringIO(output.out))


def test_discover_prints_types_and_edges_and_writes_its_outputs(command):
    output = command("discover", "table.csv", "--save", "m.tscm", "--graph", "g.dot", "--report", "r.html")
    rows = [line.split() for line in output.out.splitlines()]
    assert ["id", "set", "aside"] in rows
    assert ["drug", "categorical"] in rows
    assert ["drug", "-->", "heart", "rate"] in [row[:4] for row in rows]
    assert "'id' is set aside" in output.err
    truth = {("age", "heart rate"), ("drug", "heart rate")}
    assert set(tscm.load("m.tscm").graph.edges) == set(tscm.read_graph("g.dot").edges) == truth
    assert os.path.getsize("r.html")


def test_json_is_strict_and_knowledge_comes_from_flags_and_files(command, tmp_path):
    (tmp_path / "known.txt").write_text("requiredirect\nheart.rate age\n")
    flags = ["--knowledge", "known.txt", "--tier", "drug", "--tier", "heart rate", "--forbid", "drug", "age"]
    output = command(
        "discover", "table.csv", "--json", "--type", "age=continuous", "--preset", "fast", *flags
    )
    assert json.loads(output.out, parse_constant=pytest.fail)["types"]["age"] == "continuous"
    assert pairs(output) == {("heart rate", "age"): "given", ("drug", "heart rate"): "given"}


def test_inspect(command):
    found = json.loads(command("inspect", "table.csv", "--json", "--missing", "none").out)
    assert found["rows"] == ROWS
    assert [column["type"] for column in found["columns"]] == [
        "set aside",
        "discrete",
        "categorical",
        "continuous",
    ]
    assert found["columns"][2]["missing"] == (pd.read_csv("table.csv")["drug"] == "none").sum()


def test_fit_then_sample_and_score(command):
    command("fit", "table.csv", "--graph", "graph.txt", "--save", "m.tscm")
    plain = table(command("sample", "m.tscm", "--do", "drug=none"))
    treated = table(command("sample", "m.tscm", "--do", "drug=high", "--do", "age-=10"))
    assert set(treated["drug"]) == {"high"}
    assert (treated["age"] == plain["age"] - 10).all()
    assert (treated["heart rate"] - plain["heart rate"]).mean() == pytest.approx(-15, abs=1)

    scores = table(command("score", "m.tscm", "table.csv", "--by-variable"))
    np.testing.assert_allclose(scores["log_prob"], tscm.load("m.tscm").log_prob(pd.read_csv("table.csv")))
    np.testing.assert_allclose(scores.iloc[:, 1:].sum(axis=1), scores["log_prob"], rtol=1e-5)
    assert "'drug' cannot be 'double'" in command("sample", "m.tscm", "--do", "drug=double", code=2).err


def test_effect_and_impute(command):
    words = ["effect", "table.csv", "drug", "heart rate", "--adjust", "age", "--contrast", "none", "high"]
    assert json.loads(command(*words, "--json").out)["estimate"] == pytest.approx(-12, abs=0.6)

    tscm.TSCM({"x": tscm.Continuous(5.0)}).save("m.tscm")
    tscm.write_table({"id": ["a", "b"], "x": [1.5, None]}, "holes.csv")
    filled = table(command("impute", "m.tscm", "holes.csv"))
    assert filled["x"][0] == 1.5 and abs(filled["x"][1] - 5) < 5


def test_check_finds_a_missing_edge(command, tmp_path):
    (tmp_path / "short.txt").write_text('age -> "heart rate"')
    command("fit", "table.csv", "--graph", "short.txt", "--save", "m.tscm")
    assert "'drug' and 'heart rate' are dependent" in command("check", "m.tscm", "table.csv").out
    assert json.loads(command("check", "m.tscm", "table.csv", "--json").out)["passed"] is False


def test_stability_resumes_and_runs_on_a_cluster(command):
    from distributed import LocalCluster

    words = ["stability", "table.csv", "--preset", "fast", "--json", "--resamples"]
    command(*words, "2", "--workers", "1", "--checkpoint", "runs.jsonl")
    resumed = command(*words, "4", "--workers", "1", "--checkpoint", "runs.jsonl")
    with LocalCluster(
        n_workers=1, processes=False, dashboard_address=None, host="127.0.0.1", protocol="tcp"
    ) as cluster:
        assert command(*words, "4", "--scheduler", cluster.scheduler_address).out == resumed.out
    expected = tscm.stability(pd.read_csv("table.csv"), preset="fast", resamples=4, workers=1)
    assert json.loads(resumed.out)["pairs"] == expected.edges.to_dict("records")


def test_simulate_writes_rows_of_the_model_that_it_saves(command):
    command(
        "simulate",
        "--columns",
        "3",
        "-n",
        "50",
        "-o",
        "t.parquet",
        "--save",
        "m.tscm",
        "--graph",
        "g.graphml",
    )
    model = tscm.load("m.tscm")
    pd.testing.assert_frame_equal(tscm.read_table("t.parquet"), model.sample(50), check_categorical=False)
    assert set(tscm.read_graph("g.graphml").edges) == set(model.graph.edges)


def test_direction_of_one_pair_and_of_all(command):
    one = json.loads(command("direction", "table.csv", "--json", "heart rate", "drug").out)
    every = json.loads(command("direction", "table.csv", "--json").out)["pairs"]
    assert one["lean"] == tscm.direction(pd.read_csv("table.csv")[["drug", "heart rate"]]).lean
    assert len(every) == 3
    assert (one["lean"], one["other"]) in [(pair["lean"], pair["other"]) for pair in every]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "COMMAND"),
        (["discover", "nothing.csv"], "No such file"),
        (["discover", "table.csv", "--jsn"], "--jsn"),
        (["discover", "table.csv", "--type", "Age=discrete"], "Did you mean 'age'"),
        (["discover", "table.csv", "--type", "age"], "equals sign"),
        (["discover", "table.csv", "--require", "age", "weight"], "'weight', which is not a column"),
        (["discover", "table.csv", "--seed", "-1"], "seed"),
        (["discover", "table.csv", "--graph", "./table.csv"], "is an input"),
        (["discover", "table.csv", "--save", "x", "--report", "x"], "Two outputs"),
        (["discover", "nothing.csv", "--save", "no/folder/m.tscm"], "Cannot write"),
        (["discover", "table.csv", "--save", "."], "folder"),
        (["discover", "table.csv", "--graph", "g.png"], "must end with"),
        (["direction", "table.csv", "age"], "two different columns"),
        (["sample", "table.csv"], "model file"),
    ],
)
def test_bad_input_gets_one_plain_message(command, words, message):
    output = command(*words, code=2)
    assert (output.out, output.err.count("\n")) == ("", 1)
    assert message in output.err
    assert sorted(os.listdir()) == ["graph.txt", "table.csv"]


def test_names_cannot_drive_the_terminal(command):
    frame = pd.read_csv("table.csv").rename(columns={"age": "a\x1b[2Jge", "id": "i\x07d"})
    frame.to_csv("odd.csv", index=False)
    for name in ("inspect", "direction"):
        text = "".join(command(name, "odd.csv"))
        assert r"a\x1b[2Jge" in text
        assert text.replace("\n", "").isprintable()


def test_a_piped_table_shows_each_name_whole_and_as_it_is(command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    names = {"age": "[bold]age[/bold] :smile:", "drug": "a very long name " * 20 + "ends"}
    pd.read_csv("table.csv").rename(columns=names).to_csv("odd.csv", index=False)
    lines = command("inspect", "odd.csv").out.splitlines()
    assert all(any(line.startswith(name) for line in lines) for name in names.values())


@pytest.mark.parametrize("name", ["rows.csv.gz", "rows.parquet", "rows.xlsx"])
def test_a_long_sample_comes_in_independent_pieces(command, monkeypatch, name):
    monkeypatch.setattr("tscm.app.cli.commands._PIECE_ROWS", 40)
    model = tscm.TSCM({"x": tscm.Continuous()})
    model.save("m.tscm")
    command("sample", "m.tscm", "-n", "100", "--seed", "3", "-o", name)
    rows = tscm.read_table(name)
    pd.testing.assert_frame_equal(rows[:40], model.sample(40, 3), check_exact=True)
    assert len(rows) == rows["x"].nunique() == 100
    assert "Write CSV" in command("sample", "m.tscm", "-n", "2000000000", "-o", "big.xlsx", code=2).err


def imported_by(*words):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "tscm", *words], capture_output=True, text=True
    )
    assert done.returncode == 0
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_commands_import_only_what_they_need():
    assert not imported_by("discover", "--help") & {"numpy", "pandas", "jax", "networkx", "rich"}
    imported = imported_by("discover", "table.csv")
    assert "jax" in imported
    assert not imported & {"numpyro", "optax", "sklearn", "scipy.stats", "matplotlib"}


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [sys.executable, "-m", "tscm", "inspect", "table.csv"], stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_ctrl_c_stops_a_search_and_leaves_no_file(command, monkeypatch):
    monkeypatch.setattr("tscm.app.cli.terminal._LOG_SECONDS", -1)
    monkeypatch.setattr("tscm.app.cli.terminal.notice", interrupting_once(tscm.app.cli.terminal.notice))
    assert command("discover", "table.csv", "--save", "m.tscm", code=130) == ("", "tscm: Stopped.\n")
    assert sorted(os.listdir()) == ["graph.txt", "table.csv"]


def interrupting_once(notice):
    calls = iter([lambda _: signal.default_int_handler(signal.SIGINT, None)])
    return lambda *texts: next(calls, notice)(*texts)


def test_a_sample_can_keep_the_holes_of_its_table(tmp_path):
    values = np.random.default_rng(0).normal(size=500)
    tscm.fit({"x": np.where(np.arange(500) % 4, values, np.nan), "y": values[::-1]}, []).save(tmp_path / "m")
    for flags, share in [([], 0.0), (["--missing"], 0.25)]:
        assert not main(["sample", str(tmp_path / "m"), "-o", str(tmp_path / "rows.csv"), *flags])
        assert pd.read_csv(tmp_path / "rows.csv")["x"].isna().mean() == pytest.approx(share, abs=0.05)


def test_the_edge_table_marks_each_kind_of_edge(capsys):
    labels = {"supported": "-->", "uncertain": "-?>", "confounded": "<->"}
    _show_edges(pd.DataFrame({"cause": "a", "effect": "b", "direction": list(labels)}))
    rows = [line.split() for line in capsys.readouterr().out.splitlines()[1:4]]
    assert {row[3]: row[1] for row in rows} == labels
