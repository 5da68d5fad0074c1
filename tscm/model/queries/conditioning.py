"""Rows that are partly known: their likelihood, and draws of the rest, by likelihood weighting."""

from collections.abc import Collection, Iterator, Mapping
from typing import Annotated, Any, NamedTuple

import networkx as nx
import numpy as np
from scipy.special import logsumexp

from tscm._util.errors import InputError, whole_number, whole_seed
from tscm._util.parallel import side_by_side
from tscm.data.columns import Name
from tscm.data.encoding import encode_value
from tscm.model.network import Network
from tscm.model.runtime.blocks import LocalModel, Rows, Seed, in_order
from tscm.model.runtime.keys import EVIDENCE, stream

Cells = Annotated[np.ndarray, "variables rows"]  # encoded, with NaN where a value is not known
_BATCH = 2**21  # variables times rows times draws


def terms(model: Network, cells: Cells) -> Cells:
    """Each variable's log-probability given its parents, or NaN where one of them is not known."""
    known = dict(zip(model.names, cells, strict=True))

    def term(name: Name) -> np.ndarray:
        family, scores = (name, *model[name].parents), np.full(cells.shape[1], np.nan)
        whole = ~np.isnan([known[member] for member in family]).any(0)
        scores[whole] = LocalModel(model, name).score({member: known[member][whole] for member in family})
        return scores

    return np.array(side_by_side(term, model.names))


def log_prob(model: Network, cells: Cells, draws: int, seed: Seed) -> Annotated[np.ndarray, "rows"]:
    """The log-probability of each row's known cells."""
    whole, weighted = ~_any_in_family(model, np.isnan(cells)), _need_weights(model, cells)
    result = terms(model, cells).sum(0, where=whole)
    for batch in _batches(model, cells, weighted, whole_number(draws, "draws", 1), seed):
        result[batch.rows] += (logsumexp(batch.log_weights, axis=-1) - np.log(draws)).sum(0)
    return result


def completed(model: Network, cells: Cells, draws: int, seed: Seed) -> Cells:
    """Rows in which each unknown cell is one draw given the row's known cells."""
    filled, rng = cells.copy(), np.random.default_rng(stream(*seed))
    weighted = _need_weights(model, cells)
    for rows, count in [(np.isnan(cells).any(0) & ~weighted, 1), (weighted, whole_number(draws, "draws", 1))]:
        for batch in _batches(model, cells, rows, count, seed):
            best = (batch.log_weights + rng.gumbel(size=batch.log_weights.shape)).argmax(-1)
            chosen = best[batch.clusters, np.arange(len(batch.rows))]
            filled[:, batch.rows] = np.take_along_axis(batch.values, chosen[..., None], -1)[..., 0]
    return filled


def weighted_rows(
    model: Network, evidence: Mapping[Name, Any], wanted: Collection[Name], draws: int, seed: int
) -> tuple[Rows, Annotated[np.ndarray, "draws"]]:
    """Draws of `wanted` and its causes that agree with the evidence, and their weights, which sum to one."""
    given = {name: encode_value(model.column(name, "The evidence"), x) for name, x in evidence.items()}
    graph, draws, seed = model.graph, whole_number(draws, "draws", 1), whole_seed(seed)
    names = {*given, *wanted}.union(*(nx.ancestors(graph, name) for name in {*given, *wanted}))
    values = {name: np.full(draws, value) for name, value in given.items()}

    def draw(name: Name) -> None:
        if name not in given:
            values[name] = LocalModel(model, name).draw(values, draws, (seed, EVIDENCE))

    in_order(model, draw, names)
    log_weights = sum(
        side_by_side(lambda name: LocalModel(model, name).score(values), given), np.zeros(draws)
    )
    if not (total := logsumexp(log_weights)) > -np.inf:
        raise InputError(f"None of {draws:,} draws could give the evidence {dict(evidence)!r}.")
    return values, np.exp(log_weights - total)


def effective_size(weights: np.ndarray) -> float:
    return float(1 / (weights @ weights))


class _Batch(NamedTuple):
    rows: Annotated[np.ndarray, "rows"]  # their positions in the table
    values: Annotated[np.ndarray, "variables rows draws"]
    log_weights: Annotated[np.ndarray, "clusters rows draws"]
    clusters: Annotated[np.ndarray, "variables rows"]


def _batches(model: Network, cells: Cells, chosen: np.ndarray, count: int, seed: Seed) -> Iterator[_Batch]:
    """Complete each chosen row `count` times."""
    positions, step = np.flatnonzero(chosen), max(1, _BATCH // count // len(cells))
    for start in range(0, len(positions), step):
        rows = positions[start : start + step]
        values, scores = _draw(model, cells[:, rows], count, (*seed, int(rows[0])))
        clusters = _clusters(_families(model), np.isnan(cells[:, rows]))
        log_weights = np.zeros((clusters.max() + 1, len(rows), count))
        for variable, (weighed, score) in scores.items():
            log_weights[clusters[variable, weighed], weighed] += score
        yield _Batch(rows, values, log_weights, clusters)


def _draw(model: Network, cells: Cells, count: int, seed: Seed) -> tuple[np.ndarray, dict[int, Any]]:
    """Draw the unknown cells, and score the known ones that have an unknown parent, with their rows."""
    values, unknown, families = cells[..., None].repeat(count, -1), np.isnan(cells), _families(model)
    touched, scores = _any_in_family(model, unknown), {}

    def family_in(rows: np.ndarray, variable: int) -> Rows:
        return {model.names[member]: values[member, rows].ravel() for member in families[variable]}

    def visit(name: Name) -> None:
        local, at = LocalModel(model, name), model.names.index(name)
        drawn, weighed = np.flatnonzero(unknown[at]), np.flatnonzero(touched[at] & ~unknown[at])
        values[at, drawn] = local.draw(family_in(drawn, at), len(drawn) * count, seed).reshape(-1, count)
        scores[at] = weighed, local.score(family_in(weighed, at)).reshape(-1, count)

    in_order(model, visit, [name for name, rows in zip(model.names, touched, strict=True) if rows.any()])
    return values, dict(sorted(scores.items()))


def _families(model: Network) -> list[list[int]]:
    position = {name: index for index, name in enumerate(model.names)}
    return [[position[member] for member in (name, *model[name].parents)] for name in model.names]


def _any_in_family(model: Network, marks: np.ndarray) -> Annotated[np.ndarray, "variables rows"]:
    return np.array([marks[family].any(0) for family in _families(model)])


def _need_weights(model: Network, cells: Cells) -> Annotated[np.ndarray, "rows"]:
    """The rows in which an unknown cell has a known child. In any other, one draw is exact."""
    unknown = np.isnan(cells)
    return (_any_in_family(model, unknown) & ~unknown).any(0)


def _clusters(families: list[list[int]], unknown: np.ndarray) -> Annotated[np.ndarray, "variables rows"]:
    """Number, in each row, the groups of mechanisms that unknown cells link. Each is weighed alone.

    A mechanism that reads no unknown cell adds no weight, and is put in group 0.
    """
    own, none = np.arange(len(unknown))[:, None], len(unknown)
    labels, before = np.where(unknown, own, none), np.zeros(0)
    while not np.array_equal(labels, before):
        before = labels.copy()
        for family in families:
            labels[family] = np.where(unknown[family], labels[family].min(0), none)
    numbers = np.pad((labels == own).cumsum(0) - 1, [(0, 1), (0, 0)])
    return np.take_along_axis(numbers, np.array([labels[family].min(0) for family in families]), 0)
