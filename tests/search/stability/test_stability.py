import json
import os
import signal
import subprocess
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import tscm
from tscm.data.canonical import canonical
from tscm.data.preparing import prepare
from tscm.search.stability import resampling
from tscm.search.stability.resampling import Arrow, Job


def collider(rows=300):
    rng = np.random.default_rng(0)
    a, b, weak, noise, alone = rng.normal(size=(5, rows))
    return pd.DataFrame({"a": a, "b": b, "c": a + b + noise / 2, "weak": 0.25 * a + weak, "alone": alone})


def quick(table, **options):
    return tscm.stability(table, **{"preset": "fast", "resamples": 12, "workers": 1} | options)


def scripted(monkeypatch, searches, **options):
    """The summary of searches that found the given edges, such as "ab" for a -> b and "a~b" for a <-> b."""

    def arrow(job, edge):
        cause, effect = job.table.names.index(edge[0]), job.table.names.index(edge[-1])
        if "~" in edge:
            return Arrow(cause=cause, effect=effect, strength=1.0, sure=False, confounded=True)
        return Arrow(cause, effect, 1.0, True)

    def run(job, index):
        return index, [arrow(job, edge) for edge in searches[index].split()]

    monkeypatch.setattr(Job, "run", run)
    return quick(collider()[["a", "b", "c"]], resamples=len(searches), **options)


class Stop(Exception):
    pass


def stop_at(count):
    def progress(line):
        if line.startswith(f"Searched {count} "):
            raise Stop

    return progress


def test_true_edges_always_come_back_and_a_weak_one_at_times():
    result = quick(collider(), resamples=30)
    edges = result.edges.set_index(["cause", "effect"])
    assert edges.loc[[("a", "c"), ("b", "c")], "forward"].min() > 0.8
    assert 0 < edges[["weak" in pair for pair in edges.index]]["frequency"].max() < 1
    np.testing.assert_allclose(edges["frequency"], edges[["forward", "backward", "confounded"]].sum(axis=1))
    assert result.graph.degree("alone") == 0 and list(result.graph) == list(collider())


def test_the_consensus_can_be_fitted_and_written(tmp_path):
    graph = quick(collider()).graph
    assert set(tscm.fit(collider(), graph).edges) == set(graph.edges)
    tscm.write_graph(graph, tmp_path / "graph.graphml")
    assert nx.read_graphml(tmp_path / "graph.graphml").has_edge("a", "c")


def test_the_default_search_supports_a_collider_but_no_linear_gaussian_pair():
    table = collider(600)
    table["weak"] += table["alone"] - 0.25 * table["a"]
    graph = quick(table, preset="default", resamples=4).graph
    labels = {frozenset((a, b)): direction for a, b, direction in graph.edges(data="direction")}
    assert graph.has_edge("a", "c") and labels[frozenset("ac")] == "supported"
    assert labels[frozenset(["weak", "alone"])] == "uncertain"


def test_directions_are_counted_apart(monkeypatch):
    result = scripted(monkeypatch, ["ab", "ba bc", "ab", ""])
    assert result.edges.values.tolist() == [
        ["a", "b", 0.75, 0.5, 0.25, 0.5, 0],
        ["b", "c", 0.25, 0.25, 0, 0.25, 0],
    ]
    assert list(result.graph.edges) == [("a", "b")]


def test_a_confounded_run_counts_for_neither_direction(monkeypatch):
    result = scripted(monkeypatch, ["a~b", "b~a", "ab", "b~a"])
    assert result.edges.values.tolist() == [["a", "b", 1, 0.25, 0, 0.25, 0.75]]
    assert list(result.graph.edges(data="direction")) == [("a", "b", "confounded")]
    assert scripted(monkeypatch, ["a~b", "ab"]).graph.edges["a", "b"]["direction"] == "uncertain"


def test_a_confounded_pair_gives_way_to_the_arrows(monkeypatch):
    graph = scripted(monkeypatch, ["cb ba c~a", "cb a~c", "ba a~c"]).graph
    assert set(graph.edges) == {("c", "b"), ("b", "a"), ("c", "a")}
    assert graph.edges["c", "a"]["direction"] == "confounded"


def test_a_cycle_of_majorities_is_broken_at_its_weakest_arrow(monkeypatch):
    graph = scripted(monkeypatch, ["ab bc ac"] * 3 + ["ab ca cb"] * 2 + ["bc ca ba"] * 2).graph
    assert set(graph.edges) == {("a", "b"), ("b", "c"), ("a", "c")}
    assert graph.edges["a", "c"]["direction"] == "uncertain"


def test_the_consensus_keeps_the_limit_on_parents(monkeypatch):
    graph = scripted(monkeypatch, ["ac", "bc"], knowledge=tscm.Knowledge(max_parents=1)).graph
    assert graph.in_degree("c") == 1


def test_a_resample_has_no_repeated_row_and_half_of_each_experiment():
    table = collider()
    typed = prepare(table, interventions={"a": np.arange(300) < 10, "b": np.arange(300) >= 280})
    job = Job(canonical(typed, 0, 300), tscm.Knowledge(), "fast", 0)
    assert len({tuple(job.rows(index)) for index in range(5)}) == 5
    for index in range(5):
        sample = job.resample(index)
        assert np.unique(sample.values, axis=1).shape[1] == sample.rows == 150
        assert sorted(sample.intervened.sum(axis=1)) == [0, 0, 0, 5, 10]


