"""A search's result as one HTML file that works offline."""

import base64
import hashlib
from collections import Counter
from collections.abc import Iterator
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any
from xml.etree.ElementTree import Element

import networkx as nx

from tscm._util.errors import InputError
from tscm._util.files import PathName, replacing, require_writable
from tscm._util.text import printable
from tscm.app.drawing import style
from tscm.app.drawing.predictions import is_yes_or_no
from tscm.app.drawing.settings import SETTINGS
from tscm.app.drawing.wording import counted, distinct_labels
from tscm.app.html import svg
from tscm.app.html.findings import Findings
from tscm.app.html.markup import bullets, facts, first_few, note, render, tag
from tscm.app.html.sections import Sections
from tscm.data.columns import Name
from tscm.search.knowledge import Knowledge
from tscm.search.result import Discovery

ASKING = "Answers to these would settle most uncertain arrows. Open one to mark its answer for the next run."


def write_report(found: Discovery, path: PathName, title: str | None = None) -> None:
    """Write one page that says what affects what, by how much, and how sure that is.

    Args:
        found: The result of `tscm.discover`. In that of a series, each lagged cause is shown as a variable.
        path: The HTML file to write. It loads nothing, and holds none of the table's rows.
        title: What the table is called, such as its file's name. By default it is the page's own file name.

    Examples:
        >>> import pathlib, tempfile
        >>> found = tscm.discover(tscm.random_model(3, seed=0).sample(200), preset="fast")
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     tscm.write_report(found, page := pathlib.Path(folder, "report.html"), title="trial.csv")
        ...     "<title>trial.csv" in page.read_text("utf-8")
        True
    """
    if not isinstance(found, Discovery):
        raise InputError(f"A report shows the result of tscm.discover, not a {type(found).__name__}.")
    require_writable(path)
    page, css, script = (
        files("tscm.app.html").joinpath(f"report.{x}").read_text("utf-8") for x in ("html", "css", "js")
    )
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    sections = Sections(Findings(found))
    parts = {name: render(tag("div", part)) for name, part in _parts(sections).items()}
    heading = f"{Path(path).stem if title is None else title}: what affects what"
    parts |= {"title": render(tag("title", heading)), "heading": render(tag("h1", heading))}
    fixed = {"css": css, "script": script, "digest": digest, "fewest": SETTINGS.fewest_rows}
    text = Template(page).substitute(parts | fixed, version=version("tscm"))
    with replacing(path) as temporary:
        temporary.write_text(text, "utf-8", newline="\n")


def _parts(sections: Sections) -> dict[str, Any]:
    """What fills each place in report.html."""
    found, findings = sections.found, sections.findings
    aside = [[sections.link(name), f": {reason}."] for name, reason in found.set_aside.items()]
    notices = [notice for notice in found.notices if notice.topic != "set aside"]
    return {
        "overview": tag("p", " ".join(_overview(findings))),
        "notices": bullets(notices, class_="notices"),
        "variables": bullets(map(sections.link, sorted(found.graph, key=lambda n: n in found.set_aside))),
        "graph": _graph(sections),
        "legend": svg.legend(found.graph),
        "summary": list(_summary(sections)),
        "details": [*map(sections.variable, found.graph), *map(sections.arrow, findings.arrows)],
        "check": first_few([problem.text for problem in findings.problems])
        or tag("p", "No problem was found."),
        "set_aside": bullets(aside) or tag("p", "None."),
        "settings": facts(_settings(found)),
    }


def _overview(findings: Findings) -> Iterator[str]:
    found = findings.found
    labels = Counter(arrow.data["direction"] for arrow in findings.arrows)
    rows = f"{found.table.rows:,} rows{' whose past is known,' if findings.clock else ''}"
    yield f"{rows} and {counted(len(found.types) - len(findings.inputs), 'variable')}."
    if found.set_aside:
        yield f"Set aside: {counted(len(found.set_aside), 'more column')}."
    yield f"Arrows: {', '.join(f'{count} {label}' for label, count in labels.most_common()) or 'none'}."
    if findings.table.rows < found.table.rows:
        yield f"Sizes, charts and rules come from a random {findings.table.rows:,} of the rows."
    if found.table.weights is not None:
        yield "Means and shares are weighted, and counts are of rows."


