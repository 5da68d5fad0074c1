"""Graphs to the files of other tools."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import networkx as nx
import pandas as pd

from tscm._util.errors import InputError
from tscm._util.files import PathName, replacing
from tscm.app.io.tables.writing import write_table
from tscm.data.names import dotted

_CONTROL = r"[\x00-\x08\x0b-\x1f]"


def write_graph(graph: Any, path: PathName) -> None:
    """Write a `networkx.DiGraph`, or a discovery's or model's graph, in the format that `path` ends with.

    The endings are .dot or .gv (Graphviz), .graphml, .dagitty, .txt (Tetrad) and .csv or .tsv (edge list).
    An edge whose `direction` is "uncertain" is dashed in DOT, and undirected in dagitty and Tetrad text.
    Two opposite arcs are one undirected edge.
    """
    graph = graph if isinstance(graph, nx.Graph) else getattr(graph, "graph", graph)
    if not isinstance(graph, nx.DiGraph):
        raise InputError(f"Expected a DiGraph, a discovery or a model, not a {type(graph).__name__}.")
    suffix = Path(path).suffix.lower()
    if suffix in (".csv", ".tsv"):
        edges = [{"cause": cause, "effect": effect, **data} for cause, effect, data in graph.edges.data()]
        write_table(pd.DataFrame(edges, columns=None if edges else ["cause", "effect"]), path)
        return
    if suffix not in _WRITERS:
        raise InputError(
            f"The graph file {Path(path).name} must end with one of: {', '.join(_WRITERS)}, .csv, .tsv."
        )
    text = _WRITERS[suffix](graph)
    with replacing(path) as temporary:
        temporary.write_text(text + "\n", encoding="utf-8", newline="\n")


def _dot(graph: nx.DiGraph) -> str:
    graph = _renamed(graph, "DOT", str, unfit=rf'{_CONTROL}|\\("|\n|\Z)')
    lines = []
    for name in graph:
        label = name.replace("\\", "\\\\").replace("&", "&amp;")  # Graphviz expands both when it draws
        lines.append(_quoted(name) + (f" [label={_quoted(label)}]" if label != name else ""))
    for cause, effect, mark in _edges(graph):
        style = {"directed": "", "uncertain": " [style=dashed]", "undirected": " [dir=none]"}[mark]
        lines.append(f"{_quoted(cause)} -> {_quoted(effect)}{style}")
    return "\n".join(["digraph {", *(f"  {line};" for line in lines), "}"])


def _dagitty(graph: nx.DiGraph) -> str:
    graph = _renamed(graph, "dagitty", str, unfit=r'[\x00-\x1f]|\\("|\Z)|\A(graph|node)\Z')
    edges = _edges(graph)
    lines = [
        *map(_quoted, graph),
        *(f"{_quoted(a)} {'->' if mark == 'directed' else '--'} {_quoted(b)}" for a, b, mark in edges),
    ]
    kind = "dag" if all(mark == "directed" for *_, mark in edges) else "pdag"
    return "\n".join([f"{kind} {{", *lines, "}"])


def _tetrad(graph: nx.DiGraph) -> str:
    graph = _renamed(graph, "Tetrad text", dotted, unfit=rf"{_CONTROL}|\A\Z")
    edges = [
        f"{number}. {cause} {'-->' if mark == 'directed' else '---'} {effect}"
        for number, (cause, effect, mark) in enumerate(_edges(graph), 1)
    ]
    return "\n".join(["Graph Nodes:", ";".join(graph), "", "Graph Edges:", *edges, ""])


def _graphml(graph: nx.DiGraph) -> str:
    def scalars(data: dict[str, Any]) -> dict[str, Any]:
        return {
            key: value for key, value in data.items() if pd.api.types.is_scalar(value) and pd.notna(value)
        }

    graph, plain = _renamed(graph, "GraphML", str, unfit=_CONTROL), nx.DiGraph()
    plain.add_nodes_from((name, scalars(data)) for name, data in graph.nodes.data())
    plain.add_edges_from((cause, effect, scalars(data)) for cause, effect, data in graph.edges.data())
    return "\n".join(
        ['<?xml version="1.0" encoding="utf-8"?>', *nx.generate_graphml(plain, named_key_ids=True)]
    )


def _edges(graph: nx.DiGraph) -> list[tuple[str, str, str]]:
    """Each edge once, marked "directed", "uncertain" or "undirected"."""
    edges = []
    for cause, effect, direction in graph.edges.data("direction"):
        if not graph.has_edge(effect, cause):
            edges.append((cause, effect, "uncertain" if direction == "uncertain" else "directed"))
        elif cause <= effect:
            edges.append((cause, effect, "undirected"))
    return edges


def _renamed(graph: nx.DiGraph, form: str, spell: Callable[[Any], str], unfit: str) -> nx.DiGraph:
    """The graph with its names as text, none of which may match `unfit` or another."""
    owners: dict[str, Any] = {}
    for name in graph:
        text = spell(name)
        if re.search(unfit, text):
            raise InputError(
                f"{form} cannot hold the name {name!r}. Rename it, or write an edge list (.csv)."
            )
        if owners.setdefault(text, name) != name:
            raise InputError(
                f"{form} writes both {owners[text]!r} and {name!r} as {text}. Rename one of them."
            )
    return nx.relabel_nodes(graph, spell)


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '\\"') + '"'


_WRITERS = {".dot": _dot, ".gv": _dot, ".graphml": _graphml, ".dagitty": _dagitty, ".txt": _tetrad}
