"""What each command does."""

import json
import math
from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import tscm
from tscm._util.errors import InputError, unknown_name, whole_number, whole_seed
from tscm.app.cli import arguments, terminal
from tscm.app.cli.effect import effect
from tscm.app.io.tables.writing import write_pieces
from tscm.data.names import spelled
from tscm.data.preparing import prepare
from tscm.model.graph import MEANINGS, arrow_text, label_of

_PIECE_ROWS, _PIECE_CELLS = 2**22, 2**25  # the most that is drawn and written at once
_QUESTIONS = 3  # that `discover` prints


def run(options: Namespace) -> None:
    whole_seed(getattr(options, "seed", 0))
    whole_number(getattr(options, "rows", 0), "rows")
    arguments.check_outputs(options)
    commands = (discover, stability, inspect, fit, sample, score, check, simulate, direction, effect, impute)
    {command.__name__: command for command in commands}[options.command](options)


def discover(options: Namespace) -> None:
    found = _search(tscm.discover, options, time_budget=options.time_budget)
    if options.model_out:
        found.model.save(options.model_out)
    if options.report_out:
        title = None if options.file == "-" else Path(options.file).name
        tscm.write_report(found, options.report_out, title=title)

    if options.json:
        fields = ("types", "edges", "set_aside", "notices", "stopped_early")
        asked = [
            {"first": x.first, "second": x.second, "settles": x.settles, "text": str(x)}
            for x in found.questions
        ]
        _print_json({field: getattr(found, field) for field in fields} | {"questions": asked})
        return
    kinds = {name: kind for name, kind in found.graph.nodes.data("type") if name not in found.table.context}
    terminal.show(pd.DataFrame({"column": list(map(str, kinds)), "type": list(kinds.values())}))
    print()
    _show_edges(found.edges)
    if found.questions:
        print("", *found.questions[:_QUESTIONS], sep="\n")


def stability(options: Namespace) -> None:
    settings = {"resamples": options.resamples, "workers": options.workers}
    with arguments.client(options) as client:
        found = _search(tscm.stability, options, client=client, checkpoint=options.checkpoint_out, **settings)
    if options.json:
        consensus = [{"cause": a, "effect": b, **data} for a, b, data in found.graph.edges.data()]
        _print_json({"resamples": found.resamples, "pairs": found.edges, "edges": consensus})
    else:
        terminal.show(found.edges)
        print(f"\nShares of {found.resamples} searches. Forward is cause -> effect; frequency is either way.")


def inspect(options: Namespace) -> None:
    frame = arguments.table(options)
    names = frame.columns.tolist()
    types, interventions = arguments.types(options, names), arguments.interventions(options, names)
    columns = tscm.inspect(frame, types, interventions=interventions).reset_index()
    if options.json:
        _print_json({"rows": len(frame), "columns": columns})
    else:
        print(f"{len(frame):,} rows\n")
        terminal.show(columns)


def fit(options: Namespace) -> None:
    from tscm.inference.rows.declaring import Declaration, read_rows

    frame = arguments.table(options)
    names = frame.columns.tolist()
    graph, reading = tscm.read_graph(options.graph, names), arguments.reading(options, names)
    for cause, child in graph.edges:
        both_ways = cause != child and graph.has_edge(child, cause)
        if both_ways and not (graph[cause][child].get("lag") or graph[child][cause].get("lag")):
            raise InputError(
                f"{options.graph} gives no direction between {cause!r} and {child!r}. Choose one."
            )
    declared = Declaration(**{key: x for key, x in reading.items() if key not in ("types", "interventions")})
    rows = read_rows(frame, reading["types"], reading["interventions"], declared)
    model = (
        tscm.fit(frame, graph, seed=options.seed, **reading)
        if rows.line
        else tscm.fit(rows.table, graph, seed=options.seed)
    )
    terminal.notice(*rows.table.notices)
    if options.model_out:
        model.save(options.model_out)
        terminal.notice(
            f"Saved {len(model.names)} variables and {len(model.graph.edges)} edges to {options.model_out}."
        )
    else:
        print("\n".join(map(terminal.printable, str(model).split("\n"))))


def sample(options: Namespace) -> None:
    model = arguments.model(options)
    changes = arguments.changes(options, model.names)
    if isinstance(model, tscm.TSCM):
        if given := [flag for flag in ("at", "history", "paths") if getattr(options, flag) is not None]:
            raise InputError(f"--{given[0]} needs a model with time. Fit one with --time.")
        _write_sample(model.do(changes), options, options.missing)
        return
    if options.missing:
        raise InputError("--missing needs a model without time.")
    history = arguments.as_in(model, partial(tscm.read_table, options.history)) if options.history else None
    if options.rows * (options.paths or 1) * len(model.names) > _PIECE_CELLS:
        raise InputError(
            f"A sample of a series holds up to {_PIECE_CELLS:,} cells. Ask for fewer rows or paths."
        )
    drawn = model.sample(
        options.rows, options.seed, paths=options.paths, history=history, do=changes or None, at=options.at
    )
    tscm.write_table(drawn, options.table_out or "-")


def score(options: Namespace) -> None:
    model, frame = arguments.model_and_table(options)
    scores = pd.DataFrame({"log_prob": model.log_prob(frame, seed=options.seed)}, frame.index)
    if options.by_variable:
        scores = scores.join(model.contributions(frame).rename(columns="log_prob({})".format))
    tscm.write_table(scores, options.table_out or "-")
    terminal.notice(
        f"The mean log-likelihood of {len(scores):,} rows is {scores['log_prob'].mean():.4f} nats."
    )


