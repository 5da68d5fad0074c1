"""Add a mechanism to the default search: a fast wave in one parent, which no spline of the ladder follows."""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from scipy import stats

import tscm


class Wave:
    name = "wave"

    def applies(self, family):
        return family.child.is_continuous and len(family.parents) == 1 and family.parents[0].is_continuous

    def fit(self, family):
        y, weights, frequencies = family.y, family.weights, np.arange(1.0, 60.0)
        waves = np.sin(np.outer(frequencies, family.x[:, 0]))
        heights = (waves * weights) @ y / (waves**2 @ weights)  # least squares, at each frequency
        variances = (y - heights[:, None] * waves) ** 2 @ weights / weights.sum()
        best = variances.argmin()
        height, frequency, spread = heights[best], frequencies[best], np.sqrt(variances[best])

        def mechanism():
            mean = tscm.Function(lambda x: height * jnp.sin(frequency * x), [family.parents[0].name])
            return tscm.Continuous(mean, dist.Normal(0.0, spread))

        cost = 2 + np.log(len(frequencies))  # two fitted numbers, and the choice of a frequency
        return tscm.Fit(stats.norm.logpdf(y, height * waves[best], spread), cost, mechanism)


hour, noise, wind = np.random.default_rng(0).normal(size=(3, 1000))
table = {"hour": hour, "depth": np.sin(40 * hour) + 0.3 * noise, "wind": wind}
found = tscm.discover(table, rungs=[Wave()])
print(found, found.rungs, sep="\n")
assert list(found.graph.edges) == [("hour", "depth")] and found.rungs["depth"] == "wave"
