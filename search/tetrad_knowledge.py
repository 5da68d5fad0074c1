"""Tetrad's knowledge file."""

import csv
import fnmatch
import itertools
import re
from collections.abc import Iterable, Iterator
from os import PathLike

from tscm._util.errors import InputError
from tscm._util.files import read_text
from tscm.data.columns import Name
from tscm.data.names import spelled

Edges = list[tuple[Name, Name]]
_SECTIONS = ("addtemporal", "forbiddirect", "requiredirect", "forbiddengroup", "requiredgroup")


def read_knowledge(
    path: str | PathLike[str], names: Iterable[Name] | None
) -> tuple[list[list[Name]], Edges, Edges]:
    """The file's tiers, required edges and forbidden edges."""
    parser = _Parser(None if names is None else list(names))
    for number, line in enumerate(read_text(path).splitlines(), 1):
        try:
            parser.feed(line.strip())
        except (InputError, csv.Error) as error:
            raise InputError(f"{path}, line {number} ({line.strip()!r:.80}): {error}") from None
    if parser.section is None:
        raise InputError(f"{path} holds no knowledge. Start a section with one of: {', '.join(_SECTIONS)}.")
    if parser.causes is not None:
        raise InputError(f"{path} ends with a group's causes, and lacks the line of its effects.")
    tiers = [parser.tiers[number] for number in sorted(parser.tiers)]
    return tiers, parser.required, [*parser.forbidden, *parser.marked_edges()]


class _Parser:
    def __init__(self, names: list[Name] | None) -> None:
        self.names = names
        self.delimiter = " "
        self.section: str | None = None
        self.tiers: dict[int, list[Name]] = {}
        self.marks: dict[int, str] = {}
        self.required: Edges = []
        self.forbidden: Edges = []
        self.causes: list[Name] | None = None  # the first line of a group, until its second comes

    def feed(self, line: str) -> None:
        words = line.lower().split()
        if not line or line.startswith("//"):
            return
        if words in (["/knowledge"], ["/knowledge", "comma"]):
            self.delimiter = "," if "comma" in words else " "
        elif line.lower() in _SECTIONS:
            if self.causes is not None:
                raise InputError("the group above lacks the line of its effects.")
            self.section = line.lower()
        elif line.lower() == "tierstructure":
            raise InputError("this section is not supported. List its edges under forbiddirect.")
        elif self.section is None:
            raise InputError(f"expected a section: {', '.join(_SECTIONS)}.")
        elif self.section == "addtemporal":
            self._tier(line)
        else:
            self._edges(self._split(line), self.required if "require" in self.section else self.forbidden)

    def marked_edges(self) -> Iterator[tuple[Name, Name]]:
        """What the marks forbid: `1*` edges within the tier, `1-` edges that skip the next tier."""
        for number, marks in self.marks.items():
            if "*" in marks:
                yield from itertools.permutations(self.tiers[number], 2)
            if "-" in marks:
                far = [name for later, tier in self.tiers.items() if later > number + 1 for name in tier]
                yield from itertools.product(self.tiers[number], far)

    def _tier(self, line: str) -> None:
        match = re.fullmatch(r"([0-9]{1,6})([*-]{0,2})(?:[\s,]+(.*))?", line)
        if not match:
            raise InputError("a tier is its number and then its names, as in '1 age sex'.")
        number = int(match[1])
        self.tiers.setdefault(number, []).extend(itertools.chain(*self._split(match[3] or "")))
        self.marks[number] = self.marks.get(number, "") + match[2]

    def _edges(self, groups: list[list[Name]], edges: Edges) -> None:
        if str(self.section).endswith("direct"):
            if len(groups) != 2:
                raise InputError(
                    "expected one cause and one effect. Put a name with spaces in double quotes."
                )
            causes, effects = groups
        elif self.causes is None:
            self.causes = list(itertools.chain(*groups))
            return
        else:
            causes, effects, self.causes = self.causes, list(itertools.chain(*groups)), None
        pairs = list(itertools.product(causes, effects))
        edges.extend(pair for pair in pairs if pair[0] != pair[1] or len(pairs) == 1)

    def _split(self, line: str) -> list[list[Name]]:
        """For each word of a line, the names that it stands for."""
        fields = csv.reader([re.sub(r"\s", " ", line)], delimiter=self.delimiter, skipinitialspace=True)
        return [self._matching(word.strip()) for word in next(fields, []) if word.strip()]

    def _matching(self, word: str) -> list[Name]:
        if self.names is None:
            if "*" in word:
                raise InputError("a wildcard needs the table's names: Knowledge.read(path, table.columns).")
            return [word]
        if (name := spelled(word, self.names)) in self.names or "*" not in word:
            return [name]
        pattern = re.sub(r"[?[]", r"[\g<0>]", word)
        matches = [name for name in self.names if fnmatch.fnmatchcase(str(name), pattern)]
        if not matches:
            raise InputError(f"{word!r} matches no column.")
        return matches
