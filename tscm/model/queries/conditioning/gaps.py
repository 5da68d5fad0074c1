"""The unknown cells of a table, in groups that can be worked out one by one.

A gap is a group of unknown cells in one row that mechanisms link. Given the row's known cells, its gaps are
independent. An unknown cell with no known descendant is in no gap, since its mechanism integrates to one.
A particle is one way to fill a gap.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Annotated, NamedTuple

import jax
import numpy as np
import scipy  # which imports its sparse graphs, slowly, when they are first used

from tscm._util.parallel import side_by_side
from tscm.data.columns import Name
from tscm.data.encoding import dtype_of
from tscm.model.distributions.recorded import Ruler
from tscm.model.mechanisms.protocol import exact_values, finite_support, ruler_of
from tscm.model.network import Network
from tscm.model.queries.conditioning.evidence import Within
from tscm.model.runtime.blocks import LocalModel, in_order
from tscm.model.runtime.drawing import draw
from tscm.model.twins import is_simulated

Cells = Annotated[np.ndarray, "variables rows"]
"""Encoded values in the model's order, with NaN where one is not known."""
Marks = Annotated[np.ndarray, "variables gaps"]
Values = dict[int, Annotated[np.ndarray, "gaps particles"]]
"""Particles, by the position of the variable."""
PerParticle = Annotated[np.ndarray, "gaps particles"]

_BATCH = 2**19  # particles that are held at once
PENALTY = 1e12  # nats for each unit by which a particle misses; it outweighs any real log-likelihood
NEAREST_MISS, UNGUIDED_MISS = 1e-6, 1e3  # the least that a miss counts as, and one of unknown size
_TIE_DRAWS = 128  # so few 32-bit draws from a density are almost never equal


class Variables:
    """A model's variables by position, with what the samplers ask of each."""

    def __init__(self, model: Network, sets: Mapping[Name, Within] | None = None) -> None:
        self.model = model
        self.position = {name: index for index, name in enumerate(model.names)}
        self.parents = [[self.position[parent] for parent in model[name].parents] for name in model.names]
        self.sets = {self.position[name]: within for name, within in (sets or {}).items()}
        self.simulated = np.array([is_simulated(model[name]) for name in model.names])
        self.local = cache(lambda variable: LocalModel(model, model.names[variable]))

    @cached_property
    def supports(self) -> list[np.ndarray | None]:
        """Each variable's values, where they can be listed and scored."""
        pairs = zip(self.model.mechanisms.values(), self.simulated, strict=True)
        return [None if simulated else finite_support(mechanism) for mechanism, simulated in pairs]

    @cached_property
    def rulers(self) -> list[Ruler | None]:
        """Each variable's grid, in NumPy. Its hidden number has a density, however uneven the masses are."""
        return jax.tree.map(
            partial(np.asarray, dtype=float), [*map(ruler_of, self.model.mechanisms.values())]
        )

    def atoms(self, variable: int) -> np.ndarray:
        """The values at which a variable has a mass that its density does not show."""
        column = self.model.columns[variable]
        is_smooth = column.is_continuous or self.rulers[variable] is not None
        atoms = exact_values(self.model[column.name]) if is_smooth else ()
        return np.unique(np.asarray(atoms, dtype_of(column))).astype(float)

    def has_density(self, variable: int, draws: np.ndarray) -> np.ndarray:
        """Whether draws, along the last axis, show no mass at a point that the mechanism did not declare.

        An integer counts, as a density that is level within a half of each whole number.
        """
        column = self.model.columns[variable]
        if not column.is_continuous or self.rulers[variable] is not None:
            return np.full(draws.shape[:-1], column.is_numeric)
        ordered = np.sort(draws[..., :_TIE_DRAWS])
        ties = (np.diff(ordered) == 0) & ~np.isin(ordered[..., 1:], self.atoms(variable))
        return ties.sum(-1) < 2

    def score(self, variable: int, values: Values, chosen: np.ndarray) -> np.ndarray:
        """A variable's log-probability in the chosen gaps or particles."""
        family = {self.model.names[v]: values[v][chosen].ravel() for v in [variable, *self.parents[variable]]}
        scores = self.local(variable).score_runs(family)
        scores[np.isnan(scores)] = -np.inf
        return scores.reshape(_shape(values[variable], chosen))

    def draw(self, variable: int, values: Values, chosen: np.ndarray, seed: int) -> np.ndarray:
        """Draws from a variable's mechanism for the chosen gaps or particles."""
        parents = {self.model.names[v]: values[v][chosen].ravel() for v in self.parents[variable]}
        shape = _shape(values[variable], chosen)
        return draw(self.local(variable), parents, int(np.prod(shape)), (seed,)).reshape(shape)

    def redraw(self, values: Values, chosen: Mapping[int, np.ndarray], rng: np.random.Generator) -> None:
        """Draw each variable where `chosen` marks it, causes first and in place."""
        seed = int(rng.integers(2**32))

        def visit(name: Name) -> None:
            variable = self.position[name]
            values[variable][chosen[variable]] = self.draw(variable, values, chosen[variable], seed)

        in_order(self.model, visit, [self.model.names[v] for v, marks in chosen.items() if marks.any()])


