"""The mechanisms of a category: by its probabilities, or by cuts on a hidden number."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array

from tscm._util.errors import InputError
from tscm.data.columns import Column, Kind, Name
from tscm.model.distributions.conditional import Choice, LogChoice
from tscm.model.distributions.families import require_tails
from tscm.model.distributions.tails import leading, log_between, log_tails, safe_log
from tscm.model.mechanisms.additive import Continuous
from tscm.model.mechanisms.checks import check_probabilities, require_count
from tscm.model.mechanisms.conditional import KeepsQuantile
from tscm.model.mechanisms.protocol import Values
from tscm.model.parts.description import Chances, Description
from tscm.model.parts.leaves import as_leaf
from tscm.model.parts.nodes import Numbers, assign, node, parameter, show, static, traced
from tscm.model.parts.parents import Parents
from tscm.model.parts.steps import Scales


def as_labels(levels: Iterable[Hashable]) -> tuple[Hashable, ...]:
    return tuple(x.item() if isinstance(x, np.generic) else x for x in levels)


def require_distinct(levels: tuple[Hashable, ...]) -> None:
    if len(set(levels)) != len(levels) or not levels:
        raise InputError(f"The levels must be one or more distinct labels, not {levels!r:.80}.")


def choice_of(probabilities: Any, count: int, parents: Mapping[Name, Any]) -> Choice:
    parents = Parents.of(parents)
    values = parents.read(probabilities)
    require_count(values.shape[len(parents.shape) :], count)
    return Choice(values)


def gumbels_given(key: Array, chosen: Array, law: Choice) -> Array:
    """Gumbel noise, one for each outcome, given the outcome whose log-probability plus noise is largest."""
    clocks = jax.random.exponential(key, law.probs.shape) + 1e-30
    won = chosen[..., None] == jnp.arange(law.probs.shape[-1])
    first = jnp.where(won, clocks, 0).sum(-1, keepdims=True)
    return -jnp.log(jnp.where(won, 0, clocks) + first * law.probs + 1e-35)


def winner(gumbels: Array, law: Choice) -> Array:
    return jnp.argmax(safe_log(law.probs) + gumbels, axis=-1)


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


def _standard_logistic() -> dist.Distribution:
    return dist.Logistic(0.0, 1.0, validate_args=False)


@node
class Ordinal(KeepsQuantile):
    """One of ordered `levels`, by where `mean + scale * noise` falls among the `cuts`.

    With the default noise this is the proportional odds model (McCullagh, 1980), and with a normal one the
    ordered probit. In a counterfactual, a row keeps its noise.

    Args:
        levels: The labels, from low to high.
        mean: A leaf or a partition. A higher mean gives higher levels.
        cuts: Increasing numbers, one fewer than the levels.
        noise: A continuous NumPyro distribution with a `cdf`. It sets the units, so it is never fitted.
        scale: A positive leaf or partition, or None for 1.

    Examples:
        >>> pain = tscm.Ordinal(["none", "mild", "severe"], 0.0, cuts=[0.0, 2.0])
        >>> round(float(pain.distribution({}).probs[0]), 3)
        0.5
    """

    levels: tuple[Hashable, ...] = static()
    mean: Any
    cuts: Numbers
    noise: dist.Distribution = field(default_factory=_standard_logistic)
    scale: Any = None
    ordered = True

    def __post_init__(self) -> None:
        assign(self, levels=as_labels(self.levels), cuts=parameter(self.cuts, "The cuts"))
        assign(self, mean=as_leaf(self.mean), scale=None if self.scale is None else as_leaf(self.scale))

    @property
    def kind(self) -> Kind:
        return "categorical"

    @property
    def parents(self) -> tuple[Name, ...]:
        return self._hidden.parents

    @property
    def _hidden(self) -> Continuous:
        return Continuous(self.mean, self.noise, self.scale)

    def check(self, columns: Mapping[Name, Column]) -> None:
        require_distinct(self.levels)
        if len(self.levels) < 2 or self.cuts.shape != (len(self.levels) - 1,):
            raise InputError(f"Ordinal takes two or more levels and one cut fewer, not {show(self.cuts)}.")
        if not traced(self.cuts) and not (np.isfinite(self.cuts).all() and (np.diff(self.cuts) > 0).all()):
            raise InputError(f"The cuts must be finite and increasing, not {show(self.cuts)}.")
        if self.noise.is_discrete:
            raise InputError(f"The noise of Ordinal must be continuous, not {type(self.noise).__name__}.")
        self._hidden.check(columns)
        require_tails(self.noise)

    def distribution(self, parents: Values) -> LogChoice:
        hidden = self._hidden.distribution(parents)
        below, above = log_tails(hidden, leading(self.cuts, len(hidden.batch_shape)))
        middle = log_between((below[:-1], above[:-1]), (below[1:], above[1:]))
        return LogChoice(jnp.moveaxis(jnp.concatenate([below[:1], middle, above[-1:]]), 0, -1))

    def stepped(self, step: "Ordinal", scales: Scales) -> dict[str, Any]:
        """The gaps between the cuts change by factors, so that the cuts stay in order."""
        gaps = jnp.diff(self.cuts)
        widened = jnp.cumsum(gaps * jnp.expm1(step.cuts[1:]))
        return {
            "cuts": self.cuts + step.cuts[0] + jnp.concatenate([jnp.zeros(1), widened]),
            "mean": scales.moved(self.mean, step.mean),
            "scale": scales.moved(self.scale, step.scale, "positive"),
            "noise": self.noise,
        }

    def describe(self) -> Description:
        levels = {"levels": " < ".join(map(str, self.levels))}
        return levels | self._hidden.describe() | {"cuts": show(self.cuts)}
