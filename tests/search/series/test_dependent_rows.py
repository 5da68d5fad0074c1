"""Searches and fits of series, panels and weighted rows, on tables whose graphs are known."""

import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import tscm
from tscm.app.cli.main import main

ROWS = 500  # for every table, so that the kernels compile once
TRUTH = {("x", "x", 1), ("x", "y", 1), ("x", "y", 4), ("y", "y", 1)}


def noise(seed, columns=3):
    return np.random.default_rng(seed).normal(size=(ROWS, columns))


def remembered(shocks, memory):
    return lfilter([1], [1, -memory], shocks, axis=0)


def triples(found):
    return set(found.edges[["cause", "effect", "lag"]].itertuples(index=False, name=None))


@pytest.fixture(scope="module")
def series():
    shocks = noise(0)
    x = remembered(shocks[:, 0], 0.6)
    y = remembered(lfilter([0, 1, 0, 0, -0.8], [1], x) + shocks[:, 1], 0.4)
    return pd.DataFrame({"day": pd.date_range("2024-01-01", periods=ROWS), "x": x, "y": y})


@pytest.fixture(scope="module")
def panel():
    patient = np.arange(ROWS) // 10
    return pd.DataFrame(2 * noise(1)[patient] + noise(2), columns=list("abc")).assign(patient=patient)


def test_lags_are_chosen_and_the_model_continues_the_calendar(series):
    found = tscm.discover(series.sample(frac=1, random_state=0), time="day")
    assert triples(found) == TRUTH
    assert set(found.edges.direction) == {"given"}
    assert found.summary_graph["x"]["y"]["lags"] == (1, 4)
    assert found.model.sample(1, history=series).day[0] == series.day.max() + pd.Timedelta(days=1)
    assert found.model.log_prob(series)[4:].mean() == pytest.approx(-np.log(2 * np.pi * np.e), abs=0.1)


def test_knowledge_holds_at_every_lag_or_at_the_one_that_it_names(series):
    known = tscm.Knowledge(tiers=[["day", "y"], ["x"]], required=[("y[t-3]", "x")])
    crossing = {
        edge for edge in triples(tscm.discover(series, None, known, "fast", time="day")) if "x" in edge
    }
    assert ("y", "x", 3) in crossing
    assert not any(edge[:2] == ("x", "y") for edge in crossing)
    with pytest.raises(tscm.InputError, match="into the past"):
        tscm.discover(series, knowledge=tscm.Knowledge(required=[("x", "y[t-1]")]), time="day")


def test_an_answer_about_one_step_leaves_the_lagged_edges(series):
    frame = series.assign(y=series.y + 2 * series.x)
    question = tscm.discover(frame, preset="fast", time="day").questions[0]
    answer = question.yes if question.first == "y" else question.no
    assert "--forbid 'x[t]' y" in str(question)
    edges = triples(tscm.discover(frame, None, answer, "fast", time="day"))
    assert ("x", "y", 4) in edges
    assert ("x", "y", 0) not in edges


def test_no_lag_crosses_a_unit_or_a_gap():
    visit, patient = np.tile([0, 1, 2, 4, 5], 100), np.arange(100).repeat(5)
    frame = pd.DataFrame({"visit": visit, "patient": patient, "x": noise(0)[:, 0]})
    table = tscm.discover(frame, preset="fast", time="visit", unit="patient", lags=1).table
    pairs = set(zip(*table.values[[table.names.index("x[t-1]"), table.names.index("x")]], strict=True))
    assert pairs == {(frame.x[row - 1], frame.x[row]) for row in np.flatnonzero(np.isin(visit, [1, 2, 5]))}


def test_trends_and_seasons_make_no_edges():
    t = np.arange(ROWS)
    values = noise(3) + np.outer(t / 100, [1, -2, 1]) + 2 * noise(4)[t % 7]
    found = tscm.discover(pd.DataFrame(values, columns=list("abc")).assign(t=t), time="t")
    assert found.edges.query("cause != effect").empty
    ahead = found.model.sample(14, paths=200).groupby("t").a.mean()
    assert np.corrcoef(ahead, noise(4)[ahead.index % 7, 0])[0, 1] > 0.95


@pytest.mark.parametrize("memory", [0.9, 1.0])
def test_undeclared_series_keep_only_their_true_link(memory):
    frame = pd.DataFrame(remembered(noise(5, 4), memory), columns=list("abcd"))
    found = tscm.discover(frame.assign(b=frame.a + frame.b))
    assert list(found.graph) == list(found.model.names) == list("abcd")
    assert {frozenset(edge) for edge in found.graph.edges} == {frozenset("ab")}
    assert [notice.columns for notice in found.notices] == [tuple("abcd")]


def test_an_undeclared_panel_has_no_edges_until_the_user_vouches_for_its_rows(panel):
    found = tscm.discover(panel)
    assert found.edges.empty
    assert set(found.graph) == set(found.model.names) == set(panel)
    assert [notice.columns for notice in found.notices if notice.topic == "rows"] == [("patient",)]
    assert not tscm.discover(panel, preset="fast", lags=0).edges.empty


