"""The default rule for the direction of a pair.

Each direction is fitted with a model that the reverse seldom satisfies, and the difference of their held-out
likelihoods is the margin. An arrow is supported if the columns are dependent, the margin is clear, and no
check for their types raises a doubt.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.stats import chi2_contingency, rankdata

from tscm.data.counting import beside, pooled
from tscm.data.table import Table
from tscm.inference.ladder.learner import Ladder
from tscm.search.dc import crosstab
from tscm.search.pairs.levels import dc_excess, simplicity, stepwise
from tscm.search.pairs.numbers import explain
from tscm.search.pairs.published import Verdict, gain

MAX_ROWS = 8192
MAX_LEVELS = 32  # the rarer levels of a category are pooled into the last
SIGNIFICANCE = 0.01
LEAST_MARGIN = 0.02  # nats a row: misfit on real data is often worth this much
CHANCE_MARGIN = 0.5  # nats a row, times the root of the rows: chance seldom gives more
LEAST_NATS = 6.0  # the margin between two categories, over all rows
WEIGHTS = {"margin": 1.0, "gaussian_margin": 0.1, "independence_margin": 0.01}  # in the lean of two numbers
SMOOTH_CREDIT = 0.9  # smooth probabilities can imitate any pair, so the lean discounts their gain
SPIKE = 0.2  # the share of rows from which one value is a spike


class Evidence(NamedTuple):
    lead: float
    margins: dict[str, float]
    doubts: dict[str, bool]  # each possible objection to the lead, and whether it holds


def weigh(pair: Table, seed: int) -> Verdict:
    """The verdict on two columns that have no missing cell."""
    rng = np.random.default_rng(seed)
    rows = rng.permutation(pair.rows)[:MAX_ROWS]
    pair = replace(pair, values=pair.values[:, rows], intervened=pair.intervened[:, rows])
    distinct = [len(np.unique(values)) for values in pair.values]
    if min(distinct) < 2:
        return Verdict(0, False, "A column is all but constant.")
    labels = [
        column.is_categorical or count == 2 for column, count in zip(pair.columns, distinct, strict=True)
    ]
    values = [
        pooled(row, MAX_LEVELS) if label else row for row, label in zip(pair.values, labels, strict=True)
    ]

    needed = max(LEAST_MARGIN, CHANCE_MARGIN / pair.rows**0.5)
    if all(labels):
        (lead, margins, doubts), needed = _categories(crosstab(*values), rng), LEAST_NATS / pair.rows
    elif any(labels):
        lead, margins, doubts = _mixed(pair, values, labels.index(True), rng)
    else:
        lead, margins, doubts = _numbers(values, rng)
    margin, p_value = margins["margin"] * np.sign(lead), _p_value(values, labels)
    dates = sum(sign for sign, column in zip((1, -1), pair.columns, strict=True) if column.name in pair.roots)

    def verdict(supported: bool, reason: str) -> Verdict:
        return Verdict(dates or lead, supported, reason, margins, {"needed": needed, "p_value": p_value})

    if p_value > SIGNIFICANCE:
        return verdict(False, f"The columns show no clear dependence (p = {p_value:.2g}).")
    if any(column.name in pair.roots for column in pair.columns):
        return verdict(dates != 0, "Nothing in a table can cause a date.")
    if margin <= needed:
        return verdict(False, f"The margin is {margin:.2g} nats a row, and support needs {needed:.2g}.")
    if held := [doubt for doubt, holds in doubts.items() if holds]:
        return verdict(False, f"The margin is {margin:.2g} nats a row, but {' and '.join(held)}.")
    return verdict(
        True, f"It fits better than the reverse by {margin:.2g} nats a row, and every check agrees."
    )


def _numbers(values: list[np.ndarray], rng: np.random.Generator) -> Evidence:
    """Either number sets the other's mean and scale."""
    x, y = values
    margin, gaussian, independence = np.subtract(explain(x, y, False, rng), explain(y, x, False, rng))
    margins = dict(zip(WEIGHTS, (margin, gaussian, independence), strict=True))
    lead = sum(WEIGHTS[name] * value for name, value in margins.items())
    doubts = {
        "a fit with Gaussian noise prefers the reverse": gaussian * lead < 0,
        "the noise is more independent in the reverse direction": independence * lead < 0,
        "the cause has a spike at one value, which the reverse cannot fit": _spiked(values[int(lead < 0)]),
    }
    return Evidence(lead, margins, doubts)


def _mixed(pair: Table, values: list[np.ndarray], category: int, rng: np.random.Generator) -> Evidence:
    """The category sets the number's mean and scale, or the number sets the category's probabilities."""
    codes, number, sign = values[category], values[1 - category], 1 - 2 * category
    shift, choice = explain(codes, number, True, rng), gain(pair, Ladder(pair), category)
    smooth = not stepwise(number, codes)
    lead = shift.gain - choice * (SMOOTH_CREDIT if smooth else 1)
    doubts = {  # the number wins whenever its levels differ in shape, so it has more to prove
        "a fit with Gaussian noise prefers the reverse": shift.gaussian_gain > choice,
        "the probabilities change smoothly, as they can in either direction": smooth,
        "the number has a spike at one value, which the reverse cannot fit": _spiked(number),
    }
    return Evidence(sign * lead, {"margin": sign * (shift.gain - choice)}, doubts if lead < 0 else {})


def _categories(counts: np.ndarray, rng: np.random.Generator) -> Evidence:
    """The cause's levels act in groups, or each favours one class. DC breaks a tie."""
    margin, dc = round(simplicity(counts) - simplicity(counts.T), 6) / counts.sum(), dc_excess(counts, rng)
    return Evidence(margin or dc, {"margin": margin, "dc_margin": dc}, {})


def _spiked(values: np.ndarray) -> bool:
    counts = np.unique(values, return_counts=True)[1]
    return bool(np.any(counts > np.maximum(3 * beside(counts), SPIKE * len(values))))


def _p_value(values: list[np.ndarray], labels: list[bool]) -> float:
    """Pearson's test of independence, with each number cut at its quantiles."""
    rows = len(values[0])
    bins = int(np.clip(np.sqrt(rows / 10), 2, 12))
    cut = [(bins * (rankdata(row) - 0.5) / rows).astype(int) for row in values]
    counts = crosstab(*np.where(np.array(labels)[:, None], values, cut).astype(int))
    return float(chi2_contingency(counts[counts.any(axis=1)][:, counts.any(axis=0)]).pvalue)
