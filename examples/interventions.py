"""Seeing, doing and imagining in a model where age confounds a drug's effect."""

import numpyro.distributions as dist

from tscm import TSCM, Categorical, Continuous, Discrete, Linear, Shift, Split

clinic = TSCM(
    {
        "age": Discrete(50.0, dist.Normal(0.0, 12.0), bounds=(18, 95)),
        "drug": Categorical(["no", "yes"], Split("age", 50, [0.9, 0.1], [0.2, 0.8])),
        "pressure": Continuous(
            Split("drug", {"no"}, Linear({"age": 0.8}, 90.0), Linear({"age": 0.6}, 95.0)),
            dist.Normal(0.0, 5.0),
        ),
    }
)
treat, withhold = {"drug": "yes"}, {"drug": "no"}

treated, untreated = (clinic.sample_given(seen, 20_000).table["pressure"] for seen in (treat, withhold))
print(f"seen difference:       {treated.mean() - untreated.mean():.2f}")
print("average effect:       ", clinic.effect("pressure", treat, withhold))
print("effect at 70:         ", clinic.effect("pressure", treat, withhold, given={"age": 70}))
print("effect from 65 to 80: ", clinic.effect("pressure", treat, withhold, given={"age": (65, 80)}))
print("effect on the treated:", clinic.effect("pressure", treat, withhold, given=treat))
print("ten years older:      ", clinic.effect("pressure", {"age": Shift(10)}))

policy = Categorical(["no", "yes"], Split("age", 40, [1.0, 0.0], [0.0, 1.0]))
print("treat all over 40:    ", clinic.effect("pressure", {"drug": policy}))

patients = clinic.sample(5, seed=1)
print(patients.assign(if_treated=clinic.counterfactual(patients, treat)["pressure"]))
