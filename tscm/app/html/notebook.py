"""Results and models as pieces of HTML, which is how a notebook shows them."""

from typing import Any
from xml.etree.ElementTree import Element

import pandas as pd

from tscm._util.display import Displayed
from tscm._util.errors import InputError
from tscm.app.drawing import style
from tscm.app.drawing.rules import rescaled, rules
from tscm.app.html import svg
from tscm.app.html.markup import bullets, render, table, tag
from tscm.data.columns import Name
from tscm.inference.diagnostics.checking import Check
from tscm.model.tscm import TSCM
from tscm.search.result import Discovery
from tscm.search.stability.consensus import Stability

MAX_RULES = 64


def as_html(subject: Displayed) -> str:
    """A result or a model as HTML with no script, ready to put in a page."""
    parts: list[Any]
    if isinstance(subject, Check):
        parts = [table(subject.variables.reset_index()), bullets(subject.verdict)]
    elif isinstance(subject, TSCM):
        parts = [_picture(subject)]
        for name, kind in subject.types.items():
            parts.append(tag("details", tag("summary", f"{name} ({kind})"), rule_tables(subject, name)))
    elif isinstance(subject, Discovery | Stability):
        edges = subject.edges.astype({"cause": str, "effect": str})
        listed = table(edges) if len(edges) else tag("p", "No edges.")
        parts = [_picture(subject), listed, bullets(subject.notices)]
    else:
        raise InputError(f"Expected a result or a model, not a {type(subject).__name__}.")
    return render(tag("div", parts))


def rule_tables(model: TSCM, name: Name) -> list[Element]:
    """Each part of a mechanism: a line if it has one rule, and else a table of them."""
    parts = []
    for title, own in rules(model, name).items():
        if not any(rule.conditions for rule in own):
            parts += [tag("p", tag("b", f"{title}: "), tag("code", rule.outcome)) for rule in own]
            continue
        shown = own[:MAX_RULES]
        rows = [(" and ".join(map(str, rule.conditions)), tag("code", rule.outcome)) for rule in shown]
        rows += [(f"{len(own) - MAX_RULES} more regions", tag("code", "..."))] * (len(own) > MAX_RULES)
        parts.append(table(pd.DataFrame(rows, columns=["where", title])))
    return parts + [tag("p", note) for note in rescaled(model, name)]


def _picture(subject: Any) -> list[Element]:
    graph, layout = style.drawn(subject)
    return [svg.graph(graph, layout, {}, {}), svg.legend(graph)]
