import io
import json

import numpy as np
import pandas as pd
import pytest

import fewdim


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(90, 2)), columns=["dose", "age"])
    frame["ward"], frame["w"] = np.arange(90) // 3, random.uniform(1, 2, 90)
    frame["cases"] = random.poisson(np.exp(frame.dose))
    frame["level"] = frame.dose + 0.1 * random.normal(size=90) + 3 * (frame.index == 7)
    frame["kind"] = np.where(frame.dose > 0, "high", "low")
    path = tmp_path_factory.mktemp("losses") / "wards.csv"
    frame.to_csv(path, index=False)
    return path


def fit(table, target, loss):
    columns = ["--inputs", "dose,age", "--weights", "w", "--groups", "ward"]
    return "fit", table, "--target", target, "--loss", loss, *columns


def test_a_robust_fit_names_the_line_that_it_left_out(run, table):
    result = json.loads(run(*fit(table, "level", "huber"), "--json").out)
    assert result["cv_score"] > 0.97
    assert "left out 1 value of 'level', on line 9," in result["diagnostics"][0]["message"]


def test_a_model_of_counts_is_saved_and_predicts_no_negative_bound(run, table, tmp_path):
    model = tmp_path / "cases.fewdim"
    assert "for a log-linear fit" in run(*fit(table, "cases", "poisson"), "-o", model).out
    assert fewdim.load(model).summary().p_value["dose"] < 0.01
    found = pd.read_csv(io.StringIO(run("predict", model, table, "--interval", 0.9).out))
    assert found.cases_lower.min() == 0
    assert found.cases.between(found.cases_lower, found.cases_upper).all()


def test_a_target_that_the_loss_cannot_fit_is_refused(refused, table):
    assert "is for counts and rates, but 'level' is -" in refused(*fit(table, "level", "poisson"))
    assert "the target holds classes" in refused(*fit(table, "kind", "huber"))
