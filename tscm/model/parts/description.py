"""What a mechanism's `describe` returns: titled parts, from which its text and its rules both come."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tscm.model.parts.nodes import arguments_of, show

Description = dict[str, Any]
"""Titles, each with a leaf, a partition, `Chances` or a line of text."""


@dataclass(frozen=True)
class Chances:
    """A leaf that gives probabilities, with the outcomes that they belong to."""

    leaf: Any
    outcomes: Sequence[Any]

    def __str__(self) -> str:
        return f"for {', '.join(map(str, self.outcomes))}\n{self.leaf}"


def description_of(mechanism: Any, suffix: str = "") -> Description:
    """A mechanism's parts, with `suffix` after each title. Without `describe`, its text is its one part."""
    parts = mechanism.describe() if hasattr(mechanism, "describe") else {"mechanism": str(mechanism)}
    return {title + suffix: part for title, part in parts.items()}


def noise_text(noise: Any) -> str:
    """A distribution's own text if its class writes one, and else its name and parameters."""
    if type(noise).__str__ is not object.__str__:
        return str(noise)
    names = [name for name in arguments_of(type(noise)) if name in noise.arg_constraints]
    return f"{type(noise).__name__}({', '.join(f'{name}={show(getattr(noise, name))}' for name in names)})"
