"""Model files of every format give the answers that they gave when they were written."""

import io
import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fewdim

HERE = Path(__file__).parent
FOLDERS = sorted((HERE / "stored").glob("format_*"))
FILES = [path for folder in FOLDERS for path in sorted(folder.glob("*.fewdim"))]

# The questions are those of the script that stored the answers.
STORE = runpy.run_path(str(HERE / "store_model.py"))

FROM_ROWS = ("predict_interval", "predict_interval at 0.5", "std", "sample_y", "extrapolates")

every_file = pytest.mark.parametrize("path", FILES, ids=lambda p: f"{p.parent.name}/{p.stem}")


def stored_with(path):
    return json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))


def assert_same(now, then, name):
    """Floats agree to rounding, and all else exactly. A dict may have gained keys."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_same(now[key], value, f"{name}[{key}]")
        return
    now, then = np.asarray(now), np.asarray(then)
    assert (now.shape, now.dtype.kind) == (then.shape, then.dtype.kind), name
    if then.dtype.kind == "f":
        np.testing.assert_allclose(now, then, rtol=1e-8, atol=1e-10, err_msg=name)
    else:
        assert now.tolist() == then.tolist(), name


def assert_same_answers(model, path, but=()):
    stored = stored_with(path)
    question = stored.pop("question")
    assert isinstance(model, getattr(fewdim, stored.pop("type")))
    stored = {key: stored[key] for key in stored.keys() - {"command", "printed", *but}}
    if "encoded_names_" not in stored:  # the first releases gave these names to the encoded columns
        assert stored.pop("n_features_in_") == len(model.encoded_names_)
        if names := stored.pop("feature_names_in_"):
            stored["encoded_names_"] = names
    now = STORE["answers"](model, STORE["asked_rows"](path.parent, **question))
    assert len(stored["predict"]) == question["rows"] > 0
    assert_same(now | {"params": model.get_params()}, stored, path.stem)


def assert_same_output(path):
    """Run the stored command in the present folder."""
    stored = stored_with(path)
    then = pd.read_csv(io.StringIO("\n".join(stored["printed"])))
    now = pd.read_csv(io.StringIO(STORE["printed"](stored["command"])))
    assert len(then) > 0
    assert len(now) == 40
    pd.testing.assert_frame_equal(now[: len(then)], then, rtol=1e-8, atol=1e-10)


def between(X):
    """New rows like X, with each column shuffled."""
    rng = np.random.default_rng(0)
    return X.apply(rng.permutation) if hasattr(X, "columns") else rng.permuted(X, axis=0)


def test_every_format_has_its_files():
    assert {folder.name for folder in FOLDERS} == {f"format_{n + 1}" for n in range(len(FOLDERS))}
    assert FOLDERS
    for folder in FOLDERS:
        models = {path.stem for path in folder.glob("*.fewdim")}
        assert models == {path.stem for path in folder.glob("*.json")}
        assert len(models) >= 11


@every_file
def test_a_stored_model_answers_as_it_did(path):
    assert_same_answers(fewdim.load(path), path)


@every_file
def test_the_command_line_prints_what_it_did(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    assert_same_output(path)


@every_file
def test_a_stored_model_that_is_saved_again_answers_the_same(path, tmp_path, monkeypatch):
    fewdim.load(path).save(tmp_path / path.name)
    again, before = fewdim.load(tmp_path / path.name), fewdim.load(path)
    if path.parent.name == "format_2":  # a summary has taken the place of its rows
        X = STORE["asked_rows"](path.parent, **stored_with(path)["question"] | {"rows": 40})
        if path.stem == "neighbours":
            np.testing.assert_allclose(again.predict(X), before.predict(X), rtol=0.01)
        else:
            assert_same_answers(again, path, but=FROM_ROWS)
        if "std" in stored_with(path):
            X = between(X)
            new, old = (model.predict(X, return_std=True)[1] for model in (again, before))
            assert np.median(new / old) == pytest.approx(1, abs=0.3)
        return
    assert_same_answers(again, path)
    shutil.copy(path.parent / stored_with(path)["question"]["table"], tmp_path)
    monkeypatch.chdir(tmp_path)
    assert_same_output(path)


@pytest.mark.parametrize("now", [[1.0, 2.000001], [[1.0, 2.0]], [1, 2], None])
def test_another_value_shape_or_type_is_noticed(now):
    with pytest.raises(AssertionError):
        assert_same({"predict": now}, {"predict": [1.0, 2.0]}, "model")
