"""A model keeps the names of its outputs, and they decide wherever outputs are matched."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fewdim
from fewdim._cli.main import main
from fewdim._estimators.base import fitted_model
from fewdim._questions.bootstrap import _checked

pytestmark = pytest.mark.filterwarnings("ignore::fewdim.DataWarning")

SPACE = fewdim.Space({"k": (0.0, 2.0), "e": (0.0, 2.0), "load": (1.0, 2.0)})
X = SPACE.sample(30, random_state=0)
Y = pd.DataFrame({"left": X.k + X.load, "right": X.e + X.load})
LOADS = np.array([1.2, 1.5, 1.8])
MEASURED = pd.DataFrame({"right": 1.5 + LOADS, "load": LOADS, "left": 0.5 + LOADS})


def quick(X, y, **arguments):
    return fewdim.MultiIndexRegressor(effort="quick", random_state=0, **arguments).fit(X, y)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    quick(X, Y).save(path := tmp_path_factory.mktemp("named") / "model.fewdim")
    return path


@pytest.fixture(scope="module")
def model(path):
    return fewdim.load(path)


@pytest.mark.parametrize(
    ("y", "names"),
    [
        (Y, ["left", "right"]),
        (Y.right, ["right"]),
        (pl.Series("right", Y.right.to_numpy()), ["right"]),
        (Y.to_numpy(), ["y_1", "y_2"]),
        (2 * X.load, ["y"]),  # which pandas calls "load"
        (Y.set_axis(["left", "left "], axis=1), ["y_1", "y_2"]),
    ],
)
def test_which_names_are_kept(y, names):
    assert fitted_model(quick(X, y, rank=0)).encoder.target_names == names


def test_named_outputs_give_an_arrays_inputs_no_names():
    model = quick(X.to_numpy(), Y)
    assert not hasattr(model, "feature_names_in_")
    assert model.score(X.to_numpy(), Y[["right", "left"]]) > 0.99


@pytest.mark.parametrize("names", [{}, {"left": "y_1", "right": "y_2"}])
def test_calibrate_matches_measurements_and_noise(model, names):
    noise = pd.Series({"right": 0.2, "left": 0.02}).rename(names)
    found = fewdim.calibrate(model, SPACE, MEASURED.rename(columns=names), noise, random_state=0)
    estimate, lower, upper = found.summary.T.to_numpy()
    np.testing.assert_allclose(estimate, [0.5, 1.5], atol=0.03)
    assert (upper - lower)[1] > 5 * (upper - lower)[0]


def test_score_matches_by_name_and_warns_where_it_cannot(model):
    assert model.score(X, Y[["right", "left"]].assign(other=0)) == model.score(X, Y.to_numpy())
    with pytest.raises(ValueError, match="no column 'right'"):
        model.score(X, Y.rename(columns={"right": "top"}))
    with pytest.warns(UserWarning, match="Took 'a' and 'b' for 'left' and 'right'"):
        assert model.score(X, Y.set_axis(["a", "b"], axis=1)) > 0.99


@pytest.mark.parametrize("output", ["right", "y_2", 1])
def test_an_output_is_chosen_by_name_or_place(model, output):
    design = fewdim.suggest(model, "max", bounds=SPACE, output=output, random_state=0).X
    assert design.e[0] == pytest.approx(2)


def test_the_bootstrap_takes_gradients_in_the_order_of_y(model):
    slopes = np.tile([[1.0, 0, 1], [0, 1, 1]], (len(X), 1, 1))
    data = _checked(model, X, Y[["right", "left"]], None, None, slopes[:, ::-1])
    np.testing.assert_array_equal(data.Y, Y)
    np.testing.assert_array_equal(data.gradients, slopes)


def test_the_summary_and_the_command_line_use_the_names(model, path, tmp_path):
    assert model.summary().loc["right"].estimate["e"] == pytest.approx(1, abs=0.01)
    X.to_csv(table := tmp_path / "new.csv", index=False)
    assert main(["predict", str(path), str(table), "-o", str(tmp_path / "out.csv")]) == 0
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out.csv"), Y, atol=0.01)


def test_the_report_command_takes_no_outputs_in_order_beside_a_named_one(path, tmp_path, capsys):
    X.assign(top=Y.right, left=Y.left).to_csv(table := tmp_path / "new.csv", index=False)
    assert main(["report", str(path), str(table), "-o", str(tmp_path / "page.html")]) == 2
    assert "no column 'right'" in capsys.readouterr().err
