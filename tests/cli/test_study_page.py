"""--report on next, run and status."""

import math
import sys
from pathlib import Path

import pandas as pd
import pytest

from fewdim._cli import study_page
from fewdim._report import drawing
from fewdim._report.study import page

GOAL = ["--space", "space.csv", "--minimize", "y"]
# Its output is how many finished runs the page has as it starts.
WATCHER = """import re
print('y =', len(re.findall('<tr class=.(done|best)', open('page.html', encoding='utf-8').read())))
"""
RUN = ["run", "runs.csv", *GOAL, "--budget", 3, "--report", "page.html", "--", sys.executable, "-c"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(drawing, "_address", lambda draw: "data:,")
    monkeypatch.chdir(tmp_path)
    Path("space.csv").write_text("input,lower,upper\na,0,1\n", encoding="utf-8")


def text():
    return Path("page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(("share", "seen"), [(math.inf, [0, 1, 2]), (0, [0, 1, 1])])
def test_run_rewrites_the_page_while_it_has_time_to_spare(run, monkeypatch, share, seen):
    monkeypatch.setattr(study_page, "TIME_SHARE", share)
    assert run(*RUN, WATCHER, "{a}").status == 0
    assert pd.read_csv("runs.csv").y.tolist() == seen
    assert "runs.csv · 3 runs: 3 done" in text()


def test_a_page_that_fails_does_not_end_the_study(run, monkeypatch):
    monkeypatch.setattr(study_page, "TIME_SHARE", math.inf)
    monkeypatch.setattr(page, "filled", lambda *_, **__: 1 / 0)
    result = run(*RUN, "print('y = 1')", "{a}")
    assert (result.status, len(pd.read_csv("runs.csv").y.dropna())) == (0, 3)
    assert result.err.count("Could not write the report to page.html: division by zero") == 2


def test_a_file_that_takes_the_place_of_the_page_is_kept(run):
    result = run(*RUN, "open('page.html', 'w').write('mine'); print('y = 1')", "{a}")
    assert "page.html exists and is not a page on a study" in result.err
    assert text() == "mine"


def test_next_and_status_write_it_also_from_a_config_file(run):
    assert run("next", "runs.csv", *GOAL, "-n", 2, "--report", "page.html").status == 0
    assert "2 runs: 2 pending" in text()
    pd.read_csv("runs.csv").assign(y=[7.5, 2.5]).to_csv("runs.csv", index=False)
    Path("study.toml").write_text('runs = "runs.csv"\nreport = "page.html"\n', encoding="utf-8")
    assert run("status", "--config", "study.toml", *GOAL, "--json").out.startswith('{"done": 2')
    assert "The least y found is 2.5<" in text()


@pytest.mark.parametrize("name", ["runs.csv", "./runs.csv.log", "space.csv", "notes.html"])
def test_the_page_takes_the_place_of_no_other_file(refused, name):
    Path("notes.html").write_text("<!DOCTYPE html>mine", encoding="utf-8")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert "Choose another" in refused("next", "runs.csv", *GOAL, "--report", name)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("place", ["/home/jo/acme/", "C:\\Users\\Jo Acme\\", "\\\\acme\\jo\\"])
def test_the_page_gives_the_tables_reasons_without_their_folders(run, place):
    reason = f"No mesh in {place}wing.msh at w/l/2 = 1/3."
    runs = pd.DataFrame({"a": [0.2, 0.7], "y": "failed", "run_error": reason})
    runs.to_csv("runs.csv", index=False)
    assert run("status", "runs.csv", *GOAL, "--report", "page.html").status == 0
    assert "No mesh in …/wing.msh at w/l/2 = 1/3." in text()
    assert "acme" not in text().lower()
