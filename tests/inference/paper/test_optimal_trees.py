import numpy as np
import pytest

from tscm.inference.paper.optimal_trees import LEAF, optimal_tree


def loss(target, classify):
    if not len(target):
        return 0.0
    return len(target) - np.bincount(target).max() if classify else len(target) * target.var()


def brute_force(answers, target, classify, depth, price):
    costs = [loss(target, classify)]
    for yes in answers.T if depth else []:
        sides = (brute_force(answers[s], target[s], classify, depth - 1, price) for s in (yes, ~yes))
        costs.append(price + sum(sides))
    return min(costs)


def cost_of(questions, answers, target, classify, price):
    if not questions or questions[0] == LEAF:
        assert set(questions) <= {LEAF}
        return loss(target, classify)
    yes, middle = answers[:, questions[0]], len(questions) // 2 + 1
    sides = (questions[1:middle], yes), (questions[middle:], ~yes)
    return price + sum(cost_of(below, answers[s], target[s], classify, price) for below, s in sides)


@pytest.mark.parametrize("classify", [True, False])
@pytest.mark.parametrize("depth", [2, 3])
@pytest.mark.parametrize("price", [0.0, 0.02, 0.1])
def test_the_tree_is_as_cheap_as_the_best_of_all_trees(classify, depth, price):
    rng = np.random.default_rng(depth)
    answers = rng.random((150, 6)) < rng.uniform(0.2, 0.8, 6)
    target = answers @ rng.normal(size=6) + 2 * (answers[:, 0] ^ answers[:, 1]) + rng.normal(size=150)
    target = np.digitize(target, np.quantile(target, [0.3, 0.6])) if classify else target
    whole = loss(target, classify)

    tree = optimal_tree(answers, target, classify=classify, depth=depth, price=price)

    best = brute_force(answers, target, classify, depth, price * whole)
    assert tree.cost * whole == pytest.approx(best, rel=1e-4)
    assert cost_of(tree.questions, answers, target, classify, price * whole) == pytest.approx(best, rel=1e-4)


@pytest.mark.parametrize("classify", [True, False])
def test_a_constant_target_gets_a_leaf(classify):
    answers = np.random.default_rng(0).random((50, 4)) < 0.5
    tree = optimal_tree(answers, np.ones(50, int), classify=classify, depth=2, price=0.0)
    assert set(tree.questions) == {LEAF}
