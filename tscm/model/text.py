"""Files that users type, and the column names in them."""

import re
from collections.abc import Iterable
from pathlib import Path
from unicodedata import normalize

from tscm.model.atomic import PathName
from tscm.model.columns import Name
from tscm.model.errors import InputError


def read_text(path: PathName) -> str:
    try:
        return Path(path).expanduser().read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def dotted(name: Name) -> str:
    """A name as Tetrad can hold it: "heart rate" becomes heart.rate."""
    return re.sub(r"[\s;,]|^\((?=.*\)$)", ".", str(name))


def spelled(word: Name, names: Iterable[Name]) -> Name:
    """The name that a word of text stands for, which may be a number. An unknown word stays as it is."""
    names, text = list(names), normalize("NFC", str(word))
    exact = (name for name in names if str(name) == word)
    alike = (name for name in names if text in (normalize("NFC", str(name)), dotted(name)))
    return next(exact, next(alike, word))
