"""How each column of a table is read, for its owner to check."""

from typing import Any

import pandas as pd

from tscm.data.cells import Cells, as_frame
from tscm.data.experiments import Interventions
from tscm.data.preparing.reading import Types, typed_table


def inspect(table: Any, types: Types | None = None, *, interventions: Interventions = None) -> pd.DataFrame:
    """How each column of a table is read.

    Args:
        table: Any table.
        types: The types that override those read from the cells, as in `discover`.
        interventions: Which cells an experiment set, as in `discover`.

    Returns:
        One row a column: its `type` ("set aside" if it is not used), its numbers of `missing` cells and
        `distinct` values, its levels or range as `values`, and a `note` on the choices that were made.

    Examples:
        >>> tscm.inspect({"smoker": ["no", "yes", "no"], "weight": [61.5, 80.2, 72.9]})["type"].to_dict()
        {'smoker': 'categorical', 'weight': 'continuous'}
    """
    frame = as_frame(table)
    typed = typed_table(frame, types, interventions)
    columns = {column.name: column for column in typed.columns}
    rows = []
    for name in typed.all_names:
        column = columns.get(name)
        summary = _summary(Cells(frame[name]), numeric=bool(column and column.is_numeric))
        notes = [notice for notice in typed.notices if notice.topic == "reading" and name in notice.columns]
        note = typed.set_aside.get(name, " ".join(notes))
        rows.append((column.kind if column else "set aside", *summary, note))
    index = pd.Index(typed.all_names, name="column", tupleize_cols=False)
    return pd.DataFrame(rows, index, ["type", "missing", "distinct", "values", "note"])


def _summary(cells: Cells, numeric: bool) -> tuple[int, int, str]:
    """The numbers of missing cells and of distinct values, and the range or the first levels."""
    if numeric:
        numbers = pd.Series(cells.numbers())
        ends = cells.series.iloc[[numbers.argmin(), numbers.argmax()]]
        shown = [f"{end:.12g}" if isinstance(end, float) else str(end) for end in ends]
        return numbers.isna().sum(), numbers.nunique(), " to ".join(shown)
    levels = cells.merged.levels
    shown = [f"{level!s:.16}" for level in levels[:3]]
    if len(levels) > 3:
        shown.append("...")
    return int((cells.labels.codes < 0).sum()), len(levels), ", ".join(shown)
