import numpy as np
import pytest
from sklearn.linear_model import RidgeCV

from fewdim import MultiIndexRegressor, Network, datasets, subspace_distance
from fewdim._fit import workers
from fewdim._fit.config import SearchConfig
from fewdim._fit.ensemble import average
from fewdim._fit.projection import SubspaceProjector
from fewdim._solvers.layers import balanced
from fewdim._solvers.losses import Squared
from fewdim._solvers.problem import Dataset, Hyperparameters, Sample
from fewdim._solvers.ridge import PENALTIES, ridge_coefficients


def random_network(rng, rank, d=6):
    W = rng.normal(size=(7, rank)) @ rng.normal(size=(rank, d))
    return Network(W, rng.normal(size=7), rng.normal(size=(7, 1)), [0.5], softness=0.3)


def test_no_fold_starts_from_a_fit_that_saw_its_held_out_rows(monkeypatch):
    seen, train = {}, workers.train
    lineages = []

    def watched(job):
        """Follows each network's ancestry by its biases, which no other network shares."""
        rows = frozenset(job.sample.rows)
        inherited = rows if job.start is None else rows | seen[job.start.b.tobytes()]
        result = train(job)
        seen[result.layers.b.tobytes()] = inherited
        lineages.append((rows, inherited))
        return result

    monkeypatch.setattr(workers, "train", watched)
    MultiIndexRegressor(random_state=0).fit(
        *datasets.planted(4, 2, random_state=0).sample(40, noise=0.2, random_state=0)
    )
    assert all(rows == inherited for rows, inherited in lineages)
    assert {len(rows) for rows, _ in lineages} == {32, 40}
    assert len(lineages[-1][0]) == 40  # every row trains the final model


def test_a_fixed_rank_that_is_too_low_keeps_the_strongest_direction():
    X = np.random.default_rng(0).normal(size=(80, 5))
    y = 2 * np.abs(X[:, 0] + X[:, 1]) + 0.5 * X[:, 2]
    model = MultiIndexRegressor(rank=1, random_state=0).fit(X, y)
    assert subspace_distance(model.components_.T, np.array([[1.0, 1, 0, 0, 0]]).T) < 0.2


def test_an_average_of_networks_is_one_network():
    rng = np.random.default_rng(0)
    first, second = (
        balanced(hyper, *map(rng.standard_normal, [(K, 6), 6, K, (K, 2), 2]))
        for K, hyper in [(2, Hyperparameters(2, 1, 0.5, gates=1)), (3, Hyperparameters(4, 1, 0))]
    )
    X = rng.normal(size=(9, 6))
    expected = 0.25 * first.network().predict(X) + 0.75 * second.outputs(X)
    np.testing.assert_allclose(average([first, second], [0.25, 0.75]).predict(X), expected)


def test_a_projection_to_the_networks_own_rank_changes_nothing():
    rng = np.random.default_rng(0)
    network, X = random_network(rng, 2), rng.normal(size=(50, 6)) @ rng.normal(size=(6, 6))
    dataset = Dataset(X[:4], np.zeros(6), np.ones(6), np.zeros((4, 1)), Squared())
    projector = SubspaceProjector(
        network, Sample(dataset, np.arange(4), np.ones(4)), SearchConfig(), 6
    )
    assert projector.subspace.rank() == 2
    np.testing.assert_allclose(
        projector.subspace.basis.T @ projector.subspace.basis, np.eye(6), atol=1e-12
    )
    np.testing.assert_allclose(projector.predict(2, X), network.predict(X), atol=1e-9)


@pytest.mark.parametrize("shape", [(40, 5), (15, 30)])
def test_the_linear_fit_equals_scikit_learns(shape):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=shape), rng.uniform(0.5, 2, shape[0])
    Y = 2 * X[:, :2] + rng.normal(size=(len(X), 2))
    expected = RidgeCV(PENALTIES.ravel()).fit(X, Y, weights).predict(X + 1)
    slopes, intercepts = ridge_coefficients(X, Y, weights)
    np.testing.assert_allclose((X + 1) @ slopes + intercepts, expected, atol=1e-6)


def test_dead_and_duplicate_units_go():
    W, b = [[1.0, 0], [1, 0], [1, 0], [1, 0]], [0, 0, -100, 0.5]
    network, X = (
        Network(W, b, [[1], [2], [5], [-1]], [0]),
        np.random.default_rng(0).normal(size=(30, 2)),
    )
    dataset = Dataset(X, np.zeros(2), np.ones(2), np.zeros((30, 1)), Squared())
    link = SubspaceProjector(
        network, Sample(dataset, np.arange(30), np.ones(30)), SearchConfig()
    ).prune(1, 1e-14)
    assert sorted(link.a[:, 0]) == [-1, 3]
    np.testing.assert_allclose(link.predict(X[:, :1]), network.predict(X), atol=1e-12)
