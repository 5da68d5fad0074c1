"""What a rung is, and what it is given."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Protocol, TypeVar, runtime_checkable

import numpy as np

from tscm.data.columns import Column
from tscm.inference.ladder.design import design
from tscm.inference.ladder.regions import Regions
from tscm.inference.ladder.variables import Category, Number
from tscm.inference.protocols import Fit
from tscm.inference.settings import SCREENS

T = TypeVar("T")


class Predictors:
    """A family's parents, in the forms that the kernels take."""

    def __init__(self, variables: Sequence[Category | Number], usable: np.ndarray) -> None:
        self.variables = variables
        self.design = design(variables, int(usable.sum()))
        self.features = self.design.features(variables, len(usable))
        self.regions = Regions(variables)


@dataclass(frozen=True, eq=False)
class FamilyData:
    """A child and its parents, on the rows that inform the child's mechanism. No cell is missing.

    Values are encoded as each `Column` says: a level is its position, held as a float.

    Attributes:
        child: The child's `Column`.
        parents: The parents' columns.
        y: The child's values, `[rows]`.
        x: The parents' values, `[rows, parents]`.
        weights: How much each row counts, `[rows]`. All are 1 unless the table has weights or copied rows.

    Examples:
        >>> def applies(family: tscm.FamilyData) -> bool:
        ...     return family.child.is_count and all(parent.is_numeric for parent in family.parents)
    """

    # The built-in rungs work on arrays that are padded to one length, where unused rows have no weight.
    target: Any  # the child's `Category` or `Number`
    predictors: Predictors
    padded_weights: Annotated[np.ndarray, "padded"]
    screened: bool = False  # whether fits that are unlikely to win may be skipped
    expected_deficits: Mapping[str, float] = field(default_factory=dict)  # nats, from neighbouring families
    deficits: dict[str, float] = field(default_factory=dict)  # by which each fit that was tried here lost
    _kept: dict[Any, Any] = field(default_factory=dict)

    @property
    def child(self) -> Column:
        return self.target.column

    @property
    def parents(self) -> tuple[Column, ...]:
        return tuple(variable.column for variable in self.predictors.variables)

    @property
    def y(self) -> Annotated[np.ndarray, "rows"]:
        return self.unpadded(self.target.values)

    @property
    def x(self) -> Annotated[np.ndarray, "rows parents"]:
        values = np.array([variable.values for variable in self.predictors.variables])
        return self.unpadded(values.reshape(-1, len(self.padded_weights))).T

    @property
    def weights(self) -> Annotated[np.ndarray, "rows"]:
        return self.unpadded(self.padded_weights).astype(float)

    def unpadded(self, padded: Annotated[np.ndarray, "... padded"]) -> Annotated[np.ndarray, "... rows"]:
        return padded.compress(self.padded_weights > 0, axis=-1)

    def once(self, fit: Callable[["FamilyData"], T]) -> T:
        """`fit(self)`, which is kept for the final fit, unless this is a search."""
        if self.screened:
            return fit(self)
        key = fit, self.target, self.padded_weights.tobytes()
        if key not in self._kept:
            self._kept[key] = fit(self)
        return self._kept[key]

    def trails(self, name: str) -> bool:
        """Whether a kind of fit lost by so much, with one parent more or fewer, that a search may skip it."""
        hopeless = SCREENS.trailing_nats + SCREENS.trailing_rate * self.padded_weights.sum()
        return bool(self.expected_deficits.get(name, 0.0) > hopeless)


@runtime_checkable
class Rung(Protocol):
    """One kind of mechanism that the ladder tries. Pass further ones as `rungs=`, and the best of all wins.

    Attributes:
        name: What `Fit.rung` and `found.rungs` call it.

    Examples:
        >>> import numpyro.distributions as dist
        >>> from scipy import stats
        >>> class Exponential:
        ...     name = "exponential"
        ...
        ...     def applies(self, family):
        ...         return family.child.is_continuous and not family.parents and family.y.min() > 0
        ...
        ...     def fit(self, family):
        ...         mean = family.weights @ family.y / family.weights.sum()
        ...         rows = stats.expon.logpdf(family.y, scale=mean)
        ...         return tscm.Fit(rows, 1.0, lambda: tscm.Continuous(0.0, dist.Exponential(1 / mean)))
        >>> table = {"wait": stats.expon.rvs(size=500, random_state=0)}
        >>> type(tscm.fit(table, [], rungs=[Exponential()])["wait"].noise).__name__
        'Exponential'
    """

    @property
    def name(self) -> str: ...

    def applies(self, family: FamilyData) -> bool:
        """Whether to try it on this family."""

    def fit(self, family: FamilyData) -> Fit:
        """Each row's log-likelihood, the cost of its choices, and a function that builds its mechanism."""
