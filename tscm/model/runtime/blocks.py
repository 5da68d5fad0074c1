"""One variable of a model at a time, on NumPy arrays of any length.

A first call is mostly compilation, so the programs are small and shared. The leaves are worked out in NumPy.
The programs that then draw and score depend only on the form of what is left, and so serve other variables,
other queries, other models and later processes.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Annotated, Any

import jax
import networkx as nx
import numpy as np
import numpyro.distributions as dist
from jax import Array

from tscm._util.errors import InputError, about
from tscm._util.parallel import one_blas_thread, side_by_side
from tscm.data.columns import Column, Name
from tscm.data.encoding import dtype_of
from tscm.model.distributions.conditional import per_unit
from tscm.model.mechanisms.categorical import Categorical
from tscm.model.mechanisms.interventions import Fixed, Shifted
from tscm.model.mechanisms.protocol import layers
from tscm.model.network import Network
from tscm.model.parts.nodes import Numbers, static
from tscm.model.parts.parents import Parents
from tscm.model.runtime.compiling import stored_program
from tscm.model.runtime.keys import name_bits, stream, typed_key
from tscm.model.runtime.outputs import Output, Outputs

BLOCK = 8192
"""Rows pass through compiled code in blocks of this many, so one program serves every length."""
_AHEAD = 16  # blocks that JAX is given before their results are awaited
_MANY_LEVELS = 32  # with more, it pays to share a category's probabilities among rows with equal parents
_MOST_PROBABILITIES = 2**25  # that are held at once
_SETTING: dict[type, str] = {Fixed: "value", Shifted: "amount"}  # what may have a value for each row

Rows = Mapping[Name, np.ndarray]
"""Encoded values with no missing cell, in arrays of one length."""
Seed = tuple[int, ...]
"""A user's seed, and counters that tell its uses apart."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Block:
    """A mechanism in one block of rows, with the values of the parents that it has yet to read."""

    mechanism: Any
    arrays: list[Numbers]
    columns: tuple[Column, ...] = static()
    unit: float = static()

    @property
    def parents(self) -> Parents:
        return Parents.typed(self.columns, self.arrays, (BLOCK,))

    def law(self) -> dist.Distribution:
        return per_unit(self.mechanism.distribution(self.parents), self.unit).expand((BLOCK,))


