"""Which of two columns causes the other."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from tscm._util.errors import InputError, whole_seed
from tscm._util.parallel import one_blas_thread, side_by_side
from tscm.data.cells import as_frame
from tscm.data.columns import Name
from tscm.data.preparing import Types, prepare
from tscm.data.table import Table
from tscm.inference.ladder.learner import learner_for
from tscm.search.pairs import published
from tscm.search.pairs.published import Verdict
from tscm.search.pairs.rule import weigh

if TYPE_CHECKING:
    from tscm.inference.ladder.family import Rung

Method = Literal["auto", "tracer", "dc"]
MIN_ROWS = 10


@dataclass(frozen=True)
class Direction:
    """An answer for one pair.

    Attributes:
        lean: The likelier cause.
        other: The other column.
        supported: Whether the evidence is enough to call `lean` the cause.
        reason: Why, in a sentence.
        evidence: The numbers behind it. A margin is positive if it favours `lean`.
        method: The method that gave it.

    Examples:
        >>> tscm.direction({"x": [0.5, 1.5, 4.0] * 20, "same": [1] * 60}).cause is None
        True
    """

    lean: Name
    other: Name
    supported: bool
    reason: str
    evidence: Mapping[str, float]
    method: Method

    @property
    def cause(self) -> Name | None:
        """`lean` where the evidence supports it, else None."""
        return self.lean if self.supported else None

    @property
    def confidence(self) -> float:
        """The chance that `lean` causes `other`. It is NaN for unrelated columns and the papers' methods."""
        return self.evidence.get("confidence", math.nan)

    def __str__(self) -> str:
        arrow = f"{self.lean} -> {self.other}"
        return f"{arrow if self.supported else f'Undecided (leans {arrow})'}. {self.reason}"


def direction(
    pair: Any,
    types: Types | None = None,
    method: Method = "auto",
    *,
    epsilon: float = 0.05,
    seed: int = 0,
    rungs: Sequence[Rung] = (),
) -> Direction:
    """Tell cause from effect in a table of two columns. Rows with a missing cell are left out.

    Args:
        pair: A table of two columns, in any form that `discover` takes.
        types: The types of any columns that should not be inferred.
        method: "auto" is the rule of `discover`, which abstains where the evidence is weak. "tracer" and
            "dc" are the papers' methods as published.
        epsilon: DC is undecided where its two measures are within this.
        seed: Chooses the rows of a long table, and seeds TRACER's forests.
        rungs: Further kinds of mechanism for "auto" to try, each a `tscm.Rung`.

    Returns:
        The likelier cause, whether it is supported, and why.

    Examples:
        >>> import numpy as np
        >>> dose, noise = np.random.default_rng(0).normal(size=(2, 1000))
        >>> tscm.direction({"response": np.sin(2 * dose) + 0.3 * noise, "dose": dose}).cause
        'dose'
    """
    judge = _judge(method, epsilon, seed, rungs)
    pair = pair if isinstance(pair, Table) else as_frame(pair)
    names = pair.all_names if isinstance(pair, Table) else pair.columns.tolist()
    if len(names) != 2:
        raise InputError(
            f"A pair has two columns, and this table has {len(names)}. "
            "Select two, as in table[['x', 'y']], or call `directions` for every pair."
        )
    with one_blas_thread():
        return _answer(prepare(pair, types), names, method, judge)


def directions(
    table: Any,
    types: Types | None = None,
    method: Method = "auto",
    *,
    epsilon: float = 0.05,
    seed: int = 0,
    rungs: Sequence[Rung] = (),
) -> pd.DataFrame:
    """`direction` for every pair of usable columns.

    Each pair is judged alone, so a supported arrow may be an indirect effect. `discover` finds direct ones.

    Args:
        table: A table in any form that `discover` takes.
        types: The types of any columns that should not be inferred, or "ignore".
        method: As in `direction`.
        epsilon: As in `direction`.
        seed: As in `direction`.
        rungs: As in `direction`.

    Returns:
        One row a pair, with `lean`, `other`, `supported`, the evidence and the `reason`.

    Examples:
        >>> len(tscm.directions(tscm.random_model(3, seed=0).sample(200)))
        3
    """
    judge, table = _judge(method, epsilon, seed, rungs), prepare(table, types)
    if len(table.columns) < 2:
        raise InputError(" ".join(["A pair needs two usable columns, and there is one.", *table.notices[:5]]))
    pairs = itertools.combinations(table.names, 2)
    with one_blas_thread():
        answers = side_by_side(lambda names: _answer(table, list(names), method, judge), pairs)
    rows = [{"lean": a.lean, "other": a.other, "supported": a.supported, **a.evidence} for a in answers]
    return pd.DataFrame(rows).assign(reason=[answer.reason for answer in answers])


def _judge(method: Method, epsilon: float, seed: int, rungs: Sequence[Rung]) -> Callable[[Table], Verdict]:
    learner = learner_for(None, rungs, screened=True)
    judges: dict[str, Callable[[Table], Verdict]] = {
        "auto": lambda pair: weigh(pair, learner, seed),
        "tracer": lambda pair: published.tracer(pair, seed),
        "dc": lambda pair: published.dc(pair, epsilon),
    }
    if not isinstance(method, str) or method not in judges:
        raise InputError(f"The method is {method!r}. Choose from: {', '.join(judges)}.")
    if not (isinstance(epsilon, int | float | np.number) and 0 <= epsilon <= 1):
        raise InputError(f"epsilon is a difference of correlations, from 0 to 1, not {epsilon!r}.")
    if rungs and method != "auto":
        raise InputError(f"The method {method!r} is as published, so it takes no rungs.")
    whole_seed(seed)
    return judges[method]


def _answer(table: Table, names: list[Name], method: Method, judge: Callable[[Table], Verdict]) -> Direction:
    names = sorted(names, key=repr)  # so that the order of the columns cannot matter
    if unused := [name for name in names if name in table.set_aside]:
        reason = " ".join(f"{name!r} is set aside: {table.set_aside[name]}." for name in unused)
        verdict = Verdict(0, False, reason)
    elif any(group >= set(names) for group in table.dependent):
        verdict = Verdict(0, False, "These columns follow exactly from others, so the data cannot tell.")
    elif (pair := _complete(table, names)).rows < MIN_ROWS:
        verdict = Verdict(0, False, f"Only {pair.rows} rows have both values, which is too few to tell.")
    elif not np.ptp(pair.values, axis=1).all():
        verdict = Verdict(0, False, "A column is constant on the rows that have both values.")
    else:
        verdict = judge(pair)
    step = -1 if verdict.lead < 0 else 1
    margins = {name: step * float(margin) for name, margin in verdict.margins.items()}
    lean, other = names[::step]
    evidence = {**margins, **verdict.facts}
    return Direction(lean, other, bool(verdict.supported), verdict.reason, evidence, method)


def _complete(table: Table, names: list[Name]) -> Table:
    """Two columns, on the rows where both were observed, in an order that the user's cannot affect."""
    columns = [table.names.index(name) for name in names]
    rows = np.flatnonzero((table.observed[columns] & ~table.intervened[columns]).all(axis=0))
    rows = rows[np.lexsort(table.values[columns][:, rows])]
    pair = replace(
        table,
        columns=tuple(table.columns[index] for index in columns),
        values=table.values[columns],
        intervened=table.intervened[columns],
    )
    return pair.take(rows)
