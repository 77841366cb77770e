"""A fit of a study's table, of a table with dates, and of one with a column that leaks."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fewdim

STORED = Path(__file__).parent.parent / "files" / "stored" / "studies"
SPACE = "input,lower,upper,kind,choices\na,1,2,uniform,\nb,1,2,uniform,\nribs,,,choice,2|4|8\n"
GOAL = "--space", "space.csv", "--minimize", "mass", "--limit", "sag<=5"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("space.csv").write_text(SPACE)


def results(rows):
    return rows.assign(mass=rows.a * rows.b, sag=rows.a - rows.b + rows.ribs.astype(float) / 8)


def fitted(run, table, *flags, target="sag"):
    result = run("fit", table, "--target", target, "-o", "m.fewdim", *flags)
    assert result.status == 0, result
    return fewdim.load("m.fewdim"), result.err


@pytest.mark.parametrize("index", [False, True])
def test_a_saved_study_is_fitted_on_its_inputs_and_finished_runs(run, index):
    study = fewdim.Study(fewdim.Space.read("space.csv"), minimize="mass", random_state=0)
    rows = results(study.ask(20))
    rows.loc[3, "mass"] = np.nan  # it failed, although it has a sag
    study.tell(rows[:18])
    study.table.to_csv("runs.csv", index=index)
    model, notes = fitted(run, "runs.csv")
    assert list(model.feature_names_in_) == ["a", "b", "ribs"]
    assert "Left out 3 failed or pending runs" in notes


def test_a_table_that_next_wrote_names_its_inputs_in_any_order_of_columns(run):
    assert run("next", "runs.csv", *GOAL, "-n", 16).status == 0
    table = results(pd.read_csv("runs.csv")).assign(stress=np.arange(16.0) ** 0.5)
    table.iloc[:, ::-1].to_csv("runs.csv", index=False)
    assert sorted(fitted(run, "runs.csv")[0].feature_names_in_) == ["a", "b", "ribs"]
    table.astype({"sag": object}).replace({table.sag[2]: "diverged", table.sag[5]: ""}).to_csv(
        "runs.csv", index=False
    )
    assert "Left out 2 failed or pending runs" in fitted(run, "runs.csv")[1]


@pytest.mark.parametrize("name", ["run.csv", "python.csv"])
def test_a_crash_shows_the_inputs_of_an_older_table(run, name):
    model, _ = fitted(run, STORED / name)
    assert list(model.feature_names_in_) == ["diameter", "wall", "supports", "alloy"]


def test_a_table_that_cannot_tell_asks_for_its_space(run, refused):
    rows = results(fewdim.Study(fewdim.Space.read("space.csv"), minimize="mass").ask(20))
    rows.loc[4, "sag"] = np.nan
    rows.assign(run_status="done").to_csv("runs.csv", index=False)
    assert "--space" in refused("fit", "runs.csv", "--target", "sag")
    rows.to_csv("plain.csv", index=False)
    for table in "runs.csv", "plain.csv":
        model, notes = fitted(run, table, "--space", "space.csv")
        assert list(model.encoded_names_) == ["a", "b", "ribs"]  # levels are numbers
        assert "Left out 1 failed or pending run" in notes
    Path("labels.csv").write_text(SPACE.replace("2|4|8", "2|4|8|solid"))
    assert "ribs=4" in fitted(run, "plain.csv", "--space", "labels.csv")[0].encoded_names_
    assert "--space" in refused("fit", "plain.csv", "--target", "a", "--space", "space.csv")


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("day", pd.date_range("2024", periods=100).strftime("%d.%m.%Y")),
        ("date", pd.date_range("2024", periods=100).strftime("%Y%m%d")),
        ("run", range(100)),
    ],
)
def test_a_sorted_series_is_held_out_in_the_order_of_its_dates(run, name, times):
    walks = np.random.default_rng(0).normal(size=(100, 3)).cumsum(axis=0)
    table = pd.DataFrame(walks, columns=list("aby")).assign(**{name: times})
    table.sort_values("y").to_csv("walks.csv", index=False)
    model, notes = fitted(run, "walks.csv", target="y")
    assert model.cv_score_ < 0.1 and f"5 blocks, in the order of '{name}'" in notes
