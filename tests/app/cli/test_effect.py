import io
import json

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest

import tscm
from tscm.app.cli.main import main


@pytest.fixture
def file(tmp_path):
    age, chance, noise = np.random.default_rng(0).normal(size=(3, 300))
    drug = np.where(chance < age / 2, "drug", "placebo")
    table = pd.DataFrame({"age": age, "arm": drug, "gain": 3 * age + 2 * (drug == "drug") + noise})
    table.to_csv(tmp_path / "trial.csv", index=False)
    return str(tmp_path / "trial.csv")


def test_effect_prints_the_librarys_answer_and_writes_its_files(file, tmp_path, capsys):
    picture, rows = tmp_path / "effect.png", tmp_path / "rows.csv"
    outputs = ["--json", "--plot", str(picture), "--by-row", str(rows)]
    assert main(["effect", file, "arm", "gain", "--adjust", "age", "--by", "age", *outputs]) == 0
    answer, expected = (
        json.loads(capsys.readouterr().out),
        tscm.estimate(tscm.read_table(file), "arm", "gain", ["age"]),
    )
    assert answer["interval"] == list(expected.interval)
    assert answer["contrast"] == ["placebo", "drug"]
    assert [group["rows"] for group in answer["by"]["age"]] == [75] * 4
    assert picture.read_bytes().startswith(b"\x89PNG")
    np.testing.assert_allclose(pd.read_csv(rows)["effect"], expected.by_row)


def test_effect_discovers_a_graph_under_tiers(file, capsys):
    tiers = ["--tier", "age", "--tier", "arm", "--tier", "gain"]
    assert main(["effect", file, "arm", "gain", *tiers, "--preset", "fast", "--json"]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert answer["adjusted"] == ["age"]
    assert answer["estimate"] == pytest.approx(2, abs=0.4)


def test_effect_gives_no_number_for_a_confounded_pair(file, tmp_path, capsys):
    (tmp_path / "graph.dagitty").write_text("dag { age -> arm\n arm <-> gain }")
    assert main(["effect", file, "arm", "gain", "--graph", str(tmp_path / "graph.dagitty"), "--json"]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert (answer["identified"], answer["estimate"]) == (False, None)


@pytest.mark.parametrize(
    ("words", "named"), [(["arm", "gian"], "'gain'"), (["arm", "gain", "--plot", "a.txt"], ".png")]
)
def test_effect_names_a_mistake(file, words, named, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    assert main(["effect", file, *words]) == 2
    assert named in capsys.readouterr().err


def test_impute_fills_the_missing_cells_alone(tmp_path, capsys):
    x, y = (
        tscm.Continuous(0.0, dist.Normal(0, 1)),
        tscm.Continuous(tscm.Linear({"x": 2.0}), dist.Normal(0, 0.01)),
    )
    tscm.TSCM({"x": x, "y": y}).save(tmp_path / "model.tscm")
    (tmp_path / "rows.csv").write_text("x,y\n0.5,\n1.25,2.51\n")
    assert main(["impute", str(tmp_path / "model.tscm"), str(tmp_path / "rows.csv")]) == 0
    filled = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert filled["y"].tolist() == [pytest.approx(1, abs=0.05), 2.51]
