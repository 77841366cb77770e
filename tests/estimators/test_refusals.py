import numpy as np
import pytest
import torch

from fewdim import MultiIndexClassifier, MultiIndexRegressor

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


@pytest.mark.filterwarnings("ignore:No direction")
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    "arguments",
    [{"alpha": 1e6}, {"alpha": 1e-15}, {"depth": 200}, {"smoothness": 1e6}, {"width": 1}],
    ids=str,
)
def test_extreme_arguments_never_give_a_nan(arguments):
    model = MultiIndexRegressor(effort="quick", random_state=0, **arguments).fit(X, y)
    assert np.isfinite(model.predict(X)).all()
