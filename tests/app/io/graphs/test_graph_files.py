import json
import shutil
import subprocess

import networkx as nx
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tscm

AWKWARD = [
    "heart rate",
    'say "hi"',
    "a,b;c",
    "größe",
    "<script>",
    "=1+1",
    "edge",
    "a:b",
    "x\\ny",
    "&lt;",
    "NA",
    7,
]
SUFFIXES = [".dot", ".graphml", ".dagitty", ".txt", ".csv", ".tsv"]


@pytest.fixture
def awkward():
    graph = nx.path_graph(AWKWARD, nx.DiGraph)
    graph.add_node("alone")
    return graph


@pytest.fixture
def unsure():
    graph = nx.DiGraph()
    graph.add_edge("dose", "age", direction="uncertain", strength=0.5, evidence=0.3)
    graph.add_edge("dose", "pain", direction="given", strength=0.25, evidence=float("nan"))
    return graph


def read(tmp_path, text, name="graph.txt", **options):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return tscm.read_graph(tmp_path / name, **options)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_awkward_names_come_back(awkward, suffix, tmp_path):
    tscm.write_graph(awkward, tmp_path / f"g{suffix}")
    back = tscm.read_graph(tmp_path / f"g{suffix}", awkward.nodes)
    assert set(back.edges) == set(awkward.edges)
    assert ("alone" in back) == (suffix not in (".csv", ".tsv"))


@pytest.mark.parametrize("suffix", [".dot", ".graphml"])
def test_an_uncertain_arrow_keeps_its_lean_and_its_mark(unsure, suffix, tmp_path):
    tscm.write_graph(unsure, tmp_path / f"g{suffix}")
    back = tscm.read_graph(tmp_path / f"g{suffix}")
    assert set(back.edges) == set(unsure.edges)
    assert [(a, b) for a, b, mark in back.edges.data("direction") if mark == "uncertain"] == [("dose", "age")]


def test_an_uncertain_arrow_is_undirected_for_dagitty_and_tetrad(unsure, tmp_path):
    for name in ("g.dagitty", "g.txt", "g.csv"):
        tscm.write_graph(unsure, tmp_path / name)
    dagitty = 'pdag {\n"dose"\n"age"\n"pain"\n"dose" -- "age"\n"dose" -> "pain"\n}\n'
    tetrad = "Graph Nodes:\ndose;age;pain\n\nGraph Edges:\n1. dose --- age\n2. dose --> pain\n\n"
    assert (tmp_path / "g.dagitty").read_text() == dagitty
    assert (tmp_path / "g.txt").read_text() == tetrad
    assert pd.read_csv(tmp_path / "g.csv")["direction"].tolist() == ["uncertain", "given"]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_two_opposite_arcs_come_back(suffix, tmp_path):
    graph = nx.DiGraph([("a", "b"), ("b", "a"), ("b", "c")])
    tscm.write_graph(graph, tmp_path / f"g{suffix}")
    assert set(tscm.read_graph(tmp_path / f"g{suffix}").edges) == set(graph.edges)


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_graphviz_draws_every_name_as_it_is(awkward, tmp_path):
    tscm.write_graph(awkward, tmp_path / "g.dot")
    drawn = json.loads(subprocess.check_output(["dot", "-Tjson", tmp_path / "g.dot"]))
    texts = [step["text"] for node in drawn["objects"] for step in node["_ldraw_"] if "text" in step]
    assert texts == [str(name) for name in awkward]
    assert len(drawn["edges"]) == len(awkward.edges)


@pytest.mark.parametrize(
    "text",
    [
        'strict digraph G { size=3; node [shape=box]; /* x */ a:n -> {b "c d"} [label=<<b>x</b>>] // y\n}',
        'digraph { subgraph cluster_0 { edge [dir=back]; b -> a } a -> "c d"; b -> "c d" [style=invis] }',
        'dag {\nbb="0,0,1,1"\na [exposure,pos="-1.2,0.3"]\nb <- a -> "c d"\n}',
        'a->b\r\na --> "c d"\r\n',
        "\ufeffGraph Nodes:\na,b,c.d\n\nGraph Edges:\n1. a --> b dd\n2. c.d <-- a\n\nGraph Attributes:\nB: 1",
        "My graph\n\nTo;From;weight\nb;a;0,5\nc d;a;1\n;;\n",
        "a\tb\na\tc d\n",
        '{"types": {}, "edges": [{"cause": "a", "effect": "b"}, ["a", "c d"]]}',
    ],
)
def test_graphs_as_other_tools_and_people_write_them(text, tmp_path):
    assert set(read(tmp_path, text, names=["a", "b", "c d"]).edges) == {("a", "b"), ("a", "c d")}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("dag { a <-> b }", "a <-> b"),
        ("Graph Nodes:\na;b\n\nGraph Edges:\n1. a o-> b", "a o-> b"),
        ("digraph { a -> b", "ends early"),
        ("a -> b\nb -> “c”", "line 2"),
        (",a,b\na,0,1\nb,0,0", "two columns"),
        ("a -> agee", "'agee'.*Did you mean 'age'"),
    ],
)
def test_a_bad_graph_file_is_explained(text, message, tmp_path):
    with pytest.raises(tscm.InputError, match=message):
        read(tmp_path, text, names=["a", "b", "age"])


@pytest.mark.parametrize(
    ("names", "file", "message"),
    [
        (["a\\"], "g.dot", "cannot hold"),
        (["node"], "g.dagitty", "cannot hold"),
        (["a b", "a.b"], "g.txt", "both"),
        (["a"], "g.xyz", "must end with"),
    ],
)
def test_what_cannot_be_written_is_refused(names, file, message, tmp_path):
    with pytest.raises(tscm.InputError, match=message):
        tscm.write_graph(nx.empty_graph(names, nx.DiGraph), tmp_path / file)
    assert not list(tmp_path.iterdir())


PIECES = [
    *'{}[]"=;,:\n\\< ab1',
    "digraph",
    "->",
    "--",
    "edge",
    "subgraph",
    "Graph Nodes:\n",
    '{"edges":',
    "cause,effect",
]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_text_gives_a_graph_or_a_clear_error(tmp_path_factory, text):
    try:
        assert isinstance(read(tmp_path_factory.getbasetemp(), text), nx.DiGraph)
    except tscm.InputError as error:
        assert "graph.txt" in str(error)
