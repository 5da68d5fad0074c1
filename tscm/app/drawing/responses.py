"""How a variable responds to one of its parents, in the table and in the model."""

from typing import Annotated, NamedTuple

import numpy as np
from scipy import special

from tscm.app.drawing.groups import groups_of, means_by
from tscm.app.drawing.predictions import Predictions
from tscm.app.drawing.settings import SETTINGS
from tscm.data.columns import Column, Name

ByGroup = Annotated[np.ndarray, "groups outcomes"]


class Response(NamedTuple):
    """An effect's mean, or its levels' shares, in each group of one cause.

    The table and the model are averaged over the same rows, in which the other causes keep their values.

    Attributes:
        cause: The cause.
        names: Its groups, in words.
        centres: The mean of a numeric cause in each.
        rows: How many rows each has.
        observed: The mean in the table.
        low: The lower end of its 95% interval.
        high: The upper end.
        expected: The model's mean.
    """

    cause: Column
    names: list[str]
    centres: Annotated[np.ndarray, "groups"]
    rows: Annotated[np.ndarray, "groups"]
    observed: ByGroup
    low: ByGroup
    high: ByGroup
    expected: ByGroup


def response(effect: Predictions, cause: Name) -> Response | None:
    """The response in the rows that hold the cause, or None if those are too few."""
    column = effect.parent(cause)
    effect = effect.holding([column])
    if effect.rows < SETTINGS.fewest_rows:
        return None
    (index, names), weights = groups_of(column, effect.parents[column]), effect.weights
    observed, expected = means_by(index, effect.observed, weights), means_by(index, effect.expected, weights)
    centres = means_by(index, effect.parents[column], weights)[:, 0]
    low, high = np.stack([_interval(effect, index == group) for group in range(len(names))], axis=1)
    return Response(column, names, centres, np.bincount(index), observed, low, high, expected)


def _interval(effect: Predictions, rows: np.ndarray) -> Annotated[np.ndarray, "2 outcomes"]:
    """Student's interval for a mean, or Wilson's for a share, with a variance that counts the units."""
    weights, values = effect.weights[rows] / effect.weights[rows].sum(), effect.observed[rows]
    mean, units = weights @ values, np.unique(effect.units[rows], return_inverse=True)[1]
    if not units.any():  # the group is one unit, so the interval is for that unit alone
        units = np.arange(len(units))
    count = units.max() + 1
    influence = np.array([np.bincount(units, weights * own) for own in (values - mean).T])
    variance = (influence**2).sum(axis=1) * count / (count - 1)
    quantile = special.stdtrit(count - 1, 1 - SETTINGS.alpha / 2)
    if effect.column.is_numeric:
        return mean + np.outer([-1, 1], quantile * np.sqrt(variance))
    # The effective number of rows (Korn and Graubard 1998), and Kish's where the share is 0 or 1.
    binomial = np.maximum(mean * (1 - mean), 0)
    effective = np.divide(
        binomial, variance, np.full(len(mean), 1 / (weights @ weights)), where=variance > 1e-15
    )
    pull = quantile**2 / effective
    reach = quantile * np.sqrt((binomial + pull / 4) / effective)
    return ((mean + pull / 2 + np.outer([-1, 1], reach)) / (1 + pull)).clip(0, 1)
