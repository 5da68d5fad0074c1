import dcor
import numpy as np
import pytest

from tscm.data.columns import Column
from tscm.search.dc import MAX_LEVELS, MAX_SQUARE, crosstab, dependences, discretize, tabulate


def oracle(counts):
    counts = counts[counts.any(axis=1)].astype(float)
    return dcor.distance_correlation(counts.sum(1)[:, None] / counts.sum(), counts / counts.sum(1)[:, None])


@pytest.mark.parametrize("shape", [(2, 2), (3, 17), (20, 20), (32, 5), (60, 40)])
@pytest.mark.parametrize("mean", [0.3, 20, 1e5])
def test_agrees_with_dcor(shape, mean):
    rng = np.random.default_rng(0)
    counts = rng.poisson(mean * rng.gamma(1, size=(3, *shape)))
    counts[:, 0, 0] += 1
    expected = [[oracle(table), oracle(table.T)] for table in counts]
    np.testing.assert_allclose(dependences(counts), expected, atol=1e-3)


def test_agrees_with_dcor_on_thousands_of_values():
    counts = np.random.default_rng(0).poisson(0.1, (2100, 40))
    np.testing.assert_allclose(dependences(counts), [oracle(counts), oracle(counts.T)], atol=1e-3)


def test_batches_of_any_shape_match_single_tables():
    counts = np.random.default_rng(0).poisson(3, (7, 11, 4, 6))
    found = dependences(counts)
    assert found.shape == (7, 11, 2)
    np.testing.assert_allclose(found[6, 10], dependences(counts[6, 10]), atol=1e-6)


def test_exact_independence_gives_zero():
    assert dependences(np.outer([1, 3, 7, 11], [2, 5, 13])).tolist() == [0, 0]


def test_crosstab_counts_each_combination():
    assert crosstab(np.array([0, 1, 1, 1]), np.array([2, 0, 0, 1])).tolist() == [[0, 0, 1], [2, 1, 0]]


def test_continuous_values_are_rounded_in_their_own_units():
    assert discretize(Column("x", "continuous"), np.array([0.11, 0.09, 0.14, -0.5])).tolist() == [1, 1, 2, 0]
    assert discretize(Column("x", "continuous"), np.array([0.11, 0.4, 0.6, 1.2])).tolist() == [0, 0, 1, 1]
    assert discretize(Column("x", "continuous", unit=10), np.array([0.11, 0.12, 0.16])).tolist() == [0, 0, 1]


def test_many_values_are_merged_in_order_and_rare_labels_pooled():
    values = np.arange(50_000.0)
    codes = discretize(Column("x", "discrete"), values)
    assert codes.max() == MAX_LEVELS - 1
    assert np.all(np.diff(codes) >= 0)

    codes = discretize(Column("x", "categorical"), np.append(values, [49_999] * 5))
    assert codes.max() == MAX_LEVELS - 1
    assert np.sum(codes == codes[-1]) == 6


def test_a_table_is_exact_while_it_is_narrow_and_bounded_when_it_is_not():
    columns, values = [Column("x", "discrete")] * 2, np.arange(3000)
    assert tabulate(columns, np.array([values, values % 7])).shape == (3000, 7)
    assert tabulate(columns, np.array([values, values])).shape == (MAX_SQUARE, MAX_SQUARE)
