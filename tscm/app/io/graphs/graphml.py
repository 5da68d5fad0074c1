"""GraphML and GML, the formats of networkx, igraph, Gephi and yEd."""

from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import networkx as nx

from tscm._util.errors import InputError
from tscm.app.io.graphs.notation import CONTROL, add_record, renamed, scalars
from tscm.model.graph import DIRECTED, UNDIRECTED, Mark, MarkedGraph, Marks

_NUMBERS = {"int": int, "long": int, "integer": int, "float": float, "double": float}


def read_graphml(text: str) -> MarkedGraph:
    """The graph in GraphML, with those nested in it. networkx would refuse a mix of edges, or skip some."""
    root, graph = ElementTree.fromstring(text.strip()), MarkedGraph()
    parts = root.findall(".//{*}graph")
    if not parts:
        raise InputError("it is XML, but holds no GraphML <graph>")
    if root.find(".//{*}hyperedge") is not None:
        raise InputError("it has a hyperedge. Write it as edges between two nodes")
    keys = {key.get("id", ""): key for key in root.findall("{*}key")}
    for node in root.findall(".//{*}node"):
        own = graph.nodes.setdefault(_required(node, "id"), _data(node, "node", keys))
        if label := node.findtext("{*}data//{*}NodeLabel"):  # yEd's
            own.setdefault("label", label.strip())
    for part in parts:
        for edge in part.findall("{*}edge"):
            ends = _required(edge, "source"), _required(edge, "target")
            add_record(graph, *ends, _marks(edge, part), _data(edge, "edge", keys))
    return graph


def write_graphml(graph: nx.DiGraph) -> str:
    """GraphML, with the attributes of the nodes and of the arcs."""
    graph, plain = renamed(graph, "GraphML", unfit=CONTROL), nx.DiGraph()
    plain.add_nodes_from((name, scalars(own)) for name, own in graph.nodes.data())
    plain.add_edges_from((cause, effect, scalars(own)) for cause, effect, own in graph.edges.data())
    return "\n".join(['<?xml version="1.0" encoding="utf-8"?>', *nx.generate_graphml(plain)])


def read_gml(text: str) -> MarkedGraph:
    """The graph in GML, which is undirected unless it says `directed 1`."""
    try:
        parsed = nx.parse_gml(text, label=None)
    except (AttributeError, IndexError, TypeError) as error:
        raise InputError("expected GML's graph [ node [ id 1 ] ... edge [ source 1 target 2 ] ]") from error
    graph = MarkedGraph({str(node): scalars(own) for node, own in parsed.nodes.data()})
    for left, right, own in parsed.edges.data():
        add_record(graph, left, right, DIRECTED if parsed.is_directed() else UNDIRECTED, scalars(own))
    return graph


def _marks(edge: Element, part: Element) -> Marks:
    if (arrows := edge.find(".//{*}Arrows")) is not None:  # yEd calls every edge directed, and draws the ends
        source, target = (Mark.TAIL if arrows.get(x) == "none" else Mark.ARROW for x in ("source", "target"))
        return source, target
    default = "true" if part.get("edgedefault") == "directed" else "false"
    return DIRECTED if edge.get("directed", default).lower() in ("true", "1") else UNDIRECTED


def _data(element: Element, domain: str, keys: dict[str, Element]) -> dict[str, Any]:
    """An element's attributes, each of the type and with the default that its key declares."""
    texts = {
        name: key.findtext("{*}default") for name, key in keys.items() if key.get("for") in (domain, "all")
    }
    texts |= {data.get("key", ""): data.text for data in element.findall("{*}data") if not len(data)}
    attributes: dict[str, Any] = {}
    for name, text in texts.items():
        if name not in keys:
            raise InputError(f"it uses the key {name!r}, which no <key> declares")
        if text is not None:
            kind = keys[name].get("attr.type", "")
            value = (
                text.strip().lower() in ("true", "1") if kind == "boolean" else _NUMBERS.get(kind, str)(text)
            )
            attributes[keys[name].get("attr.name", name)] = value
    return attributes


def _required(element: Element, attribute: str) -> str:
    if attribute not in element.attrib:
        raise InputError(f"a <{element.tag.rpartition('}')[2]}> lacks its {attribute}")
    return element.attrib[attribute]
