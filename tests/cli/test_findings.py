"""A finding's advice works when it is followed, and a saved model keeps its findings."""

import json
import re

import numpy as np
import pandas as pd
import pytest

FIT = ["--target", "y", "--rank", 1, "--json"]


def runs(column, wrong):
    """Sixty runs, of which those from the eighth on have the `wrong` values in a column."""
    frame = pd.DataFrame(np.random.default_rng(0).uniform(100, 110, (60, 2)), columns=["a", "b"])
    frame["y"] = frame.a + 2 * frame.b
    frame.loc[7 : 6 + len(wrong), column] = wrong
    return frame


def outliers(result):
    findings = json.loads(result.out)["diagnostics"]
    return [finding["message"] for finding in findings if finding["code"] == "outliers"]


@pytest.mark.parametrize(
    ("column", "wrong", "form", "flags"),
    [
        ("y", [-9999, 1e30, -9999], "csv", []),
        ("y", [-999.5], "decimal commas", []),
        ("y", [9.969209968386869e36], "csv", ["--log", "y"]),
        ("a", [123456789.12345679], "csv", ["--log", "a"]),
        ("a", [-3.4028234663852886e38], "csv", []),
        ("a", [-999.9], "single precision", []),
    ],
)
def test_the_advised_flags_drop_the_named_rows(run, tmp_path, column, wrong, form, flags):
    frame, table = runs(column, wrong), tmp_path / "runs"
    if form == "single precision":
        frame.astype(np.float32).to_parquet(table)
    else:
        frame.to_csv(table, index=False, sep=";", decimal="." if form == "csv" else ",")
    (message,) = outliers(run("fit", table, *FIT, *flags))
    advised = re.search(r"(--na .*) with --drop-missing", message)[1].split()
    result = run("fit", table, *FIT, *flags, *advised, "--drop-missing")
    assert (outliers(result), json.loads(result.out)["n_rows"]) == ([], 60 - len(wrong))


@pytest.mark.parametrize(
    ("wrong", "other", "flags"),
    [
        ([0], [0, 1, 2], ["--groups", "c"]),
        ([-1], [-1, 0.5, 1], []),
        ([999], [999, 1000, 1002], ["--log", "c"]),
        ([999], [5, 999, 7], ["--categorical", "c"]),
        ([1e9 + n for n in range(6)], [1, 3, 2], []),
    ],
)
def test_na_is_not_advised_where_it_would_drop_other_rows(run, tmp_path, wrong, other, flags):
    runs("a", wrong).assign(c=other * 20).to_csv(tmp_path / "runs", index=False)
    (message,) = outliers(run("fit", tmp_path / "runs", *FIT, *flags))
    assert message.endswith("empty those cells and give --drop-missing or --impute.")


def test_a_report_on_a_saved_model_shows_its_findings(run, tmp_path):
    table, model, page = (tmp_path / name for name in ("runs", "model", "page.html"))
    runs("y", [-9999]).to_csv(table, index=False)
    run("fit", table, *FIT, "-o", model)
    run("report", model, table, "-o", page)
    text = page.read_text(encoding="utf-8")
    assert text.count("was far from its other values on 1 training row") == 1
