"""Tables that break causal discovery tools, each with its right result."""

import json
import os
import subprocess
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tscm

ROWS = 800
EDGES = {("site", "dose"), ("age", "dose"), ("dose", "pain")}


def clinic(rows=ROWS, seed=0):
    rng = np.random.default_rng(seed)
    site, age = rng.choice(["north", "south", "None"], rows), rng.poisson(40, rows)
    dose = 0.2 * age + 3 * (site == "north") + rng.uniform(-1, 1, rows)
    pain = 0.1 * (dose - 9) ** 2 + 0.5 * dose + rng.uniform(-0.5, 0.5, rows)
    return pd.DataFrame({"site": site, "age": age, "dose": dose, "pain": pain})


TABLE = clinic()


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture(scope="module")
def model():
    return tscm.fit(TABLE, EDGES)


def edges(found):
    return set(found.graph.edges)


def told(found, *words):
    return any(all(word in notice for word in words) for notice in found.notices)


def test_the_clean_table():
    assert edges(tscm.discover(TABLE)) == EDGES


def test_constant_and_empty_columns_are_isolated():
    found = tscm.discover(TABLE.assign(one=1, void=np.nan))
    assert (edges(found), set(nx.isolates(found.graph))) == (EDGES, {"one", "void"})
    assert told(found, "'one'", "constant") and told(found, "'void'", "empty")


@pytest.mark.parametrize(
    ("extra", "group"),
    [
        ({"again": TABLE["dose"]}, ["dose", "again"]),
        ({"months": TABLE["age"] * 12}, ["age", "months"]),
        ({"total": TABLE["dose"] + TABLE["pain"]}, ["dose", "pain", "total"]),
        (dict(pd.get_dummies(TABLE["site"])), ["None", "north", "south"]),
    ],
    ids=["copy", "units", "total", "dummies"],
)
@pytest.mark.parametrize("kept", [False, True], ids=["inferred", "typed"])
def test_columns_that_follow_from_others(extra, group, kept):
    table = TABLE.assign(**extra)
    kinds = {"f": "continuous", "i": "discrete", "b": "categorical"}
    found = tscm.discover(table, {name: kinds[table[name].dtype.kind] for name in group} if kept else None)
    assert told(found, *map(repr, group))
    assert np.isfinite(found.edges["strength"]).all()
    among = found.edges[found.edges["cause"].isin(group) & found.edges["effect"].isin(group)]
    assert "supported" not in among["direction"].values


def test_identifiers_and_free_text_are_left_out(rng):
    extra = {
        "row": range(ROWS),
        "id": rng.permutation(2 * ROWS)[:ROWS] + 10**6,
        "name": [f"P {i}" for i in range(ROWS)],
    }
    found = tscm.discover(TABLE.assign(**extra))
    assert (edges(found), set(found.set_aside)) == (EDGES, set(extra))
    assert all(told(found, repr(name), "to keep it") for name in extra)


def test_a_category_with_hundreds_of_levels(rng):
    table = TABLE.assign(town=[f"town {i}" for i in rng.integers(0, 300, ROWS)])
    found = tscm.discover(table)
    assert table["town"].value_counts().min() == 1
    assert (edges(found), found.types["town"]) == (EDGES, "categorical")
    assert set(found.model.sample(500)["town"]) <= set(table["town"])


def test_nothing_causes_a_date(rng):
    days = pd.to_timedelta(30 * TABLE["pain"] + rng.uniform(0, 10, ROWS), "D")
    found = tscm.discover(TABLE.assign(day=pd.Timestamp("2024-01-01") + days))
    assert found.graph.in_degree("day") == 0 < found.graph.out_degree("day")
    assert told(found, "'day'", "dates")


