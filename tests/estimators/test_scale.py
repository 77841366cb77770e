import tracemalloc

import numpy as np
import pytest

from fewdim import MultiIndexRegressor, datasets, load, subspace_distance
from fewdim._fit import workers
from fewdim._solvers.devices import TorchDevice


def quick(**arguments):
    return MultiIndexRegressor(effort="quick", random_state=0, **arguments)


def peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_large_single_precision_file_is_not_copied(tmp_path):
    teacher = datasets.planted(200, 1, link=lambda z: np.abs(z[:, 0]) + z[:, 0], random_state=0)
    X = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", np.float32, (300_000, 200))
    y = np.empty(len(X))
    for k in range(30):
        rows = slice(10_000 * k, 10_000 * (k + 1))
        X[rows], y[rows] = teacher.sample(10_000, noise=0.05, random_state=k)
    model = quick()
    assert peak_bytes(lambda: model.fit(X, y).predict(X)) < X.nbytes
    assert subspace_distance(model.components_.T, teacher.basis) < 0.02  # 0.009 is typical
    assert model.score(X[-10_000:], y[-10_000:]) > 0.995  # the noise allows 0.9975


@pytest.mark.filterwarnings("ignore:The input .* is a copy")
def test_a_wide_table_forms_nothing_square():
    X = np.random.default_rng(0).normal(size=(60, 8000))
    model = quick()
    assert peak_bytes(lambda: model.fit(X, 3 * X[:, 17])) < 8000**2 * 4  # even in float32
    assert model.feature_importances_[17] > 0.99


def test_the_whole_search_runs_on_a_pytorch_device(monkeypatch, tmp_path):
    asked = []

    def on_the_cpu(name):
        asked.append(name)
        return TorchDevice("cpu")

    monkeypatch.setattr(workers, "TorchDevice", on_the_cpu)
    teacher = datasets.planted(10, 2, link=lambda z: np.abs(z).sum(axis=1), random_state=0)
    X, y = teacher.sample(2000, noise=0.1, random_state=0)
    batched = MultiIndexRegressor(device="cuda", random_state=0).fit(X, y)
    assert set(asked) == {"cuda"}
    plain = quick().fit(X, y)
    assert batched.rank_ == plain.rank_ == 2
    assert subspace_distance(batched.components_.T, plain.components_.T) < 0.05
    assert batched.cv_score_ == pytest.approx(plain.cv_score_, abs=0.01)
    batched.save(tmp_path / "model.fewdim")
    np.testing.assert_array_equal(load(tmp_path / "model.fewdim").predict(X), batched.predict(X))
