"""The commands `effect` and `impute`. The parser reads this module, so its top imports nothing heavy."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

import tscm
from tscm._util.errors import InputError, unknown_name
from tscm._util.files import replacing
from tscm.app.cli import terminal

PICTURES = (".png", ".svg", ".pdf")


def add_flags(flags: ArgumentParser) -> None:
    """The flags of `effect`, after those for a table, its types, a search, JSON and the seed."""
    flags.add_argument("treatment", metavar="TREATMENT", help="a column of levels, or a numeric dose")
    flags.add_argument("outcome", metavar="OUTCOME", help="a column of numbers or levels")

    add = flags.add_argument_group("what to adjust for; by default, a graph is discovered").add_argument
    add("--adjust", nargs="*", action="extend", metavar="NAME", help="these columns; none for a trial")
    add("--graph", help="what this graph file says")

    add = flags.add_argument_group("the effect").add_argument
    add("--contrast", nargs=2, metavar=("BASELINE", "COMPARED"), help="two values of the treatment")
    add("--level", help="the outcome's level whose probability is wanted")
    add("--by", action="append", default=[], metavar="NAME", help="add the effect in each group of a column")
    add("--weights", metavar="COLUMN", help="frequencies or sampling weights")
    add("--unit", metavar="COLUMN", help="groups of rows that may be dependent, such as schools")
    add("--plot", dest="plot_out", metavar="OUT", help=f"draw the effect: {', '.join(PICTURES)}")
    add("--by-row", dest="rows_out", metavar="OUT", help="write each row's effect as a table")


def effect(options: Namespace) -> None:
    from tscm.app.cli import arguments
    from tscm.data.names import spelled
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
        from tscm.app.plots.effects import plot_effect

        with replacing(options.plot_out) as path:
            plot_effect(result, by=by).savefig(path)


def impute(options: Namespace) -> None:
    from tscm.app.cli import arguments

    model, frame = arguments.model_and_table(options)
    filled = model.impute(frame, options.seed)
    tscm.write_table(filled, options.table_out or "-")
    terminal.notice(f"Filled {frame.isna().sum().sum() - filled.isna().sum().sum():,} missing cells.")
