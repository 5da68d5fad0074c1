"""Find a causal graph in scikit-learn's diabetes table, check the model, and write a picture and a report."""

from sklearn.datasets import load_diabetes

import tscm

NAMES = {
    "bmi": "BMI",
    "bp": "blood pressure",
    "s1": "cholesterol",
    "s2": "LDL",
    "s3": "HDL",
    "s5": "log triglycerides",
    "s6": "glucose",
    "target": "progression",
}
table = load_diabetes(as_frame=True, scaled=False).frame.rename(columns=NAMES)
table = table.drop(columns="s4")  # only the ratio of two other columns

# Nothing here causes age or sex, and the disease's progression was measured a year after the rest.
measured = table.columns.drop(["age", "sex", "progression"])
knowledge = tscm.Knowledge(
    tiers=[["age", "sex"], measured, ["progression"]], forbidden=[("age", "sex"), ("sex", "age")]
)

found = tscm.discover(table, knowledge=knowledge)
print(found, end="\n\n")
print(tscm.check_model(found.model, table))

tscm.plot_graph(found).savefig("graph.png", dpi=150)
tscm.write_report(found, "report.html")
