"""Both tail masses of NumPyro's families, where its `cdf` is absent, inexact or has no gradient."""

from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from jax.scipy import special
from numpyro.distributions.discrete import ZeroInflatedProbs

from tscm._util.errors import InputError
from tscm.model.parts.nodes import Numbers

Tails = tuple[Array, Array]
"""The masses at or below a value and above it, or their logs."""

_SYMMETRIC = dist.Normal | dist.Laplace | dist.Logistic | dist.Cauchy
_BINOMIAL = dist.BinomialProbs | dist.BinomialLogits
_GEOMETRIC = dist.GeometricProbs | dist.GeometricLogits
_LISTED = dist.BernoulliProbs | dist.BernoulliLogits | dist.CategoricalProbs | dist.CategoricalLogits
_COUNTS = _BINOMIAL | _GEOMETRIC | dist.Poisson | dist.GammaPoisson
_CONTINUOUS = dist.StudentT | dist.Beta | dist.Gamma | dist.Weibull | dist.Exponential | dist.Kumaraswamy
_RELATIVE_STEP = 0.01  # of a central difference: in 32 bits, near the cube root of the rounding error


def has_sharp_tails(law: Any) -> bool:
    """Whether the upper tail has a formula of its own, and is not `1 - cdf`."""
    if hasattr(law, "base_dist") and (hasattr(law, "gate") or isinstance(law, dist.ExpandedDistribution)):
        return has_sharp_tails(law.base_dist)
    own = hasattr(law, "tails") or hasattr(law, "log_tails")
    return own or isinstance(law, _SYMMETRIC | _LISTED | _COUNTS | _CONTINUOUS)


def require_tails(law: dist.Distribution) -> None:
    if type(law).cdf is dist.Distribution.cdf and not has_sharp_tails(law):
        raise InputError(
            f"{type(law).__name__} has no cdf, which rounding, bounds and quantiles need. "
            "Give it one, or use another distribution."
        )


def support_ends(law: dist.Distribution) -> tuple[Numbers, Numbers]:
    return getattr(law.support, "lower_bound", -jnp.inf), getattr(law.support, "upper_bound", jnp.inf)


def count_mean_name(law: dist.Distribution) -> str | None:
    """The parameter that may be 0, which makes a count 0 for certain, although NumPyro calls it positive."""
    base = law.base_dist if isinstance(law, ZeroInflatedProbs) else law
    if isinstance(base, dist.Poisson):
        return "rate"
    return "mean" if isinstance(base, dist.NegativeBinomial2) else None


def tails(law: Any, x: Array) -> Tails:
    """The masses at or below `x`, and above it."""
    if hasattr(law, "tails"):
        return law.tails(x)
    if hasattr(law, "log_tails"):
        below, above = law.log_tails(x)
        return jnp.exp(below), jnp.exp(above)
    if isinstance(law, dist.ExpandedDistribution):
        return tails(law.base_dist, x)
    if isinstance(law, _SYMMETRIC):
        standard = (x - law.loc) / law.scale
        return _standard_cdf(law, standard), _standard_cdf(law, -standard)
    if isinstance(law, _LISTED):
        values = law.enumerate_support(expand=False).reshape(-1, *[1] * max(x.ndim, len(law.batch_shape)))
        masses = jnp.exp(law.log_prob(values))
        return (masses * (values <= x)).sum(0), (masses * (values > x)).sum(0)
    if hasattr(law, "gate") and hasattr(law, "base_dist"):
        return _gated(law, x)
    x, (low, high) = jnp.floor(x) if law.is_discrete else x, support_ends(law)
    inside = (x >= low if law.is_discrete else x > low) & (x < high)
    below, above = _within_support(law, jnp.where(inside, x, feasible(law)))
    return jnp.where(inside, below, x >= high), jnp.where(inside, above, x < high)


def _standard_cdf(law: dist.Distribution, z: Array) -> Array:
    """A symmetric family's cdf, in a form that keeps its digits in the lower tail."""
    if isinstance(law, dist.Cauchy):
        return jnp.arctan2(1.0, -z) / jnp.pi
    if isinstance(law, dist.Laplace):
        smaller = jnp.exp(jnp.where(z < 0, z, -z)) / 2
        return jnp.where(z < 0, smaller, 1 - smaller)
    return special.ndtr(z) if isinstance(law, dist.Normal) else jax.nn.sigmoid(z)


def feasible(law: dist.Distribution) -> Array:
    """Some point of the support at which the cdf has a finite gradient."""
    low, high = support_ends(law)
    start = jnp.where(jnp.isfinite(low), low, jnp.minimum(high - 2, 0))
    return jax.lax.stop_gradient(start if law.is_discrete else start + jnp.minimum((high - start) / 2, 1))


