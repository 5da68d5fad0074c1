"""Weighted particles for every gap, by the cheapest method that is sound for it.

| The gap's unknown cells | Method |
| --- | --- |
| Few combinations of values | The exact sum |
| One number, and perhaps a few levels | Adaptive quadrature, for each combination of the levels |
| Any other | Likelihood weighting, still summing over a few levels |
| Any for which these leave few effective draws | Sequential Monte Carlo |
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tscm._util.errors import InputError, listing
from tscm.model.queries.conditioning import grids
from tscm.model.queries.conditioning.gaps import (
    Gaps,
    Marks,
    Particles,
    effective_size,
    marked,
    normalized,
)
from tscm.model.queries.conditioning.tempering import atoms_of, has_density, tempered

_MOST_SUMMED = 1024  # combinations in an exact sum; one category is summed whatever its levels
_MOST_BESIDE = 16  # combinations beside cells that are not summed
_FEWEST_EFFECTIVE = 16  # a likelihood from this many draws has a standard error of about a quarter
_EFFECTIVE_SHARE = 1 / 32  # of `draws`; with fewer, likelihood weighting gives way to a sampler that adapts
_PEAK_PASSES, _PASSES = 6, 12  # of quadrature; a pass narrows the strata around a peak about thirtyfold
_TEMPERED_PARTICLES = 2**16  # are shared among the gaps that need them


def weigh(gaps: Gaps, draws: int, rng: np.random.Generator, least: int = 1) -> Iterator[Particles]:
    """Particles for each gap once, in any order. A gap that is not summed gets at least `least`.

    A gap's weights are all zero if its evidence is impossible.

    Raises:
        InputError: If no method reaches enough effective draws.
    """
    gaps = replace(gaps, summed=_summed(gaps))
    is_exact = (gaps.summed == gaps.unknown).all(0)
    for group, combinations in _by_size(gaps[is_exact]):
        yield from (_exact(batch, combinations) for batch in group.batches(combinations))

    gaps = gaps[~is_exact]
    enough = max(_FEWEST_EFFECTIVE, _EFFECTIVE_SHARE * draws)
    unsound = []
    for particles in _first_tries(gaps, draws, rng, least, enough):
        is_sound = particles.effective_size >= enough
        unsound.append(particles.gaps[~is_sound])
        if is_sound.any():
            yield particles.select(is_sound)
    if not (remaining := sum(map(len, unsound))):
        return
    marks = {name: np.hstack([getattr(part, name) for part in unsound]) for name in _PER_GAP}
    count = max(int(np.clip(_TEMPERED_PARTICLES // remaining, draws // 4, 8 * draws)), least, 256)
    for batch in replace(gaps, **marks).batches(count):
        yield _require_sound(tempered(batch, count, rng))


_PER_GAP = ("rows", "unknown", "observed", "summed")


def _summed(gaps: Gaps) -> Marks:
    """All of a gap's cells if they have few combinations, and else those with the fewest values."""
    sizes = np.array([np.inf if support is None else len(support) for support in gaps.variables.supports])
    is_category = np.array([column.is_categorical for column in gaps.variables.model.columns])
    summed, combinations = np.zeros_like(gaps.unknown), np.ones(len(gaps))
    for variable in sorted(marked(gaps.unknown), key=sizes.__getitem__):
        combinations[gaps.unknown[variable]] *= sizes[variable]
        summed[variable] = gaps.unknown[variable] & (combinations <= _MOST_BESIDE)
    one_category = (gaps.unknown.sum(0) == 1) & gaps.unknown[is_category & (sizes < np.inf)].any(0)
    return np.where((combinations <= _MOST_SUMMED) | one_category, gaps.unknown, summed)


def _by_size(gaps: Gaps) -> Iterator[tuple[Gaps, int]]:
    """Groups whose numbers of combinations are within a factor of two, and the largest in each."""
    combinations = gaps.combinations
    classes = np.ceil(np.log2(combinations))
    for size in np.unique(classes):
        yield gaps[classes == size], int(combinations[classes == size].max())


def _exact(gaps: Gaps, combinations: int) -> Particles:
    numbers = np.arange(combinations)
    values = gaps.listed(numbers)
    log_weights, possible = gaps.likelihood(values, gaps.unknown | gaps.observed)
    log_weights[~possible | (numbers >= gaps.combinations[:, None])] = -np.inf
    return Particles(gaps, values, log_weights, np.full(len(gaps), np.inf))


