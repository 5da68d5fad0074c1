"""Turn round the arrows whose reverse is likelier, as far as a DAG and the knowledge allow."""

from collections.abc import Iterable, Mapping

import networkx as nx

from tscm.data.table import Table
from tscm.search.arrows.settings import LABELS
from tscm.search.arrows.support import Verdict
from tscm.search.structure.dag import Edge


def turnable(
    edges: Iterable[Edge], verdicts: Mapping[Edge, Verdict], table: Table, max_parents: int
) -> set[Edge]:
    """Of the edges that have a verdict on their reverse, those that can all be turned, surest first."""
    graph = nx.DiGraph(list(edges))
    waiting = [edge for edge in graph.edges if edge[::-1] in verdicts]
    waiting.sort(key=lambda edge: -verdicts[edge[::-1]].confidence)

    def turn(cause: int, effect: int) -> bool:
        parents = (*graph.pred[cause], effect)
        too_many = len(parents) > max_parents
        if too_many or table.usable((cause, parents)).sum() < LABELS.turned_rows:
            return False
        graph.remove_edge(cause, effect)
        closes_cycle = nx.has_path(graph, cause, effect)
        graph.add_edge(*((cause, effect) if closes_cycle else (effect, cause)))
        return not closes_cycle

    turned: set[Edge] = set()
    while new := [edge for edge in waiting if edge not in turned and turn(*edge)]:
        turned.update(new)  # which may free an arrow that would have closed a cycle
    return turned
