"""A search's result as one HTML file that works offline."""

import base64
import hashlib
import math
from collections.abc import Iterator
from importlib.metadata import version
from importlib.resources import files
from string import Template
from typing import Any
from xml.etree.ElementTree import Element

import pandas as pd

from tscm._util.errors import InputError
from tscm._util.files import PathName, replacing, require_writable
from tscm.app.drawing import style
from tscm.app.drawing.responses import response
from tscm.app.html import svg
from tscm.app.html.markup import bullets, number, render, table, tag
from tscm.app.html.notebook import rule_tables
from tscm.data.columns import Name
from tscm.inference.diagnostics.checking import check_model
from tscm.model.graph import MEANINGS
from tscm.search.arrows.support import SUPPORTED
from tscm.search.knowledge import Knowledge
from tscm.search.result import Discovery

FIT = {
    "rows": ("Rows", "{:,.0f}"),
    "log_likelihood": ("Log-likelihood", "{:.2f} nats a row"),
    "held_out": ("Held out, with the default fit", "{:.2f} nats a row"),
    "gain": ("Gained from its causes", "{:.2f} nats a row"),
    "coverage": ("Values in its 90% range", "{:.0%}"),
    "calibration": ("Test of calibration", "p = {:.2g}"),
    "independence": ("Test of noise against causes", "p = {:.2g}"),
}


def write_report(found: Discovery, path: PathName) -> None:
    """Write a page with the graph, and the rules, fit and evidence of each part. It holds no rows."""
    if not isinstance(found, Discovery):
        raise InputError(f"A report shows the result of tscm.discover, not a {type(found).__name__}.")
    require_writable(path)
    page, css, script = (
        files("tscm.app.html").joinpath(f"report.{x}").read_text("utf-8") for x in ("html", "css", "js")
    )
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    parts = {name: render(tag("div", part)) for name, part in _Page(found).parts().items()}
    text = Template(page).substitute(parts, css=css, script=script, digest=digest, version=version("tscm"))
    with replacing(path) as temporary:
        temporary.write_text(text, "utf-8", newline="\n")


