"""What a variable's values are: their type, their labels and their units."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Literal

Name = Hashable
Kind = Literal["continuous", "discrete", "categorical"]


@dataclass(frozen=True)
class Column:
    """A variable's type, and how its values become arrays.

    A level is encoded as its position in `levels`, and a number as `(value - offset) / unit`.
    `offset` and `unit` differ from 0 and 1 only where 32 bits could not hold the values.
    A date is a number of seconds since 1970, and comes back as a date rounded to `date_step` seconds.
    """

    name: Name
    kind: Kind
    levels: tuple[Hashable, ...] = ()
    offset: float = 0.0
    unit: float = 1.0
    date_step: float = 0.0  # 0 for anything but a date
