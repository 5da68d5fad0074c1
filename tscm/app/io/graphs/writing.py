"""Graphs to the files of other tools."""

from pathlib import Path
from typing import Any

from tscm._util.errors import InputError
from tscm._util.files import PathName, replacing
from tscm.app.io.graphs.dot import write_dagitty, write_dot
from tscm.app.io.graphs.edge_lists import edge_table, write_json
from tscm.app.io.graphs.graphml import write_graphml
from tscm.app.io.graphs.tetrad import write_tetrad
from tscm.app.io.tables.writing import write_table
from tscm.model.graph import labelled_graph

TEXT_FORMATS = {
    ".dot": write_dot,
    ".gv": write_dot,
    ".graphml": write_graphml,
    ".dagitty": write_dagitty,
    ".txt": write_tetrad,
    ".json": write_json,
}
TABLE_FORMATS = (".csv", ".tsv")


def write_graph(graph: Any, path: PathName) -> None:
    """Write a graph in the format that `path` ends with.

    An uncertain arrow is dashed in DOT, and undirected in dagitty and Tetrad text. A confounded pair has two
    heads. GraphML, JSON and edge lists keep every arc with its attributes.

    Args:
        graph: A `networkx.DiGraph`, a result of `discover` or `stability`, or a model.
        path: A name that ends with .dot or .gv (Graphviz), .graphml, .dagitty, .txt (Tetrad), .json, or
            .csv or .tsv (an edge list).

    Examples:
        >>> import pathlib, tempfile, networkx as nx
        >>> graph = nx.DiGraph([("dose", "pain", {"direction": "confounded"})])
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "graph.dagitty")
        ...     tscm.write_graph(graph, path)
        ...     path.read_text().splitlines()
        ['dag {', '"dose"', '"pain"', '"dose" <-> "pain"', '}']
    """
    graph, suffix = labelled_graph(graph), Path(path).suffix.lower()
    if suffix in TABLE_FORMATS:
        write_table(edge_table(graph), path)
    elif suffix in TEXT_FORMATS:
        text = TEXT_FORMATS[suffix](graph)
        with replacing(path) as temporary:
            temporary.write_text(text + "\n", encoding="utf-8", newline="\n")
    else:
        endings = ", ".join([*TEXT_FORMATS, *TABLE_FORMATS])
        raise InputError(f"The graph file {Path(path).name} must end with one of: {endings}.")
