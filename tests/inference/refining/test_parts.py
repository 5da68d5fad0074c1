"""The final fit's own trees and its rule for strays, against scikit-learn and brute force."""

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

from tscm.inference.ladder.strays import range_without_strays
from tscm.inference.refining import holes, trees
from tscm.inference.refining.growing import grown
from tscm.inference.refining.settings import HOLES


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def leaves_of(tree, x):
    nodes = np.zeros(len(x), int)
    for _ in range(tree.depth):
        nodes = tree.below(nodes, x)
    return nodes


def test_a_tree_finds_the_cells_of_a_chequerboard_and_keeps_to_its_limits(rng):
    x = rng.integers(0, 4, (800, 3)).astype(np.float32)
    colour = (x[:, 0] + x[:, 1]) % 2
    tree = grown(x, colour[:, None], np.ones(800), 200, rng)
    leaves = leaves_of(tree, x)
    assert all(np.ptp(colour[leaves == leaf]) == 0 for leaf in set(leaves))
    assert len(set(leaves)) == (len(tree.children) + 1) // 2  # no leaf is empty
    assert len(set(leaves_of(grown(x, colour[:, None], np.ones(800), 5, rng), x))) == 5
    np.testing.assert_array_equal(leaves_of(tree.cut_at(2), x), leaves_of(tree._replace(depth=2), x))


@pytest.mark.parametrize("kernel", [np.eye(3), trees._kernel(3)], ids=["levels", "slices"])
def test_a_held_out_row_is_scored_as_if_the_tables_were_counted_without_it(rng, kernel):
    x, outcomes, weights = rng.normal(size=(90, 2)), rng.integers(0, 3, 90), rng.uniform(1, 3, 90)
    tree = grown(x[:45], np.eye(3)[outcomes[:45]], weights[:45], 20, rng)
    held_out = np.arange(45, 90)
    _, chances = trees._counted(tree, x, outcomes, kernel, weights, held_out)
    for place, row in enumerate(held_out):
        counts, _ = trees._counted(tree, x, outcomes, kernel, weights * (np.arange(90) != row), held_out)
        table = trees._tables(tree, counts, trees._SHRINKAGES[2])[leaves_of(tree, x)[row]]
        assert table.sum() == pytest.approx(1)
        assert chances[-1, 2, place] == pytest.approx(table[outcomes[row]])


def test_the_tree_of_holes_is_scikit_learns(rng):
    x, weights = rng.normal(size=(3, 2000)), np.ones(2000)
    is_hole = rng.random(2000) < np.where(x[0] > 0.5, 0.9, np.where(x[1] > -1, 0.05, 0.4))
    chances = np.zeros(2000)
    for path, chance in holes._leaves(x, is_hole, weights, cost=8.0):
        applies = np.ones(2000, bool)
        for question, cut in path:
            applies &= x[question] > cut
        chances[applies] = chance
    oracle = DecisionTreeClassifier(
        criterion="entropy", max_leaf_nodes=HOLES.leaves, min_impurity_decrease=8.0 / np.log(2) / 2000
    )
    np.testing.assert_allclose(chances, oracle.fit(x.T, is_hole).predict_proba(x.T)[:, 1])


def test_slips_are_strays_and_a_long_tail_is_not(rng):
    ages = np.arange(18.0, 90)
    assert range_without_strays(np.array([-999, *ages, 999, 1e9])) == (1, len(ages))
    assert range_without_strays(np.sort(rng.lognormal(0, 1.5, 2000))) == (0, 1999)
    assert range_without_strays(np.array([1.0, 1e6])) == (0, 1)
