import io
import itertools
from dataclasses import replace

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import numpyro.distributions as dist
import pytest
from matplotlib.patches import Polygon
from matplotlib.path import Path
from matplotlib.text import Text
from scipy import stats

import tscm
from tscm import TSCM, Atoms, Categorical, Continuous, Discrete, Grid, Linear, Split
from tscm.app.drawing import style
from tscm.app.drawing.layout import HEAD, HEIGHT
from tscm.app.html import svg
from tscm.data.columns import Source

COST, BAD = r"cost $\frac{ $", r"_$\oops$"  # neither is a formula that can be drawn
MODEL = TSCM(
    {
        COST: Continuous(),
        "kind": Categorical([BAD, "b", "c"], Split(COST, 0.5, [0.7, 0.2, 0.1], [0.1, 0.3, 0.6])),
        "y": Continuous(Split("kind", {BAD}, Linear({COST: 2.0}), Split(COST, -1.0, 3.0, -3.0)), scale=0.5),
        "count": Discrete(Linear({"kind": {"b": 5.0}}), dist.Poisson(3.0)),
        "spent": Atoms([0.0], [0.3, 0.7], Continuous(Linear({"count": 1.0}, 20.0))),
        "choice": Categorical([0, 1], Grid({"count": [4.5], "y": [0.0]}, [[0.9, 0.1], [0.4, 0.6]] * 2)),
    }
)


@pytest.fixture(scope="module")
def table():
    return MODEL.sample(1500, seed=1)


@pytest.fixture(autouse=True)
def no_windows():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def texts(figure):
    figure.savefig(io.BytesIO(), format="png", dpi=40)
    return {text.get_text() for text in figure.findobj(Text)}


def random_dag(nodes, edges, seed):
    graph = nx.DiGraph(map(sorted, nx.gnm_random_graph(nodes, edges, seed).edges))
    graph.add_nodes_from(range(nodes))
    return nx.relabel_nodes(graph, lambda k: f"column {k}" + "w" * (k % 7))


@pytest.mark.parametrize(("nodes", "edges"), [(1, 0), (30, 0), (6, 15), (40, 20), (40, 80)])
def test_boxes_are_apart_and_edges_run_down_between_them(nodes, edges):
    graph, layout = style.drawn(random_dag(nodes, edges, seed=nodes))
    assert set(layout.boxes) == set(graph) and set(layout.routes) == set(graph.edges)
    for a, b in itertools.combinations(layout.boxes.values(), 2):
        assert abs(a.x - b.x) > (a.width + b.width) / 2 or abs(a.y - b.y) > HEIGHT
    x, y, width = np.array(list(layout.boxes.values())).T
    for (cause, effect), route in layout.routes.items():
        assert route[0, 1] == pytest.approx(layout.boxes[cause].y + HEIGHT / 2)
        assert route[-1, 1] + HEAD == pytest.approx(layout.boxes[effect].y - HEIGHT / 2)
        path = Path(route, [Path.MOVETO] + [Path.CURVE4] * (len(route) - 1))
        points = np.concatenate([curve(np.linspace(0, 1, 30)) for curve, _ in path.iter_bezier()])
        assert (np.diff(points[:, 1]) > -1e-6).all()
        assert (points > 0).all() and (points < [layout.width, layout.height]).all()
        assert not ((abs(points[:, :1] - x) < width / 2) & (abs(points[:, 1:] - y) < HEIGHT / 2 - 0.1)).any()


def test_a_tree_is_drawn_with_no_crossing():
    tree = nx.balanced_tree(2, 4, nx.DiGraph)
    boxes = style.drawn(nx.DiGraph(np.random.default_rng(0).permutation(tree.edges).tolist()))[1].boxes
    for (a, b), (c, d) in itertools.combinations(tree.edges, 2):
        assert boxes[a].y != boxes[c].y or (boxes[a].x - boxes[c].x) * (boxes[b].x - boxes[d].x) >= 0


def test_an_arc_each_way_is_one_uncertain_arrow():
    partial = nx.DiGraph([("a", "b"), ("b", "a"), ("b", "c"), ("c", "d"), ("d", "b"), ("b", "d")])
    graph = style.drawn(partial)[0]
    assert sum(kind == "uncertain" for *_, kind in graph.edges(data="direction")) == 2
    assert len(graph.edges) == 4 and len(partial.edges) == 6


