"""`fewdim fit`, and what every command shares."""

import io
import json
import re
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import psutil
import pytest

from fewdim import MultiIndexRegressor, load, principal_angles
from fewdim._cli import cluster, terminal
from fewdim._estimators.base import fitted_model
from fewdim.datasets import wing_weight


@pytest.fixture
def fits(monkeypatch):
    """Stops each fit at its start, as Ctrl-C would, and keeps what it was given."""
    calls = []

    def fit(model, X, y, sample_weight=None, **others):
        given = {"X": X.to_numpy(), "y": y.to_numpy(), "target": y.name, "weights": sample_weight}
        calls.append(given | others | model.get_params())
        raise KeyboardInterrupt

    monkeypatch.setattr(MultiIndexRegressor, "fit", fit)
    return calls


def test_the_result_is_told_in_the_users_names(beams):
    out, err = beams.result.out, beams.result.err
    assert "Read 60 rows and 6 columns" in out
    assert "log(sag) depends on 1 direction in 4 inputs." in out
    assert re.search(r"1 +(0\.99\d+|1\.0+) ± \S+  <- kept\n(.*\n)*linear fit +(0\.99|1\.0)", out)
    assert re.search(r"1:  \+0\.9\d log\(load\)  \+0\.[23]\d span", out)
    assert re.search(r"%  load\n.*%  span\n.*%  alloy\n", out)
    assert "Note: Left out 'run': a run number." in err


@pytest.mark.filterwarnings("ignore:With .* distinct rows")
def test_json_holds_the_model_that_python_would_fit(run, beams):
    columns = ["span", "paint"]
    flags = ["--target", "sag", "--inputs", "span,paint", "--rank", 1, "--seed", 4, "--json"]
    printed = json.loads(run("fit", beams.table, *flags).out)
    model = MultiIndexRegressor(rank=1, effort="quick", random_state=4)
    model.fit(np.array(beams.frame[columns], order="C"), beams.frame.sag.to_numpy())
    assert (printed["inputs"], printed["targets"], printed["n_rows"]) == (columns, ["sag"], 60)
    for key in ("rank", "cv_score", "rank_scores", "components", "loadings"):
        np.testing.assert_array_equal(printed[key], getattr(model, f"{key}_"))
    assert printed["importances"] == model.feature_importances_.tolist()
    assert printed["singular_values"] == model.subspace_.singular_values.tolist()


def test_every_option_reaches_the_estimator(run, fits, tmp_path):
    (tmp_path / "t").write_text("Title\nx;w;g;y\n1,5;2;a;3\n2,5;1;b;\n4;0;b;5\n7;1;a;6\n")
    (tmp_path / "g").write_text("Title\nx\n0,5\n9\nNA\n2\n")
    flags = "--target y --weights w --groups g --drop-missing --rank 1 --depth 3 --seed 7"
    flags += " --effort thorough --jobs 2 --device cuda --sep ; --decimal , --header 2"
    run("fit", tmp_path / "t", "--gradients", tmp_path / "g", *flags.split())
    expected = {
        "X": [[1.5], [4], [7]],
        "y": [3, 5, 6],
        "target": "y",
        "weights": [2, 0, 1],
        "groups": [0, 1, 0],
        "gradients": [[0.5], [np.nan], [2]],
        "rank": 1,
        "depth": 3,
        "random_state": 7,
        "effort": "thorough",
        "n_jobs": 2,
        "device": "cuda",
    }
    np.testing.assert_equal({key: fits[0][key] for key in expected}, expected)


def test_ctrl_c_ends_cleanly_and_leaves_the_earlier_model(run, fits, beams, tmp_path):
    (model := tmp_path / "model").write_bytes(earlier := beams.model.read_bytes())
    result = run("fit", beams.table, "--target", "sag", "-o", model)
    assert (result.status, result.err.splitlines()[-1]) == (130, "Error: Interrupted.")
    assert (model.read_bytes(), list(tmp_path.iterdir())) == (earlier, [model])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "Missing option '--target'"),
        ("--target sagg", "The nearest: 'sag'"),
        ("--target sag --rank two", "--rank"),
        ("--target sag --depth 1", "--depth"),
        ("--target sag --effort most", "--effort"),
        ("--target sag --jobs 0", "--jobs"),
        ("--target sag --sed 1", "--seed"),
        ("--target sag --header first", "--header"),
        ("--target sag --drop run --rank 99", "rank"),
        ("--target sag --gradients absent.csv", "absent.csv: No such file"),
        ("--target sag -o beams.csv", "also an input"),
        ("--target sag -o absent/model", "absent/model: No such file"),
        ("--target sag -o .", "Is a directory"),
    ],
)
def test_a_mistake_is_one_line_and_changes_no_file(refused, beams, monkeypatch, flags, message):
    monkeypatch.chdir(beams.table.parent)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    line = refused("fit", "beams.csv", "--log", "load,sag", "-o", "beams.fewdim", *flags.split())
    assert message in line
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_too_few_rows_is_one_line(refused, tmp_path):
    (tmp_path / "t").write_text("x,y\n1,2\n")
    assert re.search("1 (sample|row)", refused("fit", tmp_path / "t", "--target", "y"))


