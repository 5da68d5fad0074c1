"""The constants by which arrows are judged, each with its reason. The fitted weights are in rule.py."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Labels:
    """The chances from which an edge gets a label, or is turned round."""

    supported: float = 0.88  # so that about 19 in 20 supported arrows are right in calibration
    untried: float = 0.8  # the most for an arrow whose reverse was not fitted, which calibration never saw
    confounded: float = 0.55  # so that about three in four such pairs are right
    # The reverse's share of the two arrows' chances. Turning one arrow of many can undo a collider, so a near
    # tie keeps the better fit. The second holds in a table that is at most half coarse, where the fit is a
    # better guide: below it, turning loses nearly as many arrows as it wins.
    turned_if_coarse: float = 0.55
    turned_if_fine: float = 0.8
    turned_rows: int = 10  # that must hold the whole family which a turned arrow joins


@dataclass(frozen=True)
class Covering:
    """The edges that make up for turned arrows."""

    least_gain: float = 0.03  # nats a row. A weaker one barely changes the model, and misfit can buy it
    rounds: int = 3  # each adds at most one parent to a column
    passes: int = 2  # since a new edge may be turned too


@dataclass(frozen=True)
class Comparison:
    """The standard error of a difference between two graphs' log-likelihoods."""

    chance: float = 2.0  # nats by which the choices within two equally good fits make them differ
    misfit: float = 0.002  # nats a row by which a mechanism can favour a direction, for each error of misfit
    near_floor: float = 3.0  # times the least noise that a fit allows. Below it, noise has no shape to read


@dataclass(frozen=True)
class Scales:
    """What makes each feature of an arrow a number near 1. A fitted weight depends on its scale."""

    most_levels: int = 16  # the rarer levels of a category are pooled into the last
    grades: int = 4  # a number with no more values has no shape to read, and counts as a category
    heaping: float = 0.05  # the chi-squared a row of a column whose favoured values are plain to see
    heaped: float = 0.3  # the heaping from which a column counts as coarse
    # The shares of coarse numbers between which a table passes from the fine weights to the coarse ones.
    # One such column in seven can be chance.
    coarse_shares: tuple[float, float] = (0.15, 0.35)
    straight_shares: tuple[float, float] = (0.4, 0.65)  # a very curved graph's, and a typical real one's
    mostly: float = 2 / 3  # of the columns. Where so many have few values, curves make no table finer
    tied: float = 0.5  # a table is at least half coarse if each number has this share of repeated cells
    even_split: float = 0.1  # two values are uneven where the commoner's share is this far above a half
    non_normal: float = 0.1  # the distance from a normal quantile plot's line that is plain to see
    unknown_noise: float = 0.1  # and the distance that is assumed where a learner gives no residuals
    strong_edge: float = 0.7  # nats a row. A stronger edge counts as this in the mean of a graph's
    weak_edge: float = 1.0  # an edge is weak if the log of its strength is this far below that of the mean
    large_share: float = 1 / 3  # of an edge's gain: few arrows lead their reverse by more
    level_nats: float = 4.0  # the lead that one clear merge of two levels gives
    unrelated: float = 2.0  # standard errors, below which two columns show no dependence
    ridge: float = 1e-3  # keeps a regression on columns that repeat one another solvable
    least_variance: float = 0.01  # what is left of a term below this share is mostly rounding
    least_gain: float = 0.01  # nats a row that are added before a logarithm is taken
    neighbours: int = 10  # the most that are asked to explain a column
    untried_evidence: float = 2.0  # standard errors: a typical edge's, for one whose reverse is ruled out


LABELS = Labels()
COVERING = Covering()
COMPARISON = Comparison()
SCALES = Scales()