class _Page:
    """Every node and edge has a section of details, which links reach by a number and never by a name."""

    def __init__(self, found: Discovery) -> None:
        self.found, self.graph, self.edges = found, found.graph, found.edges
        self.check = check_model(found.model, found.table, seed=found.settings["seed"])
        self.ids = {name: f"v{index}" for index, name in enumerate(self.graph)}

    def parts(self) -> dict[str, Any]:
        found, graph = self.found, self.graph
        nodes = {name: {"href": f"#{self.ids[name]}"} for name in graph}
        edges = {edge: {"href": f"#{self._id(*edge)}"} for edge in graph.edges}
        counts = [f"{count} {kind}" for kind, count in self.edges["direction"].value_counts().items()]
        size = f"{found.table.rows:,} rows and {len(graph)} columns."
        aside = [[self._link(name), f": {reason}."] for name, reason in found.set_aside.items()]
        notices = [notice for notice in found.notices if notice.topic != "set aside"]
        return {
            "summary": [
                tag("p", size, f" Arrows: {', '.join(counts) or 'none'}."),
                bullets(notices, class_="notices"),
            ],
            "graph": svg.graph(*style.drawn(found), nodes, edges),
            "legend": svg.legend(graph),
            "details": [*map(self._variable, graph), *(self._edge(*edge) for edge in graph.edges)],
            "edges": self._edge_table(self.edges) or tag("p", "No edge was found."),
            "check": tag("p", *self.check.verdict) if self.check.passed else bullets(self.check.verdict),
            "set_aside": bullets(aside) or tag("p", "None."),
            "settings": _facts(dict(self._settings())),
        }

    def _variable(self, name: Name) -> Element:
        heading = tag("h2", str(name), " ", tag("small", self.graph.nodes[name]["type"]))
        if name in self.found.set_aside:
            return self._section([name], heading, tag("p", f"It is not used: {self.found.set_aside[name]}."))
        figures = self.check.variables.iloc[self.found.model.names.index(name)].dropna()
        if not self.graph.pred[name]:
            figures = figures.drop("gain", errors="ignore")
        fit = {title: form.format(figures[key]) for key, (title, form) in FIT.items() if key in figures}
        own = self.edges.loc[[name in edge[:2] for edge in self.edges.itertuples(index=False)]]
        return self._section(
            [name],
            heading,
            [tag("h3", "Rules"), rule_tables(self.found.model, name)],
            [tag("h3", "Fit"), _facts(fit), self._problems(name)],
            [tag("h3", "Edges"), self._edge_table(own) or tag("p", "None.")],
        )

    def _edge(self, cause: Name, effect: Name) -> Element:
        data, model = self.graph.edges[cause, effect], self.found.model
        facts = {"Strength": f"{number(data['strength'])} nats a row"}
        if not math.isnan(data["evidence"]):
            lead = f"{data['evidence']:.1f} standard errors"
            facts["Evidence"] = f"{lead} over the reverse ({SUPPORTED:g} is enough)"
        elif data["direction"] != "given":
            facts["Evidence"] = "the reverse was not tested"
        caption = f"{'probability' if model.column(effect).is_categorical else 'mean'} of {effect}"
        averaged = ", averaged over its other causes" * (self.graph.in_degree(effect) > 1)
        return self._section(
            [cause, effect],
            tag("h2", self._link(cause), " → ", self._link(effect), " ", tag("small", data["direction"])),
            [tag("p", f"{MEANINGS[data['direction']].capitalize()}."), _facts(facts), self._problems(effect)],
            [tag("h3", "Response"), tag("p", f"The {caption} for each value of {cause}{averaged}.")],
            svg.chart(response(model, cause, effect, self.found.table), cause, caption),
            [tag("h3", f"Rules of {effect}"), rule_tables(model, effect)],
        )

    def _edge_table(self, edges: pd.DataFrame) -> list[Element]:
        pairs = zip(edges["cause"], edges["effect"], strict=True)
        links = [[tag("a", f"{a} → {b}", href=f"#{self._id(a, b)}")] for a, b in pairs]
        shown = edges.assign(cause=links).drop(columns="effect").rename(columns={"cause": "edge"})
        return [table(shown)] if links else []

    def _problems(self, name: Name) -> list[Element]:
        texts = [problem.text for problem in self.check.problems if name in problem.names]
        return bullets(texts, class_="notices")

    def _settings(self) -> Iterator[tuple[str, Any]]:
        for name, value in self.found.settings.items():
            if not isinstance(value, Knowledge):
                yield name.capitalize(), f"{value:,}" if "rows" in name else str(value)
                continue
            yield from ((f"Tier {k}", ", ".join(map(str, tier))) for k, tier in enumerate(value.tiers, 1))
            for title, edges in [("Required", value.required), ("Forbidden", value.forbidden)]:
                yield from [(title, "; ".join(f"{a} → {b}" for a, b in edges))] * bool(edges)
            yield from [("Most parents", value.max_parents)] * (value.max_parents is not None)
        for target, rows in zip(self.found.table.names, self.found.table.intervened.sum(axis=1), strict=True):
            yield from [(f"Experiments on {target}", f"{rows:,} rows")] * bool(rows)

    def _section(self, names: list[Name], *parts: Any) -> Element:
        return tag("section", *parts, id=self._id(*names), tabindex=-1)

    def _id(self, *names: Name) -> str:
        return "-".join(self.ids[name] for name in names)

    def _link(self, name: Name) -> Element:
        return tag("a", str(name), href=f"#{self.ids[name]}")


def _facts(facts: dict[str, Any]) -> Element:
    return tag("dl", [[tag("dt", title), tag("dd", value)] for title, value in facts.items()])
