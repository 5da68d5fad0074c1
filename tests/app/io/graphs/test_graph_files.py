import itertools
import json
import shutil
import subprocess

import networkx as nx
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tscm
from tscm.data.names import dotted
from tscm.model.graph import LABELS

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
SUFFIXES = [".dot", ".graphml", ".dagitty", ".txt", ".json", ".csv", ".tsv"]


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


@pytest.mark.parametrize("suffix", [".dot", ".graphml", ".json", ".csv"])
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


ARROW, UNDIRECTED = {("a", "b", None)}, {("a", "b", None), ("b", "a", None)}
CONFOUNDED = {("a", "b", "confounded")}
GRAPHML = (
    '<graphml xmlns="http://graphml.graphdrawing.org/xmlns"><graph edgedefault="{}">{}</graph></graphml>'
)
CAUSAL_LEARN = (
    "digraph {{ dpi=200; 0 [label=a]; 1 [label=b]; 0 -> 1 [arrowhead={}, arrowtail={}, dir=both]; }}"
)


@pytest.mark.parametrize(
    ("text", "arcs"),
    [
        ("digraph g { a -> b [arrowtail=none, arrowhead=none] }", UNDIRECTED),
        ("digraph g { a -> b [arrowtail=none, arrowhead=normal] }", ARROW),
        (CAUSAL_LEARN.format("normal", "none"), ARROW),
        (CAUSAL_LEARN.format("none", "normal"), {("b", "a", None)}),
        (CAUSAL_LEARN.format("none", "none"), UNDIRECTED),
        (CAUSAL_LEARN.format("normal", "normal"), CONFOUNDED),
        ("digraph { a -> b [dir=both, style=dashed] }", CONFOUNDED),
        ('digraph { a -> b; b -> a [style="invis,bold"] }', ARROW),
        ('digraph { a -> b [style="bold, dashed"] }', {("a", "b", "uncertain")}),
        ("graph { a -- b [dir=forward] }", ARROW),
        ("digraph { a, c -> b }", ARROW | {("c", "b", None)}),
        ("digraph { temp°C -> b }", {("temp°C", "b", None)}),
        ("mag -> { damage felt }", {("mag", "damage", None), ("mag", "felt", None)}),
        ("# first\na -> b, b -> c # last\nd", ARROW | {("b", "c", None)}),
        ("dag { b <-> a ; a -> c -> b }", CONFOUNDED | {("a", "c", None), ("c", "b", None)}),
        ("dag { a <-> b ; b <-> a }", CONFOUNDED),
        ("Graph Nodes:\na;b\n\ngraph edges:\n1. a <-> b", CONFOUNDED),
        ("a,source\nsource,target", {("a", "source", None), ("source", "target", None)}),
        ("sep=;\na;b", ARROW),
        ("from,to,direction,lag\na,b,NA,NA", ARROW),
        ("a -> \u00e9\ne\u0301 -> b", {("a", "\u00e9", None), ("\u00e9", "b", None)}),
        ("Source,Target,Type\na,b,Undirected", UNDIRECTED),
        ('[{"from": "b", "edge": "<--", "to": "a"}]', ARROW),
        (
            'graph [ directed 1 node [ id 0 label "a" ] node [ id 1 label "b" ] edge [ source 0 target 1 ] ]',
            ARROW,
        ),
        ('graph[node[id "a"] node[id "b"] edge[source "a" target "b"]]', UNDIRECTED),
        (GRAPHML.format("directed", '<edge source="a" target="b" directed="false"/>'), UNDIRECTED),
        (GRAPHML.format("undirected", '<edge source="a" target="b" directed="true"/>'), ARROW),
        (
            GRAPHML.format("directed", '<node id="g"><graph><edge source="a" target="b"/></graph></node>'),
            UNDIRECTED,
        ),
        (
            '{"directed": false, "nodes": [{"id": "a"}], "links": [{"source": "a", "target": "b"}]}',
            UNDIRECTED,
        ),
    ],
)
def test_every_edge_is_read_with_its_marks(text, arcs, tmp_path):
    assert set(read(tmp_path, text).edges(data="direction")) == arcs


def test_a_first_row_that_may_be_an_edge_is_never_taken_for_the_header(tmp_path):
    text = "source,target\nbmi,target"
    with pytest.raises(tscm.InputError, match="row 1 could be the header"):
        read(tmp_path, text)
    with pytest.raises(tscm.InputError, match="row 1 could be the header"):
        read(tmp_path, text, names=["bmi", "source", "target"])
    assert list(read(tmp_path, text, names=["bmi", "target"]).edges) == [("bmi", "target")]


@pytest.mark.parametrize("suffix", [".txt", ".dagitty", ".graphml", ".json"])
def test_a_latent_variable_stays_one(suffix, tmp_path):
    graph = read(tmp_path, "Graph Nodes:\na;(L)\n\nGraph Edges:\n1. L --> a")
    tscm.write_graph(graph, tmp_path / f"g{suffix}")
    back = tscm.read_graph(tmp_path / f"g{suffix}")
    assert dict(back.nodes(data="latent")) == {"a": None, "L": True} and list(back.edges) == [("L", "a")]


@pytest.mark.parametrize("label", ["uncertain", "confounded"])
def test_a_model_is_written_with_its_labels(label, tmp_path):
    mechanisms = {"a": tscm.Continuous(), "b": tscm.Continuous(tscm.Linear({"a": 1.0}))}
    tscm.write_graph(tscm.TSCM(mechanisms, **{label: [("a", "b")]}), tmp_path / "g.dot")
    assert tscm.read_graph(tmp_path / "g.dot").edges["a", "b"]["direction"] == label


