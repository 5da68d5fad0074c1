"""What a search of grouped rows or of a series found."""

from __future__ import annotations

import shlex
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np
import pandas as pd

from tscm._util.text import printable
from tscm.data.columns import Kind, Name
from tscm.data.series.clock import Clock
from tscm.data.series.names import present
from tscm.search.arrows.questions import Question, questions
from tscm.search.knowledge import Knowledge
from tscm.search.result import Discovery
from tscm.search.series.showing import by_variable

if TYPE_CHECKING:
    from tscm.inference.effects.result import Estimate
    from tscm.model.series.dynamic import DynamicTSCM


def fields_of(found: Discovery) -> dict[str, Any]:
    return {field.name: getattr(found, field.name) for field in fields(Discovery)}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GroupedDiscovery(Discovery):
    """The result for rows that depend on one another. Its graph and its model are those of single rows.

    Attributes:
        searched: The result on the widened table, whose graph has the context as further causes.
        units: The number of each row's unit, declared or detected, if the rows have any.
    """

    searched: Discovery
    units: np.ndarray | None

    def estimate(self, treatment: Name, outcome: Name, **options: Any) -> Estimate:
        """`tscm.estimate` with an interval that counts the units."""
        options = {"unit": self.units} | options
        return super().estimate(treatment, outcome, **options)


class StepQuestion(Question):
    """Does `first` come before `second` within one step?"""

    def __str__(self) -> str:
        first, second = printable(self.first), printable(self.second)
        yes, no = (shlex.join(["--forbid", present(a), b]) for a, b in ((second, first), (first, second)))
        return f"Within one step, does {first} come before {second}? If so, add {yes}. If not, add {no}."


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SeriesDiscovery(Discovery):
    """The result for a declared series.

    In `graph` and `table`, a lagged cause is a node and a column of its own, such as `x[t-1]`. In `edges` it
    is the cause `x`, with a `lag` of 1.

    Attributes:
        searched: The result on the widened table, whose graph has the trend and the seasons too.
        clock: How times were counted in steps.
        unit: The column of units, if any.

    Examples:
        >>> import numpy as np
        >>> x, noise = np.random.default_rng(0).normal(size=(2, 300))
        >>> table = {"day": range(300), "x": x, "y": np.roll(x, 1) + noise}
        >>> found = tscm.discover(table, time="day", preset="fast")
        >>> found.edges[["cause", "effect", "lag"]].values.tolist()
        [['x', 'y', 1]]
        >>> list(found.graph.edges)
        [('x[t-1]', 'y')]
    """

    searched: Discovery
    clock: Clock
    unit: Name = None

    @property
    def edges(self) -> pd.DataFrame:
        """`Discovery.edges`, with the steps from each cause to its effect as `lag`."""
        return by_variable(super().edges, self.table)

    @cached_property
    def questions(self) -> list[Question]:
        """`Discovery.questions`, about the order within one step. An answer rules out no lagged edge."""
        known = self.knowledge or Knowledge()

        def forbidding(cause: Name, effect: Name) -> Knowledge:
            return replace(known, forbidden=[*known.forbidden, (present(cause), effect)])

        return [
            StepQuestion(
                x.first, x.second, x.settles, forbidding(x.second, x.first), forbidding(x.first, x.second)
            )
            for x in questions(self.graph, known)
        ]

    @property
    def summary_graph(self) -> nx.DiGraph:
        """One arc for each cause and effect, with their `lags`. It may have cycles and loops."""
        graph = nx.DiGraph()
        graph.add_nodes_from(node for node in self.graph.nodes.items() if node[0] not in self.table.context)
        for (cause, effect), lags in self.edges.groupby(["cause", "effect"], sort=False)["lag"]:
            graph.add_edge(cause, effect, lags=tuple(sorted(lags)))
        return graph

    @property
    def types(self) -> dict[Name, Kind]:
        return {name: kind for name, kind in super().types.items() if name not in self.table.context}

    @cached_property
    def one_step(self) -> Discovery:
        """An ordinary result, in which the past, the trend and the seasons are columns like any other."""
        from tscm.inference.rows.series import one_step

        graph = self.graph.copy()
        for name in (name for name, own in self.table.context.items() if own.role == "clock"):
            graph.add_node(name, type="continuous")
            graph.add_edges_from(self.searched.graph.out_edges(name, data=True))
        table, graph = one_step(self.table, graph)
        return replace(Discovery(**fields_of(self)), graph=graph, table=table)

    @cached_property
    def model(self) -> DynamicTSCM:  # type: ignore[override]
        """The fitted model with time, built on first use."""
        from tscm.inference.rows.series import in_time

        return in_time(self.one_step.model, self.table, self.clock, self.unit)

    @property
    def rungs(self) -> dict[Name, str]:
        return {name: rung for name, rung in self.one_step.rungs.items() if name in self.types}

    def estimate(self, treatment: Name, outcome: Name, **options: Any) -> Estimate:
        """`tscm.estimate` on the lagged rows, adjusted for the past too. A treatment may be `x[t-1]`."""
        from tscm.inference.effects.estimation import estimate

        if "adjust" not in options and "graph" not in options:
            is_lagged = treatment in self.table.context
            options |= {"adjust": self._before(treatment)} if is_lagged else {"graph": self.searched.graph}
        options.setdefault("unit", self.table.units)
        return estimate(self.table, treatment, outcome, **options)

    def _before(self, treatment: Name) -> list[Name]:
        """What a lagged treatment cannot affect. One step's graph does not show the causes of the past."""
        _, source, steps, _ = self.table.context[treatment]
        affected = {source, *nx.descendants(self.graph, source)}
        earlier = [
            name
            for name, own in self.table.context.items()
            if own.role == "clock" or own.lag > steps or (own.lag == steps and own.source not in affected)
        ]
        return [name for name in self.table.names if name in earlier or name in self.table.roots - affected]
