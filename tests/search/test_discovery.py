import itertools
import json
import os
import subprocess
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes

import tscm
from tscm.data.canonical import canonical
from tscm.data.preparing import prepare
from tscm.inference.ladder.learner import Ladder
from tscm.inference.protocols import Fit
from tscm.inference.scoring.scores import DefaultScore, Scores

EDGES = {("age", "dose"), ("site", "dose"), ("dose", "pain"), ("pain", "grade")}


def clinic(rows=1000, seed=0):
    rng = np.random.default_rng(seed)
    site, age = rng.choice(["north", "south", "west"], rows, p=[0.5, 0.3, 0.2]), rng.integers(20, 80, rows)
    dose = np.where(site == "north", 0.1, -0.03) * age + rng.normal(0, 0.5, rows)
    pain = np.sin(dose) + 0.2 * dose + rng.uniform(-0.3, 0.3, rows)
    grade = np.where((pain > 0.3) ^ (rng.random(rows) < 0.15), "high", "low")
    return pd.DataFrame(
        {"site": site, "age": age, "dose": dose, "pain": pain, "grade": grade, "coin": rng.random(rows)}
    )


def chain(rows=2000, target=None):
    rng, set_here, table, last = np.random.default_rng(0), np.arange(rows) % 2 == 0, {}, 0
    for name in "abc":
        table[name] = last = 0.8 * last * ~(set_here & (name == target)) + rng.normal(size=rows)
    return pd.DataFrame(table), {target: set_here} if target else None


@pytest.mark.parametrize("seed", range(3))
def test_a_mixed_nonlinear_graph_is_found_and_supported(seed):
    found = tscm.discover(clinic(seed=seed))
    assert set(found.graph.edges) == EDGES and list(found.graph) == list(clinic())
    assert set(found.edges.direction) == {"supported"}
    assert set(found.model.graph.edges) == EDGES


def test_strength_is_the_mutual_information_of_a_gaussian_pair():
    [edge] = tscm.discover(chain()[0][["a", "b"]]).edges.itertuples()
    assert edge.strength == pytest.approx(0.5 * np.log(1.64), abs=0.04)


def test_a_linear_gaussian_chain_is_uncertain_and_its_effects_say_so():
    found = tscm.discover(chain()[0])
    assert list(found.edges.direction) == ["uncertain"] * 2
    assert set(found.partial_graph.edges) == {("a", "b"), ("b", "a"), ("b", "c"), ("c", "b")}
    assert set(found.model.uncertain) == set(found.graph.edges)


@pytest.mark.parametrize("preset", ["default", "fast"])
def test_an_experiment_orients_the_edges_at_its_target(preset):
    table, interventions = chain(target="b")
    found = tscm.discover(table, interventions=interventions, preset=preset)
    assert set(found.graph.edges) == {("a", "b"), ("b", "c")}
    assert set(found.edges.direction) == {"supported" if preset == "default" else "uncertain"}


def test_parents_that_matter_only_jointly_are_found():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(1000, 5)), columns=list("abcde"))
    table["y"] = np.where((table.a > 0) ^ (table.b > 0) ^ (rng.random(1000) < 0.1), "on", "off")
    assert set(tscm.discover(table).graph.edges) == {("a", "y"), ("b", "y")}


@pytest.mark.parametrize("seed", range(3))
def test_an_exact_total_and_a_wild_row_gain_no_other_parent(seed):
    a, b, z = np.random.default_rng(seed).normal(size=(3, 300)).cumsum(axis=0)
    assert not tscm.discover(pd.DataFrame({"a": a, "b": b, "total": a + b, "z": z})).graph.has_edge(
        "z", "total"
    )
    wild = pd.DataFrame(
        {"a": np.append(a[1:], 1e12), "b": np.roll(b, -1), "c": np.append(np.arange(299) % 3, 10**6)}
    )
    assert tscm.discover(wild).graph.degree("c") == 0


def test_independent_columns_have_no_edges():
    tables = [
        clinic(seed=seed).apply(np.random.default_rng(seed).permutation).infer_objects() for seed in range(10)
    ]
    assert sum(len(tscm.discover(table).edges) > 0 for table in tables) <= 1


def test_the_graph_does_not_depend_on_how_the_table_is_written():
    table = clinic().join(chain(1000)[0])  # the chain's directions are ties, which any difference could tip
    other = table.sample(frac=1, random_state=0).iloc[:, ::-1]
    other = other.assign(
        b=other.b * 1e6 + 3e9, site=other.site.map({"north": "z", "south": "a", "west": "m"})
    )
    edges = tscm.discover(other.rename(columns=str.upper)).graph.edges
    assert {(a.lower(), b.lower()) for a, b in edges} == set(tscm.discover(table).graph.edges)


def test_missing_cells_and_long_tables_give_the_same_graph():
    holes = np.random.default_rng(0).random((1000, 6)) < 0.1
    assert set(tscm.discover(clinic().mask(holes)).graph.edges) == EDGES
    found = tscm.discover(clinic(30_000))
    assert set(found.graph.edges) == EDGES and found.settings["rows searched"] == found.settings["rows"]


@pytest.mark.parametrize("preset", ["default", "fast", "paper"])
def test_every_preset_honours_knowledge(preset):
    knowledge = tscm.Knowledge([["pain"], ["dose"]], [("coin", "grade")], [("site", "dose")], max_parents=1)
    found = tscm.discover(clinic(300), knowledge=knowledge, preset=preset)
    assert found.graph.edges["coin", "grade"]["direction"] == "given"
    assert not set(found.graph.edges) & {("dose", "pain"), ("site", "dose")}
    assert max(dict(found.graph.in_degree).values()) == 1 and nx.is_directed_acyclic_graph(found.graph)


