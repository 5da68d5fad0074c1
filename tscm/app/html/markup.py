"""HTML and SVG as trees of elements. Strings only ever become text, so no name can turn into markup."""

import math
from collections.abc import Iterable
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from tscm._util.text import printable

SHOWN = 5  # entries of a long list


def tag(name: str, /, *children: Any, **attributes: Any) -> Element:
    """An element. A child is an element, a list of children or text. Write `class` as `class_`."""
    given = {key.strip("_").replace("_", "-"): x for key, x in attributes.items() if x is not None}
    element = Element(name, {key: f"{x:.1f}" if isinstance(x, float) else str(x) for key, x in given.items()})
    _extend(element, children)
    return element


def _extend(element: Element, children: Iterable[Any]) -> None:
    for child in children:
        if isinstance(child, list):
            _extend(element, child)
        elif isinstance(child, Element):
            element.append(child)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + printable(child)
        else:
            element.text = (element.text or "") + printable(child)


def render(element: Element) -> str:
    return ElementTree.tostring(element, "unicode", method="html").encode(errors="backslashreplace").decode()


def number(value: float) -> str:
    """Two decimals, with more where a small value needs them. NaN is left blank."""
    if math.isnan(value):
        return ""
    if abs(value) >= 0.1 or not value:
        return f"{value:.2f}"
    return f"{value:.3f}" if abs(value) >= 1e-3 else f"{value:.0e}"


def note(text: str) -> Element:
    """A paragraph in small print."""
    return tag("p", text.strip(), class_="note")


def bullets(items: Iterable[Any], **attributes: Any) -> list[Element]:
    """The list, or nothing if it would be empty."""
    entries = [tag("li", item) for item in items]
    return [tag("ul", entries, **attributes)] if entries else []


def first_few(items: list[Any], **attributes: Any) -> list[Element]:
    """A list in which all but the first entries are folded away."""
    first, rest = bullets(items[:SHOWN], **attributes), bullets(items[SHOWN:], **attributes)
    return [*first, tag("details", tag("summary", f"{len(items) - SHOWN:,} more"), rest)] if rest else first


def grid(headings: Iterable[Any], rows: Iterable[Iterable[Any]], **attributes: Any) -> Element:
    """A table whose cells are text or elements, and which the style sheet aligns."""
    head = tag("tr", [tag("th", heading, scope="col") for heading in headings])
    body = [tag("tr", [tag("td", cell) for cell in row]) for row in rows]
    return tag("table", tag("thead", head), tag("tbody", body), **attributes)


def facts(entries: Iterable[tuple[str, Any]]) -> Element:
    """A list of titles, each with its value."""
    return tag("dl", [[tag("dt", title), tag("dd", value)] for title, value in entries])
