"""From a user's table and options to the rows, the values of the treatment and the outcome to average."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from tscm._util.errors import InputError
from tscm.data.cells import Cells, as_frame
from tscm.data.columns import Column, Name
from tscm.data.experiments import Interventions
from tscm.data.preparing import prepare, redundancy
from tscm.data.preparing.type_inference import Unusable, read_column
from tscm.data.sources import as_in_the_table
from tscm.data.table import Table
from tscm.inference.effects.analysis import LEAST_ROWS, Analysis, analyses
from tscm.inference.effects.regressions.learners import Vector
from tscm.inference.effects.study import study_of
from tscm.inference.rows.weights import are_frequencies

LEAST_TOTAL = 20  # rows with the treatment and the outcome
MOST_LEVELS = 20  # of a treatment or an outcome that are all analysed; each costs a stack of regressions
CURVE = np.linspace(0.05, 0.95, 11)  # the quantiles of a dose at which its curve is estimated
BASELINES = ("control", "placebo", "untreated", "unexposed", "none", "never", "no", "false")


@dataclass(frozen=True, eq=False)
class Question:
    """What is asked of a table, apart from the columns to adjust for."""

    table: Table
    treatment: Column
    outcome: Column
    contrast: Any  # as the user gave it, like `level`
    level: Any
    weights: Vector | None
    frequencies: bool | None
    units: np.ndarray | None
    unit_name: Name  # None if the units are no column
    seed: int

    def values(self, name: Name) -> Vector:
        return self.table.values[self.table.names.index(name)]

    @cached_property
    def counts_copies(self) -> bool:
        if self.weights is None:
            return False
        if self.frequencies is not None:
            return bool(self.frequencies)
        return are_frequencies(self.weights, self.table.values)

    @cached_property
    def outcome_levels(self) -> list[int]:
        """The levels of a categorical outcome to analyse. `estimate` is about the first."""
        column = self.outcome
        if column.is_numeric:
            if self.level is not None:
                raise InputError(f"`level` is for an outcome with levels, and {column.name!r} is a number.")
            return []
        if self.level is not None:
            return [int(_encoded(column, self.level))]
        if len(column.levels) > MOST_LEVELS:
            raise InputError(f"{column.name!r} has {len(column.levels):,} levels. Name one as `level`.")
        codes = _baseline_first(column, range(len(column.levels)))[::-1]
        return codes[:1] if len(codes) == 2 else codes

    def undisturbed(self, adjusted: Collection[Name]) -> np.ndarray:
        """The rows in which no experiment set the outcome, or a column that may lie on the way to it."""
        others = [name != self.treatment.name and name not in adjusted for name in self.table.names]
        return np.logical_not(self.table.intervened[others].any(axis=0))

    def analyse(
        self, adjusted: Collection[Name], rows: np.ndarray, all_levels: bool = True
    ) -> list[Analysis]:
        """An analysis of the outcome, or of each of `outcome_levels`."""
        names = sorted(set(adjusted) - {self.unit_name}, key=str)
        columns = [self.table.columns[self.table.names.index(name)] for name in names]
        covariates = [self.values(name) for name in names]
        treatment, outcome = self.values(self.treatment.name), self.values(self.outcome.name)
        if self.treatment.is_numeric:
            treatment = self.treatment.in_units(treatment)
        if self.outcome.is_numeric:
            outcome = self.outcome.in_units(outcome)

        weights = rows * (1.0 if self.weights is None else self.weights)
        counts = (weights if self.counts_copies else weights > 0) * ~np.isnan(treatment + outcome)
        if counts.sum() < LEAST_TOTAL:
            raise InputError(
                f"{counts.sum():.0f} usable rows hold both the treatment and the outcome, "
                f"and an estimate needs {LEAST_TOTAL}."
            )
        contrast: tuple[int, int] | None
        if self.treatment.is_categorical:
            values, contrast = self._levels(treatment, counts)
            treatment = np.where(np.isin(treatment, values), treatment, np.nan)
        else:
            values, contrast = self._doses(treatment[counts > 0], weights[counts > 0])

        if self.unit_name in adjusted:
            # A held-out unit's own term cannot be learnt, so its means stand in for it (Mundlak, 1978).
            arms = [treatment] if self.treatment.is_numeric else [treatment == value for value in values[1:]]
            numbers = [own for column, own in zip(columns, covariates, strict=True) if column.is_numeric]
            used = pd.DataFrame(np.where(weights > 0, [*arms, *numbers], np.nan).T)
            covariates += list(used.groupby(self.units).transform("mean").to_numpy().T)
            columns += [Column(self.unit_name, "continuous")] * used.shape[1]

        cells = np.array([treatment, outcome, *covariates])
        study = study_of(tuple(columns), cells, weights, self.counts_copies, self.units, self.seed)
        codes = self.outcome_levels if all_levels else self.outcome_levels[:1]
        indicators = [np.where(np.isnan(study.outcome), np.nan, study.outcome == code) for code in codes]
        return analyses(
            study, indicators or [study.outcome], values, contrast, self.treatment.is_numeric, self.seed
        )

    def label(self, value: float) -> Any:
        """One of an analysis's `values` as the user writes it."""
        return self.treatment.levels[int(value)] if self.treatment.is_categorical else float(value)

    def _asked(self) -> list[float]:
        """The encoded baseline and compared value, if the user gave them."""
        if self.contrast is None:
            return []
        pair = list(self.contrast) if is_list_like(self.contrast) else []
        if len(pair) != 2:
            raise InputError(f"`contrast` must be (baseline, compared value), not {self.contrast!r:.60}.")
        encoded = [_encoded(self.treatment, value) for value in pair]
        if encoded[0] == encoded[1]:
            raise InputError(f"`contrast` compares {pair[0]!r} with itself. Give two different values.")
        return encoded

    def _levels(self, treatment: Vector, counts: Vector) -> tuple[np.ndarray, tuple[int, int]]:
        column, asked = self.treatment, [int(code) for code in self._asked()]
        sizes = np.bincount(treatment[counts > 0].astype(int), counts[counts > 0], len(column.levels))
        codes = _baseline_first(column, np.flatnonzero(sizes >= LEAST_ROWS).tolist())
        needed = asked or (range(len(sizes)) if len(codes) < 2 else [])
        if rare := [code for code in needed if code not in codes]:
            raise InputError(
                f"{column.name!r} is {column.levels[rare[0]]!r} in {sizes[rare[0]]:.0f} usable rows, "
                f"and a comparison needs {LEAST_ROWS}."
            )
        if len(codes) > MOST_LEVELS:
            if not asked:
                raise InputError(
                    f"{column.name!r} has {len(codes):,} levels. Name two of them as `contrast`."
                )
            codes = asked
        baseline, compared = asked or (codes[0], codes[-1])
        return np.array(codes, float), (codes.index(baseline), codes.index(compared))

    def _doses(self, doses: Vector, weights: Vector) -> tuple[np.ndarray, tuple[int, int] | None]:
        column, low, high = self.treatment, doses.min(), doses.max()
        if low == high:
            raise InputError(f"{column.name!r} is {low:g} in every usable row, so nothing can be compared.")
        asked = [column.in_units(value) for value in self._asked()]
        for value in asked:
            if not low <= value <= high:
                raise InputError(
                    f"The rows say nothing of {column.name!r} = {value:g}: it runs from {low:g} to {high:g}."
                )
        grid = distinct = np.unique(doses)
        if len(distinct) > len(CURVE):
            grid = np.unique(np.quantile(doses, CURVE, weights=weights, method="inverted_cdf"))
            if len(grid) < len(CURVE) / 2:  # most rows share a dose, such as 0
                grid = np.append(grid, np.quantile(distinct, CURVE[::2], method="inverted_cdf"))
        values = np.unique([*grid, *asked])
        places = np.searchsorted(values, asked).tolist()
        return values, (places[0], places[1]) if asked else None


