"""Text for a person: results on standard output, notices and progress on standard error."""

from __future__ import annotations

import logging
import shutil
import sys
import time
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from tscm._util.text import printable

if TYPE_CHECKING:
    import pandas as pd

_LOG_SECONDS = 5.0


def notice(*texts: str) -> None:
    for text in texts:
        print(printable(text), file=sys.stderr, flush=True)


class NoticeHandler(logging.Handler):
    """Shows what the library logs as notices."""

    def emit(self, record: logging.LogRecord) -> None:
        notice(record.getMessage())


def show(table: pd.DataFrame) -> None:
    """Print a table in columns, with text to the left and numbers to the right."""
    columns = []
    for name, column in table.items():
        cells = [printable(name), *map(_cell, column)]
        widest = max(map(_width, cells))
        gaps = [" " * (widest - _width(cell)) for cell in cells]
        pairs = zip(gaps, cells, strict=True) if column.dtype.kind in "iuf" else zip(cells, gaps, strict=True)
        columns.append(map("".join, pairs))
    for row in zip(*columns, strict=True):
        print("  ".join(row).rstrip())


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """A reporter that rewrites one line on a terminal. In a log it adds a line every few seconds."""
    live, last = sys.stderr.isatty(), time.monotonic()

    def report(step: str) -> None:
        nonlocal last
        if live:
            line = printable(step)[: shutil.get_terminal_size().columns - 1]
            print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)
        elif step and time.monotonic() - last > _LOG_SECONDS:
            notice(step)
            last = time.monotonic()

    try:
        yield report
    finally:
        report("")


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return "" if value != value else f"{value:.3f}" if abs(value) < 1e9 else f"{value:.3g}"
    return "" if value is None else printable(value)


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)
