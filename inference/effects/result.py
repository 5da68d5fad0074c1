"""An estimated effect, and all that a reader needs to judge it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from tscm._util.errors import InputError
from tscm._util.text import printable
from tscm.data.columns import Name
from tscm.inference.effects.analysis import UNKNOWN, Analysis, Effect
from tscm.inference.rows.weights import cells_of

MOST_GROUPS = 12  # a number with more distinct values is cut at its quartiles


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """The effect of a treatment on an outcome, from `tscm.estimate`. Print it for a summary.

    Attributes:
        treatment: Its name.
        outcome: Its name.
        estimand: What `estimate` is the effect of, and in which rows, in words.
        estimate: The average effect, in the outcome's units. NaN where it is not `identified`.
        interval: Its 95% interval. It spans those of any `alternatives` that change the answer.
        standard_error: The sampling error of `estimate`.
        p_value: Of no effect, two-sided. It is that of the least favourable reading that `interval` spans.
        adjusted: The columns that were adjusted for.
        contrast: The baseline and the value that is compared with it. None for the slope of a dose.
        level: The level of the outcome whose probability is averaged. None for a number.
        by_row: The expected effect for each row's covariates, with the table's index.
        on_treated: The effect in the rows that got the compared level. None for a dose.
        curve: The mean outcome if every row got each level or dose, and its `effect` against the baseline.
        by_level: The effect on each level's probability, for an outcome with more than two.
        alternatives: The estimate under each other reading of the uncertain and confounded arrows.
        range: The least and the greatest estimate over all readings.
        overlap: The share of rows in which both sides of the contrast have a fair chance.
        robustness: The share of the unexplained variation of both treatment and outcome that a hidden cause
            must explain to bring `estimate` to 0.
        interval_robustness: The same, to bring the interval to 0.
        learners: Each regression's share in the model of the outcome.
        rows: The number of the table's rows that were used.
        notices: What else a reader should know, or why there is no estimate.

    Examples:
        >>> import numpy as np
        >>> age, chance, noise = np.random.default_rng(0).normal(size=(3, 500))
        >>> quit = chance < age / 2
        >>> gain = age + np.where(age > 0, 3, 1) * quit + noise
        >>> table = {"age": age, "old": age > 0, "quit": quit, "gain": gain}
        >>> result = tscm.estimate(table, "quit", "gain", adjust=["age"])
        >>> result.by("old").estimate.round().tolist()
        [1.0, 3.0]
    """

    treatment: Name
    outcome: Name
    estimand: str = ""
    estimate: float = math.nan
    interval: tuple[float, float] = UNKNOWN.interval
    standard_error: float = math.nan
    p_value: float = math.nan
    adjusted: tuple[Name, ...] = ()
    contrast: tuple[Any, Any] | None = None
    level: Any = None
    by_row: pd.Series = field(default_factory=lambda: pd.Series(dtype=float))
    on_treated: Effect | None = None
    curve: pd.DataFrame = field(default_factory=pd.DataFrame)
    by_level: pd.DataFrame = field(default_factory=pd.DataFrame)
    alternatives: pd.DataFrame = field(default_factory=pd.DataFrame)
    range: tuple[float, float] = UNKNOWN.interval
    overlap: float = math.nan
    robustness: float = math.nan
    interval_robustness: float = math.nan
    learners: Mapping[str, float] = field(default_factory=dict)
    rows: int = 0
    notices: tuple[str, ...] = ()
    _frame: pd.DataFrame = field(default_factory=pd.DataFrame)
    _analysis: Analysis | None = None
    _population: np.ndarray | None = None  # of the analysis's rows
    _affected: frozenset[Name] = frozenset()

    @property
    def identified(self) -> bool:
        """Whether the rows can give the effect. If not, `notices` says why."""
        return self._analysis is not None

    def among(self, where: Any) -> Effect:
        """The average effect in a subgroup, which must be defined by what comes before the treatment.

        Args:
            where: `{column: value}`, or one boolean for each row of the table. A list or a set of values
                stands for any of them.

        Returns:
            Its `estimate`, `interval`, `standard_error` and `p_value`.
        """
        if isinstance(where, Mapping):
            chosen = np.ones(len(self._frame), bool)
            for name, value in where.items():
                if isinstance(value, tuple):
                    raise InputError(
                        f"For a range of {name!r}, give a boolean mask, or else list its values."
                    )
                cells = self._grouping(name)
                matches = cells.isin(value) if isinstance(value, list | set | frozenset) else cells == value
                chosen &= matches.to_numpy(bool, na_value=False)
        else:
            cells = cells_of("where", where, self._frame)
            if not pd.api.types.is_bool_dtype(cells):
                raise InputError(
                    f"A subgroup is {{column: value}} or a boolean mask, not {cells.dtype} values."
                )
            chosen = cells.to_numpy(bool, na_value=False)
        effect = self._effect(chosen)
        if math.isnan(effect.estimate):
            raise InputError(
                f"The subgroup has {chosen.sum():,} rows, with too few at some value of {self.treatment!r}."
            )
        return effect

    def by(self, column: Name) -> pd.DataFrame:
        """The average effect at each level of a column, or in each quartile of a number.

        Args:
            column: One that comes before the treatment. It need not have been adjusted for.

        Returns:
            One row a group, with its `estimate`, `low`, `high` and `rows`. A group that is too small has NaN.
        """
        cells = self._grouping(column)
        if cells.dtype.kind in "iufM" and cells.nunique() > MOST_GROUPS:
            cells = pd.qcut(cells, 4, duplicates="drop")
        codes, groups = pd.factorize(cells, sort=True)
        effects = [self._effect(codes == code) for code in range(len(groups))]
        return effect_table(effects, groups, column).assign(rows=np.bincount(codes[codes >= 0]))

    def to_dict(self) -> dict[str, Any]:
        """All but `by_row`, in types that JSON has. A missing number is None."""
        names = [name for name in vars(self) if name != "by_row" and not name.startswith("_")]
        return plain({"identified": self.identified} | {name: getattr(self, name) for name in names})

    def __repr__(self) -> str:
        if not self.identified:
            lines = [f"The effect of {self.treatment!r} on {self.outcome!r} is not identified."]
            return "\n".join(map(printable, [*lines, *self.notices]))
        lines = [f"{self.estimand}: {spelled(self.estimate, self.interval)}"]
        if self.on_treated is not None:
            lines.append(f"On the treated: {spelled(*self.on_treated[:2])}")
        lines.append(f"Adjusted for: {', '.join(map(repr, self.adjusted)) or 'nothing'}")
        lines.append(f"Rows: {self.rows:,}" + (f", {self.overlap:.0%} with overlap" if self.contrast else ""))
        near_end = ""
        if self.interval_robustness > 0:
            near_end = f", or {self.interval_robustness:.0%} to bring its interval to 0"
        lines.append(
            f"A hidden cause would need {self.robustness:.0%} of the unexplained variation of both "
            f"treatment and outcome to explain it away{near_end}."
        )
        for table in (self.curve, self.by_level):
            if len(table) > 2:
                lines += ["", *_as_lines(table)]
        return "\n".join(map(printable, [*lines, *self.notices]))

    def _grouping(self, name: Name) -> pd.Series:
        self._fitted()
        if name == self.treatment:
            raise InputError(
                f"{name!r} is the treatment. For the effect on those who got it, see `on_treated`."
            )
        if name in self._affected:
            raise InputError(f"{name!r} comes after the treatment, so its groups cannot be compared.")
        return cells_of("The subgroup", name, self._frame)

    def _effect(self, chosen: np.ndarray) -> Effect:
        analysis = self._fitted()
        return analysis.effect(chosen[analysis.study.source] & self._population)

    def _fitted(self) -> Analysis:
        if self._analysis is None:
            raise InputError(" ".join(repr(self).split("\n")))
        return self._analysis


def effect_table(effects: list[Effect], labels: Any, name: Name) -> pd.DataFrame:
    index = pd.Index(list(labels), tupleize_cols=False).set_names([name])
    return pd.DataFrame(
        [(one.estimate, *one.interval) for one in effects], index, ["estimate", "low", "high"]
    )


def _as_lines(table: pd.DataFrame) -> list[str]:
    shown = table.rename(index=lambda label: f"{label:.6g}" if isinstance(label, float) else printable(label))
    shown = shown.rename_axis(index=None, columns=printable(table.index.name))
    return shown.to_string(float_format="{:.4g}".format).split("\n")


def spelled(estimate: float, interval: tuple[float, float]) -> str:
    """An estimate and its interval, to three figures of the interval's width."""
    low, high = interval
    width = max(high - low, 1e-5 * abs(estimate))
    places = max(0, 2 - math.floor(math.log10(width))) if width > 0 else 0
    form = f",.{places}f" if places < 9 else ".3g"
    return f"{estimate:{form}} (95% interval {low:{form}} to {high:{form}})"


def plain(value: Any) -> Any:
    """Tables, records and NumPy's numbers as lists, dicts and Python's."""
    if isinstance(value, pd.DataFrame):
        value = value.rename_axis("value").reset_index().to_dict("records")
    elif isinstance(value, Effect):
        value = value._asdict()
    elif isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Mapping):
        return {str(key): plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [plain(entry) for entry in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)
