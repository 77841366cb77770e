"""Several goals in `fewdim next`, `run` and `status`."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

STUDY = ["runs.csv", "--space", "space.csv", "--minimize", "y", "--maximize", "z"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("space.csv").write_text("input,lower,upper\na,0,1\nb,0,1\n")


def test_status_lists_the_front_and_the_bounds_that_it_shares(run):
    Path("runs.csv").write_text("a,b,y,z\n1,0.5,3,9\n1,0,1,2\n0.5,0.5,4,8\n0.7,0.1,,\n")
    assert json.loads(run("status", *STUDY, "--json").out) == {
        "done": 3,
        "failed": 0,
        "pending": 1,
        "front": [{"a": 1, "b": 0, "y": 1, "z": 2}, {"a": 1, "b": 0.5, "y": 3, "z": 9}],
        "on_bounds": {"a": "upper"},
        "converged": False,
    }
    assert run("status", *STUDY).out.splitlines()[1:] == [
        "The front has 2 runs that no other beats:",
        "          y  z  a    b",
        "  line 3  1  2  1    0",
        "  line 2  3  9  1  0.5",
        "On a bound all along the front: a (upper). A wider range may hold a better design.",
    ]
    assert json.loads(run("status", *STUDY, "--limit", "z>=10", "--json").out)["front"] == []


def test_a_long_front_is_thinned_but_keeps_its_ends(run):
    a = np.linspace(0, 1, 26)
    pd.DataFrame({"a": a, "b": 0.5, "y": a**2, "z": a}).to_csv("runs.csv", index=False)
    said = run("status", *STUDY).out
    assert "has 26 runs" in said and said.count(" line ") == 20 and "--json lists" in said
    assert " line 2 " in said and " line 27 " in said


def test_with_noise_a_lucky_run_is_not_on_the_front(run):
    y = np.array([5, 59, 56, 60, 12, 10, 11, 13, 45, 30])
    a, b = [0.2] * 4 + [0.7] * 4 + [0.4, 0.9], [0.1] * 4 + [0.8] * 4 + [0.2, 0.9]
    pd.DataFrame({"a": a, "b": b, "y": y, "z": a}).to_csv("runs.csv", index=False)
    front = json.loads(run("status", *STUDY, "--json").out)["front"]
    assert [row["a"] for row in front] == [0.7, 0.9]
    assert all(row["y_lower"] < row["y_estimate"] < row["y_upper"] for row in front)
    assert front[0]["z_estimate"] == pytest.approx(0.7, abs=0.01)
    assert "estimated means" in run("status", *STUDY).out


def test_a_study_file_lists_the_goals_of_run_and_next(run):
    Path("sim.py").write_text(
        "import sys\na, b = map(float, sys.argv[1:])\nprint(f'y = {a + b}\\nz = {1 - a + b}')\n"
    )
    Path("study.toml").write_text(
        'runs = "runs.csv"\nspace = "space.csv"\nminimize = ["y", "z"]\nbudget = 8\n'
    )
    ran = run("run", "--config", "study.toml", "--", sys.executable, "sim.py", "{a}", "{b}")
    assert "on the front)" in ran.err and "The front has" in ran.out
    assert (pd.read_csv("runs.csv").b < 0.01).sum() >= 3
    run("next", "--config", "study.toml", "--budget", "10", "-n", "2", "--fix", "b=0.25")
    new = pd.read_csv("runs.csv")[8:]
    assert list(new.b) == [0.25, 0.25] and new.a.nunique() == 2
