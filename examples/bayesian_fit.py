"""Put priors on a model's parameters, fit them with NUTS, and read the result in ArviZ."""

import arviz
import jax
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS, Predictive

from tscm import TSCM, Categorical, Continuous, Linear, Split


def field(slopes, spread):
    growth = Split("soil", {"sand"}, Linear({"rain": slopes[0]}), Linear({"rain": slopes[1]}))
    return TSCM(
        {
            "soil": Categorical(["sand", "loam", "clay"], [0.3, 0.5, 0.2]),
            "rain": Continuous(5.0),
            "harvest": Continuous(growth, dist.Normal(0.0, spread)),
        }
    )


def with_priors(data):
    slopes = numpyro.sample("slopes", dist.Normal(0.0, 2.0).expand([2]).to_event())
    field(slopes, numpyro.sample("spread", dist.HalfNormal(1.0)))(data)


truth = field([0.4, 1.1], 0.5)
data = truth.encode(truth.sample(500, seed=0))

mcmc = MCMC(NUTS(with_priors), num_warmup=300, num_samples=300, num_chains=2, chain_method="vectorized")
mcmc.run(jax.random.key(0), data)
print(arviz.summary(arviz.from_numpyro(mcmc, log_likelihood=False)))

# A variable that is left out of the data is drawn.
weather = truth.encode({"soil": ["sand", "clay"], "rain": [6.0, 6.0]})
harvests = Predictive(with_priors, mcmc.get_samples())(jax.random.key(1), weather)["harvest"]
print("predicted harvest on sand and on clay:", harvests.mean(0), "+/-", harvests.std(0))
