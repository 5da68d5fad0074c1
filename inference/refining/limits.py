"""The bounds that a column shows: a cap, the ends of a scale, and the limits of a share."""

from typing import NamedTuple

import numpy as np

from tscm.data.columns import Bounds
from tscm.inference.ladder.family import FamilyData
from tscm.inference.refining.hidden import Hidden
from tscm.inference.refining.settings import RANGES


class Limits(NamedTuple):
    bounds: Bounds
    leaks: tuple[bool, bool]  # for each side, whether it was learnt, so that a later row may still pass it


def limits_of(family: FamilyData, hidden: Hidden, step: float) -> Limits:
    """The column's own bounds, and any that its cells show. `hidden` is a regression that knows of none."""
    child, column = family.target, family.child
    conventional = _of_a_share(family, step)
    ends: list[float | None] = []
    for side, sign in enumerate((-1, 1)):
        end = float(child.distinct[-side])
        stated = column.bounds[side]
        if stated is not None and step:  # the last value on the grid that obeys it
            stated = sign * step * np.floor(sign * stated / step + 1e-6)
        if _is_piled(child.counts[::-sign]) and _is_unexplained(family, hidden, end, sign, step):
            ends.append(end if stated is None or abs(end - stated) > step / 2 else stated)
        else:
            ends.append(conventional[side] if stated is None else stated)
    hard = [
        own is not None and end is not None and abs(own - end) <= step * 0.999
        for own, end in zip(column.bounds, ends, strict=True)
    ]
    bounds = Bounds(*(None if end is None else float(end) + 0.0 for end in ends))  # 0.0 turns -0 into 0
    return Limits(bounds, (not hard[0], not hard[1]))


def _is_piled(counts: np.ndarray) -> bool:
    """Whether so many rows hold the first value that, as the counts run, some would have come before it."""
    if len(counts) < 2:
        return False
    expected = counts[0] * min(counts[0] / counts[1], 1.0)
    return bool(expected >= RANGES.absent_rows or counts[0] >= RANGES.pile_rows)


def _is_unexplained(family: FamilyData, hidden: Hidden, end: float, sign: int, step: float) -> bool:
    """Whether an end is more than the end of a parent's range, which an intervention could move."""
    child = family.target
    is_spike = child.has_spikes and end in child.distinct[child.atoms]
    if is_spike or not any(parent.is_numeric for parent in family.parents):
        return True
    below = float(hidden.marginal_cdf(np.array(end + sign * step / 2)))
    return family.weights.sum() * (below if sign < 0 else 1 - below) >= RANGES.absent_rows / 2


def _of_a_share(family: FamilyData, step: float) -> Bounds:
    """0, 1 and 100, where a column that is never negative comes close to them."""
    child, column = family.target, family.child
    if column.is_rescaled or child.distinct[0] < 0:
        return Bounds()
    low, high = child.distinct[[0, -1]]
    reach = RANGES.reach * (high - low)
    top_share = child.counts[child.distinct >= high - (high - low) / 10].sum() / child.counts.sum()
    is_share = column.is_continuous and 0.5 < high <= 1
    is_percentage = high <= 100 <= high + reach and top_share >= RANGES.thick_end
    top = 1.0 if is_share else 100.0 if is_percentage else None
    if top and step:
        top = step * np.floor(top / step + 1e-6)
    return Bounds(0.0 if is_share or low <= reach else None, top)
