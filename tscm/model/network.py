"""What a model holds: a mechanism for each variable, on an acyclic graph."""

import textwrap
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import jax
import networkx as nx
from jax.tree_util import GetAttrKey, keystr

from tscm._util.errors import InputError, unknown_name
from tscm.data.columns import Column, Kind, Name
from tscm.model.assembly import checked_columns, checked_graph
from tscm.model.graph import Edge
from tscm.model.mechanisms.interventions import Shift, intervened
from tscm.model.mechanisms.protocol import Mechanism, shares_noise
from tscm.model.parts.nodes import assign
from tscm.model.twins import Reading, Twin, require_noise

_STATIC = ("columns", "edges", "uncertain", "confounded", "latent", "_structure")


class Network:
    """A causal Bayesian network as an immutable pytree. `TSCM` adds the queries as methods."""

    columns: tuple[Column, ...]
    edges: tuple[Edge, ...]
    uncertain: tuple[Edge, ...]
    confounded: tuple[Edge, ...]
    latent: tuple[Name, ...]
    _arrays: list[Any]  # kept flat, so that passing a model to a jitted function costs next to nothing
    _structure: Any

    def __init__(
        self,
        mechanisms: Mapping[Name, Mechanism],
        *,
        columns: Iterable[Column] | None = None,
        graph: nx.DiGraph | Iterable[Edge] | None = None,
        uncertain: Iterable[Edge] = (),
        confounded: Iterable[Edge] = (),
        latent: Iterable[Name] = (),
    ) -> None:
        columns, edges = checked_columns(mechanisms, columns or ()), checked_graph(mechanisms, graph).edges
        parts = tuple(mechanisms.values())
        arrays, structure = jax.tree.flatten(parts)
        assign(self, columns=columns, edges=tuple(edges), _arrays=arrays, _structure=structure, _parts=parts)

        def labelled(label: str, listed: Iterable[Edge]) -> set[Edge]:
            arcs = graph.edges(data="direction") if isinstance(graph, nx.DiGraph) else ()
            return {*map(tuple, listed), *((a, b) for a, b, own in arcs if own == label)}

        doubted, marked = labelled("uncertain", uncertain), labelled("confounded", confounded)
        for edge in marked - set(edges):
            raise InputError(f"`confounded` lists {edge!r}, which is not an edge of the model.")
        assign(self, uncertain=tuple(edge for edge in edges if edge in doubted))
        assign(self, confounded=tuple(edge for edge in edges if edge in marked))
        assign(self, latent=self.listed(latent, "`latent`"))

    def listed(self, names: Iterable[Name], asked_by: str) -> tuple[Name, ...]:
        """Some variables' names, checked and in the model's order. One name stands for a list of one."""
        names = [names] if isinstance(names, str) or not isinstance(names, Iterable) else names
        asked = {self.column(name, asked_by).name for name in names}
        return tuple(name for name in self.names if name in asked)

    def with_mechanisms(self, mechanisms: Mapping[Name, Mechanism], columns: Iterable[Column] = ()) -> Self:
        """The same model with other mechanisms for some variables, and for any further `columns`."""
        edges = [(parent, name) for name, mechanism in mechanisms.items() for parent in mechanism.parents]
        wider: dict[str, Any] = {"columns": [*self.columns, *columns], "graph": [*self.edges, *edges]}
        return type(self)(self.mechanisms | dict(mechanisms), **self._settings | wider)

    @property
    def _settings(self) -> dict[str, Any]:
        """The keywords that build this model again from its mechanisms."""
        marks = {"uncertain": self.uncertain, "confounded": self.confounded, "latent": self.latent}
        return {"columns": self.columns, "graph": self.edges, **marks}

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("A model cannot be changed. Use `do`, or build a new one from its `mechanisms`.")

    def tree_flatten(self) -> tuple[list[Any], tuple[Any, ...]]:
        return self._arrays, tuple(getattr(self, name) for name in _STATIC)

    def tree_flatten_with_keys(self) -> tuple[list[Any], tuple[Any, ...]]:
        """Each array's key reads like `pressure.mean.thresholds`."""
        places = self._structure.unflatten(range(len(self._arrays)))
        paths = [path for path, _ in jax.tree.leaves_with_path(places)]
        keys = [GetAttrKey(f"{self.names[first.idx]}{keystr(tuple(rest))}") for first, *rest in paths]
        return list(zip(keys, self._arrays, strict=True)), self.tree_flatten()[1]

    @classmethod
    def tree_unflatten(cls, fixed: tuple[Any, ...], arrays: Iterable[Any]) -> Self:
        model = object.__new__(cls)
        assign(model, _arrays=[*arrays], **dict(zip(_STATIC, fixed, strict=True)))
        return model

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), **self._settings), (self.mechanisms,)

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
        graph.add_edges_from(self.confounded, direction="confounded")
        graph.add_nodes_from(self.latent, latent=True)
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

    def do(self, changes: Mapping[Name, Any]) -> Self:
        """Intervene on some variables.

        Args:
            changes: For each variable a value, one value for each row, a `Shift` or a new mechanism.

        Returns:
            A new model. If the intervention reaches the tail of a confounded edge, the model has a latent
            twin of that variable as it would have been without the intervention, which the head reads.

        Examples:
            >>> model = tscm.TSCM({"x": tscm.Continuous()})
            >>> model.do({"x": 2.0}).sample(2)["x"].tolist()
            [2.0, 2.0]
        """
        world = self.replaced(changes)
        affected = world.reached_by(changes)
        blocked = [(tail, head) for tail, head in world.confounded if tail in affected]
        return self._with_twins(world, affected, blocked) if blocked else world

    def replaced(self, changes: Mapping[Name, Any]) -> Self:
        """The model with the mechanisms of an intervention, but with no twins for its confounded edges."""
        if not isinstance(changes, Mapping):
            raise InputError(f"An intervention is a mapping {{name: value}}, not {changes!r:.60}.")
        columns = dict(zip(self.names, self.columns, strict=True))
        new = {
            name: intervened(self.column(name, "The intervention"), self[name], change, columns)
            for name, change in changes.items()
        }
        kept = [(a, b) for a, b in self.edges if b not in new or isinstance(changes[b], Shift)]
        added = [(parent, name) for name, mechanism in new.items() for parent in mechanism.parents]
        marks: dict[str, Any] = {
            "graph": [edge for edge in kept + added if edge[0] in columns],
            "uncertain": [edge for edge in self.uncertain if edge in kept],
            "confounded": [edge for edge in self.confounded if edge in kept],
        }
        return type(self)(self.mechanisms | new, **self._settings | marks)

    def reached_by(self, targets: Iterable[Name]) -> set[Name]:
        """The targets of an intervention, and the variables that it flows to."""
        causal = self.graph
        causal.remove_edges_from(self.confounded)
        return set().union(*({target, *nx.descendants(causal, target)} for target in targets))

    def with_ancestors(self, names: Iterable[Name]) -> set[Name]:
        graph = self.graph
        return set().union(*({name, *nx.ancestors(graph, name)} for name in names))

    def _with_twins(self, world: Self, affected: set[Name], blocked: list[Edge]) -> Self:
        """`world`, in which the head of each blocked edge reads a twin of its tail."""
        twinned = affected & self.with_ancestors(tail for tail, _ in blocked)
        twins = {name: self._twin_name(name) for name in self.names if name in twinned}
        mechanisms: dict[Name, Any] = world.mechanisms
        columns = list(self.columns)
        for head in dict.fromkeys(head for _, head in blocked):
            instead = {tail: twins[tail] for tail, other in blocked if other == head}
            mechanisms[head] = Reading.of(world[head], self.column(head), instead)
        for name, twin in twins.items():
            column = self.column(name)
            columns.append(replace(column, name=twin))
            mechanisms[twin] = Reading.of(self[name], column, twins)
            if shares_noise(self[name], world[name]):
                require_noise(self[name], name)
                mechanisms[twin] = Twin(mechanisms[twin], Reading.of(mechanisms[name], column, {}), name)

        # A later intervention must not flow into a twin either.
        into_twins = [(parent, twin) for twin in twins.values() for parent in mechanisms[twin].parents]
        moved = [(twins[a], b) if (a, b) in blocked else (a, b) for a, b in world.edges]
        return type(self)(
            mechanisms,
            columns=columns,
            graph=moved + into_twins,
            uncertain=world.uncertain,
            confounded=[edge for edge in world.confounded if edge not in blocked] + into_twins,
            latent=[*self.latent, *twins.values()],
        )

    def _twin_name(self, name: Name) -> str:
        twin = f"{name} without intervention"
        while twin in self.names:
            twin += "'"
        return twin

    def text_of(self, name: Name) -> str:
        """A variable and its mechanism, as a printed model shows them."""
        column = self.column(name)
        scaled = f", in the rules as ({name} - {column.offset!r}) / {column.unit!r}"
        heading = f"{name} ({column.kind}{scaled if column.is_rescaled else ''})"
        return f"{heading}\n{textwrap.indent(str(self[name]), '  ')}"

    def __repr__(self) -> str:
        return "\n".join(map(self.text_of, self.names))
