"""How often each edge and each direction comes back when the search is run on other halves of the rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from tscm._util.display import Displayed
from tscm._util.errors import InputError, whole_number
from tscm._util.files import PathName
from tscm.data.canonical import canonical
from tscm.data.experiments import Interventions
from tscm.data.notices import Notice
from tscm.data.preparing import Types, prepare
from tscm.search.discovery import MIN_ROWS, check_settings
from tscm.search.knowledge import Constraints, Knowledge
from tscm.search.result import as_text, empty_graph
from tscm.search.stability.resampling import Arrow, Checkpoint, Job, on_cluster, on_processes

EDGE_COLUMNS = ["cause", "effect", "frequency", "forward", "backward", "supported"]
MAJORITY = 0.5


@dataclass(frozen=True, eq=False, repr=False)
class Stability(Displayed):
    """What the searches of the resamples agree on.

    Attributes:
        edges: One row for each pair that any search linked, pointing its commoner way. The figures are shares
            of all the resamples: `forward` has cause -> effect, `backward` has the reverse, `frequency` has
            either, and `supported` has cause -> effect with a direction that is supported or given.
        graph: The consensus, a DAG of the pairs that at least half of the searches linked. Its edges have
            those figures, a mean `strength` and a `direction`.
        resamples: The number of searches.
        notices: What a user should know about how the table was read and resampled.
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
    interventions: Interventions = None,
    workers: int | None = None,
    client: Any = None,
    checkpoint: PathName | None = None,
    progress: Callable[[str], None] | None = None,
) -> Stability:
    """Search many random halves of a table, and count the edges. One seed gives one result anywhere.

    The first five arguments and `interventions` are those of `discover`. Types are read from the whole table.

    Args:
        resamples: The number of searches.
        workers: Local processes, by default one a core and at most 8. With 1, the searches run in this one.
        client: A `dask.distributed.Client`, whose cluster then runs the searches.
        checkpoint: A file that keeps each finished search, so that another call goes on from there.
        progress: Called with a line of text as each search finishes.
    """
    check_settings(knowledge, preset, seed, None)
    _check(resamples, workers, client)
    typed, knowledge = prepare(table, types, interventions), knowledge or Knowledge()
    typed = canonical(typed, seed, typed.rows)
    if typed.rows < 2 * MIN_ROWS or len(typed.all_names) < 2:
        raise InputError(
            f"The table has {typed.rows} rows and {len(typed.all_names)} columns, which is too few. "
            f"Resampling needs {2 * MIN_ROWS} rows and two columns."
        )
    constraints, job = knowledge.constraints(typed), Job(typed, knowledge, preset, int(seed))
    saved = Checkpoint(checkpoint, job)
    if waiting := [index for index in range(resamples) if index not in saved.done]:
        runs = on_cluster(job, waiting, client) if client else on_processes(job, waiting, workers)
        with closing(runs):
            for count, (index, arrows) in enumerate(runs, resamples - len(waiting) + 1):
                saved.add(index, arrows)
                if progress:
                    progress(f"Searched {count} of {resamples} resamples")
    return _summary(job, constraints, [saved.done[index] for index in range(resamples)])


def _check(resamples: Any, workers: Any, client: Any) -> None:
    whole_number(resamples, "resamples", 1)
    whole_number(1 if workers is None else workers, "workers", 1)
    if client is not None and not hasattr(client, "scheduler_info"):
        raise InputError(f"`client` must be a dask.distributed.Client, not {client!r:.60}.")
    if client is not None and workers is not None:
        raise InputError("Pass `workers` for local processes or `client` for a cluster, not both.")


def _summary(job: Job, constraints: Constraints, searches: Sequence[Sequence[Arrow]]) -> Stability:
    table, names = job.table, job.table.names
    seen: dict[tuple[int, int], list[Arrow]] = defaultdict(list)
    for arrows in searches:
        for arrow in arrows:
            seen[arrow.cause, arrow.effect].append(arrow)

    def figures(a: int, b: int) -> dict[str, float]:
        forward, backward = seen.get((a, b), []), seen.get((b, a), [])
        counts = len(forward) + len(backward), len(forward), len(backward), sum(x.sure for x in forward)
        return {key: count / len(searches) for key, count in zip(EDGE_COLUMNS[2:], counts, strict=True)}

    def rank(edge: tuple[int, int]) -> tuple[Any, ...]:
        shares = figures(*edge)
        return not constraints.required[edge], -shares["forward"], -shares["supported"], edge

    ranked, graph = sorted(seen, key=rank), empty_graph(table)
    common = [edge for edge in ranked if figures(*edge)["frequency"] >= MAJORITY]
    for a, b in _acyclic(common, constraints.max_parents):
        shares = figures(a, b)
        direction = "supported" if shares["supported"] >= MAJORITY else "uncertain"
        direction = direction if constraints.allowed[b, a] else "given"
        strength = float(np.mean([arrow.strength for arrow in seen[a, b]]))
        graph.add_edge(names[a], names[b], strength=strength, direction=direction, **shares)

    commoner = {frozenset(edge): edge for edge in reversed(ranked)}.values()
    rows = [[names[a], names[b], *figures(a, b).values()] for a, b in sorted(commoner, key=rank)]
    edges = pd.DataFrame(rows, columns=EDGE_COLUMNS, dtype=object)
    edges = edges.astype(dict.fromkeys(EDGE_COLUMNS[2:], float))
    edges = edges.sort_values("frequency", ascending=False, kind="stable", ignore_index=True)
    return Stability(edges, graph, len(searches), (*table.notices, *job.notices(len(searches))))


def _acyclic(edges: Sequence[tuple[int, int]], max_parents: int) -> Iterator[tuple[int, int]]:
    """Each edge in turn, unless it would close a cycle or give a node too many parents."""
    kept = nx.DiGraph()
    for cause, effect in edges:
        kept.add_nodes_from([cause, effect])
        if kept.in_degree(effect) < max_parents and not nx.has_path(kept, effect, cause):
            kept.add_edge(cause, effect)
            yield cause, effect