def test_codes_and_pandas_types(rng):
    table = TABLE.assign(
        site=TABLE["site"].map({"north": 10115, "south": 50667, "None": 80331}),
        age=TABLE["age"].astype(float),
        flag=pd.array(rng.random(ROWS) < 0.5, "boolean"),
        rating=pd.array(rng.integers(1, 6, ROWS), "Int8"),
        grade=pd.Categorical(rng.choice(["low", "mid", "top"], ROWS), ["top", "mid", "low"], ordered=True),
    )
    found = tscm.discover(table)
    assert edges(found) == EDGES
    assert [name for name, kind in found.types.items() if kind == "categorical"] == ["site", "flag", "grade"]
    assert [name for name, kind in found.types.items() if kind == "discrete"] == ["age", "rating"]
    assert tscm.discover(table, {"rating": "categorical"}, preset="fast").types["rating"] == "categorical"


def test_missing_cells_keep_their_rows(rng):
    holes = rng.random(TABLE.shape) < 0.1
    found = tscm.discover(TABLE.astype(object).mask(holes, rng.choice(["", "NA", "?"], TABLE.shape)))
    assert (edges(found), found.table.rows) == (EDGES, ROWS)
    assert told(found, f"{holes.sum()} cells are missing")
    assert "None" in set(found.model.sample(100)["site"])


@pytest.mark.parametrize("cell", [np.inf, "unknown"])
def test_an_infinity_or_a_stray_word_is_named(cell):
    table = TABLE.astype({"dose": object})
    table.loc[41, "dose"] = cell
    with pytest.raises(ValueError, match=f"'dose' holds {cell!r} in row 42"):
        tscm.discover(table)


@pytest.mark.parametrize("shift", [10**9, 2**40])
def test_huge_and_tiny_values(shift):
    table = TABLE.assign(age=TABLE["age"] + shift, dose=TABLE["dose"] + 1e9, pain=TABLE["pain"] * 1e-12)
    found = tscm.discover(table)
    assert edges(found) == EDGES
    drawn = found.model.sample(4000)
    for name in ("age", "dose", "pain"):
        assert abs(drawn[name].median() - table[name].median()) < 0.2 * table[name].std()
        assert drawn[name].std() == pytest.approx(table[name].std(), rel=0.25, abs=0)


def test_outliers_zeros_and_ties_add_no_edge(rng):
    table = TABLE.assign(
        wild=np.append(1e8, rng.normal(size=ROWS - 1)),
        wilder=np.append(-1e12, rng.normal(size=ROWS - 1)),
        gain=np.where(rng.random(ROWS) < 0.93, 0, rng.lognormal(5, 1, ROWS)),
        tied=rng.choice([0.5, 1.25, 1.5, 7.75], ROWS),
    )
    found = tscm.discover(table)
    assert edges(found) == EDGES
    assert np.isfinite(found.model.log_prob(table)).all()


def test_order_names_labels_and_units_do_not_matter():
    table = tscm.random_model(columns=6, edges=8, seed=3).sample(ROWS)
    other = table.sample(frac=1, random_state=0).iloc[:, ::-1].copy()
    for name, kind in tscm.inspect(table)["type"].items():
        if kind == "categorical":
            other[name] = [f"{9 - code}" + "x" for code in other[name].cat.codes]
        elif kind == "continuous":
            other[name] = other[name] * 25.4 + 100
    names = {name: f"v{9 - index}" for index, name in enumerate(table)}
    expected = nx.relabel_nodes(tscm.discover(table).graph, names)
    assert edges(tscm.discover(other.rename(columns=names))) == set(expected.edges)


def test_the_hash_seed_does_not_matter(tmp_path):
    table = tscm.random_model(columns=6, edges=8, seed=3).sample(ROWS)
    table.to_parquet(tmp_path / "table.parquet")
    command = [sys.executable, "-m", "tscm", "discover", tmp_path / "table.parquet", "--json"]
    output = subprocess.check_output(
        command, env=os.environ | {"PYTHONHASHSEED": "7", "XDG_CACHE_HOME": str(tmp_path)}
    )
    assert {(edge["cause"], edge["effect"]) for edge in json.loads(output)["edges"]} == edges(
        tscm.discover(table)
    )


