"""What a mechanism's `describe` returns: titled parts, from which its text and its rules both come."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tscm.model.parts.conditions import Condition
from tscm.model.parts.leaves import Constant
from tscm.model.parts.nodes import arguments_of, show
from tscm.model.parts.partitions import regions

Description = dict[str, Any]
"""Titles, each with a leaf, a partition, `Chances` or a line of text."""

LISTED = 6  # the most outcomes whose probabilities a rule spells out


class Rule(NamedTuple):
    conditions: tuple[Condition, ...]
    outcome: str


@dataclass(frozen=True)
class Chances:
    """A leaf that gives probabilities, with the outcomes that they belong to."""

    leaf: Any
    outcomes: Sequence[Any]

    def __str__(self) -> str:
        return f"for {', '.join(map(str, self.outcomes))}\n{self.leaf}"

    def rules(self) -> list[Rule]:
        return [Rule(conditions, self._outcome(leaf)) for conditions, leaf in regions(self.leaf)]

    def _outcome(self, leaf: Any) -> str:
        more = ", ..." if len(self.outcomes) > LISTED else ""
        if not isinstance(leaf, Constant):
            return f"{leaf}, for {', '.join(map(str, self.outcomes[:LISTED]))}{more}"
        likeliest = np.sort(np.argsort(-np.asarray(leaf.value), kind="stable")[:LISTED])
        return ", ".join(f"{self.outcomes[index]}: {leaf.value[index]:.0%}" for index in likeliest) + more


def description_of(mechanism: Any, suffix: str = "") -> Description:
    """A mechanism's parts, with `suffix` after each title. Without `describe`, its text is its one part."""
    parts = mechanism.describe() if hasattr(mechanism, "describe") else {"mechanism": str(mechanism)}
    return {title + suffix: part for title, part in parts.items()}


def rules_of(part: Any) -> list[Rule]:
    """One part of a description, region by region."""
    if isinstance(part, str):
        return [Rule((), line) for line in part.splitlines()]
    if isinstance(part, Chances):
        return part.rules()
    return [Rule(conditions, str(leaf)) for conditions, leaf in regions(part)]


def noise_text(noise: Any) -> str:
    """A distribution's own text if its class writes one, and else its name and parameters."""
    if type(noise).__str__ is not object.__str__:
        return str(noise)
    names = [name for name in arguments_of(type(noise)) if name in noise.arg_constraints]
    return f"{type(noise).__name__}({', '.join(f'{name}={show(getattr(noise, name))}' for name in names)})"
