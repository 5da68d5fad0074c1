"""The commands and their flags."""

import argparse
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import NoReturn

from tscm._util.errors import InputError

PICTURES = (".png", ".svg", ".pdf")
_GRAPHS = ".dot, .graphml, .dagitty, .txt (Tetrad) or .csv"
_TABLES = ".csv, .tsv, .parquet or .xlsx"
_Flags = Callable[[argparse.ArgumentParser], None]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See '{self.prog} --help'.")


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    options, rest = _parser().parse_known_args(argv)
    if "pair" in options and not any(word.startswith("-") for word in rest):
        options.pair += rest  # argparse leaves the names that come after a flag
    elif rest:
        raise InputError(f"Unrecognised arguments: {' '.join(rest)}. See 'tscm {options.command} --help'.")
    return options


def _parser() -> argparse.ArgumentParser:
    top = _Parser(prog="tscm", description="Causal discovery and generative models for mixed tables.")
    top.add_argument("--version", action="version", version=f"tscm {version('tscm')}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, *groups: _Flags) -> argparse.ArgumentParser:
        description = f"{summary[0].upper()}{summary[1:]}."
        flags = commands.add_parser(name, help=summary, description=description, allow_abbrev=False)
        for add in groups:
            add(flags)
        return flags

    summary = "find a table's causal graph"
    add = command("discover", summary, _table, _types, _design, _search, _json, _seed).add_argument
    add("--time-budget", type=float, metavar="SECONDS", help="stop then, with the best graph so far")
    add("--save", dest="model_out", metavar="MODEL", help="save the fitted model")
    add("--report", dest="report_out", metavar="PAGE", help="write a self-contained HTML report")
    add("--graph", dest="graph_out", metavar="OUT", help=f"write the graph: {_GRAPHS}")

    command("inspect", "show how each column will be read", _table, _types, _experiments, _json)

    summary = "fit a model to a known graph"
    add = command("fit", summary, _table, _types, _design, _experiments, _seed).add_argument
    add("--graph", required=True, help=f"{_GRAPHS}, or the output of discover --json")
    add("--save", dest="model_out", metavar="MODEL", help="save the model, instead of printing its rules")

    add = command("sample", "draw rows from a model", _model, _rows, _output, _seed).add_argument
    add("--do", action="append", default=[], metavar="NAME=VALUE", help="set a variable; NAME+=2 shifts it")
    add("--missing", action="store_true", help="leave cells missing as they were in the fitted table")
    add("--at", type=int, nargs="+", metavar="STEP", help="in a series, intervene only then; the first is 0")
    add("--history", metavar="FILE", help="in a series, continue this table")
    add("--paths", type=int, metavar="N", help="in a series, draw this many, each with --rows steps")

    add = command("score", "give each row's log-likelihood", _model, _table, _output, _seed).add_argument
    add("--by-variable", action="store_true", help="add each variable's share")

    add = command("simulate", "draw rows from a random model", _rows, _output, _seed).add_argument
    add("--columns", type=int, default=10, metavar="N", help="default 10")
    add("--edges", type=float, metavar="N", help="about this many; by default one a column")
    add("--mix", type=float, nargs=3, metavar="SHARE", help="of continuous, discrete and categorical columns")
    add("--family", choices=["erdos-renyi", "scale-free"], help="the family of graphs")
    add("--leaves", help="the family of leaves, as in tscm.random_model")
    add("--noise", help="the family of noise, as in tscm.random_model")
    add("--cuts", type=int, metavar="N", help="cuts of each numeric parent")
    add("--save", dest="model_out", metavar="MODEL", help="save the model")
    add("--graph", dest="graph_out", metavar="OUT", help=f"write the true graph: {_GRAPHS}")

    add = command("direction", "tell cause from effect in a pair", _table, _types, _json, _seed).add_argument
    add("pair", nargs="*", metavar="X Y", help="two columns; without them, every pair")
    add("--method", choices=["auto", "tracer", "dc"], default="auto", help="default auto")

    summary = "count how often each edge comes back in halves of the rows"
    add = command("stability", summary, _table, _types, _design, _search, _json, _seed).add_argument
    add("--resamples", type=int, default=50, metavar="N", help="default 50")
    add("--workers", type=int, metavar="N", help="local processes; by default one a core")
    add("--scheduler", metavar="ADDRESS", help="run on the Dask cluster at this address")
    add("--checkpoint", dest="checkpoint_out", metavar="FILE", help="keep finished searches here, and resume")
    add("--graph", dest="graph_out", metavar="OUT", help=f"write the consensus graph: {_GRAPHS}")

    summary = "estimate the effect of a treatment on an outcome"
    command("effect", summary, _table, _types, _search, _json, _seed, _effect)

    command("impute", "fill a table's missing cells from a model", _model, _table, _output, _seed)

    command("check", "test whether a model fits a table", _model, _table, _experiments, _json, _seed)
    return top


def _table(flags: argparse.ArgumentParser) -> None:
    flags.add_argument("file", metavar="FILE", help=f"{_TABLES}; text may be compressed; - is standard input")
    add = flags.add_argument_group("reading the table").add_argument
    add("--missing", action="append", default=[], metavar="WORD", help="another spelling of a missing cell")
    add("--header", type=int, metavar="ROW", help="the row that holds the names; 0 for none")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, . or ,")
    add("--sheet", help="the Excel sheet")
    add("--encoding", default="utf-8", help="default utf-8")
    add("--max-cells", type=int, metavar="N", help="refuse a larger file; default 50 million")


def _types(flags: argparse.ArgumentParser) -> None:
    kinds = "continuous, discrete, categorical or ignore"
    flags.add_argument("--type", action="append", default=[], metavar="NAME=TYPE", help=kinds)


def _design(flags: argparse.ArgumentParser) -> None:
    add = flags.add_argument_group("series, groups and weights").add_argument
    add("--time", metavar="COLUMN", help="the times of a series; edges then have a lag")
    add("--lags", type=int, metavar="N", help="the longest lag; 0 says that the rows are independent")
    add("--unit", metavar="COLUMN", help="groups of rows that may be dependent, such as patients")
    add("--weights", metavar="COLUMN", help="frequencies or sampling weights")
    add("--frequencies", action=argparse.BooleanOptionalAction, help="whether the weights count copies")


def _experiments(flags: argparse.ArgumentParser) -> None:
    flags.add_argument(
        "--interventions", metavar="COLUMN", help="lists the variables that were set in each row"
    )


def _search(flags: argparse.ArgumentParser) -> None:
    flags.add_argument("--preset", choices=["default", "fast", "paper"], default="default", help="the search")
    _experiments(flags)
    add = flags.add_argument_group("what is already known").add_argument
    edge = ("CAUSE", "EFFECT")
    add("--tier", action="append", default=[], nargs="+", metavar="NAME", help="repeat it, earliest first")
    add("--require", action="append", default=[], nargs=2, metavar=edge, help="an edge that must be there")
    add("--forbid", action="append", default=[], nargs=2, metavar=edge, help="an edge that must not be")
    add("--max-parents", type=int, metavar="N", help="the most parents of any variable")
    add("--knowledge", metavar="FILE", help="a Tetrad knowledge file")


def _effect(flags: argparse.ArgumentParser) -> None:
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


def _model(flags: argparse.ArgumentParser) -> None:
    flags.add_argument("model", metavar="MODEL", help="a saved model")


def _rows(flags: argparse.ArgumentParser) -> None:
    flags.add_argument("-n", "--rows", type=int, default=1000, metavar="N", help="default 1000")


def _output(flags: argparse.ArgumentParser) -> None:
    where = f"{_TABLES}; by default CSV on standard output"
    flags.add_argument("-o", "--output", dest="table_out", metavar="OUT", help=where)


def _json(flags: argparse.ArgumentParser) -> None:
    flags.add_argument("--json", action="store_true", help="print one JSON object")


def _seed(flags: argparse.ArgumentParser) -> None:
    flags.add_argument("--seed", type=int, default=0, metavar="N", help="default 0")
