"""What the user already knows about the graph."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Annotated, Any

import networkx as nx
import numpy as np
from pandas.api.types import is_hashable, is_list_like

from tscm._util.errors import InputError, tier_numbers, unknown_name, whole_number
from tscm.data.columns import Name
from tscm.data.series.names import present
from tscm.data.table import Table
from tscm.model.graph import Edge, require_acyclic
from tscm.search.settings import SIZES
from tscm.search.tetrad_knowledge import read_knowledge


@dataclass(frozen=True, eq=False)
class Constraints:
    """Knowledge about one table, by position in `Table.columns`."""

    allowed: Annotated[np.ndarray, "cause effect"]
    required: Annotated[np.ndarray, "cause effect"]  # acyclic, allowed, and within `max_parents`
    max_parents: int

    @property
    def most_parents(self) -> int:
        """That a search may give a column. Only required edges can exceed it."""
        return min(self.max_parents, SIZES.parents)


@dataclass(frozen=True)
class Knowledge:
    """Facts that a discovered graph must agree with. A contradiction among them is an error.

    In a series, tiers and forbidden edges hold at every lag, and a required edge is within one step. To speak
    of one lag, name the cause as in `("dose[t-1]", "pain")`, or `"dose[t]"` for the same step.

    Args:
        tiers: Lists of names, earliest first. No variable causes one in an earlier tier.
            Names in no tier are free.
        required: `(cause, effect)` edges that the graph must have.
        forbidden: `(cause, effect)` edges that it must not have. The reverse edge stays possible.
        max_parents: The most parents that any variable may have.

    Examples:
        >>> known = tscm.Knowledge(tiers=[["age", "sex"], ["dose", "pain"]], required=[("dose", "pain")])
        >>> known.required
        (('dose', 'pain'),)
    """

    tiers: Sequence[Sequence[Name]] = ()
    required: Sequence[Edge] = ()
    forbidden: Sequence[Edge] = ()
    max_parents: int | None = None

    def __post_init__(self) -> None:
        for field in ("tiers", "required", "forbidden"):
            object.__setattr__(self, field, _entries(field, getattr(self, field)))
        if self.max_parents is not None:
            whole_number(self.max_parents, "max_parents")
        self._check_consistent()

    @classmethod
    def read(cls, path: str | PathLike[str], names: Iterable[Name] | None = None) -> Knowledge:
        """Read Tetrad's knowledge file.

        Args:
            path: The file.
            names: The table's column names, which wildcards such as `lab*` need.

        Returns:
            The file's tiers, and its required and forbidden edges.

        Examples:
            >>> import pathlib, tempfile
            >>> with tempfile.TemporaryDirectory() as folder:
            ...     path = pathlib.Path(folder, "known.txt")
            ...     _ = path.write_text("addtemporal\\n1 age\\n2 lab*")
            ...     tscm.Knowledge.read(path, ["age", "lab1", "lab2"]).tiers
            (('age',), ('lab1', 'lab2'))
        """
        return cls(*read_knowledge(path, names))

    @property
    def names(self) -> list[Name]:
        """Every name that the facts mention."""
        return [name for entry in (*self.tiers, *self.required, *self.forbidden) for name in entry]

    def about(self, names: Iterable[Name]) -> Knowledge:
        """The facts that concern only some names."""
        kept = set(names)
        required, forbidden = (
            [e for e in edges if kept.issuperset(e)] for edges in (self.required, self.forbidden)
        )
        tiers = [[name for name in tier if name in kept] for tier in self.tiers]
        return Knowledge(tiers, required, forbidden, self.max_parents)

    def constraints(self, table: Table) -> Constraints:
        """The edges that a search of `table` may and must use."""
        self._check_names(table)
        position = {name: index for index, name in enumerate(table.names)}
        allowed = self._allowed(table)
        required = np.zeros_like(allowed)
        for cause, effect in self.required:
            required[position[cause], position[effect]] = True
        most = len(position) - 1
        limit = most if self.max_parents is None else min(int(self.max_parents), most)
        return Constraints((allowed | required) & ~required.T, required, limit)

    def _allowed(self, table: Table) -> Annotated[np.ndarray, "cause effect"]:
        """The edges that no tier, no forbidden edge and no fact about time rules out."""
        spellings, tier_of = [_spellings(table, name) for name in table.names], tier_numbers(self.tiers)
        tier = np.array([next((tier_of[x] for x in own if x in tier_of), np.nan) for own in spellings])
        allowed = ~(tier[:, None] > tier) & ~np.eye(len(tier), dtype=bool)

        dates = np.array([name in table.roots for name in table.names], bool)
        allowed[np.ix_(~dates, dates)] = False  # only another date can set a date
        allowed[:, [name in table.context for name in table.names]] = False  # nothing points into the past

        places = defaultdict(list)  # the columns that each name speaks of
        for index, own in enumerate(spellings):
            for name in own:
                places[name].append(index)
        for cause, effect in self.forbidden:
            allowed[np.ix_(places[cause], places[effect])] = False
        return allowed

    def _check_consistent(self) -> None:
        tier_of, forbidden = tier_numbers(self.tiers), set(self.forbidden)
        for cause, effect in self.required:
            if (cause, effect) in forbidden:
                raise InputError(f"The edge {cause!r} -> {effect!r} is both required and forbidden.")
            if cause in tier_of and effect in tier_of and tier_of[cause] > tier_of[effect]:
                raise InputError(
                    f"The required edge {cause!r} -> {effect!r} runs from tier {tier_of[cause]} "
                    f"back to tier {tier_of[effect]}."
                )
        require_acyclic(nx.DiGraph(list(self.required)), "The graph of required edges")
        for effect, count in Counter(effect for _, effect in set(self.required)).items():
            if self.max_parents is not None and count > self.max_parents:
                raise InputError(
                    f"{effect!r} has {count} required parents, but max_parents is {self.max_parents}."
                )

    def _check_names(self, table: Table) -> None:
        entries = [
            *((f"Tier {number}", tier) for number, tier in enumerate(self.tiers, 1)),
            *((f"The required edge {a!r} -> {b!r}", (a, b)) for a, b in self.required),
            *((f"The forbidden edge {a!r} -> {b!r}", (a, b)) for a, b in self.forbidden),
        ]
        known = {*table.all_names, *(map(present, table.all_names) if table.context else ())}
        for entry, names in entries:
            for name in names:
                if name not in known:
                    raise unknown_name(entry, name, table.all_names)
        for cause, effect in self.required:
            if effect in table.context and table.context[effect].role != "unit":
                raise InputError(
                    f"The required edge {cause!r} -> {effect!r} points into the past or the time."
                )
            for name in (cause, effect):
                if name not in table.all_names:
                    raise InputError(
                        f"A required edge lies within one step already, so drop the [t] of {name!r}."
                    )
                if name in table.set_aside:
                    raise InputError(
                        f"The required edge {cause!r} -> {effect!r} needs column {name!r}, "
                        f"which is set aside: {table.set_aside[name]}."
                    )


def _spellings(table: Table, name: Name) -> list[Name]:
    """The names that speak of a column, the most exact first. A variable's name covers its lags."""
    if name not in table.context:
        return [present(name), name] if table.context else [name]
    return [name, table.source_of(name)] if table.context[name].shown else []


def _entries(field: str, entries: Any) -> tuple[tuple[Name, ...], ...]:
    """A field's entries as tuples. A bare string is refused, since it would be read letter by letter."""
    form = "[['a', 'b'], ['c']]" if field == "tiers" else "[('cause', 'effect')]"
    checked = []
    if entries is None:
        return ()
    for entry in entries if is_list_like(entries) else [entries]:
        names = tuple(entry) if is_list_like(entry) else None
        if names is None or (field != "tiers" and len(names) != 2) or not all(map(is_hashable, names)):
            raise InputError(f"`{field}` holds {entry!r}, but it must have the form {form}.")
        checked.append(names)
    return tuple(checked)
