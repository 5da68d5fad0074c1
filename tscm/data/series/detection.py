"""Whether rows that were not declared dependent are so: a series, or repeated rows of some subjects.

Dependence among rows makes false edges only where two columns have it. It then multiplies the variance of
their correlation, by (1 + ab) / (1 - ab) for autocorrelations a and b (Bartlett, 1935), and by
1 + (m - 1) ab for intraclass correlations a and b in units of m rows (Moulton, 1986).
"""

from collections.abc import Iterator, Mapping
from functools import cache
from itertools import pairwise
from typing import Annotated, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csc_array

from tscm.data.columns import Column, Name
from tscm.data.series.clock import places_in_runs
from tscm.data.series.context import as_numbers
from tscm.data.series.settings import DETECTION
from tscm.data.table import Table

LEAST_ROWS = 30
SUMMED_LAGS = 8
POOLED_LAGS = 2
FEW_TIES = 0.1  # the share of a key's steps that may be 0 while it still orders the rows alone
WINSORISED = 0.85  # the quantile at which squared contrasts are capped, so that a few jumps do not count
WINSORISED_MEAN = 0.76  # of a chi-squared variable with one degree of freedom, capped there
WINSORISED_ERROR = 1.9  # its relative standard error, times the root of the number of overlapping contrasts


class Series(NamedTuple):
    """The columns that follow their own past, and those that the rows are sorted by."""

    columns: list[Name]
    keys: list[Name]


class Subjects(NamedTuple):
    """The column that names the units, and whether it is a mere identifier rather than a cause."""

    name: Name
    units: Annotated[np.ndarray, "rows"]
    is_identifier: bool


def find_series(table: Table, order: np.ndarray) -> Series | None:
    """Test whether rows in some order are a series, within their units.

    Sorting also makes neighbours alike. But it leaves nearby rows exchangeable, whereas in a series the next
    row is more alike than one a few steps away.
    """
    harmless = DETECTION.serial_inflation * np.clip(table.rows / 1000, 1, 8) ** DETECTION.inflation_growth
    start = max(table.rows - DETECTION.stretch, 0) // 2
    table = table.take(order[start : start + DETECTION.stretch])
    prints = _fingerprints(table.values)
    starts = np.flatnonzero(np.append(True, np.diff(prints) != 0))
    if len(pd.unique(prints)) > 0.9 * len(starts):  # rows that repeat at once and never come back are copies
        table = table.take(starts)
    if table.rows < LEAST_ROWS:
        return None
    ranks = pd.DataFrame(table.values.T).rank().to_numpy().T
    follows = np.ones(table.rows - 1, bool) if table.units is None else np.diff(table.units) == 0
    if _inflation(_centred(table, ranks, follows), follows) < harmless:
        return None

    keys, within, is_sorted = _sort_keys(table, follows)
    signals = _centred(table, ranks, within)
    serial = _serial_columns(table, keys, within, is_sorted)
    if len(serial) < 2 and not is_sorted:
        serial = sorted({*serial, *_wandering(signals, within, keys)})
    if len(serial) < 2 or _inflation(_factors(signals[serial], within), within) < harmless:
        return None
    if _has_lost_a_key(table, follows):
        return None
    return Series([table.names[index] for index in serial], [table.names[index] for index in keys])


def _serial_columns(table: Table, keys: list[int], follows: np.ndarray, is_sorted: bool) -> list[int]:
    """The columns in which the next row is more alike than one a few steps away."""
    least_z = DETECTION.z_if_sorted if is_sorted else DETECTION.z
    serial = []
    for index, (column, values) in enumerate(zip(table.columns, table.values, strict=True)):
        if index in keys or (is_sorted and _follows_key(column, values, table.values[keys[-1]], follows)):
            continue
        if any(_nearer(column, values, follows, reach) > least_z for reach in _reaches(follows, is_sorted)):
            serial.append(index)
    return serial


def _has_lost_a_key(table: Table, follows: np.ndarray) -> bool:
    """Whether the rows were sorted by several columns, of which the first is no longer in the table.

    The second then starts again in each block of the first, and leaves no column that follows its past.
    """
    for column, values in zip(table.columns, table.values, strict=True):
        restarts = _restarts(column, values, follows)
        if not restarts.any():
            continue
        within, by_key = follows & ~restarts, np.argsort(values, kind="stable")
        keys, _, is_sorted = _sort_keys(table, within)
        serial = table.values[_serial_columns(table, keys, within, is_sorted)]
        # An effect of the key is no rougher when the blocks are merged in its order, but a series is.
        if is_sorted and all(_roughness(own[by_key]) <= _roughness(own) for own in serial):
            return True
    return False