def _within_support(law: Any, x: Array) -> Tails:
    """The formulas are those of Johnson, Kemp and Kotz, and of Johnson, Kotz and Balakrishnan."""
    if isinstance(law, dist.StudentT):
        return _student((x - law.loc) / law.scale, law.df)
    if isinstance(law, dist.Beta):
        return _beta(law.concentration1, law.concentration0, x, 1 - x)
    if isinstance(law, _BINOMIAL):
        return _beta(jnp.maximum(law.total_count - x, 1), x + 1, 1 - law.probs, law.probs)
    if isinstance(law, dist.GammaPoisson):
        return _beta(law.concentration, x + 1, law.rate / (1 + law.rate), 1 / (1 + law.rate))
    if isinstance(law, dist.Poisson):
        return special.gammaincc(x + 1, law.rate), special.gammainc(x + 1, law.rate)
    if isinstance(law, dist.Gamma):
        shape = jnp.asarray(law.concentration, float)
        return special.gammainc(shape, law.rate * x), special.gammaincc(shape, law.rate * x)
    if isinstance(law, _GEOMETRIC):
        return _from_hazard(-(x + 1) * jnp.log1p(-law.probs))
    if isinstance(law, dist.Exponential):
        return _from_hazard(law.rate * x)
    if isinstance(law, dist.Weibull):
        return _from_hazard((x / law.scale) ** law.concentration)
    if isinstance(law, dist.Kumaraswamy):
        return _from_hazard(-law.concentration0 * jnp.log1p(-(x**law.concentration1)))
    if law.is_discrete and type(law).cdf is dist.Distribution.cdf and hasattr(law.support, "lower_bound"):
        below = _summed(law, x)
    else:
        require_tails(law)
        below = law.cdf(x)
    return below, 1 - below


def _from_hazard(cumulative: Array) -> Tails:
    return -jnp.expm1(-cumulative), jnp.exp(-cumulative)


def _gated(law: Any, x: Array) -> Tails:
    """Zero with the probability `gate`, and else the base law, which a hurdle keeps above zero."""
    below, above = tails(law.base_dist, x)
    if not isinstance(law, ZeroInflatedProbs):
        at_zero, beyond_zero = tails(law.base_dist, jnp.zeros_like(x))
        below, above = (below - at_zero) / beyond_zero, above / beyond_zero
    rest = 1 - law.gate
    return jnp.where(x < 0, 0, law.gate + rest * below), jnp.where(x < 0, 1, rest * above)


def _summed(law: dist.Distribution, x: Array) -> Array:
    """The masses up to `x`, added one at a time."""
    low = law.support.lower_bound

    def add(step: Array, total: Array) -> Array:
        value = jnp.minimum(low + step, x).astype(int)
        return total + jnp.where(low + step <= x, jnp.exp(law.log_prob(value)), 0)

    start = jnp.zeros(jnp.broadcast_shapes(x.shape, law.batch_shape))
    return jnp.minimum(jax.lax.fori_loop(0, (x - low).max().astype(int) + 1, add, start), 1)


def _student(t: Array, df: Numbers) -> Tails:
    """Near 0 the formula has no gradient, and the cdf is its tangent."""
    central = jnp.abs(t) < 3e-3
    square = jnp.where(central, 1, jnp.minimum(t**2, 1e30))
    outer, inner = _beta(df / 2, 0.5, df / (df + square), square / (df + square))
    smaller = jnp.where(square < 1, 1 - inner, outer) / 2
    tangent = t * jnp.exp(dist.StudentT(df, validate_args=False).log_prob(0.0))
    return (
        jnp.where(central, 0.5 + tangent, jnp.where(t < 0, smaller, 1 - smaller)),
        jnp.where(central, 0.5 - tangent, jnp.where(t < 0, 1 - smaller, smaller)),
    )


def _beta(a: Numbers, b: Numbers, x: Numbers, rest: Numbers) -> Tails:
    """The tails of Beta(a, b) at `x`, where `rest` is `1 - x` with all its digits."""
    a, b, x, rest = jnp.broadcast_arrays(*(jnp.asarray(value, float) for value in (a, b, x, rest)))
    left = x < (a + 1) / (a + b + 2)  # the side on which the continued fraction converges
    near = _betainc(jnp.where(left, a, b), jnp.where(left, b, a), jnp.where(left, x, rest))
    return jnp.where(left, near, 1 - near), jnp.where(left, 1 - near, near)


@jax.custom_jvp
def _betainc(a: Array, b: Array, x: Array) -> Array:
    """JAX's incomplete beta function, which it cannot differentiate by `a` or `b`."""
    return special.betainc(a, b, x)


@_betainc.defjvp
def _betainc_tangent(point: tuple[Array, ...], change: tuple[Array, ...]) -> tuple[Array, Array]:
    """Central differences of the logarithm, which is nearly linear in `a` and `b` far into a tail."""
    (a, b, x), h = point, _RELATIVE_STEP
    shapes_a = jnp.stack([a, a * (1 + h), a * (1 - h), a, a])
    shapes_b = jnp.stack([b, b, b, b * (1 + h), b * (1 - h)])
    values = _betainc(shapes_a, shapes_b, jnp.broadcast_to(x, shapes_a.shape))
    value, logs = values[0], jnp.log(jnp.maximum(values[1:], 1e-37))
    by_a, by_b = value * (logs[0] - logs[1]) / (2 * h * a), value * (logs[2] - logs[3]) / (2 * h * b)
    by_x = jnp.nan_to_num(jax.scipy.stats.beta.pdf(x, a, b), posinf=0.0)
    return value, by_a * change[0] + by_b * change[1] + by_x * change[2]
