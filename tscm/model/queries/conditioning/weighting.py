"""Weighted particles for every gap, by the cheapest method that is sound for it.

| The gap's unknown cells | Method |
| --- | --- |
| Few combinations of values | The exact sum |
| One number, and perhaps a few levels | Adaptive quadrature, for each combination of the levels |
| Any other | Likelihood weighting, still summing over a few levels |
| Any for which these leave few effective draws | More draws, or sequential Monte Carlo |
"""

from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace

import numpy as np

from tscm._util.errors import InputError, listing
from tscm.model.queries.conditioning.gaps import (
    Gaps,
    Marks,
    Particles,
    effective_size,
    marked,
    normalized,
)
from tscm.model.queries.conditioning.quadrature import first_grids, free_cells, integrated
from tscm.model.queries.conditioning.tempering import tempered

_MOST_SUMMED = 1024  # combinations in an exact sum; one category is summed whatever its levels
_MOST_BESIDE = 16  # combinations beside cells that are not summed
_FEWEST_EFFECTIVE = 16  # a likelihood from this many draws has a standard error of about a quarter
_FEWEST_PARTICLES = 2 * _MOST_BESIDE * _FEWEST_EFFECTIVE  # enough, even if one combination has all the weight
_EFFECTIVE_SHARE = 1 / 64  # of `draws`; with fewer effective draws, the next method is tried
_RETRY = 8  # times the draws, for a gap that has an eighth of what it needs; tempering costs about 30
_TEMPERED_PARTICLES = 2**16  # divided by the gaps of the query, so that a small one is answered more closely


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

    # Many draws from one gap are averaged, which calls for more effective ones than a single draw does.
    enough = max(_FEWEST_EFFECTIVE, _EFFECTIVE_SHARE * draws, 4 * _EFFECTIVE_SHARE * least)
    first = _first_tries(gaps[~is_exact], draws, rng, least, enough)
    left, sizes = yield from _sound(first, gaps, enough)
    is_close = sizes >= enough / _RETRY
    more = _RETRY * max(draws, least, _FEWEST_PARTICLES)
    second = (_likelihood_weighted(batch, more, rng) for batch in left[is_close].batches(more))
    still_left, _ = yield from _sound(second, gaps, enough)

    count = int(np.clip(_TEMPERED_PARTICLES // max(len(gaps), 1), draws // 4, 8 * draws))
    count = max(count, least, _FEWEST_PARTICLES // 2)
    for batch in Gaps.joined([left[~is_close], still_left]).batches(count):
        yield _require_sound(tempered(batch, count, rng))


def _sound(
    tries: Iterable[Particles], gaps: Gaps, enough: float
) -> Generator[Particles, None, tuple[Gaps, np.ndarray]]:
    """Yield the particles that have enough effective draws. Return the other gaps, and what they have."""
    left, sizes = [gaps[:0]], [np.zeros(0)]
    for particles in tries:
        is_sound = particles.effective_size >= enough
        left.append(particles.gaps[~is_sound])
        sizes.append(particles.effective_size[~is_sound])
        if is_sound.any():
            yield particles.select(is_sound)
    return Gaps.joined(left), np.concatenate(sizes)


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
    """Groups whose numbers of combinations are within a factor of four, and the largest in each."""
    combinations = gaps.combinations
    classes = np.ceil(np.log2(combinations) / 2)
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
    free = free_cells(gaps)
    is_number = np.array([column.is_numeric for column in gaps.variables.model.columns])
    has_one_number = (free.sum(0) == 1) & free[is_number].any(0)
    drawn, strata = [gaps[~has_one_number]], max(draws // 8, least, 64)
    for group, combinations in _by_size(gaps[has_one_number]):
        for batch in group.batches(combinations * strata):
            edges, is_smooth = first_grids(batch, combinations, strata, rng)
            drawn.append(batch[~is_smooth])
            yield from integrated(batch[is_smooth], edges[is_smooth], enough, rng)
    count = max(draws, least, _FEWEST_PARTICLES)
    yield from (_likelihood_weighted(batch, count, rng) for batch in Gaps.joined(drawn).batches(count))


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
