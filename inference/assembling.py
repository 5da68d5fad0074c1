"""From a typed table and a graph to each column's fit, and from those fits to a model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import networkx as nx
import numpy as np

from tscm._util.errors import InputError, unknown_name
from tscm._util.parallel import one_blas_thread, side_by_side
from tscm.data.canonical import FIT_ROWS, canonical
from tscm.data.columns import Bounds, Column, Name
from tscm.data.precision import step_of
from tscm.data.table import Table
from tscm.inference.ladder.design import TERMS
from tscm.inference.ladder.family import Rung
from tscm.inference.ladder.learner import learner_for
from tscm.inference.missing.completion import fit_incomplete
from tscm.inference.protocols import Fit, Learner
from tscm.inference.refining.final import refined
from tscm.inference.refining.holes import hole_rules
from tscm.model.mechanisms.protocol import Mechanism, bounds_of
from tscm.model.tscm import TSCM

MAX_PARENTS = TERMS - 1


def fit_families(
    table: Table,
    graph: nx.DiGraph,
    rungs: Sequence[Rung],
    learner: Callable[[Table], Learner] | None,
    seed: int,
) -> dict[Name, Fit]:
    """Each column's fit, given its parents in `graph`."""
    _check_graph(graph, table)
    # A variable that an experiment set in every row, as in a trial, follows the experiment's own law.
    assigned = (table.intervened | ~table.observed).all(axis=1, keepdims=True)
    assigned[[bool(graph.pred.get(name)) for name in table.names]] = False
    columns = tuple(map(_with_step, table.columns, table.values))
    table = replace(table, columns=columns, intervened=table.intervened & ~assigned)
    # Another learner may not read weights, so it gets every copy of a row.
    arranged = canonical(table, seed, FIT_ROWS, merge_copies=learner is None)

    position = {name: index for index, name in enumerate(arranged.names)}
    families = []
    for name, child in position.items():
        families.append((child, tuple(sorted(position[parent] for parent in graph.pred.get(name, ())))))
        if arranged.usable(families[-1]).sum() < 2:
            raise InputError(
                f"Too few rows hold {name!r} and all its parents, outside experiments, to fit it."
            )
    fits = fit_incomplete(arranged, families, learner_for(learner, rungs), seed)
    with one_blas_thread():
        fits = side_by_side(refined, fits)
    return {name: fits[position[name]] for name in table.names}


def model_of(fits: Mapping[Name, Fit], table: Table, graph: nx.DiGraph) -> TSCM:
    """The model with the fitted mechanisms, and with the graph's doubts about its edges."""

    def labelled(label: str) -> list[tuple[Name, Name]]:
        return [(cause, effect) for cause, effect, own in graph.edges(data="direction") if own == label]

    mechanisms = {name: fitted.mechanism() for name, fitted in fits.items()}
    columns = [
        _with_range(column, values, mechanisms[column.name])
        for column, values in zip(table.columns, table.values, strict=True)
    ]
    for index, (turn, rules) in hole_rules(table).items():
        if source := columns[index].source:
            columns[index] = replace(columns[index], source=replace(source, holes=rules, turn=turn))
    return TSCM(
        mechanisms,
        columns=columns,
        graph=graph,
        uncertain=labelled("uncertain"),
        confounded=labelled("confounded"),
    )


def _check_graph(graph: nx.DiGraph, table: Table) -> None:
    for name in graph:
        if name not in table.all_names:
            raise unknown_name("The graph", name, table.all_names)
        if name in table.set_aside and graph.degree(name):
            raise InputError(f"The graph needs column {name!r}, which is set aside: {table.set_aside[name]}.")
        if graph.in_degree(name) > MAX_PARENTS:
            raise InputError(f"{name!r} has {graph.in_degree(name)} parents, and the limit is {MAX_PARENTS}.")


def _with_step(column: Column, values: np.ndarray) -> Column:
    """A number's column with the step of its grid, unless the user has stated one."""
    return column if column.is_categorical or column.step else replace(column, step=step_of(column, values))


def _with_range(column: Column, values: np.ndarray, mechanism: Mechanism) -> Column:
    """A number's column with its grid, its bounds, and the range beyond which a query extrapolates."""
    if column.is_categorical:
        return column
    observed = Bounds(float(np.nanmin(values)), float(np.nanmax(values)))
    bounds = Bounds(
        *(
            own if learnt is None else learnt
            for own, learnt in zip(column.bounds, bounds_of(mechanism), strict=True)
        )
    )
    return replace(_with_step(column, values), observed=observed, bounds=bounds)
