"""Partly known rows as a whole: their likelihood, draws of their unknown cells, and units given evidence."""

from typing import Annotated, NamedTuple

import numpy as np

from tscm._util.errors import InputError
from tscm._util.parallel import side_by_side
from tscm.data.columns import Name
from tscm.data.encoding import dtype_of
from tscm.model.network import Network
from tscm.model.queries.conditioning.evidence import Evidence
from tscm.model.queries.conditioning.gaps import (
    Cells,
    Particles,
    Variables,
    find_gaps,
    marked,
    needed,
    normalized,
    resampled,
)
from tscm.model.queries.conditioning.quadrature import free_cells
from tscm.model.queries.conditioning.weighting import describe, weigh
from tscm.model.runtime.blocks import LocalModel, Seed
from tscm.model.runtime.keys import EVIDENCE, stream

REPLICATES = 32
"""Independent runs of the sampler behind units given evidence. Their spread measures its error."""


def terms(model: Network, cells: Cells) -> Cells:
    """Each variable's log-probability given its parents, or NaN where one of them is not known."""
    known = dict(zip(model.names, cells, strict=True))

    def term(name: Name) -> np.ndarray:
        family, scores = (name, *model[name].parents), np.full(cells.shape[1], np.nan)
        whole = ~np.isnan([known[member] for member in family]).any(0)
        scores[whole] = LocalModel(model, name).score({member: known[member][whole] for member in family})
        return scores

    return np.array(side_by_side(term, model.names))


def known_terms(model: Network, cells: Cells) -> Annotated[np.ndarray, "rows"]:
    """The sum of the terms that read no unknown cell."""
    unknown, parents = np.isnan(cells), Variables(model).parents
    whole = [~unknown[[variable, *parents[variable]]].any(0) for variable in range(len(cells))]
    return terms(model, cells).sum(0, where=whole)


def log_prob(model: Network, cells: Cells, draws: int, seed: Seed) -> Annotated[np.ndarray, "rows"]:
    """The log-probability of each row's known cells."""
    result = known_terms(model, cells)
    if np.isnan(cells).any():
        for particles in weigh(find_gaps(Variables(model), cells), draws, generator(seed)):
            log_total = normalized(particles.log_weights)[1]
            np.add.at(result, particles.gaps.rows, log_total - _log_windows(particles))
    return result


def _log_windows(particles: Particles) -> Annotated[np.ndarray, "gaps"]:
    """What turns the mass of each gap's evidence into a density, where an exact function of it is known.

    A continuous function of a continuous unknown meets its known value only within a window of rounding
    error. The mass of that window over its width is the density. Each unknown number explains one function.
    """
    gaps, is_possible = particles.gaps, particles.log_weights > -np.inf
    variables, model = gaps.variables, gaps.variables.model
    is_continuous = np.array([column.is_continuous for column in model.columns])
    numbers, result = free_cells(gaps)[is_continuous].sum(0), np.zeros(len(gaps))
    for variable in marked(gaps.observed & (variables.simulated & is_continuous)[:, None] & (numbers > 0)):
        column, chosen = model.columns[variable], gaps.observed[variable] & (numbers > 0)
        if getattr(model[column.name], "tolerance", 0):  # then it is the mass of the recorded value
            continue
        values = variables.draw(variable, gaps.blank(is_possible.shape[1]) | particles.values, chosen, 0)
        high = values.max(1, where=is_possible[chosen], initial=-np.inf)
        low = values.min(1, where=is_possible[chosen], initial=np.inf)
        varies = np.flatnonzero(chosen)[high > low]
        result[varies] += np.log((high - low)[high > low].astype(float) * column.unit)
        numbers[varies] -= 1
    return result


class Completions(NamedTuple):
    """Draws of the unknown cells of some rows, given the known ones."""

    values: Annotated[np.ndarray, "variables rows count"]
    log_evidence: Annotated[np.ndarray, "rows"]  # of the known cells that have an unknown parent
    effective_size: Annotated[np.ndarray, "rows"]


