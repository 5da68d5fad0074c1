"""The statistical constants of fitting and scoring, each with its reason. docs/method.md has the equations.

Sizes that only fix the shape of a compiled array stand beside their kernel.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Costs:
    """Nats charged for the choices that leaving a row out does not pay for."""

    parameter: float = 0.25  # each fitted number, so that of two equally good fits the smaller wins
    group: float = 1.5  # each group of terms that was kept because it looked useful
    scale_group: float = 3.0  # the same in a scale, whose terms also pick up the misfit of a mean
    any_group: float = 2.5  # choosing any group at all, so that a line or a constant scale is seldom missed
    kde: float = 1.0  # choosing a kernel density, and its bandwidth, over a Gaussian
    rough_term: float = 1.5  # each coefficient of a rough fit, which leaves no row out
    rough_cell: float = 1.25  # each cell of its table of the parents' bins
    failed: float = 1e12  # a fit that is not finite


@dataclass(frozen=True)
class Shapes:
    """What counts as an outlier, a spike or a long tail in one column."""

    few_values: int = 12  # up to here, a number is also fitted as a choice among its values
    fence: float = 3.0  # widths of a column's bulk, beyond which a value is an outlier and is clipped
    spike_ratio: float = 4.0  # a spike is this many times as common as the values beside it,
    spike_rows: int = 20  # by this many rows more, which chance does not give,
    spike_share: float = 0.03  # and holds this share of the rows
    heavy_tail: float = 4.5  # standard deviations: a column that reaches further has splines of its arcsinh
    warp_gain: float = 0.15  # nats a row by which a warp must make a column more Gaussian to be tried
    count_skewness: float = 0.3  # from here a count is tried on a log scale, as causes multiply most counts
    count_width: float = 2.0  # arcsinh(count / 2) is the logarithm of all but the smallest counts


@dataclass(frozen=True)
class Fitting:
    """The ladder's estimators."""

    least_noise: float = 0.002  # standard deviations: less is rounding error, which no parent should explain
    scale_freedom: float = 5.0  # of the Student's t that a scale is fitted under, to resist outliers
    cauchy_rows: float = 2.0  # rows' worth of Cauchy density in a KDE, so that no outlier decides a score
    leaf_ridge: float = 2.0  # the prior precision of a region's coefficients, in standard units
    close_means: float = 0.04  # nats a row, within which only the noise can tell which mean is better


@dataclass(frozen=True)
class Screens:
    """Which fits a search may skip. The final fit of a model skips none."""

    region_share: float = 0.04  # of a smooth mean's squared residuals that cells must explain to try regions
    dear_region_share: float = 0.1  # the same with many numeric parents, where regions are slow to fit
    even_weights: float = 0.7  # Kish's share of effective rows, above which reweighting gains little
    reweighted_rows: int = 1536  # on more rows, weighting them by their noise barely moves a smooth mean
    trailing_nats: float = 8.0  # a kind of fit that lost by this much with one parent more or fewer,
    trailing_rate: float = 0.003  # and by this many nats a row on top, is not expected to win
    trailing_memory: float = 0.85  # the share of a skipped fit's deficit that is passed on, so it is retried


@dataclass(frozen=True)
class EdgePrice:
    """The nats that an edge must add."""

    chance: float = 2.5  # beyond the log of the number of pairs: 19 of 20 null tables then stay empty
    density_level: float = 0.2  # the p-value below which pairs are counted, to tell how many edges are weak
    density_margin: float = 2.0  # standard errors by which that count must pass chance
    most_density: float = 0.1  # a greater share of related residuals is mostly misfit and hidden causes
    misfit: float = 2.0  # at 1,000 rows, since a slightly wrong mechanism leaves something to explain
    misfit_growth: float = 0.75  # the power of the rows: richer fits take up part of the misfit


@dataclass(frozen=True)
class Missingness:
    """What the pattern of missing cells is taken to mean."""

    significance: float = 0.01  # for each incomplete column, of finding that its holes follow another column
    skip_rows: int = 10  # the fewest rows of a level from which a wholly empty column means "does not apply"
    skip_leak: float = 0.02  # the share of that level's cells that may be filled all the same, as by mistake
    skip_share: float = 0.3  # of a column's holes that a filter must explain
    skip_chance: float = 1e-6  # the largest chance of so many holes at the rate of the other rows
    negligible: float = 0.03  # a family that loses no greater share of its rows is fitted to the others
    em_steps: int = 2  # of stochastic EM, after a start that is already right for nested patterns of holes


COSTS = Costs()
SHAPES = Shapes()
FITTING = Fitting()
SCREENS = Screens()
EDGE_PRICE = EdgePrice()
MISSINGNESS = Missingness()
