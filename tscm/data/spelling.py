"""Which labels are one level, typed in several ways."""

import re
import string
from collections import defaultdict
from collections.abc import Hashable, Iterable
from unicodedata import normalize

_GENOTYPE = re.compile(r"(?:([a-z])[/|]?\1[ ;]?)+")  # pairs of one letter, as in Aa, A/a or AaBb


def variants(labels: Iterable[Hashable]) -> list[list[Hashable]]:
    """The groups of labels that differ only in how they were typed, such as Yes, yes and YES.

    Where case tells codes apart, as it does AA, Aa and aa, they form no group.
    """
    alike: dict[str, list[Hashable]] = defaultdict(list)
    for label in dict.fromkeys(labels):
        alike[_folded(label)].append(label)
    if _are_codes(alike):
        return []
    return [group for text, group in alike.items() if len(group) > 1 and not _GENOTYPE.fullmatch(text)]


def _folded(label: Hashable) -> str:
    """A label without its case, its Unicode form, repeated spaces or the full stop after a word."""
    text = " ".join(normalize("NFKC", str(label)).lower().split())
    return text[:-1] if text.endswith(".") and text[-2:-1].isalpha() else text


def _are_codes(alike: dict[str, list[Hashable]]) -> bool:
    """Whether case carries meaning throughout a column, given its labels by their folded text."""
    several = [group for group in alike.values() if len(group) > 1]
    # Nobody types aB or mM for ab or mm, whereas Ab and AB may be either.
    if any(re.fullmatch("[a-z][A-Z]", str(label)) for group in several for label in group):
        return True
    # A, a, B, b are alleles or classes. M, m, F, f are no run of the alphabet.
    letters = "".join(sorted(alike))
    return len(several) == len(alike) == len(letters) and letters in string.ascii_lowercase
