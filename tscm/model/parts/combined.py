"""Leaves that a fit makes out of other leaves, and out of relations that always hold."""

import functools
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

from jax import Array

from tscm.data.columns import Name
from tscm.model.parts.leaves import LeafLike, as_leaf, parents_of
from tscm.model.parts.nodes import Numbers, assign, node, parameter, show, static
from tscm.model.parts.parents import Parents
from tscm.model.parts.searching import count_up_to
from tscm.model.parts.steps import Scales


@node
class Blend:
    """A weighted sum of leaves.

    Args:
        leaves: Leaves with outputs of one shape.
        weights: One for each. They are never fitted.
    """

    leaves: Sequence[LeafLike]
    weights: Numbers

    def __post_init__(self) -> None:
        assign(self, leaves=tuple(map(as_leaf, self.leaves)), weights=parameter(self.weights, "Weights"))

    @property
    def parents(self) -> tuple[Name, ...]:
        return parents_of(self.leaves)

    def __call__(self, parents: Parents) -> Array:
        terms = [self.weights[index] * as_leaf(leaf)(parents) for index, leaf in enumerate(self.leaves)]
        return functools.reduce(parents.xp.add, terms)

    def stepped(self, step: "Blend", scales: Scales) -> dict[str, Any]:
        return {"weights": self.weights}

    def __str__(self) -> str:
        terms = [
            str(leaf) if show(weight) == "1" else f"{show(weight)} * ({leaf})"
            for weight, leaf in zip(self.weights, self.leaves, strict=True)
        ]
        return ("\n+ " if any("\n" in term for term in terms) else " + ").join(terms)


@node
class Restricted:
    """Probabilities, multiplied by a factor for each of some parents' values, and scaled to sum to 1.

    Args:
        probabilities: A leaf or a partition.
        names: The parents that rule outcomes out.
        keys: For each, increasing encoded values.
        log_factors: For each, a row for each key and a last one for any other value. A large negative
            number rules an outcome out.
    """

    probabilities: LeafLike
    names: tuple[Name, ...] = static()
    keys: Sequence[Annotated[Numbers, "keys"]]
    log_factors: Sequence[Annotated[Numbers, "keys+1 outcomes"]]

    def __post_init__(self) -> None:
        assign(
            self,
            probabilities=as_leaf(self.probabilities),
            names=tuple(self.names),
            keys=tuple(parameter(keys, "Keys") for keys in self.keys),
            log_factors=tuple(parameter(table, "Factors") for table in self.log_factors),
        )

    @property
    def parents(self) -> tuple[Name, ...]:
        return parents_of([self.probabilities], self.names)

    def entries(self, parents: Parents) -> Iterator[Array]:
        """For each of the `names`, every row's entry in its table of factors."""
        for name, keys in zip(self.names, self.keys, strict=True):
            place = count_up_to(keys, parents[name]) - 1
            is_listed = parents.xp.take(keys, place, mode="clip") == parents[name]
            yield parents.xp.where(is_listed, place, len(keys))

    def __call__(self, parents: Parents) -> Array:
        xp = parents.xp
        log_factor = xp.zeros(())
        for table, entries in zip(self.log_factors, self.entries(parents), strict=True):
            log_factor = log_factor + xp.take(table, entries, axis=0, mode="clip")
        factor = xp.exp(log_factor - log_factor.max(-1, keepdims=True))
        shares = as_leaf(self.probabilities)(parents) * factor + 1e-30
        return shares / shares.sum(-1, keepdims=True)

    def stepped(self, step: "Restricted", scales: Scales) -> dict[str, Any]:
        return {"keys": self.keys, "log_factors": self.log_factors}

    def __str__(self) -> str:
        inner, names = str(self.probabilities), ", ".join(map(str, self.names))
        return inner + ("\n" if "\n" in inner else ", ") + f"less the outcomes ruled out by {names}"


@node
class Extreme:
    """The greatest of some leaves, or the least.

    Args:
        leaves: Leaves that each give a number.
        greatest: Which of the two.
    """

    leaves: Sequence[LeafLike]
    greatest: bool = static()

    def __post_init__(self) -> None:
        assign(self, leaves=tuple(map(as_leaf, self.leaves)))

    @property
    def parents(self) -> tuple[Name, ...]:
        return parents_of(self.leaves)

    def __call__(self, parents: Parents) -> Array:
        outputs = [as_leaf(leaf)(parents) for leaf in self.leaves]
        return functools.reduce(parents.xp.maximum if self.greatest else parents.xp.minimum, outputs)

    def __str__(self) -> str:
        return f"{'max' if self.greatest else 'min'}({', '.join(map(str, self.leaves))})"


@node
class Product:
    """`factor` times a whole power of each parent, such as a price times a quantity, or a ratio.

    Args:
        parents: What it reads.
        powers: One integer for each.
        factor: A number.
    """

    parents: tuple[Name, ...] = static()
    powers: tuple[int, ...] = static()
    factor: Numbers = 1.0

    def __post_init__(self) -> None:
        assign(self, parents=tuple(self.parents), powers=tuple(map(int, self.powers)))
        assign(self, factor=parameter(self.factor, "A factor"))

    def __call__(self, parents: Parents) -> Array:
        product = parents.xp.broadcast_to(self.factor, parents.rows)
        for name, power in zip(self.parents, self.powers, strict=True):
            product = product * parents[name] ** power
        return product

    def __str__(self) -> str:
        terms = [
            f"{name}^{power}".removesuffix("^1")
            for name, power in zip(self.parents, self.powers, strict=True)
        ]
        return " * ".join([show(self.factor), *terms]).removeprefix("1 * ")
