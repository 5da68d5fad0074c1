"""Exact draws of one variable at a time, on NumPy arrays of any length.

Columns differ in their curves, atoms, limits and levels, so each would need its own program. Their parts are
drawn by shared programs instead, and put together in NumPy.
"""

from collections.abc import Callable, Collection
from functools import cached_property, lru_cache
from typing import Annotated, Any

import jax
import numpy as np
from jax import Array
from numpy.random import default_rng
from scipy.special import logit

from tscm._util.errors import about
from tscm._util.parallel import side_by_side
from tscm.data.columns import Name
from tscm.data.encoding import dtype_of
from tscm.model.distributions.tails import quantile
from tscm.model.mechanisms.atoms import Atoms
from tscm.model.mechanisms.categorical import Categorical
from tscm.model.mechanisms.interventions import Shifted
from tscm.model.mechanisms.limited import Bounded
from tscm.model.mechanisms.protocol import layers
from tscm.model.mechanisms.recorded import Recorded
from tscm.model.mechanisms.reshaped import Reshaped
from tscm.model.network import Network
from tscm.model.parts.forest import Forest
from tscm.model.runtime.blocks import BLOCK, Block, LocalModel, Rows, Seed, in_order, part_of, sample
from tscm.model.runtime.choices import Chooser, by_inversion, chooser
from tscm.model.runtime.compiling import stored_program
from tscm.model.runtime.keys import SAMPLE, name_bits, typed_key
from tscm.model.runtime.outputs import numpy_leaf, numpy_parents, output_of

Keys = list[np.ndarray]  # the data of a random key for each block
_BLOCKS = 6  # that a thread takes at a time. With fewer, threads would mostly wait for Python's lock
_STRETCH = _BLOCKS * BLOCK
_WRAPPED = {Recorded: "inner", Reshaped: "inner", Bounded: "inner", Atoms: "otherwise", Shifted: "base"}
_TRIES = 16  # draws that may be rejected for passing a limit, before a quantile is taken instead


def drawn(model: Network, rows: int, seed: int) -> dict[Name, np.ndarray]:
    """Exact, independent rows."""
    return with_drawn(model, {}, model.names, rows, (seed, SAMPLE))


def with_drawn(
    model: Network, known: Rows, names: Collection[Name], rows: int, seed: Seed, paired: bool = False
) -> dict[Name, np.ndarray]:
    """The `known` variables, and any others among `names` drawn given their parents."""
    values = dict(known)

    def add(name: Name) -> None:
        values[name] = draw(LocalModel(model, name), values, rows, seed, paired)

    unknown = [name for name in names if name not in known]
    in_order(model, add, unknown, one_by_one=rows > _STRETCH)
    return {name: values[name] for name in model.names if name in values}


