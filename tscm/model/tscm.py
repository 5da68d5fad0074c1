"""The model: a mechanism for each variable, on an acyclic graph."""

import textwrap
import zlib
from collections.abc import Iterable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import numpyro
import pandas as pd
from jax import Array

from tscm.model import encoding
from tscm.model.columns import Column, Kind, Name
from tscm.model.errors import InputError
from tscm.model.mechanisms import Mechanism
from tscm.model.nodes import assign, node, static, walk
from tscm.model.parents import Parents

Edge = tuple[Name, Name]


@node
class TSCM:
    """A tree-structured causal model."""

    parts: tuple[Mechanism, ...]
    columns: tuple[Column, ...] = static()
    edges: tuple[Edge, ...] = static()
    uncertain: tuple[Edge, ...] = static()

    def __init__(
        self,
        mechanisms: Mapping[Name, Mechanism],
        *,
        columns: Iterable[Column] | None = None,
        graph: Any = None,
        uncertain: Iterable[Edge] = (),
    ) -> None:
        given = {c.name: c for c in columns or ()}
        by_name = {
            n: given.get(n) or Column(n, m.kind, getattr(m, "levels", ())) for n, m in mechanisms.items()
        }
        edges = [(p, n) for n, m in mechanisms.items() for p in m.parents]
        for name, mechanism in mechanisms.items():
            for part in walk(mechanism):
                try:
                    getattr(part, "check", len)(by_name)
                except InputError as error:
                    raise InputError(f"In the mechanism of {name!r}: {error}") from None
        edges += [e for e in nx.DiGraph(graph).edges if e[0] in by_name and e[1] in by_name]
        assign(
            self,
            parts=tuple(mechanisms.values()),
            columns=tuple(by_name.values()),
            edges=tuple(dict.fromkeys(edges)),
            uncertain=tuple(uncertain),
        )

    @property
    def mechanisms(self) -> dict[Name, Mechanism]:
        return {c.name: m for c, m in zip(self.columns, self.parts, strict=True)}

    def __getitem__(self, name: Name) -> Mechanism:
        return self.mechanisms[name]

    @property
    def types(self) -> dict[Name, Kind]:
        return {c.name: c.kind for c in self.columns}

    @property
    def graph(self) -> nx.DiGraph:
        graph = nx.DiGraph()
        graph.add_nodes_from(self.types)
        graph.add_edges_from(self.edges)
        return graph

    def _law(self, name: Name, values: Any, shape: Any) -> Any:
        columns = {c.name: c for c in self.columns}
        read = {p: values[p].astype(int if columns[p].levels else float) for p in self[name].parents}
        return self[name].distribution(Parents.of(read, shape, columns=columns))

    def draw(self, key: Array, rows: int) -> dict[Name, Array]:
        values: dict[Name, Array] = {}
        for name in nx.topological_sort(self.graph):
            values[name] = self._law(name, values, (rows,)).sample(
                jax.random.fold_in(key, zlib.crc32(repr(name).encode()))
            )
        return values

    def sample(self, rows: int, seed: int = 0) -> pd.DataFrame:
        drawn = jax.jit(lambda m, s: [*map(m.draw(jax.random.key(s), rows).get, m.types)])(self, seed)
        return self.decode(dict(zip(self.types, drawn, strict=True)))

    def encode(self, data: Any) -> dict[Name, Array]:
        values = np.concatenate(
            list(encoding.encoded_blocks(self.columns, encoding.frame_of(data, self.columns))), 1
        )
        return dict(zip(self.types, jax.device_put(encoding.typed(self.columns, values)), strict=True))

    def decode(self, arrays: Any) -> pd.DataFrame:
        return encoding.decode(self.columns, arrays)

    def log_prob(self, data: Any) -> Any:
        arrays = data if encoding.is_encoded(data, self.columns) else self.encode(data)

        def score(model: TSCM, cells: Any) -> Any:
            x = dict(zip(model.types, cells, strict=True))
            return sum(
                model._law(c.name, x, x[c.name].shape).log_prob(x[c.name]) - jnp.log(c.unit)
                for c in model.columns
            )

        result = jax.jit(score)(self, [arrays[n] for n in self.types])
        return result if arrays is data else np.asarray(result, float)

    def __call__(self, data: Any = None, rows: int = 1) -> Any:
        values: dict[Name, Array] = {}
        with numpyro.plate("rows", rows):
            for name in nx.topological_sort(self.graph):
                values[name] = numpyro.sample(
                    str(name), self._law(name, values, (rows,)), obs=(data or {}).get(name)
                )
        return values

    def __str__(self) -> str:
        return "\n".join(
            f"{n} ({self.types[n]})\n{textwrap.indent(str(m), '  ')}" for n, m in self.mechanisms.items()
        )
