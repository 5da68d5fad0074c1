"""The model: a mechanism for each variable, on an acyclic graph."""

import textwrap
from collections import OrderedDict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import nullcontext
from functools import cached_property, partial
from os import PathLike
from typing import Any, NamedTuple

import jax
import networkx as nx
import numpy as np
import numpyro
import pandas as pd
from jax import Array
from jax.tree_util import GetAttrKey, keystr

from tscm.model import effects, encoding, evidence, programs, tables
from tscm.model.assembly import checked_columns, checked_graph
from tscm.model.columns import Column, Kind, Name
from tscm.model.display import Displayed
from tscm.model.errors import InputError, unknown_name, whole_number, whole_seed
from tscm.model.graphs import Edge
from tscm.model.identifiability import identifiability
from tscm.model.interventions import Fixed, Shift, intervened
from tscm.model.mechanisms import Mechanism
from tscm.model.nodes import assign, traced
from tscm.model.probing import probe
from tscm.model.saving import save


class Conditional(NamedTuple):
    """Rows drawn given evidence, and the number of independent rows that the draws behind them are worth."""

    table: pd.DataFrame
    effective_size: float


@jax.tree_util.register_pytree_with_keys_class
class TSCM(Displayed):
    """A tree-structured causal model: an immutable pytree, and a NumPyro model with one site a variable.

    A variable's parents are whatever its mechanism reads. `graph` may add edges that no mechanism reads,
    `uncertain` lists edges whose direction is in doubt, and `columns` says how values are encoded.
    """

    columns: tuple[Column, ...]
    edges: tuple[Edge, ...]
    uncertain: tuple[Edge, ...]
    _arrays: list[Any]  # kept flat, so that passing a model to a jitted function costs next to nothing
    _structure: Any

    def __init__(
        self,
        mechanisms: Mapping[Name, Mechanism],
        *,
        columns: Iterable[Column] | None = None,
        graph: nx.DiGraph | Iterable[Edge] | None = None,
        uncertain: Iterable[Edge] = (),
    ) -> None:
        columns, edges = checked_columns(mechanisms, columns or ()), checked_graph(mechanisms, graph).edges
        doubted, parts = {tuple(edge) for edge in uncertain}, tuple(mechanisms.values())
        arrays, structure = jax.tree.flatten(parts)
        assign(self, columns=columns, edges=tuple(edges), uncertain=tuple(e for e in edges if e in doubted))
        assign(self, _arrays=arrays, _structure=structure, _parts=parts)
        probe(self)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("A model cannot be changed. Use `do`, or build a new one from its `mechanisms`.")

    def tree_flatten(self) -> tuple[list[Any], tuple[Any, ...]]:
        return self._arrays, (self.columns, self.edges, self.uncertain, self._structure)

    def tree_flatten_with_keys(self) -> tuple[list[Any], tuple[Any, ...]]:
        """Each array's key reads like `pressure.mean.thresholds`."""
        places = self._structure.unflatten(range(len(self._arrays)))
        paths = [path for path, _ in jax.tree.leaves_with_path(places)]
        keys = [GetAttrKey(f"{self.names[first.idx]}{keystr(tuple(rest))}") for first, *rest in paths]
        return list(zip(keys, self._arrays, strict=True)), self.tree_flatten()[1]

    @classmethod
    def tree_unflatten(cls, fixed: tuple[Any, ...], arrays: Iterable[Any]) -> "TSCM":
        model, (columns, edges, uncertain, structure) = object.__new__(cls), fixed
        assign(model, columns=columns, edges=edges, uncertain=uncertain)
        assign(model, _structure=structure, _arrays=[*arrays])
        return model

    def __reduce__(self) -> tuple[Any, ...]:
        rebuild = partial(TSCM, columns=self.columns, graph=self.edges, uncertain=self.uncertain)
        return rebuild, (self.mechanisms,)

    @cached_property
    def _parts(self) -> tuple[Mechanism, ...]:
        return self._structure.unflatten(self._arrays)

    @cached_property
    def names(self) -> tuple[Name, ...]:
        return tuple(column.name for column in self.columns)

    @cached_property
    def order(self) -> tuple[Name, ...]:
        """The names, with causes before their effects."""
        return tuple(nx.topological_sort(self.graph))

    @property
    def mechanisms(self) -> dict[Name, Mechanism]:
        return dict(zip(self.names, self._parts, strict=True))

    @property
    def types(self) -> dict[Name, Kind]:
        return {column.name: column.kind for column in self.columns}

    @property
    def graph(self) -> nx.DiGraph:
        graph = nx.DiGraph()
        graph.add_nodes_from((column.name, {"type": column.kind}) for column in self.columns)
        graph.add_edges_from(self.edges)
        return graph

    def column(self, name: Name, asked_by: str = "The request") -> Column:
        if name not in self.names:
            raise unknown_name(asked_by, name, self.names)
        return self.columns[self.names.index(name)]

    def __getitem__(self, name: Name) -> Any:
        """A variable's mechanism."""
        return self._parts[self.names.index(self.column(name).name)]

    def __iter__(self) -> Iterator[Name]:
        return iter(self.names)

    def _arrays_by_name(self, arrays: Mapping[Name, Array]) -> dict[Name, Array]:
        """In the model's order. JAX sorts a plain dict's keys, which names of mixed types do not allow."""
        mapping = dict if len({type(name) for name in self.names}) == 1 else OrderedDict
        return mapping((name, arrays[name]) for name in self.names if name in arrays)

    def encode(self, data: Any) -> dict[Name, Array]:
        """The variables that a table holds, as JAX arrays. A column with missing cells is floats with NaN."""
        if encoding.is_encoded(data, self.columns):
            return self._arrays_by_name(data)
        frame = encoding.frame_of(data, self.columns)
        arrays = {}
        for column in [column for column in self.columns if column.name in frame] or self.columns:
            encoding.require_columns([column], frame)
            values = encoding.encode_column(column, frame[column.name])
            dtype = float if np.isnan(values).any() else encoding.dtype_of(column)
            arrays[column.name] = jax.device_put(values.astype(dtype))
        return self._arrays_by_name(arrays)

    def decode(self, arrays: Mapping[Name, Any]) -> pd.DataFrame:
        """Encoded arrays as a table, with labels for levels and numbers in their own units."""
        return encoding.table_of({n: tables.decoded(self, n, arrays[n]) for n in self.names if n in arrays})

    def sample(self, rows: int, seed: int = 0) -> pd.DataFrame:
        """A table of exact, independent draws."""
        return tables.sample(self, whole_number(rows, "rows"), whole_seed(seed))

    def draw(self, key: Array, rows: int) -> dict[Name, Array]:
        """Exact, independent draws as encoded arrays. It works under `jit`, `vmap` and `grad`."""
        arrays = programs.draw(self, key, whole_number(rows, "rows"))
        return self._arrays_by_name(dict(zip(self.names, arrays, strict=True)))

    def log_prob(self, data: Any, *, draws: int = 1024, seed: int = 0) -> Any:
        """Each row's log-likelihood, for a table or, under `jit`, `vmap` and `grad`, for encoded arrays.

        An incomplete row of a table gets the marginal of its known cells. That is exact unless a missing
        cell has a known descendant, and then it is estimated from `draws` completions.
        """
        if not encoding.is_encoded(data, self.columns):
            return tables.log_prob(self, encoding.frame_of(data, self.columns), draws, whole_seed(seed))
        encoding.require_columns(self.columns, data)
        return programs.total(self, [data[name] for name in self.names])

    def contributions(self, data: Any) -> pd.DataFrame:
        """Each variable's share of each row's log-likelihood; NaN where it or a parent is missing."""
        return tables.contributions(self, encoding.frame_of(data, self.columns))

    def impute(self, data: Any, seed: int = 0, *, draws: int = 1024) -> pd.DataFrame:
        """A copy of a table in which each missing cell is drawn given the rest of its row."""
        return tables.impute(self, encoding.frame_of(data, self.columns), draws, whole_seed(seed))

    def sample_given(
        self, given: Mapping[Name, Any], rows: int, seed: int = 0, *, draws: int = 100_000
    ) -> Conditional:
        """Rows in which some variables were seen to have given values, resampled from weighted `draws`."""
        draws = max(whole_number(draws, "draws", 1), whole_number(rows, "rows"))
        values, weights = evidence.weighted_rows(self, given, self.names, draws, seed)
        chosen = np.random.default_rng(seed).choice(draws, rows, p=weights)
        table = self.do(given).decode({name: array[chosen] for name, array in values.items()})
        return Conditional(table, evidence.effective_size(weights))

    def do(self, changes: Mapping[Name, Any]) -> "TSCM":
        """A new model in which each named variable is set to a value, `Shift`ed or given a new mechanism."""
        if not isinstance(changes, Mapping):
            raise InputError(f"An intervention is a mapping {{name: value}}, not {changes!r:.60}.")
        columns = dict(zip(self.names, self.columns, strict=True))
        new = {
            name: intervened(self.column(name, "The intervention"), self[name], change, columns)
            for name, change in changes.items()
        }
        kept = [(a, b) for a, b in self.edges if b not in new or isinstance(changes[b], Shift)]
        added = [(parent, name) for name, mechanism in new.items() for parent in mechanism.parents]
        known = [edge for edge in kept + added if edge[0] in columns]
        doubted = [edge for edge in self.uncertain if edge in kept]
        return TSCM(self.mechanisms | new, columns=self.columns, graph=known, uncertain=doubted)

    def counterfactual(
        self, data: Any, do: Mapping[Name, Any], seed: int = 0, *, draws: int = 1024
    ) -> pd.DataFrame:
        """What each row would have been under an intervention, with the noise that produced it.

        Where the facts leave the noise open, as for a category or a rounded number, this is one draw.
        A category's noise is taken to be one Gumbel variable for each level.
        """
        return tables.counterfactual(self, encoding.frame_of(data, self.columns), do, draws, whole_seed(seed))

    def effect(
        self,
        outcome: Name,
        do: Mapping[Name, Any],
        versus: Mapping[Name, Any] | None = None,
        *,
        given: Mapping[Name, Any] | None = None,
        level: Hashable = None,
        draws: int = 100_000,
        seed: int = 0,
    ) -> effects.Effect:
        """The outcome's mean under `do` less its mean under `versus`, by default no intervention.

        `given` limits it to units with those values before the intervention. For a categorical outcome
        it is the change in the probability of `level`.
        """
        return effects.effect(self, outcome, (do, versus or {}), given or {}, level, draws, seed)

    def identifiability(self) -> pd.DataFrame:
        """For each edge, whether the known conditions for recovering its direction from data cover it."""
        return identifiability(self)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a model file, which `tscm.load` reads."""
        save(self, path)

    def __call__(self, data: Any = None, rows: int | None = None) -> dict[Name, Array]:
        """The NumPyro model. Variables in `data` are observed, and the others are drawn."""
        observed = {} if data is None else self.encode(data)
        for name, array in observed.items():
            if not traced(array) and np.isnan(np.asarray(array)).any():
                raise InputError(
                    f"{name!r} has missing cells. Fill them with `impute`, or leave the column out."
                )
            rows = np.shape(array)[-1] if rows is None and np.ndim(array) else rows
        values: dict[Name, Array] = {}
        with nullcontext() if rows is None else numpyro.plate("tscm_rows", rows):
            for name in self.order:
                law = programs.law(self, name, programs.parents_for(self, name, values))
                if isinstance(self[name], Fixed) and name not in observed:
                    law = law if rows is None else law.expand((rows,))
                    observed[name] = law.sample(jax.random.key(0))
                values[name] = numpyro.sample(str(name), law, obs=observed.get(name))
        return self._arrays_by_name(values)

    def __repr__(self) -> str:
        def heading(c: Column) -> str:
            scaled = f", in the rules as ({c.name} - {c.offset!r}) / {c.unit!r}"
            return f"{c.name} ({c.kind}{scaled if (c.offset, c.unit) != (0, 1) else ''})"

        return "\n".join(f"{heading(c)}\n{textwrap.indent(str(self[c.name]), '  ')}" for c in self.columns)
