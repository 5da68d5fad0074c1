"""Which columns to adjust for, under each way to read a graph and tiers.

A search misses weak edges, so the set is not the smallest that blocks the back doors. It is every column that
cannot come after the treatment, less the colliders. The back-door criterion (Pearl, 2009, section 3.3) then
checks it. Only the arrows at the treatment decide its parents, so those are tried each way, as in IDA
(Maathuis, Kalisch and Bühlmann, 2009).
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any, NamedTuple

import networkx as nx
from pandas.api.types import is_list_like

from tscm._util.errors import InputError, listing, unknown_name
from tscm.data.columns import Name
from tscm.model.graph import BIDIRECTED, UNDIRECTED, Edge, MarkedGraph, require_acyclic

FEW_ARROWS = 3  # up to this many doubtful arrows, every combination of directions is tried


class Adjustment(NamedTuple):
    """One reading of what is known, and the columns that it says to adjust for."""

    columns: tuple[Name, ...] | None  # None where no adjustment gives the effect
    reading: str = "as given"
    arrows: tuple[Edge, ...] = ()  # those that are not read as they are drawn
    obstacle: str = ""  # why `columns` is None
    no_effect: bool = False  # whether the outcome comes first


@dataclass(frozen=True)
class _Hidden:
    """The common cause that a confounded edge stands for."""

    edge: Edge


@dataclass(frozen=True)
class _Question:
    treatment: Name
    outcome: Name
    observed: Sequence[Name]
    certain: nx.DiGraph
    uncertain: list[Edge]  # each as it is drawn
    confounded: list[Edge]
    earlier: set[Name] = field(default_factory=set)  # by their tiers


def adjustments(
    treatment: Name, outcome: Name, observed: Sequence[Name], graph: Any, tiers: list[list[Name]]
) -> list[Adjustment]:
    """The distinct adjustments that the graph and tiers allow. The first takes each arrow as it is drawn."""
    question = _question(treatment, outcome, observed, graph, tiers)
    found: dict[object, Adjustment] = {}
    for adjustment in _readings(question):
        found.setdefault((adjustment.columns, adjustment.no_effect), adjustment)
    # To ask for an effect is to hold that the treatment may come first.
    return sorted(found.values(), key=lambda adjustment: adjustment.no_effect)


def checked_tiers(tiers: Any, names: Sequence[Name]) -> list[list[Name]]:
    if tiers is None:
        return []
    if not is_list_like(tiers) or not all(map(is_list_like, tiers := list(tiers))):
        raise InputError(
            f"`tiers` must be lists of names, as in [['age', 'sex'], ['quit']], not {tiers!r:.60}."
        )
    tiers = [list(tier) for tier in tiers]
    tier_of: dict[Name, int] = {}
    for number, tier in enumerate(tiers, 1):
        for name in tier:
            if name not in names:
                raise unknown_name(f"Tier {number}", name, names)
            if tier_of.setdefault(name, number) != number:
                raise InputError(f"{name!r} is in both tier {tier_of[name]} and tier {number}.")
    return tiers


def affected(treatment: Name, graph: Any, tiers: list[list[Name]]) -> set[Name]:
    """The variables that surely come after the treatment."""
    certain = nx.DiGraph() if graph is None else _arrows(graph)[0]
    certain.add_node(treatment)
    return nx.descendants(certain, treatment) | _tiers_around(treatment, tiers)[2]


def _tiers_around(name: Name, tiers: list[list[Name]]) -> tuple[set[Name], set[Name], set[Name]]:
    """The names in earlier tiers than `name`, in its own, and in later ones."""
    for place, tier in enumerate(tiers):
        if name in tier:
            return set().union(*tiers[:place]), set(tier) - {name}, set().union(*tiers[place + 1 :])
    return set(), set(), set()


def _arrows(graph: Any) -> tuple[nx.DiGraph, list[Edge], list[Edge]]:
    """The graph of the certain arrows, the uncertain ones, and the confounded pairs."""
    if is_list_like(graph) and not isinstance(graph, nx.Graph | Mapping):
        try:
            graph = nx.DiGraph(list(graph))
        except (nx.NetworkXError, TypeError) as error:
            raise InputError(
                f"The graph must be a networkx.DiGraph or (cause, effect) pairs: {error}"
            ) from None
    marked = MarkedGraph.of(graph)
    certain, uncertain, confounded = nx.DiGraph(), [], []
    certain.add_nodes_from(marked.nodes.items())
    for link in marked.links:
        edge = link.left, link.right
        if link.attributes.get("lag"):
            raise InputError(
                f"The edge {link} has a lag. Make the lagged columns, and name them in `adjust`."
            )
        if link.settled_marks == BIDIRECTED:
            confounded.append(edge)
        elif link.settled_marks == UNDIRECTED:
            uncertain.append(edge)
        else:
            certain.add_edge(*edge)
    require_acyclic(certain)
    return certain, uncertain, confounded


def _question(
    treatment: Name, outcome: Name, observed: Sequence[Name], graph: Any, tiers: list[list[Name]]
) -> _Question:
    earlier, alongside, later = _tiers_around(treatment, tiers)
    if graph is None:
        if not any(treatment in tier for tier in tiers):
            raise InputError(f"The treatment {treatment!r} is in no tier. Put it after what may cause it.")
        certain, confounded = nx.DiGraph(), list[Edge]()
        uncertain = [(treatment, name) for name in observed if name in alongside - {outcome}]
        certain.add_edges_from((name, treatment) for name in observed if name in earlier)
    else:
        certain, uncertain, confounded = _arrows(graph)
        for name in (treatment, outcome):
            if name not in certain:
                raise InputError(f"The graph has no node {name!r}. Its nodes are {listing(list(certain))}.")
        observed = [name for name in observed if not certain.nodes.get(name, {}).get("latent")]
    certain.add_nodes_from([treatment, outcome, *(name for edge in uncertain for name in edge)])
    certain.add_nodes_from(name for name in observed if name in earlier | later)

    backward = (nx.descendants(certain, treatment) & earlier) | (nx.ancestors(certain, treatment) & later)
    if backward:
        raise InputError(
            f"The graph and the tiers put {treatment!r} and {backward.pop()!r} in opposite orders."
        )
    for cause, effect in list(uncertain):
        if (
            treatment in (cause, effect)
            and (other := effect if cause == treatment else cause) in earlier | later
        ):
            uncertain.remove((cause, effect))
            certain.add_edge(*((other, treatment) if other in earlier else (treatment, other)))
    certain.add_edges_from((treatment, name) for name in observed if name in later)
    return _Question(treatment, outcome, observed, certain, uncertain, confounded, earlier)


def _readings(question: _Question) -> Iterator[Adjustment]:
    treatment = question.treatment
    cautious, as_drawn = _adjustment(question, ()), _adjustment(question, (), trusting=True)
    if cautious.columns is None:
        yield as_drawn
    else:
        yield cautious
        added = set(as_drawn.columns or ()) - set(cautious.columns)
        arrows = tuple(edge for edge in question.uncertain if added & set(edge))
        if arrows:
            yield as_drawn._replace(reading=f"if {_spelled(arrows)}", arrows=arrows)

    doubtful = [edge for edge in question.uncertain if treatment in edge]
    sizes = range(1, len(doubtful) + 1) if len(doubtful) <= FEW_ARROWS else [1]
    choices = [chosen for size in sizes for chosen in combinations(doubtful, size)]
    choices += [tuple(edge for edge in doubtful if edge[end] == treatment) for end in (0, 1)]
    for flipped in filter(None, choices):
        adjustment = _adjustment(question, flipped)
        if adjustment.columns is not None or adjustment.obstacle:
            reading = f"if {_spelled((effect, cause) for cause, effect in flipped)}"
            yield adjustment._replace(reading=reading, arrows=flipped)

    if question.confounded:
        plain = replace(question, uncertain=question.uncertain + question.confounded, confounded=[])
        adjustment = _adjustment(plain, ())
        changed = {treatment, *(set(adjustment.columns or ()) ^ set(cautious.columns or ()))}
        arrows = tuple(edge for edge in question.confounded if changed & set(edge))
        if adjustment.columns is not None and arrows:
            yield adjustment._replace(reading=f"if {_spelled(arrows)}, with no hidden cause", arrows=arrows)


def _adjustment(question: _Question, flipped: Collection[Edge], trusting: bool = False) -> Adjustment:
    """The adjustment once the arrows at the treatment are settled.

    The other uncertain arrows may point either way, unless `trusting`.
    """
    treatment, outcome = question.treatment, question.outcome
    dag = question.certain.copy()
    dag.add_edges_from(
        edge[::-1] if edge in flipped else edge for edge in question.uncertain if treatment in edge
    )
    before = _reach(dag.reverse(copy=False), {*dag.pred[treatment], *(question.earlier & set(dag))})
    if outcome in before:
        obstacle = (
            f"By the graph or the tiers, {outcome!r} comes before {treatment!r}, which cannot change it."
        )
        return Adjustment(None, obstacle=obstacle, no_effect=True)
    if treatment in before:
        return Adjustment(None, obstacle="" if flipped else "The arrows, as they are drawn, form a cycle.")
    dag.add_edge(treatment, outcome)

    others = [edge for edge in question.uncertain if treatment not in edge]
    possible = nx.DiGraph([*dag.edges, *others, *(() if trusting else (edge[::-1] for edge in others))])
    after = _reach(possible.subgraph(set(possible) - before), {treatment})
    for cause, effect in others:
        backward = (cause in after and effect not in after) or nx.has_path(dag, effect, cause)
        dag.add_edge(*((effect, cause) if backward else (cause, effect)))
    dag.add_edges_from((_Hidden(edge), end) for edge in question.confounded for end in edge)

    allowed = {name for name in question.observed if name in dag} - after
    causes = _reach(dag.reverse(copy=False), {treatment, outcome})
    colliders = _reach(dag, {name for name in set(dag) - causes if dag.in_degree(name) > 1})
    usual = (allowed - colliders) | (allowed & question.earlier)
    dag.remove_edges_from(list(dag.out_edges(treatment)))
    # If the causes of the two do not block every back door, nothing does (van der Zander et al., 2019).
    for chosen in (usual, allowed - colliders, allowed & causes):
        if nx.is_d_separator(dag, {treatment}, {outcome}, chosen):
            return Adjustment(tuple(name for name in question.observed if name in chosen))
    return Adjustment(None, obstacle=_open_back_door(dag, question, causes - allowed))


def _open_back_door(dag: nx.DiGraph, question: _Question, unadjusted: set[Name]) -> str:
    """Name the hidden causes that leave a back door open."""
    hidden = [name for name in dag if name in unadjusted and name not in question.observed]
    adjusted = set(dag) - unadjusted & _reach(dag.reverse(copy=False), {question.treatment, question.outcome})
    culprits = [name for name in hidden if not nx.is_d_separator(dag, {question.treatment}, {name}, adjusted)]
    described = [
        f"the hidden cause in {name.edge[0]!r} <-> {name.edge[1]!r}"
        if isinstance(name, _Hidden)
        else f"{name!r}, which is not a column"
        for name in culprits or hidden
    ]
    return f"No adjustment blocks the back door through {' and '.join(described[:4])}."


def _reach(graph: nx.DiGraph, sources: set[Name]) -> set[Name]:
    """The sources and their descendants."""
    return {name for layer in nx.bfs_layers(graph, list(sources)) for name in layer}


def _spelled(arrows: Iterable[Edge]) -> str:
    return " and ".join(f"{cause!r} -> {effect!r}" for cause, effect in arrows)
