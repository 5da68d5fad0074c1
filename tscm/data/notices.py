"""What a user should know about how a table was read and searched."""

from collections.abc import Iterable, Mapping
from typing import Literal, Self

from tscm.data.columns import Name

Topic = Literal[
    "set aside", "reading", "dependent", "missing", "copies", "rows", "stopped early", "resampling"
]


class Notice(str):
    """A sentence for a person, with its `topic` and the `columns` that it concerns for a program to read."""

    topic: Topic
    columns: tuple[Name, ...]

    def __new__(cls, topic: Topic, text: str, columns: Iterable[Name] = ()) -> Self:
        notice = super().__new__(cls, text)
        notice.topic = topic
        notice.columns = tuple(columns)
        return notice

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Notice, (self.topic, str(self), self.columns)


def set_aside_notices(reasons: Mapping[Name, str]) -> list[Notice]:
    return [
        Notice("set aside", f"Column {name!r} is set aside: {reasons[name]}.", [name]) for name in reasons
    ]
