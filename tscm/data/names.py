"""Column names as users type them in files and flags."""

import re
from collections.abc import Iterable
from unicodedata import normalize

from tscm.data.columns import Name


def dotted(name: Name) -> str:
    """A name as Tetrad can hold it: "heart rate" becomes heart.rate."""
    return re.sub(r"[\s;,]|^\((?=.*\)$)", ".", str(name))


def spelled(word: Name, names: Iterable[Name]) -> Name:
    """The name that a word of text stands for, which may be a number. An unknown word stays as it is."""
    names, text = list(names), normalize("NFC", str(word))
    exact = (name for name in names if str(name) == word)
    alike = (name for name in names if text in (normalize("NFC", str(name)), dotted(name)))
    return next(exact, next(alike, word))
