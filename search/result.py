"""What a search found."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import networkx as nx
import pandas as pd

from tscm._util.display import Displayed
from tscm.data.columns import Kind, Name
from tscm.data.notices import Notice
from tscm.data.table import Table
from tscm.inference.protocols import Fit, Learner
from tscm.search.arrows.questions import Question, questions
from tscm.search.arrows.support import untested
from tscm.search.knowledge import Knowledge
from tscm.search.presets import Search

if TYPE_CHECKING:
    from tscm.inference.effects.result import Estimate
    from tscm.inference.ladder.family import Rung
    from tscm.model.tscm import TSCM

EDGE_COLUMNS = ["cause", "effect", "strength", "direction", "evidence", "confidence"]
SHOWN_QUESTIONS = 3


@dataclass(frozen=True, eq=False, repr=False)
class Discovery(Displayed):
    """A causal graph, the evidence for it, and the model that it gives.

    Attributes:
        graph: A DAG over all the columns. Nodes have a `type`, and edges have the columns of `edges`.
        table: The typed table.
        notices: What a user should know about how the table was read and searched.
        settings: The preset, the seed, the rows and any knowledge.
        stopped_early: Whether the time budget ran out.
        learner: What fits the mechanisms of `model`, if not the ladder.
        further_rungs: The user's own rungs of the ladder.
        knowledge: What the search was told.

    Examples:
        >>> truth = tscm.random_model(columns=3, edges=2, seed=1)
        >>> found = tscm.discover(truth.sample(1000))
        >>> found.model.names
        ('x0', 'x1', 'x2')
    """

    graph: nx.DiGraph
    table: Table
    notices: tuple[Notice, ...]
    settings: Mapping[str, Any]
    stopped_early: bool
    learner: Callable[[Table], Learner] | None
    further_rungs: Sequence[Rung] = ()
    knowledge: Knowledge | None = None

    @property
    def edges(self) -> pd.DataFrame:
        """One row an edge, strongest first.

        `strength` is the log-likelihood that the edge adds, in nats a row. `evidence` is the number of
        standard errors by which the best graph with the arrow reversed fits worse. `confidence` is the chance
        that the cause really is a cause of the effect, direct or not. `direction` is "confounded" if the
        chance of a hidden cause of both is above 0.55, "given" if knowledge rules out the reverse,
        "supported" if the confidence is 0.88 or more, and else "uncertain".
        """
        rows = [{"cause": a, "effect": b, **data} for a, b, data in self.graph.edges(data=True)]
        rows.sort(key=lambda row: -row["strength"])
        lag = {"lag": int} if any("lag" in row for row in rows) else {}
        frame = pd.DataFrame(rows, columns=[*EDGE_COLUMNS, *lag], dtype=object)
        figures = dict.fromkeys(["strength", "evidence", "confidence"], float)
        return frame.astype({"direction": str, **figures, **lag})

    @cached_property
    def questions(self) -> list[Question]:
        """The few pairs whose order would settle most uncertain arrows, the most useful first."""
        return questions(self.graph, self.knowledge or Knowledge())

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
        from tscm.inference.assembling import model_of

        return model_of(self._fits, self.table, self.graph)

    @property
    def rungs(self) -> dict[Name, str]:
        """The name of the rung that gave each mechanism of `model`."""
        return {name: fit.rung for name, fit in self._fits.items()}

    @cached_property
    def _fits(self) -> dict[Name, Fit]:
        from tscm.inference.assembling import fit_families

        return fit_families(self.table, self.graph, self.further_rungs, self.learner, self.settings["seed"])

    def estimate(self, treatment: Name, outcome: Name, **options: Any) -> Estimate:
        """`tscm.estimate` on the searched rows, adjusted as this graph and its tiers say."""
        from tscm.inference.effects.estimation import estimate

        if "adjust" not in options:
            tiers = self.knowledge.about(self.table.all_names).tiers if self.knowledge else ()
            options = {"graph": self.graph, "tiers": tiers or None} | options
        return estimate(self.table, treatment, outcome, **options)

    def __repr__(self) -> str:
        asked = map(str, self.questions[:SHOWN_QUESTIONS])
        return "\n".join([as_text(self.edges, self.notices), *asked])


def found_graph(search: Search, table: Table) -> nx.DiGraph:
    """A finished search's graph on the user's own names, with its strongest edges first."""
    graph, names = empty_graph(table), search.table.names
    for edge, strength in sorted(search.strengths.items(), key=lambda item: -item[1]):
        verdict = search.verdicts.get(edge) or untested(edge, search.constraints)
        cause, effect = (names[end] for end in edge)
        graph.add_edge(cause, effect, strength=strength, **verdict._asdict())
    return graph


def empty_graph(table: Table) -> nx.DiGraph:
    """Every variable of the user's table, with its `type`."""
    kinds, graph = {column.name: column.kind for column in table.columns}, nx.DiGraph()
    graph.add_nodes_from((name, {"type": kinds.get(name, "set aside")}) for name in table.all_names)
    return graph


def as_text(edges: pd.DataFrame, notices: tuple[Notice, ...]) -> str:
    text = edges.to_string(index=False, float_format="{:.2f}".format) if len(edges) else "No edges."
    return "\n".join([text, *notices])
