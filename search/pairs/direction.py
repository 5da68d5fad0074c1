"""Which of two columns causes the other."""

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from tscm._util.errors import InputError, whole_seed
from tscm._util.parallel import one_blas_thread, side_by_side
from tscm.data.cells import as_frame
from tscm.data.columns import Name
from tscm.data.preparing import Types, prepare
from tscm.data.table import Table
from tscm.search.pairs import published
from tscm.search.pairs.published import Verdict
from tscm.search.pairs.rule import weigh

Method = Literal["auto", "tracer", "dc"]
MIN_ROWS = 10


@dataclass(frozen=True)
class Direction:
    """An answer for one pair. In `evidence`, a margin is positive if it favours `lean`."""

    lean: Name  # the likelier cause
    other: Name
    supported: bool
    reason: str
    evidence: Mapping[str, float]
    method: Method

    @property
    def cause(self) -> Name | None:
        """`lean` where the evidence supports it, else None."""
        return self.lean if self.supported else None

    def __str__(self) -> str:
        arrow = f"{self.lean} -> {self.other}"
        return f"{arrow if self.supported else f'Undecided (leans {arrow})'}. {self.reason}"


def direction(
    pair: Any, types: Types | None = None, method: Method = "auto", *, epsilon: float = 0.05, seed: int = 0
) -> Direction:
    """Tell cause from effect in a table of two columns. Rows with a missing cell are left out.

    "auto" weighs the evidence that suits the columns' types, and abstains where it is weak. "tracer" and "dc"
    are the papers' methods as published. DC is undecided where its two measures are within `epsilon`.
    """
    judge = _judge(method, epsilon, seed)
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
    table: Any, types: Types | None = None, method: Method = "auto", *, epsilon: float = 0.05, seed: int = 0
) -> pd.DataFrame:
    """`direction` for every pair of usable columns: one row each, with `lean`, `other`, `supported`, the
    evidence and the `reason`.

    Each pair is judged alone, so a supported arrow may be an indirect effect. `discover` finds direct ones.
    """
    judge, table = _judge(method, epsilon, seed), prepare(table, types)
    if len(table.columns) < 2:
        raise InputError(" ".join(["A pair needs two usable columns, and there is one.", *table.notices[:5]]))
    pairs = itertools.combinations(table.names, 2)
    with one_blas_thread():
        answers = side_by_side(lambda names: _answer(table, list(names), method, judge), pairs)
    rows = [{"lean": a.lean, "other": a.other, "supported": a.supported, **a.evidence} for a in answers]
    return pd.DataFrame(rows).assign(reason=[answer.reason for answer in answers])


def _judge(method: Method, epsilon: float, seed: int) -> Callable[[Table], Verdict]:
    judges: dict[str, Callable[[Table], Verdict]] = {
        "auto": lambda pair: weigh(pair, seed),
        "tracer": lambda pair: published.tracer(pair, seed),
        "dc": lambda pair: published.dc(pair, epsilon),
    }
    if not isinstance(method, str) or method not in judges:
        raise InputError(f"The method is {method!r}. Choose from: {', '.join(judges)}.")
    if not (isinstance(epsilon, int | float | np.number) and 0 <= epsilon <= 1):
        raise InputError(f"epsilon is a difference of correlations, from 0 to 1, not {epsilon!r}.")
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
    values = table.values[columns]
    values = values.compress(~(np.isnan(values) | table.intervened[columns]).any(axis=0), axis=1)
    values = values.take(np.lexsort(values), axis=1)
    pair = tuple(table.columns[index] for index in columns)
    return replace(table, columns=pair, values=values, intervened=np.zeros(values.shape, bool))
