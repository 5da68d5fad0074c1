"""The likelihood of partly known rows as a JAX program, for `jit`, `vmap` and `grad`.

Variables that may be unknown are split into groups that mechanisms link. Within a group, variables with few
values are summed over, numbers are integrated on grids that adapt to each row, and any others are drawn from
their mechanisms. The points are held fixed under differentiation, so the gradient is the posterior mean of
the complete row's gradient (Fisher's identity).
"""

from collections.abc import Callable, Collection
from functools import partial
from math import prod
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
from jax import Array
from jax.lax import stop_gradient
from numpyro.distributions import constraints

from tscm.data.columns import Name
from tscm.data.encoding import dtype_of
from tscm.model.mechanisms.protocol import Values, exact_values, finite_support, is_deterministic, ruler_of
from tscm.model.network import Network
from tscm.model.parts.nodes import traced
from tscm.model.queries.conditioning import grids
from tscm.model.queries.conditioning.gaps import NEAREST_MISS, PENALTY, UNGUIDED_MISS
from tscm.model.runtime import programs
from tscm.model.runtime.keys import key_for, typed_key
from tscm.model.twins import is_simulated

_MOST_SUMMED, _MOST_BESIDE = 4096, 64  # combinations in an exact sum, and beside grids or draws
_PILOT = 16  # draws that place the first grid
_PASSES = 4  # each narrows the strata around a peak about twentyfold
_FEWEST_EFFECTIVE = 4  # points; with fewer, the grid has not found the shape of the integrand
_POINTS_AT_ONCE = 2**18
_HOPELESS = 50  # nats below the best point


class _Group(NamedTuple):
    """Linked variables that may be unknown, by how they are integrated out."""

    summed: tuple[Name, ...]
    gridded: tuple[Name, ...]
    drawn: tuple[Name, ...]
    scored: tuple[Name, ...]  # all of these and their children, causes first
    read: tuple[Name, ...]  # those and their parents
    draws: int

    @property
    def unknown(self) -> tuple[Name, ...]:
        return *self.summed, *self.gridded, *self.drawn


def marginal(
    model: Network,
    arrays: Values,
    incomplete: Collection[Name],
    scored: Collection[Name],
    draws: int,
    key: Any,
) -> tuple[Array, dict[Name, Array]]:
    """Each row's sum of the terms of `scored`, with the unknown cells integrated out, and one draw of those.

    A cell is unknown if it is NaN in an `incomplete` array, or if its variable has no array. A row for which
    no sound answer is reached gets NaN.
    """
    shape = jnp.broadcast_shapes(*map(jnp.shape, arrays.values()))
    absent = [name for name in scored if name not in arrays]
    values = {name: _flat(x, shape) for name, x in arrays.items()}
    values |= {name: np.full(prod(shape), np.nan) for name in absent}
    unknown = {*incomplete, *absent}
    bearing = model.with_ancestors(name for name in scored if name not in absent)
    scored = [name for name in model.order if name in scored]
    counted = [name for name in scored if name in bearing]  # the others integrate to one
    inner = unknown & {parent for name in counted for parent in model[name].parents}

    total, filled = jnp.zeros(prod(shape)), dict(values)
    groups = _groups(model, inner, counted, draws)
    for group in groups:
        terms, cells = _by_pattern(model, group, values, unknown, key_for(key, group.unknown))
        total, filled = total + terms, {**filled, **cells}
    for name in scored:
        if name in bearing and not any(name in group.scored for group in groups):
            total += _term(model, name, values, name in unknown)
        if name in unknown - inner:
            draw = programs.law(model, name, filled, total.shape).sample(key_for(key, name))
            filled[name] = jnp.where(jnp.isnan(values[name]), draw, values[name])
    typed = {name: filled[name].astype(dtype_of(model.column(name))).reshape(shape) for name in unknown}
    return total.reshape(shape), typed


def _flat(array: Any, shape: tuple[int, ...]) -> Any:
    """Rows along one axis. Known arrays stay in NumPy, so that their pattern of holes can be read."""
    return (jnp if traced(array) else np).broadcast_to(array, shape).ravel()


