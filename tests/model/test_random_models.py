from collections import Counter

import networkx as nx
import numpy as np
import pytest

from tscm import MLP, Constant, InputError, Linear, random_model, regions


@pytest.mark.parametrize("graph", ["erdos-renyi", "scale-free"])
def test_graphs_have_the_edges_and_types_asked_for(graph):
    models = [
        random_model(10, 12, seed=seed, graph=graph, leaves="linear", levels=(2, 2)) for seed in range(30)
    ]
    assert np.mean([len(model.edges) for model in models]) == pytest.approx(12, abs=1.5)
    assert Counter(models[0].types.values()) == {"continuous": 4, "discrete": 3, "categorical": 3}


@pytest.mark.parametrize(
    ("leaves", "forms"),
    [("mixed", {Linear, MLP}), ("linear", {Linear}), ("mlp", {MLP}), ("constant", {Constant})],
)
def test_regions_and_leaves_follow_the_settings(leaves, forms):
    model = random_model(graph=nx.DiGraph(["ac", "bc"]), mix=(1, 0, 0), cuts=3, leaves=leaves)
    rules = list(regions(model["c"].mean))
    assert len(rules) == 16
    assert {type(leaf) for _, leaf in rules} == forms


@pytest.mark.parametrize("noise", ["normal", "laplace", "uniform", "student"])
def test_noise_has_the_papers_spread(noise):
    model = random_model(20, 0, (1, 0, 0), noise=noise)
    assert all(0.01 <= model[name].noise.variance <= 0.25 for name in model.names)


def test_a_model_is_seeded_and_fills_its_bins():
    model = random_model(6, 7, seed=3)
    assert str(model) == str(random_model(6, 7, seed=3)) != str(random_model(6, 7, seed=4))
    frame = model.sample(4000)
    assert np.isfinite(model.log_prob(frame)).all()
    for name in [name for name, kind in model.types.items() if kind == "discrete"]:
        top = model[name].bounds[1]
        assert 49 <= top <= 199
        assert frame[name].min() < 0.1 * top < 0.9 * top < frame[name].max()


@pytest.mark.parametrize(
    "options",
    [
        {"columns": 0},
        {"edges": 99},
        {"mix": (1, 1)},
        {"leaves": "x"},
        {"graph": "x"},
        {"columns": 30, "edges": 400},
    ],
)
def test_bad_settings_are_refused(options):
    with pytest.raises(InputError):
        random_model(**options)


@pytest.mark.parametrize("setting", [{"mix": "abc"}, {"levels": 3}, {"edges": "2"}])
def test_a_setting_of_the_wrong_type_is_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        random_model(3, **setting)
