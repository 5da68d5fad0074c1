"""The terms of a smooth function of some parents, in groups that a fit keeps or drops whole."""

import itertools
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Annotated, NamedTuple

import numpy as np

from tscm.inference.ladder.kernels.whitening import Groups
from tscm.inference.ladder.variables import Category, Number

TERMS = 60
Term = tuple[int, int]


class Design(NamedTuple):
    """Term t is the product of rows `left[t]` and `right[t]` of the parents' bases, under a row of ones."""

    left: Annotated[np.ndarray, "terms"]
    right: Annotated[np.ndarray, "terms"]
    groups: Groups

    def features(
        self, parents: Sequence[Category | Number], size: int
    ) -> Annotated[np.ndarray, "TERMS rows"]:
        bank = np.concatenate([np.ones((1, size), np.float32), *(parent.basis for parent in parents)])
        features = np.zeros((TERMS, size), np.float32)
        np.multiply(bank[self.left], bank[self.right], out=features[: len(self.left)])
        return features


def design(parents: Sequence[Category | Number], rows: int) -> Design:
    """The simplest groups of terms that `rows` can support."""
    shapes = tuple((isinstance(parent, Number), parent.curves[1].shape[1]) for parent in parents)
    return _design(shapes, min(TERMS, rows // 4))


@lru_cache(maxsize=4096)
def _design(shapes: tuple[tuple[bool, int], ...], budget: int) -> Design:
    spans = itertools.pairwise(np.cumsum([1, *(size for _, size in shapes)]))
    bases = [(numeric, range(*span)) for (numeric, _), span in zip(shapes, spans, strict=True)]
    lines = [basis[:1] if numeric else basis for numeric, basis in bases]
    most = next(n for n in range(TERMS, -1, -1) if sum(len(line[:n]) for line in lines) < TERMS)
    groups = [[(0, 0)], *([(index, 0) for index in line[:most]] for line in lines)]
    linear = used = sum(map(len, groups))
    for group in _nonlinear(bases):
        if group and used + len(group) <= budget:
            groups.append(group)
            used += len(group)
    left, right = np.array([term for group in groups for term in group]).T
    ids = np.repeat(np.arange(len(groups)), list(map(len, groups)))
    numbers = np.pad(ids, (0, TERMS - used), constant_values=-1).astype(np.int32)
    return Design(left, right, Groups(numbers, linear))


def _nonlinear(bases: list[tuple[bool, range]]) -> Iterator[list[Term]]:
    """Groups of curves in one parent and of products of two, the smoothest first."""

    def curves(low: int, high: int) -> Iterator[list[Term]]:
        return ([(index, 0) for index in basis[low:high]] for numeric, basis in bases if numeric)

    def products(degree: int) -> Iterator[list[Term]]:
        """A number's k-th term has degree k and an indicator has degree 1. A product has the greater one."""
        factors = [
            list(enumerate(basis[:degree], 1)) if numeric else [(1, index) for index in basis]
            for numeric, basis in bases
        ]
        for first, second in itertools.combinations(factors, 2):
            yield [(a, b) for (i, a), (j, b) in itertools.product(first, second) if max(i, j) == degree]

    yield from itertools.chain(curves(1, 3), curves(3, 6))
    yield from sorted([*products(1), *products(2)], key=len)
    yield from itertools.chain(curves(6, 10), products(3), products(4), curves(10, 18))