def _encoded(column: Column, value: Any) -> float:
    from tscm.data.encoding import encode_value  # it loads JAX, which most estimates do without

    return encode_value(column, value)


def _baseline_first(column: Column, codes: Collection[int]) -> list[int]:
    """Levels in their order, except that a word such as "placebo" comes before "drug"."""
    return sorted(codes, key=lambda code: column.ordered or str(column.levels[code]).lower() not in BASELINES)


def frame_of(table: Any) -> pd.DataFrame:
    """A user's table, or a typed one with its labels, units, copies and constant columns restored."""
    if not isinstance(table, Table):
        return as_frame(table)
    from tscm.data.encoding import decode_column, table_of

    values = dict(zip(table.names, table.values, strict=True))
    cells = {column: decode_column(column, values[column.name]) for column in table.columns}
    restored = as_in_the_table(cells, values, {name: np.isnan(own) for name, own in values.items()})
    return table_of(restored | {column.name: own for column, own in cells.items()})


def typed_table(
    table: Any,
    frame: pd.DataFrame,
    types: Any,
    interventions: Interventions,
    required: set[Name],
    candidates: set[Name],
) -> Table:
    """Type only the columns that can matter, so that no other raises an error.

    One that is `required` is kept even if it copies another, which may come after the treatment.
    """
    if interventions is None and isinstance(types, Mapping | None):
        ignored = {name: "ignore" for name in frame.columns if name not in required | candidates}
        types = {**(types or {}), **ignored}
    typed = table if isinstance(table, Table) else prepare(frame, types, interventions)

    copies = []
    for name in frame.columns:
        if name in required and name in typed.set_aside and name not in (types or ()):
            with suppress(Unusable):  # a column that can be read alone was set aside for another's sake
                copies.append(read_column(name, Cells(frame[name]), None))
    if not copies:
        return typed

    columns = (*typed.columns, *(copy.column for copy in copies))
    values = np.vstack([typed.values, *(copy.values for copy in copies)])
    names = [column.name for column in columns]
    twins = [frozenset([names[a], names[b]]) for a, b in redundancy.copies(columns, values)]
    return replace(
        typed,
        columns=columns,
        values=values,
        intervened=np.pad(typed.intervened, [(0, len(copies)), (0, 0)]),
        set_aside={name: reason for name, reason in typed.set_aside.items() if name not in names},
        dependent=(*typed.dependent, *twins),
    )


def usable_column(role: str, name: Name, table: Table) -> Column:
    if name in table.set_aside:
        raise InputError(f"The {role} {name!r} is set aside: {table.set_aside[name]}.")
    return table.columns[table.names.index(name)]
