"""From a command's flags to the tables, types, knowledge and paths that the library takes."""

import itertools
import os
import re
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

import tscm
from tscm._util.errors import InputError, unknown_name
from tscm._util.files import require_writable
from tscm.data.columns import Name
from tscm.data.names import spelled

_INPUTS = ("file", "model", "graph", "knowledge", "history")


def check_outputs(options: Namespace) -> None:
    """Refuse, before any work, an output that cannot be written or that would replace another named file."""
    inputs = [path for flag in _INPUTS if (path := getattr(options, flag, None))]
    outputs = [path for flag, path in vars(options).items() if flag.endswith("_out") and path is not None]
    for index, path in enumerate(outputs):
        if path == "-":
            if path != getattr(options, "table_out", None) or outputs.count(path) > 1:
                raise InputError(
                    "Only a table can be written to standard output. Name a file instead of '-'."
                )
            continue
        if any(_same_file(path, other) for other in inputs):
            raise InputError(f"{path} is an input, and will not be written over. Name another file.")
        if any(_same_file(path, other) for other in outputs[:index]):
            raise InputError(f"Two outputs would be written to {path}. Give each its own file.")
        require_writable(path)


def check_graph_format(path: str | None, names: Iterable[Name]) -> None:
    """Refuse, before a search, a graph file whose format is unknown or cannot hold the names."""
    import networkx as nx

    if path:
        with tempfile.TemporaryDirectory() as folder:
            tscm.write_graph(nx.empty_graph(list(names), nx.DiGraph), Path(folder, Path(path).name))


def table(options: Namespace, text: Iterable[str] = ()) -> pd.DataFrame:
    """The command's table, in which the columns named in `text` stay text."""
    flags = ("missing", "header", "decimal", "sheet", "encoding", "max_cells")
    given = {flag: value for flag in flags if (value := getattr(options, flag)) is not None}
    return tscm.read_table(options.file, text=text, **given)


def model_and_table(options: Namespace) -> tuple[Any, pd.DataFrame]:
    """A saved model, and the table with its columns named and its levels spelled as the model's are."""
    saved = model(options)
    return saved, as_in(saved, partial(table, options))


def model(options: Namespace) -> Any:
    """The command's saved model. Only `sample` and `score` take one with time."""
    saved = tscm.load(options.model)
    if not isinstance(saved, tscm.TSCM) and options.command not in ("sample", "score"):
        raise InputError(f"{options.model} is a model with time, which `tscm {options.command}` cannot use.")
    return saved


def as_in(saved: Any, read: Callable[..., pd.DataFrame]) -> pd.DataFrame:
    """A table that is `read` with its columns named and its levels spelled as a model's are."""
    worded = [str(c.name) for c in saved.columns if any(isinstance(level, str) for level in c.levels)]
    return read(text=worded).rename(columns=lambda name: spelled(str(name), saved.names))


def reading(options: Namespace, names: Sequence[Name]) -> dict[str, Any]:
    """The keywords that say how to read a table's columns and rows."""
    described = {flag: getattr(options, flag) for flag in ("time", "unit", "weights")}
    return {
        "types": types(options, names),
        "interventions": interventions(options, names),
        "lags": options.lags,
        "frequencies": options.frequencies,
        **{flag: spelled(word, names) for flag, word in described.items() if word is not None},
    }


def types(options: Namespace, names: Sequence[Name]) -> dict[Name, str]:
    return {name: kind for name, _, kind in _assignments("--type", options.type, names, "=")}


def interventions(options: Namespace, names: Sequence[Name]) -> Name:
    return None if options.interventions is None else spelled(options.interventions, names)


def changes(options: Namespace, names: Sequence[Name]) -> dict[Name, Any]:
    """What `--do` sets and shifts."""
    found: dict[Name, Any] = {}
    for name, sign, value in _assignments("--do", options.do, names, "[-+]?="):
        if sign == "=":
            found[name] = value
            continue
        try:
            found[name] = tscm.Shift(float(value) if sign == "+=" else -float(value))
        except ValueError:
            raise InputError(f"--do shifts {name!r} by {value!r}, which is not a number.") from None
    return found


def knowledge(options: Namespace, names: Sequence[Name]) -> "tscm.Knowledge":
    """The knowledge in the flags, together with that in the file."""

    def named(entries: list[list[str]]) -> list[Any]:
        return [[spelled(word, names) for word in entry] for entry in entries]

    filed = tscm.Knowledge.read(options.knowledge, names) if options.knowledge else tscm.Knowledge()
    if filed.tiers and options.tier:
        raise InputError(f"Both --tier and {options.knowledge} give tiers. Put them all in one place.")
    return tscm.Knowledge(
        tiers=filed.tiers or named(options.tier),
        required=[*filed.required, *named(options.require)],
        forbidden=[*filed.forbidden, *named(options.forbid)],
        max_parents=options.max_parents,
    )


def client(options: Namespace) -> AbstractContextManager[Any]:
    """The connection to the Dask scheduler, or None without one."""
    if options.scheduler is None:
        return nullcontext()
    try:
        from distributed import Client

        return Client(options.scheduler)
    except ImportError as error:
        raise InputError("--scheduler needs Dask. Install it with: pip install distributed") from error
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {options.scheduler}: {error}") from error


def _assignments(
    flag: str, texts: list[str], names: Sequence[Name], sign: str
) -> list[tuple[Name, str, str]]:
    """Each NAME=VALUE as its name, sign and value. Both the name and the value may hold a sign themselves."""
    found = []
    for text in texts:
        splits = []
        for match in re.finditer(f"(?=({sign}))", text):  # looking ahead finds the = inside += too
            name, value = text[: match.start()], text[match.end(1) :]
            splits.append((spelled(name.strip(), names), match[1], value.strip()))
        if not splits:
            raise InputError(f"{flag} takes a name, an equals sign and a value, not {text!r}.")
        known = [split for split in splits if split[0] in names]
        if not known:
            raise unknown_name(flag, splits[0][0], names)
        found.append(known[-1])
    for first, second in itertools.combinations(found, 2):
        if first[0] == second[0] and first != second:
            raise InputError(f"{flag} names {first[0]!r} twice. Keep one.")
    return found


def _same_file(output: str, other: str) -> bool:
    first, second = (os.path.realpath(os.path.expanduser(path)) for path in (output, other))
    try:
        return os.path.samestat(os.stat(first), os.fstat(0) if other == "-" else os.stat(second))
    except OSError:
        return first == second
