"""Adaptive quadrature for gaps that hold one number, with a grid for each combination of the summed cells."""

from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np

from tscm.model.queries.conditioning import grids
from tscm.model.queries.conditioning.gaps import Gaps, Marks, Particles, marked, normalized

Edges = Annotated[np.ndarray, "gaps combinations strata+1"]

_PEAK_PASSES, _PASSES = 6, 12  # each narrows the strata around a peak about thirtyfold
_FAR_BELOW = 30.0  # nats by which the grids discount a point that falls on an atom, which is counted apart


def free_cells(gaps: Gaps) -> Marks:
    """The unknown cells that are neither summed over nor only simulated."""
    return gaps.unknown & ~gaps.summed & ~gaps.variables.simulated[:, None]


def first_grids(
    gaps: Gaps, combinations: int, strata: int, rng: np.random.Generator
) -> tuple[Edges, np.ndarray]:
    """Grids from draws of each gap's number, and whether the number has a density to integrate."""
    count, free = strata + 1 - 2 * len(grids.TAILS), free_cells(gaps)
    values = gaps.listed(np.arange(combinations).repeat(count))
    gaps.draw(values, gaps.unknown & ~gaps.summed, rng)
    draws, is_smooth = np.empty((len(gaps), combinations, count)), np.empty(len(gaps), bool)
    for number in marked(free):
        own = values[number][free[number]].reshape(-1, combinations, count)
        is_smooth[free[number]] = gaps.variables.has_density(number, own).all(1)
        width: Any = float(gaps.variables.model.columns[number].is_integer)
        if (ruler := gaps.variables.rulers[number]) is not None:
            own, width = ruler.cell(ruler.position(own))
        draws[free[number]] = own + width * rng.uniform(-0.5, 0.5, own.shape) if np.any(width) else own
    return grids.around(draws), is_smooth


def integrated(gaps: Gaps, edges: Edges, enough: float, rng: np.random.Generator) -> Iterator[Particles]:
    """Refine each gap's grids until they give `enough` effective points and resolve every peak."""
    for passes in range(1, _PASSES + 1):
        if not len(gaps):
            return
        particles, log_density = _on_grids(gaps, edges, rng)
        is_coarse = grids.steep_peaks(log_density).any((1, 2)) & (passes < _PEAK_PASSES)
        is_close = particles.effective_size >= max(enough, edges.shape[-1] / 4)
        is_done = (passes == _PASSES) | ((passes > 1) & is_close & ~is_coarse)
        if is_done.any():
            yield particles.select(is_done)
        gaps = gaps[~is_done]
        edges = grids.refined(edges[~is_done], log_density[~is_done]) if len(gaps) else edges


def _on_grids(gaps: Gaps, edges: Edges, rng: np.random.Generator) -> tuple[Particles, np.ndarray]:
    """A random point in each stratum and one at each atom, and the log density at the former."""
    variables, free = gaps.variables, free_cells(gaps)
    combinations, strata = edges.shape[1], edges.shape[2] - 1
    atoms = {number: variables.atoms(number) for number in marked(free)}
    room = [(0, 0), (0, 0), (0, max(map(len, atoms.values())))]
    points = np.pad(edges[..., :-1] + np.diff(edges) * rng.random(edges[..., 1:].shape), room, "edge")
    log_widths = np.pad(grids.log_widths(edges), room, constant_values=-np.inf)

    combination = np.arange(combinations).repeat(points.shape[-1])
    values = gaps.listed(combination)
    log_cells = np.zeros(points.shape)
    for number, own in atoms.items():
        if (ruler := variables.rulers[number]) is not None:
            # The points are hidden numbers. A value's mass over the width that gives it is their density.
            recorded = ruler.recorded(points[free[number]])
            positions = ruler.position(recorded)
            own_cells = np.where(
                np.isin(positions, ruler.position(own)), np.inf, np.log(ruler.cell(positions)[1])
            )
            own_cells[..., strata:] = 0
            points[free[number]], log_cells[free[number]] = recorded, own_cells
        # An atom has a mass and not a density, so its width is one and its weight is exact.
        points[free[number], :, strata : strata + len(own)] = own
        log_widths[free[number], :, strata : strata + len(own)] = 0
        numbers = points[free[number]].reshape(-1, len(combination))
        is_integer = variables.model.columns[number].is_integer
        values[number][free[number]] = np.rint(numbers).clip(-(2**30), 2**30) if is_integer else numbers
    gaps.draw(values, gaps.unknown & variables.simulated[:, None], rng)
    log_density, possible = gaps.likelihood(values, free | gaps.summed | gaps.observed, rng)

    is_atom_again = np.isinf(log_cells).reshape(len(gaps), -1)
    log_density = log_density - np.minimum(log_cells, _FAR_BELOW).reshape(len(gaps), -1)
    possible &= ~is_atom_again & (combination < gaps.combinations[:, None])
    log_weights = np.where(possible, log_density + log_widths.reshape(len(gaps), -1), -np.inf)
    weights, log_total = normalized(log_weights)
    squares = np.square(weights.reshape(points.shape)[..., :strata]).sum((1, 2))
    size = np.where(log_total > -np.inf, 1 / np.maximum(squares, 1e-30), 0)
    return Particles(gaps, values, log_weights, size), log_density.reshape(points.shape)[..., :strata]
