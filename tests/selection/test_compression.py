"""Tables with far more inputs than rows, which are fitted in fewer coordinates."""

import joblib
import numpy as np
import pytest

from fewdim import MultiIndexClassifier, MultiIndexRegressor, Network
from fewdim._fit.compression import compress
from fewdim._fit.config import SearchConfig
from fewdim._solvers.gauss_newton import gauss_newton
from fewdim._solvers.layers import balanced
from fewdim._solvers.losses import Squared
from fewdim._solvers.problem import Dataset, Fold, Hyperparameters, Sample

ROWS, INPUTS = 100, 1500  # wide enough to be compressed with five folds

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def wide(seed=0, rows=ROWS):
    return np.random.default_rng(seed).normal(size=(rows, INPUTS))


def quick(kind=MultiIndexRegressor, **arguments):
    return kind(effort="quick", random_state=0, **arguments)


def in_two_folds(X, y, rows):
    """The sample of `rows`, and folds that hold out each half of it."""
    dataset = Dataset(X, np.zeros(X.shape[1]), 1.0 * X.any(axis=0), y[:, None], Squared())
    all_rows, *halves = (Sample(dataset, r, np.ones(len(r))) for r in (rows, *np.split(rows, 2)))
    return all_rows, [Fold(a, b, b.rows) for a, b in (halves, halves[::-1])]


@pytest.mark.parametrize("unused", [0, 30_000])  # as rows of weight 0 are
def test_the_new_coordinates_are_a_rotation_of_the_rows(unused):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20 + unused, 70))
    all_rows, folds = in_two_folds(X, X[:, 3], rng.permutation(len(X))[:20])
    compression = compress(all_rows, folds, 0, SearchConfig(), count=4)
    width = compression.all_rows.dataset.n_inputs
    assert width <= 28
    small = Network(rng.normal(size=(3, width)), np.ones(3), np.ones((3, 1)), [0])
    large = compression.expanded(small)
    pairs = [(all_rows, compression.all_rows)]
    for old, new in zip(folds, compression.folds, strict=True):
        pairs += [(old.train, new.train), (old.test, new.test)]
    for old, new in pairs:
        np.testing.assert_allclose(new.X @ new.X.T, old.X @ old.X.T, atol=1e-9)
        np.testing.assert_array_equal(new.Y, old.Y)
        np.testing.assert_allclose(small.predict(new.X), large.predict(old.X), atol=1e-9)


def test_a_network_without_gates_trains_alike_in_either_coordinates():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20, 70))
    all_rows, folds = in_two_folds(X, np.sin(X[:, 3]), np.arange(20))
    compression = compress(all_rows, folds, 0, SearchConfig(), count=4)
    mixes = rng.normal(size=(4, 20)) / 40

    def trained(sample):
        rest = np.ones(sample.X.shape[1]), np.linspace(-1, 1, 4), np.ones((4, 1)), np.zeros(1)
        start = balanced(Hyperparameters(3, 1e-2, 1.0), mixes @ sample.X, *rest)
        return gauss_newton(start, sample, 3).layers

    small, large = trained(compression.all_rows), trained(all_rows)
    assert np.abs(large.W - mixes @ X).max() > 0.05
    np.testing.assert_allclose(compression.expanded(small.network()).W, large.W, atol=1e-3)
    assert small.penalty() == pytest.approx(large.penalty(), rel=1e-3)


def test_a_folds_gates_do_not_depend_on_its_held_out_targets():
    X = wide(rows=40)

    def open_inputs(y):
        compression = compress(*in_two_folds(X, y, np.arange(40)), 0, SearchConfig(), count=4)
        return [set(compression.kept[np.flatnonzero(f.train.gated)]) for f in compression.folds]

    before, after = open_inputs(X[:, 5]), open_inputs(np.r_[X[:20, 5], X[20:, 9]])
    assert before[0] == after[0] and 5 in after[0] and 9 not in after[0]
    assert before[1] != after[1] and 9 in after[1]


def test_a_few_inputs_among_many_are_found():
    X, X_new = wide(), wide(1)

    def truth(X):
        return 2 * np.tanh(X[:, 7] - X[:, 900]) + X[:, 1400]

    model = MultiIndexRegressor(random_state=0).fit(X, truth(X))
    assert model.feature_importances_[[7, 900, 1400]].sum() > 0.95
    assert model.score(X_new, truth(X_new)) > 0.9


def test_noise_is_not_flattered():
    # Inputs that were screened on all the rows would score about 0.5 here.
    noises = np.random.default_rng(99).normal(size=(5, ROWS))
    models = [quick().fit(wide(seed), y) for seed, y in enumerate(noises)]
    assert sum(model.rank_ == 0 for model in models) >= 4
    assert np.mean([max(model.rank_scores_) for model in models]) < 0.1


@pytest.mark.parametrize("rank", [1, 3])
def test_a_fixed_rank_is_kept(rank):
    X, X_new = wide(), wide(1)
    model = quick(rank=rank).fit(X, X[:, 7] + X[:, 900])
    np.testing.assert_allclose(model.loadings_ @ model.loadings_.T, np.eye(rank), atol=1e-9)
    assert model.score(X_new, X_new[:, 7] + X_new[:, 900]) > 0.9


def test_classes_are_told_apart():
    X, X_new = wide(), wide(1)
    model = quick(MultiIndexClassifier).fit(X, X[:, 7] > 0)
    assert model.feature_importances_.argmax() == 7
    assert model.score(X_new, X_new[:, 7] > 0) > 0.8


@pytest.mark.parametrize("varying", [3, 200])  # fewer and more than screening picks
@pytest.mark.parametrize("sparse", [False, True])
def test_constant_inputs_get_no_loading(varying, sparse):
    X = wide()
    X[:, :-varying] = 5
    model = quick(sparse=sparse, rank=1).fit(X, X[:, -1])
    assert not model.loadings_[:, :-varying].any()
    assert model.feature_importances_.argmax() == INPUTS - 1


def test_worker_processes_give_the_serial_model():
    X = wide()
    y = X[:, 7] + X[:, 900] ** 2
    with joblib.parallel_config(backend="loky"):
        model = quick(n_jobs=2).fit(X, y)
    np.testing.assert_array_equal(model.predict(X), quick().fit(X, y).predict(X))