def _term(model: Network, name: Name, values: Values, may_be_missing: bool) -> Array:
    """A variable's log-probability given known parents. A missing cell integrates to one."""
    value, law = values[name], programs.law(model, name, values, jnp.shape(values[name]))
    if not may_be_missing:
        return law.log_prob(value)
    is_missing = jnp.isnan(value)
    harmless = stop_gradient(law.sample(jax.random.key(0)))  # a masked NaN would still reach the gradient
    return jnp.where(is_missing, 0, law.log_prob(jnp.where(is_missing, harmless, value)))


def _groups(model: Network, inner: set[Name], scored: list[Name], draws: int) -> list[_Group]:
    links = nx.Graph()
    links.add_nodes_from(name for name in scored if name in inner)
    for name in scored:
        nx.add_path(links, [member for member in (name, *model[name].parents) if member in inner])
    groups = []
    for members in nx.connected_components(links):
        names = [name for name in scored if name in members]
        summed = _summed(model, names)
        gridded = [name for name in names if name not in summed and _has_density(model, name)]
        drawn = [name for name in names if name not in (*summed, *gridded)]
        touched = [name for name in scored if members & {name, *model[name].parents}]
        read = dict.fromkeys(member for name in touched for member in (name, *model[name].parents))
        groups.append(_Group(tuple(summed), tuple(gridded), tuple(drawn), tuple(touched), tuple(read), draws))
    return groups


def _summed(model: Network, names: list[Name]) -> list[Name]:
    """All the variables if they have few combinations, and else those with the fewest values."""
    supports = {name: finite_support(model[name]) for name in names if not is_simulated(model[name])}
    sizes = {name: np.inf if support is None else float(len(support)) for name, support in supports.items()}
    ascending = sorted(sizes, key=sizes.__getitem__)
    combinations = np.cumprod([sizes[name] for name in ascending])
    most = _MOST_SUMMED if (combinations <= _MOST_SUMMED).all() else _MOST_BESIDE
    return ascending[: (combinations <= most).sum()]


def _has_density(model: Network, name: Name) -> bool:
    """An integer counts, as a density that is level within a half of each whole number."""
    column = model.column(name)
    has_every_integer = column.is_integer and ruler_of(model[name]) is None
    is_smooth = has_every_integer or (column.is_numeric and not len(exact_values(model[name])))
    return is_smooth and not is_simulated(model[name])


def _by_pattern(
    model: Network, group: _Group, values: Values, unknown: set[Name], key: Array
) -> tuple[Array, Values]:
    """A group's terms and draws. Where the holes can be seen, only the rows that have one are integrated."""
    holes = [values[name] for name in group.unknown]
    is_partial = None if traced(holes) else np.isnan(holes).any(0)
    if is_partial is None or is_partial.all():
        terms, cells = _integrate(model, group, [values[name] for name in group.read], key)
        return terms, dict(zip(group.unknown, cells, strict=True))
    partial_rows, whole_rows = np.flatnonzero(is_partial), np.flatnonzero(~is_partial)
    whole = {name: values[name][whole_rows] for name in group.read}
    known = sum(_term(model, name, whole, name in unknown) for name in group.scored)
    terms, cells = _integrate(model, group, [values[name][partial_rows] for name in group.read], key)
    order = np.argsort(np.concatenate([whole_rows, partial_rows]))
    filled = {
        name: jnp.concatenate([whole[name], x])[order] for name, x in zip(group.unknown, cells, strict=True)
    }
    return jnp.concatenate([known, terms])[order], filled


