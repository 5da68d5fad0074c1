"""What the experiments share: their options, a limit on time, and where tables and plots go."""

import argparse
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

METHODS = ["TRACER", "default", "DG", "GS", "DirectLiNGAM", "NOTEARS"]
RESULTS = Path(__file__).parents[1] / "results"
COLOURS = {name: f"C{index}" for names in (METHODS, ["DC", "DR"]) for index, name in enumerate(names)}


def options(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, default=RESULTS, help="folder for tables and plots")
    parser.add_argument("--seed", type=int, default=0)
    return parser


class OutOfTime(BaseException):
    """Not an `Exception`, so that no baseline can swallow it."""


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Raise `OutOfTime` after this many CPU seconds. Needs a POSIX system."""

    def stop(*_: object) -> None:
        raise OutOfTime

    signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def panels(rows: int, columns: int, width: float = 2.7, **shared: bool | str) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(width * columns, 2.2 * rows + 0.5), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False, **shared).flat)


def curves(axes: Axes, table: pd.DataFrame, **labels: object) -> None:
    """One line for each column of `table`, against its index."""
    for name, values in table.items():
        axes.plot(values.dropna(), "o-", markersize=3, color=COLOURS.get(str(name)), label=name)
    axes.set(xlabel=table.index.name, **labels)
    axes.grid(alpha=0.3)


def publish(out: Path, name: str, table: pd.DataFrame, figure: Figure | None = None) -> None:
    """Print a table, and write it and its plot under `out`."""
    print(f"\n{name}\n{table.round(3).to_string()}", flush=True)
    out.mkdir(parents=True, exist_ok=True)
    table.to_csv(out / f"{name}.csv")
    if figure:
        lines = {
            label: line
            for axes in figure.axes
            for line, label in zip(*axes.get_legend_handles_labels(), strict=True)
        }
        if lines:
            figure.legend(lines.values(), lines, loc="outside lower center", ncols=len(lines), frameon=False)
        figure.savefig(out / f"{name}.png", dpi=80)
