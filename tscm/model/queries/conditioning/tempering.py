"""Sequential Monte Carlo for gaps whose evidence is sharp or far out (Del Moral, Doucet and Jasra, 2006).

Particles start from the mechanisms, with the summed cells uniform. The likelihood is then raised to a power
that grows from 0 to 1. Each stage reweights and resamples the particles, and moves them by Metropolis steps.
"""

from typing import Annotated

import numpy as np

from tscm._util.parallel import side_by_side
from tscm.model.queries.conditioning.gaps import (
    Gaps,
    Particles,
    PerParticle,
    Values,
    effective_size,
    marked,
    normalized,
    resampled,
)

_STAGES = 200  # each keeps about half the mass, so these reach evidence some 16 standard deviations out
_KEPT_SHARE = 0.5  # of the particles, as the effective size after a stage's reweighting
_SHIFT_SHARE = 0.75  # of the moves; the others draw one cell again
_FEWEST_MOVES, _MOST_MOVES = 3, 12  # in a stage; one more for each number in the gap


def tempered(gaps: Gaps, count: int, rng: np.random.Generator) -> Particles:
    """`count` particles for each gap. One that does not reach the full likelihood has effective size 0."""
    combinations = gaps.combinations
    values = gaps.listed(rng.integers(combinations.astype(int)[:, None], size=(len(gaps), count)))
    gaps.draw(values, gaps.unknown & ~gaps.summed, rng)
    cloud = _Cloud(gaps, values, rng)
    power, log_evidence = np.zeros(len(gaps)), np.log(combinations)
    for _ in range(_STAGES):
        if not len(active := np.flatnonzero(power < 1)):
            break
        log_likelihood = cloud.log_likelihood[active]
        rise = _rise(log_likelihood, 1 - power[active])
        weights, log_total = normalized(rise[:, None] * log_likelihood)
        log_evidence[active] += log_total - np.log(count)
        power[active] = np.where(rise == 1 - power[active], 1, power[active] + rise)
        cloud.resample(active, resampled(weights, count, rng))
        for _ in range(min(_FEWEST_MOVES + cloud.shiftable[:, active].sum(0).max() - 1, _MOST_MOVES)):
            cloud.move(active, power[active])
    is_finished = power == 1
    log_weights = np.where(
        cloud.possible | ~is_finished[:, None], log_evidence[:, None] - np.log(count), -np.inf
    )
    return Particles(gaps, cloud.values, log_weights, cloud.distinct() * is_finished)


def _rise(log_likelihood: PerParticle, most: np.ndarray) -> Annotated[np.ndarray, "gaps"]:
    """The largest rise in the power that keeps `_KEPT_SHARE` of the particles, by bisection on its log."""

    def is_gentle(halvings: np.ndarray) -> np.ndarray:
        weights, _ = normalized((most * 0.5**halvings)[:, None] * log_likelihood)
        return effective_size(weights) >= _KEPT_SHARE * weights.shape[1]

    steep = np.zeros(len(most))
    gentle = np.where(is_gentle(steep), 0, np.log2(1 + np.ptp(log_likelihood, axis=1)))
    for _ in range(8):
        middle = (steep + gentle) / 2
        works = is_gentle(middle)
        steep, gentle = np.where(works, steep, middle), np.where(works, middle, gentle)
    return most * 0.5**gentle