def test_a_shuffled_panel_of_walks_is_put_in_the_order_of_its_visits():
    walks = noise(7, 4).reshape(10, 50, 4).cumsum(axis=1).reshape(ROWS, 4)
    patient, visit = np.divmod(np.arange(ROWS), 50)
    frame = pd.DataFrame(walks, columns=list("abcd")).assign(patient=patient, visit=visit)
    found = tscm.discover(frame.sample(frac=1, random_state=0), preset="fast")
    assert not found.graph.subgraph("abcd").edges


def test_a_column_of_the_units_is_judged_by_their_number(panel):
    size, unrelated = noise(6, 2)[panel.patient].T
    frame = panel.assign(size=size, unrelated=unrelated, a=panel.a + 3 * size, c=panel.c + panel.b)
    found = tscm.discover(frame, preset="fast", unit="patient")
    assert {frozenset(edge) for edge in found.graph.edges} == {frozenset(["size", "a"]), frozenset("bc")}
    assert found.graph["size"]["a"]["direction"] == "given"


def test_paths_keep_what_a_unit_keeps_and_follow_the_calendar(panel):
    visit = np.arange(ROWS) % 10
    frame = panel[["a", "patient"]].assign(visit=visit, sex=np.where(panel.patient % 2, "f", "m"))
    frame = frame.assign(age=panel.patient % 7 + 0.5 * visit, turn=np.array(list("xyz"))[visit % 3])
    model = tscm.fit(frame, [("a", "a", 1)], time="visit", unit="patient")
    drawn = model.sample(6, paths=50)
    assert (drawn.groupby("patient").sex.nunique() == 1).all()
    assert (drawn.sex == "f").mean() == 0.5
    np.testing.assert_allclose(drawn.groupby("patient").age.diff().dropna(), 0.5, atol=1e-4)
    assert drawn.turn.tolist() == ["xyz"[k % 3] for k in drawn.visit]
    assert np.isfinite(model.log_prob(frame)).all()


def test_the_effect_of_a_lagged_treatment_includes_its_later_mediators(series):
    low, high = tscm.discover(series, preset="fast", time="day", lags=5).estimate("x[t-2]", "y").interval
    assert low < 0.6 + 0.4 < high < low + 0.7  # through x[t-1], and through y[t-1]


def test_stability_resamples_units_and_lagged_rows(series, panel):
    options = {"preset": "fast", "resamples": 4, "workers": 1}
    assert not tscm.stability(panel, unit="patient", **options).graph.edges
    stable = tscm.stability(series, time="day", **options)
    assert triples(stable) >= TRUTH
    assert nx.is_directed_acyclic_graph(stable.graph)


def test_frequencies_give_the_result_of_the_repeated_table():
    cells = pd.DataFrame({"smokes": list("nnyy"), "ill": list("nyny"), "count": [260, 40, 80, 120]})
    repeated = cells.loc[cells.index.repeat(cells["count"])].drop(columns="count")
    weighted, plain = (
        tscm.discover(cells, preset="fast", weights="count"),
        tscm.discover(repeated, preset="fast"),
    )
    assert len(plain.edges) == 1
    pd.testing.assert_frame_equal(weighted.edges, plain.edges)


def test_sampling_weights_undo_selection_and_add_no_evidence():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 1000))
    chance = 0.2 + 0.8 * (x * y > 0)
    frame = pd.DataFrame({"x": x, "y": y, "w": 1000.5 / chance})[rng.random(1000) < chance].head(ROWS)
    assert not tscm.discover(frame.drop(columns="w")).edges.empty
    assert tscm.discover(frame, weights="w").edges.empty
    frame["w"] = np.exp(frame.x / 2)
    mean = tscm.fit(frame, [], weights="w").sample(20_000).x.mean()
    assert mean == pytest.approx(np.average(frame.x, weights=frame.w), abs=0.05)


def test_a_fit_takes_lags_or_chooses_them(series):
    for graph in (sorted(TRUTH), [("x", "y")]):
        edges = set(tscm.fit(series, graph, time="day").graph.edges)
        assert edges - {("x", "y")} == {("x[t-1]", "x"), ("x[t-1]", "y"), ("x[t-4]", "y"), ("y[t-1]", "y")}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"time": "dya"}, "Did you mean 'day'"),
        ({"time": "day", "lags": -1}, "`lags`"),
        ({"time": "day", "lags": 495}, "Use fewer lags"),
        ({"time": "day", "unit": "day"}, "different columns"),
        ({"weights": "x"}, "0 or more"),
        ({"unit": pd.Series([[1]] * ROWS)}, "must be a label"),
    ],
)
def test_mistakes_are_named(series, options, words):
    with pytest.raises(tscm.InputError, match=words):
        tscm.discover(series, **options)


def test_the_command_goes_from_a_series_to_a_forecast(series, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    series.to_csv("days.csv", index=False)
    assert not main(["discover", "days.csv", "--time", "day", "--json"])
    (tmp_path / "graph.json").write_text(printed := capsys.readouterr().out)
    assert {(edge["cause"], edge["effect"], edge["lag"]) for edge in json.loads(printed)["edges"]} == TRUTH
    assert not main(["fit", "days.csv", "--time", "day", "--graph", "graph.json", "--save", "m.tscm"])
    flags = ["-n", "3", "--history", "days.csv", "--do", "x=50", "--at", "1", "-o", "next.csv"]
    assert not main(["sample", "m.tscm", *flags])
    assert (pd.read_csv("next.csv").x == 50).tolist() == [False, True, False]
