"""A mechanism's exact rules, part by part. `summaries` has the few that a reader of the report gets."""

from typing import Any, NamedTuple

import numpy as np

from tscm.data.columns import Name
from tscm.model.parts.conditions import Condition
from tscm.model.parts.description import Chances, description_of
from tscm.model.parts.leaves import Constant
from tscm.model.parts.partitions import regions
from tscm.model.tscm import TSCM

LISTED = 6  # the most outcomes whose probabilities a rule spells out


class Rule(NamedTuple):
    conditions: tuple[Condition, ...]
    outcome: str


def exact_rules(model: TSCM, name: Name, most: int) -> dict[str, list[Rule]]:
    """The rules of each part of a mechanism, such as its mean. Any beyond the `most` are only counted."""
    parts = {}
    for title, part in description_of(model[name]).items():
        rules = _rules_of(part)
        if len(rules) > most:
            rules[most:] = [Rule((), f"{len(rules) - most} more regions")]
        parts[title] = rules
    return parts


def _rules_of(part: Any) -> list[Rule]:
    if isinstance(part, str):
        return [Rule((), line) for line in part.splitlines()]
    if isinstance(part, Chances):
        return [Rule(conditions, _chances(part, leaf)) for conditions, leaf in regions(part.leaf)]
    return [Rule(conditions, str(leaf)) for conditions, leaf in regions(part)]


def _chances(part: Chances, leaf: Any) -> str:
    more = ", ..." if len(part.outcomes) > LISTED else ""
    if not isinstance(leaf, Constant):
        return f"{leaf}, for {', '.join(map(str, part.outcomes[:LISTED]))}{more}"
    likeliest = np.sort(np.argsort(-np.asarray(leaf.value), kind="stable")[:LISTED])
    return ", ".join(f"{part.outcomes[index]}: {leaf.value[index]:.0%}" for index in likeliest) + more


def rescaled(model: TSCM, name: Name) -> list[str]:
    """How to read the rules, where they do not use the columns' own units."""
    columns = map(model.column, [name, *model[name].parents])
    scaled = [c for c in columns if c.is_rescaled]
    return [f"In these rules, {c.name} stands for ({c.name} - {c.offset!r}) / {c.unit!r}." for c in scaled]
