"""How often each edge and each direction comes back when the search is run on other halves of the rows."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np
import pandas as pd

from tscm._util.display import Displayed
from tscm._util.errors import InputError, whole_number
from tscm._util.files import PathName
from tscm.data.canonical import canonical
from tscm.data.columns import Name
from tscm.data.experiments import Interventions
from tscm.data.notices import Notice
from tscm.data.preparing import Types
from tscm.data.table import Table
from tscm.inference.rows.declaring import Declaration, read_rows
from tscm.inference.rows.widening import widened
from tscm.search.discovery import MIN_ROWS, check_settings, with_units, without_described
from tscm.search.knowledge import Constraints, Knowledge
from tscm.search.result import as_text, empty_graph
from tscm.search.series.showing import by_variable, shown_constraints, with_lags_marked
from tscm.search.stability.resampling import Arrow, Checkpoint, Job, on_cluster, on_processes

if TYPE_CHECKING:
    from tscm.inference.ladder.family import Rung

SHARES = ["frequency", "forward", "backward", "supported", "confounded"]
MAJORITY = 0.5  # the median graph has the least mean distance to the searches' graphs

Arc = tuple[int, int]
"""A cause and its effect, by position in `Table.columns`."""


@dataclass(frozen=True, eq=False, repr=False)
class Stability(Displayed):
    """What the searches of the resamples agree on.

    Attributes:
        edges: One row for each pair that any search linked, pointing its commoner way. The figures are shares
            of all the resamples: `forward` has cause -> effect, `backward` has the reverse, `confounded` has
            cause <-> effect, and `frequency` has any of these. `supported` has cause -> effect with a
            direction that is supported or given.
        graph: The consensus, a DAG of the pairs that at least half of the searches linked. Its edges have
            those figures, a mean `strength` and a `direction`.
        resamples: The number of searches.
        notices: What a user should know about how the table was read and resampled.

    Examples:
        >>> table = tscm.random_model(columns=3, edges=2, seed=1).sample(200, seed=0)
        >>> stable = tscm.stability(table, preset="fast", resamples=2, workers=1)
        >>> list(stable.edges.columns)
        ['cause', 'effect', 'frequency', 'forward', 'backward', 'supported', 'confounded']
    """

    edges: pd.DataFrame
    graph: nx.DiGraph
    resamples: int
    notices: tuple[Notice, ...]

    def __repr__(self) -> str:
        return as_text(self.edges, self.notices)


def stability(
    table: Any,
    types: Types | None = None,
    knowledge: Knowledge | None = None,
    preset: str = "default",
    seed: int = 0,
    *,
    resamples: int = 50,
    time: Name = None,
    lags: int | None = None,
    unit: Any = None,
    weights: Any = None,
    frequencies: bool | None = None,
    interventions: Interventions = None,
    rungs: Sequence[Rung] = (),
    workers: int | None = None,
    client: Any = None,
    checkpoint: PathName | None = None,
    progress: Callable[[str], None] | None = None,
) -> Stability:
    """Search many random halves of a table, and count the edges. One seed gives one result anywhere.

    Args:
        table: A table, as `discover` takes it. Types are read from the whole of it.
        types: The types of any columns that should not be inferred.
        knowledge: Facts that every search must agree with.
        preset: The preset of each search.
        seed: Chooses the halves.
        resamples: The number of searches.
        time: The column of times, as in `discover`. A row is then resampled together with its past.
        lags: The longest lag, as in `discover`.
        unit: The rows' units, as in `discover`. Where there are 20 or more, whole units are resampled.
        weights: Frequencies or sampling weights, as in `discover`.
        frequencies: Whether the weights count copies of a row.
        interventions: The rows in which an experiment set each variable, as `discover` takes them.
        rungs: Further kinds of mechanism, each a `tscm.Rung`, for the ladder to try beside its own.
        workers: Local processes, by default one a core and at most 8. With 1, the searches run in this one.
        client: A `dask.distributed.Client`, whose cluster then runs the searches.
        checkpoint: A file that keeps each finished search, so that another call goes on from there.
        progress: Called with a line of text as each search finishes.

    Returns:
        The share of the searches that found each edge, and their consensus graph.

    Examples:
        >>> import numpy as np
        >>> x, noise = np.random.default_rng(0).normal(size=(2, 200))
        >>> stable = tscm.stability({"x": x, "y": 2 * x + noise}, preset="fast", resamples=4, workers=1)
        >>> stable.edges["frequency"].tolist()
        [1.0]
    """
    check_settings(knowledge, preset, seed, None)
    _check(resamples, workers, client)
    declared = Declaration(time, lags, unit, weights, frequencies)
    rows, knowledge = read_rows(table, types, interventions, declared), without_described(knowledge, declared)
    typed = widened(with_units(rows, declared, knowledge), lags, knowledge.names)
    typed = canonical(typed, seed, typed.rows)
    if typed.rows < 2 * MIN_ROWS or len(typed.all_names) < 2:
        raise InputError(
            f"The table has {typed.rows} rows and {len(typed.all_names)} columns, which is too few. "
            f"Resampling needs {2 * MIN_ROWS} rows and two columns."
        )
    constraints, job = shown_constraints(typed, knowledge), Job(typed, knowledge, preset, int(seed), rungs)
    saved = Checkpoint(checkpoint, job)
    if waiting := [index for index in range(resamples) if index not in saved.done]:
        runs = on_cluster(job, waiting, client) if client else on_processes(job, waiting, workers)
        with closing(runs):
            for count, (index, arrows) in enumerate(runs, resamples - len(waiting) + 1):
                saved.add(index, arrows)
                if progress:
                    progress(f"Searched {count} of {resamples} resamples")

    tally = _Tally([saved.done[index] for index in range(resamples)], constraints)
    edges, graph = _pairs(tally, typed), _consensus(tally, typed)
    if rows.line:
        edges, graph = by_variable(edges, typed), with_lags_marked(graph, typed)
    return Stability(edges, graph, int(resamples), (*typed.notices, *job.notices(resamples)))


def _check(resamples: Any, workers: Any, client: Any) -> None:
    whole_number(resamples, "resamples", 1)
    whole_number(1 if workers is None else workers, "workers", 1)
    if client is not None and not hasattr(client, "scheduler_info"):
        raise InputError(f"`client` must be a dask.distributed.Client, not {client!r:.60}.")
    if client is not None and workers is not None:
        raise InputError("Pass `workers` for local processes or `client` for a cluster, not both.")


class _Tally:
    """The edges of all the searches. A confounded pair counts for neither direction."""

    def __init__(self, searches: Sequence[Sequence[Arrow]], constraints: Constraints) -> None:
        self.searches, self.constraints = len(searches), constraints
        self.arrows: dict[Arc, list[Arrow]] = defaultdict(list)
        self.confounded: dict[Arc, list[Arrow]] = defaultdict(list)  # each under both of its orders
        for arrow in itertools.chain(*searches):
            if arrow.confounded:
                self.confounded[arrow.cause, arrow.effect].append(arrow)
                self.confounded[arrow.effect, arrow.cause].append(arrow)
            else:
                self.arrows[arrow.cause, arrow.effect].append(arrow)

    def shares(self, arc: Arc) -> dict[str, float]:
        forward, backward = self.arrows.get(arc, []), self.arrows.get(arc[::-1], [])
        confounded = self.confounded.get(arc, [])
        counts = {
            "frequency": len(forward) + len(backward) + len(confounded),
            "forward": len(forward),
            "backward": len(backward),
            "supported": sum(arrow.sure for arrow in forward),
            "confounded": len(confounded),
        }
        return {name: count / self.searches for name, count in counts.items()}

    def direction(self, arc: Arc) -> str:
        """The label that most of the searches gave. Half for an arrow and half against it settles nothing."""
        shares = self.shares(arc)
        if shares["confounded"] >= MAJORITY and shares["supported"] < MAJORITY:
            return "confounded"
        if not self.constraints.allowed[arc[::-1]]:
            return "given"
        return "supported" if shares["supported"] >= MAJORITY > shares["confounded"] else "uncertain"

    def strength(self, arc: Arc) -> float:
        return float(np.mean([x.strength for x in self.arrows.get(arc, []) + self.confounded.get(arc, [])]))

    def ranked(self) -> list[Arc]:
        """The arcs that were seen: required ones first, then the commonest, and confounded pairs last."""

        def rank(arc: Arc) -> tuple[Any, ...]:
            shares, required = self.shares(arc), self.constraints.required[arc]
            is_confounded = self.direction(arc) == "confounded"
            return not required, is_confounded, -shares["forward"], -shares["supported"], arc

        either_way = [arc for arc in self.confounded if self.constraints.allowed[arc]]
        return sorted({*self.arrows, *either_way}, key=rank)


def _pairs(tally: _Tally, table: Table) -> pd.DataFrame:
    """One row a pair, pointing its commoner way."""
    commoner: dict[frozenset[int], Arc] = {}
    for arc in tally.ranked():
        commoner.setdefault(frozenset(arc), arc)
    rows = [
        {"cause": table.names[a], "effect": table.names[b], **tally.shares((a, b))}
        for a, b in commoner.values()
    ]
    pairs = pd.DataFrame(rows, columns=["cause", "effect", *SHARES], dtype=object)
    pairs = pairs.astype(dict.fromkeys(SHARES, float))
    return pairs.sort_values("frequency", ascending=False, kind="stable", ignore_index=True)


def _consensus(tally: _Tally, table: Table) -> nx.DiGraph:
    """Each arc of the majority in turn, unless it would close a cycle or give a node too many parents."""
    graph = empty_graph(table)
    graph.remove_nodes_from(table.hidden)
    for arc in tally.ranked():
        shares, (cause, effect) = tally.shares(arc), (table.names[node] for node in arc)
        has_room = graph.in_degree(effect) < tally.constraints.max_parents
        if shares["frequency"] >= MAJORITY and has_room and not nx.has_path(graph, effect, cause):
            graph.add_edge(
                cause, effect, strength=tally.strength(arc), direction=tally.direction(arc), **shares
            )
    return graph
