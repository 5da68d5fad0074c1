"""The command `effect`."""

import json
from argparse import Namespace
from pathlib import Path
from typing import Any

import tscm
from tscm._util.errors import InputError, unknown_name
from tscm._util.files import replacing
from tscm.app.cli import arguments, terminal
from tscm.app.cli.options import PICTURES
from tscm.data.names import spelled


def effect(options: Namespace) -> None:
    from tscm.inference.effects.result import plain

    if options.plot_out and Path(options.plot_out).suffix.lower() not in PICTURES:
        raise InputError(
            f"Cannot draw to {options.plot_out}. End its name with one of {', '.join(PICTURES)}."
        )
    frame = arguments.table(options)
    names = frame.columns.tolist()

    def column(word: str | None) -> Any:
        name = None if word is None else spelled(word, names)
        if name is not None and name not in names:
            raise unknown_name("The command", name, names)
        return name

    treatment, outcome, by = column(options.treatment), column(options.outcome), list(map(column, options.by))
    adjust = None if options.adjust is None else list(map(column, options.adjust))
    design = {"weights": column(options.weights), "unit": column(options.unit)}
    types, knowledge = arguments.types(options, names), arguments.knowledge(options, names)
    interventions = arguments.interventions(options, names)

    graph = tscm.read_graph(options.graph, names) if options.graph else None
    if graph is None and adjust is None:
        with terminal.progress() as report:
            found = tscm.discover(
                frame,
                types,
                knowledge,
                options.preset,
                options.seed,
                interventions=interventions,
                progress=report,
                **design,
            )
        graph = found.graph
    result = tscm.estimate(
        frame,
        treatment,
        outcome,
        adjust,
        graph=graph,
        tiers=knowledge.tiers,
        contrast=options.contrast,
        level=options.level,
        types=types,
        interventions=interventions,
        seed=options.seed,
        **design,
    )

    groups = {name: result.by(name) for name in by if result.identified}
    if options.json:
        print(json.dumps(result.to_dict() | {"by": plain(groups)}, indent=2))
    else:
        print(result)
        for table in groups.values():
            print()
            terminal.show(table.rename(index=str).reset_index(allow_duplicates=True))
    if options.rows_out and result.identified:
        tscm.write_table(result.by_row.to_frame(), options.rows_out)
    if options.plot_out and result.identified:
        with replacing(options.plot_out) as path:
            tscm.plot_effect(result, by=by).savefig(path)
