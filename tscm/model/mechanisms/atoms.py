"""A number with spikes, or with only a few values."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tscm._util.errors import InputError
from tscm.data.columns import Bounds, Column, Kind, Name
from tscm.model.distributions.conditional import Inflated
from tscm.model.mechanisms.categorical import choice_of, gumbels_given, winner
from tscm.model.mechanisms.checks import check_probabilities
from tscm.model.mechanisms.interventions import Shifted, shifted
from tscm.model.mechanisms.protocol import Values, bounds_of, exact_values, finite_support, noise_law
from tscm.model.parts.description import Chances, Description, description_of
from tscm.model.parts.leaves import as_leaf, parents_of
from tscm.model.parts.nodes import Numbers, assign, join, node, parameter, show, static, traced
from tscm.model.parts.parents import Parents
from tscm.model.parts.steps import Scales


@node
class Atoms:
    """A number that takes one of a few exact `values`, or else follows the mechanism `otherwise`.

    Args:
        values: Distinct numbers.
        probabilities: A list, a leaf or a partition, with one entry for each value, and a last one for
            `otherwise` if there is one.
        otherwise: A numeric mechanism, or None.

    Examples:
        >>> rain = tscm.Atoms([0.0], [0.75, 0.25], tscm.Continuous(8.0))
        >>> float(rain.distribution({}).mean)
        2.0
    """

    values: Numbers
    probabilities: Any
    otherwise: Any = None
    kind: Kind = static(init=False)

    def __post_init__(self) -> None:
        values = parameter(self.values, "The values of Atoms")
        known = np.arange(values.size) if traced(values) else values
        if values.ndim != 1 or not 0 < len(values) == len(set(known[np.isfinite(known)])):
            raise InputError("The values of Atoms must be a list of one or more distinct, finite numbers.")
        whole = not (known % 1).any()
        kind: Any = "discrete" if whole and not traced(values) else "continuous"
        kind = kind if self.otherwise is None else getattr(self.otherwise, "kind", None)
        if kind not in ("continuous", "discrete") or (kind == "discrete" and not whole):
            raise InputError(
                "`otherwise` must be Continuous, or Discrete where the values are whole numbers."
            )
        assign(self, values=values, probabilities=as_leaf(self.probabilities), kind=kind)

    @property
    def parents(self) -> tuple[Name, ...]:
        return parents_of([self.probabilities, self.otherwise])

    @property
    def bounds(self) -> Bounds:
        """Those bounds of `otherwise` that no exact value passes."""
        if traced(self.values):
            return Bounds()
        low, high = bounds_of(self.otherwise)
        return Bounds(
            low if low is not None and low <= self.values.min() else None,
            high if high is not None and high >= self.values.max() else None,
        )

    @property
    def _outcomes(self) -> int:
        return len(self.values) + (self.otherwise is not None)

    def check(self, columns: Mapping[Name, Column]) -> None:
        check_probabilities(self.probabilities, self._outcomes)

    def distribution(self, parents: Values) -> Inflated:
        otherwise = None if self.otherwise is None else self.otherwise.distribution(parents)
        return Inflated(self.values, choice_of(self.probabilities, self._outcomes, parents), otherwise)

    def abduct(self, key: Array, value: Array, parents: Parents) -> tuple[Array, Any]:
        route, choice, fresh, inner = jax.random.split(key, 4)
        law = self.distribution(parents)
        index, atom, fallen = law.routes(value)
        if law.otherwise is None:
            return gumbels_given(choice, index, law.choice), None
        fell = jax.random.logistic(route, value.shape) < fallen - atom
        gumbels = gumbels_given(choice, jnp.where(fell, len(self.values), index), law.choice)
        value = jnp.where(fell, value, law.otherwise.sample(fresh))
        return gumbels, self.otherwise.abduct(inner, value, parents)

    def predict(self, noise: tuple[Array, Any], parents: Parents) -> Array:
        law = self.distribution(parents)
        fallen = None if self.otherwise is None else self.otherwise.predict(noise[1], parents)
        return law.from_choice(winner(noise[0], law.choice), fallen)

    def noise_law(self) -> Any:
        return Atoms, len(self.values), None if self.otherwise is None else noise_law(self.otherwise)

    def exact_values(self) -> Numbers:
        return self.values if self.otherwise is None else join([self.values, exact_values(self.otherwise)])

    def finite_support(self) -> Numbers | None:
        if self.otherwise is None:
            return self.values
        others = finite_support(self.otherwise)
        return None if others is None or traced(self.values, others) else np.union1d(self.values, others)

    def shifted(self, amount: Numbers) -> Any:
        """The atoms themselves move, since they must be matched exactly."""
        if amount.ndim or traced(amount, self.values):
            return Shifted(self, amount)
        otherwise = None if self.otherwise is None else shifted(self.otherwise, amount)
        return Atoms(self.values + amount, self.probabilities, otherwise)

    def stepped(self, step: "Atoms", scales: Scales) -> dict[str, Any]:
        chances = scales.moved(self.probabilities, step.probabilities, "probabilities")
        return {"values": self.values, "probabilities": chances}

    def describe(self) -> Description:
        """Atoms within atoms are further tries at an exact value."""
        parts: Description = {}
        rest: Any = self
        while isinstance(rest, Atoms):
            outcomes = ["?"] * len(rest.values) if traced(rest.values) else [*map(show, rest.values)]
            outcomes += [] if rest.otherwise is None else ["other"]
            title = "chance of an exact value" + (f", at try {len(parts) + 1}" if parts else "")
            parts[title] = Chances(rest.probabilities, outcomes)
            rest = rest.otherwise
        return parts if rest is None else parts | description_of(rest, " otherwise")
