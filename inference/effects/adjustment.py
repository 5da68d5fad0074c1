"""Which columns to adjust for, under each way to read a graph and tiers.

A search misses weak edges, so the set is not the smallest that blocks the back doors. It is every column that
cannot come after the treatment, less the colliders. The back-door criterion (Pearl, 2009, section 3.3) then
checks it. Only the arrows at the treatment decide its parents, so those are tried each way, as in IDA
(Maathuis, Kalisch and Bühlmann, 2009).
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

import networkx as nx
from pandas.api.types import is_list_like

from tscm._util.errors import InputError, listing, require_name, tier_numbers
from tscm.data.columns import Name
from tscm.model.graph import BIDIRECTED, UNDIRECTED, Edge, MarkedGraph, require_acyclic

FEW_ARROWS = 3  # up to this many doubtful arrows, every combination of directions is tried
_CYCLE = "The arrows at the treatment close a cycle or contradict the tiers. Settle the uncertain ones."


class Adjustment(NamedTuple):
    """One reading of what is known, and the columns that it says to adjust for."""

    columns: tuple[Name, ...] | None  # None where no adjustment gives the effect
    reading: str = "as given"
    arrows: tuple[Edge, ...] = ()  # those that the reading is about
    obstacle: str = ""  # why `columns` is None
    no_effect: bool = False  # whether the outcome comes first


@dataclass(frozen=True)
class _Hidden:
    """The common cause that a confounded edge stands for."""

    edge: Edge


class Arrows(NamedTuple):
    """A graph's edges, by what they claim."""

    certain: nx.DiGraph  # with every node
    uncertain: list[Edge]  # each as it is drawn
    confounded: list[Edge]
    lagged: list[Edge]

    @property
    def linked(self) -> set[Name]:
        return {name for edge in [*self.certain.edges, *self.uncertain, *self.confounded] for name in edge}


@dataclass(frozen=True)
class _Question:
    treatment: Name
    outcome: Name
    observed: Sequence[Name]
    certain: nx.DiGraph
    uncertain: list[Edge]
    confounded: list[Edge]
    earlier: set[Name]  # by their tiers


def adjustments(
    treatment: Name, outcome: Name, observed: Sequence[Name], arrows: Arrows | None, tiers: list[list[Name]]
) -> list[Adjustment]:
    """The distinct adjustments that the graph and tiers allow. The first takes each arrow as it is drawn."""
    question = _question(treatment, outcome, observed, arrows, tiers)
    found: dict[object, Adjustment] = {}
    for adjustment in _readings(question):
        if adjustment.obstacle != _CYCLE:
            found.setdefault((adjustment.columns, adjustment.no_effect), adjustment)
    if not found:
        raise InputError(_CYCLE)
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
    for number, tier in enumerate(tiers, 1):
        for name in tier:
            require_name(f"Tier {number}", name, names)
    tier_numbers(tiers)
    return tiers


def affected(treatment: Name, arrows: Arrows | None, tiers: list[list[Name]]) -> set[Name]:
    """The variables that surely come after the treatment."""
    later = tiers_around(treatment, tiers)[2]
    if arrows is None or treatment not in arrows.certain:
        return later
    return later | nx.descendants(arrows.certain, treatment)


def tiers_around(name: Name, tiers: list[list[Name]]) -> tuple[set[Name], set[Name], set[Name]]:
    """The names in earlier tiers than `name`, in its own, and in later ones."""
    for place, tier in enumerate(tiers):
        if name in tier:
            return set().union(*tiers[:place]), set(tier) - {name}, set().union(*tiers[place + 1 :])
    return set(), set(), set()


def arrows_of(graph: Any) -> Arrows:
    if is_list_like(graph) and not isinstance(graph, nx.Graph | Mapping):
        try:
            graph = nx.DiGraph(list(graph))
        except (nx.NetworkXError, TypeError) as error:
            raise InputError(
                f"The graph must be a networkx.DiGraph or (cause, effect) pairs: {error}"
            ) from None
    marked = MarkedGraph.of(graph)
    arrows = Arrows(nx.DiGraph(), [], [], [])
    arrows.certain.add_nodes_from(marked.nodes.items())
    for link in marked.links:
        edge = link.left, link.right
        if link.attributes.get("lag"):
            arrows.lagged.append(edge)
        elif link.settled_marks == BIDIRECTED:
            arrows.confounded.append(edge)
        elif link.settled_marks == UNDIRECTED:
            arrows.uncertain.append(edge)
        else:
            arrows.certain.add_edge(*edge)
    require_acyclic(arrows.certain)
    return arrows


