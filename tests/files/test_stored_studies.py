"""Tables of runs that a release wrote open whole, and their studies go on."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import fewdim
from fewdim._cli.main import main

STORED = Path(__file__).parent / "stored" / "studies"
READERS = {".csv": pd.read_csv, ".xlsx": pd.read_excel}


@pytest.mark.parametrize("name", ["run.csv", "run.xlsx", "python.csv"])
def test_the_command_line_goes_on_with_a_stored_table(name, tmp_path, capsys):
    table = Path(shutil.copy(STORED / name, tmp_path))
    goal = ["--minimize", "mass", "--limit", "sag<=5"]
    assert main(["next", str(table), "--space", str(STORED / "space.csv"), *goal]) == 0
    said = capsys.readouterr().err
    assert "17 runs: 12 done, 2 failed and 3 pending" in said
    assert "mass = 16.3768, sag = 4.92912" in said
    before, after = (READERS[table.suffix](path) for path in (STORED / name, table))
    pd.testing.assert_frame_equal(after.loc[before.index, before.columns], before)


def test_a_study_goes_on_with_a_stored_table():
    stored = pd.read_csv(STORED / "python.csv")
    space = fewdim.Space.read(STORED / "space.csv")
    study = fewdim.Study(space, minimize="mass", limits={"sag": (None, 5)}, random_state=0)
    study.tell(stored)
    pd.testing.assert_frame_equal(study.table[stored.columns], stored, check_dtype=False)
    assert study.best["mass"] == pytest.approx(16.376766710881718)
    assert list(study.ask().index) == [16]
