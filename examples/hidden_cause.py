"""Generate a benchmark with a hidden cause and a known effect, and try two estimators on it."""

import numpy as np
import numpyro.distributions as dist

import tscm
from tscm import TSCM, Categorical, Continuous, Linear, Softmax


def labour_market(ability, training):
    """Ability is never recorded. It raises two test scores, the chance of training, and the wage."""
    return TSCM(
        {
            "ability": Continuous(),
            "verbal": Continuous(Linear({"ability": ability}), dist.Normal(0.0, 0.6)),
            "maths": Continuous(Linear({"ability": ability}), dist.Normal(0.0, 0.6)),
            "trained": Categorical(["no", "yes"], Softmax(Linear({"ability": [0.0, ability]}))),
            "wage": Continuous(Linear({"ability": 2 * ability, "trained": {"yes": training}}, 10.0)),
        },
        latent=["ability"],
    )


truth = labour_market(ability=1.0, training=1.0)
table = truth.sample(2000, seed=0)
arms = {"trained": "yes"}, {"trained": "no"}

design = np.column_stack([table["trained"] == "yes", table["verbal"], table["maths"], np.ones(len(table))])
adjusted = np.linalg.lstsq(design, table["wage"])[0][0]
fitted, _ = tscm.optimize(labour_market(ability=0.3, training=0.0), table, steps=200)

print("columns:", *table.columns)
print(f"true effect:                 {truth.effect('wage', *arms).estimate:.2f}")
print(f"adjusted for the two scores: {adjusted:.2f}")
print(f"with ability integrated out: {fitted.effect('wage', *arms).estimate:.2f}")