def _roughness(values: np.ndarray) -> float:
    return float(np.nansum(np.abs(np.diff(values))))


def _restarts(column: Column, values: np.ndarray, follows: np.ndarray) -> Annotated[np.ndarray, "rows-1"]:
    """The few long steps back of a number that otherwise only rises, or only falls, and is no calendar."""
    steps = np.where(follows, np.nan_to_num(np.diff(values)), 0.0)
    back, onward = sorted([steps < 0, steps > 0], key=np.count_nonzero)
    if column.is_categorical or not 0 < back.sum() <= DETECTION.most_restarts * onward.sum():
        return np.zeros_like(follows)
    stays = np.diff(np.flatnonzero(steps))  # how many rows each value lasts
    is_calendar = _is_time(column, steps[onward]) and stays.var() < stays.mean() / 3
    are_long = np.median(np.abs(steps[back])) > np.median(np.abs(steps[onward]))
    return back & (are_long and not is_calendar)


def _wandering(signals: np.ndarray, follows: np.ndarray, keys: list[int]) -> list[int]:
    """The columns whose level wanders under so much noise that single steps do not show it.

    Stacked groups, and smooth functions of a lost sort key, are a few straight pieces plus independent noise.
    A wandering level still leaves autocorrelation around such pieces, which is pooled over the columns.
    """
    persistent = np.flatnonzero(_autocorrelations(signals, follows, 1) > DETECTION.least_persistence)
    columns = [int(index) for index in persistent if index not in keys]
    if len(columns) < 2:
        return []
    factors = _factors(signals[columns], follows)
    pieces = np.split(factors, _change_points(factors, follows), axis=1)
    residuals = np.hstack([piece - _straight_lines(piece) for piece in pieces])
    recent = sum(np.roll(residuals, lag, axis=1) for lag in range(1, POOLED_LAGS + 1))
    products = (residuals * recent).sum(axis=0)
    return columns if products.sum() > DETECTION.pooled_z * np.linalg.norm(products) else []


def _change_points(signals: np.ndarray, follows: np.ndarray) -> list[int]:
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


def _straight_lines(signals: np.ndarray) -> np.ndarray:
    """Each signal's least squares line."""
    time = np.arange(signals.shape[1]) - (signals.shape[1] - 1) / 2
    return signals.mean(axis=1, keepdims=True) + np.outer(signals @ time / (time @ time or 1.0), time)


def _fingerprints(values: Annotated[np.ndarray, "columns rows"]) -> Annotated[np.ndarray, "rows"]:
    """A number that is equal for equal rows."""
    multipliers = np.random.default_rng(0).integers(2**63, size=len(values), dtype=np.uint64) | 1
    return sum(map(np.multiply, multipliers, map(pd.util.hash_array, values)), np.zeros(1, np.uint64))


def _centred(table: Table, ranks: np.ndarray, follows: np.ndarray) -> Annotated[np.ndarray, "columns rows"]:
    """Each number's ranks, or an indicator of a category's commonest level, less the mean of its block."""
    signals = [
        next(iter(as_numbers(column, values if column.is_categorical else own).values()))
        for column, values, own in zip(table.columns, table.values, ranks, strict=True)
    ]
    frame = pd.DataFrame(np.transpose(signals))
    means = frame.groupby(np.append(0, np.cumsum(~follows))).transform("mean")
    return np.nan_to_num((frame - means).to_numpy()).T


def _autocorrelations(signals: np.ndarray, follows: np.ndarray, lag: int) -> np.ndarray:
    """Of each signal, over the pairs of rows that lie in one block."""
    rows = np.flatnonzero(places_in_runs(follows) >= lag)
    products = (signals[:, rows - lag] * signals[:, rows]).sum(axis=1)
    return products / ((signals**2).sum(axis=1) + 1e-12)


