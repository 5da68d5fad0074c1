"""Text for a person: results on standard output, notices and progress on standard error.

Rich is imported where it is used, so that `tscm --help` is quick. It is given users' text only as `Text`,
in which it reads no markup.
"""

from __future__ import annotations

import logging
import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from tscm._util.text import printable

if TYPE_CHECKING:
    import pandas as pd

_LOG_SECONDS = 5.0
_UNLIMITED = 10**6  # the width of a pipe, in which no cell is folded


def notice(*texts: str) -> None:
    for text in texts:
        print(printable(text), file=sys.stderr, flush=True)


class NoticeHandler(logging.Handler):
    """Shows what the library logs as notices."""

    def emit(self, record: logging.LogRecord) -> None:
        notice(record.getMessage())


def show(frame: pd.DataFrame) -> None:
    """Print a table, with text to the left and numbers to the right. A terminal folds long cells."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for name, column in frame.items():
        numeric = column.dtype.kind in "iuf"
        table.add_column(Text(printable(name)), justify="right" if numeric else "left", overflow="fold")
    for row in frame.itertuples(index=False):
        table.add_row(*(Text(_cell(value)) for value in row))

    console = Console() if sys.stdout.isatty() else Console(width=_UNLIMITED, height=1, color_system=None)
    with console.capture() as drawn:  # Rich would exit in its own way when a pipe closes
        console.print(table)
    for line in drawn.get().splitlines():
        print(line.rstrip())


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """A reporter that keeps one line up to date on a terminal. In a log it adds a line every few seconds."""
    if not sys.stderr.isatty():
        yield _logger()
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("", spinner="line") as status:
        yield lambda step: status.update(Text(printable(step)))


def _logger() -> Callable[[str], None]:
    last = time.monotonic()

    def report(step: str) -> None:
        nonlocal last
        if time.monotonic() - last > _LOG_SECONDS:
            notice(step)
            last = time.monotonic()

    return report


def _cell(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float):
        return f"{value:.3f}" if abs(value) < 1e9 else f"{value:.3g}"
    return printable(value)