def complete_gaps(
    variables: Variables, cells: Cells, count: int, draws: int, rng: np.random.Generator, strict: bool = True
) -> Completions:
    """`count` draws of each gap. Other unknown cells stay NaN. If `strict`, refuse an impossible gap."""
    values = cells[..., None].repeat(count, -1)
    log_evidence, sizes = np.zeros(cells.shape[1]), np.full(cells.shape[1], float(count))
    for particles in weigh(find_gaps(variables, cells), draws, rng, count):
        if strict:
            require_possible(particles)
        gaps, (weights, log_total) = particles.gaps, normalized(particles.log_weights)
        chosen = resampled(weights, count, rng)
        for variable in marked(gaps.unknown):
            drawn, here = np.take_along_axis(particles.values[variable], chosen, 1), gaps.unknown[variable]
            values[variable, gaps.rows[here]] = drawn[here]
        np.add.at(log_evidence, gaps.rows, log_total)
        np.minimum.at(sizes, gaps.rows, particles.effective_size)
    return Completions(values, log_evidence, sizes)


def completed(model: Network, cells: Cells, draws: int, seed: Seed) -> Cells:
    """Rows in which each unknown cell is one draw given the row's known cells."""
    if not np.isnan(cells).any():
        return cells
    variables, rng = Variables(model), generator(seed)
    filled = complete_gaps(variables, cells, 1, draws, rng).values
    left = np.isnan(filled[..., 0])
    variables.redraw(dict(enumerate(filled)), {variable: left[variable] for variable in marked(left)}, rng)
    return filled[..., 0]


def require_possible(particles: Particles) -> None:
    if (impossible := particles.log_weights.max(1) == -np.inf).any():
        gap = describe(particles.gaps, int(impossible.argmax()))
        raise InputError(f"No value could give the evidence: the model allows none for {gap}.")


class Units(NamedTuple):
    """Equally weighted units that agree with some evidence. Unit `i` is from replicate `i % REPLICATES`."""

    values: dict[Name, np.ndarray]
    effective_size: float
    is_independent: bool  # whether they are exact draws, so that replicates play no part


def units_given(model: Network, evidence: Evidence, count: int, draws: int, seed: int) -> Units:
    """`count` draws of the variables that the evidence names, and of their ancestors."""
    if not evidence.names:
        return Units({}, count, True)
    variables, rng = Variables(model, evidence.sets), generator((seed, EVIDENCE))
    row = np.array([[evidence.values.get(name, np.nan)] for name in model.names], float)
    for name, term in zip(model.names, terms(model, row)[:, 0], strict=True):
        if term == -np.inf:
            raise InputError(f"No value could give the evidence: the model does not allow that of {name!r}.")
    each = -(-max(draws, count) // REPLICATES)
    found = complete_gaps(variables, row.repeat(REPLICATES, 1), each, each, rng)
    bearing = needed(variables, row)
    pairs = zip(model.columns, found.values, bearing[:, 0], strict=True)
    values = {c.name: x.T.ravel()[:count].astype(dtype_of(c)) for c, x, bears in pairs if bears}
    size = min(float(found.effective_size.sum()), max(draws, count))
    unknown = (bearing & np.isnan(row))[:, 0]
    by_spread = min(map(_size_by_spread, found.values[unknown]), default=size)
    # That estimate is noisy, so it counts only where it is clearly lower.
    return Units(values, by_spread if by_spread < size / 2 else size, not unknown.any())


def _size_by_spread(values: Annotated[np.ndarray, "replicates draws"]) -> float:
    """The number of independent draws whose mean would vary as much as that of the replicates does."""
    between = values.mean(1).var(ddof=1)
    return float(len(values) * values.var() / between) if between > 1e-9 * values.var() > 0 else np.inf


def generator(seed: Seed) -> np.random.Generator:
    return np.random.default_rng(stream(*seed))
