"""A file that holds a table, with what the user says of how to read it."""

import io
from dataclasses import dataclass
from pathlib import Path

from tscm._util.errors import InputError


@dataclass(frozen=True)
class TableFile:
    """The options are those of `read_table`."""

    source: Path | bytes  # a pipe's content is kept, since it could not be read twice
    suffix: str
    missing: list[str]
    header: int | None
    decimal: str | None
    sheet: str | None
    encoding: str
    text: list[str]
    max_cells: int

    def opened(self) -> Path | io.BytesIO:
        return self.source if isinstance(self.source, Path) else io.BytesIO(self.source)

    def require_size(self, cells: float) -> None:
        if cells > self.max_cells:
            raise InputError(
                f"it is larger than the limit of {self.max_cells:,} cells. "
                "Take fewer rows or columns, or raise --max-cells if there is memory for it"
            )