class _Cloud:
    """Equally weighted particles of some gaps, with their scores."""

    def __init__(self, gaps: Gaps, values: Values, rng: np.random.Generator) -> None:
        self.gaps, self.values, self.rng = gaps, values, rng
        self.log_likelihood, self.possible = gaps.likelihood(values, gaps.summed | gaps.observed, rng)
        self.log_priors = _log_priors(gaps, values)
        self.labels = rng.random(self.possible.shape)  # copies of a particle share one
        self.shiftable = np.zeros_like(gaps.unknown)
        for variable in self.log_priors:
            is_drawn = gaps.unknown[variable] & ~gaps.summed[variable]
            self.shiftable[variable] = is_drawn & gaps.variables.has_density(variable, values[variable])

    def _state(self) -> list[np.ndarray]:
        unknown = [self.values[variable] for variable in marked(self.gaps.unknown)]
        return [*unknown, *self.log_priors.values(), self.log_likelihood, self.possible, self.labels]

    def resample(self, active: np.ndarray, chosen: np.ndarray) -> None:
        for array in self._state():
            array[active] = array[active[:, None], chosen]

    def distinct(self) -> Annotated[np.ndarray, "gaps"]:
        """The number of possible particles that are not copies of each other."""
        labels = np.sort(np.where(self.possible, self.labels, 0))
        return (np.diff(labels, prepend=0) > 0).sum(1)

    def move(self, active: np.ndarray, power: np.ndarray) -> None:
        """One Metropolis-Hastings step for each particle of the active gaps."""
        gaps, rng = self.gaps[active], self.rng
        old = {variable: values[active] for variable, values in self.values.items()}
        new, redrawn = _proposal(gaps, old, self.shiftable[:, active], rng)
        log_likelihood, possible = gaps.likelihood(new, gaps.summed | gaps.observed, rng)
        log_priors = _log_priors(gaps, new)

        # A cell that is drawn from its mechanism has the same term in the target and in the proposal.
        log_ratio = power[:, None] * (log_likelihood - self.log_likelihood[active])
        for variable, log_prior in log_priors.items():
            log_ratio += np.where(redrawn[variable], 0, log_prior - self.log_priors[variable][active])
        accepted = -rng.exponential(size=log_ratio.shape) < log_ratio

        changes = [(self.values[variable], new[variable]) for variable in marked(gaps.unknown)]
        changes += [(self.log_priors[variable], log_prior) for variable, log_prior in log_priors.items()]
        changes += [(self.log_likelihood, log_likelihood), (self.possible, possible)]
        for array, proposed in changes:
            array[active] = np.where(accepted, proposed, array[active])

        # A shift by nothing is what is left when all particles are copies, so it makes no new one.
        is_new = np.any([redrawn[v] | (new[v] != old[v]) for v in marked(gaps.unknown)], axis=0)
        is_new |= ~np.any(self.shiftable[:, active, None], axis=0)
        self.labels[active] = np.where(accepted & is_new, rng.random(accepted.shape), self.labels[active])


def _log_priors(gaps: Gaps, values: Values) -> Values:
    """The log-probability of each cell that is drawn from its mechanism, and 0 where it is not."""
    drawn = gaps.unknown & ~gaps.summed & ~gaps.variables.simulated[:, None]

    def score(variable: int) -> np.ndarray:
        scores = np.zeros(values[variable].shape)
        scores[drawn[variable]] = gaps.variables.score(variable, values, drawn[variable])
        return scores.clip(-1e100, 1e100)  # so that differences are never NaN

    return dict(zip(marked(drawn), side_by_side(score, marked(drawn)), strict=True))


def _proposal(
    gaps: Gaps, old: Values, shiftable: np.ndarray, rng: np.random.Generator
) -> tuple[Values, Values]:
    """Proposed particles, and which of their cells were drawn from their mechanisms.

    A particle either has one cell drawn again, or has its numbers shifted along the difference between two
    other particles, which follows the shape of the posterior (differential evolution; ter Braak, 2006).
    """
    variables, shape = gaps.variables, next(iter(old.values())).shape
    numbers = shiftable.sum(0)[:, None]
    shifts = (rng.random(shape) < _SHIFT_SHARE) & (numbers > 0)
    # Ter Braak's step suits a normal posterior. Shorter ones suit a curved one, and 1 jumps between modes.
    lengths = rng.choice([1, 1, 0.5, 0.2, 0.03], shape) * 2.38 / np.sqrt(2 * np.maximum(numbers, 1))
    lengths = np.where(rng.random(shape) < 0.1, 1, lengths)
    first, second = rng.permutation(shape[1]), rng.permutation(shape[1])
    picked = rng.integers(gaps.unknown.sum(0)[:, None], size=shape)
    ranks = gaps.unknown.cumsum(0) - 1

    new, redrawn = dict(old), {}
    for variable in marked(gaps.unknown):
        values, is_unknown = old[variable].copy(), gaps.unknown[variable, :, None]
        is_picked = is_unknown & ~shifts & (picked == ranks[variable, :, None])
        if shiftable[variable].any():
            step = lengths * (values[:, first] - values[:, second])
            step = np.rint(step) if variables.model.columns[variable].is_integer else step
            if (ruler := variables.rulers[variable]) is not None:
                step = np.rint(step / ruler.step) * ruler.step
                step = ruler.value(ruler.position(values + step)).astype(np.float32) - values
            atoms = variables.atoms(variable)
            avoids_atoms = ~np.isin(values, atoms) & ~np.isin((values + step).astype(np.float32), atoms)
            values += np.where(shifts & shiftable[variable, :, None] & avoids_atoms, step, 0)
        is_summed = gaps.summed[variable, :, None]
        if is_summed.any():
            values = np.where(is_picked & is_summed, rng.choice(gaps.support(variable), shape), values)
        new[variable] = values
        redrawn[variable] = (is_picked & ~is_summed) | (is_unknown & variables.simulated[variable])
    variables.redraw(new, redrawn, rng)
    return new, redrawn