@partial(jax.jit, static_argnums=1)
def _integrate(model: Network, group: _Group, arrays: list[Array], key: Array) -> tuple[Array, list[Array]]:
    combinations, points, _ = _layout(model, group)
    rows, at_once = len(arrays[0]), max(1, _POINTS_AT_ONCE // (combinations * points))

    def each(method: Callable[[_Row], Any], batch: Array) -> tuple[Array, list[Array]]:
        def one(row: Array) -> tuple[Array, list[Array]]:
            cells = {name: array[row] for name, array in zip(group.read, arrays, strict=True)}
            return method(_Row(model, group, cells, jax.random.fold_in(typed_key(key), row)))

        return jax.vmap(one)(batch)

    if rows <= at_once:
        return each(_Row.integral, jnp.arange(rows))

    # Rows with holes come first, so that the later batches need no integral.
    has_hole = jnp.stack([jnp.isnan(arrays[group.read.index(name)]) for name in group.unknown]).any(0)
    order = jnp.argsort(~has_hole)

    @jax.checkpoint  # a gradient then holds the points of one batch at a time
    def integrate(batch: Array) -> tuple[Array, list[Array]]:
        branches = partial(each, _Row.integral), partial(each, _Row.known)
        return jax.lax.cond(has_hole[batch].any(), *branches, batch)

    results = jax.lax.map(integrate, jnp.resize(order, (-(-rows // at_once), at_once)))
    return jax.tree.map(lambda x: x.ravel()[jnp.argsort(order)], results)


def _layout(model: Network, group: _Group) -> tuple[int, int, int]:
    """The number of combinations of the summed variables, of points for each, and of strata in a grid."""
    supports: list[Any] = [finite_support(model[name]) for name in group.summed]
    combinations = prod(map(len, supports))
    points = 2 ** max(group.draws.bit_length() - 1, 8)
    is_random = any(not is_deterministic(model[name]) for name in group.drawn)
    if is_random or len(group.gridded) > 1:
        return combinations, max(points // 4, 256) if combinations > 4 else points, 32
    return (combinations, points // 8, points // 8) if group.gridded else (combinations, 1, 1)


class _Row(NamedTuple):
    """One row's integral. Values of points have the shape `[combinations, points]`."""

    model: Network
    group: _Group
    cells: dict[Name, Array]
    key: Array

    def known(self) -> tuple[Array, list[Array]]:
        """`integral`, for a row with no hole."""
        values, log_density, is_possible = self._evaluate([], 1)
        total = jnp.where(is_possible[0, 0], log_density[0, 0], -jnp.inf)
        return total, [values[name][0, 0] for name in self.group.unknown]

    def integral(self) -> tuple[Array, list[Array]]:
        combinations, points, _ = _layout(self.model, self.group)
        if self.group.gridded:
            cells = {name: stop_gradient(cell) for name, cell in self.cells.items()}
            numbers, log_volumes = _Row(stop_gradient(self.model), self.group, cells, self.key)._adapted()
        else:
            numbers, log_volumes = [], jnp.zeros((combinations, points))
        values, log_density, is_possible = self._evaluate(numbers, points)
        log_weights = jnp.where(is_possible, log_density + log_volumes, -jnp.inf) - np.log(points)
        total = jax.nn.logsumexp(log_weights)
        if points > 1:
            effective = 1 / jnp.square(jnp.exp(log_weights - total)).sum()
            total = jnp.where(effective < _FEWEST_EFFECTIVE, jnp.nan, total)
        chosen = jax.random.categorical(self.key, stop_gradient(log_weights).ravel())
        return total, [values[name].ravel()[chosen] for name in self.group.unknown]

    def _adapted(self) -> tuple[list[Array], Array]:
        """Points for the gridded variables, and the log volume that each stands for."""
        combinations, points, strata = _layout(self.model, self.group)
        names = self.group.gridded
        all_places = strata * np.stack([_unit_points(points, len(names), seed) for seed in range(_PASSES)])
        pilot = self._evaluate(None, _PILOT)[0]
        first = grids.around(jnp.stack([self._hidden(name, pilot[name].astype(float)) for name in names]))
        first = grids.divided(first, (jnp.diff(first) > 0) * 1.0, strata)
        is_missing = jnp.isnan(jnp.stack([self.cells[name] for name in names]))[:, None, None]

        def refine(state: Any, turn: tuple[Array, Array]) -> tuple[Any, None]:
            places, ascending = turn
            edges, stratum = state[0], places.astype(int)[:, None, :]
            starts, widths = (jnp.take_along_axis(x, stratum, -1) for x in (edges, jnp.diff(edges)))
            numbers = starts + widths * (places % 1)[:, None, :]
            log_widths = jnp.where(is_missing, jnp.log(jnp.maximum(widths * strata, 1e-30)), 0)
            _, log_density, is_possible = self._evaluate(list(numbers), points, guided=True)

            # Each variable's marginal density in its strata, which hold equally many points.
            others = log_density + (log_widths.sum(0) - log_widths)
            in_order = jnp.take_along_axis(others, ascending[:, None, :], -1)
            marginals = jax.nn.logsumexp(in_order.reshape(len(names), combinations, strata, -1), -1)

            # A hopeless point gives way to the best one, or an overflow there would reach the gradient.
            log_weights = log_density + log_widths.sum(0)
            matters = is_possible & (log_weights > log_weights.max() - _HOPELESS)
            best = numbers.reshape(len(names), -1)[:, log_weights.argmax(), None, None]
            result = jnp.where(matters, numbers, best), jnp.where(matters, log_widths.sum(0), -jnp.inf)

            # With several numbers or with draws, a marginal's peak is noise unless it has all the weight.
            follows_peaks = points == strata or jax.nn.softmax(log_weights.ravel()).max() > 0.5
            return (grids.refined(edges, marginals, follows_peaks), *result), None

        blank = jnp.zeros((len(names), combinations, points))
        (_, numbers, log_volumes), _ = jax.lax.scan(
            refine, (first, blank, blank[0]), (all_places, all_places.argsort(-1))
        )
        return list(numbers), log_volumes

    def _hidden(self, name: Name, values: Array) -> Array:
        """What a variable's grids measure: its values, or the hidden numbers behind recorded ones."""
        if (ruler := ruler_of(self.model[name])) is None:
            return values
        middle, width = ruler.cell(ruler.position(values))
        return middle + width * np.linspace(-0.5, 0.5, values.shape[-1])

    def _evaluate(
        self, numbers: list[Array] | None, points: int, guided: bool = False
    ) -> tuple[Values, Array, Array]:
        """The values at each point, their log density, and whether they are possible.

        Without `numbers`, the gridded variables are drawn. An impossible point scores a penalty, which under
        `guided` falls as a simulated cell nears the known one.
        """
        model, group = self.model, self.group
        supports = [jnp.asarray(finite_support(model[name])) for name in group.summed]
        combinations = np.array(list(np.ndindex(*map(len, supports))), int)
        shape = len(combinations), points
        proposed = dict(zip(group.gridded, numbers or [], strict=False))
        is_possible = jnp.ones(shape, bool)
        for name, support, index in zip(group.summed, supports, combinations.T[..., None], strict=True):
            proposed[name] = support[index]
            is_possible &= jnp.isnan(self.cells[name]) | (index == 0)  # a known cell is counted once

        values, log_density = dict(self.cells), jnp.where(is_possible, 0, -UNGUIDED_MISS * PENALTY)
        for name in group.scored:
            column, law, cell = model.column(name), programs.law(model, name, values, shape), self.cells[name]
            is_missing, draw = jnp.isnan(cell), law.sample(key_for(self.key, name))
            simulated = is_simulated(model[name])
            guess = proposed.get(name, draw if simulated else stop_gradient(draw))
            if name in group.gridded and name in proposed and (ruler := ruler_of(model[name])) is not None:
                guess = stop_gradient(ruler.recorded(guess))
                log_density -= jnp.where(is_missing, jnp.log(ruler.cell(ruler.position(guess))[1]), 0)
            guess = jnp.round(guess) if column.is_integer else guess
            values[name] = jnp.broadcast_to(jnp.where(is_missing, guess, cell), shape)
            if simulated and not is_deterministic(model[name]):
                continue
            term = law.log_prob(values[name].astype(dtype_of(column)))
            fits = term > -jnp.inf
            if name not in proposed:  # a drawn cell has a weight of one, with the gradient of its probability
                carries_score = name in group.unknown and not simulated
                term = jnp.where(is_missing, term - stop_gradient(term) if carries_score else 0, term)
                fits |= is_missing
            miss: Any = UNGUIDED_MISS
            if guided and column.is_numeric and law.support is not constraints.real:
                distance = jnp.nan_to_num(jnp.log1p(jnp.abs(draw - cell)), nan=miss)
                miss = jnp.where(is_missing, miss, NEAREST_MISS + distance)
            log_density += jnp.where(fits, term, -PENALTY * jnp.minimum(miss, UNGUIDED_MISS))
            is_possible &= fits
        return values, log_density, is_possible


def _unit_points(points: int, dimensions: int, seed: int) -> np.ndarray:
    """`[dimensions, points]` in the unit cube, at the middles of equal steps along each axis."""
    from scipy.stats import qmc  # it is slow to import

    ranks = qmc.Sobol(dimensions, seed=seed).random(points).argsort(0).argsort(0)
    return ((ranks.T + 0.5) / points).astype(np.float32)
