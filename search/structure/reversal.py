"""The best graph in which one arrow of a graph runs the other way."""

from collections.abc import Iterator, Mapping

from tscm.data.table import Family
from tscm.search.settings import Pruning
from tscm.search.structure.dag import Edge, adjacent
from tscm.search.structure.orders import OrderSearch, State
from tscm.search.structure.parent_sets import Offer


def rivals_of(
    search: OrderSearch, state: State, edges: list[Edge], pruning: Pruning, hints: Mapping[Edge, State]
) -> dict[Edge, State]:
    """For each edge, the best graph found in which its effect comes first, if knowledge allows one.

    `hints` holds such graphs from a search of fewer rows.
    """
    orders = [(edge, order) for edge in edges for order in _orders_against(state, edge, pruning)]
    orders += [(edge, hints[edge].order) for edge in edges if edge in hints]
    trials = []
    for edge, order in orders:
        ordered = State(order, ())
        if search.honours_required(ordered):
            trials.append((edge, order, _offers(search, state, ordered)))
    all_offers = [offer for _, _, offers in trials for offer in offers]
    families = dict(zip(all_offers, _best_families(search, state, all_offers), strict=True))

    rivals: dict[Edge, State] = {}
    for edge, order, offers in trials:
        rival = state.with_families([families[offer] for offer in offers], order)
        if edge not in rivals or search.gain(state, rival) > search.gain(state, rivals[edge]):
            rivals[edge] = rival
    for (cause, effect), rival in rivals.items():
        if pruning.widening and search.gain(state, rival) > -pruning.decisive_nats:
            rivals[cause, effect] = search.descend(rival, state.touched(rival), pinned=(effect, cause))
    return rivals


def _orders_against(state: State, edge: Edge, pruning: Pruning) -> Iterator[tuple[int, ...]]:
    """Orders that put the effect before the cause, and upset few other edges."""
    cause, effect = edge
    first, last = state.place[cause], state.place[effect]
    between = state.order[first + 1 : last]
    descendants = {cause}
    for node in between:
        if descendants.intersection(state.families[node][1]):
            descendants.add(node)
    ancestors = _with_ancestors(state, effect)

    head = [*state.order[:first], *(node for node in between if node not in descendants)]
    mediators = [node for node in between if node in descendants and node in ancestors]
    tail = [*(n for n in between if n in descendants and n not in ancestors), *state.order[last + 1 :]]
    yield (*head, *mediators, effect, cause, *tail)
    if mediators and pruning.widening:
        yield (*head, effect, cause, *mediators, *tail)
    # A whole chain may point the wrong way, and then no part of it gains by turning alone.
    turned = sorted(ancestors, key=state.place.__getitem__, reverse=True)
    if all(len(state.families[node][1]) <= pruning.chain_parents for node in turned):
        yield (*turned, *(node for node in state.order if node not in ancestors))


def _with_ancestors(state: State, node: int) -> set[int]:
    found, waiting = {node}, [node]
    while waiting:
        new = set(state.families[waiting.pop()][1]) - found
        found |= new
        waiting += new
    return found


def _offers(search: OrderSearch, state: State, ordered: State) -> list[Offer]:
    """The possible parents, in a new order, of each variable that has passed one of its candidates."""
    moved = [place for place, node in enumerate(ordered.order) if node != state.order[place]]
    offers = [(node, search.before(ordered, node)) for node in ordered.order[moved[0] : moved[-1] + 1]]
    return [(node, offered) for node, offered in offers if offered != search.before(state, node)]


def _best_families(search: OrderSearch, state: State, offers: list[Offer]) -> list[Family]:
    """The best family for each offer. A reversed edge keeps its ends adjacent, so a climb starts there."""
    parents = state.parents
    search.sets.suggest(
        (node, [o for o in offered if adjacent(parents, node, o)]) for node, offered in offers
    )
    return search.sets.best(offers)
