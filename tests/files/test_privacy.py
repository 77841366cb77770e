"""No training row can be recovered from a model file."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file
from scipy.spatial.distance import cdist

import fewdim

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

STORED = Path(__file__).parent / "stored" / "format_2"
RANDOM = np.random.default_rng(0)
GRID = np.stack(np.meshgrid(*[[-1.0, 0, 1]] * 4), axis=-1).reshape(-1, 4)
TABLES = {
    "scattered": RANDOM.normal(size=(120, 5)) * [1, 10, 100, 1e3, 1e4],
    "grid": GRID,
    "replicated": np.repeat(RANDOM.normal(size=(20, 4)), 6, axis=0),
    "near copies": np.repeat(RANDOM.normal(size=(20, 4)), 6, axis=0)
    + 1e-6 * RANDOM.random((120, 4)),
    "six rows": RANDOM.normal(size=(6, 4)),
}


def saved(tmp_path, X, y, **arguments):
    model = fewdim.MultiIndexRegressor(effort="quick", random_state=0, **arguments).fit(X, y)
    model.save(tmp_path / "model")
    return model, load_file(tmp_path / "model")


def nearest(arrays, X):
    """How near any anchor or neighbour comes to a row, in standard deviations."""
    points = [
        arrays["support.anchors"] @ arrays["subspace.basis"].T * arrays["scale"] + arrays["mean"]
    ]
    if len(neighbours := arrays.get("imputer.neighbours", ())):
        points = [neighbours * arrays["imputer.scale"] + arrays["imputer.mean"]]
    columns = slice(X.shape[1])
    return np.nanmin(cdist(np.vstack(points)[:, columns] / np.nanstd(X, 0), X / np.nanstd(X, 0)))


@pytest.mark.parametrize("X", TABLES.values(), ids=TABLES)
def test_no_point_of_a_file_is_a_row(X, tmp_path):
    model, arrays = saved(tmp_path, X, X[:, 0] + np.abs(X[:, 1]) / X[:, 1].std())
    assert nearest(arrays, X) > 0.02
    assert len(arrays["support.anchors"]) <= len(X) / 3
    assert not any(array.dtype == np.uint64 for array in arrays.values())
    loaded = fewdim.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_interval(2 * X), model.predict_interval(2 * X))
    np.testing.assert_array_equal(loaded.sample_y(X), model.sample_y(X))


def test_an_imputer_learns_a_curve_from_neighbours_that_are_no_rows(tmp_path):
    X = np.random.default_rng(1).uniform(-1, 1, (300, 4))
    X[:, 1] = np.cos(3 * X[:, 0]) + 0.05 * X[:, 1]
    holed = np.where(np.arange(1200).reshape(X.shape) % 40 == 1, np.nan, X)
    model, arrays = saved(tmp_path, holed, X[:, 1] + X[:, 2], missing="impute")
    assert len(arrays["imputer.neighbours"]) and nearest(arrays, X) > 0.02
    assert model.score(holed[::10], X[::10, 1] + X[::10, 2]) > 0.8


def test_a_cell_that_a_finding_quotes_is_not_kept(tmp_path):
    X = TABLES["scattered"]
    model, _ = saved(tmp_path, X, np.where(np.arange(120) == 7, 987654.25, X[:, 0]))
    assert "987654" in model.diagnostics_[0].message
    assert b"987654" not in (tmp_path / "model").read_bytes()
    kept = fewdim.load(tmp_path / "model").diagnostics_[0]
    assert (kept.code, kept.rows) == ("outliers", (7,))


@pytest.mark.parametrize(
    ("name", "table", "inputs"),
    [
        ("python_frame", "runs.csv", ["span", "load", "angle"]),
        ("python_labels", "runs.csv", ["span", "load", "angle"]),
        ("neighbours", "curves.csv", ["span", "load", "bent"]),
    ],
)
def test_saving_a_file_of_format_2_again_drops_its_rows(name, table, inputs, tmp_path):
    X, path = pd.read_csv(STORED / table)[inputs], STORED / f"{name}.fewdim"
    assert nearest(load_file(path), X.to_numpy()) < 1e-9
    fewdim.load(path).save(tmp_path / "model")
    assert nearest(load_file(tmp_path / "model"), X.to_numpy()) > 0.02
    assert fewdim.load(tmp_path / "model").extrapolates(X).mean() < 0.1
