"""Graphs in the grammar that DOT and dagitty share. A bare list of arrows, `a -> b`, is part of it."""

import itertools
import re
from collections import deque

import networkx as nx

from tscm._util.errors import InputError

_TOKEN = re.compile(
    r"""(?P<skip>\s+|//[^\n]*|\#[^\n]*|/\*.*?\*/)
    | "(?:\\.|[^"\\])*" | [@<]--?[@>]? | --?[@>] | --
    | <[^<>]*(?:<[^<>]*>[^<>]*)*> | -?[\w.]+ | .""",
    re.VERBOSE | re.DOTALL,
)
_KINDS = ("digraph", "graph", "dag", "pdag", "mag", "pag")
_ARROW = re.compile(r"[@<]?--?[@>]?")


def parse_dot(text: str) -> nx.DiGraph:
    """The graph in DOT or dagitty text. An undirected edge becomes two opposite arcs."""
    return _Parser(text).graph


def add_edge(graph: nx.DiGraph, left: str, arrow: str, right: str, **data: str) -> None:
    """Add an edge that is written as in DOT, dagitty or Tetrad text."""
    if arrow not in ("->", "-->", "<-", "<--", "--", "---"):
        raise InputError(
            f"the edge {left} {arrow} {right} is neither directed nor undirected. "
            "A model has no hidden causes: orient the edge, or remove it"
        )
    if not arrow.startswith("<"):
        graph.add_edge(left, right, **data)
    if not arrow.endswith(">"):
        graph.add_edge(right, left, **data)


class _Parser:
    def __init__(self, text: str) -> None:
        self.graph = nx.DiGraph()
        self.text = text
        self.tokens = deque(match for match in _TOKEN.finditer(text) if not match["skip"])
        self.edge_defaults: dict[str, str] = {}
        words = [token[0].lower() for token in itertools.islice(self.tokens, 4)]
        if "{" in words and words[words[0] == "strict"] in _KINDS:
            for _ in range(words.index("{")):
                self.tokens.popleft()
        while self.tokens:
            self._statement()

    def _statement(self) -> list[str]:
        """Read a statement, and return the nodes that it names."""
        if self._accept(";", ","):
            return []
        if self._peek(1) == "[" and (keyword := self._accept("graph", "node", "edge")):
            attributes = self._attributes()
            self.edge_defaults |= attributes if keyword == "edge" else {}
            return []
        if self._peek(1) == "=":
            self._attribute()
            return []
        groups, arrows = [self._nodes()], []
        while _ARROW.fullmatch(self._peek()):
            arrows.append(self.tokens.popleft()[0])
            groups.append(self._nodes())
        attributes = self.edge_defaults | self._attributes()
        drawn = {"none": "--", "back": "<-", "both": "<->"}.get(attributes.get("dir", ""))
        data = {"direction": "uncertain"} if attributes.get("style") == "dashed" else {}
        for arrow, pair in zip(arrows, itertools.pairwise(groups), strict=True):
            for left, right in itertools.product(*pair):
                if attributes.get("style") != "invis":
                    add_edge(self.graph, left, drawn or arrow, right, **data)
        return list(itertools.chain(*groups))

    def _nodes(self) -> list[str]:
        """Read a node, or a group of them in braces."""
        if self._accept("subgraph") and self._peek() != "{":
            self._name()
        if self._accept("{"):
            names, outer = [], dict(self.edge_defaults)
            while not self._accept("}"):
                names += self._statement()
            self.edge_defaults = outer
            return names
        name = self._name()
        while self._accept(":"):  # a port
            self._name()
        self.graph.add_node(name)
        return [name]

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
        if not self.tokens:
            raise InputError("it ends early, perhaps for want of a closing bracket")
        token = self.tokens.popleft()
        if len(token[0]) > 1 and token[0].startswith('"'):
            return token[0][1:-1].replace("\\\n", "").replace('\\"', '"')
        if not re.fullmatch(r"-?[\w.]+|<.*>", token[0], re.DOTALL):
            line = self.text.count("\n", 0, token.start()) + 1
            raise InputError(
                f"line {line} has {token[0]!r} where a name should be. "
                "Put names with spaces or signs in straight double quotes"
            )
        return token[0]

    def _peek(self, ahead: int = 0) -> str:
        return self.tokens[ahead][0] if ahead < len(self.tokens) else ""

    def _accept(self, *words: str) -> str:
        return self.tokens.popleft()[0].lower() if self._peek().lower() in words else ""
