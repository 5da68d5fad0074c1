"""Edges that are too weak for a sample of a long table to show, by score tests on all its rows.

Each child's residuals from an additive fit are tested against every other column. A column that is
independent of the child's parents needs only to beat chance. One that shares an ancestor with them could
stand in for what the additive fit misses, so it must also beat that misfit, which more rows do not shrink.
"""

from collections.abc import Callable

import networkx as nx
import numpy as np

from tscm.data.table import Table
from tscm.inference.scoring.moments import Moments
from tscm.inference.scoring.rough import RoughScores
from tscm.inference.scoring.scores import DefaultScore, Scores
from tscm.search.knowledge import Constraints
from tscm.search.settings import WEAK_EDGES
from tscm.search.structure.dag import Edge, Parents, as_graph
from tscm.search.structure.screening import rough_misfit

BLOCK_CELLS = 2**22  # terms times rows, in one block


def weak_edges(
    table: Table, scores: Scores, rough: RoughScores, constraints: Constraints, parents: Parents
) -> dict[Edge, float]:
    """The further edges, each with its gain in nats a row. `scores` and `rough` are those of the sample."""
    graph, moments, added = as_graph(parents), rough.moments, {}
    misfit = [rough_misfit(scores, rough, family) / scores.table.rows for family in enumerate(parents)]
    # Twice the usual price, and 1.5 nats for each coefficient: no second test follows this one.
    chance = 2 * DefaultScore().chance(table) + 1.5 * np.outer(moments.sizes, moments.sizes) ** 0.75
    disturbed = np.asarray((~table.observed | table.intervened).any(axis=1))

    def related(cause: int, effect: int) -> bool:
        above = nx.ancestors(graph, effect)
        shared = not above.isdisjoint({cause, *nx.ancestors(graph, cause)})
        return shared or bool(disturbed[[cause, effect, *graph.pred[effect]]].any())

    def can_add(cause: int, effect: int) -> bool:
        has_room = graph.in_degree(effect) < constraints.most_parents
        return has_room and not graph.has_edge(cause, effect) and not nx.has_path(graph, effect, cause)

    for _ in range(WEAK_EDGES.rounds):
        gains, rows = _gains(table, moments, [sorted(graph.pred[child]) for child in graph], scores.check_in)
        passed = [(a, b) for a, b in np.argwhere((gains > chance) & constraints.allowed).tolist()]
        changed: set[int] = set()  # the columns whose tests are out of date
        for cause, effect in sorted(passed, key=gains.__getitem__, reverse=True):
            if {cause, effect} & changed or not can_add(cause, effect):
                continue
            edge = cause, effect
            tolerance = related(*edge) * (WEAK_EDGES.related_misfit + misfit[effect]) * rows[edge]
            if gains[edge] > chance[edge] + tolerance:
                graph.add_edge(*edge)
                added[edge] = float(gains[edge] / rows[edge])
                changed.update(edge)
        if not changed:
            break
    return added


def _gains(
    table: Table, moments: Moments, parents: list[list[int]], check_in: Callable[[], None]
) -> tuple[np.ndarray, np.ndarray]:
    """`[cause, effect]`: half the chi-squared statistic of a score test, and the rows that it rests on."""
    # A number's mean is its first term. A category has one for each of its common levels.
    widths = np.where([column.is_categorical for column in table.columns], moments.sizes, 1)
    outputs = [moments.terms_of([child])[:width] for child, width in enumerate(widths)]
    to_residuals = np.vstack([moments.residual_map(*both) for both in zip(outputs, parents, strict=True)])

    sums = [0.0] * 5
    step = max(BLOCK_CELLS // len(moments.terms), 1)
    for start in range(0, table.rows, step):
        check_in()
        block = table.take(np.arange(start, min(start + step, table.rows)))
        terms, present = moments.terms_at(block.values), block.observed.repeat(moments.sizes, axis=0)
        usable = np.array([block.usable((child, tuple(own))) for child, own in enumerate(parents)])
        weights = (usable * table.effective_weights[start : start + step]).repeat(widths, axis=0).astype("f")
        residuals, present = (to_residuals @ terms) * weights, present.T.astype("f")
        parts = (
            residuals @ terms.T,
            residuals @ present,
            weights @ terms.T,
            weights @ present,
            residuals**2 @ terms.T**2,
        )
        sums = [total + part.astype(float) for total, part in zip(sums, parts, strict=True)]

    products, residual_sums, term_sums, rows, variances = map(np.asarray, sums)
    covariances = products - residual_sums * term_sums / rows.clip(1)
    firsts = widths.cumsum() - widths
    chi_squared = np.add.reduceat(
        np.add.reduceat(covariances**2 / (variances + 1e-9), firsts), moments.starts, 1
    )
    return chi_squared.T / 2, rows[np.ix_(firsts, moments.starts)].T