def test_an_unreachable_scheduler_is_a_clear_error(refused, beams, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:  # bound but not listening, so that nothing else can answer
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        line = refused("fit", beams.table, "--target", "sag", "--scheduler", address)
    assert f"No Dask scheduler answers at {address}" in line


def test_the_estimators_warnings_are_notes_and_are_saved(run, beams, tmp_path):
    beams.frame.assign(sag=2.5).to_csv(tmp_path / "flat.csv", index=False)
    result = run("fit", tmp_path / "flat.csv", "--target", "sag", "-o", tmp_path / "model")
    assert "No direction in 4 inputs" in result.out
    model = load(tmp_path / "model")
    notes = fitted_model(model).notes
    assert result.err.splitlines() == [f"Note: {note}" for note in notes[1:]]
    assert "direction" in notes[-1]
    out = run("predict", tmp_path / "model", beams.table, "--indices").out
    assert out == "sag\n" + "2.5\n" * 60


def test_names_stay_text_in_any_terminal(run, beams, tmp_path):
    names = {"span": "[bold]Δ\x1b]0;x\x07\u202e", "sag": "=sag"}
    frame = beams.frame[["span"]].assign(sag=beams.frame.span**2).rename(columns=names)
    frame.to_csv(table := tmp_path / "odd.csv", index=False)
    result = run("fit", table, "--target", "=sag", "-o", tmp_path / "model", encoding="ascii")
    assert r"+1.00 log([bold]\u0394\x1b]0;x\x07\u202e)" in result.out
    assert "\x1b" not in result.out
    assert run("predict", tmp_path / "model", table).out.startswith("'=sag\n")


def test_a_terminal_gets_a_progress_bar(monkeypatch):
    class Screen(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", Screen())
    with terminal.progress_bar("Fitting") as advance:
        advance(0.5)
    assert "50%" in sys.stderr.getvalue()


def test_help_imports_nothing_heavy():
    script = (
        "import sys, typer; theirs = set(sys.modules);"  # older Typers load Rich themselves
        "from fewdim._cli.main import main; main([]); main(['fit', '--help']);"
        "print({'numpy', 'pandas', 'rich', 'sklearn'} & set(sys.modules) - theirs)"
    )
    out = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "predict" in out
    assert "--drop-missing" in out
    assert out.endswith("set()\n")


def test_the_example_table_is_the_simulators():
    table = pd.read_csv(Path(__file__).parents[2] / "examples" / "wing_weight.csv")
    problem = wing_weight()
    assert list(table.columns) == [*problem.input_names, problem.output_name]
    sample = np.column_stack(problem.sample(200, random_state=0))
    np.testing.assert_allclose(table, sample, rtol=1e-12)


def test_the_lift_of_an_airfoil_from_200_runs(run, data, tmp_path):
    table = pd.read_csv(data / "tables" / "naca0012_lift.csv")
    gradients = pd.read_csv(data / "tables" / "naca0012_lift.grad.csv")
    true = np.linalg.svd(gradients, full_matrices=False)[2][0]
    flags = ["--target", "y", "--effort", "normal", "--json", "-o", tmp_path / "lift.fewdim"]
    others, scores, angles = table[600:], [], []
    others.to_csv(tmp_path / "others.csv", index=False)
    for start in (0, 200, 400):
        table[start : start + 200].to_csv(tmp_path / "runs.csv", index=False)
        first = json.loads(run("fit", tmp_path / "runs.csv", *flags).out)["components"][0]
        out = run("predict", tmp_path / "lift.fewdim", tmp_path / "others.csv").out
        errors = pd.read_csv(io.StringIO(out)).y.to_numpy() - others.y
        scores.append(1 - np.mean(errors**2) / np.var(others.y))
        angles.append(np.degrees(principal_angles(first, true)[0]))
    assert np.mean(scores) >= 0.95  # 0.97 is typical, and a linear fit reaches 0.93
    assert np.mean(angles) <= 7  # 4 is typical


def test_too_many_classes_for_the_memory_are_refused(refused, tmp_path, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=10**8))
    x = np.random.default_rng(0).random(4_000)
    pd.DataFrame({"x": x, "y": [f"kind {n % 500}" for n in range(len(x))]}).to_csv(
        table := tmp_path / "t.csv", index=False
    )
    assert "500 outputs" in refused("fit", table, "--target", "y")


def test_a_model_file_names_its_table_without_the_folder(beams):
    content = beams.model.read_bytes()
    assert b"from beams.csv" in content
    assert beams.table.parent.name.encode() not in content


def test_a_suggestion_on_a_logged_edge_is_the_tables_own_value(run, tmp_path):
    frame = pd.DataFrame({"ribs": np.linspace(3, 9, 25), "span": [1.0, 1.5, 2.0, 1.2, 1.7] * 5})
    frame.assign(sag=frame.span / frame.ribs).to_csv(table := tmp_path / "t.csv", index=False)
    run("fit", table, "--target", "sag", "--log", "ribs,sag", "-o", model := tmp_path / "m")
    assert run("suggest", model, "--minimize").out.splitlines()[1].split(",")[0] == "9.0"