@pytest.mark.parametrize("names", [[3, 2, 1, 0], ['a "b", c.d', "größe", "</script><script>x", "=1+1"]])
def test_awkward_names(names, tmp_path):
    from tscm.app.html.report import write_report

    table, renamed = TABLE.set_axis(names, axis=1), dict(zip(TABLE, names, strict=True))
    found = tscm.discover(table, knowledge=tscm.Knowledge(tiers=[names[:2], names[2:]]))
    assert edges(found) == {(renamed[a], renamed[b]) for a, b in EDGES}
    found.model.save(tmp_path / "model.tscm")
    drawn = tscm.load(tmp_path / "model.tscm").do({names[1]: 30}).sample(5)
    assert drawn.columns.tolist() == names
    tscm.write_table(drawn, tmp_path / "drawn.csv")
    assert ",=" not in (tmp_path / "drawn.csv").read_text("utf-8")
    write_report(found, tmp_path / "page.html")
    assert "<script>x" not in (tmp_path / "page.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE.set_axis(["a", "b", "a", "c"], axis=1), "Two columns are named 'a'"),
        (TABLE[:0], "no rows"),
        (TABLE[:1], "one row"),
        (TABLE[["dose"]], "one column"),
    ],
)
def test_a_table_of_the_wrong_shape_is_explained(table, message):
    with pytest.raises(ValueError, match=message):
        tscm.discover(table)


def test_more_columns_than_rows(rng):
    found = tscm.discover(rng.normal(size=(20, 30)))
    assert len(found.graph) == 30
    assert len(found.graph.edges) <= 10  # of 435 independent pairs


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"tiers": [["age"], ["weight"]]}, "Tier 2 names 'weight'"),
        ({"required": [("age", "dose")], "forbidden": [("age", "dose")]}, "'age' -> 'dose' is both"),
        ({"required": [("age", "dose"), ("dose", "age")]}, "cycle"),
    ],
)
def test_bad_knowledge_is_named(entries, message):
    with pytest.raises(ValueError, match=message):
        tscm.discover(TABLE, knowledge=tscm.Knowledge(**entries))


@pytest.mark.parametrize("preset", ["default", "fast", "paper"])
def test_knowledge_holds_against_the_data(preset):
    knowledge = tscm.Knowledge([["pain"], ["dose"]], [("age", "site")], [("age", "dose")], max_parents=1)
    graph = tscm.discover(TABLE, knowledge=knowledge, preset=preset).graph
    assert graph.has_edge("age", "site")
    assert not graph.has_edge("dose", "pain") and not graph.has_edge("age", "dose")
    assert max(count for _, count in graph.in_degree) == 1


def test_experiments_orient_a_linear_gaussian_chain(rng):
    treated = np.arange(ROWS) % 2 == 0
    x = rng.normal(size=ROWS)
    y = np.where(treated, rng.normal(0, 1.4, ROWS), x + rng.normal(size=ROWS))
    found = tscm.discover({"x": x, "y": y, "z": y + rng.normal(size=ROWS)}, interventions={"y": treated})
    assert edges(found) == {("x", "y"), ("y", "z")}
    assert set(found.edges["direction"]) == {"supported"}


def test_an_unseen_level_is_named(model):
    with pytest.raises(ValueError, match=r"'site'.*'west'"):
        model.log_prob(TABLE.assign(site="west"))
    with pytest.raises(ValueError, match=r"'site'.*'west'"):
        model.do({"site": "west"})


def test_a_saved_model_keeps_its_labels(tmp_path):
    table = TABLE.assign(old=TABLE["age"] > 42, ward=pd.Categorical(TABLE["age"] % 3 * 10))[
        ["site", "old", "ward"]
    ]
    model = tscm.fit(table, [("old", "ward"), ("ward", "site")])
    model.save(tmp_path / "model.tscm")
    loaded = tscm.load(tmp_path / "model.tscm")
    assert loaded.types == model.types
    assert [type(cell) for cell in loaded.sample(1).astype(object).iloc[0]] == [str, bool, int]
    pd.testing.assert_frame_equal(loaded.sample(50, seed=4), model.sample(50, seed=4))
    np.testing.assert_array_equal(loaded.log_prob(table), model.log_prob(table))


