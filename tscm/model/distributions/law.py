"""What the distributions of all sites share: a cdf, quantiles and moments, from their tail masses."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import logit

from tscm.model.distributions.families import Tails
from tscm.model.distributions.tails import is_mass, leading, log_density, log_tails, point_masses, quantile
from tscm.model.parts.nodes import Numbers

# Moments are integrals of the quantile function. These are its nodes, as log-odds, and their weights.
_GRID = np.linspace(-3.4, 3.4, 257)
_LOG_ODDS = 2 * np.sinh(_GRID)
_WEIGHTS = np.cosh(_GRID) / np.cosh(_LOG_ODDS / 2) ** 2
_WEIGHTS /= _WEIGHTS.sum()
_SUMMED = 1024  # the moments of integers are summed exactly where this many hold nearly all the mass


class Law(dist.Distribution):
    """A distribution of one number that scores -inf outside its support.

    A subclass gives `sample`, `log_prob`, and `log_tails` or `tails`. A moment that does not exist is NaN.
    """

    guarded = True

    def cdf(self, value: Numbers) -> Array:
        return jnp.exp(log_tails(self, value)[0])

    def icdf(self, q: Numbers) -> Array:
        return quantile(self, logit(jnp.asarray(q, float)))

    @property
    def mean(self) -> Array:
        return self.moments()[0]

    @property
    def variance(self) -> Array:
        return self.moments()[1]

    def moments(self) -> tuple[Array, Array]:
        return _integrated_moments(self)

    def expand(self, batch_shape: Any) -> dist.Distribution:
        return self if tuple(batch_shape) == self.batch_shape else _Expanded(self, tuple(batch_shape))


class _Expanded(dist.ExpandedDistribution):
    """NumPyro's own loses the cdf, as when a plate repeats a variable that has no parents."""

    guarded = True
    cdf, icdf, expand = Law.cdf, Law.icdf, Law.expand


class Guarded(Law):
    """Any distribution as a `Law`.

    Rows that are not `valid`, as under a negative rate, score -inf. They draw NaN, or -1 for a count.
    """

    pytree_data_fields: tuple[str, ...] = ("inner", "valid")

    def __init__(self, inner: dist.Distribution, valid: Array | None = None) -> None:
        self.inner, self.valid = inner, valid
        super().__init__(inner.batch_shape, validate_args=False)

    @property
    def support(self) -> Any:
        return self.inner.support

    @property
    def has_rsample(self) -> bool:
        return bool(self.inner.has_rsample)

    @property
    def has_enumerate_support(self) -> bool:  # type: ignore[override]
        """NumPyro enumerates 0, 1, 2 and so on, whatever the support is."""
        return self.inner.has_enumerate_support and not isinstance(self.inner, dist.DiscreteUniform)

    def enumerate_support(self, expand: bool = True) -> Array:
        return self.inner.enumerate_support(expand)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        draws = self.inner.sample(key, sample_shape)
        return (
            draws if self.valid is None else jnp.where(self.valid, draws, -1 if self.is_discrete else jnp.nan)
        )

    def log_prob(self, value: Numbers) -> Array:
        scores = log_density(self.inner, value)
        return scores if self.valid is None else jnp.where(self.valid, scores, -jnp.inf)

    def log_tails(self, value: Array) -> Tails:
        return log_tails(self.inner, value)

    def quantile(self, log_odds: Array) -> Array:
        return quantile(self.inner, log_odds)

    def point_masses(self) -> Numbers:
        return point_masses(self.inner)

    def is_mass(self, value: Numbers) -> Array:
        return is_mass(self.inner, value)

    def moments(self) -> tuple[Array, Array]:
        return moments(self.inner)


def moments(law: Any) -> tuple[Array, Array]:
    """The mean and the variance, from a distribution's own formulas where it has them."""
    if isinstance(law, Law):
        return law.moments()
    try:
        return law.mean, law.variance
    except NotImplementedError:
        return _integrated_moments(law)


def _integrated_moments(law: dist.Distribution) -> tuple[Array, Array]:
    batch = len(law.batch_shape)
    values, weights = quantile(law, leading(_LOG_ODDS, batch)), leading(_WEIGHTS, batch)
    mean = _converged(weights * values)
    variance = _converged(weights * (values - jnp.nan_to_num(mean)) ** 2)
    if not law.is_discrete:
        return mean, variance
    first, last = values[np.searchsorted(_LOG_ODDS, [-20.0, 20.0])]
    integers = jax.lax.stop_gradient(first) + leading(np.arange(_SUMMED), batch)
    masses = jnp.exp(log_density(law, integers))
    masses /= masses.sum(0)
    summed_mean = (masses * integers).sum(0)
    summed_variance = (masses * (integers - summed_mean) ** 2).sum(0)
    few = last - first < _SUMMED
    return jnp.where(few, summed_mean, mean), jnp.where(few, summed_variance, variance)


def _converged(terms: Array) -> Array:
    """The sum of a quadrature's terms, or NaN if they do not die away at both ends."""
    sizes = jnp.abs(terms)
    ends, inward = sizes[0] + sizes[-1], sizes[8] + sizes[-9]
    return jnp.where(ends > inward + 1e-10 * sizes.sum(0), jnp.nan, terms.sum(0))
