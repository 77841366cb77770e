"""--config: one file for `plan`, `next`, `run` and `status`."""

import json
from pathlib import Path

import pandas as pd
import pytest

SETTINGS = r"""
runs = "runs.csv"
space = "space.csv"
minimize = "y"
limit = ["y>=0"]
budget = 3
template = "deck"
command = ["sh", "solver.sh"]
read = { y = 'Drag: (\S+)' }
"""
CONFIG = ["--config", "study/study.toml"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("study").mkdir()
    Path("study/study.toml").write_text(SETTINGS, encoding="utf-8-sig", newline="\r\n")
    Path("study/space.csv").write_text("input,lower,upper,kind\nx,1,1000,integer\n")
    Path("study/deck").write_text("{{ x }}")
    Path("study/solver.sh").write_text("echo Drag: $(cat deck)")


def test_one_file_serves_every_command_from_any_folder(run):
    assert run("plan", *CONFIG, "-n", 2, "-o", "study/runs.csv").status == 0
    assert "Added 1 run" in run("next", *CONFIG, "-n", 5).err
    assert "3 done" in run("run", *CONFIG).out
    table = pd.read_csv("study/runs.csv")
    assert (table.x == table.y).all() and Path("study", table.run_folder[0], "deck").exists()
    assert json.loads(run("status", *CONFIG, "--json").out)["best"]["y"] == table.y.min()


def test_the_command_line_overrides_the_file(run):
    Path("solver.sh").write_text("echo Drag: 7$(cat deck)")
    assert "2 done" in run("run", *CONFIG, "--budget", 2, "--", "sh", "solver.sh").out
    table = pd.read_csv("study/runs.csv")
    assert table.y.tolist() == [int(f"7{x}") for x in table.x]
    status = json.loads(run("status", *CONFIG, "--maximize", "y", "--json").out)
    assert status["best"]["y"] == table.y.max()
    assert "other.csv has 1 run" in run("run", "other.csv", *CONFIG, "--budget", 1).out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("paralel = 2", "'parallel'"),
        ("config = 'other.toml'", "no setting 'config'"),
        ("parallel = 2.5", "--parallel"),
        ("parallel = true", "--parallel"),
        ("parallel = [1, 2]", "'parallel' must be a single value"),
        ("keep = 'none'", "--keep"),
        ("parallel =", "line 10"),
    ],
)
def test_a_bad_setting_is_refused(refused, line, message):
    Path("study/study.toml").write_text(f"{SETTINGS}{line}\n")
    assert message in refused("run", *CONFIG)
    assert not Path("study/runs.csv").exists()
