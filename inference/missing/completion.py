"""Fits that are right when cells are missing at random, by stochastic EM (Celeux and Diebolt, 1985).

The rows that hold a whole family are a fair sample only if the holes do not depend on the child. Where they
may, the holes are drawn given the rest of their rows, the family is fitted to every row, and so on again.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import networkx as nx
import numpy as np

from tscm._util.errors import InputError
from tscm.data.table import Family, Table
from tscm.inference.missing.patterns import drivers, incomplete_columns
from tscm.inference.missing.skips import with_skips_filled
from tscm.inference.protocols import Fit, Learner
from tscm.inference.scoring.moments import Moments
from tscm.inference.settings import MISSINGNESS
from tscm.model.mechanisms.interventions import Fixed
from tscm.model.network import Network
from tscm.model.queries.conditioning.rows import completed
from tscm.model.runtime.keys import COMPLETE

DRAWS = 128  # candidates for each hole that has a known effect
PREDICTORS = 12  # the most columns that a first imputation reads


def fit_incomplete(
    table: Table, families: Sequence[Family], learner: Callable[[Table], Learner], seed: int
) -> list[Fit]:
    """A fit for each column's family, in the columns' order."""
    if table.observed.all():
        return list(learner(table).fit(families))
    graph = nx.DiGraph(dict(families)).reverse()
    table = with_skips_filled(table, graph, seed)
    causes_of_holes = {column: own for column, own in drivers(Moments(table)).items() if own}
    biased = [family for family in families if _is_biased(table, causes_of_holes, family)]
    sound = [family for family in families if family not in biased]
    fits = dict(zip(sound, learner(table).fit(sound), strict=True))
    if not biased:
        return [fits[family] for family in families]

    def mechanisms(rows: Table, wanted: Sequence[Family]) -> dict[int, Any]:
        new = [family for family in wanted if family not in fits]
        known = fits | dict(zip(new, learner(rows).fit(new), strict=True))
        return {family[0]: known[family].mechanism() for family in wanted}

    filled, working = table, _with_drivers(graph, causes_of_holes)
    for step in range(1 + MISSINGNESS.em_steps):
        imputers = mechanisms(filled, working if step else _first_imputers(table, graph, causes_of_holes))
        with suppress(InputError):  # a row that this model cannot explain leaves the last draws in place
            filled = complete(table, imputers, (seed, COMPLETE, step))
    fits |= zip(biased, learner(filled).fit(biased), strict=True)
    return [fits[family] for family in families]


def _is_biased(table: Table, causes_of_holes: Mapping[int, set[int]], family: Family) -> bool:
    """Whether the rows that hold a family may misrepresent it, and too many others are lost to ignore."""
    child, parents = family
    lost = 1 - table.usable(family).sum() / max((~table.intervened[child]).sum(), 1)
    return bool(lost > MISSINGNESS.negligible) and any(
        column in causes_of_holes for column in (child, *parents)
    )


def _with_drivers(graph: nx.DiGraph, causes_of_holes: Mapping[int, set[int]]) -> list[Family]:
    """The families of the graph, with each column linked to what its holes depend on.

    Holes are at random only given those columns, so imputation must read them even if the model does not.
    """
    working = graph.copy()
    for column, own in causes_of_holes.items():
        for driver in sorted(own):
            cause, effect = (driver, column) if nx.has_path(working, driver, column) else (column, driver)
            if working.in_degree(effect) < PREDICTORS:
                working.add_edge(cause, effect)
    return [(child, tuple(sorted(working.pred[child]))) for child in sorted(working)]


def _first_imputers(table: Table, graph: nx.DiGraph, causes_of_holes: Mapping[int, set[int]]) -> list[Family]:
    """Each incomplete column given the fuller columns that tell of it or of its holes.

    Where the holes are nested, these regressions are unbiased (Little and Rubin's factored likelihood).
    """
    moral, counts = nx.moral_graph(graph), table.observed.sum(axis=1)
    fullest_first = np.argsort(-counts, kind="stable").tolist()
    families = []
    for column in incomplete_columns(table):
        own_drivers = causes_of_holes.get(column, set())
        fuller = fullest_first[: fullest_first.index(column)]
        wanted = [other for other in fuller if other in own_drivers or other in moral[column]]
        chosen: list[int] = []
        for other in sorted(wanted, key=lambda other: other not in own_drivers)[:PREDICTORS]:
            if table.usable((column, (*chosen, other))).sum() >= table.usable((column, ())).sum() / 3:
                chosen.append(other)
        families.append((column, tuple(sorted(chosen))))
    return families


def complete(table: Table, mechanisms: Mapping[int, Any], seed: tuple[int, ...]) -> Table:
    """The table with each hole drawn given its row. Only a column that has no hole may lack a mechanism."""
    position = {name: index for index, name in enumerate(table.names)}
    has_holes = ~table.observed.all(axis=0)
    # A cell that an experiment set says nothing of its parents, so each pattern of them has its own model.
    cut_off = np.zeros_like(table.intervened)
    for child, mechanism in mechanisms.items():
        parent_missing = ~table.observed[[position[name] for name in mechanism.parents]].all(axis=0)
        cut_off[child] = table.intervened[child] & table.observed[child] & parent_missing

    values = table.values.copy()
    for number, pattern in enumerate(np.unique(cut_off[:, has_holes], axis=1).T):
        rows = has_holes & (cut_off == pattern[:, None]).all(axis=0)
        parts = {column.name: Fixed(0.0, column.kind, column.levels) for column in table.columns}
        parts |= {
            table.names[child]: mechanism for child, mechanism in mechanisms.items() if not pattern[child]
        }
        model = Network(parts, columns=table.columns)
        values[:, rows] = completed(model, table.values[:, rows], DRAWS, (*seed, number))
    for drawn, known, seen in zip(values, table.values, table.observed, strict=True):
        drawn[~seen] = _as_recorded(drawn[~seen], known[seen])
        drawn[seen] = known[seen]
    return replace(table, values=values)


def _as_recorded(drawn: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Draws moved to a known value where one is near, so that the column keeps its rounding and spikes."""
    distinct = np.unique(known)
    if len(distinct) < 2:
        return drawn
    nearest = distinct[np.searchsorted((distinct[1:] + distinct[:-1]) / 2, drawn)]
    return np.where(np.abs(nearest - drawn) <= np.median(np.diff(distinct)), nearest, drawn)
