"""A model's list of operations, in plain numpy and as ONNX, against the model's own answers."""

import json
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

from fewdim import MultiIndexClassifier, MultiIndexRegressor
from fewdim._cli.main import main
from fewdim._estimators.base import fitted_model
from fewdim._export.arithmetic import Greatest, Map, MatMul, Take, Value, arithmetic

pytestmark = pytest.mark.filterwarnings("ignore::fewdim.DataWarning")

U = np.random.default_rng(0).uniform(-1, 1, (80, 3))
X = U * [1, 10, 0.01] + 1e6
Y = np.c_[np.abs(U[:, 0] - U[:, 2]) + 1, np.exp(U[:, 1])]


def quick(y, kind=MultiIndexRegressor, **arguments):
    return kind(effort="quick", random_state=0, **arguments).fit(X[:40], y[:40])


def by_numpy(model, X):
    """Each operation as its definition says, one row at a time."""
    listed = arithmetic(fitted_model(model))

    def results(x):
        values = {listed.x: x}
        for value, operation in listed.steps.items():
            match operation:
                case Map(function, operands):
                    assert all(np.isfinite(x).all() for x in operands if not isinstance(x, Value))
                    rows = (values[x] if isinstance(x, Value) else x for x in operands)
                    values[value] = getattr(np, function)(*rows).astype(float)
                case MatMul(row, matrix):
                    values[value] = values[row] @ matrix
                case Take(rows, positions):
                    values[value] = np.concatenate([values[row] for row in rows])[positions]
                case Greatest(row):
                    values[value] = values[row].max(keepdims=True)
            assert values[value].shape == (value.width,)
        return values

    rows = [results(x) for x in X]
    found = {name: np.array([row[value] for row in rows]) for name, value in listed.results.items()}
    if listed.is_scalar:
        found["prediction"] = found["prediction"][:, 0]
    if listed.classes is not None:
        found["prediction"] = listed.classes[found["prediction"].astype(int)]
    return found


def session_of(model, folder):
    model.save(folder / "model.fewdim")
    assert main(["export", str(folder / "model.fewdim"), "-o", str(folder / "model.onnx")]) == 0
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    return onnxruntime.InferenceSession(folder / "model.onnx")


@pytest.fixture
def evaluations(tmp_path):
    """A model's results at some rows, by each way of running its operations."""

    def evaluate(model, X):
        session = session_of(model, tmp_path)
        names = [output.name for output in session.get_outputs()]
        return by_numpy(model, X), dict(zip(names, session.run(None, {"X": X}), strict=True))

    return evaluate


@pytest.mark.parametrize(
    ("y", "arguments"),
    [
        (Y[:, 0], {"smoothness": 0}),
        (Y[:, :1], {"smoothness": 1.0}),
        (Y[:, 0], {"rank": 0}),
        (Y, {"log_target": [False, False]}),
        (Y, {"log_target": [False, True]}),
        (Y, {"log_target": [True, True]}),
        (np.round(5 * Y[:, 1]), {"loss": "poisson"}),
    ],
)
def test_a_regressor_agrees_on_inputs_offset_by_a_million(y, arguments, evaluations):
    model = quick(y, **arguments)
    if "smoothness" in arguments:
        assert model.network_.softness.any() == bool(arguments["smoothness"])
    for results in evaluations(model, X):
        assert list(results) == ["prediction", "indices"]
        np.testing.assert_allclose(results["prediction"], model.predict(X), rtol=1e-9, strict=True)
        np.testing.assert_allclose(results["indices"], model.transform(X), atol=1e-9, strict=True)


@pytest.mark.parametrize("labels", [[7, -2], ["über", "b", "c"], [False, True]])
def test_a_classifier_gives_labels_and_probabilities(labels, evaluations, tmp_path):
    y = np.array(labels)[((U[:, 0] + 1) / 2 * len(labels)).astype(int)]
    model = quick(y, MultiIndexClassifier)
    for results in evaluations(model, X):
        assert results["prediction"].tolist() == model.predict(X).tolist()
        np.testing.assert_allclose(results["probabilities"], model.predict_proba(X), atol=1e-9)
    metadata = session_of(model, tmp_path).get_modelmeta().custom_metadata_map
    assert json.loads(metadata["classes"]) == [str(label) for label in sorted(labels)]


def test_missing_cells_are_filled_in_as_the_model_does(evaluations):
    rng = np.random.default_rng(1)
    swept = np.c_[np.abs(U[:, 1]), U[:, 1:], U[:, 1] ** 2]  # which no regression can fill in
    holed = np.where(rng.random(swept.shape) < [0.15, 0.15, 0, 0], np.nan, swept)
    model = MultiIndexRegressor(effort="quick", missing="impute", random_state=0)
    model.fit(holed, swept @ [1, 2, 0, 1])
    assert len(fitted_model(model).encoder.imputer.neighbours)
    new = np.where(rng.random(swept.shape) < 0.3, np.nan, swept)
    new[0] = np.nan
    for results in evaluations(model, new):
        np.testing.assert_allclose(results["prediction"], model.predict(new), rtol=1e-9)


