"""The statistical constants of the final fit, each with its reason. docs/samples.md describes its steps."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Margins:
    """The held-out nats by which a richer mechanism must win, as a plainer one is easier to read."""

    curve: float = 5.0  # for a curve that moves the cuts, and for a warp that the search did not choose
    scores: float = 10.0  # for a regression on normal scores
    trees: float = 4.0
    tree_rate: float = 0.0001  # nats a row on top of that, for each level of the trees
    rate: float = 0.005  # nats a row, for a curve without a grid, and for normal scores
    noise_density: float = 4.0  # what a kernel density gains by holding the row that it is scored on


@dataclass(frozen=True)
class Ranges:
    """Where a column's samples end."""

    # Of the range's width, beyond each end: about where 1,000 normal rows have 1 in 10,000.
    reach: float = 0.09
    far_share: float = 3e-5  # of the samples, that may lie further out on each side
    plain_far_share: float = 3e-4  # the same on both sides, for a mechanism that needs no curve otherwise
    tail_rows: float = 1.0  # beyond each end, as the next row is a new extreme once in n + 1 times
    absent_rows: float = 4.0  # expected rows whose absence shows a limit; chance does that once in 50 times
    pile_rows: float = 20.0  # at an end, which show a limit however fast the counts fall towards it
    # Of the rows in the top tenth of the range, from which 100 is a percentage's limit.
    thick_end: float = 0.02


@dataclass(frozen=True)
class Heaping:
    """Values that people favour."""

    most_listed: int = 4096  # values that get a share of their own
    least_share: float = 0.02  # of the rows that are rounded to a coarser grid, for that grid to count
    grid_cost: float = 3.0  # nats for each coarser grid
    prior_rows: float = 10.0  # that pull a stretch of the range towards the whole column's habits of rounding


@dataclass(frozen=True)
class Trees:
    """The trees that correct a mechanism."""

    pairs: int = 3  # each row helps to shape one tree of a pair, and is held out of the other
    rows: int = 16_384  # the most that are read
    least_rows: int = 60  # in a family
    leaves: int = 512
    cells: int = 2**16  # leaves times outcomes, which set the size of a model file
    splits: int = 12  # that are drawn at each node, of which the best is kept
    depth: int = 14
    outcomes: int = 256  # the most levels or repeated values
    outcomes_a_level: int = 16  # that take as long to read as one more level of a tree
    levels: int = 32  # of a parent, that a split can ask about
    bins: int = 24  # of a noise's quantiles
    bandwidth: float = 1.2  # in bins, over which each row is spread
    sharp_rows: float = 300.0  # in a node, whose own counts then weigh as much as the spread ones


@dataclass(frozen=True)
class Relations:
    """When a relation that holds in every row is taken for a rule."""

    evidence: float = 9.0  # nats against chance: about one false rule in 10,000 candidates
    # The shares of the draws, under interventions, between which an order that may be a coincidence is kept.
    # With fewer, its limit would do nothing. With more, it would change effects.
    rarest: float = 1e-7
    harmless: float = 0.02
    spare_rows: int = 12  # beyond an identity's coefficients
    rounded_misfit: float = 0.02  # of a column's spread: where rounding could hide more, it shows no identity
    most_cells: int = 1_000_000  # in a table of a parent's levels by outcomes


@dataclass(frozen=True)
class Groups:
    """Levels within which a model keeps the table's mean."""

    rows: float = 50.0  # the fewest
    tolerance: float = 0.25  # standard errors by which the model's mean may differ
    plain_tolerance: float = 0.5  # the same for a rung's own scale, where a robust mean may be the better one
    # Nats a row that it may cost, as a third of a standard deviation does. More is outliers.
    loss: float = 0.05


@dataclass(frozen=True)
class Holes:
    """The tree that says where a column's cells are missing."""

    rows: int = 16_384  # the most that are read
    cells: int = 2**21
    questions: int = 24  # those whose answers go most with the holes
    leaves: int = 16
    levels: int = 16  # of another column, that a split can ask about
    split_cost: float = 4.0  # nats, beyond the log of the number of questions


HOLES = Holes()
MARGINS = Margins()
RANGES = Ranges()
HEAPING = Heaping()
TREES = Trees()
RELATIONS = Relations()
GROUPS = Groups()
