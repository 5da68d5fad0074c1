"""The parts that a search is given: a learner, a score and a selector."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Protocol

import numpy as np

from tscm.data.table import Family, Table

if TYPE_CHECKING:
    from tscm.model.mechanisms.protocol import Mechanism


@dataclass(frozen=True)
class Fit:
    """A mechanism fitted to one family, with the evidence for it."""

    rows: Annotated[np.ndarray, "rows"]  # each row's log-likelihood; read only where `Table.usable`
    cost: float  # nats charged for choices that `rows` does not pay for, such as the place of a cut
    mechanism: Callable[[], Mechanism]  # builds the mechanism; a search calls few of these
    residuals: Annotated[np.ndarray, "kinds rows"] | None = None  # a search skips parents unrelated to these


class Learner(Protocol):
    """Fits mechanisms to the families of one table. Pass the class, or any `table -> Learner`."""

    def fit(self, families: Sequence[Family]) -> Sequence[Fit]: ...


class Score(Protocol):
    """A family's score in nats, from its log-likelihood less its cost. A graph's is their sum."""

    def __call__(self, table: Table, family: Family, log_likelihood: float) -> float: ...


class Selector(Protocol):
    """For each family, those of the offered parents that help to predict the child."""

    def __call__(self, table: Table, families: Sequence[Family]) -> Sequence[tuple[int, ...]]: ...