def test_a_confounded_pair_has_a_head_at_each_box():
    subject = nx.DiGraph([("a", "b", {"direction": "confounded"}), ("a", "c", {"direction": "supported"})])
    graph, layout = style.drawn(subject)
    heads = style.stroke(graph.edges["a", "b"], layout.routes["a", "b"]).heads
    borders = [layout.boxes["a"].y + HEIGHT / 2, layout.boxes["b"].y - HEIGHT / 2]
    assert sorted(head[2, 1] for head in heads) == pytest.approx(borders)
    figure = tscm.plot_graph(subject)
    assert (
        "confounded" in texts(figure) and len(figure.axes[0].findobj(Polygon)) == 3 + 3
    )  # with the legend's
    picture = svg.graph(graph, layout, {}, {})
    assert len(picture.findall(".//polygon")) == 3 and "a ↔ b, confounded" in picture.itertext()


def test_a_graph_shows_names_types_and_doubt():
    model = TSCM(MODEL.mechanisms, uncertain=[("kind", "y")])
    assert {*MODEL.names, "continuous", "discrete", "categorical", "uncertain"} <= texts(
        tscm.plot_graph(model)
    )


def test_a_written_tree_shows_each_condition_once_and_each_leaf_exactly():
    figure = tscm.plot_tree(MODEL, "y")
    shown = [text.get_text() for text in figure.axes[0].texts]
    assert shown.count(f"kind is not {BAD!r}") == 1
    assert {f"{COST} <= -1", f"{COST} > -1", "3", "-3", "0.5"} <= texts(figure)
    assert f"{BAD}: 70%, b: 20%, c: 10%" in texts(tscm.plot_tree(MODEL, "kind"))


def test_a_long_tree_says_what_it_leaves_out():
    model = TSCM({"x": Continuous(), "y": Continuous(Grid({"x": np.arange(99)}, np.arange(100)))})
    assert "68 more regions" in texts(tscm.plot_tree(model, "y"))


def as_if_fitted(model):
    """A model whose columns say that they come from a table, so that its true rules are known."""
    columns = [replace(column, source=Source(place, "")) for place, column in enumerate(model.columns)]
    return model.with_mechanisms({}, columns)


def test_a_fitted_tree_shows_each_condition_once_and_the_true_chances():
    fitted = as_if_fitted(MODEL)
    shown = [text.get_text() for text in tscm.plot_tree(fitted, "choice").axes[0].texts]
    assert shown.count("y is under 0") == 1 and {"10%", "60%"} <= {text[:3] for text in shown}
    leaves = {text.split("\n")[0] for text in texts(tscm.plot_tree(fitted, "kind"))}
    assert {f"{COST} is under 0.5", f"{BAD} 70%, b 20%, c 10%"} <= leaves


def test_a_fitted_tree_says_when_it_is_a_summary():
    model = as_if_fitted(TSCM({"x": Continuous(), "y": Continuous(lambda x: x**3)}))
    assert any("are a summary" in text for text in texts(tscm.plot_tree(model, "y")))


@pytest.mark.parametrize("noise", [dist.LogNormal(0.0, 1.5), dist.Cauchy()], ids=["skewed", "heavy"])
def test_a_whole_mechanism_is_no_summary_whatever_its_noise(noise):
    model = as_if_fitted(TSCM({"x": Continuous(noise=noise)}))
    assert not any("are a summary" in text for text in texts(tscm.plot_tree(model, "x")))


def test_a_tree_of_a_model_with_time_reads_its_past():
    model = tscm.DynamicTSCM({"x": Continuous(Split("x[t-1]", 0.0, 2.0, -2.0))})
    assert "x[t-1] <= 0" in texts(tscm.plot_tree(model, "x"))
    fitted = tscm.DynamicTSCM.of(as_if_fitted(model.step))
    assert "x[t-1] is under 0" in texts(tscm.plot_tree(fitted, "x"))


def test_regions_show_the_true_probabilities_and_cut(table):
    axes = tscm.plot_regions(MODEL, "kind", table).axes[0]
    x, p = axes.lines[0].get_data()
    np.testing.assert_allclose(p, np.where(x <= 0.5, 0.7, 0.1), atol=1e-6)
    np.testing.assert_allclose(np.array(axes.collections[-1].get_segments())[..., 0], 0.5, atol=0.02)
    assert BAD in texts(axes.figure)


