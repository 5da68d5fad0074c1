"""A mechanism as rules that a person can read."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tscm.data.columns import Name
from tscm.model.mechanisms.additive import Continuous, Discrete
from tscm.model.mechanisms.atoms import Atoms
from tscm.model.mechanisms.categorical import Categorical
from tscm.model.mechanisms.folded import Folded
from tscm.model.mechanisms.interventions import Shifted
from tscm.model.mechanisms.text import noise_text
from tscm.model.mechanisms.warped import Warped
from tscm.model.parts.leaves import Constant
from tscm.model.parts.nodes import show
from tscm.model.parts.partitions import Condition, regions
from tscm.model.tscm import TSCM

LISTED = 6  # the most outcomes whose probabilities a rule spells out


class Rule(NamedTuple):
    conditions: tuple[Condition, ...]
    outcome: str


def rules(model: TSCM, name: Name) -> dict[str, list[Rule]]:
    """The rules of each part of a variable's mechanism, such as its mean and its noise."""
    return dict(_parts(model[name]))


def layers(mechanism: Any) -> list[Any]:
    """A mechanism, and then each one that it falls through to, shifts, warps or folds."""
    match mechanism:
        case Atoms(otherwise=None):
            pass
        case Atoms(otherwise=inner) | Shifted(base=inner) | Warped(inner=inner) | Folded(inner=inner):
            return [mechanism, *layers(inner)]
    return [mechanism]


def rescaled(model: TSCM, name: Name) -> list[str]:
    """How to read the rules, where they do not use the columns' own units."""
    columns = map(model.column, [name, *model[name].parents])
    scaled = [c for c in columns if c.is_rescaled]
    return [f"In these rules, {c.name} stands for ({c.name} - {c.offset!r}) / {c.unit!r}." for c in scaled]


def _parts(mechanism: Any) -> Iterator[tuple[str, list[Rule]]]:
    if isinstance(mechanism, Categorical):
        yield "probabilities", _leaves(mechanism.probabilities, mechanism.levels)
    elif isinstance(mechanism, Atoms):
        outcomes = [*map(show, mechanism.values), "other"]
        yield "chance of an exact value", _leaves(mechanism.probabilities, outcomes)
        if mechanism.otherwise is not None:
            yield from ((f"{title} otherwise", own) for title, own in _parts(mechanism.otherwise))
    elif isinstance(mechanism, Warped):
        curve = f"{show(mechanism.centre)} + {show(mechanism.width)} * sinh(u)".removeprefix("0 + ")
        yield "value", [Rule((), f"{curve}, rounded" if mechanism.rounded else curve)]
        yield from ((f"{title} of u", own) for title, own in _parts(mechanism.inner))
    elif isinstance(mechanism, Folded):
        yield from _parts(mechanism.inner)
        yield "sign", [Rule((), "made positive")]
    elif isinstance(mechanism, Shifted):
        yield from _parts(mechanism.base)
        yield "shift", [Rule((), show(mechanism.amount))]
    elif isinstance(mechanism, Continuous | Discrete):
        yield "mean", _leaves(mechanism.mean)
        if mechanism.scale is not None:
            yield "scale", _leaves(mechanism.scale)
        yield "noise", [Rule((), noise_text(mechanism.noise))]
    else:
        yield "mechanism", [Rule((), line) for line in str(mechanism).splitlines()]


def _leaves(leaf: Any, outcomes: Sequence[Any] = ()) -> list[Rule]:
    def text(inner: Any) -> str:
        if not outcomes:
            return str(inner)
        if not isinstance(inner, Constant):
            more = ", ..." * (len(outcomes) > LISTED)
            return f"{inner}, for {', '.join(map(str, outcomes[:LISTED]))}{more}"
        likeliest = np.sort(np.argsort(-np.asarray(inner.value), kind="stable")[:LISTED])
        shares = [f"{outcomes[index]}: {inner.value[index]:.0%}" for index in likeliest]
        return ", ".join(shares + ["..."] * (len(outcomes) > LISTED))

    return [Rule(conditions, text(inner)) for conditions, inner in regions(leaf)]
