"""A search over causal orders: each variable in turn moves to its best place, and takes its best parents.

The move is that of BOSS. Only a variable's `candidates` can be its parents or children.
"""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import networkx as nx

from tscm.data.table import Family
from tscm.search.structure.dag import Edge, Parents, as_graph
from tscm.search.structure.parent_sets import ParentSets

MIN_GAIN = 1e-3  # nats; anything less is a tie
MOVES = 12  # a variable, in one descent. Scores on different rows need not be transitive, so there is a limit


@dataclass(frozen=True)
class State:
    """An order, and a graph that agrees with it."""

    order: tuple[int, ...]
    families: tuple[Family, ...]

    @property
    def parents(self) -> Parents:
        return [parents for _, parents in self.families]

    def changed(self, other: "State") -> list[int]:
        return [old[0] for old, new in zip(self.families, other.families, strict=True) if old != new]


class OrderSearch:
    def __init__(self, sets: ParentSets, pairs: Iterable[Edge]) -> None:
        self.sets, self.scores = sets, sets.scores
        self.candidates: list[frozenset[int]] = [frozenset()] * len(sets.required)
        self.reached: State | None = None  # by the last free descent, which may have been interrupted
        self.offer([*pairs, *((a, b) for b, required in enumerate(sets.required) for a in required)])

    def offer(self, pairs: Iterable[Edge]) -> None:
        """Make each of a pair a candidate of the other."""
        for a, b in pairs:
            self.candidates[a] |= {b}
            self.candidates[b] |= {a}

    def state(self, order: Sequence[int]) -> State:
        """The best graph that agrees with `order`."""
        place = {node: index for index, node in enumerate(order)}
        offers = [
            (n, frozenset(c for c in own if place[c] < place[n])) for n, own in enumerate(self.candidates)
        ]
        return State(tuple(order), tuple(self.sets.best(offers)))

    def gain(self, old: State, new: State) -> float:
        changed = old.changed(new)
        return self.scores.gain([old.families[n] for n in changed], [new.families[n] for n in changed])

    def descend(self, state: State, nodes: Iterable[int], pinned: Edge | None = None) -> State:
        """Move `nodes`, and then those that a move touches, until none gains. `pinned` keeps its order."""
        queue = dict.fromkeys(nodes)
        for _ in range(MOVES * len(state.order)):
            if not queue:
                break
            del queue[node := next(iter(queue))]
            moved = self._move(state, node, pinned)
            queue |= dict.fromkeys(n for n in self._touched(state, moved) if n != node)
            state = moved
            if not pinned:
                self.reached = state
        return state

    def reverse(self, state: State, edge: Edge) -> State | None:
        """The best graph found in which the effect comes before the cause, if knowledge allows one."""
        cause, effect = edge
        first, last = state.order.index(cause), state.order.index(effect)
        between = state.order[first + 1 : last]
        before, after = {effect}, {cause}  # the effect's ancestors and the cause's descendants
        for node in reversed(state.order[first + 1 : last + 1]):
            if node in before:
                before.update(state.families[node][1])
        for node in between:
            if after.intersection(state.families[node][1]):
                after.add(node)
        early, late = [n for n in between if n not in after], [n for n in between if n in after]
        middle, late = [n for n in late if n in before], [n for n in late if n not in before]
        swaps = {(*middle, effect, cause), (effect, cause, *middle)}
        head, tail = state.order[:first], state.order[last + 1 :]
        orders = [(*head, *early, *swap, *late, *tail) for swap in sorted(swaps)]
        # A whole chain may point the wrong way, and then no part of it gains by turning alone.
        chain = {effect, *nx.ancestors(as_graph(state.parents), effect)}
        turned = [node for node in reversed(state.order) if node in chain]
        orders.append((*turned, *(node for node in state.order if node not in chain)))
        rivals = [self.state(order) for order in orders if self._honours_required(order)]
        if not rivals:
            return None
        rival = max(rivals, key=lambda rival: self.gain(state, rival))
        return self.descend(rival, self._touched(state, rival), pinned=(effect, cause))

    def _honours_required(self, order: Sequence[int]) -> bool:
        return all(order.index(a) < order.index(b) for b, own in enumerate(self.sets.required) for a in own)

    def _touched(self, old: State, new: State) -> list[int]:
        """The children whose parents changed, and those parents."""
        return [n for c in old.changed(new) for n in (c, *old.families[c][1], *new.families[c][1])]

    def _move(self, state: State, node: int, pinned: Edge | None) -> State:
        """Try `node` in each gap between its candidates."""
        place = {n: index for index, n in enumerate(state.order)}
        others = sorted(self.candidates[node], key=place.__getitem__)
        current = sum(place[other] < place[node] for other in others)
        fixed = [
            index
            for index, other in enumerate(others)
            if {node, other} == set(pinned or ())
            or other in self.sets.required[node]
            or node in self.sets.required[other]
        ]
        low = max((index + 1 for index in fixed if index < current), default=0)
        high = min((index for index in fixed if index >= current), default=len(others))
        passed = others[low:high]
        earlier = [
            frozenset(c for c in self.candidates[other] if place[c] < place[other]) for other in passed
        ]
        # Reversing edges keeps their ends adjacent. Growing one parent at a time may not find that family.
        adjacent = {o for o in others if o in state.families[node][1] or node in state.families[o][1]}
        self.sets.suggest((node, adjacent.intersection(others[:gap])) for gap in range(low, high + 1))
        found = self.sets.best(
            [
                *((node, frozenset(others[:gap])) for gap in range(low, high + 1)),
                *((other, offered | {node}) for other, offered in zip(passed, earlier, strict=True)),
                *((other, offered - {node}) for other, offered in zip(passed, earlier, strict=True)),
            ]
        )
        count = len(passed)
        own, below, above = found[: count + 1], found[count + 1 : 2 * count + 1], found[2 * count + 1 :]
        steps = (self.scores.gain([own[i], below[i]], [own[i + 1], above[i]]) for i in range(count))
        totals = list(itertools.accumulate(steps, initial=0.0))
        totals[current - low] += MIN_GAIN
        gap = totals.index(max(totals))

        families = list(state.families)
        for family in [own[gap], *above[:gap], *below[gap:]]:
            families[family[0]] = family
        order = list(state.order)
        if gap + low != current:
            order.remove(node)
            at = order.index(passed[gap]) if gap + low < current else order.index(passed[gap - 1]) + 1
            order.insert(at, node)
        return State(tuple(order), tuple(families))
