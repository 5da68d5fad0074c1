"""How much does a training programme raise earnings, when those who join it were worse off to begin with?"""

import numpy as np
import pandas as pd

import tscm

generator = np.random.default_rng(0)
age, schooling = generator.uniform(18, 55, 1500), generator.integers(6, 17, 1500)
joined = generator.logistic(size=1500) < (11 - schooling) / 3
hours = 25 + 4 * joined + generator.normal(0, 3, 1500)
bonus = np.where(age < 35, 1500, 0) * joined
earnings = 300 * hours + 900 * schooling - 8 * (age - 45) ** 2 + bonus + generator.normal(0, 2000, 1500)
table = pd.DataFrame(
    {"age": age, "schooling": schooling, "joined": joined, "hours": hours, "earnings": earnings}
)

print(f"The true effect is {300 * 4 + 1500 * (age < 35).mean():,.0f}.")
print(f"The crude difference is {earnings[joined].mean() - earnings[~joined].mean():,.0f}.\n")

# Hours come after joining, and carry part of the effect. The tiers keep them out of the adjustment.
tiers = [["age", "schooling"], ["joined"], ["hours", "earnings"]]
result = tscm.estimate(table, "joined", "earnings", tiers=tiers)
print(result, result.by("age").round(), sep="\n\n")
