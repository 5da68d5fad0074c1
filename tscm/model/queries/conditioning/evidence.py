"""What a user says is known of a unit: values, ranges of numbers and sets of levels."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jax import Array

from tscm._util.errors import InputError
from tscm.data.columns import Column, Name
from tscm.data.encoding import Encoded, encode_value
from tscm.model.mechanisms.interventions import encoded_setting
from tscm.model.network import Network
from tscm.model.parts.nodes import Numbers, namespace, traced


class Within(NamedTuple):
    """A union of closed intervals of encoded values. A level is an interval of one point."""

    lows: Numbers
    highs: Numbers

    def distance(self, values: Numbers) -> Numbers:
        """How far each value lies outside, which is 0 for one that is inside."""
        xp, values = namespace(values, self), values[..., None]
        return xp.maximum(xp.maximum(self.lows - values, values - self.highs), 0).min(-1)


class Evidence(NamedTuple):
    """The variables whose encoded values are known, and those that are only known to lie in a set."""

    values: Encoded
    sets: Encoded  # of `Within`

    @classmethod
    def of(cls, model: Network, given: Mapping[Name, Any]) -> "Evidence":
        if not isinstance(given, Mapping):
            raise InputError(f"Evidence is a mapping {{name: value}}, not {given!r:.60}.")
        values, sets = Encoded(), Encoded()
        for name, fact in given.items():
            column = model.column(name, "The evidence")
            if isinstance(fact, set | frozenset | list | range):
                sets[name] = _one_of(column, fact)
            elif isinstance(fact, tuple | pd.Interval) and (traced(fact) or fact not in column.levels):
                sets[name] = _between(column, fact)
            else:
                values[name] = _encoded(column, fact)
        return cls(values, sets)

    @property
    def names(self) -> set[Name]:
        return {*self.values, *self.sets}


def _encoded(column: Column, value: Any) -> Numbers:
    """One value. A traced one is read as `do` reads it, so that no label is taken for a code."""
    return encoded_setting(column, value) if traced(value) else encode_value(column, value)


def _one_of(column: Column, members: Any) -> Within:
    if column.is_continuous or not len(members):
        raise InputError(
            f"The evidence on {column.name!r} is {members!r:.60}. A set holds one or more levels or "
            "whole numbers. Write a range as a tuple (low, high)."
        )
    encoded = [_encoded(column, member) for member in members]
    points = namespace(encoded).array(encoded, float)
    return Within(points, points)


def _between(column: Column, span: Any) -> Within:
    is_interval = isinstance(span, pd.Interval)
    ends = (span.left, span.right) if is_interval else span
    if len(ends) != 2 or (column.is_categorical and not column.ordered):
        raise InputError(
            f"The evidence on {column.name!r} is {span!r:.60}. A range (low, high) needs a number or an "
            "ordered category. Write several levels as a set."
        )
    low = _end(column, ends[0], -np.inf, is_interval and span.open_left)
    high = _end(column, ends[1], np.inf, is_interval and span.open_right)
    if not traced(low, high) and low > high:
        raise InputError(f"The range {span!r:.60} of {column.name!r} is empty.")
    xp = namespace(low, high)
    return Within(xp.array([low], float), xp.array([high], float))


def _end(column: Column, end: Any, unlimited: float, is_open: bool) -> Numbers:
    """One end of a range as an encoded value that the range includes."""
    if traced(end):
        return _encoded(column, end)
    end = end.item() if isinstance(end, np.ndarray | Array) and not end.ndim else end
    if end is None or end == unlimited:
        return unlimited
    is_number = column.is_numeric and isinstance(end, Real) and math.isfinite(end)
    value = np.float32(column.from_units(float(end)) if is_number else encode_value(column, end))
    return float(np.nextafter(value, np.float32(-unlimited)) if is_open else value)
