import numpy as np
import pytest

from fewdim._fit.rank import RankResult, select_rank
from fewdim._fit.validation import OutOfFold
from fewdim._solvers.losses import Squared
from fewdim._solvers.problem import Dataset, Fold, Sample


def chosen(n, errors, groups=None):
    """The rank, where each rank's residuals are the same normal draws, scaled to its error."""
    d, (Y, residuals) = len(errors) - 1, np.random.default_rng(0).normal(size=(2, n, 1))
    dataset = Dataset(np.zeros((n, d)), np.zeros(d), np.ones(d), Y, Squared())
    sample = Sample(dataset, np.arange(n), np.ones(n))
    results = [RankResult({}, [], Y + error**0.5 * residuals) for error in errors]
    return select_rank(results, OutOfFold([Fold(sample, sample, np.arange(n) % (groups or n))]))


@pytest.mark.parametrize(
    ("n", "errors", "rank"),
    [
        (80, [1, 0.11, 0.1], 1),  # a gain of a tenth is luck on few rows,
        (400, [1, 0.11, 0.1], 2),  # and real on more
        (400, [1, 0.103, 0.1], 1),  # a slight gain is not worth a direction,
        (20_000, [1, 0.103, 0.1], 2),  # unless it is over a standard error
        (20, [1, 0.15, 0.1], 2),  # luck is no excuse for more than a standard error
        (400, [1, 0.96, 0.95], 0),
    ],
)
def test_what_a_direction_must_gain(n, errors, rank):
    assert chosen(n, errors) == rank


def test_on_a_few_groups_a_direction_must_gain_more_but_can():
    assert chosen(1000, [1, 0.8]) == 1
    assert chosen(1000, [1, 0.8], groups=5) == 0
    assert chosen(1000, [1, 0.3], groups=5) == 1