def draw(
    local: LocalModel, values: Rows, rows: int, seed: Seed, paired: bool = False
) -> Annotated[np.ndarray, "rows"]:
    """A variable's draws. If `paired`, a row has the same noise under any intervention."""
    drawer = _Drawer(local, dtype_of(local.column), paired)
    keys = [local.key(*seed, at) for at in range(-(-rows // BLOCK))]
    if rows <= _STRETCH or local.rows is not None:
        return drawer(values, rows, keys)

    def stretch(start: int) -> np.ndarray:
        parents = drawer.parents(values, slice(start, start + _STRETCH))
        return drawer(parents, min(_STRETCH, rows - start), keys[start // BLOCK :][:_BLOCKS])

    return np.concatenate(side_by_side(stretch, range(0, rows, _STRETCH)))


class _Drawer:
    """Draws from one mechanism. Unless they are `paired`, it may reject some, or pick a part for each row."""

    def __init__(self, local: LocalModel, dtype: Any, paired: bool) -> None:
        self.local, self.mechanism, self.dtype, self.paired = local, local.mechanism, dtype, paired

    def __call__(self, values: Rows, rows: int, keys: Keys) -> np.ndarray:
        mechanism, is_plain = self.mechanism, self.local.rows is None
        if not rows:
            return np.zeros(0, self.dtype)
        if type(mechanism) is Categorical:
            return self._level(values, rows, keys).astype(self.dtype, copy=False)
        if type(mechanism) is Recorded:
            return mechanism.written(self._inner(values, rows, keys)).astype(self.dtype)
        if type(mechanism) is Atoms:
            return self._atom_or_other(values, rows, keys)
        if type(mechanism) is Shifted and is_plain:
            return self._inner(values, rows, keys) + np.asarray(mechanism.amount, self.dtype)
        if type(mechanism) is Reshaped and self._chooser:
            return self._within_a_slice(values, rows, keys)
        if type(mechanism) is Bounded and is_plain and not self.paired and self._limits:
            return self._within_limits(values, rows, keys, _TRIES)
        return self._from_the_law(values, rows, keys)

    def parents(self, values: Rows, rows: slice | np.ndarray) -> Rows:
        return {column.name: values[column.name][rows] for column in self.local.parents}

    def _from_the_law(self, values: Rows, rows: int, keys: Keys) -> np.ndarray:
        return self._compiled(lambda block, at: sample(block, keys[at]), values, rows)

    def _compiled(self, run: Callable[[Block, int], Array], values: Rows, rows: int) -> np.ndarray:
        """Join `run(block, its number)`. The leaves of several blocks are worked out together."""
        count = -(-rows // BLOCK)

        @lru_cache(maxsize=1)
        def blocks(first: int) -> list[Block]:
            return self.local.blocks(values, first, min(_BLOCKS, count - first))

        return self.local.by_blocks(
            lambda at: run(blocks(at - at % _BLOCKS)[at % _BLOCKS], at), rows, self.dtype
        )

    def _level(self, values: Rows, rows: int, keys: Keys) -> np.ndarray:
        local = self.local
        if not self._chooser:
            return local.by_blocks(
                lambda at: by_inversion(local.level_weights(values, at), np.asarray(_uniform(keys[at]))),
                rows,
                int,
            )
        uniform = local.by_blocks(lambda at: _uniform(keys[at]), rows, float)
        with np.errstate(all="ignore"), about(local.name):
            return self._chooser(numpy_parents(local.parents, values, rows), uniform, default_rng(keys[0]))

    def _atom_or_other(self, values: Rows, rows: int, keys: Keys) -> np.ndarray:
        pairs = [np.asarray(_split(key)) for key in keys]
        chosen = self._choice(values, rows, [first for first, _ in pairs])
        keys = [second for _, second in pairs]
        draws = np.asarray(self.mechanism.values).take(chosen, mode="clip").astype(self.dtype)
        others = np.flatnonzero(chosen == len(self.mechanism.values))
        if not len(others):
            return draws
        are_few = type(self.mechanism.probabilities) is Forest  # trees give most rows an atom
        if are_few and not self.paired and self.local.rows is None:
            draws[others] = self._inner(self.parents(values, others), len(others), keys)
        else:
            draws[others] = self._inner(values, rows, keys)[others]
        return draws

    def _within_a_slice(self, values: Rows, rows: int, keys: Keys) -> np.ndarray:
        assert self._chooser
        rng, count = default_rng(keys[0]), self.mechanism.shares.values.shape[-1]
        for_the_slice, within = rng.random((rows, 2)).T
        slices = self._chooser(
            numpy_parents(self.local.parents, values, rows), for_the_slice, rng.spawn(1)[0]
        )
        log_odds = logit((slices + within) / count).astype(dtype_of(self.local.column))
        return self._inner._compiled(lambda block, at: _quantile(block, part_of(log_odds, at)), values, rows)

    def _within_limits(self, values: Rows, rows: int, keys: Keys, tries: int) -> np.ndarray:
        if not tries:
            return self._from_the_law(values, rows, keys)
        draws = self._inner(values, rows, keys)
        if len(rejected := np.flatnonzero(self._is_beyond(draws, values))):
            depth = len(layers(self.mechanism))  # an inner limit retries too, and must not get these keys
            again = [key ^ name_bits(("rejected", tries, depth), 2) for key in keys]
            parents = self.parents(values, rejected)
            draws[rejected] = self._within_limits(parents, len(rejected), again, tries - 1)
        return draws

    def _is_beyond(self, draws: np.ndarray, values: Rows) -> np.ndarray:
        parents, beyond = numpy_parents(self.local.parents, values, len(draws)), np.zeros(len(draws), bool)
        for side, passes in enumerate((np.less, np.greater)):
            leaf = self._limits[side]
            limit = self.mechanism.fixed[side] if leaf is None else output_of(leaf, parents)
            if limit is not None:
                beyond |= passes(draws, np.rint(limit) if self.mechanism.kind == "discrete" else limit)
        return beyond

    @cached_property
    def _limits(self) -> list[Any]:
        """A `Bounded`'s limits as NumPy leaves, with None for a fixed one. Empty if NumPy cannot run one."""
        limits = self.mechanism.varying
        leaves = [numpy_leaf(limit) for limit in limits]
        is_lost = any(limit is not None and leaf is None for limit, leaf in zip(limits, leaves, strict=True))
        return [] if is_lost else leaves

    @cached_property
    def _chooser(self) -> Chooser | None:
        """A short cut to a category's level, or to the slice that a forest gives a reshaped noise."""
        mechanism = self.mechanism
        if self.paired:
            return None
        if type(mechanism) is Categorical:
            return chooser(numpy_leaf(mechanism.probabilities), len(mechanism.levels))
        forest = mechanism.shares
        return chooser(numpy_leaf(forest), forest.values.shape[-1]) if type(forest) is Forest else None

    @cached_property
    def _choice(self) -> "_Drawer":
        """Of which atom a number is, with a last level for any other value."""
        levels = tuple(range(len(self.mechanism.values) + (self.mechanism.otherwise is not None)))
        return _Drawer(self.local.part(Categorical(levels, self.mechanism.probabilities)), int, self.paired)

    @cached_property
    def _inner(self) -> "_Drawer":
        """Of the mechanism that this one wraps."""
        inner = getattr(self.mechanism, _WRAPPED[type(self.mechanism)])
        dtype = float if type(self.mechanism) is Recorded else self.dtype
        return _Drawer(self.local.part(inner), dtype, self.paired)


@stored_program
def _uniform(key: Array) -> Array:
    return jax.random.uniform(typed_key(key), (BLOCK,))


@stored_program
def _split(key: Array) -> Array:
    return jax.random.key_data(jax.random.split(typed_key(key)))


@stored_program
def _quantile(block: Block, log_odds: Array) -> Array:
    return quantile(block.mechanism.distribution(block.parents), log_odds)
