"""`fewdim status`, and holding an input with --fix."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

STUDY = ["runs.csv", "--space", "space.csv", "--minimize", "y"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("space.csv").write_text("input,lower,upper\na,0,1\nb,0,1\n")


def test_status_names_the_best_run_and_its_bounds_and_touches_nothing(run, refused):
    assert "No such file" in refused("status", *STUDY)
    Path("runs.csv").write_text(table := "a,b,y\n1,0.5,1\n0.2,0.3,2\n0.5,0.5,failed\n0.7,0.1,\n")
    assert json.loads(run("status", *STUDY, "--json").out) == {
        "done": 2,
        "failed": 1,
        "pending": 1,
        "best": {"a": 1, "b": 0.5, "y": 1},
        "on_bounds": {"a": "upper"},
        "converged": False,
    }
    said = run("status", *STUDY).out
    assert "line 2: y = 1" in said and "On a bound: a (upper)." in said and "noisy" not in said
    assert Path("runs.csv").read_text() == table
    assert sorted(path.name for path in Path().iterdir()) == ["runs.csv", "space.csv"]


def test_with_noise_the_best_is_no_lucky_draw_and_has_a_range(run):
    y = [5, 59, 56, 60, 12, 10, 11, 13, 45, 30]
    a, b = [0.2] * 4 + [0.7] * 4 + [0.4, 0.9], [0.1] * 4 + [0.8] * 4 + [0.2, 0.9]
    pd.DataFrame({"a": a, "b": b, "y": y}).to_csv("runs.csv", index=False)
    best = json.loads(run("status", *STUDY, "--json").out)["best"]
    assert best["a"] == 0.7 and best["y_lower"] < best["y_estimate"] < best["y_upper"]
    assert f"about {best['y_estimate']:.6g} (90% range" in run("status", *STUDY).out


def test_status_says_when_the_search_has_converged(run):
    Path("space.csv").write_text("input,lower,upper\na,0,1\n")
    a = np.r_[np.linspace(0, 1, 11), 0.3 + np.linspace(-0.01, 0.01, 14)]
    pd.DataFrame({"a": a, "y": (a - 0.3) ** 2}).to_csv("runs.csv", index=False)
    assert "has converged" in run("status", *STUDY).out


def test_fix_holds_inputs_in_the_new_runs_only(run):
    Path("space.csv").write_text("input,lower,upper\na,0,1\nb,0,1\ng,9,9\n")
    Path("runs.csv").write_text("a,b,y\n0.1,0.2,3\n")
    command = [sys.executable, "-S", "-c", "print('{\"y\": {b}}')", "{a}"]
    assert run("run", *STUDY, "--fix", "b=0.25", "--budget", 3, "--", *command).status == 0
    assert run("next", *STUDY, "--fix", "a = 1.5", "--fix", "g=2").status == 0
    table = pd.read_csv("runs.csv")
    assert table.y[:3].tolist() == [3, 0.25, 0.25] and table.b[3] != 0.25
    assert (table.a[3], table.g[3]) == (1.5, 2) and table.g[:3].isna().all()


@pytest.mark.parametrize(
    ("text", "message"), [("a", "NAME=VALUE"), ("c=1", "no input 'c'"), ("a=hot", "a number")]
)
def test_what_cannot_be_held_is_refused(refused, text, message):
    assert message in refused("next", *STUDY, "--fix", text)
    assert not Path("runs.csv").exists()


def test_a_space_has_converged_once_all_its_designs_have_ended(run):
    Path("space.csv").write_text("input,choices\nalloy,tin|lead|zinc\n")
    for last, has_converged in ("", False), ("failed", True):
        Path("runs.csv").write_text(f"alloy,y\ntin,1\nlead,2\nzinc,{last}\n")
        assert json.loads(run("status", *STUDY, "--json").out)["converged"] is has_converged
