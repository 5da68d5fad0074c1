"""A mechanism's exact rules, part by part. `summaries` has the few that a reader of the report gets."""

from tscm.data.columns import Name
from tscm.model.parts.description import Rule, description_of, rules_of
from tscm.model.tscm import TSCM


def exact_rules(model: TSCM, name: Name, most: int) -> dict[str, list[Rule]]:
    """The rules of each part of a mechanism, such as its mean. Any beyond the `most` are only counted."""
    parts = {}
    for title, part in description_of(model[name]).items():
        rules = rules_of(part)
        if len(rules) > most:
            rules[most:] = [Rule((), f"{len(rules) - most} more regions")]
        parts[title] = rules
    return parts


def rescaled(model: TSCM, name: Name) -> list[str]:
    """How to read the rules, where they do not use the columns' own units."""
    columns = map(model.column, [name, *model[name].parents])
    scaled = [c for c in columns if c.is_rescaled]
    return [f"In these rules, {c.name} stands for ({c.name} - {c.offset!r}) / {c.unit!r}." for c in scaled]
