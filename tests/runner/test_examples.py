"""Each example drives its real solver, and a design that is pasted in gives what theory says."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fewdim._cli.main import main

EXAMPLES = Path(__file__).parents[2] / "examples"


def study(name, solver, designs, folder):
    if not shutil.which(solver):
        pytest.skip(f"needs {solver}")
    shutil.copytree(EXAMPLES / name, folder / name, ignore=shutil.ignore_patterns("*runs.*"))
    pd.DataFrame(designs).to_csv(folder / name / "runs.csv", index=False)
    config = str(folder / name / "study.toml")
    assert main(["run", "--config", config, "--budget", "4", "--parallel", "2"]) == 0
    runs = pd.read_csv(folder / name / "runs.csv")
    assert len(runs) == 4 and "run_error" not in runs
    return runs


def test_the_amplifier_in_ngspice(tmp_path):
    design = {"stage_current": 2, "follower_current": 3, "collector_drop": 4, "emitter_drop": 1}
    runs = study("amplifier", "ngspice", [design], tmp_path)
    thermal_voltage = 0.026
    assert runs.power[0] == pytest.approx(9 * (2 + 3), rel=0.05)
    assert runs.gain[0] == pytest.approx(20 * np.log10(4 / (1 + thermal_voltage)), abs=0.5)
    assert (runs.bandwidth > 0).all()


def test_the_cantilever_in_calculix(tmp_path):
    designs = {"root": [95, 60], "middle": [80, 60], "tip": [55, 40]}
    runs = study("cantilever", "ccx", designs | {"alloy": ["aluminium", "steel"]}, tmp_path)
    heights, is_steel = runs[list(designs)].to_numpy(), runs.alloy == "steel"
    mass = np.where(is_steel, 7.85e-9, 2.7e-9) * 300 * (heights**2 / 4).sum(axis=1)
    stiffness = np.where(is_steel, 210e3, 70e3)[:, None] * heights**4 / 48
    sag = (1000 * 300**3 * np.array([19, 7, 1]) / (3 * stiffness)).sum(axis=1)
    assert runs.mass.to_numpy() == pytest.approx(mass, rel=1e-5)
    assert runs.sag[:2].to_numpy() == pytest.approx(sag[:2], rel=0.05)
