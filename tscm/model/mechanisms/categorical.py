"""The mechanism of a category."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
from jax import Array

from tscm._util.errors import InputError
from tscm.data.columns import Column, Kind, Name
from tscm.model.distributions.conditional import Choice
from tscm.model.mechanisms.choices import check_probabilities, choice_of, gumbels_given, winner
from tscm.model.mechanisms.protocol import Values
from tscm.model.parts.description import Chances, Description
from tscm.model.parts.leaves import as_leaf
from tscm.model.parts.nodes import assign, node, static
from tscm.model.parts.parents import Parents
from tscm.model.parts.steps import Scales


def as_labels(levels: Iterable[Hashable]) -> tuple[Hashable, ...]:
    return tuple(x.item() if isinstance(x, np.generic) else x for x in levels)


def require_distinct(levels: tuple[Hashable, ...]) -> None:
    if len(set(levels)) != len(levels) or not levels:
        raise InputError(f"The levels must be one or more distinct labels, not {levels!r:.80}.")


@node
class Categorical:
    """One of `levels`. In a counterfactual, a row keeps one Gumbel noise for each level.

    Args:
        levels: Distinct labels.
        probabilities: A list, a leaf or a partition that gives one for each level.

    Examples:
        >>> tscm.TSCM({"coin": tscm.Categorical(["heads", "tails"], [1.0, 0.0])}).sample(1)["coin"][0]
        'heads'
    """

    levels: tuple[Hashable, ...] = static()
    probabilities: Any

    def __post_init__(self) -> None:
        assign(self, levels=as_labels(self.levels), probabilities=as_leaf(self.probabilities))

    @property
    def kind(self) -> Kind:
        return "categorical"

    @property
    def parents(self) -> tuple[Name, ...]:
        return self.probabilities.parents

    def check(self, columns: Mapping[Name, Column]) -> None:
        require_distinct(self.levels)
        check_probabilities(self.probabilities, len(self.levels))

    def distribution(self, parents: Values) -> Choice:
        return choice_of(self.probabilities, len(self.levels), parents)

    def abduct(self, key: Array, value: Array, parents: Parents) -> Array:
        return gumbels_given(key, value, self.distribution(parents))

    def predict(self, noise: Array, parents: Parents) -> Array:
        return winner(noise, self.distribution(parents))

    def stepped(self, step: "Categorical", scales: Scales) -> dict[str, Any]:
        return {"probabilities": scales.moved(self.probabilities, step.probabilities, "probabilities")}

    def describe(self) -> Description:
        return {"probabilities": Chances(self.probabilities, self.levels)}
