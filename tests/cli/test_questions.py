"""`fewdim analyze` and `fewdim calibrate`, on a table whose law is known."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

from fewdim._report.estimates import chance

NAME = "<b>$x"


@pytest.fixture(scope="module")
def files(run, tmp_path_factory):
    """sum = a + 2 x and gap = a - x, for inputs in (0, 1)."""
    folder = tmp_path_factory.mktemp("questions")
    a, x = np.random.default_rng(0).random((2, 40))
    table, model, space = folder / "runs.csv", folder / "m.fewdim", folder / "space.csv"
    pd.DataFrame({"a": a, NAME: x, "sum": a + 2 * x, "gap": a - x}).to_csv(table, index=False)
    space.write_text(f"input,lower,upper\na,0,1\n{NAME},0,1\n")
    assert run("fit", table, "--target", "sum,gap", "-o", model).status == 0
    return SimpleNamespace(table=table, model=model, space=space)


def test_an_analysis_as_json_and_as_a_page(run, refused, files, tmp_path):
    page, command = tmp_path / "a.html", ["analyze", files.model, "--space", files.space]
    limits = "--limit", "0.2<=SUM<=2.9", "--limit", "sum<=2.6"
    result = run(*command, "--target", "sum", *limits, "--json", "--report", page)
    (found,) = json.loads(result.out)["outputs"]
    assert found["name"] == "sum" and found["mean"]["estimate"] == pytest.approx(1.5, abs=0.01)
    assert [(x["side"], x["limit"]) for x in found["limits"]] == [("under", 0.2), ("over", 2.6)]
    assert [x["estimate"] for x in found["limits"]] == pytest.approx([0.01, 0.04], rel=0.2)
    totals = {x["input"]: x["estimate"] for x in found["total"]}
    assert totals == pytest.approx({"a": 0.2, NAME: 0.8}, abs=0.01)
    text = page.read_text(encoding="utf-8")
    assert text.count("<img") == 4 and "<b>" not in text and "&lt;b&gt;$x (80%)" in text
    assert "is not a fewdim analysis" in refused(*command, "--report", files.table)
    assert "no output 'mass'" in refused(*command, "--limit", "mass<=1", "--report", page)


def test_a_constraint_gives_shapley_effects(run, files):
    result = run("analyze", files.model, "--space", files.space, "--require", "a<=0.5")
    means = [float(line.split()[1]) for line in result.out.splitlines() if line[:4] == "mean"]
    assert means == pytest.approx([1.25, -0.25], abs=0.01)
    shares = [float(line.split()[1][:-1]) for line in result.out.splitlines() if line[:2] == "a "]
    assert shares == pytest.approx([100 / 17, 20], abs=1)
    assert "Shapley effect" in result.out and "Alone" not in result.out


def test_all_the_limits_at_once_under_correlation(run, files, tmp_path):
    space, page = tmp_path / "space.csv", tmp_path / "a.html"
    space.write_text(f"input,lower,upper,correlation\na,0,1,{NAME}:0.6\n{NAME},0,1,\n")
    a, x = ndtr(np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 10**5)).T
    command = "analyze", files.model, "--space", space, "--limit", "sum<=2.6", "--limit", "gap<=0.2"
    found = json.loads(run(*command, "--json", "--report", page).out)
    good = np.mean((a + 2 * x <= 2.6) & (a - x <= 0.2))
    assert found["reliability"]["estimate"] == pytest.approx(good, abs=0.01)
    costliest = found["reliability"]["costliest"]
    assert [costliest[key] for key in ("output", "side", "limit")] == ["gap", "over", 0.2]
    gap = found["outputs"][1]
    assert gap["total"] is None
    assert [row["estimate"] for row in gap["shapley"]] == pytest.approx([0.5, 0.5], abs=0.02)
    text = page.read_text(encoding="utf-8")
    assert "all limits met" in text and "costs most: gap over 0.2." in text
    assert "By Shapley effect" in text and "a and &lt;b&gt;$x, 0.6" in text and "<b>" not in text


def test_samples_in_place_of_a_space(run, refused, files, tmp_path):
    samples, page = tmp_path / "samples.csv", tmp_path / "a.html"
    a = np.linspace(0.025, 0.975, 20)
    pd.DataFrame({"part": "p", NAME: a, "A": a}).to_csv(samples, sep=";", decimal=",", index=False)
    command = "analyze", files.model, "--samples", samples, "--limit", "sum<=2.4"
    lines = run(*command, "--limit", "gap>=-0.5", "--report", page).out.splitlines()
    assert lines[-4].split()[:4] == ["all", "limits", "met", "80%"]
    assert lines[-1] == "The limit that costs most: sum over 2.4."
    assert "a table of 20 samples" in page.read_text(encoding="utf-8")
    found = json.loads(run(*command, "--json").out)
    assert found["reliability"]["estimate"] == pytest.approx(0.8)
    assert found["outputs"][0]["quantiles"][-1]["upper"] is None
    assert "either --space or --samples" in refused(*command, "--space", files.space)
    assert "either --space or --samples" in refused("analyze", files.model)
    assert "--require goes with --space" in refused(*command, "--require", "a<=0.5")
    samples.write_text(f"a,{NAME}\n" + "0.5,0.5\n" * 12 + "0.5,\n")
    assert "line 14" in refused(*command)


@pytest.mark.parametrize(
    ("row", "texts"),
    [
        ([0.0123, 0.0009, 0.25], ["1.2%", "0.09% to 25%"]),
        ([2e-6, 0, 3e-6], ["1 in 500,000", "0% to 1 in 330,000"]),
        ([0.99991, 0.9998, 1], ["99.991%", "99.98% to 100%"]),
        ([0, 0, 1e-8], ["0%", "under 1 in 10,000,000"]),
    ],
)
def test_chances_in_words(row, texts):
    assert chance(pd.Series(row, ["estimate", "lower", "upper"])) == texts


def test_calibration_writes_samples_and_keeps_other_files(run, refused, files, tmp_path):
    measured, samples = tmp_path / "measured.csv", tmp_path / "samples.csv"
    measured.write_text("day;gap;sum\n1;-0,3;1,5\n2;;1,5\n")
    command = ["calibrate", files.model, measured, "--space", files.space]
    for _ in range(2):
        result = run(*command, "--noise", "sum=0.01", "--noise", "gap=0.02", "-o", samples)
        assert result.status == 0 and "Ignored 'day'" in result.err
    assert pd.read_csv(samples).mean().to_dict() == pytest.approx({"a": 0.3, NAME: 0.6}, abs=0.01)
    assert float(result.out.splitlines()[-1].split()[1]) == pytest.approx(0.6, abs=0.01)
    assert "so it is kept" in refused(*command, "--noise", "1", "-o", files.table)
    assert "must be positive" in refused(*command, "--noise", "-1")
    assert "Give --noise once" in refused(*command, "--noise", "1", "--noise", "2")
    assert "noise of 'gap' is not given" in refused(*command, "--noise", "sum=1")
