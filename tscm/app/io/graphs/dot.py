"""Graphs in the grammar that DOT and dagitty share. A bare list of arrows, `a -> b`, is part of it."""

import html
import itertools
import re
from collections import deque
from collections.abc import Mapping
from typing import Any

import networkx as nx

from tscm._util.errors import InputError
from tscm.app.io.graphs.notation import CONTROL, add_record, marks_of, renamed, scalars
from tscm.model.graph import (
    BIDIRECTED,
    DIRECTED,
    FIGURES,
    REVERSED,
    UNDIRECTED,
    Mark,
    MarkedGraph,
    Marks,
    label_of,
)

MAX_DEPTH = 100  # of braces within braces; each costs two of the thousand calls that Python can nest

# DOT takes any character beyond ASCII for a letter. Typeset dashes, quotes and arrows are slips, not names.
_LETTER = r"(?:[\w.]|[^\x00-\x7f\s\u2010-\u201f\u2190-\u21ff\u2212\u2794-\u27ff])"
_BARE_NAME = rf"(?:(?<!{_LETTER})-)?{_LETTER}+"
_TOKEN = re.compile(
    rf"""(?P<skip>^[ \t]*\#[^\n]* | \#(?=\s)[^\n]* | \s | //[^\n]* | /\*.*?\*/)
    | (?P<quoted>"(?:\\.|[^"\\])*")
    | (?P<arrow>[<@]--?[>@]? | --?[>@] | ---?)
    | (?P<bare><[^<>]*(?:<[^<>]*>[^<>]*)*> | {_BARE_NAME})
    | .""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
_DOT_KINDS = ("digraph", "graph")
_DAGITTY_KINDS = ("dag", "pdag", "mag", "pag")
_DIRS = {"forward": DIRECTED, "back": REVERSED, "both": BIDIRECTED, "none": UNDIRECTED}
_SHAPES = {"none": Mark.TAIL, "odot": Mark.CIRCLE}  # any other shape is an arrowhead
_DAGITTY_ARROWS = {DIRECTED: "->", UNDIRECTED: "--", BIDIRECTED: "<->"}
_KEPT = ("direction", *FIGURES)  # other attributes of an edge only say how it is drawn


def read_dot(text: str) -> MarkedGraph:
    """The graph in DOT or dagitty text."""
    return _Parser(text).graph


def write_dot(graph: nx.DiGraph) -> str:
    """DOT text. Graphviz passes over the attributes that hold an edge's label and figures."""
    marked = MarkedGraph.of(renamed(graph, "DOT", unfit=rf'{CONTROL}|\\("|\n|\Z)'))
    dirs = {marks: word for word, marks in _DIRS.items()}
    lines = []
    for name in map(str, marked.nodes):
        label = name.replace("\\", "\\\\").replace("&", "&amp;")  # Graphviz expands both when it draws
        lines.append(_quoted(name) + (f" [label={_quoted(label)}]" if label != name else ""))
    for link in marked.links:
        settings = [] if link.marks == DIRECTED else [f"dir={dirs[link.marks]}"]
        if not label_of(link.attributes).settled:
            settings.append("style=dashed")
        settings += [f"{key}={_quoted(x)}" for key, x in scalars(link.attributes).items() if key in _KEPT]
        bracket = f" [{', '.join(settings)}]" if settings else ""
        lines.append(f"{_quoted(link.left)} -> {_quoted(link.right)}{bracket}")
    return "\n".join(["digraph {", *(f"  {line};" for line in lines), "}"])


def write_dagitty(graph: nx.DiGraph) -> str:
    """dagitty text: a `dag`, or a `pdag` if an edge is undirected or uncertain."""
    marked = MarkedGraph.of(renamed(graph, "dagitty", unfit=r'[\x00-\x1f]|\\("|\Z)|\A(graph|node)\Z'))
    lines = [_quoted(name) + (" [latent]" if own.get("latent") else "") for name, own in marked.nodes.items()]
    for link in marked.links:
        lag = f" [lag={_quoted(link.attributes['lag'])}]" if link.attributes.get("lag") else ""
        lines.append(f"{_quoted(link.left)} {_DAGITTY_ARROWS[link.settled_marks]} {_quoted(link.right)}{lag}")
    kind = "pdag" if any(link.settled_marks == UNDIRECTED for link in marked.links) else "dag"
    return "\n".join([f"{kind} {{", *lines, "}"])


def _quoted(value: Any) -> str:
    return '"' + str(value).replace('"', '\\"') + '"'


def _drawn_marks(arrow: str, attributes: Mapping[str, str]) -> Marks:
    """An edge's marks, where `dir` says which ends have a shape, and `arrowtail` and `arrowhead` which."""
    marks = marks_of(arrow)
    if "dir" in attributes:
        if attributes["dir"].lower() not in _DIRS:
            raise InputError(f"dir={attributes['dir']} is none of: {', '.join(_DIRS)}")
        marks = _DIRS[attributes["dir"].lower()]
    elif "arrowtail" in attributes and "arrowhead" in attributes:  # Tetrad, at times without dir=both
        marks = BIDIRECTED
    tail, head = (
        _SHAPES.get(attributes.get(end, "").lower(), mark) if mark is Mark.ARROW else mark
        for end, mark in zip(("arrowtail", "arrowhead"), marks, strict=True)
    )
    return tail, head


class _Parser:
    def __init__(self, text: str) -> None:
        self.graph = MarkedGraph()
        self.text = text
        self.tokens = deque(match for match in _TOKEN.finditer(text) if match["skip"] is None)
        self.edge_defaults: dict[str, str] = {}
        self.depth = 0
        self.position = 0  # in the text, after the last token that was read
        self.kind = self._header()
        if self.kind:
            while self.tokens:
                self._statement()
        else:
            self._typed_lines()

    def _header(self) -> str:
        """Read `[strict] kind [name]` if a brace follows, and return the kind."""
        start = 1 if self._peek().lower() == "strict" else 0
        kind = self._peek(start).lower()
        brace = start + 1 if self._peek(start + 1) == "{" else start + 2
        if kind not in _DOT_KINDS + _DAGITTY_KINDS or self._peek(brace) != "{":
            return ""
        if self.tokens[brace - 1]["arrow"]:  # a variable that is named like a kind: mag -> { a b }
            return ""
        for _ in range(brace):
            self.tokens.popleft()
        return kind

    def _typed_lines(self) -> None:
        """Read bare arrows. A name alone beside an arrow, as in `heart rate -> pain`, has lost its edge."""
        lone: list[str] = []
        joined = False
        while self.tokens:
            first, links = self.tokens[0], len(self.graph.links)
            if first[0] == ";" or "\n" in self.text[self.position : first.start()]:
                lone, joined = [], False
            names = self._statement()
            if len(self.graph.links) > links:
                joined = True
            else:
                lone += names
            if lone and joined:
                raise InputError(
                    f"line {self._line(first)} has {lone[0]!r} beside an arrow, but not joined by it. "
                    'Put a name with spaces in double quotes, and several names in braces: a -> { b "c d" }'
                )

    def _statement(self) -> list[str]:
        """Read a statement, and return the nodes that it names."""
        if self._accept(";", ","):
            return []
        if self._peek(1) == "[" and (keyword := self._accept("graph", "node", "edge")):
            attributes = self._attributes()
            if keyword == "edge":
                self.edge_defaults |= attributes
            return []
        if self._peek(1) == "=":
            self._attribute()
            return []
        groups, arrows = [self._nodes()], []
        while self.tokens and self.tokens[0]["arrow"]:
            arrows.append(self._next()[0])
            groups.append(self._nodes())
        attributes = self._attributes()
        if not arrows:
            self._describe(groups[0], attributes)
        for arrow, (lefts, rights) in zip(arrows, itertools.pairwise(groups), strict=True):
            self._join(lefts, arrow, rights, self.edge_defaults | attributes)
        return list(itertools.chain(*groups))

    def _describe(self, names: list[str], attributes: Mapping[str, str]) -> None:
        for name in names:
            if "latent" in attributes or "unobserved" in attributes:
                self.graph.nodes[name]["latent"] = True
            if "label" in attributes:
                self.graph.nodes[name]["label"] = html.unescape(attributes["label"].replace("\\\\", "\\"))

    def _join(self, lefts: list[str], arrow: str, rights: list[str], attributes: Mapping[str, str]) -> None:
        styles = re.findall(r"\w+", attributes.get("style", "").lower())
        if "invis" in styles or "invisible" in styles:  # it only guides the layout
            return
        marks = _drawn_marks(arrow, attributes)
        fields = {key: value for key, value in attributes.items() if key in _KEPT}
        if "dashed" in styles:
            fields.setdefault("direction", "uncertain")
        for left, right in itertools.product(lefts, rights):
            add_record(self.graph, left, right, marks, fields)

    def _nodes(self) -> list[str]:
        """Read a node, a group of them in braces, or DOT's list `a, b`."""
        if self._accept("subgraph") and self._peek() != "{":
            self._name()
        if self._peek() == "{":
            return self._group()
        names = [self._node()]
        while self.kind in _DOT_KINDS and self._peek(1) != "}" and self._accept(","):
            names.append(self._node())
        return names

    def _group(self) -> list[str]:
        brace, outer_defaults = self._next(), dict(self.edge_defaults)
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise InputError(f"line {self._line(brace)} nests braces more than {MAX_DEPTH} deep")
        names = []
        while not self._accept("}"):
            names += self._statement()
        self.depth -= 1
        self.edge_defaults = outer_defaults
        return list(dict.fromkeys(names))

    def _node(self) -> str:
        name = self._name()
        while self.kind in _DOT_KINDS and self._accept(":"):  # a port
            self._name()
        self.graph.nodes.setdefault(name, {})
        return name

    def _attributes(self) -> dict[str, str]:
        attributes: dict[str, str] = {}
        while self._accept("["):
            while not self._accept("]"):
                attributes |= self._attribute()
                self._accept(",", ";")
        return attributes

    def _attribute(self) -> dict[str, str]:
        key = self._name()
        return {key: self._name() if self._accept("=") else ""}

    def _name(self) -> str:
        token = self._next()
        if token["quoted"]:
            return token[0][1:-1].replace("\\\n", "").replace('\\"', '"')
        if not token["bare"]:
            raise InputError(
                f"line {self._line(token)} has {token[0]!r} where a name should be. "
                "Put names with spaces or signs in straight double quotes, and write an arrow as ->"
            )
        return token[0]

    def _next(self) -> re.Match[str]:
        if not self.tokens:
            raise InputError("it ends early, perhaps for want of a closing bracket")
        self.position = self.tokens[0].end()
        return self.tokens.popleft()

    def _line(self, token: re.Match[str]) -> int:
        return self.text.count("\n", 0, token.start()) + 1

    def _peek(self, ahead: int = 0) -> str:
        return self.tokens[ahead][0] if ahead < len(self.tokens) else ""

    def _accept(self, *words: str) -> str:
        return self._next()[0].lower() if self._peek().lower() in words else ""
