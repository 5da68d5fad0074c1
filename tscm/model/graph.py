"""What every graph of variables must be."""

import networkx as nx

from tscm._util.errors import InputError
from tscm.data.columns import Name

Edge = tuple[Name, Name]
"""A cause and its effect."""

MEANINGS = {
    "supported": "the data favour this direction",
    "uncertain": "the two are linked, but the arrow may point the other way",
    "given": "the direction follows from what is known",
}


def require_acyclic(graph: nx.DiGraph, what: str = "The graph") -> None:
    if not nx.is_directed_acyclic_graph(graph):
        cycle = [cause for cause, _ in nx.find_cycle(graph)]
        raise InputError(f"{what} has a cycle: {' -> '.join(map(repr, [*cycle, cycle[0]]))}. Remove an edge.")
