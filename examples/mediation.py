"""Split an effect into its direct and indirect parts, with posterior intervals from one `vmap`."""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS

from tscm import TSCM, Categorical, Continuous, Linear


def trial(weights):
    """Therapy lifts mood, in part by lengthening sleep."""
    on_sleep, of_sleep, on_mood = weights
    return TSCM(
        {
            "therapy": Categorical(["no", "yes"], [0.5, 0.5]),
            "sleep": Continuous(Linear({"therapy": {"yes": on_sleep}})),
            "mood": Continuous(Linear({"sleep": of_sleep, "therapy": {"yes": on_mood}})),
        }
    )


def with_priors(table):
    trial(numpyro.sample("weights", dist.Normal(0.0, 2.0).expand([3]).to_event()))(table)


def effects(weights):
    return trial(weights).mediation(
        "mood", {"therapy": "yes"}, {"therapy": "no"}, through=["sleep"], draws=1000
    )


true_weights = [1.0, 0.6, 0.3]
mcmc = MCMC(NUTS(with_priors), num_warmup=200, num_samples=1000, progress_bar=False)
mcmc.run(jax.random.key(0), trial(true_weights).sample(400))

posterior = jax.vmap(effects)(mcmc.get_samples()["weights"])
for name, found, truth in zip(posterior._fields, posterior, effects(true_weights), strict=True):
    low, middle, high = np.quantile(found.estimate, [0.025, 0.5, 0.975])
    print(f"{name:>8}: {middle:.2f}, 95% interval {low:.2f} to {high:.2f}; the truth is {truth.estimate:.2f}")
