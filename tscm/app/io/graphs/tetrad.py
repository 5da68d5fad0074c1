"""Tetrad's graph text, which causal-learn also reads and writes."""

import re

import networkx as nx

from tscm._util.errors import InputError
from tscm.app.io.graphs.notation import CONTROL, marks_of, renamed
from tscm.data.names import dotted
from tscm.model.graph import MarkedGraph, arrow_text

HEADER = re.compile(r"^[ \t]*Graph (?:Nodes|Edges):", re.MULTILINE | re.IGNORECASE)
_OTHER_HEADER = re.compile(r"(Graph|Ambiguous|Underline|Dotted|Test) [^;>]*:")
_EDGE = re.compile(r"(?:\d+\.\s+)?(\S+)\s+([-<o]-[->o])\s+(\S+)")  # properties may follow
_LATENT = re.compile(r"\((.+)\)")


def read_tetrad(text: str) -> MarkedGraph:
    """The graph in Tetrad's text. A node in brackets, such as `(L)`, gets the attribute `latent`."""
    graph, section = MarkedGraph(), ""
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if header := HEADER.match(line) or _OTHER_HEADER.fullmatch(line):
            section, line = header[0].lower(), line[header.end() :].strip()
        if edge := _EDGE.match(line):
            left, right = (_declared(graph, word, number) for word in (edge[1], edge[3]))
            graph.add(left, right, marks_of(edge[2]))
        elif line and (section == "graph edges:" or re.search(r"\s[-<o]+[->o]\s", line)):
            raise InputError(f"line {number} ({line!r:.60}) should look like '1. dose --> pain'")
        elif section == "graph nodes:":
            for word in filter(None, map(str.strip, re.split("[;,]", line))):
                latent = _LATENT.fullmatch(word)
                graph.nodes[latent[1] if latent else word] = {"latent": True} if latent else {}
    return graph


def write_tetrad(graph: nx.DiGraph) -> str:
    """Tetrad's text, in which an uncertain arrow is undirected."""
    marked = MarkedGraph.of(renamed(graph, "Tetrad text", unfit=rf"{CONTROL}|\A\Z", spell=dotted))
    nodes = [f"({name})" if own.get("latent") else str(name) for name, own in marked.nodes.items()]
    edges = [
        f"{number}. {link.left} {arrow_text(link.settled_marks)} {link.right}"
        for number, link in enumerate(marked.links, 1)
    ]
    return "\n".join(["Graph Nodes:", ";".join(nodes), "", "Graph Edges:", *edges, ""])


def _declared(graph: MarkedGraph, word: str, number: int) -> str:
    """The node that an edge names. One that is not listed is a slip, or half of a name with a space."""
    name = latent[1] if (latent := _LATENT.fullmatch(word)) else word
    if name not in graph.nodes:
        raise InputError(f"line {number} names {name!r}, which is not listed under 'Graph Nodes:'")
    return name
