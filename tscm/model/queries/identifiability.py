"""Which edges of a model the known identifiability conditions cover.

The numbers are those of the TSCM paper's conditions. They are sufficient and not necessary, so an edge
that they do not cover may still be identifiable. Each edge is judged with the other parents held fixed.
"""

from itertools import combinations
from typing import Annotated, Any

import numpy as np
import numpyro.distributions as dist
import pandas as pd
from numpyro.distributions import constraints

from tscm._util.parallel import side_by_side
from tscm.data.columns import Name
from tscm.model.distributions.kde import KDE
from tscm.model.mechanisms.additive import Continuous, Discrete
from tscm.model.mechanisms.categorical import Categorical
from tscm.model.mechanisms.recorded import Recorded
from tscm.model.network import Network
from tscm.model.parts.conditions import Between
from tscm.model.parts.leaves import MLP, Constant, Linear
from tscm.model.parts.partitions import regions
from tscm.model.runtime.blocks import BLOCK, LocalModel, Rows
from tscm.model.runtime.drawing import drawn

Verdict = tuple[str, str]
COVERED, NOT_COVERED, UNDECIDED = "covered", "not covered", "undecided"
_PLAIN = dist.Normal | dist.StudentT | dist.Cauchy | KDE  # smooth, and in no known reversible linear pair
_SMOOTH = _PLAIN | dist.Logistic | dist.Gumbel | dist.SoftLaplace
_CONTEXTS = 8  # settings of the other parents; the conditions need to hold in only one
_VALUES = 256


def identifiability(model: Network) -> pd.DataFrame:
    rows = drawn(model, BLOCK, 0)
    verdicts = side_by_side(lambda edge: (*edge, *_judge(model, rows, *edge)), model.edges)
    return pd.DataFrame(verdicts, columns=["cause", "effect", "status", "reason"])


def _judge(model: Network, rows: Rows, cause: Name, effect: Name) -> Verdict:
    kinds = model.types[cause], model.types[effect]
    tables = _tables(model, cause, effect, rows)
    if all(len(_distinct(table)) == 1 for table in tables):
        return NOT_COVERED, "the effect does not change with the cause, so the graph is not minimal"
    if reason := _beyond_the_equations(model[effect], cause, kinds[0]):
        return NOT_COVERED, reason
    if kinds == ("continuous", "continuous"):
        return _two_continuous(model, cause, effect)
    if "continuous" in kinds:
        name = (cause, effect)[kinds.index("continuous")]
        if isinstance(model[name], Continuous) and model[name].noise.support is not constraints.real:
            return NOT_COVERED, f"the noise of {name!r} is not positive on the whole line (condition 4.1)"
        if isinstance(model[name], Continuous) and isinstance(model[name].noise, _SMOOTH | dist.Laplace):
            return COVERED, f"{name!r} has a continuous, positive noise density (condition 4.1)"
        return UNDECIDED, f"{name!r} needs a continuous, positive noise density (condition 4.1)"
    if kinds == ("discrete", "discrete"):
        return _two_discrete(model[cause], model[effect], tables)
    return _with_a_category(tables, "4.2" if "discrete" in kinds else "B.3")


def _beyond_the_equations(mechanism: Any, cause: Name, kind: str) -> str:
    """Why a mechanism is neither additive nor a table over finitely many regions, if it is not."""
    if isinstance(mechanism, Categorical):
        smooth = any(cause in leaf.parents for _, leaf in regions(mechanism.probabilities))
        return "the probabilities vary within a region" if smooth and kind == "continuous" else ""
    if isinstance(mechanism, Recorded):
        return "the noise is not additive after rounding or a curve"
    if not isinstance(mechanism, Continuous | Discrete):
        return f"the conditions do not treat {type(mechanism).__name__} mechanisms"
    if mechanism.scale is not None and cause in mechanism.scale.parents:
        general = (kind, mechanism.kind) == ("discrete", "continuous")  # theorem 4.1 allows this
        return "" if general else "the noise is not additive, as its scale depends on the cause"
    if isinstance(mechanism, Discrete):
        whole = all(isinstance(x, Constant) and x.value % 1 == 0 for _, x in regions(mechanism.mean))
        if mechanism.bounds != (None, None) or not (mechanism.noise.is_discrete or whole):
            return "the noise is not additive after rounding or clipping"
    return ""