def _question(
    treatment: Name, outcome: Name, observed: Sequence[Name], arrows: Arrows | None, tiers: list[list[Name]]
) -> _Question:
    """Join the graph and the tiers."""
    earlier, alongside, later = tiers_around(treatment, tiers)
    if arrows is None:
        if not any(treatment in tier for tier in tiers):
            raise InputError(f"The treatment {treatment!r} is in no tier. Put it after what may cause it.")
        graph = nx.DiGraph([(name, treatment) for name in observed if name in earlier])
        graph.add_nodes_from([treatment, outcome, *(name for name in observed if name in alongside)])
        arrows = Arrows(
            graph, [(treatment, name) for name in observed if name in alongside - {outcome}], [], []
        )
    if arrows.lagged:
        raise InputError(
            "The graph has edges with a lag. Make the lagged columns, and name them in `adjust`."
        )
    for name in (treatment, outcome):
        if name not in arrows.certain:
            raise InputError(
                f"The graph has no node {name!r}. Its nodes are {listing(list(arrows.certain))}."
            )

    certain, uncertain = arrows.certain.copy(), []
    observed = [name for name in observed if not certain.nodes.get(name, {}).get("latent")]
    certain.add_nodes_from(name for name in observed if name in earlier)
    backward = (nx.descendants(certain, treatment) & earlier) | (nx.ancestors(certain, treatment) & later)
    if backward:
        raise InputError(
            f"The graph and the tiers disagree on the order of {treatment!r} and {backward.pop()!r}."
        )
    # A missing edge is no proof of no effect, so the treatment may cause all that comes later.
    certain.add_edges_from((treatment, name) for name in observed if name in later)
    for cause, effect in arrows.uncertain:
        other = effect if cause == treatment else cause
        if treatment not in (cause, effect) or other not in earlier | later:
            uncertain.append((cause, effect))
        elif other in earlier:
            certain.add_edge(other, treatment)
    return _Question(treatment, outcome, observed, certain, uncertain, arrows.confounded, earlier)


def _readings(question: _Question) -> Iterator[Adjustment]:
    # An earlier tier is safe to adjust for, so hidden causes that would make it unsafe are another reading.
    early = [edge for edge in question.confounded if question.earlier & set(edge)]
    main = replace(question, confounded=[edge for edge in question.confounded if edge not in early])
    cautious, as_drawn = _adjustment(main, ()), _adjustment(main, (), trusting=True)
    first = as_drawn if cautious.columns is None else cautious
    yield first

    def concerned(edges: list[Edge], other: Adjustment) -> tuple[Edge, ...]:
        """The edges at the columns on which two adjustments differ."""
        changed = set(first.columns or ()) ^ set(other.columns or ())
        return tuple(edge for edge in edges if changed & set(edge))

    if arrows := concerned(question.uncertain, as_drawn):
        yield as_drawn._replace(reading=f"if {_spelled(arrows)}", arrows=arrows)
    if early and (arrows := concerned(early, strict := _adjustment(question, ()))):
        yield strict._replace(reading=f"if {_spelled(arrows, '<->')}", arrows=arrows)
    if main.confounded:
        plain = _adjustment(replace(main, uncertain=main.uncertain + main.confounded, confounded=[]), ())
        arrows = concerned(main.confounded, plain) or tuple(main.confounded)
        yield plain._replace(reading=f"if {_spelled(arrows)}, with no hidden cause", arrows=arrows)

    for flipped in _flips(question):
        reading = f"if {_spelled((effect, cause) for cause, effect in flipped)}"
        yield _adjustment(main, flipped)._replace(reading=reading, arrows=flipped)


def _flips(question: _Question) -> list[tuple[Edge, ...]]:
    """Sets of uncertain arrows at the treatment to turn round. Of many: all out, all in, and each alone."""
    doubtful = [edge for edge in question.uncertain if question.treatment in edge]
    if len(doubtful) <= FEW_ARROWS:
        return [chosen for size in range(1, len(doubtful) + 1) for chosen in combinations(doubtful, size)]
    extremes = [tuple(edge for edge in doubtful if edge[end] == question.treatment) for end in (0, 1)]
    return [*filter(None, extremes), *combinations(doubtful, 1)]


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
        return Adjustment(None, obstacle=_CYCLE)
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

    hidden = [name for name in dag if name in causes and name not in question.observed]
    culprits = [name for name in hidden if not nx.is_d_separator(dag, {treatment}, {name}, allowed & causes)]
    named = " and ".join(map(_described, culprits[:4]))
    return Adjustment(None, obstacle=f"No adjustment blocks the back door through {named}.")


def _described(hidden: Name) -> str:
    if isinstance(hidden, _Hidden):
        return f"the hidden cause in {_spelled([hidden.edge], '<->')}"
    return f"{hidden!r}, which is not a usable column"


def _reach(graph: nx.DiGraph, sources: set[Name]) -> set[Name]:
    """The sources and their descendants."""
    return {name for layer in nx.bfs_layers(graph, list(sources)) for name in layer}


def _spelled(arrows: Iterable[Edge], sign: str = "->") -> str:
    return " and ".join(f"{cause!r} {sign} {effect!r}" for cause, effect in arrows)