def _factors(signals: np.ndarray, follows: np.ndarray) -> np.ndarray:
    """The uncorrelated combinations of the signals with most autocorrelation (Switzer and Green, 1984).

    Where rows were only collected in batches, one combination holds what all the columns share.
    """
    _, lengths, basis = np.linalg.svd(signals / (signals.std(axis=1, keepdims=True) + 1e-12), False)
    basis = basis[lengths > 0.01 * lengths[0]]
    changes = np.diff(basis)[:, follows]
    return np.linalg.eigh(changes @ changes.T).eigenvectors.T @ basis


def _inflation(signals: np.ndarray, follows: np.ndarray) -> float:
    """Bartlett's factor for the two signals that are most like their last value, or for two typical ones.

    The second is summed over several lags, as it must be where rows come in runs that are alike.
    """
    correlations = np.array([_autocorrelations(signals, follows, lag) for lag in range(1, SUMMED_LAGS + 1)])
    product = np.sort(np.append(correlations[0], [0, 0]))[-2:].prod()
    typical = np.quantile(correlations, 0.5, axis=1, method="lower").clip(0)
    return float(max((1 + product) / (1 - product + 1e-12), 1 + 2 * typical @ typical))


def _sort_keys(table: Table, follows: np.ndarray) -> tuple[list[int], np.ndarray, bool]:
    """The columns that the rows are sorted by, which rows stay in one block, and whether a key is no time."""
    keys: list[int] = []
    tied, is_sorted = follows, False
    while tied.sum() >= LEAST_ROWS:
        others = (index for index in range(len(table.columns)) if index not in keys)
        sorting = [i for i in others if _is_sorted(table.columns[i], table.values[i], tied)]
        if not sorting:
            break
        changes = {index: np.diff(np.nan_to_num(table.values[index], nan=1e300)) for index in sorting}
        times = [index for index in sorting if _is_time(table.columns[index], changes[index][tied])]
        rich = [index for index in sorting if np.mean(changes[index][tied] == 0) <= FEW_TIES]
        if set(rich) & set(times) or _accumulate([changes[index][tied] for index in rich]):
            # The rows are in order of time, and any other column that rises at most steps is a series.
            keys += [index for index in sorting if index in times or np.mean(changes[index][tied] == 0) > 0.5]
            break
        key = min(sorting, key=lambda index: (np.count_nonzero(changes[index][tied]), index not in times))
        has_ties = np.mean(changes[key][tied] == 0) > FEW_TIES
        tied = tied & (changes[key] == 0)
        # A lone key with no ties may be an irregular time. Any other leaves only its ties unexplained.
        if key not in times and (has_ties or keys):
            follows = tied
        is_sorted |= key not in times
        keys.append(key)
        if tied.sum() < LEAST_ROWS:
            keys += [index for index in sorting if index != key]
    return keys, follows, is_sorted


def _accumulate(steps: list[np.ndarray]) -> bool:
    """Whether rising columns are running totals. Functions of one key take their long steps together."""
    if len(steps) < 2:
        return False
    lengthens = np.nan_to_num(np.sign(np.diff(np.abs(steps))))
    return bool((lengthens[0] * lengthens[1:]).mean(axis=1).min() < DETECTION.least_agreement)


def _is_time(column: Column, steps: np.ndarray) -> bool:
    """Whether a column that rises or falls is a date, or mostly takes equal steps."""
    usual = np.median(steps)
    return bool(column.is_date or (usual and np.isclose(steps, usual, rtol=0.05, atol=0).mean() > 0.6))


def _is_sorted(column: Column, values: np.ndarray, tied: np.ndarray) -> bool:
    """Whether, within each block, a number only rises or only falls, or no value comes back."""
    steps = np.diff(values)[tied]
    if not (np.abs(steps) > 0).any():
        return False
    if not ((steps > 0).any() and (steps < 0).any()):
        return True
    if column.is_continuous or _long_share(tied, 2) < 0.5:
        return False
    blocks, filled = np.append(0, np.cumsum(~tied)), np.nan_to_num(values, nan=1e300)
    starts = np.append(True, ~tied | (np.diff(filled) != 0))
    runs = pd.DataFrame({"block": blocks[starts], "value": filled[starts]})
    return bool(starts.mean() < 0.5 and not runs.duplicated().any())


def _inside(follows: np.ndarray, reach: int) -> np.ndarray:
    """The rows whose block goes on for `reach` rows on both sides."""
    return np.flatnonzero(places_in_runs(follows) >= 2 * reach) - reach


