"""The default answer for a pair: the search and the rule of `discover`, on two columns."""

import math
from collections.abc import Callable

from tscm.data.canonical import canonical
from tscm.data.table import Table
from tscm.inference.protocols import Learner
from tscm.inference.scoring.moments import Moments
from tscm.inference.scoring.rough import RoughScores
from tscm.inference.scoring.scores import DefaultScore, Scores
from tscm.search.arrows import rule, support
from tscm.search.arrows.settings import LABELS
from tscm.search.knowledge import Knowledge
from tscm.search.pairs.published import Verdict
from tscm.search.settings import SIZES
from tscm.search.structure.dag import Edge, Parents, edges_of
from tscm.search.structure.exact import exact_search

SHAPES = ("tails", "heaping", "coarse", "ties", "balance")  # the features of the columns' own distributions


def weigh(pair: Table, learner: Callable[[Table], Learner], seed: int) -> Verdict:
    """The verdict on two columns that have no missing cell."""
    sample = canonical(pair, seed, SIZES.confirming_rows)
    constraints = Knowledge().constraints(sample)
    scores = Scores(sample, learner, DefaultScore())
    state, rivals = exact_search(scores, constraints)
    others = {edge: rival.parents for edge, rival in rivals.items()}
    linked = bool(edges_of(state.parents))
    if linked:
        [edge] = edges_of(state.parents)
    else:  # there is always a lean
        edge = (0, 1) if constraints.allowed[0, 1] else (1, 0)
        others = {edge: _graph_of(edge[::-1])}
    rough = RoughScores(Moments(sample), DefaultScore())
    evidence = support.measure(scores, rough, constraints, _graph_of(edge), others)[edge]
    if not linked:  # shapes tell which of two related columns is the cause, and nothing of unrelated ones
        evidence = evidence._replace(arrow=evidence.arrow._replace(**dict.fromkeys(SHAPES, 0.0)))

    chances = rule.chances(evidence)
    turned = support.is_turned(chances, evidence)
    cause = edge[1] if turned else edge[0]
    confidence = chances.reverse if turned else chances.arrow
    sign = 1 if sample.names[edge[0]] == pair.names[0] else -1
    margins = {name: sign * margin for name, margin in _margins(evidence).items()}
    facts = {"confidence": confidence if linked else math.nan, "needed": LABELS.supported}

    supported = linked and (confidence >= LABELS.supported or not evidence.reversible)
    lead = 1 if sample.names[cause] == pair.names[0] else -1
    return Verdict(lead, supported, _reason(evidence, linked, confidence), margins, facts)


def _graph_of(edge: Edge) -> Parents:
    return [(), (0,)] if edge == (0, 1) else [(1,), ()]


def _margins(evidence: rule.Evidence) -> dict[str, float]:
    """The log-odds of the arrow over its reverse, and the parts of it from the fits and from the shapes."""
    terms = rule.terms(evidence)
    shapes = sum(getattr(terms, name) for name in SHAPES)
    return {"margin": sum(terms), "fit_margin": sum(terms) - shapes, "shape_margin": shapes}


def _reason(evidence: rule.Evidence, linked: bool, confidence: float) -> str:
    if not linked:
        return "The columns show no clear dependence."
    if not evidence.reversible:
        return "Nothing in a table can cause a date."
    if evidence.exact:
        return "Each column follows almost exactly from the other, so the data cannot tell."
    shown = math.floor(100 * confidence) / 100  # rounding up could reach what support needs
    return f"The chance that this is the cause is {shown:.2f}, and support needs {LABELS.supported:g}."
