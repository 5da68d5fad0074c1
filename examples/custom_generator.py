"""Write a generator for a mixed table, check it, sample from it and save it."""

import numpyro.distributions as dist

import tscm
from tscm import TSCM, Atoms, Categorical, Continuous, Discrete, Exp, Grid, Linear, Softmax, Split

shop = TSCM(
    {
        "age": Discrete(40.0, dist.Normal(0.0, 14.0), bounds=(18, 90)),
        "plan": Categorical(
            ["free", "plus", "family"],
            Grid({"age": [25, 45]}, [[0.7, 0.25, 0.05], [0.3, 0.3, 0.4], [0.5, 0.4, 0.1]]),
        ),
        "visits": Discrete(Split("plan", {"free"}, 0, 3), dist.Poisson(2.0)),
        "spend": Atoms(  # exactly zero for some customers, and more spread out for those who visit often
            [0.0],
            Softmax(Linear({"visits": [0.0, 0.6]}, intercept=[0.0, -1.0])),
            Continuous(
                Linear({"visits": 4.0, "plan": {"family": 15.0}}, intercept=5.0),
                dist.Gamma(2.0, 1.0),
                scale=Exp(Linear({"visits": 0.2})),
            ),
        ),
    }
)

print(shop, shop.sample(5, seed=0), shop.identifiability().to_string(), sep="\n\n")

shop.save("shop.tscm")
assert tscm.load("shop.tscm").sample(100, seed=1).equals(shop.sample(100, seed=1))