class LocalModel:
    """A variable's mechanism, or one `instead` of it. `values` holds the variable and its parents."""

    def __init__(self, model: Network, name: Name, instead: Any = None) -> None:
        self.name, self.column = name, model.column(name)
        self.mechanism = model[name] if instead is None else instead
        self.parents = tuple(map(model.column, self.mechanism.parents))
        self._model = model
        self.rows = rows_of(self.mechanism)

    def part(self, mechanism: Any) -> "LocalModel":
        """A part of the mechanism, to draw from. It has no unit, which matters only to a density."""
        part = LocalModel(self._model, self.name, mechanism)
        part.column = Column(self.name, "continuous")
        return part

    def score(self, values: Rows) -> Annotated[np.ndarray, "rows"]:
        """Each row's log-probability given its parents."""

        def run(at: int) -> Array:
            return _log_prob(self.block(values, at), _block(self.column, values, at))

        return self.by_blocks(run, len(values[self.name]), float)

    def score_runs(self, values: Rows) -> Annotated[np.ndarray, "rows"]:
        """`score`, which does not repeat its work on a category of many levels while the parents repeat."""
        if (levels := len(self.column.levels)) <= _MANY_LEVELS:
            return self.score(values)
        codes = values[self.name].astype(int)
        is_start = np.arange(len(codes)) == 0
        for parent in self.parents:
            is_start[1:] |= np.diff(values[parent.name]) != 0
        if (runs := int(is_start.sum())) * levels > _MOST_PROBABILITIES:
            return self.score(values)
        probabilities = self.probabilities({name: x[is_start] for name, x in values.items()}, runs)
        with np.errstate(divide="ignore"):
            return np.log(probabilities[is_start.cumsum() - 1, codes], dtype=float)

    def draw_each(
        self, values: Rows, rows: int, count: int, seed: Seed
    ) -> Annotated[np.ndarray, "rows count"]:
        """Several independent draws for each row."""
        return self._repeated(values, rows, count, lambda law, _, *at: sample(law, self.key(*seed, *at)))

    def score_each(
        self, values: Rows, rows: int, outcomes: np.ndarray
    ) -> Annotated[np.ndarray, "rows outcomes"]:
        """The log-probability that each row gives to each of some values."""
        typed = outcomes.astype(dtype_of(self.column))
        return self._repeated(
            values, rows, len(typed), lambda law, chosen, *_: _log_prob(law, typed.take(chosen, mode="clip"))
        )

    def probabilities(self, values: Rows, rows: int) -> Annotated[np.ndarray, "rows levels"]:
        """Each row's probabilities of a category's levels."""
        if type(self.mechanism) is not Categorical:
            return np.exp(self.score_each(values, rows, np.arange(len(self.column.levels))))
        weights = self.by_blocks(partial(self.level_weights, values), rows, np.float32)
        return weights / weights.sum(-1, keepdims=True)

    def block(self, values: Rows, at: int) -> Block:
        return self.blocks(values, at, 1)[0]

    def blocks(self, values: Rows, first: int, count: int) -> list[Block]:
        """Consecutive blocks, whose leaves are worked out together."""
        rows = slice(first * BLOCK, (first + count) * BLOCK)
        outputs = self._outputs.of({column.name: values[column.name][rows] for column in self.parents})
        blocks = []
        for at in range(first, first + count):
            own = [part_of(output, at - first if self.parents else 0) for output in outputs]
            mechanism = self._outputs.mechanism(own)
            mechanism = mechanism if self.rows is None else _in_block(mechanism, at)
            columns = tuple(map(self._model.column, mechanism.parents))
            blocks.append(
                Block(mechanism, [_block(c, values, at) for c in columns], columns, self.column.unit)
            )
        return blocks

    def own(self, values: Rows, at: int) -> np.ndarray:
        return _block(self.column, values, at)

    def key(self, *seed: int) -> np.ndarray:
        return stream(*seed) ^ name_bits(self.name, 2)

    def by_blocks(self, run: Callable[[int], Any], rows: int, dtype: Any = None) -> np.ndarray:
        """Join `run(at)` over the numbers of the blocks. By default it gives values of the variable."""
        require_rows(self.name, self.rows, rows)
        result, blocks = np.empty(0, dtype or dtype_of(self.column)), range(-(-rows // BLOCK))
        for first in blocks[::_AHEAD]:
            with about(self.name):
                part = np.concatenate([run(at) for at in blocks[first : first + _AHEAD]])
            result = result if first else np.empty((rows, *part.shape[1:]), result.dtype)
            result[first * BLOCK :][: len(part)] = part[: rows - first * BLOCK]
        return result

    @cached_property
    def _outputs(self) -> Outputs:
        return Outputs(self.mechanism, self.parents)

    def level_weights(self, values: Rows, at: int) -> np.ndarray:
        block = self.block(values, at)
        leaf = block.mechanism.probabilities
        if isinstance(leaf, Output) and leaf.values.shape[1:] == (len(self.mechanism.levels),):
            return leaf.values
        return np.asarray(_probabilities(block))

    def _repeated(self, values: Rows, rows: int, count: int, run: Callable[..., Array]) -> np.ndarray:
        """`[rows, count]` results from `run(law, the result that each place is for, block, turn)`.

        Few rows fit a block several times. Copy c then gives result `turn * copies + c` on each turn.
        """
        copies = int(np.clip(BLOCK // rows, 1, count))
        turns, copy = -(-count // copies), np.arange(BLOCK) // rows

        def block(at: int) -> np.ndarray:
            law = self.block(values, at)
            return np.stack([run(law, turn * copies + copy, at, turn) for turn in range(turns)], axis=1)

        results = self.by_blocks(block, copies * rows, float).reshape(copies, rows, turns)
        return results.transpose(1, 2, 0).reshape(rows, -1)[:, :count]


def in_order(
    model: Network, task: Callable[[Name], None], names: Collection[Name], one_by_one: bool = False
) -> None:
    """Run `task` on each of `names` once it has run on the causes among them.

    `one_by_one` leaves the cores to a task that shares out its own work.
    """
    with one_blas_thread():
        for generation in nx.topological_generations(model.graph.subgraph(names)):
            if one_by_one:
                for name in generation:
                    task(name)
            else:
                side_by_side(task, generation)


def _block(column: Column, values: Rows, at: int) -> np.ndarray:
    return part_of(values[column.name], at).astype(dtype_of(column), copy=False)


def part_of(array: np.ndarray, at: int) -> np.ndarray:
    return _padded(array[at * BLOCK : (at + 1) * BLOCK])


def _padded(array: np.ndarray) -> np.ndarray:
    """Rows that repeat until they fill a block."""
    return array if len(array) == BLOCK else array.take(np.arange(BLOCK) % len(array), axis=0)


def rows_of(mechanism: Any) -> int | None:
    """The number of rows, if an intervention gave the mechanism a value for each."""
    settings = [getattr(x, _SETTING[type(x)]) for x in layers(mechanism) if type(x) in _SETTING]
    return next((len(setting) for setting in settings if np.ndim(setting)), None)


def require_rows(name: Name, length: int | None, rows: int) -> None:
    if length is not None and rows not in (0, length):
        raise InputError(
            f"The intervention on {name!r} has a value for each of {length:,} rows, but this query works on "
            f"{rows:,}. Use it to sample that many, or on a complete table of that length."
        )


def _in_block(mechanism: Any, at: int) -> Any:
    """A mechanism with a block of the values that it has for each row."""

    def cut(part: Any) -> Any:
        if (field := _SETTING.get(type(part))) is None or not np.ndim(getattr(part, field)):
            return part
        return replace(part, **{field: part_of(np.asarray(getattr(part, field)), at)})

    return jax.tree.map(cut, mechanism, is_leaf=lambda part: type(part) in _SETTING)


@stored_program
def sample(block: Block, key: Array) -> Array:
    return block.law().sample(typed_key(key))


@stored_program
def _log_prob(block: Block, value: Array) -> Array:
    return block.law().log_prob(value)


@stored_program
def _probabilities(block: Block) -> Array:
    return block.mechanism.distribution(block.parents).probs
