"""Results and models as pieces of HTML, which is how a notebook shows them."""

from typing import Any
from xml.etree.ElementTree import Element

import pandas as pd

from tscm._util.display import Displayed
from tscm._util.errors import InputError
from tscm.app.drawing import style
from tscm.app.drawing.rules import exact_rules, rescaled
from tscm.app.html import svg
from tscm.app.html.markup import bullets, grid, number, render, tag
from tscm.data.columns import Name
from tscm.inference.diagnostics.checking import Check
from tscm.model.tscm import TSCM
from tscm.search.result import Discovery
from tscm.search.stability.consensus import Stability

MOST_RULES = 64  # of one part of a mechanism


def as_html(subject: Displayed) -> str:
    """A result or a model as HTML with no script, ready to put in a page.

    Args:
        subject: A model, or the result of `discover`, `stability` or `check_model`.

    Returns:
        What a notebook shows for it. Nothing is sampled or fitted.

    Examples:
        >>> "<svg" in tscm.as_html(tscm.TSCM({"x": tscm.Continuous()}))
        True
    """
    parts: list[Any]
    if isinstance(subject, Check):
        parts = [_table(subject.variables.reset_index()), bullets(subject.verdict)]
    elif isinstance(subject, TSCM):
        parts = [_picture(subject), [_mechanism(subject, name) for name in subject.names]]
    elif isinstance(subject, Discovery | Stability):
        edges = subject.edges.astype({"cause": str, "effect": str})
        listed = _table(edges) if len(edges) else tag("p", "No edges.")
        parts = [_picture(subject), listed, bullets(subject.notices)]
    else:
        raise InputError(f"Expected a result or a model, not a {type(subject).__name__}.")
    return render(tag("div", parts))


def _mechanism(model: TSCM, name: Name) -> Element:
    """A variable's parts, folded away under its name. Each is a line, or a table of its regions."""
    parts = []
    for title, rules in exact_rules(model, name, MOST_RULES).items():
        rows = [(" and ".join(map(str, conditions)), tag("code", outcome)) for conditions, outcome in rules]
        if any(where for where, _ in rows):
            parts.append(grid(["where", title], rows))
        else:
            parts += [tag("p", tag("b", f"{title}: "), outcome) for _, outcome in rows]
    notes = [tag("p", note) for note in rescaled(model, name)]
    return tag("details", tag("summary", f"{name} ({model.column(name).kind})"), parts, notes)


def _table(frame: pd.DataFrame) -> Element:
    rows = frame.itertuples(index=False)
    return grid(frame.columns, ([number(x) if isinstance(x, float) else x for x in row] for row in rows))


def _picture(subject: Any) -> list[Element]:
    graph, layout = style.drawn(subject)
    return [svg.graph(graph, layout, {}, {}), svg.legend(graph)]
