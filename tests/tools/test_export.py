"""The ONNX graph, run by onnxruntime against the model's own answers."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest

from fewdim import MultiIndexClassifier, MultiIndexRegressor
from fewdim._export.onnx_graph import onnx_model

U = np.random.default_rng(0).uniform(-1, 1, (80, 3))
X = U * [1, 10, 0.01] + 1e6
Y = np.c_[np.abs(U[:, 0] - U[:, 2]) + 1, np.exp(U[:, 1])]


def quick(y, kind=MultiIndexRegressor, **arguments):
    return kind(effort="quick", random_state=0, **arguments).fit(X[:40], y[:40])


def exported(model):
    graph = onnx_model(model)
    onnx.checker.check_model(graph, full_check=True)
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, {"X": X}), strict=True)), session


@pytest.mark.parametrize(
    ("y", "arguments"),
    [
        (Y[:, 0], {"smoothness": 0}),
        (Y[:, :1], {"smoothness": 1.0}),
        (Y[:, 0], {"rank": 0}),
    ],
)
def test_a_regressor_agrees_on_inputs_offset_by_a_million(y, arguments):
    model = quick(y, **arguments)
    results, _ = exported(model)
    assert model.network_.softness.any() == bool(arguments.get("smoothness"))
    assert list(results) == ["prediction", "indices"]
    np.testing.assert_allclose(results["prediction"], model.predict(X), rtol=1e-9, strict=True)
    np.testing.assert_allclose(results["indices"], model.transform(X), atol=1e-9, strict=True)


@pytest.mark.parametrize("logs", [[False, False], [False, True], [True, True]])
def test_each_of_several_targets_comes_back_in_its_own_units(logs):
    model = quick(Y, log_target=logs)
    np.testing.assert_allclose(exported(model)[0]["prediction"], model.predict(X), rtol=1e-9)


@pytest.mark.parametrize("labels", [[7, -2], ["über", "b", "c"], [False, True]])
def test_a_classifier_gives_labels_and_probabilities(labels):
    y = np.array(labels)[((U[:, 0] + 1) / 2 * len(labels)).astype(int)]
    model = quick(y, MultiIndexClassifier)
    results, session = exported(model)
    assert results["prediction"].tolist() == model.predict(X).tolist()
    np.testing.assert_allclose(results["probabilities"], model.predict_proba(X), atol=1e-9)
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    assert classes == [str(label) for label in sorted(labels)]


def test_soft_kinks_agree_where_a_square_would_overflow():
    model, far = quick(Y[:, 0], smoothness=1.0), U * 1e160
    (predicted,) = exported(model)[1].run(["prediction"], {"X": far})
    np.testing.assert_allclose(predicted, model.predict(far), rtol=1e-6, equal_nan=False)
