"""The logarithms of `fewdim fit`."""

import io
import json
from html import unescape

import numpy as np
import pandas as pd
import pytest

from fewdim import load

FRAME = pd.DataFrame(10 ** np.random.default_rng(0).uniform(0, 4, (60, 2)), columns=["a", "b"])
FRAME["y"] = FRAME.a**0.76 * FRAME.b**0.49


@pytest.fixture
def table(tmp_path):
    FRAME.to_csv(tmp_path / "t.csv", index=False)
    return tmp_path / "t.csv"


def test_a_power_law_is_named_in_the_terminal_and_the_report(run, table, tmp_path):
    model, page = tmp_path / "model", tmp_path / "r.html"
    result = run("fit", table, "--target", "y", "-o", model, "--report", page)
    for text in result.out, unescape(page.read_text(encoding="utf-8")):
        assert "Took the logarithms of 'y', 'a' and 'b'." in text
    assert "1:  a^0.76 * b^0.49\n" in result.out
    assert "<code>a^0.76 * b^0.49</code>" in page.read_text(encoding="utf-8")
    assert load(model).log_features == load(model).log_target == "auto"


@pytest.mark.parametrize(
    ("flags", "taken"),
    [([], ["y", "a", "b"]), (["--log", "none"], []), (["--log", "b"], ["b"])],
)
def test_the_json_names_the_logarithms(run, table, flags, taken):
    result = run("fit", table, "--target", "y", "--json", *flags)
    assert json.loads(result.out)["logarithms"] == taken
    assert "--log" not in result.err


def test_none_stands_alone(refused, table):
    assert "give it alone" in refused("fit", table, "--target", "y", "--log", "none,a")


def test_a_zero_is_predicted_with_a_note(run, table, tmp_path):
    model, new = tmp_path / "model", tmp_path / "new.csv"
    run("fit", table, "--target", "y", "-o", model)
    rows = pd.DataFrame({"a": [100, 0, -0.5], "b": 100})
    rows.to_csv(new, index=False)
    result = run("predict", model, new, "--flag-extrapolation")
    assert "'a' is far below its training values on lines 3 and 4." in result.err
    predicted = pd.read_csv(io.StringIO(result.out))
    np.testing.assert_allclose(predicted.y, load(model).predict(rows))
    assert predicted.extrapolates.tolist() == [False, True, True]
    assert "far below" not in run("predict", model, table).err


def test_classes_are_fitted_with_no_word_of_logarithms_if_none_helps(run, beams):
    result = run("fit", beams.table, "--target", "alloy", "--inputs", "paint")
    assert result.status == 0, result
    assert "logarithm" not in result.out
