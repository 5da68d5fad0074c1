"""Results and models as pieces of HTML, which is how a notebook shows them."""

from typing import Any
from xml.etree.ElementTree import Element

import pandas as pd

from tscm._util.display import Displayed
from tscm._util.errors import InputError
from tscm.app.drawing import style
from tscm.app.drawing.simulation import simulated_rules
from tscm.app.html import svg
from tscm.app.html.markup import bullets, grid, number, render, tag
from tscm.app.html.rules import rules
from tscm.inference.diagnostics.checking import Check
from tscm.model.tscm import TSCM
from tscm.search.result import Discovery
from tscm.search.stability.consensus import Stability


def as_html(subject: Displayed) -> str:
    """A result or a model as HTML with no script, ready to put in a page.

    Args:
        subject: A model, or the result of `discover`, `stability` or `check_model`.

    Returns:
        What a notebook shows for it. A model's rules are those of `plot_tree`.

    Examples:
        >>> "<svg" in tscm.as_html(tscm.TSCM({"x": tscm.Continuous()}))
        True
    """
    parts: list[Any]
    if isinstance(subject, Check):
        parts = [_table(subject.variables.reset_index()), bullets(subject.verdict)]
    elif isinstance(subject, TSCM):
        parts = [_picture(subject), _rules(subject)]
    elif isinstance(subject, Discovery | Stability):
        edges = subject.edges.astype({"cause": str, "effect": str})
        listed = _table(edges) if len(edges) else tag("p", "No edges.")
        parts = [_picture(subject), listed, bullets(subject.notices)]
    else:
        raise InputError(f"Expected a result or a model, not a {type(subject).__name__}.")
    return render(tag("div", parts))


def _rules(model: TSCM) -> list[Element]:
    """Each variable's rules, folded away under its name."""
    try:
        found = simulated_rules(model, model.names)
    except InputError as error:  # as with a value for each row, which fixes how many rows can be drawn
        return [tag("p", f"Its rules need samples, and cannot be shown. {error}")]
    parts = []
    for effect, summary in found:
        title = tag("summary", f"{effect.column.name} ({effect.column.kind})")
        parts.append(tag("details", title, rules(effect, summary, is_simulated=True)))
    return parts


def _table(frame: pd.DataFrame) -> Element:
    rows = frame.itertuples(index=False)
    return grid(frame.columns, ([number(x) if isinstance(x, float) else x for x in row] for row in rows))


def _picture(subject: Any) -> list[Element]:
    graph, layout = style.drawn(subject)
    return [svg.graph(graph, layout, {}, {}), svg.legend(graph)]
