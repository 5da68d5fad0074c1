"""The increasing curve that gives a column its own distribution: its shape, its heaps and its tails.

The range is cut into segments, and each gets a share of the rows. The curve then sends that share of the
hidden number's marginal law to the segment. The shares are those that the regression itself expects, moved
towards the table's as far as left-out likelihood allows: first between blocks of segments, then within each.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from tscm.data.columns import Bounds
from tscm.inference.ladder.strays import range_without_strays
from tscm.inference.refining import heaping
from tscm.inference.refining.hidden import Hidden, Rows
from tscm.inference.refining.settings import HEAPING, MARGINS, RANGES
from tscm.model.distributions.recorded import Ruler

Shares = Annotated[np.ndarray, "segments"]
_MOST_BLOCKS = 32
_LEAST_SHARE = 1e-10  # of a segment, so that the cuts stay apart


@dataclass(frozen=True, eq=False)
class Segments:
    """A column's range in pieces. Positions are values in steps, or the values themselves without a grid."""

    step: float
    bounds: Bounds  # as positions
    positions: Rows
    weights: Rows
    edges: np.ndarray  # between the segments; the first and the last segment are endless
    chosen: Rows  # each row's segment
    block: Annotated[np.ndarray, "segments"]
    favour: Annotated[np.ndarray, "segments"]  # the factor by which rounding raises each one's share
    heaping_cost: float
    span: float  # of the rows, without strays
    tails: tuple[int, int]  # the numbers of segments below and above all the rows

    @classmethod
    def of(cls, values: Rows, weights: Rows, step: float, bounds: Bounds, absent: np.ndarray) -> "Segments":
        """Each value that might be favoured gets a segment. The `absent` ones are to have no share."""
        unit, half = step or 1.0, 0.5 * bool(step)
        positions, absent = (np.rint(x / unit) if step else x for x in (values, absent))
        bounds = Bounds(*(end if end is None or not step else round(end / step) for end in bounds))
        first, last = _usual_range(positions)

        count = int(np.clip(np.sqrt(weights.sum()) / 2, 2, _MOST_BLOCKS))
        ordered = np.unique(positions)
        inner = np.quantile(positions, np.arange(1, count) / count, weights=weights, method="inverted_cdf")
        inner = np.unique(inner[(first <= inner) & (inner < last)])
        inner = inner + half if step else (inner + ordered[np.searchsorted(ordered, inner) + 1]) / 2

        sizes, listed = np.ones(1), np.zeros(0)
        if step:
            sizes = heaping.coarser_grids(positions.clip(first, last), weights, step)
            round_numbers = [size * np.arange(np.ceil(first / size), last // size + 1) for size in sizes[1:]]
            listed = np.concatenate([_commonest(positions), absent, *round_numbers])
            listed = np.unique(listed[(first <= listed) & (listed <= last)])
        below, above = (
            _tail_edges(end, last - first, sign, half, bound)
            for end, sign, bound in zip((first, last), (-1, 1), bounds, strict=True)
        )
        between = np.concatenate([inner, listed - half, listed + half])
        between = np.unique(between[(first < between) & (between < last)])
        edges = np.concatenate([below[::-1], between, above])

        block = np.searchsorted(inner, np.append(edges, np.inf))
        chosen, favour = np.searchsorted(edges, positions), np.ones(len(block))
        chosen = chosen.clip(len(below), len(edges) - len(above))
        if len(sizes) > 1:
            shares = heaping.grid_shares(positions, weights, block[chosen], sizes)
            own = np.searchsorted(edges, listed)
            favour = shares[block, 0]
            favour[own] = (heaping.enrichment(listed, sizes) * shares[block[own]]).sum(axis=1)
        favour[np.searchsorted(edges, np.intersect1d(absent, listed))] = 1e-6
        cost = (len(sizes) - 1) * (HEAPING.grid_cost + len(inner) / 4)
        return cls(
            step,
            bounds,
            positions,
            weights,
            edges,
            chosen,
            block,
            favour,
            cost,
            last - first,
            (len(below), len(above)),
        )

    @property
    def inside(self) -> slice:
        """The segments that are not tails."""
        return slice(self.tails[0], len(self.block) - self.tails[1])


def _usual_range(positions: Rows) -> tuple[float, float]:
    """The least and the greatest position, but for strays that do not repeat.

    A share for such a value would go to the tail of the hidden number, which an intervention can multiply.
    """
    distinct, counts = np.unique(positions, return_counts=True)
    usual = np.append(distinct[list(range_without_strays(distinct))], distinct[counts > 1])
    return usual.min(), usual.max()


def _commonest(positions: Rows) -> np.ndarray:
    """The distinct positions, or as many of the commonest as can be listed."""
    distinct, counts = np.unique(positions, return_counts=True)
    if len(distinct) <= HEAPING.most_listed:
        return distinct
    return distinct[counts > np.sort(counts)[-HEAPING.most_listed]]


def _tail_edges(end: float, span: float, sign: int, half: float, bound: float | None) -> np.ndarray:
    """From the last row outwards: the edge of the rows, and that of the values near them."""
    room = np.inf if bound is None else sign * (bound - end)
    if room <= 0 and half:
        return np.zeros(0)
    reach = np.floor(RANGES.reach * span) if half else RANGES.reach * span
    distances = [0.0] if not reach or (half and room <= reach) or room <= 0 else [0.0, min(reach, room)]
    return end + sign * (half + np.array(distances))


@dataclass(frozen=True, eq=False)
class Calibration:
    """A curve, with each row's left-out log-likelihood under it: that of a mass if there is a grid."""

    hidden: Hidden
    ruler: Ruler
    bounds: Bounds  # as positions
    rows: Rows
    cost: float
    is_moved: bool  # whether any cut within the rows' range was moved
    far_share: float  # of the regression's own draws, that lie far from the rows

    @property
    def total(self) -> float:
        return float(self.hidden.weights @ self.rows) - self.cost


def calibrated(hidden: Hidden, segments: Segments) -> Calibration:
    """The best curve for a regression: none, one that only makes heaps, or one that also bends the shape."""
    weights, inside = segments.weights, segments.inside
    at_edges = hidden.start.cell(segments.edges * (segments.step or 1.0))[0]
    expected = np.diff(hidden.marginal_cdf(at_edges), prepend=0.0, append=1.0).clip(_LEAST_SHARE)
    unmoved, far_share = _with_short_tails(expected, segments)

    def candidate(shares: Shares | None, left_out: Rows | float, cost: float) -> Calibration:
        whole = unmoved.copy()
        whole[inside] = unmoved[inside] if shares is None else shares.clip(_LEAST_SHARE)
        ruler = _ruler(hidden, segments, hidden.marginal_quantile(whole.cumsum()[:-1] / whole.sum()))
        rows = log_likelihoods(hidden, segments, ruler) + left_out
        return Calibration(
            hidden, ruler, segments.bounds, rows, hidden.cost + cost, shares is not None, far_share
        )

    block, chosen = segments.block[inside], segments.chosen - inside.start
    by_block = np.bincount(block, unmoved[inside]).clip(_LEAST_SHARE)
    favoured = unmoved[inside] * segments.favour[inside]
    within = favoured / np.bincount(block, favoured)[block]
    bent, bent_left_out, _ = heaping.shrunk(by_block, np.zeros(len(by_block), int), block[chosen], weights)

    margin = MARGINS.curve + MARGINS.rate * weights.sum() * (not segments.step)
    candidates = [candidate(None, 0.0, 0.0)]
    for totals, left_out in [(by_block, np.zeros(len(chosen))), (bent, bent_left_out)][not segments.step :]:
        shares = within * totals[block]
        if segments.step:
            repeated, own_left_out, gain = heaping.shrunk(shares, block, chosen, weights)
            if gain > MARGINS.curve:
                shares, left_out = repeated, left_out + own_left_out
        candidates.append(candidate(shares, left_out, segments.heaping_cost))
    return max(candidates, key=lambda each: each.total - margin * each.is_moved)


def _with_short_tails(expected: Shares, segments: Segments) -> tuple[Shares, float]:
    """Shares in which the tails hold no more than they should, and the share that was too far out."""
    shares, far_share = expected.copy(), 0.0
    most = RANGES.tail_rows / segments.weights.sum()
    for view, blocks, count, bound, edge in zip(
        (shares, shares[::-1]),
        (segments.block, segments.block[::-1]),
        segments.tails,
        segments.bounds,
        (np.append(segments.edges, 0)[0], np.append(0, segments.edges)[-1]),
        strict=True,
    ):
        if not count:
            continue
        before = view[:count].sum()
        is_cut_off = bound is not None and abs(bound - edge) <= RANGES.reach * segments.span
        if count == 1 and is_cut_off:  # the bound keeps this tail near
            view[0] = min(before, most)
        else:
            far_share += 0.0 if is_cut_off and not segments.step else view[0]
            view[0] = min(view[0], RANGES.far_share)
            view[1:count] = max(min(before, 2 * most) - view[0], _LEAST_SHARE)
        # The nearest block takes what the tail gave up, so that no other cut moves.
        nearest = count + np.flatnonzero(
            blocks[count : len(view) - sum(segments.tails) + count] == blocks[count]
        )
        view[nearest] *= 1 + (before - view[:count].sum()) / view[nearest].sum()
    return shares, far_share


def _ruler(hidden: Hidden, segments: Segments, cuts: np.ndarray) -> Ruler:
    """The curve through the cuts. Further out it returns to where it started, for interventions to follow."""
    unit, places = segments.step or 1.0, segments.edges
    span = max(segments.span, 2.0 * bool(segments.step))
    if not len(places):
        places = np.array([segments.positions[0] + 0.5])
        cuts = hidden.start.cell(places * unit)[0]
    below, above = segments.tails  # a tail only ever gets shorter, whatever rounding did to its share
    own = hidden.start.cell(places * unit)[0]
    cuts[:below] = np.minimum(cuts, own)[:below]
    cuts[len(cuts) - above :] = np.maximum(cuts, own)[len(cuts) - above :]
    outer = []
    for end, sign in ((0, -1), (-1, 1)):
        displaced = abs(hidden.start.stretch(cuts[end]) / unit - places[end])
        distances = 2 * displaced + span * np.array([0.1, 1.0])
        outer.append(places[end] + sign * (np.ceil(distances) + np.arange(2) if segments.step else distances))
    lower, upper = outer[0][::-1], outer[1]
    cuts = np.concatenate([hidden.start.cell(lower * unit)[0], cuts, hidden.start.cell(upper * unit)[0]])
    places = np.concatenate([lower, places, upper])
    return _simplified(Ruler(_apart(cuts), places if segments.step else _apart(places), segments.step))


def _apart(values: np.ndarray) -> np.ndarray:
    """Rising values, each moved up as far as it takes for 32 bits to tell it from the one before."""
    logs = np.arcsinh(values / 1e-23)  # on this scale, floats are evenly spaced
    least = 2.0**-22 * np.arange(len(values))
    lifts = np.maximum.accumulate(logs - least) - (logs - least)
    return np.where(lifts > 0, 1e-23 * np.sinh(logs + lifts), values)


def _simplified(ruler: Ruler) -> Ruler:
    """The same curve without the knots at which it does not bend."""
    slopes = np.diff(ruler.cuts) / np.diff(ruler.places)
    bends = np.concatenate([[True], np.abs(np.diff(np.log(slopes))) > 1e-4, [True]])
    return Ruler(ruler.cuts[bends], ruler.places[bends], ruler.step)


def cell_cdfs(hidden: Hidden, segments: Segments, ruler: Ruler) -> tuple[Rows, Rows, Rows | float]:
    """Each row's cdf at the two ends of its cell, and the cell's width if it only stands for a density."""
    positions, (low, high) = segments.positions, segments.bounds
    half = 0.5 if segments.step else 1e-6 * (np.abs(positions) + 1e-6 * segments.span)
    below, above = (hidden.cdf(ruler.cell(positions + sign * half)[0]) for sign in (-1, 1))
    if not segments.step:
        return below, above, 2 * half
    return np.where(positions == low, 0.0, below), np.where(positions == high, 1.0, above), 1.0


def log_likelihoods(hidden: Hidden, segments: Segments, ruler: Ruler) -> Rows:
    """Each row's log mass or log density. One row's worth is spread evenly, so that no outlier decides."""
    below, above, width = cell_cdfs(hidden, segments, ruler)
    span = segments.span + bool(segments.step)
    return np.log((above - below).clip(0) / width + 1 / (span * segments.weights.sum()))