def _long_share(follows: np.ndarray, reach: int) -> float:
    return len(_inside(follows, reach)) / (len(follows) + 1)


def _reaches(follows: np.ndarray, is_sorted: bool) -> list[int]:
    """How many steps away the farther rows are. A noisy series shows only over many."""
    if _long_share(follows, 4) < 0.3:
        return [2]
    return [4] if is_sorted or len(follows) < 200 else [4, 12]


def _distances(column: Column, values: np.ndarray, rows: np.ndarray, reach: int) -> np.ndarray:
    """How far each row lies from the two rows that are `reach` steps away. A steady rise adds nothing."""
    before, own, after = values[rows - reach], values[rows], values[rows + reach]
    if column.is_categorical:
        return np.abs(np.sign(before - own)) + np.abs(np.sign(after - own))
    return np.abs(before - 2 * own + after)


def _follows_key(column: Column, values: np.ndarray, key: np.ndarray, follows: np.ndarray) -> bool:
    """Whether a column has so little noise of its own that it is a function of the last sort key."""
    if follows.sum() < LEAST_ROWS:
        return True  # too few ties are left to show anything else
    steps = [np.diff(key)[follows], np.diff(values)[follows]]
    if all(np.mean(own == 0) <= FEW_TIES for own in steps) and _accumulate(steps):
        return False
    blocks, rows = np.append(0, np.cumsum(~follows)), _inside(follows, 1)
    cells = values if column.is_categorical else pd.Series(values).groupby(blocks).rank().to_numpy()
    total = np.nansum(_distances(column, cells, rows, 1))
    return bool(total < DETECTION.least_ranks * (2 * len(column.levels) * (blocks[-1] + 1) or len(rows)))


def _nearer(column: Column, values: np.ndarray, follows: np.ndarray, reach: int) -> float:
    """A sign test, in standard errors, of whether rows are nearer to neighbours than to farther rows."""
    rows = _inside(follows, reach)
    near, far = (_distances(column, values, rows, steps) for steps in (1, reach))
    wins, losses = np.count_nonzero(near < far), np.count_nonzero(near > far)
    if wins <= DETECTION.nearer_share * (wins + losses):
        return 0.0
    # Among few values, one change of level wins several comparisons at once, and all others are ties.
    overlap = 1 if column.is_continuous else max(1, 2 * (reach - 1) * np.mean(near == far))
    return float((wins - losses) / np.sqrt(overlap * (wins + losses)))


def find_subjects(table: Table, unused: Mapping[Name, pd.Series]) -> Subjects | None:
    """The column, usable or `unused`, whose groups of rows share the most. The rows' order plays no part."""
    best, most = None, 0.0
    every_row = cache(lambda: _signals(table))
    for name, units, numbers in _groupings(table, unused):
        sizes = np.bincount(units)
        balanced = bool(sizes.var() < sizes.mean() / 3)  # a random sample's variance is the mean or more
        many = len(sizes) >= DETECTION.many_units
        if not ((balanced or many) if numbers is None else _look_like_identifiers(numbers, sizes)):
            continue
        rows = _first_units(units, sizes)
        signals, prints = every_row() if len(rows) == table.rows else _signals(table.take(rows))
        others = [index for index, column in enumerate(table.columns) if column.name != name]
        kept = np.ones(len(rows), bool)
        if any(table.columns[index].is_continuous for index in others):  # then a copy is no second visit
            kept = ~pd.Index(prints + units[rows].astype(np.uint64)).duplicated()
        correlations = _intraclass_correlations(signals, units[rows], kept, smooth=numbers is not None)
        shared = np.sort([0, 0, *correlations[others]])[-2:].prod()
        size = sizes @ sizes / sizes.sum() * kept.mean()  # of the average row's unit
        if 1 + (size - 1) * shared >= DETECTION.unit_inflation and shared > most:
            is_identifier = name in unused or (many and (balanced or sizes.mean() <= DETECTION.few_rows))
            best, most = Subjects(name, units, is_identifier), shared
    return best