def _two_continuous(model: Network, cause: Name, effect: Name) -> Verdict:
    noises = [getattr(model[name], "noise", None) for name in (cause, effect)]
    rules = list(regions(model[effect].mean))
    leaves, conditions = [leaf for _, leaf in rules], [c for path, _ in rules for c in path]
    if any(isinstance(c, Between) and c.parent == cause for c in conditions):
        return NOT_COVERED, "the mean is cut on the cause, and condition B.2 needs it smooth"
    if any(isinstance(n, dist.Laplace) or (n and n.support is not constraints.real) for n in noises):
        return NOT_COVERED, "condition B.2 needs smooth, positive noise densities"
    readable = all(isinstance(leaf, Constant | Linear | MLP) for leaf in leaves)
    readable &= not any(isinstance(condition, str) for condition in conditions)
    if readable and all(isinstance(noise, _SMOOTH) for noise in noises):
        networks = [x for x in leaves if isinstance(x, MLP) and cause in x.parents and len(x.layers) > 1]
        if any(network.activation == "relu" for network in networks):
            return NOT_COVERED, "condition B.2 needs a smooth mean"
        if not networks and all(isinstance(noise, dist.Normal) for noise in noises):
            return NOT_COVERED, "a linear pair with Gaussian noise can be written either way (condition B.2)"
        if any(isinstance(noise, _PLAIN) for noise in noises):
            return COVERED, "the pair is smooth, and not both linear and Gaussian (condition B.2)"
    return UNDECIDED, "the differential equation of condition B.2 cannot be checked for these parts"


def _two_discrete(cause: Any, effect: Discrete, tables: np.ndarray) -> Verdict:
    if not (_finite(cause) or _finite(effect)):
        return UNDECIDED, "condition B.1 needs a variable with finitely many values, and none is evident"
    if any((np.isfinite(_distinct(table)).sum(0) > 1).any() for table in tables):
        return COVERED, "different means can give the same value (condition B.1)"
    return UNDECIDED, "no two means give the same value, so condition B.1 turns on the law of the cause"


def _finite(mechanism: Any) -> bool:
    if not isinstance(mechanism, Discrete):
        return getattr(mechanism, "otherwise", ...) is None
    steps = all(isinstance(leaf, Constant) for _, leaf in regions(mechanism.mean))
    return None not in mechanism.bounds or (steps and mechanism.noise.has_enumerate_support)


def _with_a_category(tables: np.ndarray, condition: str) -> Verdict:
    grouped = [rows for table in tables if 1 < len(rows := _distinct(table)) < len(table)]
    if not grouped:
        return NOT_COVERED, f"each value of the cause has a region of its own (condition {condition})"
    for rows in grouped:
        possible = rows.T[np.isfinite(rows).any(0)]
        profiles = possible - possible.max(1, keepdims=True)
        if not any(np.allclose(a, b, atol=1e-4) for a, b in combinations(profiles, 2)):
            return COVERED, f"the cause acts in groups, on each value in its own way (condition {condition})"
    return NOT_COVERED, f"two values of the effect keep one ratio of probabilities (condition {condition})"


def _distinct(table: np.ndarray) -> np.ndarray:
    return np.unique(table.round(5), axis=0)


def _tables(
    model: Network, cause: Name, effect: Name, rows: Rows
) -> Annotated[np.ndarray, "contexts causes effects"]:
    """The effect's log-probabilities, over values that both variables take in the model's own draws."""
    causes, effects = (
        seen[np.linspace(0, len(seen) - 1, min(len(seen), _VALUES)).astype(int)]
        for seen in (np.unique(rows[cause]), np.unique(rows[effect]))
    )
    grid = {name: rows[name][:_CONTEXTS].repeat(len(causes)) for name in model[effect].parents}
    grid[cause] = np.tile(causes, _CONTEXTS)
    return (
        LocalModel(model, effect)
        .score_each(grid, len(grid[cause]), effects)
        .reshape(_CONTEXTS, len(causes), -1)
    )
