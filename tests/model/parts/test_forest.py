import jax
import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor

from tscm import TSCM, Categorical, Continuous, InputError
from tscm.model.parts.forest import Forest
from tscm.model.parts.parents import Parents


def forest_of(table, target, inputs, rounded=False):
    fitted = RandomForestRegressor(5, random_state=0).fit(table, target)
    trees = [estimator.tree_ for estimator in fitted.estimators_]
    return fitted, Forest.of(trees, [tree.value[:, 0, 0] for tree in trees], inputs, rounded)


@pytest.mark.parametrize("rounded", [False, True])
def test_predicts_as_scikit_learn_does(rounded):
    rng = np.random.default_rng(0)
    x, code = rng.normal(size=300), rng.integers(3, size=300)
    table = np.column_stack([x, code == 2, code == 0])
    target = 5 * np.sin(3 * x) * code + rng.normal(size=300)
    fitted, forest = forest_of(table, target, (("x", None), ("c", (2, 0))), rounded)
    expected = fitted.predict(table)
    found = forest(Parents.of({"x": x, "c": code}))
    np.testing.assert_allclose(found, expected.round() if rounded else expected, atol=1e-4)


def test_neighbouring_floats_stay_on_their_sides_of_a_cut():
    x = np.repeat(2**23 + np.arange(8, dtype=np.float32), 20)
    _, forest = forest_of(x[:, None], x % 2, (("x", None),))
    np.testing.assert_array_equal(forest(Parents.of({"x": x})), x % 2)


def test_a_model_with_a_forest_has_finite_gradients():
    x = np.linspace(-2, 2, 50)
    model = TSCM({"x": Continuous(), "y": Continuous(forest_of(x[:, None], x**2, (("x", None),))[1])})
    arrays = model.encode({"x": x, "y": x})
    gradient = jax.grad(lambda model: model.log_prob(arrays).sum())(model)
    assert np.abs(gradient["y"].mean.values).sum() > 0
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradient))


def test_refuses_mismatched_arrays_and_parents():
    with pytest.raises(InputError, match="each tree and node"):
        Forest((("x", None),), 1, np.zeros((1, 3)), np.zeros((1, 2)), np.zeros((1, 3, 2)), np.zeros((1, 3)))
    _, forest = forest_of(np.arange(9.0)[:, None], np.arange(9.0), (("x", None),))
    with pytest.raises(InputError, match="categorical"):
        TSCM({"x": Categorical(["a", "b"], [0.5, 0.5]), "y": Continuous(forest)})
