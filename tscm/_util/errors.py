"""The error that every kind of bad input raises, and the checks and phrases that many parts share."""

import contextlib
import difflib
from collections.abc import Hashable, Iterable, Iterator, Sequence
from numbers import Integral
from typing import Any


class InputError(ValueError):
    """A table, model, graph, file or option that cannot be used. The message names the cause.

    It is a `ValueError`.

    Examples:
        >>> try:
        ...     tscm.inspect({"age": [31]})
        ... except tscm.InputError as error:
        ...     print(error)
        The table has only one row, which is too few to learn from.
    """


@contextlib.contextmanager
def about(name: Hashable) -> Iterator[None]:
    """Name the variable in an error from its mechanism."""
    try:
        yield
    except InputError as error:
        raise InputError(f"In the mechanism of {name!r}: {error}") from None


def whole_number(value: Any, what: str, least: int = 0, most: int | None = 2**32 - 1) -> int:
    whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not (whole and least <= value and (most is None or value <= most)):
        span = f"{least} or more" if most is None else f"from {least} to {most:,}"
        raise InputError(f"`{what}` must be a whole number, {span}, not {value!r}.")
    return int(value)


def whole_seed(seed: Any) -> int:
    return whole_number(seed, "seed", most=None)


def require_name(entry: str, name: Any, names: Sequence[Hashable]) -> None:
    if not isinstance(name, Hashable):
        raise InputError(f"{entry} must be the name of one column, not {name!r:.60}.")
    if name not in names:
        raise unknown_name(entry, name, names)


def tier_numbers(tiers: Iterable[Iterable[Hashable]]) -> dict[Hashable, int]:
    """The tier of each name, from 1. No name may be in two."""
    numbers: dict[Hashable, int] = {}
    for number, tier in enumerate(tiers, 1):
        for name in tier:
            if numbers.setdefault(name, number) != number:
                raise InputError(f"{name!r} is in both tier {numbers[name]} and tier {number}.")
    return numbers


def unknown_name(entry: str, name: Hashable, names: Sequence[Hashable]) -> InputError:
    """The error for an entry that names no column, with the likeliest names that it meant."""
    by_text = {str(known).lower(): known for known in names}
    close = [by_text[text] for text in difflib.get_close_matches(str(name).lower(), by_text, n=1)]
    hint = f"Did you mean {close[0]!r}?" if close else f"The columns are {listing(names)}."
    return InputError(f"{entry} names {name!r}, which is not a column. {hint}")


def listing(labels: Sequence[Hashable]) -> str:
    shown = ", ".join(map(repr, labels[:12]))
    return f"{shown}, ..." if len(labels) > 12 else shown
