import jax
import numpy as np
import pytest

from tscm import MLP, Grid, Linear, Parents, Split, regions
from tscm.data.columns import Column

COLUMNS = {"c": Column("c", "categorical", tuple("abcdefghijkl"))}


def run(leaf, table, **context):
    return jax.jit(lambda leaf, x: leaf(Parents.of(x, columns=COLUMNS, **context)))(leaf, table)


def table_of(rows):
    rng = np.random.default_rng(rows)
    halves = rng.integers(-4, 5, (2, rows)).astype("f") / 2  # many values lie exactly on a cut
    return {"x": halves[0], "y": halves[1], "c": rng.integers(12, size=rows)}


def random_tree(rng, leaves, table):
    """A lopsided tree with leaves of several forms, and its values by plain NumPy."""
    if leaves == 1:
        a, b = rng.normal(size=2)
        return [
            (a, np.full(len(table["x"]), a)),
            (Linear({"x": a}, b), a * table["x"] + b),
            (Linear({"y": a, "c": {"b": b}}), a * table["y"] + b * (table["c"] == 1)),
            (MLP(("x",), [([[a]], [0.0]), ([[b]], [0.0])], "tanh"), b * np.tanh(a * table["x"])),
        ][rng.integers(4)]
    size = rng.integers(1, leaves)
    (left, low), (right, high) = random_tree(rng, size, table), random_tree(rng, leaves - size, table)
    if (parent := "xyc"[rng.integers(3)]) == "c":
        codes = rng.choice(12, rng.choice([1, 10]), replace=False)
        test, goes_left = {COLUMNS["c"].levels[code] for code in codes}, np.isin(table["c"], codes)
    else:
        goes_left = table[parent] <= (test := rng.integers(-3, 4) / 2)
    return Split(parent, test, left, right), np.where(goes_left, low, high)


@pytest.mark.parametrize(("leaves", "rows"), [(2, 50), (7, 50), (40, 500), (80, 30_000)])
def test_every_way_of_routing_agrees_with_plain_recursion(leaves, rows):
    table = table_of(rows)
    tree, expected = random_tree(np.random.default_rng(leaves), leaves, table)
    np.testing.assert_allclose(run(tree, table), expected, atol=1e-5)


def test_a_split_gives_back_its_sides():
    tree, _ = random_tree(np.random.default_rng(0), 30, table_of(1))
    assert str(Split(tree.parent, tree.threshold, tree.left, tree.right)) == str(tree)
    assert len(list(regions(tree))) == 30


def test_a_grid_is_row_major_and_a_cut_belongs_below():
    table = table_of(400)
    grid = Grid({"x": [-1.0, 0.5], "c": [set("abc"), set("defghijkl")], "y": [0.0]}, range(12))
    expected = 4 * np.searchsorted([-1, 0.5], table["x"]) + 2 * (table["c"] > 2) + (table["y"] > 0)
    np.testing.assert_array_equal(run(grid, table), expected)


@pytest.mark.parametrize("leaf", [Split("x", 0.25, 0.0, 1.0), Grid({"x": [0.25]}, [0.0, 1.0])])
def test_a_soft_cut_is_a_logistic_step(leaf):
    table = table_of(50)
    expected = 1 / (1 + np.exp((0.25 - table["x"]) / 0.5))
    np.testing.assert_allclose(run(leaf, table, softness={"x": 0.5}), expected, atol=1e-6)


def test_the_program_stops_growing_with_the_tree():
    def size(depth):
        tree = Linear({"x": 1.0})
        for level in range(depth):
            tree = Split("x", level, tree, tree)
        return len(str(jax.make_jaxpr(lambda tree, x: tree(Parents.of(x)))(tree, {"x": np.zeros(9)})))

    assert size(11) < 1.2 * size(6)
