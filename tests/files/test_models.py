"""A saved model comes back the same, and any other file is refused by name."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold

from fewdim import MultiIndexClassifier, MultiIndexRegressor, load
from fewdim._data.encoding.fingerprint import share_seen
from fewdim._estimators import model_file
from fewdim._estimators.base import fitted_model

STORED = Path(__file__).parent / "stored"
SAMPLE = STORED / "format_1" / "regressor.fewdim"

X = np.random.default_rng(0).normal(size=(30, 3))
Y = np.abs(X[:, 0]) + X[:, 1]
FITS = {
    "one output": (MultiIndexRegressor, X, Y),
    "two outputs, named inputs": (
        MultiIndexRegressor,
        pd.DataFrame(X, columns=["a", "β", "c"]),
        np.c_[Y, X[:, 2]],
    ),
    "rank 0": (MultiIndexRegressor, X, np.ones(30)),
    "classes": (MultiIndexClassifier, X, np.where(X[:, 0] > 0, "yes", "no").astype(object)),
}
ATTRIBUTES = [
    *("rank_", "components_", "mean_", "scale_", "loadings_", "cv_score_", "rank_scores_"),
    *("feature_importances_", "best_params_", "feature_names_in_", "n_features_in_", "classes_"),
    "encoded_names_",
]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("case", FITS)
def test_a_loaded_model_is_the_same_to_the_bit(tmp_path, case):
    kind, inputs, y = FITS[case]
    model = kind(effort="quick", cv=KFold(2), random_state=3).fit(inputs, y)
    model.save(tmp_path / "first")
    loaded = load(str(tmp_path / "first"))
    assert type(loaded) is kind
    assert loaded.get_params() == model.get_params() | {"cv": 5}
    for name in ATTRIBUTES:
        np.testing.assert_equal(getattr(loaded, name, None), getattr(model, name, None))
    own = "predict_proba" if kind is MultiIndexClassifier else "predict_interval"
    for method in ("predict", "transform", "predict_gradient", own):
        np.testing.assert_equal(*(getattr(m, method)(inputs * 1.1) for m in (loaded, model)))
    hashes = fitted_model(loaded).fingerprint
    assert (share_seen(hashes, X), share_seen(hashes, -X)) == (1, 0)
    model.set_params(cv=5).save(tmp_path / "first")
    loaded.save(tmp_path / "second")
    assert (tmp_path / "second").read_bytes() == (tmp_path / "first").read_bytes()


def test_an_unfitted_model_is_not_saved(tmp_path):
    with pytest.raises(NotFittedError):
        MultiIndexRegressor().save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("seed", range(20))
def test_arrays_of_any_layout_come_back(tmp_path, seed):
    random = np.random.default_rng(seed)
    dtype = random.choice(["f8", "f4", "i8", "u8", "?"])
    array = np.array(random.random(random.integers(0, 5, size=seed % 4)) * 9, dtype=dtype)
    views = {"own": array, "turned": array.T, "flipped": np.flip(array) if array.ndim else array}
    content = {"x": np.float64(random.normal()), "none": None, "nan": np.nan}
    model_file.write(tmp_path / "file", model_file.Document(content, views))
    _, back = model_file.read(tmp_path / "file")
    np.testing.assert_equal(back, (content, views))
    assert [view.dtype for view in back.arrays.values()] == [array.dtype] * 3


@pytest.mark.parametrize(
    "labels", [["é", "b"], [7, -2], [False, True], np.array(["2024-03-01", "2024-03-02"], "M8[D]")]
)
def test_labels_of_any_kind_come_back(tmp_path, labels):
    model = MultiIndexClassifier(effort="quick").fit(X, np.array(labels)[(X[:, 0] > 0) * 1])
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(
        load(tmp_path / "model").predict(X), model.predict(X), strict=True
    )


def test_a_cut_or_a_changed_bit_anywhere_is_refused(tmp_path):
    whole, path = SAMPLE.read_bytes(), tmp_path / "bad.fewdim"
    for at in np.random.default_rng(0).integers(len(whole), size=150):
        for content in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            path.write_bytes(content)
            with pytest.raises(ValueError, match=r"bad\.fewdim is (damaged|not a fewdim model)"):
                load(path)
    path.write_bytes(whole[:-1])
    with pytest.raises(ValueError, match="cut short"):
        load(path)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_foreign_files_are_refused_and_never_run(tmp_path):
    (tmp_path / "pickle").write_bytes(pickle.dumps(Trap(tmp_path / "ran")))
    (tmp_path / "table").write_text("x,y\n1,2\n")
    save_file({"weights": np.ones(3)}, tmp_path / "tensors")
    for name in ("pickle", "table", "tensors"):
        with pytest.raises(ValueError, match=f"{name} is not a fewdim model file"):
            load(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    with safe_open(SAMPLE, "np") as stored:
        envelope = json.loads(stored.metadata()["fewdim"]) | {"format": 99}
    save_file(load_file(SAMPLE), tmp_path / "new", metadata={"fewdim": json.dumps(envelope)})
    with pytest.raises(ValueError, match=r"format 99.*Upgrade"):
        load(tmp_path / "new")


def test_a_file_can_build_only_known_types(tmp_path):
    content = {"type": "os.system", "fields": {"command": "true"}}
    model_file.write(tmp_path / "odd", model_file.Document(content, {}))
    with pytest.raises(ValueError, match="does not understand"):
        load(tmp_path / "odd")
