"""The constants of the report's figures, each with its reason."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """How finely the rows are grouped, and how much is shown."""

    fewest_rows: int = 10  # behind any figure. It is the usual least cell of published tables
    most_rows: int = 50_000  # more would not change a printed digit by much
    most_probabilities: int = 2**24  # that are held at once, for a category of many levels
    draws: int = 2**16  # of a number, shared among the rows: the mean of a tenth of them is off by 0.01 sd
    simulated_rows: int = 4096  # that stand in for a table, where there is only a model
    simulated_paths: int = 32  # the most that those rows come from, for a model with time
    ranges: int = 10  # of a numeric cause
    range_rows: int = 30  # that a range should have, so that its mean is more than noise
    levels: int = 40  # of a cause. Rarer ones are pooled
    outcomes: int = 12  # levels of an effect that get a chart each. Rarer ones are counted
    compared: int = 8  # groups among which every pair is compared: the lowest and the highest
    alpha: float = 0.05  # so intervals are at 95%
    overlap: float = 0.3  # the share of a comparison's information that the other causes must leave
    gap: float = 0.7  # the share of the distance between two ranges that the other causes must leave
    bend: float = 0.02  # the share that each group may add to what a line explains, if it is told as a line
    rows_per_term: int = 8  # of a regression, beyond which it gets no further curves and products
    rules: int = 8  # a reader takes in about this many
    steps: int = 4  # more rules than this are steps that stand for a line or a curve
    rule_gain: float = 0.01  # the share of the predictions' variance that a further rule must add
    faithful: float = 0.98  # the share from which a formula or a few rules stand for the mechanism


SETTINGS = Settings()