def test_counterfactual_counts_and_categories():
    model = tscm.fit(TABLE, [("dose", "site"), ("dose", "age")])
    changed, same = model.counterfactual(TABLE, {"dose": 12.0}), model.counterfactual(TABLE, {"pain": 0.0})
    assert changed["age"].dtype.kind == "i"
    assert set(changed["site"]) <= set(TABLE["site"])
    assert (changed["age"] != TABLE["age"]).any()
    assert same[["site", "age"]].values.tolist() == TABLE[["site", "age"]].values.tolist()


def test_resamples_count_directions_apart_and_agree_on_a_dag(rng):
    x = rng.normal(size=ROWS)
    y = x + rng.normal(size=ROWS)
    table = {"x": x, "y": y, "z": x + 2 * y + rng.normal(size=ROWS), "rare": np.arange(ROWS) == 5}
    found = tscm.stability(table, resamples=8, workers=1)  # `rare` is constant in half of the resamples
    pairs = found.edges
    np.testing.assert_allclose(pairs["forward"] + pairs["backward"] + pairs["confounded"], pairs["frequency"])
    assert (pairs["backward"] > 0).any()
    assert nx.is_directed_acyclic_graph(found.graph)
    assert (len(found.graph.edges), list(nx.isolates(found.graph))) == (3, ["rare"])


def test_a_plot_shows_isolated_nodes_without_graphviz(rng, monkeypatch):
    monkeypatch.setenv("PATH", "")
    found = tscm.discover(TABLE.assign(one=1, noise=rng.normal(size=ROWS)))
    assert {text.get_text() for text in tscm.plot_graph(found).axes[0].texts} >= set(found.graph)


def test_repeated_rows_add_no_edge(rng):
    table = TABLE.assign(u=rng.normal(size=ROWS), v=rng.normal(size=ROWS), w=rng.poisson(9, ROWS))
    assert edges(tscm.discover(table.sample(frac=1, replace=True, random_state=0))) == EDGES


def test_a_long_table_reports_progress_and_can_be_interrupted(rng):
    table = clinic(25_000).join(pd.DataFrame(rng.normal(size=(25_000, 16))))
    steps = []

    def interrupt(step):
        steps.append(step)
        if len(steps) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tscm.discover(table, progress=interrupt)
    assert edges(tscm.discover(table, progress=steps.append)) == EDGES
    assert len(steps) > 4


def test_a_spreadsheet_export_gives_the_clean_graph(tmp_path):
    text = (
        "\ufeffClinic, 2024\n\n"
        + TABLE.to_csv(index=False, sep=";", decimal=",").replace(";", "; ")
        + ";;;\n"
    )
    (tmp_path / "export.csv").write_text(text, "utf-8", newline="\r\n")
    found = tscm.discover(tscm.read_table(tmp_path / "export.csv"))
    assert (edges(found), found.table.rows) == (EDGES, ROWS)


ODD_CELLS = [
    st.floats(-1e6, 1e6),
    st.sampled_from([0.0, 0.0, 0.0, 1e-9, 3.5, 1e15]),
    st.integers(-3, 3),
    st.integers(0, 10**7),
    st.booleans(),
    st.sampled_from(["a", "a", "a", "b", "None"]),
]


@st.composite
def odd_tables(draw):
    rows = draw(st.integers(10, 30))
    cell = st.sampled_from(ODD_CELLS).flatmap(lambda cell: st.sampled_from([cell, cell | st.none()]))
    column = cell.flatmap(lambda cell: st.lists(cell, min_size=rows, max_size=rows))
    return pd.DataFrame(dict(enumerate(draw(st.lists(column, min_size=2, max_size=3)))))


@settings(derandomize=True, deadline=None, max_examples=10)
@given(odd_tables())
def test_any_table_gives_a_valid_model_or_a_clear_error(table):
    before = table.copy(deep=True)
    try:
        found = tscm.discover(table)
    except tscm.InputError as error:
        assert str(error).endswith(".")
    else:
        assert nx.is_directed_acyclic_graph(found.graph)
        assert np.isfinite(found.model.log_prob(table)).all()
        assert found.model.sample(20).notna().all(axis=None)
    pd.testing.assert_frame_equal(table, before)