def test_regions_show_the_true_median_with_other_parents_held(table):
    axes = tscm.plot_regions(MODEL, "y", table, [COST]).axes[0]
    x, median = axes.lines[0].get_data()
    np.testing.assert_allclose(median, 2 * x, atol=0.04)
    assert f"y, where kind = {BAD}" in texts(axes.figure)


@pytest.mark.parametrize("name", ["y", "count", "spent", "choice"])
def test_regions_draw_every_mix_of_types(table, name):
    assert set(MODEL[name].parents) <= texts(
        tscm.plot_regions(MODEL, name, table.mask(table.index.to_series() < 9))
    )


def test_noise_is_the_true_density_over_the_residuals(table):
    figure = tscm.plot_noise(MODEL, table)
    assert {f"noise of {name}" for name in (COST, "y", "count", "spent")} <= texts(figure)
    for axes, density in zip(
        figure.axes[1:], [stats.norm.pdf, stats.poisson(3).pmf, stats.norm.pdf], strict=True
    ):
        x, height = axes.lines[0].get_data()
        np.testing.assert_allclose(height, density(x), atol=1e-5)
        bars, edges, _ = axes.patches[0].get_data()
        np.testing.assert_allclose(bars, density((edges[1:] + edges[:-1]) / 2), atol=0.12)


def test_samples_match_their_own_data_and_one_wild_value_hides_nothing(table):
    figure = tscm.plot_samples(MODEL, table.assign(y=table["y"].mask(table.index == 0, 1e9)))
    assert {*MODEL.names, BAD} <= texts(figure)
    (data, edges, _), (ours, *_) = (patch.get_data() for patch in figure.axes[2].patches)
    assert edges[-1] < 20 and abs(data - ours) @ np.diff(edges) < 0.15


def test_a_pair_shows_both_directions_and_the_answer(table):
    pair = table[[COST, "kind"]]
    figure = tscm.plot_pair(pair)
    assert {f"If {COST} → kind", f"If kind → {COST}"} <= texts(figure)
    assert figure.axes[2].patches[0].get_width() == tscm.direction(pair).evidence["margin"]


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda t: tscm.plot_graph(t), "Expected a directed graph"),
        (lambda t: tscm.plot_graph(nx.cycle_graph(3, nx.DiGraph)), "cycle"),
        (lambda t: tscm.plot_tree(MODEL, "kinds"), "Did you mean 'kind'"),
        (lambda t: tscm.plot_regions(MODEL, COST, t), "no parents"),
        (lambda t: tscm.plot_regions(MODEL, "y", t, ["count"]), "one or two of the parents"),
        (lambda t: tscm.plot_regions(MODEL, "y", t.assign(y=np.nan)), "No row"),
        (lambda t: tscm.plot_noise(MODEL, t, ["kind"]), "no additive noise"),
        (lambda t: tscm.plot_pair(t[["y"]].assign(flat=1)), "constant"),
    ],
)
def test_bad_input(table, draw, message):
    with pytest.raises(tscm.InputError, match=message):
        draw(table)


@pytest.mark.parametrize("shift", [0.0, 3.0])
def test_a_warped_mechanism_shows_its_rules_borders_and_noise(shift):
    inner = Continuous(Split("x", 0.5, 0.0, 2.0), scale=0.5)
    tailed = Atoms([0.0], [0.3, 0.7], tscm.Folded(tscm.Warped(inner, 1.0, 2.0)))
    model = TSCM({"x": Continuous(), "y": tailed}).do({"y": tscm.Shift(shift)} if shift else {})
    rows = model.sample(3000)
    assert "mean of u otherwise" in tscm.as_html(model) and "1 + 2 * sinh(u)" in tscm.as_html(model)
    (border,) = tscm.plot_regions(model, "y", rows).axes[0].collections[-1].get_segments()
    np.testing.assert_allclose(border[:, 0], 0.5, atol=0.03)
    bars, edges, _ = tscm.plot_noise(model, rows, ["y"]).axes[0].patches[0].get_data()
    np.testing.assert_allclose(bars, stats.norm.pdf((edges[1:] + edges[:-1]) / 2), atol=0.08)
