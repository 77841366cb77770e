import numpy as np
import pytest

from fewdim._fit.config import SearchConfig
from fewdim._fit.dataset import distinct_rows, mean_and_spread
from fewdim._fit.folds import compact_folds, given_folds, group_kfold
from fewdim._fit.validation import OutOfFold
from fewdim._solvers.losses import Squared
from fewdim._solvers.problem import Dataset


def folds_of(X, y, groups=None, classes=None):
    dataset = Dataset(X, np.zeros(X.shape[1]), np.ones(X.shape[1]), y[:, None], Squared())
    distinct = distinct_rows(X, [dataset.Y], np.ones(len(X)))
    classes = None if classes is None else classes[distinct.rows]
    return group_kfold(
        dataset, distinct, 5, groups, classes, np.random.default_rng(0), SearchConfig()
    )


@pytest.mark.parametrize("seed", range(5))
def test_distinct_rows_equal_numpy_unique(seed):
    rng = np.random.default_rng(seed)
    dataset, weights = rng.integers(3, size=(200, 5)) * 1.0, rng.integers(3, size=200) * 1.0
    found = distinct_rows(dataset[:, :4], [dataset[:, 4:]], weights)
    rows, number = np.unique(dataset[weights > 0], axis=0, return_inverse=True)
    np.testing.assert_array_equal(dataset[found.rows], rows)
    np.testing.assert_array_equal(found.merged(), np.bincount(number.ravel(), weights[weights > 0]))
    inputs = np.unique(rows[:, :4], axis=0, return_inverse=True)[1]
    np.testing.assert_array_equal(found.same_inputs, inputs.ravel())


def test_equal_inputs_and_groups_stay_on_one_side():
    rng = np.random.default_rng(0)
    which = rng.integers(80, size=120)
    X, groups = (
        rng.normal(size=(80, 3))[which],
        rng.permutation(120) // 2 + 100 * np.arange(120) % 7,
    )
    folds = folds_of(X, rng.normal(size=120), groups)
    assert sorted(np.concatenate([fold.test.rows for fold in folds])) == list(range(120))
    for fold in folds:
        assert not set(which[fold.train.rows]) & set(which[fold.test.rows])
        assert not set(groups[fold.train.rows]) & set(groups[fold.test.rows])


def test_classes_are_spread_evenly():
    classes = np.repeat([0, 1, 2], [70, 25, 5])
    for fold in folds_of(
        np.random.default_rng(0).normal(size=(100, 2)), classes * 1.0, None, classes
    ):
        assert np.bincount(classes[fold.test.rows]).tolist() == [14, 5, 1]


def test_given_splits_are_kept_even_if_they_part_equal_rows():
    X, Y = np.array([[0.0], [0], [0], [1], [2]]), np.zeros((5, 1))
    dataset, distinct = (
        Dataset(X, np.zeros(1), np.ones(1), Y, Squared()),
        distinct_rows(X, [Y], np.ones(5)),
    )
    (fold,) = given_folds(
        dataset, distinct, [([0, 1, 3], [2, 4])], None, np.random.default_rng(0), SearchConfig()
    )
    assert dict(zip(fold.train.X[:, 0], fold.train.weights, strict=True)) == {0: 2, 1: 1}
    assert dict(zip(fold.test.X[:, 0], fold.test.weights, strict=True)) == {0: 1, 2: 1}


def test_a_large_table_is_searched_on_a_copy_of_one_split():
    X = np.random.default_rng(0).normal(size=(100_000, 2))
    (fold,) = folds_of(X, X[:, 0])
    (part,) = compact_folds([fold], SearchConfig())
    assert len(part.train.dataset.X) == len(fold.train) + len(fold.test) < len(X) / 2
    np.testing.assert_array_equal(part.train.X, fold.train.X)
    np.testing.assert_array_equal(part.test.Y, fold.test.Y)


def test_spread_is_right_for_offset_huge_and_constant_columns():
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=50), rng.uniform(1, 2, 50)
    A = np.c_[x, x + 1e9, x * 1e200, np.full(50, 0.1), np.where(x > 0, 0.3, 0.1 + 0.2)]
    sd = np.sqrt(np.cov(x, aweights=weights, ddof=0))
    spread = mean_and_spread(A, np.arange(50), weights)[1]
    np.testing.assert_allclose(spread, [sd, sd, sd * 1e200, 0, 0], rtol=1e-6)


@pytest.mark.parametrize("sizes", [[1500, 100, 100, 100, 100], [1000] * 5])
def test_a_few_large_groups_are_each_held_out(sizes):
    groups = np.repeat(np.arange(5), sizes)
    X = np.random.default_rng(0).normal(size=(len(groups), 2))
    assert [len(fold.test) for fold in folds_of(X, X[:, 0], groups)] == sizes


def test_rows_of_one_group_count_as_one_in_a_standard_error():
    rng = np.random.default_rng(0)
    groups, values = np.repeat(np.arange(20), 10), rng.normal(size=20)
    out_of_fold = OutOfFold(folds_of(rng.normal(size=(200, 2)), values[groups], groups))
    assert out_of_fold.standard_error(out_of_fold.Y[:, 0]) == pytest.approx(values.std() / 20**0.5)
