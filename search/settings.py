"""The constants of the searches, each with its reason. docs/method.md has the method."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Sizes:
    """How many rows and columns each stage of a search takes."""

    exploring_rows: int = 1024  # enough to find the strong edges and their order, at a millisecond a fit
    explored_whole: int = 1536  # up to here, a second stage would cost more than it saves
    confirming_rows: int = 8192  # more would seldom change a direction. Weak edges are sought in all rows
    exact_columns: int = 5  # up to here, every family is fitted and every order tried
    nearest_columns: int = 40  # the rough search pairs a column with at most this many
    chance_pairs: float = 2.0  # of which about this many are let in by chance
    dense_share: float = 0.05  # of pairs with a weak edge, from which a table counts as dense
    parents: int = 16  # beyond this a smooth fit has no terms left for curves


@dataclass(frozen=True)
class Pruning:
    """Which families are not worth a fit."""

    joint_test: float = 4.0  # standard errors, from which three columns may be an XOR
    weak_test: float = 2.0  # standard errors, from which a column is tried as a further parent
    strong_test: float = 3.0  # and from which it is followed even though the score falls
    few_columns: int = 12  # the number of columns on offer that those bars are set for
    tried: int = 6  # the most further parents that are tried on a family of the best graph
    tried_in_passing: int = 2  # and on a family that a move only passes through
    followed_parents: int = 8  # up to which strong tests are followed
    together: int = 4  # further parents that are also tried in company, since some pay only so
    least_alone: float = -1.0  # nats that each of those must gain alone, before the price of an edge
    rough_misfit: float = 0.015  # nats a row for each parent: rough fits leave much for others to explain
    needed_prices: float = 2.0  # a parent is plainly needed if rough fits value it at this many prices,
    needed_misfit: float = 0.15  # and at this share of the nats by which they misjudge its family
    hopeless_nats: float = 10.0  # a move stops once it has lost this much,
    hopeless_rate: float = 0.02  # and this many nats a row on top
    chain_parents: int = 2  # ancestors with no more parents than this may be a chain that is turned whole
    decisive_nats: float = 150.0  # a reversal that loses more is not improved by moving other columns
    widening: bool = True  # whether a reversal, kept or not, is followed by a search for parents and places
    rounds: int = 4  # of widening and of reversing. A graph that has not settled by then has only ties left


@dataclass(frozen=True)
class WeakEdges:
    """The tests of edges that a thousand rows could not show."""

    buyable: float = 0.03  # nats a row: the most that a mechanism's misfit is seen to offer another column
    significance: float = 1e-3  # at which a weaker edge must show in its cause's own noise
    related_misfit: float = 0.001  # nats a row that a relative of the parents may owe to unseen misfit
    rounds: int = 4  # each adds at most one edge to a column


SIZES = Sizes()
PRUNING = Pruning()
WEAK_EDGES = WeakEdges()

EXPLORING = Pruning(rounds=2)  # where a second stage follows, which settles what this one leaves

# On more rows a fit is dear, and the parents that only pay in company have been found. So a score test has to
# promise about the price of an edge.
CONFIRMING = Pruning(weak_test=3.0, tried=2, tried_in_passing=1, needed_misfit=0.02, hopeless_rate=0.0)

# In a dense table nearly every column passes a weak test, and a move touches many families.
# So moves stay local.
CONFIRMING_DENSE = replace(CONFIRMING, rounds=2, widening=False)
EXPLORING_DENSE = replace(CONFIRMING_DENSE, followed_parents=0, together=0, hopeless_rate=0.01)
