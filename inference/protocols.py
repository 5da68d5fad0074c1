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
    """A mechanism fitted to one family, with what a search needs to score it.

    Args:
        rows: Each row's log-likelihood, best with that row left out. From a `Learner` it has an entry for
            each row of the table, read only where `Table.usable`; from a `Rung`, one for each of `family.y`.
        cost: Nats charged for choices that `rows` does not pay for, such as the place of a cut.
        mechanism: Builds the mechanism. A search calls few of these.
        residuals: `[kinds, rows]`. A search skips further parents that are unrelated to them.
        rung: The name of the rung that won, which the ladder fills in.

    Examples:
        >>> from scipy.stats import norm
        >>> fit = tscm.Fit(rows=norm.logpdf([0.3, -1.2]), cost=0.0, mechanism=tscm.Continuous)
        >>> fit.mechanism().kind
        'continuous'
    """

    rows: Annotated[np.ndarray, "rows"]
    cost: float
    mechanism: Callable[[], Mechanism]
    residuals: Annotated[np.ndarray, "kinds rows"] | None = None
    rung: str = ""


class Learner(Protocol):
    """Fits mechanisms to the families of one table. Pass the class, or any `table -> Learner`."""

    def fit(self, families: Sequence[Family]) -> Sequence[Fit]: ...


class Score(Protocol):
    """A family's score in nats, from its log-likelihood less its cost. A graph's is their sum."""

    def __call__(self, table: Table, family: Family, log_likelihood: float) -> float: ...


class Selector(Protocol):
    """For each family, those of the offered parents that help to predict the child."""

    def __call__(self, table: Table, families: Sequence[Family]) -> Sequence[tuple[int, ...]]: ...
