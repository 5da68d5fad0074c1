"""What to ask the owner of a table: the pairs whose order would settle most uncertain arrows."""

import shlex
from dataclasses import dataclass, field, replace

import networkx as nx

from tscm._util.text import printable
from tscm.data.columns import Name
from tscm.model.graph import Edge
from tscm.search.knowledge import Knowledge

MOST_QUESTIONS = 5
CANDIDATES = 100  # the strongest uncertain edges, so that the work is linear in the edges


@dataclass(frozen=True)
class Question:
    """Does `first` come before `second`? As text, it is a sentence with the flag for each answer.

    Attributes:
        first: The column that the data lean towards as the cause.
        second: The other column.
        settles: The uncertain arrows that an answer is expected to settle, this one included.
        yes: The search's knowledge, and that `second` does not cause `first`. Pass it to `discover`.
        no: The search's knowledge, and that `first` does not cause `second`.

    Examples:
        >>> import numpy as np
        >>> chain = np.random.default_rng(0).normal(size=(500, 3)).cumsum(axis=1)
        >>> question = tscm.discover(chain).questions[0]
        >>> "given" in set(tscm.discover(chain, knowledge=question.yes).edges.direction)
        True
    """

    first: Name
    second: Name
    settles: float
    yes: Knowledge = field(repr=False)
    no: Knowledge = field(repr=False)

    def __str__(self) -> str:
        first, second = printable(self.first), printable(self.second)
        yes, no = (shlex.join(["--forbid", *pair]) for pair in ((second, first), (first, second)))
        return f"Does {first} come before {second}? If so, add {yes}. If it comes after, add {no}."


def questions(graph: nx.DiGraph, knowledge: Knowledge) -> list[Question]:
    """The best few questions. Each counts only the arrows that the earlier ones are not likely to settle."""
    uncertain = [(a, b) for a, b, label in graph.edges(data="direction") if label == "uncertain"]
    uncertain.sort(key=lambda edge: -graph.edges[edge]["strength"])  # so a tie goes to the stronger edge
    candidates = uncertain[:CANDIDATES]
    if_yes = {edge: _settled(graph, edge) for edge in candidates}
    if_no = {edge: _settled(graph, edge[::-1]) for edge in candidates}
    still_open = set(uncertain)

    def expected(edge: Edge) -> float:
        """The mean over the two answers, which for an uncertain arrow are both plausible."""
        return (len(if_yes[edge] & still_open) + len(if_no[edge] & still_open)) / 2

    def forbidding(edge: Edge) -> Knowledge:
        return replace(knowledge, forbidden=[*knowledge.forbidden, edge])

    chosen: list[Question] = []
    while candidates and len(chosen) < MOST_QUESTIONS:
        best = max(candidates, key=expected)
        chosen.append(Question(*best, expected(best), forbidding(best[::-1]), forbidding(best)))
        still_open -= if_yes[best]
        candidates = [edge for edge in candidates if edge in still_open]
    return chosen


def _settled(graph: nx.DiGraph, answer: Edge) -> set[Edge]:
    """The uncertain arcs of `graph` that follow from one arrow, by the first of Meek's (1995) rules.

    Given a -> b, an edge between b and a column c that has none with a is settled. If c is independent of a
    given b, it is b -> c, which settles more in turn. Otherwise the graph shows it as a -> b <- c.
    """
    settled = {answer if graph.has_edge(*answer) else answer[::-1]}
    waiting = [answer]
    while waiting:
        a, b = waiting.pop()
        for c in nx.all_neighbors(graph, b):
            arc = (b, c) if graph.has_edge(b, c) else (c, b)
            shielded = graph.has_edge(a, c) or graph.has_edge(c, a)
            if arc in settled or shielded or graph.edges[arc]["direction"] != "uncertain":
                continue
            settled.add(arc)
            if not (graph.has_edge(a, b) and graph.has_edge(c, b)):
                waiting.append((b, c))
    return settled
