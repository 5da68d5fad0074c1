"""Find the lags in a panel of patients, and ask what one larger dose does over the following days."""

import tscm
from tscm import Continuous, Linear, Shift

# Doctors raise the dose after a painful day, so dose and pain rise together although the drug helps.
truth = tscm.DynamicTSCM(
    {
        "dose": Continuous(Linear({"pain[t-1]": 0.8})),
        "pain": Continuous(Linear({"pain[t-1]": 0.9, "dose[t-1]": -0.3})),
    },
    time="day",
    unit="patient",
)
table = truth.sample(20, paths=40)
print(f"Correlation of dose and pain: {table['dose'].corr(table['pain']):.2f}")

found = tscm.discover(table, time="day", unit="patient")
print(found)

for name, model in {"True": truth, "Fitted": found.model}.items():
    response = model.response({"dose": Shift(1.0)}, steps=5)
    print(f"{name} change in pain, day by day:", response["pain"].round(2).tolist())
