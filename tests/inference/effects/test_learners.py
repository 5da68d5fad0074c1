import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression

from tscm.inference.effects.regressions import learners, splines, stacking


def test_logistic_matches_scikit_learn():
    generator = np.random.default_rng(0)
    x, weights = generator.normal(size=(300, 3)), generator.uniform(0.5, 1.5, 300)
    y = 1.0 * (x @ [1, -2, 0] + generator.logistic(size=300) > 1)
    reference = LogisticRegression(tol=1e-8).fit(x, y, weights)
    found = learners.logistic(learners.with_intercept(x), y, weights)
    np.testing.assert_allclose(found, [*reference.intercept_, *reference.coef_[0]], atol=2e-3)


def test_the_blend_is_the_best_point_of_the_simplex():
    generator = np.random.default_rng(0)
    y = generator.normal(size=200)
    predicted = y + generator.normal(size=(4, 200)) * [[1], [2], [0.5], [1]] + [[0], [1], [0.3], [3]]
    simplex = {"bounds": [(0, 1)] * 4, "constraints": {"type": "eq", "fun": lambda shares: shares.sum() - 1}}
    best = minimize(
        lambda shares: np.mean((shares @ predicted - y) ** 2), np.full(4, 0.25), tol=1e-12, **simplex
    )
    np.testing.assert_allclose(stacking.blend(predicted, y, np.ones(200)), best.x, atol=1e-4)


@pytest.mark.parametrize(
    ("learner", "truth"),
    [
        (splines.splines, lambda t, x: 3 * t * (x[:, 0] > 0.37) * (x[:, 1] < -0.21) + x[:, 2] * x[:, 3]),
        (
            learners.in_each_arm(learners.kernel),
            lambda t, x: np.where(t, x[:, 0], np.exp(x[:, :3].sum(axis=1) / 2)),
        ),
        (learners.sparse_linear, lambda t, x: t + 2 * x[:, 0]),
    ],
)
def test_a_learner_recovers_the_shape_that_it_is_for(learner, truth):
    generator = np.random.default_rng(0)
    x, t = generator.uniform(-2, 2, (3000, 8)), generator.integers(2, size=3000) * 1.0
    mean = truth(t, x)
    rows = learners.Rows(t[:, None], x, mean + 0.3 * generator.normal(size=3000), np.ones(3000))
    predict = learner(rows.at(np.arange(1500)))
    assert np.std(predict(t[1500:, None], x[1500:]) - mean[1500:]) < 0.1 * mean.std()