def test_a_search_that_runs_out_of_time_returns_its_best_graph(monkeypatch):
    now, lines = [0.0], []

    def progress(line):
        lines.append(line)
        now[0] += 10 * line.startswith("Searching")

    monkeypatch.setattr("time.monotonic", lambda: now[0])
    found = tscm.discover(clinic(), time_budget=5, progress=progress)
    assert found.stopped_early and "stopped early" in found.notices[-1]
    assert ("dose", "pain") in found.graph.edges and set(found.edges.direction) == {"uncertain"}
    assert lines[-1].startswith("Searching")


def test_a_longer_time_budget_never_gives_a_worse_graph(monkeypatch):
    frame, lines = load_diabetes(as_frame=True, scaled=False).frame, []
    table = canonical(prepare(frame, None), 0, len(frame))
    scores = Scores(table, Ladder, DefaultScore())

    def score(found):
        parents = (sorted(map(table.names.index, found.graph.pred[name])) for name in table.names)
        scores.fetch(families := list(enumerate(map(tuple, parents))))
        return scores.gain([], families)

    monkeypatch.setattr(
        "tscm.search.presets.default.turnable", lambda *_: set()
    )  # which gives up some of the score
    monkeypatch.setattr("time.monotonic", lambda: len(lines))  # a second for each batch of fits
    whole = tscm.discover(frame, progress=lines.append)
    ordering = [batch for batch, line in enumerate(lines) if line.startswith("Searching")]
    budgets = np.linspace(ordering[0], ordering[-1], 4, endpoint=False)
    stopped = [tscm.discover(frame, time_budget=budget, progress=lines.append) for budget in budgets]
    totals = list(map(score, [tscm.discover(frame, preset="fast"), *stopped, whole]))
    assert totals == sorted(totals) and totals[-2] > totals[1]


def test_a_search_with_skip_logic_fits_no_family_twice_and_can_stop_before_any_batch():
    events, fitted = [], []

    class Recorded(Ladder):
        def fit(self, families):
            events.append("fit")
            rows = self.table.values.tobytes(), self.table.intervened.tobytes()
            fitted.extend((hash(rows), family) for family in families)
            return super().fit(families)

    table = clinic(300)
    table["pain"] = table.pain.mask(table.site == "west")
    tscm.discover(table, learner=Recorded, progress=events.append)
    assert len({rows for rows, _ in fitted}) > 1  # some are fitted again, to the rows that hold the pain
    assert len(set(fitted)) == len(fitted)
    assert ("fit", "fit") not in itertools.pairwise(events)


def test_a_learner_and_a_score_of_the_users_own_are_used():
    class Plain(Ladder):
        def fit(self, families):
            return [Fit(fit.rows, fit.cost, fit.mechanism) for fit in super().fit(families)]

    assert set(tscm.discover(clinic(), learner=Plain).graph.edges) == EDGES
    assert not tscm.discover(
        clinic(), score=lambda table, family, fit: fit - 1e6 * len(family[1])
    ).graph.edges


@pytest.mark.parametrize(
    "options", [{"preset": "slow"}, {"seed": -1}, {"time_budget": 0}, {"knowledge": [("a", "b")]}]
)
def test_a_bad_setting_is_named(options):
    with pytest.raises(tscm.InputError, match=next(iter(options)).replace("_", " ")):
        tscm.discover(clinic(50), **options)


def test_searches_compile_five_programs_whatever_the_table_and_import_no_numpyro(tmp_path):
    clinic(900).to_pickle(tmp_path / "a")
    clinic(600, seed=1).iloc[:, 1:].rename(columns=str.upper).to_pickle(tmp_path / "b")
    script = """
import json, sys, jax, pandas, tscm
events = []
jax.monitoring.register_event_duration_secs_listener(lambda name, seconds, **_: events.append(name))
for name in "ab":
    tscm.discover(pandas.read_pickle(name))
print(json.dumps([events.count("/jax/core/compile/backend_compile_duration"), "numpyro" in sys.modules]))
"""

    def run():
        environment = os.environ | {"TSCM_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-c", script]
        return json.loads(subprocess.check_output(command, cwd=tmp_path, env=environment))

    assert run() == [5, False]
    damaged = next((tmp_path / "cache").glob("fit_mean-*"))
    damaged.write_bytes(damaged.read_bytes()[:-100])
    assert run() == [1, False]  # a new process compiles only the kernel that it cannot read


def test_a_column_that_becomes_a_root_is_offered_parents_again():
    table = load_diabetes(as_frame=True, scaled=False).frame.drop(columns="s4")
    tiers = [["age", "sex"], table.columns.drop(["age", "sex", "target"]), ["target"]]
    graph = tscm.discover(
        table, knowledge=tscm.Knowledge(tiers, forbidden=[("age", "sex"), ("sex", "age")])
    ).graph
    assert nx.has_path(graph, "age", "s1")  # their correlation of 0.26 is over five standard errors


def test_an_effect_is_estimated_when_a_tier_names_the_weights():
    rng = np.random.default_rng(0)
    z = rng.normal(size=1000)
    t = (z + rng.normal(size=1000) > 0).astype(int)
    table = {"z": z, "t": t, "y": 2 * t + z + rng.normal(size=1000), "w": rng.uniform(0.5, 1.5, 1000)}
    found = tscm.discover(table, knowledge=tscm.Knowledge(tiers=[["w", "z"], ["t"], ["y"]]), weights="w")
    assert found.estimate("t", "y").estimate == pytest.approx(2, abs=0.35)
