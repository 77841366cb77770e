from types import SimpleNamespace

import numpy as np
import pandas as pd
import psutil
import pytest
import torch

from fewdim import MultiIndexClassifier, MultiIndexRegressor
from fewdim._estimators.memory import check_memory

X = np.random.default_rng(0).normal(size=(30, 3))
y = X[:, 0] ** 2


def spoiled(array, value):
    array = array.copy()
    array.flat[4] = value
    return array


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("rank", -1),
        ("rank", 4),
        ("rank", 1.5),
        ("rank", True),
        ("depth", 1),
        ("alpha", 0),
        ("alpha", np.nan),
        ("width", 0),
        ("smoothness", -1),
        ("sparse", "yes"),
        ("standardize", "no"),
        ("effort", "fast"),
        ("cv", 1),
        ("cv", "loo"),
        ("cv", []),
        ("cv", [1, 2]),
        ("cv", (np.arange(20), np.arange(20, 30))),
        ("cv", np.array([[0, 1], [2, 3]])),
        ("cv", [(range(20), range(20, 31))]),
        ("device", "tpu"),
        ("n_jobs", 0),
        ("random_state", "seed"),
        ("verbose", "loud"),
    ],
)
def test_a_bad_argument_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        MultiIndexRegressor(**{name: value}).fit(X, y)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"X": spoiled(X, np.nan)}, "NaN"),
        ({"X": spoiled(X, np.inf)}, "infinity"),
        ({"y": spoiled(y, np.nan)}, "NaN"),
        ({"X": X[:4], "y": y[:4]}, "Too few rows"),
        ({"X": np.ones_like(X)}, "equal inputs"),
        ({"sample_weight": spoiled(np.ones(30), -1)}, "negative"),
        ({"sample_weight": spoiled(np.ones(30), np.nan)}, "sample_weight contains NaN"),
        ({"groups": np.zeros(30)}, "one group"),
        ({"groups": np.arange(29)}, "groups must have shape"),
        ({"groups": spoiled(np.arange(30.0), np.nan)}, "groups contains a missing"),
        ({"groups": pd.Series(["a", "b", None] * 10, dtype="string")}, "groups contains a missing"),
        ({"gradients": X.T}, r"gradients must have shape \(30, 3\)"),
        ({"gradients": X, "y": X[:, :2]}, r"gradients must have shape \(30, 2, 3\)"),
        ({"gradients": spoiled(X, np.inf)}, "gradients contains infinity"),
    ],
)
def test_bad_data_is_named_and_leaves_the_model_unfitted(change, cause):
    model = MultiIndexRegressor()
    with pytest.raises(ValueError, match=cause):
        model.fit(**{"X": X, "y": y} | change)
    assert vars(model) == vars(MultiIndexRegressor())


@pytest.mark.parametrize(
    ("labels", "cause"),
    [(["a"] * 30, "only one class"), (["a"] * 15 + ["b"] * 14 + ["c"], "'c' is too rare")],
)
def test_classes_that_cannot_be_split_are_named(labels, cause):
    with pytest.raises(ValueError, match=cause):
        MultiIndexClassifier().fit(X, labels)


def test_an_absent_gpu_is_a_clear_error(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(ValueError, match="needs a GPU"):
        MultiIndexRegressor(device="cuda").fit(X, y)


@pytest.mark.parametrize("shape", [(10**12, 5), (100, 10**10)])
def test_a_job_too_large_for_memory_is_refused_with_its_estimate(shape):
    with pytest.raises(MemoryError, match=r"needs about [\d,.]+ GB"):
        MultiIndexRegressor().fit(np.broadcast_to(0.0, shape), np.broadcast_to(0.0, shape[:1]))


def test_the_estimate_counts_the_conversion_of_a_data_frame(monkeypatch):
    """The fit needs about 0.3 GB, and a copy in float64 takes 1.6 GB more."""
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=10**9))
    shape = (10**6, 200)
    floats, whole = (pd.DataFrame(np.broadcast_to(one, shape), copy=False) for one in (1.0, 1))
    check_memory(floats, None, "auto", with_gradients=False)
    with pytest.raises(MemoryError, match=r"about 1\.9 GB"):
        check_memory(whole, None, "auto", with_gradients=False)


def test_weights_and_splits_in_any_form_give_the_same_model():
    def predictions(split, weight):
        model = MultiIndexRegressor(effort="quick", cv=[split], random_state=0)
        return model.fit(X, y, np.full(30, weight)).predict(X)

    rows = np.arange(30)
    plain = predictions((rows[:20], rows[20:]), 1.0)
    np.testing.assert_array_equal(predictions((rows < 20, rows >= 20), 2.0**1023), plain)
    np.testing.assert_array_equal(predictions((tuple(range(20)), range(20, 30)), 5e-324), plain)


@pytest.mark.filterwarnings("ignore:No direction")
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    "arguments",
    [{"alpha": 1e6}, {"alpha": 1e-15}, {"depth": 200}, {"smoothness": 1e6}, {"width": 1}],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:With .* distinct rows")
def test_extreme_arguments_never_give_a_nan(arguments):
    model = MultiIndexRegressor(effort="quick", random_state=0, **arguments).fit(X, y)
    assert np.isfinite(model.predict(X)).all()
