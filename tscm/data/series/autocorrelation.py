"""How much a table's columns follow their own past, within blocks of consecutive rows."""

from functools import cache
from itertools import pairwise
from typing import Annotated

import numpy as np

from tscm.data.series.clock import places_in_runs
from tscm.data.series.settings import DETECTION
from tscm.data.series.sorting import Follows, blocks_of

SUMMED_LAGS = 8
POOLED_LAGS = 2

Signals = Annotated[np.ndarray, "columns rows"]


def centred(signals: Signals, follows: Follows) -> Signals:
    """The signals less the means of their blocks, with 0 for a missing cell."""
    seen = ~np.isnan(signals)
    filled = np.where(seen, signals, 0)
    starts = np.flatnonzero(np.append(True, ~follows))
    sums, counts = np.add.reduceat(filled, starts, axis=1), np.add.reduceat(seen, starts, axis=1)
    means = sums / counts.clip(1)
    return seen * (filled - means[:, blocks_of(follows)])


def autocorrelations(signals: Signals, follows: Follows, lags: int) -> Annotated[np.ndarray, "lags columns"]:
    """At the lags from 1 to `lags`, over the pairs of rows that lie in one block."""
    places = places_in_runs(follows)
    products = [
        np.einsum("cr,cr,r->c", signals[:, :-lag], signals[:, lag:], 1.0 * (places[lag:] >= lag))
        for lag in range(1, lags + 1)
    ]
    return np.array(products) / (np.vecdot(signals, signals) + 1e-12)


def inflation(signals: Signals, follows: Follows) -> float:
    """Bartlett's factor for the two signals that are most like their last value, or for two typical ones.

    The second is summed over several lags, as it must be where rows come in runs that are alike.
    """
    correlations = autocorrelations(signals, follows, SUMMED_LAGS)
    product = np.sort(np.append(correlations[0], [0, 0]))[-2:].prod()  # of the two largest
    typical = np.quantile(correlations, 0.5, axis=1, method="lower").clip(0)
    return float(max((1 + product) / (1 - product + 1e-12), 1 + 2 * typical @ typical))


def factors(signals: Signals, follows: Follows) -> Signals:
    """The uncorrelated combinations of the signals with most autocorrelation (Switzer and Green, 1984).

    Where rows were only collected in batches, one combination holds what all the columns share.
    """
    _, lengths, basis = np.linalg.svd(signals / (signals.std(axis=1, keepdims=True) + 1e-12), False)
    basis = basis[lengths > 0.01 * lengths[0]]
    changes = np.diff(basis)[:, follows]
    return np.linalg.eigh(changes @ changes.T).eigenvectors.T @ basis


def wandering(signals: Signals, follows: Follows, keys: list[int]) -> list[int]:
    """The columns whose level wanders under so much noise that single steps do not show it.

    Stacked groups, and smooth functions of a lost sort key, are a few straight pieces plus independent noise.
    A wandering level still leaves autocorrelation around such pieces, which is pooled over the columns.
    """
    persistent = np.flatnonzero(autocorrelations(signals, follows, 1)[0] > DETECTION.least_persistence)
    columns = [int(index) for index in persistent if index not in keys]
    if len(columns) < 2:
        return []
    shared = factors(signals[columns], follows)
    pieces = np.split(shared, _change_points(shared, follows), axis=1)
    residuals = np.hstack([piece - _straight_lines(piece) for piece in pieces])
    recent = sum(np.roll(residuals, lag, axis=1) for lag in range(1, POOLED_LAGS + 1))
    products = (residuals * recent).sum(axis=0)
    return columns if products.sum() > DETECTION.pooled_z * np.linalg.norm(products) else []


def _change_points(signals: Signals, follows: Follows) -> list[int]:
    """Where blocks begin, and where the signals' means change most, by binary segmentation."""
    rows = signals.shape[1]
    totals = np.vstack([np.zeros(len(signals)), signals.T.cumsum(axis=0)])

    @cache
    def best_split(start: int, end: int) -> tuple[float, int]:
        """The greatest fall in the sum of squares, and the row that gives it."""
        before, length = np.arange(1, end - start), end - start
        excess = (
            totals[start + 1 : end] - totals[start] - np.outer(before / length, totals[end] - totals[start])
        )
        gains = np.append(0.0, (excess**2).sum(axis=1) * length / (before * (length - before)))
        return gains.max(), start + int(gains.argmax())

    borders = {0, rows, *(np.flatnonzero(~follows) + 1).tolist()}
    for _ in range(max(rows // DETECTION.piece_rows, DETECTION.fewest_changes)):
        borders.add(max(best_split(*piece) for piece in pairwise(sorted(borders)))[1])
    return sorted(borders)[1:-1]


def _straight_lines(signals: Signals) -> Signals:
    """Each signal's least squares line."""
    time = np.arange(signals.shape[1]) - (signals.shape[1] - 1) / 2
    return signals.mean(axis=1, keepdims=True) + np.outer(signals @ time / (time @ time or 1.0), time)
