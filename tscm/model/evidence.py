"""Rows that are partly known: their likelihood, and draws of the rest, by likelihood weighting."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any

import jax
import numpy as np
from scipy.special import logsumexp

from tscm.model.columns import Name
from tscm.model.encoding import BLOCK, by_blocks, encode_value, typed
from tscm.model.errors import InputError
from tscm.model.programs import stream, weigh, whole_number

if TYPE_CHECKING:
    from tscm.model.tscm import TSCM

Cells = Annotated[np.ndarray, "variables rows"]  # encoded, with NaN where a value is not known


def weighted_rows(
    model: TSCM, evidence: Mapping[Name, Any], draws: int, seed: int
) -> tuple[list[np.ndarray], Annotated[np.ndarray, "draws"]]:
    """Encoded rows that agree with the evidence, and their weights, which sum to one."""
    row = np.full((len(model.names), 1), np.nan)
    for name, value in evidence.items():
        column = model.column(name, "The evidence")
        row[model.names.index(name)] = encode_value(column, value)
    values, scores = _draw(jax.device_put(model), row, whole_number(draws, "draws", 1), seed, 0)
    log_weights = np.sum(scores, axis=0, dtype=float)
    if not (total := logsumexp(log_weights)) > -np.inf:
        raise InputError(f"None of {draws:,} draws could give the evidence {dict(evidence)!r}.")
    return values, np.exp(log_weights - total)


def effective_size(weights: np.ndarray) -> float:
    return float(1 / (weights @ weights))


def marginal(model: TSCM, cells: Cells, draws: int, seed: int, part: int) -> Annotated[np.ndarray, "rows"]:
    """The log-probability of each row's known cells."""
    result = np.empty(cells.shape[1])
    for rows, _, log_weights, _ in _batches(model, cells, draws, seed, part):
        result[rows] = (logsumexp(log_weights, axis=-1) - np.log(log_weights.shape[-1])).sum(0)
    return result


def completed(model: TSCM, cells: Cells, draws: int, seed: int, part: int) -> Cells:
    """Rows in which each unknown cell is one draw given the row's known cells."""
    filled, rng = cells.copy(), np.random.default_rng(stream(seed, 2, part))
    incomplete = np.flatnonzero(np.isnan(cells).any(0))
    for rows, values, log_weights, clusters in _batches(model, cells[:, incomplete], draws, seed, part):
        chosen = np.take_along_axis(
            (log_weights + rng.gumbel(size=log_weights.shape)).argmax(-1), clusters, 0
        )
        filled[:, incomplete[rows]] = np.take_along_axis(values, chosen[..., None], -1)[..., 0]
    return np.where(np.isnan(cells), filled, cells)


def _batches(model: TSCM, cells: Cells, draws: int, seed: int, part: int) -> Iterator[tuple[np.ndarray, ...]]:
    """Positions of rows, their draws `[variables, rows, draws]`, each cluster's log weights, and `_clusters`.

    A row in which no unknown cell has a known child needs no weights, so one draw is exact.
    """
    families = [[model.names.index(v) for v in (name, *model[name].parents)] for name in model.names]
    unknown, model = np.isnan(cells), jax.device_put(model)
    weighted = np.any([~unknown[family[0]] & unknown[family].any(0) for family in families], axis=0)
    for count, chosen in [(1, ~weighted), (whole_number(draws, "draws", 1), weighted)]:
        positions, step = np.flatnonzero(chosen), max(1, 8 * BLOCK // count)
        for start in range(0, len(positions), step):
            rows = positions[start : start + step]
            drawn = _draw(model, cells[:, rows], count, seed, part, int(rows[0]))
            values, scores = (np.array(arrays, float).reshape(-1, len(rows), count) for arrays in drawn)
            clusters, log_weights = _clusters(families, unknown[:, rows]), np.zeros_like(scores)
            for cluster, score in zip(clusters, scores, strict=True):
                log_weights[cluster, np.arange(len(rows))] += score
            yield rows, values, log_weights, clusters


def _clusters(families: list[list[int]], unknown: np.ndarray) -> Annotated[np.ndarray, "variables rows"]:
    """Label mechanisms that unknown cells link. Clusters are independent, so each is weighed alone."""
    own = np.broadcast_to(np.arange(len(unknown))[:, None], unknown.shape)
    labels, before = np.where(unknown, own, len(unknown)), None
    while not np.array_equal(labels, before):  # type: ignore[arg-type]
        before = labels.copy()
        for family in families:
            labels[family] = np.where(unknown[family], labels[family].min(0), len(unknown))
    least = np.array([labels[family].min(0) for family in families])
    return np.where(least < len(unknown), least, own)


def _draw(model: TSCM, cells: Cells, count: int, seed: int, *counters: int) -> Any:
    """Complete each row `count` times."""
    arrays = [np.repeat(x, count) for x in (*typed(model.columns, np.nan_to_num(cells)), *~np.isnan(cells))]
    width = len(cells)
    return by_blocks(
        lambda i, block: weigh(model, stream(seed, 3, *counters, i), block[:width], block[width:]), arrays
    )
