"""Graphs from the files of other tools. An edge or a mark that cannot be kept is an error."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from unicodedata import normalize
from xml.etree.ElementTree import ParseError

import networkx as nx

from tscm._util.errors import InputError, unknown_name
from tscm._util.files import PathName, read_text
from tscm.app.io.graphs import tetrad
from tscm.app.io.graphs.dot import read_dot
from tscm.app.io.graphs.edge_lists import read_edge_list, read_json
from tscm.app.io.graphs.graphml import read_gml, read_graphml
from tscm.data.columns import Name
from tscm.data.names import spelled
from tscm.data.series.names import LAG, lagged
from tscm.model.graph import MarkedGraph

_JSON = re.compile(r'\s*(\{\s*"[^"\n]*"\s*:\s*[\[{"tfn\d]|\[\s*[\[{\]])')
_GML = re.compile(r"^\s*graph\s*\[\s*\w+(\s*\[|\s+[^=\s])", re.MULTILINE)
_NETWORKX = re.compile(r"^\S+ \S+ \{('.*)?\}\s*$", re.MULTILINE)
_DOT = re.compile(r"\{|->|<-|--")


def read_graph(path: PathName, names: Iterable[Name] | None = None) -> nx.DiGraph:
    """Read DOT, dagitty, Tetrad text, GraphML, GML, an edge list or JSON. The content tells the format.

    Args:
        path: The file.
        names: A table's column names. Each node then becomes the column that it spells, and a node that
            spells none is an error. Without them, nodes are text.

    Returns:
        A graph in which an undirected edge is two opposite arcs, and `a <-> b` is one arc whose `direction`
        is "confounded", pointed so that it closes no cycle.

    Examples:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "graph.txt")
        ...     _ = path.write_text("dag { age -> dose ; dose <-> pain }")
        ...     graph = tscm.read_graph(path)
        >>> list(graph.edges(data="direction"))
        [('age', 'dose', None), ('dose', 'pain', 'confounded')]
    """
    text, columns = read_text(path), None if names is None else list(names)
    with _explained(path):
        graph = _named(_parse(text, Path(path).suffix.lower(), columns))
    spellings = (
        _first_spellings(graph) if columns is None else _columns(graph, columns, f"The graph in {path}")
    )
    with _explained(path):
        return graph.renamed(spellings).to_networkx()


@contextmanager
def _explained(path: PathName) -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise InputError(f"Cannot read the graph in {path}: its brackets are nested too deeply.") from None
    except (ValueError, csv.Error, ParseError, nx.NetworkXError) as error:
        raise InputError(f"Cannot read the graph in {path}: {str(error).rstrip('.')}.") from error


def _parse(text: str, suffix: str, columns: list[Name] | None) -> MarkedGraph:
    if not text.strip():
        raise InputError("it is empty")
    if suffix not in (".csv", ".tsv"):
        if text.lstrip().startswith("<"):
            return read_graphml(text)
        if suffix == ".json" or _JSON.match(text):
            return read_json(text)
        if tetrad.HEADER.search(text):
            return tetrad.read_tetrad(text)
        if suffix == ".gml" or _GML.search(text):
            return read_gml(text)
        if _NETWORKX.search(text) and not re.search(r"->|<-|--|graph |dag ", text):
            raise InputError(
                "it is networkx's edge list with attributes. Write it with data=False, or as GraphML"
            )
        if suffix in (".dot", ".gv", ".dagitty") or _DOT.search(text):
            return read_dot(text)
    return read_edge_list(text, None if columns is None else set(map(str, columns)))


def _named(graph: MarkedGraph) -> MarkedGraph:
    """igraph, yEd and causal-learn number their nodes, and keep the names in an attribute."""
    if all(re.fullmatch(r"n?\d+", str(node)) for node in graph.nodes):
        for key in ("name", "label"):
            labels = {node: str(own[key]) for node, own in graph.nodes.items() if key in own}
            if len(set(labels.values())) == len(graph.nodes):
                return graph.renamed(labels)
    return graph


def _first_spellings(graph: MarkedGraph) -> dict[Name, Name]:
    """Unicode has two ways to write an accented letter. Names that differ only in that are one node."""
    first: dict[str, Name] = {}
    return {node: first.setdefault(normalize("NFC", str(node)), node) for node in graph.nodes}


def _columns(graph: MarkedGraph, columns: list[Name], what: str) -> dict[Name, Name]:
    """The column that each node spells."""
    trimmed = {str(column).strip(): column for column in columns}  # an edge list loses outer spaces
    found = {}
    for node, attributes in graph.nodes.items():
        past = LAG.fullmatch(str(node))
        if (column := spelled(node, columns)) in columns:
            found[node] = column
        elif str(node) in trimmed:
            found[node] = trimmed[str(node)]
        elif past and (column := spelled(past[1], columns)) in columns:
            found[node] = lagged(column, int(past[2]))
        elif attributes.get("latent"):
            raise InputError(
                f"{what} has the latent variable {node!r}, which is not a column. "
                "Remove it, and join each pair of its effects with <->."
            )
        else:
            raise unknown_name(what, node, columns)
    return found
