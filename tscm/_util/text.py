"""Users' text, made safe to show."""

import re

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def printable(text: object) -> str:
    """One line of text, with the characters that a terminal would obey spelled out."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], str(text))
