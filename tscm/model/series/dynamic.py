"""The model with time that users hold."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from os import PathLike
from typing import Any, Self

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import pandas as pd
from jax import Array

from tscm._util.errors import InputError, unknown_name, whole_number, whole_seed
from tscm.data import encoding
from tscm.data.cells import as_frame
from tscm.data.columns import Column, Name
from tscm.data.encoding import Encoded
from tscm.data.series.names import unused
from tscm.model.mechanisms.protocol import Mechanism
from tscm.model.queries.tables import decoded
from tscm.model.runtime.keys import stream
from tscm.model.series import paths as programs
from tscm.model.series.inputs import Inputs, with_inputs
from tscm.model.series.windows import History, beginnings, history_of, windows
from tscm.model.tscm import TSCM

Steps = int | Iterable[int] | None
Changes = Mapping[Name, Any] | None


@jax.tree_util.register_pytree_node_class
class DynamicTSCM:
    """A causal model of a series: an immutable pytree around an ordinary model of one step.

    Args:
        mechanisms: Each variable's mechanism. Besides other variables, one may read `"x[t-2]"`, the variable
            `x` two steps earlier; `time`, the number of the step; and `"t mod 7"`, the place in a season.
        time: The name of the column of times, in tables and in mechanisms.
        unit: The name of the column that tells one series from another, in a table that has several.

    Attributes:
        step: The `TSCM` of one step, in which those inputs are variables that are given.

    Examples:
        >>> model = tscm.DynamicTSCM({"x": tscm.Continuous(tscm.Linear({"x[t-1]": 0.5}))})
        >>> model.response({"x": tscm.Shift(1.0)}, steps=3)["x"].round(3).tolist()
        [1.0, 0.5, 0.25]
    """

    step: TSCM

    def __init__(self, mechanisms: Mapping[Name, Mechanism], *, time: Name = "t", unit: Name = None) -> None:
        mechanisms, columns = with_inputs(mechanisms, time, unit)
        vars(self)["step"] = TSCM(mechanisms, columns=columns)

    @classmethod
    def of(cls, step: TSCM) -> Self:
        """The model around a `step`, such as one that was optimised."""
        model = object.__new__(cls)
        vars(model)["step"] = step
        return model

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("A model cannot be changed. Use `do`, or build a new one from its `mechanisms`.")

    def tree_flatten(self) -> tuple[tuple[TSCM], None]:
        return (self.step,), None

    @classmethod
    def tree_unflatten(cls, _: None, children: tuple[TSCM]) -> Self:
        return cls.of(*children)

    @cached_property
    def _inputs(self) -> Inputs:
        return Inputs.of(self.step)

    @property
    def lags(self) -> int:
        """The longest lag that a mechanism reads."""
        return self._inputs.longest

    @property
    def columns(self) -> tuple[Column, ...]:
        others = {*self._inputs.names, *self.step.latent}
        return tuple(column for column in self.step.columns if column.name not in others)

    @property
    def names(self) -> tuple[Name, ...]:
        return tuple(column.name for column in self.columns)

    @property
    def mechanisms(self) -> dict[Name, Mechanism]:
        return {name: self.step[name] for name in self.names}

    def __getitem__(self, name: Name) -> Any:
        """A variable's mechanism."""
        return self.step[name]

    def __iter__(self) -> Iterator[Name]:
        return iter(self.names)

    @property
    def graph(self) -> nx.DiGraph:
        """The DAG of one step, in which a lagged cause is a node such as `x[t-1]`. Edges have a `lag`."""
        graph, lags = self.step.graph, self._inputs.lags
        graph.remove_nodes_from([name for name in self._inputs.names if not graph.degree(name)])
        graph.add_edges_from(self.step.uncertain, direction="uncertain")
        for cause, _, data in graph.edges(data=True):
            data["lag"] = lags[cause][1] if cause in lags else 0
        return graph

    def do(self, changes: Mapping[Name, Any]) -> Self:
        """The model with an intervention at every step. `changes` is as in `TSCM.do`."""
        for name in changes if isinstance(changes, Mapping) else ():
            if name not in self.names:
                raise unknown_name("The intervention", name, self.names)
        return self.of(self.step.do(changes))

    def sample(
        self,
        steps: int,
        seed: int = 0,
        *,
        paths: int | None = None,
        history: Any = None,
        do: Changes = None,
        at: Steps = None,
    ) -> pd.DataFrame:
        """Draw a series.

        Args:
            steps: How long it is.
            seed: It fixes the noise of each step, with or without an intervention.
            paths: How many series, for each unit of `history`. A further column numbers them.
            history: A table to continue, each of its units from its own end. Without one, a written model
                starts from zeros and first levels, and a fitted one where its table's units began.
            do: An intervention, as in `TSCM.do`.
            at: The step or steps of the intervention, where 0 is the first that is drawn. By default all.

        Returns:
            A table with a row for each path and step, in your own times, labels and units.

        Examples:
            >>> model = tscm.DynamicTSCM({"x": tscm.Continuous(tscm.Linear({"x[t-1]": 0.5}))})
            >>> model.sample(2, history={"t": [7], "x": [1.0]}, do={"x": 9.0}, at=1)["t"].tolist()
            [8, 9]
        """
        start = self._start(history, paths)
        drawn = self._draw(stream(seed), steps, start, do, at)
        inputs, cells = self._inputs, {}
        if start.units is not None:
            cells[inputs.unit] = start.units.array.repeat(steps)
        if paths is not None:
            label = unused("path", self.step.names) if cells or inputs.unit is None else inputs.unit
            cells[label] = (np.arange(len(start.next_tick)) % paths).repeat(steps)
        ticks = start.next_tick[:, None] + np.arange(steps)
        cells[inputs.clock.name] = inputs.clock.times(ticks.ravel())
        cells |= {name: decoded(self.step, name, np.asarray(drawn[name]).ravel()) for name in self.names}
        return encoding.table_of(cells)

    def draw(
        self,
        key: Array,
        steps: int,
        *,
        paths: int | None = None,
        history: Any = None,
        do: Changes = None,
        at: Steps = None,
    ) -> Encoded:
        """`sample` as encoded arrays, `[steps]` or `[paths, steps]`. It works under `jit`, `vmap` and `grad`.

        `history` may also be encoded arrays, `[steps]`.
        """
        start = self._start(history, paths)
        drawn = self._draw(key, steps, start, do, at)
        alone = paths is None and len(start.next_tick) == 1
        return Encoded({name: drawn[name][0] if alone else drawn[name] for name in self.names})

    def response(
        self,
        do: Mapping[Name, Any],
        steps: int,
        *,
        at: Steps = 0,
        history: Any = None,
        paths: int = 1024,
        seed: int = 0,
    ) -> pd.DataFrame:
        """The impulse response: how an intervention moves each variable's mean at each step.

        Paths with and without it share their noise. The arguments are those of `sample`.

        Returns:
            A row for each step. A category has a column `name = level` for the chance of each level.
        """
        start, key, effects = self._start(history, paths), stream(whole_seed(seed)), {}
        changed, plain = (jax.device_get(self._draw(key, steps, start, do, when)) for when in (at, ()))
        for column in self.columns:
            after, before = changed[column.name], plain[column.name]
            if column.is_numeric:
                effects[column.name] = column.unit * np.subtract(after, before, dtype=float).mean(axis=0)
            for code, level in enumerate(column.levels):
                effects[f"{column.name} = {level}"] = np.mean(after == code, 0) - np.mean(before == code, 0)
        return encoding.table_of(effects, pd.RangeIndex(steps, name="step"))

    def encode(self, data: Any) -> Encoded:
        """The variables of a table as JAX arrays, in the order of its rows."""
        return jax.device_put(encoding.as_encoded(data, self.columns))

    def windows(self, data: Any) -> pd.DataFrame:
        """The table that `step` reads: each row whose past is known, with that past and the clock."""
        return windows(self._frame(data), self.columns, self._inputs)[0]

    def log_prob(self, data: Any, *, draws: int = 1024, seed: int = 0) -> Any:
        """Each step's log-likelihood given its past. A step whose past is not known has 0.

        Args:
            data: A table, or complete encoded arrays with the steps on their last axis. On arrays it works
                under `jit`, `vmap` and `grad`.
            draws: The effort spent on a table's missing cells, as in `TSCM.log_prob`.
            seed: It fixes the estimates for those.

        Returns:
            One value a row, in a NumPy array for a table and a JAX array for arrays.

        Examples:
            >>> model = tscm.DynamicTSCM({"x": tscm.Continuous(tscm.Linear({"x[t-1]": 0.5}))})
            >>> model.log_prob({"x": [2.0, 1.0]}).round(3).tolist()
            [0.0, -0.919]
        """
        if encoding.is_encoded(data, self.columns):
            encoding.require_columns(self.columns, data)
            return programs.log_prob(self.step, encoding.as_encoded(data, self.columns))
        frame = self._frame(data)
        table, rows = windows(frame, self.columns, self._inputs)
        scores = np.zeros(len(frame))
        scores[rows] = self.step.log_prob(table, draws=draws, seed=seed)
        return scores

    def contributions(self, data: Any) -> pd.DataFrame:
        """Each variable's share of each step's log-likelihood; NaN where it or a parent is not known."""
        frame = self._frame(data)
        table, rows = windows(frame, self.columns, self._inputs)
        terms = self.step.contributions(table)[list(self.names)].set_axis(rows)
        return terms.reindex(range(len(frame))).set_axis(frame.index)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a model file, which `tscm.load` reads."""
        self.step.save(path)

    def __repr__(self) -> str:
        return "\n".join(map(self.step.text_of, self.names))

    def _frame(self, data: Any) -> pd.DataFrame:
        """A table in which the time and the unit are columns, though they may have been its index."""
        frame, named = as_frame(data), (self._inputs.clock.name, self._inputs.unit)
        levels = [x for x in named if x is not None and x in frame.index.names and x not in frame]
        return frame.reset_index(levels).set_axis(frame.index) if levels else frame

    def _start(self, history: Any, paths: int | None) -> History:
        count = 1 if paths is None else whole_number(paths, "paths", 1)
        if history is None:
            return beginnings(self.step, count)
        if not encoding.is_encoded(history, self.columns):
            return history_of(self._frame(history), self.columns, self._inputs).repeated(count)
        past = dict.fromkeys(name for name, _ in self._inputs.lags.values())
        arrays = encoding.as_encoded(history, self.columns)
        encoding.require_columns(map(self.step.column, past), arrays)
        shapes = {jnp.shape(array) for array in arrays.values()}
        if len(shapes) != 1 or len(shape := shapes.pop()) != 1 or shape[0] < self.lags:
            raise InputError(f"An encoded history is arrays of one length, with {self.lags} steps or more.")
        recent = Encoded({name: arrays[name][None, shape[0] - self.lags :] for name in past})
        return History(recent, np.array(shape, float), None).repeated(count)

    def _draw(self, key: Any, steps: int, start: History, do: Changes, at: Steps) -> Encoded:
        active = np.full(whole_number(steps, "steps"), at is None)
        if at is not None and do is None:
            raise InputError("`at` says when to intervene, so give the intervention as `do`.")
        for number in () if at is None else at if isinstance(at, Iterable) else [at]:
            active[whole_number(number, "at", 0, steps - 1)] = True
        world = None if do is None else self.do(do).step
        return programs.draw(self.step, world, active, start.past, start.next_tick, key)
