"""The searches behind `stability`: what one is, where they run, and the file that keeps the finished ones."""

from __future__ import annotations

import hashlib
import json
import os
import threading
import time
import warnings
from collections import Counter
from collections.abc import Generator, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import joblib
import numpy as np

from tscm._util.compilation_cache import heal_cache
from tscm._util.errors import InputError
from tscm._util.files import PathName, replacing, require_writable
from tscm.data.notices import Notice
from tscm.data.table import Table
from tscm.inference.rows.widening import without_flat
from tscm.search.discovery import MIN_ROWS, Searcher
from tscm.search.knowledge import Knowledge
from tscm.search.series.levels import search_levels
from tscm.search.series.showing import shown_graph

MAX_WORKERS = 8  # each search already uses several cores, and each process holds its own JAX
FORMAT = "tscm stability checkpoint"
_KILLED = (
    "A worker was killed, perhaps for lack of memory. Run it again, with fewer workers. "
    "With a checkpoint (--checkpoint FILE), a run resumes from the searches that had finished."
)


class Arrow(NamedTuple):
    """An edge of one search, between positions in `Table.columns`."""

    cause: int
    effect: int
    strength: float
    sure: bool  # whether its direction is supported or given
    confounded: bool = False


Runs = Generator[tuple[int, list[Arrow]], None, None]
"""Each resample's number and edges, as they finish."""


@dataclass(frozen=True, eq=False)
class Job:
    """Everything that a resample's result depends on, but for its number."""

    table: Table
    knowledge: Knowledge
    preset: str
    seed: int
    rungs: Sequence[Any] = ()

    def rows(self, index: int) -> Annotated[np.ndarray, "half"]:
        """Half of the rows, and of each experiment's. None comes twice, or it would vouch for itself."""
        generator, units = np.random.default_rng([self.seed, index]), self.table.units
        if units is not None and units.max() + 1 >= 2 * MIN_ROWS:  # half of the units, each with all its rows
            return np.flatnonzero(generator.permutation(units.max() + 1)[units] % 2)
        rows = generator.permutation(self.table.rows)
        targets = self.table.intervened[self.table.intervened.any(axis=1)]
        if len(targets):  # put the rows of each experiment together, still shuffled
            rows = rows[np.lexsort(targets[:, rows])]
        return rows[::2]

    def resample(self, index: int) -> Table:
        """The table on those rows, with any column that no longer varies set aside."""
        return without_flat(self.table.take(self.rows(index)))

    def run(self, index: int) -> tuple[int, list[Arrow]]:
        sample, required = self.resample(index), self.knowledge.required
        edges = dict.fromkeys(required, (0.0, True, False))
        if len(sample.columns) > 1:
            possible = [edge for edge in required if sample.set_aside.keys().isdisjoint(edge)]
            known = replace(self.knowledge, required=possible)
            graph = search_levels(sample, known, Searcher(self.preset, self.seed, self.rungs)).graph
            graph = shown_graph(graph, sample, known) if sample.context or sample.units is not None else graph
            for cause, effect, data in graph.edges(data=True):
                sure = data["direction"] in ("supported", "given")
                edges[cause, effect] = float(data["strength"]), sure, data["direction"] == "confounded"
        position = self.table.names.index
        return index, [Arrow(position(a), position(b), *figures) for (a, b), figures in edges.items()]

    def notices(self, resamples: int) -> list[Notice]:
        flat = Counter(name for index in range(resamples) for name in self.resample(index).set_aside)
        return [
            Notice(
                "resampling",
                f"Column {name!r} is constant in {flat[name]} of {resamples} resamples, "
                "and has no edge there.",
                [name],
            )
            for name in self.table.names
            if name in flat
        ]

    def fingerprint(self) -> dict[str, Any]:
        table, rules = self.table, self.knowledge.constraints(self.table)
        groups = sorted(sorted(map(repr, group)) for group in table.dependent)
        return {
            "version of tscm": version("tscm"),
            "preset": self.preset,
            "seed": self.seed,
            "list of rungs": [rung.name for rung in self.rungs],
            "table": _digest(
                (table.columns, groups), table.values, table.intervened, table.effective_weights
            ),
            "choice of units": _digest(None, np.zeros(0) if table.units is None else table.units),
            "knowledge": _digest(rules.max_parents, rules.allowed, rules.required),
        }


def _digest(facts: Any, *arrays: np.ndarray) -> str:
    digest = hashlib.sha256(ascii(facts).encode())
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def on_processes(job: Job, indices: Sequence[int], workers: int | None) -> Runs:
    """Loky spawns interpreters that do not import the user's script, which so needs no `__main__` guard."""
    count = min(workers or min(joblib.cpu_count(), MAX_WORKERS), len(indices))
    with joblib.parallel_config("loky", initializer=_start_worker, initargs=(os.getpid(),)):
        pool = joblib.Parallel(count, batch_size=1, return_as="generator_unordered")
    runs = pool(joblib.delayed(job.run)(index) for index in indices)
    try:
        for run in runs:  # noqa: UP028, since `yield from` would close it first
            yield run
    except BrokenExecutor as error:
        raise ChildProcessError(_KILLED) from error
    finally:
        with warnings.catch_warnings(action="ignore"):  # that an interruption leaves tasks undone
            runs.close()


def _start_worker(parent: int) -> None:
    """Make a worker end with its parent, however that dies. It would live on, and hold the parent's pipes."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.name == "posix":  # elsewhere an orphan is given no other parent
        threading.Thread(target=watch, daemon=True).start()
    heal_cache()


def on_cluster(job: Job, indices: Sequence[int], client: Any) -> Runs:
    from distributed import KilledWorker, as_completed

    # The result of a task can be made again when its worker dies, and scattered data cannot.
    shared = client.submit(replace, job, pure=False)
    futures = [client.submit(Job.run, shared, index, pure=False) for index in indices]
    try:
        for future in as_completed(futures, loop=client.loop):
            yield future.result()
    except KilledWorker as error:
        raise ChildProcessError(_KILLED) from error
    finally:
        client.cancel([*futures, shared])


class Checkpoint:
    """The finished resamples of one job. With a path, each is saved as it is added."""

    def __init__(self, path: PathName | None, job: Job) -> None:
        self.path = path
        self.done: dict[int, list[Arrow]] = {}
        if path is None:
            return
        require_writable(path)
        self.fingerprint = job.fingerprint()
        if (file := Path(path).expanduser()).exists() and file.stat().st_size:
            self._read(file)

    def _read(self, file: Path) -> None:
        try:
            saved = json.loads(file.read_bytes())[FORMAT]
            self.done = {int(index): [Arrow(*x) for x in arrows] for index, arrows in saved["done"].items()}
            changed = [key for key, value in self.fingerprint.items() if saved[key] != value]
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            raise InputError(f"{file} is not a checkpoint, or is damaged. Name another file.") from None
        if changed:
            raise InputError(
                f"The checkpoint {file} is from a run with a different {changed[0]}. "
                "Delete it, or name another file."
            )

    def add(self, index: int, arrows: list[Arrow]) -> None:
        self.done[index] = arrows
        if self.path is not None:
            with replacing(self.path) as temporary:
                temporary.write_text(json.dumps({FORMAT: self.fingerprint | {"done": self.done}}))