def test_a_chosen_logarithm_goes_on_below_zero_and_a_named_one_does_not(evaluations):
    positive = 10 ** (U + 1)
    model = MultiIndexRegressor(effort="quick", log_features=["auto", 2], random_state=0)
    model.fit(positive, positive[:, 0] ** 2 * positive[:, 2] / np.sqrt(positive[:, 1]))
    assert model.logarithms_ == ["y", "0", "1", "2"]
    new = np.array([[3, 4, 5], [0.1, 0, 5], [-2, -0.5, 0.1], [3, 4, 0], [3, 4, -1]])
    with np.errstate(all="ignore"):
        found = evaluations(model, new)
    for results in found:
        np.testing.assert_allclose(results["prediction"][:3], model.predict(new[:3]), rtol=1e-9)
        assert np.isnan(results["prediction"][3:]).all()


def test_soft_kinks_agree_where_a_square_would_overflow(evaluations):
    model, far = quick(Y[:, 0], smoothness=1.0), U * 1e160
    for results in evaluations(model, far):
        np.testing.assert_allclose(results["prediction"], model.predict(far), 1e-6, equal_nan=False)


@pytest.mark.parametrize("suffix", [".pmml", ".csv"])
def test_a_suffix_of_no_known_format_is_refused(suffix, tmp_path, capsys):
    quick(Y[:, 0]).save(tmp_path / "model.fewdim")
    assert main(["export", str(tmp_path / "model.fewdim"), "-o", str(tmp_path / f"m{suffix}")]) == 2
    assert f"cannot export to '{suffix}'. It writes .c, " in capsys.readouterr().err
    assert not (tmp_path / f"m{suffix}").exists()


def beams(n):
    rng = np.random.default_rng(2)
    frame = pd.DataFrame(
        {
            "alloy": rng.choice(["tin", "brass", "steel"], n),
            "load": 10 ** rng.uniform(1, 4, n),
            "side": rng.choice(["left", "right"], n),
            "tilt": rng.normal(size=n),
            "ribs": pd.Categorical(rng.choice([2, 4, 10], n)),
            "welded": rng.random(n) < 0.5,
        }
    )
    steps = (frame.alloy == "tin") * 2 + (frame.side == "left") - (frame.ribs == 4) * 3
    return frame, (np.log(frame.load) + frame.tilt + steps + frame.welded / 2).rename("sag")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # numpy's, for the rows that give NaN
@pytest.mark.parametrize("missing", ["error", "impute"])
def test_the_graph_takes_the_users_own_columns(missing, evaluations, tmp_path):
    frame, y = beams(60)
    if missing == "impute":
        frame = frame.mask(np.random.default_rng(3).random(frame.shape) < 0.05)
    model = MultiIndexRegressor(effort="quick", log_features=["load"], missing=missing)
    model.set_params(random_state=0).fit(frame, y)
    stated = session_of(model, tmp_path).get_modelmeta().custom_metadata_map
    inputs, categories, targets = (
        json.loads(stated[k]) for k in ("inputs", "categories", "targets")
    )
    assert (inputs, targets) == (list(model.feature_names_in_), ["sag"])
    assert categories["ribs"] == ["2", "4", "10"]
    rows = frame[model.feature_names_in_].astype(object)
    for name, levels in categories.items():
        rows[name] = rows[name].map(str).map({level: at for at, level in enumerate(levels)})
    rows = rows.to_numpy(float)
    for results in evaluations(model, rows):
        np.testing.assert_allclose(results["prediction"], model.predict(frame), rtol=1e-9)

    refused = [(0, 3), (0, 0.5), (1, 0), (1, -1), (2, 2), (5, -1)]
    refused += [(0, np.nan), (1, np.nan), (2, np.nan)] * (missing == "error")
    rows = rows[: len(refused)].copy()
    for row, (at, value) in zip(rows, refused, strict=True):
        row[at] = value
    for results in evaluations(model, rows):
        assert np.isnan(results["prediction"]).all()


def test_an_export_holds_no_row_of_a_model_that_does():
    swept = np.c_[np.abs(U[:, 1]), U[:, 1], U[:, 1] ** 2]
    model = MultiIndexRegressor(effort="quick", missing="impute", random_state=0)
    fitted = fitted_model(model.fit(swept, swept @ [1, 2, 1]))
    imputer = fitted.encoder.imputer
    rows = (swept - imputer.mean) / imputer.scale
    encoder = replace(fitted.encoder, imputer=replace(imputer, neighbours=rows))

    def shows_rows(holds_rows):
        steps = arithmetic(replace(fitted, encoder=encoder, holds_rows=holds_rows)).steps.values()
        entries = np.concatenate([s.matrix.ravel() for s in steps if isinstance(s, MatMul)])
        return np.isin(-2 * rows, entries).any()

    assert shows_rows(holds_rows=False)
    assert not shows_rows(holds_rows=True)  # as in a file of format 2
