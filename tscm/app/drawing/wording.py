"""Numbers, dates and names as a reader would write them."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from tscm._util.text import printable
from tscm.app.drawing.style import label
from tscm.data.columns import Column, Name

DAY = 86_400
PERIODS = {
    "years": 365.25 * DAY,
    "months": 365.25 * DAY / 12,
    "days": DAY,
    "hours": 3600,
    "minutes": 60,
    "seconds": 1,
}


def figure(value: float, scale: float, signed: bool = False) -> str:
    """A number with the decimals that show three digits of `scale`.

    Examples:
        >>> figure(1234.567, 50), figure(-0.00123, 0.01), figure(2, 30, signed=True)
        ('1,234.6', '-0.0012', '+2.0')
    """
    decimals = 2 - math.floor(math.log10(scale or abs(value) or 1))
    rounded, sign = round(float(value), decimals) + 0.0, "+" if signed else ""
    if decimals > 9 or abs(rounded) >= 1e15:
        return f"{rounded:{sign}.10g}"
    return f"{rounded:{sign},.{max(decimals, 0)}f}"


def percent(share: float) -> str:
    """A share in whole percent, which reads 0% or 100% only if it is exactly that."""
    if 0 < share < 0.005:
        return "<1%"
    return ">99%" if 0.995 <= share < 1 - 1e-12 else f"{share:.0%}"


def exact(column: Column, value: float) -> str:
    """A round value in a column's units, such as a threshold, with all its digits."""
    if column.is_date:
        return date_text(value, DAY if value % DAY == 0 else 1)
    if 1e-9 <= abs(value) < 1e-4:  # `figure` writes these out too
        return np.format_float_positional(value, 12, fractional=False, trim="-")
    return f"{value + 0.0:,.12g}" if abs(value) >= 1e4 else f"{value + 0.0:.12g}"  # a year has no comma


def date_text(seconds: float, step: float) -> str:
    """Seconds since 1970 as a date, with the time of day if `step` is shorter than a day."""
    return str(np.datetime64(round(seconds), "s"))[: 10 if step >= DAY else 19].replace("T", " ")


def date_ticks(low: float, high: float) -> tuple[np.ndarray, list[str]]:
    """Two places between two times, since dates are wide, and their labels."""
    places, step = low + (high - low) * np.array([0.2, 0.8]), (high - low) / 5
    places = np.round(places / DAY) * DAY if step >= DAY else places
    return places, [date_text(place, step) for place in places]


def period(seconds: float) -> tuple[str, float]:
    """The name and the length of the longest unit of time that fits twice into a duration."""
    return next(((name, length) for name, length in PERIODS.items() if seconds >= 2 * length), ("seconds", 1))


def listed(names: Iterable[object], conjunction: str = "and") -> str:
    words = list(map(str, names))
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}" if len(words) > 1 else "".join(words)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def distinct_labels(names: Iterable[Name]) -> dict[Name, str]:
    """A short label for each name. Long names that `label` would confuse keep the part where they differ.

    Examples:
        >>> names = [f"How satisfied are you with the {thing} at your workplace" for thing in ("pay", "food")]
        >>> list(distinct_labels(names).values())
        ['How sati…pay at your workp', 'How sati…food at your work']
    """
    labels = {name: label(name) for name in names}
    alike = defaultdict(list)
    for name, short in labels.items():
        alike[short].append(name)
    for short, group in alike.items():
        if len(group) > 1 and "…" in short:
            letters = zip(*map(printable, group), strict=False)
            shared = "".join(own[0] for own in itertools.takewhile(lambda own: len({*own}) == 1, letters))
            word_start = max(shared.rfind(" ") + 1, shared.rfind("_") + 1, len(shared) - 8)
            labels |= {name: label(f"{short[:8]}…{printable(name)[word_start:][:17]}") for name in group}
    taken: set[str] = set()
    for number, (name, short) in enumerate(labels.items(), 1):
        if short in taken:
            labels[name] = f"{short[:19]} #{number}"
        taken.add(labels[name])
    return labels
