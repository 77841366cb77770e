"""`fewdim analyze` and `fewdim calibrate`, on a table whose law is known."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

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


def test_a_constraint_leaves_out_only_the_indices(run, files):
    result = run("analyze", files.model, "--space", files.space, "--require", "a<=0.5")
    means = [float(line.split()[1]) for line in result.out.splitlines() if line[:4] == "mean"]
    assert means == pytest.approx([1.25, -0.25], abs=0.01)
    assert "Share of variance" not in result.out and "need independent inputs" in result.err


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
