"""The jitted likelihood of a model of `Conditional` parts, beside the same model by hand in NumPyro.

    python benchmarks/conditional.py [--rows 200000]

Prints how many times as fast tscm is, for the likelihood and for its gradient. The target is 0.9 or more.
"""

import argparse
import time

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer.util import log_density

from tscm import TSCM, Conditional, Exp, Linear
from tscm.model.parts.leaves import Sigmoid

WEIGHTS = np.array([0.4, 0.3, 0.05, -0.5, 0.2, 0.3, 5.0, 20.0, 3.0], np.float32)


def written(w):
    return TSCM(
        {
            "x": Conditional(dist.Normal, loc=0.0, scale=1.0),
            "count": Conditional(dist.Poisson, rate=Exp(Linear({"x": w[0]}))),
            "spread": Conditional(
                dist.NegativeBinomial2, mean=Exp(Linear({"x": w[1], "count": w[2]})), concentration=w[6]
            ),
            "share": Conditional(dist.BetaProportion, mean=Sigmoid(Linear({"x": w[3]})), concentration=w[7]),
            "time": Conditional(dist.Gamma, concentration=w[8], rate=Exp(Linear({"share": w[4]}))),
            "zeros": Conditional(dist.ZeroInflatedPoisson, gate=0.3, rate=Exp(Linear({"share": w[5]}))),
        }
    )


def by_hand(w, data):
    x, count, share = data["x"], data["count"], data["share"]
    laws = {
        "x": dist.Normal(0.0, 1.0),
        "count": dist.Poisson(jnp.exp(w[0] * x)),
        "spread": dist.NegativeBinomial2(jnp.exp(w[1] * x + w[2] * count), w[6]),
        "share": dist.BetaProportion(jax.nn.sigmoid(w[3] * x), w[7]),
        "time": dist.Gamma(w[8], jnp.exp(w[4] * share)),
        "zeros": dist.ZeroInflatedPoisson(0.3, jnp.exp(w[5] * share)),
    }
    for name, law in laws.items():
        numpyro.sample(name, law, obs=data[name])


def timed(function, data, clock):
    """The result, and the least time of several calls after the one that compiles."""
    function, seconds = jax.jit(function), []
    for _ in range(12):
        start = clock()
        result = jax.block_until_ready(function(WEIGHTS, data))
        seconds.append(clock() - start)
    return result, min(seconds[1:])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--cpu", action="store_true", help="count processor time, as on a busy machine")
    args = parser.parse_args()
    clock = time.process_time if args.cpu else time.perf_counter
    model = written(WEIGHTS)
    data = model.encode(model.sample(args.rows))
    for title, transform in [("likelihood", lambda function: function), ("gradient", jax.grad)]:
        theirs, hand = timed(transform(lambda w, x: log_density(by_hand, (w, x), {}, {})[0]), data, clock)
        ours, own = timed(transform(lambda w, x: written(w).log_prob(x).sum()), data, clock)
        np.testing.assert_allclose(ours, theirs, rtol=0.01, atol=1e-4 * args.rows)
        print(f"{title:10} {hand / own:5.2f}x")


if __name__ == "__main__":
    main()