def _summary(sections: Sections) -> Iterator[Any]:
    """Each variable that has causes, the likely outcomes and the last effects first, and what is open."""
    findings, graph = sections.findings, sections.found.graph
    if not findings.arrows:
        yield tag("p", "No edge was found.")
    outcomes = _likely_outcomes(sections.found)
    events = [name for name in outcomes if is_yes_or_no(findings.found.model.column(name))]

    def rank(name: Name) -> tuple[bool, bool, int]:
        return name not in events, name not in outcomes, -len(nx.ancestors(graph, name))

    for name in sorted(graph, key=rank):
        heading = tag("h3", "Causes of ", sections.link(name))
        if findings.causes(name):
            yield tag("article", heading, sections.causes(name))
        elif name in events and (doubtful := sections.doubtful_effects(name)):
            yield tag("article", heading, doubtful)
    if pairs := sections.pairs(arrow for arrow in findings.arrows if arrow.is_confounded):
        yield tag("article", tag("h3", "Pairs that share a hidden cause"), pairs)
    if questions := sections.questions(sections.asked):
        yield tag("article", tag("h3", "Open questions"), note(ASKING), questions)


def _likely_outcomes(found: Discovery) -> list[Name]:
    """The last tier, if tiers order all the variables, and else the table's first and last columns."""
    table, tiers = found.table, found.knowledge.tiers if found.knowledge else ()
    variables = [name for name in table.all_names if name in table.names and name not in table.context]
    if len(tiers) > 1 and set(variables) <= set().union(*tiers):
        return [name for name in variables if name in tiers[-1]]
    return variables[:1] + variables[-1:]


def _graph(sections: Sections) -> Element:
    """The graph with a distinct label on each node. A link's title has the full names."""
    graph = sections.found.graph
    labels = distinct_labels(graph)
    nodes = {labels[name]: {"href": f"#{sections.id(name)}"} for name in graph}
    edges = {(labels[a], labels[b]): {"href": f"#{sections.id(a, b)}"} for a, b in graph.edges}
    picture = svg.graph(*style.drawn(nx.relabel_nodes(graph, labels)), nodes, edges)

    titles = {f"#{sections.id(name)}": f"{name}, {kind}" for name, kind in graph.nodes(data="type")}
    for arrow in sections.findings.arrows:
        link = sections.arrow_link(arrow)
        titles[link.attrib["href"]] = f"{link.text}, {sections.standing(arrow)}"
    for link in picture.iter("a"):
        link[0].text = printable(titles[link.attrib["href"]])
    return picture


def _settings(found: Discovery) -> Iterator[tuple[str, Any]]:
    for name, value in found.settings.items():
        if isinstance(value, Knowledge):
            yield from _knowledge(value)
        else:
            yield name.capitalize(), f"{value:,}" if name.startswith("rows") else str(value)
    for target, rows in zip(found.table.names, found.table.intervened.sum(axis=1), strict=True):
        if rows:
            yield f"Experiments on {target}", f"{rows:,} rows"


def _knowledge(knowledge: Knowledge) -> Iterator[tuple[str, Any]]:
    for number, tier in enumerate(knowledge.tiers, 1):
        yield f"Tier {number}", ", ".join(map(str, tier))
    for title, edges in [("Required", knowledge.required), ("Forbidden", knowledge.forbidden)]:
        if edges:
            yield title, "; ".join(f"{cause} → {effect}" for cause, effect in edges)
    if knowledge.max_parents is not None:
        yield "Most parents", knowledge.max_parents
