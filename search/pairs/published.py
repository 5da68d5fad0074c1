"""The two papers' rules for the direction of a pair."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tscm.data.table import Table
from tscm.inference.protocols import Learner
from tscm.search.dc import dependences, tabulate


@dataclass(frozen=True)
class Verdict:
    """A method's answer for a table of two columns. `lead` and `margins` are positive for first -> second."""

    lead: float
    supported: bool
    reason: str
    margins: Mapping[str, float] = field(default_factory=dict)
    facts: Mapping[str, float] = field(default_factory=dict)  # evidence that has no direction


def gain(pair: Table, learner: Learner, child: int) -> float:
    """The nats a row that one column gains, net of costs, from having the other as its parent."""
    fitted, alone = (fit.rows.sum() - fit.cost for fit in learner.fit([(child, (1 - child,)), (child, ())]))
    return float(fitted - alone) / pair.rows


def tracer(pair: Table, seed: int) -> Verdict:
    """TRACER on two columns: both graphs have one edge, so the likelier one wins. Only a tie is undecided."""
    from tscm.inference.paper import PaperLearner  # imports scikit-learn and NumPyro

    forward, backward = (gain(pair, PaperLearner(pair, seed), child) for child in (1, 0))
    if not (margin := forward - backward):
        return Verdict(0, False, "Both directions have the same score.")
    reason = f"Its score is higher by {abs(margin):.3f} nats a row, if one column does cause the other."
    return Verdict(margin, True, reason, {"margin": margin}, {"gain": max(forward, backward)})


def dc(pair: Table, epsilon: float) -> Verdict:
    """DC: the direction with the smaller distance correlation, if the two differ by more than `epsilon`."""
    table = tabulate(pair.columns, pair.values)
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