def _shape(particles: np.ndarray, chosen: np.ndarray) -> tuple[int, ...]:
    return int(chosen.sum()), *particles.shape[chosen.ndim :]


@dataclass(frozen=True)
class Gaps:
    """Some gaps of a table."""

    variables: Variables
    cells: Cells  # of the whole table
    rows: Annotated[np.ndarray, "gaps"]
    unknown: Marks
    observed: Marks  # the known cells that have a parent in the gap
    summed: Marks  # the unknown cells whose values are listed, and not drawn

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Gaps":
        marks = {name: getattr(self, name)[:, chosen] for name in ("unknown", "observed", "summed")}
        return replace(self, rows=self.rows[chosen], **marks)

    @staticmethod
    def joined(parts: Sequence["Gaps"]) -> "Gaps":
        fields = "rows", "unknown", "observed", "summed"
        joined = [np.hstack([getattr(part, name) for part in parts]) for name in fields]
        return Gaps(parts[0].variables, parts[0].cells, *joined)

    def batches(self, particles: int) -> Iterator["Gaps"]:
        step = max(1, _BATCH // particles)
        return (self[start : start + step] for start in range(0, len(self), step))

    @property
    def combinations(self) -> Annotated[np.ndarray, "gaps"]:
        """The number of ways to fill the summed cells."""
        total = np.ones(len(self))
        for variable in marked(self.summed):
            total[self.summed[variable]] *= len(self.support(variable))
        return total

    def support(self, variable: int) -> np.ndarray:
        return np.asarray(self.variables.supports[variable])

    def blank(self, particles: int) -> Values:
        """The known cells that the gaps read, repeated for each particle, with room for the unknown ones."""
        scored = marked(self.unknown | self.observed)
        read = {*scored}.union(*(self.variables.parents[variable] for variable in scored))
        values = {v: np.broadcast_to(self.cells[v, self.rows, None], (len(self), particles)) for v in read}
        return values | {variable: values[variable].copy() for variable in marked(self.unknown)}

    def listed(self, combination: PerParticle) -> Values:
        """Particles whose summed cells hold the combination with that number."""
        rest = np.broadcast_to(combination, (len(self), combination.shape[-1])).astype(int)
        values = self.blank(rest.shape[1])
        for variable in marked(self.summed):
            chosen, support = self.summed[variable], self.support(variable)
            rest[chosen], index = np.divmod(rest[chosen], len(support))
            values[variable][chosen] = support[index]
        return values

    def draw(self, values: Values, drawn: Marks, rng: np.random.Generator) -> None:
        self.variables.redraw(values, {variable: drawn[variable] for variable in marked(drawn)}, rng)

    def likelihood(
        self, values: Values, scored: Marks, guide: np.random.Generator | None = None
    ) -> tuple[PerParticle, PerParticle]:
        """The log-probability of the scored cells and of the evidence on sets, and whether it is possible.

        An impossible particle scores a penalty. With `guide`, that falls as a simulated cell nears the known
        one, as in approximate Bayesian computation, so that a search can find the possible particles.
        """
        seed = None if guide is None else int(guide.integers(2**32))
        total = np.zeros(next(iter(values.values())).shape)
        possible = np.ones(total.shape, bool)

        def term(variable: int) -> tuple[np.ndarray, np.ndarray]:
            scores = self.variables.score(variable, values, scored[variable])
            fits = scores > -np.inf
            scores[~fits] = -PENALTY * UNGUIDED_MISS
            missed = np.zeros(total.shape, bool)
            missed[scored[variable]] = ~fits & self.observed[variable, scored[variable], None]
            if seed is not None and missed.any() and self.variables.model.columns[variable].is_numeric:
                known = values[variable][missed]
                simulated = self.variables.draw(variable, values, missed, seed)
                scores[missed[scored[variable]]] = _penalty(np.abs(simulated - known), known)
            return scores, fits

        for variable, (scores, fits) in zip(marked(scored), side_by_side(term, marked(scored)), strict=True):
            total[scored[variable]] += scores
            possible[scored[variable]] &= fits
        for variable, within in self.variables.sets.items():
            if (chosen := self.unknown[variable]).any():
                distance = within.distance(values[variable][chosen].astype(np.float32))
                total[chosen] += np.where(distance > 0, _penalty(distance, 1.0), 0)
                possible[chosen] &= distance == 0
        return total, possible


def _penalty(distance: np.ndarray, size: np.ndarray | float) -> np.ndarray:
    relative = np.nan_to_num(distance / np.maximum(np.abs(size), 1), nan=np.inf)
    return -PENALTY * (NEAREST_MISS + np.log1p(relative))


def marked(marks: Marks) -> list[int]:
    """The variables that have a mark in any gap."""
    return np.flatnonzero(marks.any(1)).tolist()


class Particles(NamedTuple):
    """Weighted ways to fill some gaps. A gap's weights add up to the likelihood of its evidence."""

    gaps: Gaps
    values: Values
    log_weights: PerParticle
    effective_size: Annotated[np.ndarray, "gaps"]  # infinite for an exact sum

    def select(self, chosen: np.ndarray) -> "Particles":
        values = {variable: self.values[variable][chosen] for variable in marked(self.gaps.unknown)}
        return Particles(self.gaps[chosen], values, self.log_weights[chosen], self.effective_size[chosen])


def normalized(log_weights: PerParticle) -> tuple[PerParticle, Annotated[np.ndarray, "gaps"]]:
    """Weights that sum to one, or are all zero, and the logarithm of their sum before."""
    top = log_weights.max(-1, keepdims=True)
    weights = np.exp(log_weights - np.where(top > -np.inf, top, 0))
    total = np.maximum(weights.sum(-1, keepdims=True), 1)
    return weights / total, (top + np.log(total))[..., 0]


def effective_size(weights: PerParticle) -> Annotated[np.ndarray, "gaps"]:
    """Kish's effective sample size of normalised weights, or 0 where all are zero."""
    squares = np.square(weights).sum(-1)
    return np.divide(1, squares, out=np.zeros_like(squares), where=squares > 0)


def resampled(weights: PerParticle, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` particles of each gap by systematic resampling, as their positions in a random order."""
    totals = weights.cumsum(1)
    totals = np.divide(totals, totals[:, -1:], out=np.ones_like(totals), where=totals[:, -1:] > 0)
    taken = np.ceil(totals * count - rng.random((len(weights), 1))).astype(int)
    positions = np.tile(np.arange(weights.shape[1]), len(weights))
    chosen = positions.repeat(np.diff(taken, prepend=0).ravel()).reshape(-1, count)
    return rng.permuted(chosen, axis=1)


def needed(
    variables: Variables, cells: Cells, wanted: Collection[Name] = ()
) -> Annotated[np.ndarray, "variables rows"]:
    """The cells whose mechanisms bear on the evidence: the known, the `wanted`, and their ancestors."""
    marks = ~np.isnan(cells)
    marks[[*variables.sets, *(variables.position[name] for name in wanted)]] = True
    for name in reversed(variables.model.order):
        variable = variables.position[name]
        marks[variables.parents[variable]] |= marks[variable]
    return marks


def find_gaps(variables: Variables, cells: Cells, wanted: Collection[Name] = ()) -> Gaps:
    """The gaps of a table. An unknown cell of a `wanted` variable is always in one."""
    bearing = needed(variables, cells, wanted)
    unknown = bearing & np.isnan(cells)
    node = np.arange(cells.size).reshape(cells.shape)
    links = [np.zeros((2, 0), int)]
    scored = unknown.copy()
    for child, parents in enumerate(variables.parents):
        for parent in parents:
            linked = unknown[parent] & bearing[child]
            links.append(node[[parent, child]][:, linked])
            scored[child] |= linked
    starts, ends = np.concatenate(links, axis=1)
    graph = scipy.sparse.coo_array((np.ones(len(starts)), (starts, ends)), shape=(cells.size, cells.size))
    components = scipy.sparse.csgraph.connected_components(graph, directed=False)[1].reshape(cells.shape)

    variable, row = np.nonzero(scored)
    _, first, gap = np.unique(components[scored], return_index=True, return_inverse=True)
    members = np.zeros((len(cells), len(first)), bool)
    members[variable, gap] = True
    is_unknown = unknown[:, row[first]]
    return Gaps(variables, cells, row[first], members & is_unknown, members & ~is_unknown, members & False)
