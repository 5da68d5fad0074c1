"""The two papers' rules for the direction of a pair."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np

from tscm.inference.protocols import Learner
from tscm.inference.table import Table
from tscm.search.dc import crosstab, dependences, discretize


@dataclass(frozen=True)
class Verdict:
    """A method's answer for a table of two columns. `lead` and `margins` are positive for first -> second."""

    lead: float
    supported: bool
    reason: str
    margins: Mapping[str, float] = field(default_factory=dict)
    facts: Mapping[str, float] = field(default_factory=dict)  # evidence that has no direction


def gains(pair: Table, learner: Learner) -> Annotated[np.ndarray, "2 rows"]:
    """What each row's log-likelihood gains, net of costs, from the arrow first -> second and from its reverse."""
    fits = learner.fit([(1, (0,)), (0, (1,)), (1, ()), (0, ())])
    rows = np.array([fit.rows - fit.cost / pair.rows for fit in fits])
    return rows[:2] - rows[2:]


def tracer(pair: Table, seed: int) -> Verdict:
    """TRACER on two columns: both graphs have one edge, so the likelier one wins. It never abstains."""
    from tscm.inference.paper import PaperLearner  # imports scikit-learn and NumPyro

    forward, backward = gains(pair, PaperLearner(pair, seed)).mean(axis=1)
    margin = forward - backward
    reason = f"Its score is higher by {abs(margin):.3f} nats a row. TRACER assumes that one column causes the other."
    reason = reason if margin else "Both directions have the same score."
    return Verdict(margin, margin != 0, reason, {"margin": margin}, {"gain": float(max(forward, backward))})


def counts(pair: Table) -> Annotated[np.ndarray, "first second"]:
    return crosstab(*map(discretize, pair.columns, pair.values))


def dc(pair: Table, epsilon: float) -> Verdict:
    """DC: the direction with the smaller distance correlation, if the two differ by more than `epsilon`."""
    table = counts(pair)
    if min(table.shape) < 2:
        return Verdict(0, False, "DC's rounding leaves a column with one value. Rescale or bin that column.")
    forward, backward = dependences(table).tolist()
    margin, (low, high) = backward - forward, sorted([forward, backward])
    decided = abs(margin) > epsilon
    reason = (
        f"The distance correlation is {low:.3f} this way and {high:.3f} in reverse, "
        f"{'further apart than' if decided else 'within'} epsilon = {epsilon:g}."
    )
    return Verdict(margin, decided, reason, {"margin": margin}, {"forward": low, "reverse": high})