NAMES = st.sampled_from([*AWKWARD, "cause", "effect", "source", "target", "mag", "(u)", "#1", "o", "a --> b"])
NAMES |= st.text("ab1 ,;|'\"{}[]<>-=#°", min_size=1, max_size=4).filter(str.strip)


@st.composite
def graphs(draw):
    """A DAG with every kind of edge, some of which are then undirected."""
    names = draw(st.lists(NAMES, min_size=2, max_size=6, unique_by=(lambda x: str(x).strip(), dotted)))
    graph = nx.empty_graph(draw(st.permutations(names)), nx.DiGraph)
    for a, b in draw(st.lists(st.sampled_from(list(itertools.combinations(names, 2))), unique=True)):
        kind = draw(st.sampled_from([*LABELS, "plain", "undirected"]))
        if kind in LABELS:
            graph.add_edge(
                a, b, direction=kind, confidence=draw(st.floats(0, 1)), lag=draw(st.integers(0, 2))
            )
        else:
            graph.add_edges_from([(a, b)] if kind == "plain" else [(a, b), (b, a)])
    return graph


def claims(graph):
    """What dagitty and Tetrad text can say: the arcs that may be causes, and the confounded pairs."""
    arcs = list(graph.edges(data="direction"))
    causes = {(a, b) for a, b, kind in arcs if kind != "confounded"}
    causes |= {(b, a) for a, b, kind in arcs if kind == "uncertain"}
    return causes, {(a, b) for a, b, kind in arcs if kind == "confounded"}


@settings(derandomize=True, deadline=None, max_examples=50)
@given(graphs())
def test_a_graph_survives_each_format(tmp_path_factory, graph):
    for suffix in SUFFIXES:
        path = tmp_path_factory.getbasetemp() / f"g{suffix}"
        tscm.write_graph(graph, path)
        back = tscm.read_graph(path, graph.nodes)
        assert claims(back) == claims(graph), suffix
        assert suffix in (".csv", ".tsv") or list(back) == list(graph)
        if suffix not in (".dagitty", ".txt"):
            assert all(back.edges[a, b] == own for a, b, own in graph.edges(data=True)), suffix


@pytest.mark.parametrize("suffix", [".dot", ".dagitty", ".graphml", ".json", ".csv"])
def test_two_series_may_cause_each_other(suffix, tmp_path):
    arcs = {("a", "b", 1), ("b", "a", 2), ("a", "a", 1)}
    tscm.write_graph(nx.DiGraph((a, b, {"lag": lag}) for a, b, lag in arcs), tmp_path / f"g{suffix}")
    back = set(tscm.read_graph(tmp_path / f"g{suffix}").edges(data="lag"))
    assert back == arcs and all(type(lag) is int for *_, lag in back)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("dag { a <-> b ; b -> a }", "two different edges"),
        ("dag { a -- b ; a <-> b }", "two different edges"),
        ("pag { a @-> b }", "a o-> b has a circle"),
        ("digraph { a -> b [dir=both, arrowtail=odot, arrowhead=odot] }", "a o-o b has a circle"),
        ("a -> b\nb, age -> a", "line 2 has 'b' beside an arrow"),
        ("a -> heart rate", "'rate' beside an arrow"),
        ("a o-> b", "beside an arrow"),
        ("a -> b\nb → age", "line 2"),
        ("a-1 -> b", "'-' where a name"),
        ("a:1 -> b", "':' where a name"),
        ('a,b\nb,"age\na,age', "row 2 has a stray quote"),
        ("a#1 -> b", "'#' where a name"),
        ("cause,effect,direction\na,b,confunded", "'confunded'"),
        ("Graph Nodes:\na;b\n\nGraph Edges:\n1. a --> b c\n2. a --> c", "line 6 names 'c'"),
        ("Graph Nodes:\na;(L)\n\nGraph Edges:\n1. L --> a", "latent variable 'L'"),
        ('{"edges": ["ab"]}', "edge 1"),
        pytest.param("digraph {\n" + "{" * 5000 + "a" + "}" * 5001, "line 2 nests braces", id="deep DOT"),
        pytest.param('{"edges": ' + "[" * 200_000, "nested too deeply", id="deep JSON"),
        pytest.param("graph [ " + "node [ " * 5000, "nested too deeply", id="deep GML"),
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
    "graph [ node [ id ",
    "<->",
]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_text_gives_a_graph_or_a_clear_error(tmp_path_factory, text):
    try:
        assert isinstance(read(tmp_path_factory.getbasetemp(), text), nx.DiGraph)
    except tscm.InputError as error:
        assert "graph.txt" in str(error)


def test_a_cause_with_several_lags_becomes_a_node_for_each(tmp_path):
    (tmp_path / "graph.csv").write_text("cause,effect,lag\na,b,0\na,b,2\nb,b,1")
    graph = tscm.read_graph(tmp_path / "graph.csv")
    assert set(graph.edges) == {("a", "b"), ("a[t-2]", "b"), ("b[t-1]", "b")}
    for name in ("graph.dot", "graph.txt", "graph.dagitty"):
        tscm.write_graph(graph, tmp_path / name)
        assert set(tscm.read_graph(tmp_path / name, ["a", "b"]).edges) == set(graph.edges)


def test_the_edge_lists_of_networkx_and_numpy_lose_no_edge(tmp_path):
    path = tmp_path / "edges.txt"
    nx.write_edgelist(nx.DiGraph([("a", "b"), ("b", "c")]), path)
    with pytest.raises(tscm.InputError, match="data=False"):
        tscm.read_graph(path)
    path.write_text("# cause,effect\na,b\n")
    assert list(tscm.read_graph(path).edges) == [("a", "b")]
