"""--low-fidelity, on a fit and on a study."""

import json
import sys

import numpy as np
import pandas as pd
import pytest

import fewdim

SPACE = fewdim.Space(dict.fromkeys("abc", (0, 1)))
FIT = "fit", "costly.csv", "--target", "y", "--low-fidelity", "cheap.csv"
NEXT = "next", "runs.csv", "--space", "space.csv", "--minimize", "y", "--low-fidelity", "cheap.csv"


def rows(n, seed, shift=0.0):
    X = SPACE.sample(n, seed)
    return X.assign(y=np.sin(5 * X.a - 3 * X.b) + X.c + shift, z=X.a + X.c)


COSTLY, CHEAP = rows(12, 0), rows(60, 1, shift=-5).drop(columns="z")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    COSTLY.drop(columns="z").to_csv("costly.csv", index=False)
    CHEAP.to_csv("cheap.csv", index=False)
    (tmp_path / "space.csv").write_text("input,lower,upper\na,0,1\nb,0,1\nc,0,1\n")


@pytest.mark.filterwarnings("ignore:With 12 distinct rows")
def test_a_studys_untidy_table_gives_the_model_of_the_clean_rows(run, refused):
    COSTLY.to_csv("costly.csv", index=False)
    lost = SPACE.sample(2, 2).assign(y=["failed", None], run_error=["It crashed.", None])
    untidy = pd.concat([CHEAP.assign(y=CHEAP.y.map(lambda y: str(y).replace(".", ","))), lost])
    untidy = untidy.iloc[:, ::-1].rename(columns={"a": "A", "b": "b (mm)"})
    untidy.to_csv("cheap.csv", index=False, sep=";", decimal=",")
    result = run(*FIT, "--target", "z", "--space", "space.csv", "--json", "-o", "m.fewdim")
    assert json.loads(result.out)["low_fidelity"]["n_rows"] == 60
    assert "cheap.csv: Left out 2 failed or pending runs" in result.err
    assert "cheap.csv: The cheap runs have no 'z'" in result.err
    X, model = COSTLY[list("abc")], fewdim.load("m.fewdim")
    clean = fewdim.MultiIndexRegressor(effort="quick", random_state=0)
    clean.fit(X, COSTLY[["y", "z"]], low_fidelity=(CHEAP, CHEAP[["y"]]))
    new = SPACE.sample(20, 3)
    assert model.predict(new) == pytest.approx(clean.predict(new), abs=1e-3)
    with pytest.raises(ValueError, match="cheap runs cannot be bootstrapped"):
        fewdim.bootstrap(model, X, COSTLY[["y", "z"]])
    report = run("report", "m.fewdim", "costly.csv", "-o", "r.html", "--bootstrap", 5)
    assert report.status == 2 and "cannot be bootstrapped" in report.err


@pytest.mark.parametrize("command", [FIT, NEXT])
@pytest.mark.parametrize(
    ("cheap", "message"),
    [
        (CHEAP.drop(columns="b"), "has no column 'b'"),
        (CHEAP.drop(columns="y"), "at least one of the outputs"),
        (CHEAP.assign(c=1000 * CHEAP.c), "same units"),
        (CHEAP.assign(y="failed"), "has failed or is pending"),
        (CHEAP.assign(a=["wide", *CHEAP.a[1:]]), "'wide'"),
        (COSTLY, "very same rows"),
    ],
)
def test_a_wrong_table_is_named(refused, command, cheap, message):
    COSTLY.to_csv("runs.csv", index=False)
    cheap.to_csv("cheap.csv", index=False)
    line = refused(*command)
    assert "cheap.csv" in line and message in line


def test_units_that_differ_in_the_header(refused):
    COSTLY.rename(columns={"a": "a (cm)"}).drop(columns="z").to_csv("costly.csv", index=False)
    CHEAP.rename(columns={"a": "a (in)"}).to_csv("cheap.csv", index=False)
    assert "cheap.csv has 'a (in)' for the input 'a (cm)'" in refused(*FIT)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((*FIT[:-1], "./costly.csv"), "same file"),
        ((*NEXT[:-1], "runs.csv"), "same file"),
        ((*FIT, "-o", "cheap.csv"), "also an input"),
        ((*FIT, "--report", "cheap.csv"), "also an input"),
        ((*FIT, "--report", "r.html", "--bootstrap", 5), "cannot be bootstrapped"),
        ((*FIT, "--depth", 3), "with --depth"),
        ((*FIT, "--classify"), "holds classes"),
    ],
)
def test_what_cannot_go_with_it(refused, words, message):
    assert message in refused(*words)


def test_a_config_file_gives_the_runs_of_the_library(run, tmp_path, monkeypatch):
    code = "import math; print('y =', math.sin(5 * {a} - 3 * {b}) + {c})"
    settings = {"runs": "runs.csv", "space": "space.csv", "low-fidelity": "cheap.csv"}
    settings |= {"minimize": "y", "budget": 6, "command": [sys.executable, "-c", code]}
    (tmp_path / "s.toml").write_text(
        "\n".join(f"{k} = {json.dumps(v)}" for k, v in settings.items())
    )
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert run("run", "--config", "../s.toml").status == 0
    table = pd.read_csv("../runs.csv")
    study = fewdim.Study(SPACE, minimize="y", budget=6, low_fidelity=CHEAP, random_state=0)
    assert table.loc[0, list("abc")].tolist() == pytest.approx(study.ask().iloc[0], abs=0.01)
    status = json.loads(run("status", "--config", "../s.toml", "--json").out)
    assert status["done"] == 6 and -1 <= status["best"]["y"] < -0.95


def test_a_cheap_workbook_keeps_its_own_sheet_and_its_folder_to_itself(run, tmp_path):
    COSTLY.drop(columns="z").to_excel("costly.xlsx", sheet_name="Solver", index=False)
    pd.concat([CHEAP, SPACE.sample(1, 2)]).to_excel("cheap.xlsx", index=False)
    cheap = "--low-fidelity", tmp_path / "cheap.xlsx", "-o", "m.fewdim"
    assert run("fit", "costly.xlsx", "--target", "y", "--sheet", "Solver", *cheap).status == 0
    saved = (tmp_path / "m.fewdim").read_bytes()
    assert b"cheap.xlsx: Left out 1 failed" in saved
    assert tmp_path.name.encode() not in saved
