"""Which of two categories is the cause? DC, as published, beside the default rule."""

import numpy as np
import pandas as pd

import tscm

rng = np.random.default_rng(0)
products, faults, rows = 20, 20, 4000

# How often each product sells has nothing to do with how it fails. That independence is what DC looks for.
product = rng.choice(products, rows, p=rng.dirichlet(np.full(products, 3.0)))
factories = rng.dirichlet(np.ones(faults), 5)
fault = [rng.choice(faults, p=factories[code % 5]) for code in product]
returns = pd.DataFrame({"fault": [f"F{code}" for code in fault], "product": [f"P{code}" for code in product]})

for method in ("dc", "auto"):
    print(f"{method}: {tscm.direction(returns, method=method)}")

# DC favours the column with more levels, even if the two are unrelated. The default tests for dependence.
unrelated = returns[["product"]].assign(weekday=rng.choice(["Mon", "Tue", "Wed", "Thu", "Fri"], rows))
for method in ("dc", "auto"):
    print(f"{method}, unrelated columns: {tscm.direction(unrelated, method=method)}")
