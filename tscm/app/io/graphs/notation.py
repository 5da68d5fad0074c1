"""What the formats share: how arrows, labels, figures and names are spelled."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import networkx as nx
import pandas as pd

from tscm._util.errors import InputError
from tscm.model.graph import BIDIRECTED, DIRECTED, FIGURES, LABELS, UNDIRECTED, Mark, MarkedGraph, Marks

ARROW = re.compile(r"[<@o]--?[>@o]?|--?[>@o]|---?")
"""An edge in DOT, dagitty or Tetrad text. A circle is `@` in dagitty, and `o` in Tetrad."""
CONTROL = r"[\x00-\x08\x0b-\x1f]"

_SIGNS = {"-": Mark.TAIL, "<": Mark.ARROW, ">": Mark.ARROW, "@": Mark.CIRCLE, "o": Mark.CIRCLE}
_WORDS = {"directed": DIRECTED, "undirected": UNDIRECTED, "bidirected": BIDIRECTED}
_MISSING = ("", "na", "nan")
_MARK_FIELDS = ("direction", "type", "edge", "edge_type", "arrow")  # Gephi calls it Type


def marks_of(arrow: str) -> Marks:
    """The marks of an arrow such as `->` or `<->`."""
    return _SIGNS[arrow[0]], _SIGNS[arrow[-1]]


def add_record(graph: MarkedGraph, left: Any, right: Any, marks: Marks, fields: Mapping[str, Any]) -> None:
    """Add an edge with the fields that a file gives it. They may hold its marks, label and figures."""
    attributes: dict[str, Any] = {}
    for field, value in fields.items():
        key, word = field.lower(), str(value).strip().lower()
        if value is None or word in _MISSING:
            continue
        if key in _MARK_FIELDS and (word in _WORDS or ARROW.fullmatch(word)):
            marks = _WORDS.get(word) or marks_of(word)
        elif key == "directed":
            marks = UNDIRECTED if word in ("false", "no", "0") else marks
        elif key == "direction" and word in LABELS:
            attributes[key] = word
        elif key == "direction" and _number(word) is None:  # bnlearn's `direction` is a share
            raise InputError(
                f"the edge from {left!r} to {right!r} has the direction {value!r}, "
                f"which is none of: {', '.join([*LABELS, *_WORDS])}"
            )
        elif key in FIGURES and (number := _number(word)) is not None:
            attributes[key] = FIGURES[key](number) if number.is_integer() else number
        else:
            attributes[field] = value
    graph.add(str(left), str(right), marks, attributes)


def scalars(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """The attributes that a file can hold: text, truth values and numbers that are not missing."""
    plain = {}
    for key, value in attributes.items():
        if pd.api.types.is_scalar(value) and pd.notna(value):
            value = value.item() if hasattr(value, "item") else value
            plain[str(key)] = value if isinstance(value, int | float) else str(value)
    return plain


def finite_scalars(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """As `scalars`, for JSON, which has no infinity."""
    return {key: value for key, value in scalars(attributes).items() if value not in (math.inf, -math.inf)}


def renamed(graph: nx.DiGraph, form: str, unfit: str, spell: Callable[[Any], str] = str) -> nx.DiGraph:
    """The graph with its names as text, none of which may match the pattern `unfit` or another name."""
    owners: dict[str, Any] = {}
    for name in graph:
        text = spell(name)
        if re.search(unfit, text):
            raise InputError(f"{form} cannot hold the name {name!r}. Rename it, or write JSON (.json).")
        if owners.setdefault(text, name) != name:
            raise InputError(
                f"{form} writes both {owners[text]!r} and {name!r} as {text}. Rename one of them."
            )
    return nx.relabel_nodes(graph, spell)


def _number(word: str) -> float | None:
    try:
        return float(word.replace(",", "."))  # no figure of an edge has thousands
    except ValueError:
        return None
