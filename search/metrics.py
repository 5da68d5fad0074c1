"""How close a found graph is to the true one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice

import gadjid
import networkx as nx
import numpy as np

from tscm._util.errors import InputError
from tscm.data.columns import Name
from tscm.model.graph import BIDIRECTED, label_of, require_acyclic

MAX_MEMBERS = 5040  # orientations of one group of undirected edges; seven nodes all joined have this many


@dataclass(frozen=True)
class Comparison:
    """Accuracy over directed edges, and two distances from the true graph.

    Attributes:
        precision: The share of the found edges that are right.
        recall: The share of the true edges that are found.
        f1: The harmonic mean of the two.
        shd: The structural Hamming distance: edges to add, remove or change. Directing an undirected edge
            counts half.
        sid: The structural intervention distance (Peters and Bühlmann 2015): ordered pairs whose effect the
            graph would estimate wrongly. With undirected edges, it is the middle of its bounds.
        normalized_shd: `shd` divided by the number of true edges.
        normalized_sid: `sid` divided by the number of ordered pairs.
        bounds: Each measure's least and greatest value, over the ways to direct the undirected edges.

    Examples:
        >>> import networkx as nx
        >>> tscm.compare(nx.DiGraph([("a", "b"), ("b", "a")]), nx.DiGraph([("a", "b")])).bounds["f1"]
        (0.0, 1.0)
    """

    precision: float
    recall: float
    f1: float
    shd: float
    sid: float
    normalized_shd: float
    normalized_sid: float
    bounds: dict[str, tuple[float, float]]


def compare(found: nx.DiGraph, truth: nx.DiGraph, undirected: float = 0.5) -> Comparison:
    """Score a found graph against the true one.

    A confounded pair is right only where both graphs call it so. It is no cause, so SID leaves it out.

    Args:
        found: A graph in which an undirected edge is two opposite arcs.
        truth: A DAG that has every node of `found`.
        undirected: The credit in precision, recall and F1 for an undirected edge that the truth has either
            way. The TRACER paper gives 1.

    Returns:
        Precision, recall, F1 and two distances, with their bounds.

    Examples:
        >>> import networkx as nx
        >>> result = tscm.compare(nx.DiGraph([("a", "b"), ("c", "b")]), nx.DiGraph([("a", "b"), ("b", "c")]))
        >>> result.f1, result.shd
        (0.5, 1.0)
    """
    _check(found, truth, undirected)
    links, true_links = ({frozenset(edge) for edge in graph.edges} for graph in (found, truth))
    (found, pairs), (truth, true_pairs) = _split_confounded(found), _split_confounded(truth)
    right_pairs = len(pairs & true_pairs)
    open_edges = sum(found.has_edge(a, b) and found.has_edge(b, a) for a, b in truth.edges)
    right = sum(found.has_edge(*edge) for edge in truth.edges) - open_edges

    def measures(credit: float, agreeing: float, sid: float) -> dict[str, float]:
        credit, agreeing = credit + right_pairs, agreeing + right_pairs
        shd = len(links | true_links) - agreeing
        return {
            "precision": credit / len(links) if links else float(not true_links),
            "recall": credit / len(true_links) if true_links else 1.0,
            "f1": 2 * credit / (len(links) + len(true_links)) if links or true_links else 1.0,
            "shd": float(shd),
            "sid": float(sid),
            "normalized_shd": shd / max(len(true_links), 1),
            "normalized_sid": sid / max(len(truth) * (len(truth) - 1), 1),
        }

    (few_right, low_sid), (many_right, high_sid) = _extremes(found, truth).tolist()
    worst, best = measures(few_right, few_right, high_sid), measures(many_right, many_right, low_sid)
    return Comparison(
        **measures(right + undirected * open_edges, right + open_edges / 2, (low_sid + high_sid) / 2),
        bounds={name: (min(worst[name], best[name]), max(worst[name], best[name])) for name in best},
    )


def _split_confounded(graph: nx.DiGraph) -> tuple[nx.DiGraph, set[frozenset[Name]]]:
    """The graph of the arcs that may be causes, and the confounded pairs."""
    pairs = [(a, b) for a, b, own in graph.edges(data=True) if label_of(own).marks == BIDIRECTED]
    causal = graph.copy()
    causal.remove_edges_from(pairs)
    return causal, set(map(frozenset, pairs))


def _check(found: nx.DiGraph, truth: nx.DiGraph, undirected: float) -> None:
    if not (isinstance(found, nx.DiGraph) and isinstance(truth, nx.DiGraph)):
        raise InputError("compare takes two networkx.DiGraph objects, such as found.graph and model.graph.")
    require_acyclic(truth, "The true graph")
    if strangers := [node for node in found if node not in truth]:
        raise InputError(
            f"The true graph lacks the nodes {strangers}. Add them, isolated if they have no edges."
        )
    if loops := list(nx.nodes_with_selfloops(found)):
        raise InputError(f"The found graph has an edge from {loops[0]!r} to itself. Remove it.")
    if not 0 <= undirected <= 1:
        raise InputError(f"undirected is a credit from 0 to 1, not {undirected}.")


def _extremes(found: nx.DiGraph, truth: nx.DiGraph) -> np.ndarray:
    """The least and the greatest (right edges, SID) over the ways to direct `found`.

    Both are sums over nodes of a term that depends on the node's parents alone, so each connected
    group of undirected edges is directed by itself.
    """
    loose = nx.Graph(edge for edge in found.edges if found.has_edge(*edge[::-1]))
    loose.add_nodes_from(found)
    directed = nx.DiGraph(edge for edge in found.edges if not loose.has_edge(*edge))
    directed.add_nodes_from(found)
    sid = _sid_of_one_family(truth)
    sid_of_no_edges = sid(None, frozenset())

    def totals(nodes: set[Name]) -> np.ndarray:
        families = [(node, frozenset(directed.pred[node])) for node in nodes]
        right = sum(len(parents.intersection(truth.pred[node])) for node, parents in families)
        return np.array([right, sum(sid(node, parents) - sid_of_no_edges for node, parents in families)])

    extremes = np.array([[0, sid_of_no_edges], [0, sid_of_no_edges]])
    for group in nx.connected_components(loose):
        edges = list(nx.edge_bfs(loose.subgraph(group)))
        for strict in (True, False):  # a graph that no DAG is equivalent to is directed in every way
            members = [
                totals(group) for _ in islice(_direct(directed, found, edges, strict), MAX_MEMBERS + 1)
            ]
            if members:
                break
        if len(members) > MAX_MEMBERS:
            raise InputError(
                f"The undirected edges among {len(group)} nodes can be directed in over {MAX_MEMBERS} ways, "
                "too many to bound. Direct some of them."
            )
        extremes += [np.min(members, axis=0), np.max(members, axis=0)]
    return extremes


def _direct(
    graph: nx.DiGraph, found: nx.DiGraph, edges: list[tuple[Name, Name]], strict: bool
) -> Iterator[None]:
    """Add `edges` to `graph` in each direction in turn; if strict, without a cycle or a new collider."""
    if not edges:
        yield
        return
    for a, b in (edges[0], edges[0][::-1]):
        shielded = all(found.has_edge(a, other) or found.has_edge(other, a) for other in graph.pred[b])
        if not strict or (shielded and not nx.has_path(graph, b, a)):
            graph.add_edge(a, b)
            yield from _direct(graph, found, edges[1:], strict)
            graph.remove_edge(a, b)


def _sid_of_one_family(truth: nx.DiGraph) -> Callable[[Name, frozenset[Name]], int]:
    """The SID of the graph whose only edges run from the given parents to the given child."""
    true = nx.to_numpy_array(truth, dtype=np.int8, weight=None)

    @cache
    def sid(child: Name, parents: frozenset[Name]) -> int:
        if len(truth) < 2:
            return 0
        guess = np.outer([node in parents for node in truth], [node == child for node in truth])
        return int(gadjid.sid(true, guess.astype(np.int8), edge_direction="from row to column")[1])

    return sid
