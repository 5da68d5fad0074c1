"""Relations between a column and its parents that hold in every row: identities, orders and exclusions."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tscm.data.columns import Column
from tscm.inference.ladder.family import FamilyData
from tscm.inference.ladder.variables import Category, Number
from tscm.inference.refining.calibration import Calibration
from tscm.inference.refining.settings import RANGES, RELATIONS
from tscm.model.distributions.recorded import LEAK
from tscm.model.mechanisms.deterministic import Deterministic
from tscm.model.mechanisms.limited import Bounded
from tscm.model.parts.combined import Extreme, Product, Restricted
from tscm.model.parts.leaves import Constant, Linear
from tscm.model.runtime.outputs import numpy_leaf, numpy_parents

_RESOLUTION = 2e-6  # of a value: the error of arithmetic that was done in 32 bits


def identity(family: FamilyData) -> Deterministic | None:
    """The child as a weighted sum or a product of its parents, if it is one up to its own rounding."""
    child, y = family.child, family.y
    slack = child.precision / 2 + _RESOLUTION * np.abs(y).max()
    spread = np.subtract(*np.quantile(y, [0.9, 0.1]))
    for leaf, values in itertools.chain(_sums(family), _products(family)):
        worst = np.abs(values - y).max()
        if (
            worst
            <= _RESOLUTION * max(np.abs(y).max(), np.abs(family.x).max())
            < RELATIONS.rounded_misfit * spread
        ):
            return Deterministic(leaf, child.kind, tolerance=0.0 if child.is_integer else 2 * worst)
        if worst <= slack <= RELATIONS.rounded_misfit * spread:
            # A value that lies halfway may have been rounded either way.
            return Deterministic(leaf, child.kind, tolerance=1.01 * child.precision, step=child.precision)
    return None


def _distinct_rows(x: np.ndarray) -> int:
    return pd.util.hash_pandas_object(pd.DataFrame(x), index=False).nunique()


def _sums(family: FamilyData) -> Iterator[tuple[Linear, np.ndarray]]:
    """The least squares line, with coefficients of 2, 4 and then all their digits."""
    terms, x = [], [np.ones(len(family.y))]
    for parent, values in zip(family.parents, family.x.T, strict=True):
        codes = np.unique(values).astype(int)[1:] if parent.is_categorical else [None]
        if len(codes) <= RELATIONS.spare_rows:
            terms += [(parent.name, None if code is None else parent.levels[code]) for code in codes]
            x += [values if code is None else values == code for code in codes]
    design = np.array(x, float)
    has_number = any(level is None for _, level in terms)
    if not has_number or _distinct_rows(design.T) < len(design) + RELATIONS.spare_rows:
        return
    sizes = np.abs(design).max(axis=1).clip(1e-300)
    exact = np.linalg.lstsq((design / sizes[:, None]).T, family.y)[0] / sizes
    exact[np.abs(exact) * sizes < _RESOLUTION * np.abs(family.y).max()] = 0
    for digits in (2, 4, 17):
        slopes = np.array([float(f"{slope:.{digits}g}") for slope in exact[1:]])
        slopes[np.abs(slopes) * sizes[1:] < family.child.precision / 4] = 0
        rest = family.y - slopes @ design[1:]
        weights: dict[Any, Any] = {}
        for (name, level), slope in zip(terms, slopes, strict=True):
            if slope:
                weights[name] = slope if level is None else weights.get(name, {}) | {level: slope}
        for intercept in (0.0, (rest.min() + rest.max()) / 2):
            yield Linear(weights, intercept), intercept + slopes @ design[1:]


def _products(family: FamilyData) -> Iterator[tuple[Product, np.ndarray]]:
    """The product of whole powers that a regression of the logarithms suggests."""
    numeric = [parent.is_numeric and not parent.offset for parent in family.parents]
    x, y = family.x[:, numeric], family.y
    usable = (x != 0).all(axis=1) & (y != 0)
    if (
        family.child.offset
        or not any(numeric)
        or _distinct_rows(x[usable]) < sum(numeric) + RELATIONS.spare_rows
    ):
        return
    logs = np.column_stack([np.ones(usable.sum()), np.log(np.abs(x[usable]))])
    powers = np.linalg.lstsq(logs, np.log(np.abs(y[usable])))[0][1:].round().clip(-4, 4)
    if not powers.any() or (x[:, powers < 0] == 0).any():
        return
    product = (x**powers).prod(axis=1)
    names = [parent.name for parent in itertools.compress(family.parents, numeric)]
    exact = product @ y / (product @ product)
    for factor in (float(f"{exact:.{digits}g}") for digits in (2, 4, 17)):
        yield (
            Product(tuple(itertools.compress(names, powers)), tuple(powers[powers != 0]), factor),
            factor * product,
        )


def in_order(family: FamilyData, mechanism: Any, others: FamilyData, fit: Calibration) -> Any:
    """The mechanism, kept on one side of each parent that no row passes although chance says some would.

    Chance is judged by `fit`, which describes the rows of `others`, those without the child's spikes.
    An order that only independent columns would break may be a coincidence, so it must also be harmless.
    """
    child, limits = family.child, ([], [])  # type: ignore[var-annotated]
    for parent, values, own in zip(family.parents, family.x.T, others.x.T, strict=True):
        if parent.is_categorical or parent.is_date != child.is_date:
            continue
        slope, intercept = parent.unit / child.unit, (parent.offset - child.offset) / child.unit
        line = slope * values + intercept
        for side, sign in enumerate((-1, 1)):
            # Further out by a part of a step, so that rounding errors cannot exclude the limit itself.
            margin = min(child.precision, slope * parent.precision) / 4 * child.is_continuous
            for gap in _gaps(sign * (family.y - line), values, child):
                limit = slope * own + intercept + sign * gap
                is_order = not gap and _independent_beyond(sign * family.y, sign * line) >= RELATIONS.evidence
                is_needed = _expected_beyond(fit, limit, sign) >= RANGES.absent_rows
                if is_needed or (is_order and _is_harmless(others, fit, parent, limit, sign)):
                    limits[side].append(Linear({parent.name: slope}, intercept + sign * (gap + margin)))
                    break
    if limits == ([], []):
        return mechanism
    low, high = (
        Extreme(lines, greatest=not side) if lines[1:] else next(iter(lines), None)
        for side, lines in enumerate(limits)
    )
    return Bounded(mechanism, low, high, leak=LEAK)


def _gaps(excess: np.ndarray, parent: np.ndarray, child: Column) -> Iterator[float]:
    """How far the child may go beyond a parent: the most that it does if many rows tie there, and nothing.

    Rows that tie at one value of the parent show a corner, and no line.
    """
    most = excess.max()
    tied = parent[excess >= most - 1e-3 * child.precision]
    if child.precision and len(tied) >= 2 * RANGES.absent_rows and np.ptp(tied):
        yield float(most)
    if most <= 1e-3 * child.precision:
        yield 0.0


def _independent_beyond(values: np.ndarray, limits: np.ndarray) -> float:
    """The rows in which a value would be above its limit, were the two independent."""
    return float(np.searchsorted(np.sort(limits), values).mean())


def _is_harmless(family: FamilyData, fit: Calibration, parent: Column, limit: np.ndarray, sign: int) -> bool:
    """Whether a limit would stop some draws, but few even if each parent were set at random."""
    rng, rows, additive = np.random.default_rng(0), len(limit), fit.hidden.additive
    shuffled = {column.name: rng.permutation(rows) for column in family.parents}
    values = {name: own[order] for (name, order), own in zip(shuffled.items(), family.x.T, strict=True)}
    parents = numpy_parents(family.parents, values, rows)
    mean, scale = numpy_leaf(additive.mean), numpy_leaf(additive.scale or Constant(1.0))
    if mean is None or scale is None:
        return False
    freed = replace(fit, hidden=replace(fit.hidden, location=mean(parents), scale=scale(parents)))
    share = _expected_beyond(freed, limit[shuffled[parent.name]], sign) / family.weights.sum()
    return RELATIONS.rarest <= share <= RELATIONS.harmless


def _expected_beyond(fit: Calibration, limit: np.ndarray, sign: int) -> float:
    step = fit.ruler.step
    position = sign * (np.floor(sign * limit / step + 1e-3) + 0.5) if step else limit
    below = fit.hidden.cdf(fit.ruler.cell(position)[0])
    low, high = fit.bounds
    below = np.where(position < (-np.inf if low is None else low), 0, below)
    below = np.where(position > (np.inf if high is None else high), 1, below)
    return float(fit.hidden.weights @ (below if sign < 0 else 1 - below))


def restricted(family: FamilyData, outcomes: np.ndarray, count: int, probabilities: Any) -> Any:
    """The probabilities, without the outcomes that a level or a spike of a parent rules out."""
    names, keys, tables = [], [], []
    for parent, values in zip(family.predictors.variables, family.x.T, strict=True):
        own = _keys(parent)
        if not len(own) or len(own) * count > RELATIONS.most_cells:
            continue
        place = np.searchsorted(own, values).clip(max=len(own) - 1)
        group = np.where(own[place] == values, place, len(own))
        counts = np.bincount(group * count + outcomes, family.weights, (len(own) + 1) * count)
        if (excluded := _excluded(counts.reshape(-1, count))).any():
            names.append(parent.column.name)
            keys.append(own)
            tables.append(excluded * np.log(LEAK))
    return Restricted(probabilities, tuple(names), keys, tables) if names else probabilities


def _keys(parent: Category | Number) -> np.ndarray:
    return parent.distinct if isinstance(parent, Category) else parent.distinct[parent.atoms]


def _excluded(counts: np.ndarray) -> np.ndarray:
    """The empty cells of a table of groups by outcomes that chance does not explain.

    Under independence, a group of n rows misses outcomes with the total share p with chance (1 - p)^n.
    """
    sizes, shares = counts.sum(axis=1, keepdims=True), counts.sum(axis=0) / counts.sum()
    is_empty = (counts == 0) & (sizes > 0)
    alone = -sizes * np.log1p(-shares.clip(max=1 - 1e-9))
    together = -(sizes - 1) * np.log1p(-(is_empty @ shares).clip(max=1 - 1e-9))[:, None]
    is_fixed = (counts > 0).sum(axis=1, keepdims=True) <= 1
    # Where every group fixes the outcome, or every outcome its group, small groups share the evidence.
    is_function = is_fixed.all() or ((counts > 0).sum(axis=0) <= 1).all()
    has_repeats = counts.sum() >= 3 * np.count_nonzero(counts)
    if is_function and has_repeats and together.sum() >= 3 * RELATIONS.evidence:
        return is_empty & (is_fixed | (shares > 0))
    return is_empty & ((alone >= RELATIONS.evidence) | (is_fixed & (together >= 2 * RELATIONS.evidence)))
