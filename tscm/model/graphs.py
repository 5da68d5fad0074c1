"""What every graph of variables must be."""

import networkx as nx

from tscm.model.columns import Name
from tscm.model.errors import InputError

Edge = tuple[Name, Name]
"""A cause and its effect."""


def require_acyclic(graph: nx.DiGraph, what: str = "The graph") -> None:
    if not nx.is_directed_acyclic_graph(graph):
        cycle = [cause for cause, _ in nx.find_cycle(graph)]
        raise InputError(f"{what} has a cycle: {' -> '.join(map(repr, [*cycle, cycle[0]]))}. Remove an edge.")
