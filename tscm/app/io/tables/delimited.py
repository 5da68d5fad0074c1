"""The cells of delimited text. Only columns of plain measurements are read as numbers already."""

import io
import itertools
import logging
import warnings
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.io.common import IOHandles, get_handle
from pyarrow import csv

from tscm._util.errors import InputError
from tscm.app.io.tables.file import TableFile
from tscm.app.io.tables.numerals import are_measurements
from tscm.app.io.tables.sniffing import FIRST_ROWS, Layout, lines_above_data, sniff, without_comments
from tscm.data.cells import MISSING

_CHARACTERS_A_CELL = 32  # more than the longest float takes
_STRETCH = 2**20  # characters that are read at once
_ENDING = 2**11  # characters in which notes under a table are looked for
_log = logging.getLogger(__name__)


def text_grid(file: TableFile) -> tuple[pd.DataFrame, Layout]:
    """The cells below the header. The file is measured first, so a huge one takes no memory."""
    with _decoded(file) as text:
        start = list(itertools.islice(iter(partial(text.handle.readline, _STRETCH), ""), FIRST_ROWS))
        lines = [line.removeprefix("\ufeff") for line in start]
        layout = sniff(lines, file.header)
        stretches = itertools.chain(["".join(start)], iter(partial(text.handle.read, _STRETCH), ""))
        line_count = _line_count(file, stretches, len(layout.names))

    above = lines_above_data(lines, layout)
    is_padded = layout.separator == " " or any(f'{layout.separator} "' in line for line in lines)
    grid = None if is_padded else _regular_grid(file, layout, above)
    if grid is None or len(grid) != line_count - above:  # then a cell holds a line break
        with _decoded(file) as text:
            body = text.handle.read()[sum(map(len, start[:above])) :]
        grid, layout = _irregular_grid("\n" * layout.skipped + body, file, layout, lines)
    return grid.set_axis(grid.index + layout.skipped), layout


def _decoded(file: TableFile) -> IOHandles:
    return get_handle(file.opened(), "r", encoding=file.encoding, compression="infer")


def _line_count(file: TableFile, stretches: Iterable[str], width: int) -> int:
    """The number of lines, or an error as soon as they hold too many cells."""
    breaks = characters = 0
    for stretch in stretches:
        encoded = np.frombuffer(stretch.encode(), np.uint8)  # NumPy counts four times as fast as `str.count`
        breaks += int(np.count_nonzero(encoded == ord("\n"))) or stretch.count("\r")
        characters += len(stretch)
        file.require_size(max(breaks * width, characters / _CHARACTERS_A_CELL))
    return breaks + (not stretch.endswith(("\n", "\r")))


def _regular_grid(file: TableFile, layout: Layout, skipped_lines: int) -> pd.DataFrame | None:
    """The cells, if each row is full and measurements are all numbers. Arrow outruns pandas at that."""
    types = {}
    for index, name in enumerate(layout.names):
        is_measured = name and name not in file.text and are_measurements(row[index] for row in layout.rows)
        types[str(index)] = pa.float64() if is_measured else pa.large_string()
    missing = [*MISSING, *file.missing]
    options = (
        csv.ReadOptions(column_names=list(types), skip_rows=skipped_lines, encoding=file.encoding),
        csv.ParseOptions(delimiter=layout.separator, ignore_empty_lines=False),
        csv.ConvertOptions(column_types=types, null_values=missing, strings_can_be_null=True),
    )
    try:
        with get_handle(file.opened(), "rb", compression="infer", is_text=False) as content:
            grid = csv.read_csv(content.handle, *options).to_pandas(split_blocks=True)
    except pa.ArrowInvalid:
        return None
    texts = [name for name, kind in types.items() if kind != pa.float64()]
    return grid.astype(dict.fromkeys(texts, "str")).rename(columns=int)


def _irregular_grid(
    text: str, file: TableFile, layout: Layout, lines: list[str]
) -> tuple[pd.DataFrame, Layout]:
    """The cells of text that may have comments, short rows, padding or line breaks within cells.

    An empty line stands for each row down to the header, so that errors give the file's own row numbers.
    """
    if len(layout.names) > 1:
        lone = (line.strip() for line in text[-_ENDING:].splitlines() if layout.separator not in line)
        layout = replace(layout, lone=frozenset(lone))
    if "# " in text and (bare := without_comments(text, layout, lines)) != text:
        _log.warning("Lines that start with '# ' are skipped as comments.")
        text = bare
    try:
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):  # lost fields
            grid = pd.read_csv(
                io.BytesIO(text.encode()),
                sep=r"\s+" if layout.separator == " " else layout.separator,
                names=range(len(layout.names)),
                index_col=False,
                skiprows=layout.skipped,
                skipinitialspace=True,
                skip_blank_lines=False,
                dtype="str",
                na_values=[*MISSING, *file.missing],
                keep_default_na=False,
            )
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        problem = str(error).rpartition("C error: ")[2]
        raise InputError(problem.replace("EOF inside string", "a quote is never closed,")) from error
    return grid, layout