def impute(options: Namespace) -> None:
    model, frame = arguments.model_and_table(options)
    filled = model.impute(frame, options.seed)
    tscm.write_table(filled, options.table_out or "-")
    terminal.notice(f"Filled {frame.isna().sum().sum() - filled.isna().sum().sum():,} missing cells.")


def check(options: Namespace) -> None:
    model, frame = arguments.model_and_table(options)
    interventions = arguments.interventions(options, frame.columns.tolist())
    found = tscm.check_model(model, frame, interventions=interventions, seed=options.seed)
    variables, problems = found.variables.reset_index(), [problem.text for problem in found.problems]
    samples = found.samples
    if options.json:
        result = {"passed": found.passed, "problems": problems, "variables": variables, "pairs": found.pairs}
        figures = ("auc", "error", "copied", "repeated")
        _print_json(result | {"samples": samples and {name: getattr(samples, name) for name in figures}})
    else:
        terminal.show(variables)
        sentences = [*found.verdict, samples] if samples else found.verdict
        print("", *map(terminal.printable, sentences), sep="\n")


def simulate(options: Namespace) -> None:
    flags = ("columns", "edges", "mix", "leaves", "noise", "cuts")
    settings = {flag: getattr(options, flag) for flag in flags}
    settings |= {"graph": options.family, "seed": options.seed}
    model = tscm.random_model(**{name: value for name, value in settings.items() if value is not None})
    if options.graph_out:
        tscm.write_graph(model.graph, options.graph_out)
    if options.model_out:
        model.save(options.model_out)
    _write_sample(model, options)


def direction(options: Namespace) -> None:
    frame = arguments.table(options)
    names = frame.columns.tolist()
    types, pair = arguments.types(options, names), [spelled(word, names) for word in options.pair]
    if pair and (len(pair) != 2 or pair[0] == pair[1]):
        raise InputError("Name two different columns, or none for every pair. Quote a name that has spaces.")
    for name in pair:
        if name not in names:
            raise unknown_name("The pair", name, names)
    pair = pair or names
    table = prepare(frame[pair], {name: kind for name, kind in types.items() if name in pair})
    if len(pair) == 2:
        answer = tscm.direction(table, method=options.method, seed=options.seed)
        if options.json:
            _print_json({"cause": answer.cause, **vars(answer)})
        else:
            print(terminal.printable(answer))
        return
    answers = tscm.directions(table, method=options.method, seed=options.seed)
    terminal.notice(*table.notices)
    if options.json:
        _print_json({"pairs": answers})
    else:
        terminal.show(answers[["lean", "other", "supported", "reason"]])


def _search(search: Callable[..., Any], options: Namespace, **settings: Any) -> Any:
    """Run `discover` or `stability`, show its progress and notices, and write its graph."""
    frame = arguments.table(options)
    names = frame.columns.tolist()
    settings |= arguments.reading(options, names) | {"knowledge": arguments.knowledge(options, names)}
    arguments.check_graph_format(options.graph_out, names)
    with terminal.progress() as report:
        found = search(frame, preset=options.preset, seed=options.seed, progress=report, **settings)
    terminal.notice(*found.notices)
    if options.graph_out:
        tscm.write_graph(found.graph, options.graph_out)
    return found


def _show_edges(edges: pd.DataFrame) -> None:
    if edges.empty:
        print("No edges were found.")
        return
    shown = edges.astype({"cause": str, "effect": str})
    labels = [label_of(data) for data in edges.to_dict("records")]
    shown.insert(1, "", [arrow_text(label.marks) if label.settled else "-?>" for label in labels])
    terminal.show(shown)
    print("\nstrength: the log-likelihood that the edge gains, in nats a row")
    print("evidence: the standard errors by which the reverse arrow fits worse")
    print("confidence: the chance that the cause really is a cause of the effect, direct or not")
    if "lag" in edges:
        print("lag: the steps from the cause to its effect")
    for mark, meaning in MEANINGS.items():
        if mark in edges["direction"].values:
            print(f"{mark}: {meaning}")


def _write_sample(model: "tscm.TSCM", options: Namespace, missing: bool = False) -> None:
    write_pieces(_pieces(model, options.rows, options.seed, missing), options.table_out or "-", options.rows)


def _pieces(model: "tscm.TSCM", rows: int, seed: int, missing: bool) -> Iterator[pd.DataFrame]:
    """A sample of any length. The first piece is that of `seed`, and the others have derived seeds."""
    length = min(_PIECE_ROWS, _PIECE_CELLS // len(model.names))
    yield model.sample(min(rows, length), seed, missing=missing)
    for start in range(length, rows, length):
        derived = np.random.SeedSequence([seed, start]).generate_state(1, np.uint64)
        yield model.sample(min(rows - start, length), int(derived[0]), missing=missing)


def _print_json(content: Mapping[str, Any]) -> None:
    def plain(value: Any) -> Any:
        if isinstance(value, pd.DataFrame):
            value = value.to_dict("records")
        if isinstance(value, Mapping):
            return {str(key): plain(entry) for key, entry in value.items()}
        if isinstance(value, list | tuple):
            return [plain(entry) for entry in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    print(json.dumps(plain(content), indent=2, default=str))
