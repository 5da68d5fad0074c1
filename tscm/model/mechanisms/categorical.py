"""The mechanism of a category."""

from collections.abc import Hashable, Mapping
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


@node
class Categorical:
    """One of `levels`, with probabilities from any leaf or partition."""

    levels: tuple[Hashable, ...] = static()
    probabilities: Any

    def __post_init__(self) -> None:
        levels = tuple(x.item() if isinstance(x, np.generic) else x for x in self.levels)
        assign(self, levels=levels, probabilities=as_leaf(self.probabilities))

    @property
    def kind(self) -> Kind:
        return "categorical"

    @property
    def parents(self) -> tuple[Name, ...]:
        return self.probabilities.parents

    def check(self, columns: Mapping[Name, Column]) -> None:
        if len(set(self.levels)) != len(self.levels) or not self.levels:
            raise InputError(f"The levels must be one or more distinct labels, not {self.levels!r:.80}.")
        check_probabilities(self.probabilities, len(self.levels))

    def distribution(self, parents: Values) -> Choice:
        return choice_of(self.probabilities, len(self.levels), parents)

    def abduct(self, key: Array, value: Array, parents: Parents) -> Array:
        return gumbels_given(key, value, self.distribution(parents))

    def predict(self, noise: Array, parents: Parents) -> Array:
        return winner(noise, self.distribution(parents))

    def describe(self) -> Description:
        return {"probabilities": Chances(self.probabilities, self.levels)}
