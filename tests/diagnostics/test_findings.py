import json

import numpy as np
import pandas as pd
import pytest

import fewdim
from fewdim._cli.main import main

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.uniform(1, 2, (80, 4)), columns=["span", "depth", "load", "speed"])
Y = (X.span**2 * X.load / X.depth).rename("stress")


def found(X, y, kind=fewdim.MultiIndexRegressor, **settings):
    """The codes and columns of the findings."""
    model = kind(effort="quick", random_state=0, **settings).fit(X, y)
    return [(finding.code, finding.columns) for finding in model.diagnostics_]


@pytest.mark.parametrize(
    "copy", [9.81 * Y - 3, Y.round(), np.log(Y).round(2), -1 / Y, (Y - 2) ** 2]
)
def test_a_rounded_or_transformed_copy_of_the_target_is_a_leak(copy):
    assert ("leak", ("z",)) in found(X.assign(z=copy), Y)


def test_a_copy_of_the_classes_is_a_leak():
    labels = np.array(["low", "mid", "high"])[np.digitize(Y, [2, 3])]
    copy = pd.Series(labels).map({"low": "L", "mid": "M", "high": "H"})
    assert found(X.assign(z=copy), labels, fewdim.MultiIndexClassifier) == [("leak", ("z",))]


def test_a_strong_input_and_a_constraint_are_no_leaks():
    assert found(X, X.span + 0.1 * X.load) == []
    assert found(X[["span"]], X.span**2) == []
    codes = [code for code, _ in found(X.assign(rest=9 - X.sum(axis=1)), X.sum(axis=1) ** 2 + Y)]
    assert "leak" not in codes


def test_another_output_is_known_by_its_name_or_by_its_values():
    other = Y * X.speed**0.2
    assert found(X.assign(strain=other), Y, log_features=None) == [("leak", ("strain",))]
    assert ("leak", ("strain",)) in found(X.assign(strain=other), Y)
    noise = RNG.normal(size=80)
    assert found(X.assign(result_1=noise), Y.rename("result_2")) == [("leak", ("result_1",))]
    numbered = X.set_axis(["x1", "x2", "x3", "x4"], axis=1)
    assert found(numbered, Y.rename("x5")) == []


def test_ten_rows_are_too_few_whatever_the_score():
    assert ("few_rows", ()) in found(X[:10], X.span[:10] + X.load[:10])


@pytest.mark.parametrize("jitter", [0, 1e-3])
def test_replicates_count_once_towards_enough_rows(jitter):
    rng = np.random.default_rng(1)
    repeated = X.iloc[np.arange(96) % 12] + jitter * rng.normal(size=(96, 4))
    y = repeated.span + repeated.load + 0.01 * rng.normal(size=96)
    model = fewdim.MultiIndexRegressor(effort="quick", random_state=0).fit(repeated, y)
    (message,) = (finding.message for finding in model.diagnostics_ if finding.code == "few_rows")
    assert message.startswith("With 12 designs in 96 distinct rows for 4 inputs")
    assert "Try 24 designs or more" in message


def test_a_replicated_full_factorial_is_not_asked_for_more_designs():
    grid = np.tile(np.indices((4, 4)).reshape(2, -1).T, (6, 1))
    assert ("few_rows", ()) not in found(grid, grid @ [1, 2] + 0.1 * np.sin(range(96)))


def test_the_terminal_the_json_the_file_and_the_report_say_the_same(tmp_path, capsys):
    table, model, page = (str(tmp_path / name) for name in ("t.csv", "m.fewdim", "r.html"))
    X.assign(stress=Y.mask(Y.index == 7, -9999)).to_csv(table, index=False)
    flags = ["--target", "stress", "--effort", "quick", "--jobs", "1", "--json"]
    assert main(["fit", table, *flags, "-o", model, "--report", page]) == 0
    out, err = capsys.readouterr()
    (saved,), (shown,) = fewdim.load(model).diagnostics_, json.loads(out)["diagnostics"]
    assert shown["message"].startswith("'stress' is -9999 on line 9,")
    assert shown["code"] == saved.code == "outliers"
    assert saved.columns == ("stress",) and "-9999" not in saved.message
    assert err.count(shown["message"]) == 1
    html = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert html.count("is -9999 on line 9") == 1
    assert "too few" not in html.lower()