def _groupings(
    table: Table, unused: Mapping[Name, pd.Series]
) -> Iterator[tuple[Name, np.ndarray, np.ndarray | None]]:
    """Each complete column of repeated labels or whole numbers, with its codes and its distinct numbers."""
    candidates: dict[Name, pd.Series | np.ndarray] = {}
    for column, values in zip(table.columns, table.values, strict=True):
        whole = column.is_integer or (column.is_continuous and not (column.in_units(values[:99]) % 1).any())
        if (whole and not column.is_date) or len(column.levels) >= DETECTION.fewest_units:
            candidates[column.name] = values
    labelled = {column.name for column in table.columns if column.is_categorical}
    for name, cells in unused.items():
        if cells.dtype.kind in "iu":
            candidates[name] = cells.to_numpy(float, na_value=np.nan)
        elif pd.api.types.is_string_dtype(cells):
            candidates[name] = cells
            labelled.add(name)
    for name, cells in candidates.items():
        units, distinct = pd.factorize(cells, sort=True)
        if units.min() >= 0 and DETECTION.fewest_units <= len(distinct) <= table.rows / 1.5:
            yield name, units, None if name in labelled else np.asarray(distinct)


def _look_like_identifiers(numbers: np.ndarray, sizes: np.ndarray) -> bool:
    """A measurement has rare values at an end of its range, or stray ones between common ones."""
    tenth = len(sizes) // 10 + 1
    has_tail = min(sizes[:tenth].mean(), sizes[-tenth:].mean()) < 0.2 * sizes.mean()
    consecutive = np.mean(np.diff(numbers) == 1) > 0.8
    return bool(not has_tail and (consecutive or np.mean(sizes == 1) < 0.2))


def _first_units(units: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The rows that the test reads: those of the first units, thinned if even a few units are too large."""
    last = max(np.searchsorted(sizes.cumsum(), DETECTION.unit_rows), 2 * DETECTION.many_units)
    rows = np.flatnonzero(units <= last)
    return rows[:: max(len(rows) // DETECTION.unit_rows, 1)]


def _signals(table: Table) -> tuple[Annotated[np.ndarray, "rows 3*columns"], Annotated[np.ndarray, "rows"]]:
    """Whether each cell is there, its standard score and the square of that; and the rows' fingerprints."""
    scores = np.zeros(table.values.shape)
    for index, (column, values) in enumerate(zip(table.columns, table.values, strict=True)):
        own = next(iter(as_numbers(column, values).values()))[table.observed[index]]
        if len(own):
            own = own.clip(*np.quantile(own, [0.02, 0.98]))  # so that no outlier decides
            scores[index, table.observed[index]] = (own - own.mean()) / (own.std() or 1.0)
    return np.vstack([table.observed, scores, scores**2]).T.copy(), _fingerprints(table.values)


def _intraclass_correlations(
    signals: np.ndarray, units: np.ndarray, kept: np.ndarray, smooth: bool
) -> Annotated[np.ndarray, "columns"]:
    """Each column's share of variance between units, or 0 if chance or a `smooth` effect explains it."""
    members = csc_array((kept.astype(float), units, np.arange(len(units) + 1)))
    counts, sums, squares = np.hsplit(members @ signals, 3)
    means = np.where(counts > 0, sums / counts.clip(1), np.nan)
    within = (squares - sums**2 / counts.clip(1)).sum(axis=0) / (counts - 1).clip(0).sum(axis=0).clip(1)
    chance = within.clip(1e-3) / counts.clip(1)  # the variance of each mean, were the rows independent

    contrasts, scale = means, 1.0
    if smooth:  # each mean against its two neighbours, with 1 + 1/4 + 1/4 times the variance
        contrasts, scale = means[1:-1] - (means[:-2] + means[2:]) / 2, 1.5
        chance = chance[1:-1] + (chance[:-2] + chance[2:]) / 4
    ratios = np.sort(np.nan_to_num(contrasts**2 / chance), axis=0)
    ratio = np.minimum(ratios, ratios[int(WINSORISED * len(ratios))]).mean(axis=0) / WINSORISED_MEAN
    correlations = ((ratio - 1) / (scale * (1 / chance).mean(axis=0))).clip(0, 1)
    # The cube root of a mean of squares is nearly normal (Wilson and Hilferty, 1931).
    error = WINSORISED_ERROR / np.sqrt(len(ratios)) / 3
    significant = np.cbrt(ratio) > 1 + DETECTION.unit_z * error
    return correlations * (significant & (correlations >= DETECTION.least_correlation))
