"""Graphs as one record an arc: the rows of a table, or the objects of JSON."""

import csv
import io
import json
import re
from collections.abc import Collection, Iterable
from typing import Any

import networkx as nx
import pandas as pd

from tscm._util.errors import InputError
from tscm.app.io.graphs.notation import add_record, finite_scalars, renamed
from tscm.app.io.tables.sniffing import separator_of
from tscm.app.io.tables.writing import without_guard
from tscm.model.graph import DIRECTED, UNDIRECTED, MarkedGraph

ENDS = [("cause", "effect"), ("from", "to"), ("source", "target"), ("parent", "child")]
"""What files call the two ends of an arc."""
_JSON_FORM = 'expected {"edges": [{"cause": "a", "effect": "b"}, ...]}'


def read_edge_list(text: str, names: Collection[str] | None) -> MarkedGraph:
    """The graph in a table of arcs. The variables' `names`, if known, help to tell a header from an arc."""
    rows = _rows(text.removeprefix("# ") if _commented_header(text) else text)
    start = _first_arc(rows, names)
    header = rows[start - 1] if start else list(ENDS[0])
    words = [cell.lower() for cell in header]
    places = [words.index(end) for end in _ends(words) or ()]

    graph = MarkedGraph()
    for number, row in enumerate(rows[start:], start + 1):
        if not any(row):
            continue
        if not start and (len(row) < 2 or any(row[2:])):
            raise InputError(
                f"an edge list needs two columns, or a header that names 'cause' and 'effect' (row {number})"
            )
        cells = row + [""] * len(header)
        cause, effect = (cells[place] for place in places)
        if not (cause and effect):
            raise InputError(f"row {number} lacks a cause or an effect")
        fields = {title: cells[place] for place, title in enumerate(header) if title and place not in places}
        add_record(graph, cause, effect, DIRECTED, fields)
    return graph


def _commented_header(text: str) -> bool:
    """Whether the first line is a header behind a comment mark, as NumPy writes one."""
    first = text.partition("\n")[0].lower()
    return first.startswith("# ") and bool(_ends(re.split(r"[\s,;]+", first)))


def edge_table(graph: nx.DiGraph) -> pd.DataFrame:
    """One row an arc."""
    graph = renamed(graph, "An edge list", unfit=r"\A\s*\Z|\x00", spell=lambda name: str(name).strip())
    arcs = [{"cause": cause, "effect": effect, **own} for cause, effect, own in graph.edges.data()]
    table = pd.DataFrame(arcs, columns=None if arcs else list(ENDS[0]), dtype=object)
    if "direction" not in table and any(name.lower() in ENDS[0] for name in graph):
        table["direction"] = None  # a third title shows that the first row is no arc
    return table


def read_json(text: str) -> MarkedGraph:
    """The graph in JSON: that of `write_graph` or `--json`, networkx's node-link form, or a list of arcs."""
    content = json.loads(text)
    content = {"edges": content} if isinstance(content, list) else content
    if not isinstance(content, dict) or ("edges" in content) == ("links" in content):
        raise InputError(_JSON_FORM)
    arcs = content.get("edges", content.get("links"))
    nodes, types = content.get("nodes", []), content.get("types", {})
    if not (isinstance(arcs, list) and isinstance(nodes, list) and isinstance(types, dict)):
        raise InputError(_JSON_FORM)

    graph = MarkedGraph()
    for node in nodes:
        own = dict(node) if isinstance(node, dict) else {"id": node}
        graph.nodes[_name(own.pop("id", own.get("name")))] = finite_scalars(own)
    for name, kind in types.items():
        graph.nodes.setdefault(name, {})["type"] = kind
    marks = DIRECTED if content.get("directed", True) else UNDIRECTED
    for number, arc in enumerate(arcs, 1):
        if isinstance(arc, list) and len(arc) == 2:
            arc = dict(zip(ENDS[0], arc, strict=True))
        if not isinstance(arc, dict) or not (ends := _ends(arc)):
            raise InputError(f"edge {number} lacks a cause or an effect: {_JSON_FORM}")
        fields = finite_scalars({key: value for key, value in arc.items() if key not in ends})
        add_record(graph, _name(arc[ends[0]]), _name(arc[ends[1]]), marks, fields)
    return graph


def write_json(graph: nx.DiGraph) -> str:
    """JSON with the nodes, and with the `edges` that `tscm discover --json` prints."""
    graph = renamed(graph, "JSON", unfit=r"[\ud800-\udfff]")
    nodes = [finite_scalars(own) | {"id": name} for name, own in graph.nodes.data()]
    arcs = [{"cause": a, "effect": b} | finite_scalars(own) for a, b, own in graph.edges.data()]
    return json.dumps({"nodes": nodes, "edges": arcs}, indent=2, ensure_ascii=False)


def _rows(text: str) -> list[list[str]]:
    separator = separator_of(text.split("\n"))
    text = text.removeprefix(f"sep={separator}")  # Excel's hint
    records = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    rows = []
    try:
        for record in records:
            rows.append(without_guard(pd.Series(record, dtype=str).str.strip()).tolist())
    except csv.Error as error:  # an open quote would swallow the arcs below it
        raise InputError(f"row {len(rows) + 1} has a stray quote or a huge cell ({error})") from None
    return rows


def _name(value: Any) -> str:
    if not isinstance(value, str | int | float):
        raise InputError(f"{json.dumps(value):.60} is not a variable's name")
    return str(value)


def _ends(words: Iterable[str]) -> tuple[str, str] | None:
    """The titles of an arc's two ends, if they are among the words."""
    return next((pair for pair in ENDS if set(pair) <= set(words)), None)


def _first_arc(rows: list[list[str]], names: Collection[str] | None) -> int:
    """The number of rows up to and with the header, or 0 if there is none.

    A row such as `source,target` is a header, or else an arc between two variables of those names.
    """
    index = next((k for k, row in enumerate(rows) if _ends([cell.lower() for cell in row])), None)
    if index is None:
        return 0
    titles = list(filter(None, rows[index]))
    if len(titles) > 2:
        return index + 1
    arcs_above = [row for row in rows[:index] if sum(map(bool, row)) > 1 and not row[0].startswith("#")]
    others = {cell for row in arcs_above + rows[index + 1 :] for cell in row if cell}
    if names is None:
        may_be_arc = not others.isdisjoint(titles) or (not others and tuple(titles) != ENDS[0])
    else:
        may_be_arc = all(title in names for title in titles)
    if arcs_above and may_be_arc:
        return 0
    if may_be_arc or (arcs_above and (names is None or any(row[0] in names for row in arcs_above))):
        raise InputError(
            f"row {index + 1} could be the header, or an edge from {titles[0]!r} to {titles[1]!r}. "
            "Start the file with the header cause,effect,direction; the last column may stay empty"
        )
    return index + 1
