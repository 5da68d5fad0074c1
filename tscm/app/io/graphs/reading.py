"""Graphs from the files of other tools."""

import csv
import json
import re
from collections.abc import Iterable
from pathlib import Path
from xml.etree.ElementTree import ParseError

import networkx as nx
import pandas as pd

from tscm._util.errors import InputError, unknown_name
from tscm._util.files import PathName, read_text
from tscm.app.io.graphs.dot import add_edge, parse_dot
from tscm.app.io.tables.sniffing import sniff
from tscm.app.io.tables.writing import without_guard
from tscm.data.columns import Name
from tscm.data.names import spelled

_HEADERS = [("cause", "effect"), ("from", "to"), ("source", "target"), ("parent", "child")]


def read_graph(path: PathName, names: Iterable[Name] | None = None) -> nx.DiGraph:
    """Read DOT, GraphML, dagitty, Tetrad text, an edge list, or the output of `tscm discover --json`.

    An undirected edge becomes two opposite arcs. With a table's column `names`, each node becomes the
    column that it spells, and a node that spells none is an error.
    """
    text = read_text(path)
    try:
        graph = _parse(text, Path(path).suffix.lower())
    except (ValueError, csv.Error, ParseError, nx.NetworkXError, RecursionError) as error:
        raise InputError(f"Cannot read the graph in {path}: {str(error).rstrip('.')}.") from error
    if names is None:
        return graph
    names = list(names)
    columns = {node: spelled(node, names) for node in graph}
    for column in columns.values():
        if column not in names:
            raise unknown_name(f"The graph in {path}", column, names)
    return nx.relabel_nodes(graph, columns)


def _parse(text: str, suffix: str) -> nx.DiGraph:
    if not text.strip():
        raise InputError("it is empty")
    if suffix in (".csv", ".tsv"):
        return _edge_list(text)
    if text.lstrip().startswith("<"):
        return _graphml(text.strip())
    if suffix == ".json" or re.match(r'\s*\{\s*"\w+"\s*:', text):
        return _json(text)
    if re.search(r"^\s*Graph Nodes:", text, re.MULTILINE):
        return _tetrad(text)
    return parse_dot(text) if re.search(r"\{|->|<-|--", text) else _edge_list(text)


def _edge_list(text: str) -> nx.DiGraph:
    rows = [without_guard(pd.Series(row)).tolist() for row in sniff(text.split("\n"), 0).rows]
    start, places = 0, [0, 1]
    for number, row in enumerate(rows, 1):
        words = [cell.lower() for cell in row]
        if header := next((pair for pair in _HEADERS if set(pair) <= set(words)), None):
            start, places = number, [words.index(word) for word in header]
            break
    if not start and (len(rows[0]) < 2 or any(any(row[2:]) for row in rows)):
        raise InputError("an edge list needs two columns, or a header that names 'cause' and 'effect'")
    graph = nx.DiGraph()
    for number, row in enumerate(rows[start:], start + 1):
        cause, effect = (row[place] for place in places)
        if cause and effect:
            graph.add_edge(cause, effect)
        elif any(row):
            raise InputError(f"row {number} lacks a cause or an effect")
    return graph


def _graphml(text: str) -> nx.DiGraph:
    try:
        graph = nx.DiGraph(nx.parse_graphml(text))
    except KeyError as error:
        raise InputError(f"GraphML does not know {error}") from error
    for key in ("name", "label"):  # igraph and yEd number their nodes
        labels = nx.get_node_attributes(graph, key)
        if len(set(labels.values())) == len(graph) and all(re.fullmatch(r"n?\d+", node) for node in graph):
            return nx.relabel_nodes(graph, labels)
    return graph


def _json(text: str) -> nx.DiGraph:
    content, graph = json.loads(text), nx.DiGraph()
    try:
        graph.add_nodes_from(content.get("types", []))
        for edge in content["edges"]:
            cause, effect = (edge["cause"], edge["effect"]) if isinstance(edge, dict) else edge
            graph.add_edge(str(cause), str(effect))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError('expected {"edges": [{"cause": "a", "effect": "b"}, ...]}') from error
    return graph


def _tetrad(text: str) -> nx.DiGraph:
    graph, section = nx.DiGraph(), ""
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if re.fullmatch(r"(Graph|Ambiguous|Underline|Dotted) [^;>]*:|Test.*:", line):
            section = line
        elif line and section == "Graph Nodes:":
            graph.add_nodes_from(name.strip() for name in re.split("[;,]", line) if name.strip())
        elif line and section == "Graph Edges:":
            if not (edge := re.match(r"(?:\d+\.\s+)?(\S+)\s+([-<o]-[->o])\s+(\S+)", line)):
                raise InputError(f"line {number} ({line!r:.60}) should look like '1. dose --> pain'")
            add_edge(graph, *edge.groups())
    return graph
