"""The best graph on a few columns, and each arrow's best rival, by trying every order."""

import itertools

from tscm.inference.scoring.scores import Scores
from tscm.search.knowledge import Constraints
from tscm.search.structure.dag import Edge, edges_of
from tscm.search.structure.orders import MIN_GAIN, OrderSearch, State
from tscm.search.structure.parent_sets import ParentSets


def exact_search(scores: Scores, constraints: Constraints) -> tuple[State, dict[Edge, State]]:
    nodes = range(len(scores.table.columns))
    sets = ParentSets(scores, constraints)
    subsets = [subset for size in nodes for subset in itertools.combinations(nodes, size)]
    sets.suggest(itertools.product(nodes, subsets))
    search = OrderSearch(sets, itertools.combinations(nodes, 2))
    orders = [order for order in itertools.permutations(nodes) if search.honours_required(State(order, ()))]
    states = [search.state(order) for order in orders]

    def best_of(states: list[State]) -> State:
        """By comparisons in pairs, since families with missing cells have no common scale."""
        best = states[0]
        for state in states[1:]:
            if search.gain(best, state) > MIN_GAIN:
                best = state
        return best

    best, rivals = best_of(states), {}
    for cause, effect in edges_of(best.parents):
        if against := [state for state in states if state.place[effect] < state.place[cause]]:
            rivals[cause, effect] = best_of(against)
    return best, rivals