def test_copies_and_order_of_rows_change_nothing():
    table = collider()
    doubled = pd.concat([table, table]).sample(frac=1, random_state=0)
    pd.testing.assert_frame_equal(quick(doubled).edges, quick(table).edges)


def test_knowledge_holds_even_for_a_column_that_turns_constant():
    table = collider().assign(rare=["yes"] + ["no"] * 299)
    knowledge = tscm.Knowledge(tiers=[["c"], ["a"]], required=[("rare", "b")], forbidden=[("b", "c")])
    result = quick(table, knowledge=knowledge)
    assert result.graph.edges["rare", "b"]["forward"] == 1
    assert result.graph.edges["c", "a"]["direction"] == "given" and not result.graph.has_edge("b", "c")
    assert any("'rare' is constant in" in notice for notice in result.notices)
    assert nx.is_directed_acyclic_graph(result.graph)


def test_experiments_orient_a_linear_gaussian_pair():
    rng = np.random.default_rng(1)
    x, noise, set_to = rng.normal(size=(3, 600))
    mask = np.arange(600) < 300
    table = pd.DataFrame({"x": x, "y": np.where(mask, set_to, 0.8 * x + 0.6 * noise)})
    graph = quick(table, interventions={"y": mask}, preset="default", resamples=4).graph
    assert graph.edges["x", "y"]["forward"] == 1


def test_an_interrupted_run_goes_on_from_its_checkpoint(tmp_path, monkeypatch):
    path, expected = tmp_path / "runs.json", quick(collider())
    with pytest.raises(Stop):
        quick(collider(), checkpoint=path, progress=stop_at(5))
    run, ran = Job.run, []
    monkeypatch.setattr(Job, "run", lambda job, index: ran.append(index) or run(job, index))
    resumed = quick(collider(), checkpoint=path)
    assert ran == list(range(5, 12))
    pd.testing.assert_frame_equal(resumed.edges, expected.edges)
    assert nx.utils.graphs_equal(resumed.graph, expected.graph)
    assert quick(collider(), checkpoint=path, resamples=3).resamples == 3 and len(ran) == 7


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"table": collider(301)}, "table"),
        ({"table": collider().rename(columns={"a": "z"})}, "table"),
        ({"interventions": {"a": np.arange(300) < 9}}, "table"),
        ({"seed": 1}, "seed"),
        ({"preset": "default"}, "preset"),
        ({"knowledge": tscm.Knowledge(forbidden=[("a", "b")])}, "knowledge"),
    ],
)
def test_another_run_s_checkpoint_is_refused(tmp_path, change, named):
    options = {"table": collider(), "resamples": 1, "checkpoint": tmp_path / "runs.json"}
    quick(**options)
    with pytest.raises(tscm.InputError, match=f"different {named}"):
        quick(**options | change)


@pytest.mark.parametrize("content", ["a,b\n1,2\n", "[1]", json.dumps({resampling.FORMAT: {"done": 3}})])
def test_a_file_that_is_no_checkpoint_is_left_alone(tmp_path, content):
    (path := tmp_path / "data.csv").write_text(content)
    with pytest.raises(tscm.InputError, match="not a checkpoint"):
        quick(collider(), checkpoint=path)
    assert path.read_text() == content


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"resamples": 0}, "resamples"),
        ({"workers": 1.5}, "workers"),
        ({"client": "localhost"}, "Client"),
        ({"preset": "slow"}, "preset"),
        ({"table": collider(15)}, "too few"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(tscm.InputError, match=message):
        quick(**{"table": collider()} | options)


def test_processes_agree_and_need_no_main_guard(tmp_path):
    collider().to_pickle(tmp_path / "table.pickle")
    (tmp_path / "script.py").write_text(
        "import jax, pandas, tscm\n"
        "print(jax.numpy.ones(()))\n"
        "table = pandas.read_pickle('table.pickle')\n"
        "tscm.stability(table, preset='fast', resamples=12, workers=2).edges.to_pickle('edges.pickle')\n"
    )
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "1.0\n") and "fork" not in done.stderr
    pd.testing.assert_frame_equal(pd.read_pickle(tmp_path / "edges.pickle"), quick(collider()).edges)


def test_a_cluster_agrees_although_a_worker_is_killed(tmp_path):
    distributed = pytest.importorskip("distributed")
    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, local_directory=tmp_path
    )
    with cluster, distributed.Client(cluster) as client:
        workers, killed = client.run(os.getpid), []

        def kill_a_busy_worker(line):
            busy = [address for address, tasks in client.processing().items() if tasks]
            if busy and not killed:
                killed.append(workers[busy[0]])
                os.kill(killed[0], signal.SIGKILL)

        result = quick(collider(), resamples=60, workers=None, client=client, progress=kill_a_busy_worker)
        assert killed and killed[0] not in client.run(os.getpid).values()
    expected = quick(collider(), resamples=60)
    pd.testing.assert_frame_equal(result.edges, expected.edges)
    assert nx.utils.graphs_equal(result.graph, expected.graph)
