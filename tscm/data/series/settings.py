"""The constants for series and panels, each with its reason. docs/series.md has the method."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Steps:
    """How times become steps, and how far back a search looks."""

    jitter: float = 0.2  # of a step, by which a time may be early or late, as in a change to summer time
    regular_share: float = 0.85  # of the intervals that must be whole steps, for times to count as regular
    irregular_gap: float = 4.0  # median intervals, beyond which irregular times have a gap
    usual_lags: int = 2  # are always searched, since the rough fits that choose lags miss some effects
    most_lags: int = 14  # two weeks of days, or more than a year of months
    kept_share: float = 0.7  # of the rows with a predecessor that a choice of lags must leave
    most_weighed: int = 400  # lagged columns that are weighed when the lags are chosen


@dataclass(frozen=True)
class Seasons:
    """Which peaks of a periodogram are offered to the search as seasons."""

    least_cycles: float = 2.5  # anything slower is a trend
    neighbours: int = 41  # Fourier frequencies, whose median power is the background of a peak
    significance: float = 0.002  # for the whole table, were that background known exactly
    most: int = 3  # such as the day, the week and the year
    multiples: int = 6  # of a peak's period that are tried as the season, since a harmonic may be the highest
    harmonics: int = 12  # that are taken out of a series, so that the next peak is another season
    most_levels: int = 24  # the place in a whole period up to this long is a category, so any pattern fits
    longest: int = 2**18  # steps that the periodogram reads


@dataclass(frozen=True)
class Detection:
    """When rows that were not declared dependent are treated so."""

    serial_inflation: float = 2.0  # of a correlation's variance. Less seldom pays the price of an edge
    inflation_growth: float = 1 / 3  # the power of the rows by which that price grows, from 1,000 to 8,000
    unit_inflation: float = 1.5  # less for units, which a flexible mechanism can learn by heart
    stretch: int = 4096  # consecutive rows that are tested for a series,
    least_rows: int = 30  # and the fewest that can show one
    z: float = 2.5  # standard errors by which near rows must be more alike than farther ones,
    z_if_sorted: float = 4.0  # and in a sorted table, whose autocorrelations prove nothing
    nearer_share: float = 0.56  # of the comparisons, which the few borders of stacked groups do not give
    least_ranks: float = 4.0  # a function of the sort key strays by fewer ranks from its neighbours
    least_agreement: float = 0.25  # and its steps lengthen when the key's do, with at least this correlation
    most_restarts: float = 0.5  # for each step onward of a second sort key. A series goes both ways alike
    least_persistence: float = 0.2  # the autocorrelation from which a noisy column's level may be wandering
    piece_rows: int = 60  # for each change of level that stacking or sorting is allowed to explain,
    fewest_changes: int = 6  # and this many even in a short table
    pooled_z: float = 2.5  # standard errors of the autocorrelation that those changes must leave
    fewest_units: int = 8  # a mechanism fits fewer one by one
    many_units: int = 20  # from here on, equally large or small groups are subjects, and not a cause
    few_rows: int = 25  # in the average group, up to which it is small
    smooth_share: float = 0.5  # of a column's variance. A number that explains more is no mere identifier
    caused_share: float = 0.02  # of a table's columns, that may follow a column which names no units
    few_tests: int = 100  # possible units times columns, up to which the next bar holds
    unit_z: float = 4.0  # standard errors by which a column must differ between units
    least_correlation: float = 0.05  # within units. A smooth effect of a measured number leaves less
    unit_rows: int = 20_000  # that the test for units reads


STEPS = Steps()
SEASONS = Seasons()
DETECTION = Detection()
