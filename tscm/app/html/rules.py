"""A variable's rules as a formula or a table."""

from typing import Any
from xml.etree.ElementTree import Element

from tscm.app.drawing import sentences
from tscm.app.drawing.predictions import Predictions
from tscm.app.drawing.summaries import Summary
from tscm.app.html.markup import grid, note, tag


def rules(effect: Predictions, summary: Summary) -> list[Element]:
    """Each rule has its rows and the table's own figure."""
    first = summary.rules[0]
    if first.line and not first.conditions:
        return [
            tag("p", tag("code", f"{sentences.measure(effect)} = {sentences.formula(effect, first.line)}"))
        ]
    measure = "share of each level" if len(effect.levels) > 1 else sentences.measure(effect)
    caption = note(f"The {measure}. {sentences.faithfulness(summary)}")
    lines: list[list[Any]] = []
    for rule in summary.rules:
        where: Any = [tag("div", text) for text in rule.conditions] or "All rows"
        if rule.line:
            where = [where, tag("code", f"mean = {sentences.formula(effect, rule.line)}")]
        rows = f"{rule.rows:,}"
        if len(effect.levels) > 1:
            lines.append([where, rows, "", ""])
            for level, observed, expected in sentences.likeliest(effect, rule):
                lines.append([tag("span", level, class_="level"), "", observed, expected])
        else:
            observed, expected = (sentences.value(effect, own[0]) for own in (rule.observed, rule.expected))
            usual = [tag("small", " ", text) for text in sentences.usual_range(effect, rule)]
            lines.append([where, rows, observed, [expected, usual]])
    return [caption, grid(["Where", "Rows", "Table", "Model"], lines, class_="figures rules")]
