"""A mechanism's exact rules, part by part. `summaries` has the few that a reader of the report gets."""

from tscm.data.columns import Name
from tscm.model.parts.description import Rule, description_of, rules_of
from tscm.model.tscm import TSCM

__all__ = ["Rule", "rescaled", "rules"]


def rules(model: TSCM, name: Name) -> dict[str, list[Rule]]:
    """The rules of each part of a variable's mechanism, such as its mean and its noise."""
    return {title: rules_of(part) for title, part in description_of(model[name]).items()}


def rescaled(model: TSCM, name: Name) -> list[str]:
    """How to read the rules, where they do not use the columns' own units."""
    columns = map(model.column, [name, *model[name].parents])
    scaled = [c for c in columns if c.is_rescaled]
    return [f"In these rules, {c.name} stands for ({c.name} - {c.offset!r}) / {c.unit!r}." for c in scaled]
