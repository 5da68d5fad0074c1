"""What a variable's values are: their type, their labels, their range and their units."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Name = Hashable
Kind = Literal["continuous", "discrete", "categorical"]


class Bounds(NamedTuple):
    """The least and the greatest value that a number can take. None is no limit."""

    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Copy:
    """A column that was set aside because it follows from a variable, or is constant.

    It is `slope * value + intercept` of the variable's encoded value, rounded to `step`, unless `cells`
    gives one cell for each of the encoded values in `keys`.
    """

    name: Name
    position: int
    dtype: str
    keys: tuple[float, ...] = ()
    cells: tuple[Hashable, ...] = ()
    slope: float = 0.0
    intercept: float = 0.0
    step: float = 0.0
    is_date: bool = False


@dataclass(frozen=True)
class HoleRule:
    """The chance that a cell is missing in the rows that meet some conditions. A later rule overrides it.

    Each condition is `(name, low, high)`: the variable's encoded value is above `low` and at most `high`.
    In place of the two numbers, `(name, None, is_missing)` asks whether that variable's cell is missing.
    """

    conditions: tuple[tuple[Name, float | None, float], ...]
    chance: float


@dataclass(frozen=True)
class Source:
    """How a variable stood in its table."""

    position: int
    dtype: str
    copies: tuple[Copy, ...] = ()
    holes: tuple[HoleRule, ...] = ()
    turn: int = 0  # its rules may ask about the holes of the variables with an earlier turn


@dataclass(frozen=True)
class Column:
    """A variable's type, and how its values become arrays.

    A level is encoded as its position in `levels`, and a number as `(value - offset) / unit`. As an entry
    of `types`, a column states `bounds` and `step` in the table's own units.

    Args:
        name: Any hashable label.
        kind: "continuous", "discrete" (whole numbers) or "categorical".
        levels: The labels of a category.
        offset: With `unit`, it differs from the default only where 32 bits could not hold the values.
        unit: See `offset`.
        date_step: A date is its seconds since 1970, rounded to this many. It is 0 for any other column.
        ordered: Whether a category's `levels` run from low to high.
        bounds: The encoded values that a number cannot pass.
        observed: The least and greatest encoded value of the rows that a model was fitted to.
        step: The encoded step of the grid that a number is recorded on, or 0 if none is known.
        source: How a fitted variable stood in its table: its dtype, its copies and its missing cells.

    Examples:
        >>> tscm.Column("visits", "discrete", bounds=(0, None)).is_count
        True
    """

    name: Name
    kind: Kind
    levels: tuple[Hashable, ...] = ()
    offset: float = 0.0
    unit: float = 1.0
    date_step: float = 0.0
    ordered: bool = False
    bounds: Bounds = Bounds()  # noqa: RUF009, since a tuple is immutable
    observed: Bounds = Bounds()  # noqa: RUF009
    step: float = 0.0
    source: Source | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "observed", Bounds(*self.observed))
        object.__setattr__(self, "bounds", Bounds(*self.bounds))

    @property
    def is_categorical(self) -> bool:
        return self.kind == "categorical"

    @property
    def is_numeric(self) -> bool:
        return self.kind != "categorical"

    @property
    def is_integer(self) -> bool:
        return self.kind == "discrete"

    @property
    def is_continuous(self) -> bool:
        return self.kind == "continuous"

    @property
    def is_count(self) -> bool:
        return self.is_integer and self.bounds.low == 0

    @property
    def is_date(self) -> bool:
        return self.date_step > 0

    @property
    def is_rescaled(self) -> bool:
        """Whether encoded numbers differ from the user's own."""
        return (self.offset, self.unit) != (0, 1)

    @property
    def precision(self) -> float:
        """The step between neighbouring encoded values, or 0 where any value is possible."""
        return self.step or float(not self.is_continuous)

    def from_units(self, values: Any) -> Any:
        """The user's numbers as encoded ones."""
        return (values - self.offset) / self.unit

    def in_units(self, encoded: Any) -> Any:
        """Encoded numbers as the user's own."""
        return encoded * self.unit + self.offset
