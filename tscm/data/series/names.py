"""The names of lagged columns and of seasons. They are plain text, so that any file can hold them."""

import re
from collections.abc import Container, Iterable

from tscm.data.columns import Name

LAG = re.compile(r"(.*)\[t-([1-9]\d{0,5})\]", re.DOTALL)


def lagged(name: Name, lag: int = 1) -> Name:
    """The name of a variable as it was some steps earlier.

    Args:
        name: The variable.
        lag: How many steps earlier.

    Returns:
        The name by which mechanisms, graphs and knowledge refer to it.

    Examples:
        >>> tscm.lagged("sales", 2)
        'sales[t-2]'
    """
    return f"{name}[t-{lag}]" if lag else name


def present(name: Name) -> str:
    """How knowledge speaks of a variable within one step, and not of its past."""
    return f"{name}[t]"


def split_lag(label: Name, names: Iterable[Name]) -> tuple[Name, int]:
    """The variable among `names` and the lag that a label stands for. Any other label has lag 0."""
    names = list(names)
    match = LAG.fullmatch(label) if isinstance(label, str) else None
    if match and label not in names:
        for name in names:
            if str(name) == match[1]:
                return name, int(match[2])
    return label, 0


def season(time: Name, period: float) -> str:
    """The name of the place in a cycle of `period` steps."""
    return f"{time} mod {period:.7g}"


def period_of(label: Name, time: Name) -> float | None:
    """The period that the name of a season states, or None for any other label."""
    match = re.fullmatch(rf"{re.escape(str(time))} mod ([1-9]\d*(\.\d+)?)", str(label))
    return float(match[1]) if match else None


def unused(name: Name, taken: Container[Name]) -> Name:
    """`name`, with primes if a column already has it."""
    while name in taken:
        name = f"{name}'"
    return name
