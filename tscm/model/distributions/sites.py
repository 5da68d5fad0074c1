"""A NumPyro site for an unobserved variable with few values, which NUTS and SVI can sum over."""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array

from tscm.model.distributions.conditional import LogChoice, Point
from tscm.model.distributions.tails import leading
from tscm.model.parts.nodes import Numbers


def enumerable_site(name: str, law: dist.Distribution, values: Numbers | None) -> Array:
    """Sample `law`, whose support is `values` if those are few.

    NumPyro enumerates only 0, 1, 2 and so on. For other values, the site `name + "_index"` draws a position
    among them, and the site `name` holds the value. That one counts as observed, since a sampler would
    report a deterministic site as if it held draws from the posterior.
    """
    if values is None or law.has_enumerate_support:
        return numpyro.sample(name, law)
    scores = law.log_prob(leading(jnp.asarray(values), len(law.batch_shape)))
    position = numpyro.sample(f"{name}_index", LogChoice(jnp.moveaxis(scores, 0, -1)))
    value = jnp.asarray(values)[position]
    return numpyro.sample(name, Point(value), obs=value)
