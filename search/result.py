"""What a search found."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import networkx as nx
import pandas as pd

from tscm._util.display import Displayed
from tscm.data.columns import Kind, Name
from tscm.data.notices import Notice
from tscm.data.table import Table
from tscm.inference.protocols import Learner

if TYPE_CHECKING:
    from tscm.model.tscm import TSCM

EDGE_COLUMNS = ["cause", "effect", "strength", "direction", "evidence"]


@dataclass(frozen=True, eq=False, repr=False)
class Discovery(Displayed):
    """A causal graph, the evidence for it, and the model that it gives.

    Attributes:
        graph: A DAG over all the columns. Nodes have a `type`, and edges have the columns of `edges`.
        table: The typed table.
        notices: What a user should know about how the table was read and searched.
        settings: The preset, the seed, the rows and any knowledge.
        stopped_early: Whether the time budget ran out.
        learner: What fits the mechanisms of `model`.
    """

    graph: nx.DiGraph
    table: Table
    notices: tuple[Notice, ...]
    settings: Mapping[str, Any]
    stopped_early: bool
    learner: Callable[[Table], Learner] | None

    @property
    def edges(self) -> pd.DataFrame:
        """One row an edge, strongest first.

        `strength` is the log-likelihood that the edge adds, in nats a row. `evidence` is the number of
        standard errors by which the best graph with the arrow reversed is worse. `direction` is "supported"
        if that is enough, "given" if knowledge rules out the reverse, and else "uncertain".
        """
        rows = [{"cause": a, "effect": b, **data} for a, b, data in self.graph.edges(data=True)]
        rows.sort(key=lambda row: -row["strength"])
        frame = pd.DataFrame(rows, columns=EDGE_COLUMNS, dtype=object)
        return frame.astype({"strength": float, "direction": str, "evidence": float})

    @property
    def partial_graph(self) -> nx.DiGraph:
        """The graph with an arc each way for every uncertain arrow."""
        graph, edges = self.graph.copy(), self.graph.edges(data=True)
        graph.add_edges_from((b, a, data) for a, b, data in edges if data["direction"] == "uncertain")
        return graph

    @property
    def types(self) -> dict[Name, Kind]:
        return {column.name: column.kind for column in self.table.columns}

    @property
    def set_aside(self) -> dict[Name, str]:
        """The columns that were not used, each with the reason."""
        return dict(self.table.set_aside)

    @cached_property
    def model(self) -> TSCM:
        """The fitted model, built on first use."""
        from tscm.inference.fitting import fit

        return fit(self.table, self.graph, learner=self.learner, seed=self.settings["seed"])

    def __repr__(self) -> str:
        return as_text(self.edges, self.notices)


def empty_graph(table: Table) -> nx.DiGraph:
    """Every variable of the user's table, with its `type`."""
    kinds, graph = {column.name: column.kind for column in table.columns}, nx.DiGraph()
    graph.add_nodes_from((name, {"type": kinds.get(name, "set aside")}) for name in table.all_names)
    return graph


def as_text(edges: pd.DataFrame, notices: tuple[Notice, ...]) -> str:
    text = edges.to_string(index=False, float_format="{:.2f}".format) if len(edges) else "No edges."
    return "\n".join([text, *notices])
