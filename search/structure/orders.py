"""A search over causal orders: each variable in turn moves to its best place, and takes its best parents.

The move is that of BOSS (Andrews and others, 2023). Only a variable's `candidates` can be its parents or
its children.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from tscm.data.table import Family
from tscm.search.structure.dag import Edge, Parents
from tscm.search.structure.parent_sets import ParentSets

MIN_GAIN = 1e-3  # nats; anything less is a tie
TOGETHER = 32  # variables whose moves are tried at once
MOVES = 12  # a variable, in one descent. Scores on different rows need not be transitive, so there is a limit


@dataclass(frozen=True)
class State:
    """An order, and a graph that agrees with it."""

    order: tuple[int, ...]
    families: tuple[Family, ...]

    @property
    def parents(self) -> Parents:
        return [parents for _, parents in self.families]

    @cached_property
    def place(self) -> dict[int, int]:
        return dict(zip(self.order, range(len(self.order)), strict=True))

    def changed(self, other: "State") -> list[int]:
        """The children whose parents differ in the other state."""
        if self.families is other.families:
            return []
        return [old[0] for old, new in zip(self.families, other.families, strict=True) if old != new]

    def touched(self, other: "State") -> list[int]:
        """Those children, and their parents in either state."""
        return [n for c in self.changed(other) for n in (c, *self.families[c][1], *other.families[c][1])]

    def with_families(self, families: Iterable[Family], order: Sequence[int] | None = None) -> "State":
        updated = list(self.families)
        for family in families:
            updated[family[0]] = family
        return State(self.order if order is None else tuple(order), tuple(updated))


class _Stop(NamedTuple):
    """A place that a variable could move to."""

    gain: float
    passed: int  # the last candidate on the way
    families: list[Family]


@dataclass
class _Walk:
    """A variable on its way past its candidates, to earlier places or to later ones."""

    node: int
    ahead: list[int]  # the candidates still to pass, nearest first
    offered: frozenset[int]  # the candidates that are now before it
    families: dict[int, Family]  # its own, and those of the candidates that it has passed
    gain: float = 0.0
    stops: list[_Stop] = field(default_factory=list)


class OrderSearch:
    """`patience` is the nats that a move may lose on its way to a better place."""

    def __init__(self, sets: ParentSets, pairs: Iterable[Edge], patience: float = math.inf) -> None:
        self.sets, self.scores, self.patience = sets, sets.scores, patience
        self.candidates: list[frozenset[int]] = [frozenset()] * len(sets.required)
        self.reached: State | None = None  # by the last free descent, which may have been interrupted
        self.required = [(parent, child) for child, own in enumerate(sets.required) for parent in own]
        self.offer([*pairs, *self.required])

    def offer(self, pairs: Iterable[Edge]) -> None:
        """Make each of a pair a candidate of the other."""
        for a, b in pairs:
            self.candidates[a] |= {b}
            self.candidates[b] |= {a}

    def before(self, state: State, node: int) -> frozenset[int]:
        """The candidates of `node` that come before it."""
        place = state.place
        return frozenset(other for other in self.candidates[node] if place[other] < place[node])

    def state(self, order: Sequence[int]) -> State:
        """The best graph that agrees with `order`."""
        ordered = State(tuple(order), ())
        offers = [(node, self.before(ordered, node)) for node in range(len(order))]
        return State(ordered.order, tuple(self.sets.best(offers)))

    def known_state(self, order: Sequence[int]) -> State:
        """The same among the families that have been scored, for a search that has to stop at once."""
        ordered = State(tuple(order), ())
        families = [self.sets.best_known(node, self.before(ordered, node)) for node in range(len(order))]
        return State(ordered.order, tuple(families))

    def gain(self, old: State, new: State) -> float:
        changed = old.changed(new)
        return self.scores.gain([old.families[n] for n in changed], [new.families[n] for n in changed])

    def honours_required(self, state: State) -> bool:
        return all(state.place[cause] < state.place[effect] for cause, effect in self.required)

    def descend(self, state: State, nodes: Iterable[int], pinned: Edge | None = None) -> State:
        """Move `nodes`, and then those that a move touches, until none gains. `pinned` keeps its order.

        Several are tried at once, so that their fits share batches. Few gain, and those move one at a time.
        """
        queue = dict.fromkeys(nodes)
        moves_left = MOVES * len(state.order)
        while queue and moves_left > 0:
            tried = list(queue)[:TOGETHER]
            queue = dict.fromkeys(list(queue)[TOGETHER:])
            moves_left -= len(tried)
            gains = {node: stop.gain for node, stop in self._best_stops(state, tried, pinned).items()}
            for node in sorted(gains, key=gains.__getitem__, reverse=True):
                moved = self._move(state, node, pinned)
                queue |= dict.fromkeys(other for other in state.touched(moved) if other != node)
                state = moved
                if not pinned:
                    self.reached = state
        return state

    def _move(self, state: State, node: int, pinned: Edge | None) -> State:
        """Leave `node` at its best place."""
        stop = self._best_stops(state, [node], pinned).get(node)
        if stop is None:
            return state
        order = list(state.order)
        order.insert(state.place[stop.passed], order.pop(state.place[node]))
        return state.with_families(stop.families, order)

    def _best_stops(self, state: State, nodes: list[int], pinned: Edge | None) -> dict[int, _Stop]:
        """Walk each node both ways past its candidates. Gives the best stop of each one that gains."""
        walks = []
        for node in nodes:
            before = self.before(state, node)
            for others in (before, self.candidates[node] - before):
                ahead = self._passable(state, node, others, pinned)
                walks.append(_Walk(node, ahead, before, {node: state.families[node]}))
        while going := [walk for walk in walks if walk.ahead and walk.gain > -self.patience]:
            self._step(state, going)
        stops = sorted((stop, walk.node) for walk in walks for stop in walk.stops if stop.gain > MIN_GAIN)
        return {node: stop for stop, node in stops}

    def _passable(self, state: State, node: int, others: frozenset[int], pinned: Edge | None) -> list[int]:
        """Some candidates, nearest first, up to one whose order with `node` is fixed."""
        passable = []
        for other in sorted(others, key=lambda other: abs(state.place[other] - state.place[node])):
            required = other in self.sets.required[node] or node in self.sets.required[other]
            if required or {node, other} == set(pinned or ()):
                break
            passable.append(other)
        return passable

    def _step(self, state: State, walks: list[_Walk]) -> None:
        """Take each walk past its next candidate, with the fits in one batch."""
        passing = [walk.ahead.pop(0) for walk in walks]
        offers, starts = [], []
        for walk, other in zip(walks, passing, strict=True):
            node = walk.node
            walk.offered ^= {other}
            offers += [(node, walk.offered), (other, self.before(state, other) ^ {node})]
            own, theirs = walk.families[node][1], state.families[other][1]
            # Growing a family one parent at a time may not find the edge between them reversed.
            if other in own:
                starts += [(node, set(own) - {other}), (other, {*theirs, node})]
            elif node in theirs:
                starts += [(node, {*own, other}), (other, set(theirs) - {node})]
        self.sets.suggest(starts)
        found = self.sets.best(offers)
        for walk, other, new_own, new_theirs in zip(walks, passing, found[::2], found[1::2], strict=True):
            old = [walk.families[walk.node], state.families[other]]
            walk.gain += self.scores.gain(old, [new_own, new_theirs])
            walk.families |= {walk.node: new_own, other: new_theirs}
            walk.stops.append(_Stop(walk.gain, other, list(walk.families.values())))
