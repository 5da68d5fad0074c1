"""Find a graph with tscm, and estimate an effect on it with DoWhy. Needs `pip install dowhy`."""

import networkx as nx
import numpy as np
import pandas as pd
from dowhy import CausalModel

import tscm

# Older patients get higher doses and have more pain, which hides that a unit of dose takes away 2 of pain.
rng = np.random.default_rng(0)
age = rng.integers(20, 80, 2000)
dose = 0.1 * age + rng.uniform(-2, 2, age.size)
pain = 0.4 * age - 2 * dose + rng.uniform(-2, 2, age.size)
table = pd.DataFrame({"age": age, "dose": dose, "pain": pain})

found = tscm.discover(table, knowledge=tscm.Knowledge(tiers=[["age"], ["dose", "pain"]]))
print(found)

# DoWhy takes every arrow as fact, so look at the uncertain ones first. It writes on its graph: pass a copy.
study = CausalModel(table, treatment="dose", outcome="pain", graph=nx.DiGraph(found.graph))
estimate = study.estimate_effect(study.identify_effect(), method_name="backdoor.linear_regression")

print(f"Slope without a graph: {np.polyfit(dose, pain, 1)[0]:+.2f}")
print(f"DoWhy on tscm's graph: {estimate.value:+.2f}")
assert abs(estimate.value + 2) < 0.1