def _first_tries(
    gaps: Gaps, draws: int, rng: np.random.Generator, least: int, enough: float
) -> Iterator[Particles]:
    variables = gaps.variables
    free = gaps.unknown & ~gaps.summed & ~variables.simulated[:, None]
    is_number = np.array([column.is_numeric for column in variables.model.columns])
    has_one_number = (free.sum(0) == 1) & free[is_number].any(0)
    for group, combinations in _by_size(gaps[~has_one_number]):
        count = max(draws, least, 4 * _FEWEST_EFFECTIVE * combinations)
        yield from (_likelihood_weighted(batch, count, rng) for batch in group.batches(count))
    strata = max(draws // 8, least, 64)
    for number in marked(free & has_one_number):
        for group, combinations in _by_size(gaps[has_one_number & free[number]]):
            for batch in group.batches(combinations * strata):
                yield from _integrated(batch, number, (combinations, strata), enough, rng)


def _likelihood_weighted(gaps: Gaps, count: int, rng: np.random.Generator) -> Particles:
    """Each combination of the summed cells in turn, with the other cells drawn from their mechanisms."""
    combinations = gaps.combinations[:, None]
    numbers, repeats = np.arange(count), count // combinations
    values = gaps.listed(numbers)
    gaps.draw(values, gaps.unknown & ~gaps.summed, rng)
    log_weights, possible = gaps.likelihood(values, gaps.summed | gaps.observed)
    log_weights = np.where(
        possible & (numbers < repeats * combinations), log_weights - np.log(repeats), -np.inf
    )
    return Particles(gaps, values, log_weights, effective_size(normalized(log_weights)[0]))


def _integrated(
    gaps: Gaps, number: int, shape: tuple[int, int], enough: float, rng: np.random.Generator
) -> Iterator[Particles]:
    """Quadrature over the variable `number`, with a grid for each combination of the summed cells."""
    (combinations, strata), variables = shape, gaps.variables
    is_integer, atoms = variables.model.columns[number].is_integer, atoms_of(variables, number)

    values = gaps.listed(np.arange(combinations).repeat(strata + 1 - 2 * len(grids.TAILS)))
    gaps.draw(values, gaps.unknown & ~gaps.summed, rng)
    draws = values[number].reshape(len(gaps), combinations, -1)
    is_smooth = has_density(variables, number, draws).all(1)
    if not is_smooth.all():
        yield _likelihood_weighted(gaps[~is_smooth], 8 * strata, rng)
    gaps, draws = gaps[is_smooth], draws[is_smooth]
    edges = grids.around(draws + is_integer * rng.uniform(-0.5, 0.5, draws.shape))

    numbers = np.arange(combinations).repeat(strata + len(atoms))
    for passes in range(1, _PASSES + 1):
        if not len(gaps):
            return
        points = edges[..., :-1] + np.diff(edges) * rng.random(edges[..., 1:].shape)
        points = np.rint(points).clip(-(2**30), 2**30) if is_integer else points
        each_atom = np.broadcast_to(atoms, (len(gaps), combinations, len(atoms)))
        values = gaps.listed(numbers)
        values[number] = np.concatenate([points, each_atom], -1).reshape(len(gaps), -1)
        simulated = gaps.unknown & variables.simulated[:, None]
        gaps.draw(values, simulated, rng)
        log_density, possible = gaps.likelihood(values, (gaps.unknown & ~simulated) | gaps.observed, rng)

        # An atom has a mass and not a density, so its width is one and its weight is exact.
        log_widths = np.concatenate([grids.log_widths(edges), np.zeros(each_atom.shape)], -1)
        possible &= numbers < gaps.combinations[:, None]
        log_weights = np.where(possible, log_density + log_widths.reshape(len(gaps), -1), -np.inf)
        weights, log_total = normalized(log_weights)
        squares = np.square(weights.reshape(log_widths.shape)[..., :strata]).sum((1, 2))
        size = np.where(log_total > -np.inf, 1 / np.maximum(squares, 1e-30), 0)

        on_grid = log_density.reshape(log_widths.shape)[..., :strata]
        is_coarse = grids.steep_peaks(on_grid).any((1, 2)) & (passes < _PEAK_PASSES)
        is_done = (passes == _PASSES) | ((passes > 1) & (size >= enough) & ~is_coarse)
        if is_done.any():
            yield Particles(gaps, values, log_weights, size).select(is_done)
        if is_done.all():
            return
        gaps, edges = gaps[~is_done], grids.refined(edges[~is_done], on_grid[~is_done])


def _require_sound(particles: Particles) -> Particles:
    is_possible = particles.log_weights.max(1) > -np.inf
    if (unsound := is_possible & (particles.effective_size < _FEWEST_EFFECTIVE)).any():
        raise InputError(
            f"No sound answer was reached for {describe(particles.gaps, int(unsound.argmax()))}. "
            "The evidence is too sharp or too unlikely. Check those values, or raise `draws`."
        )
    return particles


def describe(gaps: Gaps, gap: int) -> str:
    """A gap in words, for an error."""
    model = gaps.variables.model
    unknown = [model.names[variable] for variable in np.flatnonzero(gaps.unknown[:, gap])]
    known = []
    for variable in np.flatnonzero(gaps.observed[:, gap]):
        column, value = model.columns[variable], gaps.cells[variable, gaps.rows[gap]]
        shown = repr(column.levels[int(value)]) if column.is_categorical else f"{column.in_units(value):.6g}"
        known.append(f"{column.name!r} = {shown}")
    return f"the unknown {listing(unknown)} given {', '.join(known) or 'the evidence'}"
