"""When did the rate of accidents change? A soft split lets NUTS learn a threshold with its uncertainty."""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist

from tscm import TSCM, Conditional, Split


def accidents(change, before, after, softness=None):
    rate = Split("day", change, before, after, softness=softness)
    return TSCM(
        {
            "day": Conditional(dist.Uniform, low=0.0, high=100.0),
            "accidents": Conditional(dist.Poisson, rate=rate),
        }
    )


def with_priors(data):
    change = numpyro.sample("change", dist.Uniform(0.0, 100.0))
    before, after = (numpyro.sample(name, dist.LogNormal(1.0, 1.0)) for name in ("before", "after"))
    accidents(change, before, after, softness=0.5)(data)  # the change takes a day or two


truth = accidents(change=62.0, before=6.0, after=2.0)
table = truth.sample(300, seed=0)

nuts = numpyro.infer.NUTS(with_priors, init_strategy=numpyro.infer.init_to_median)
mcmc = numpyro.infer.MCMC(nuts, num_warmup=300, num_samples=300, progress_bar=False)
mcmc.run(jax.random.key(0), truth.encode(table))
for name, draws in mcmc.get_samples().items():
    low, high = np.quantile(draws, [0.025, 0.975])
    print(f"{name}: {low:.1f} to {high:.1f}")
assert abs(np.median(mcmc.get_samples()["change"]) - 62) < 2
