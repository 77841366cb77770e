"""Store small model files of the present format, with their predictions, for the tests.

Run it once after raising the format version. The files of earlier formats must stay as they are.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from fewdim._cli.main import main
from fewdim._files.container import FORMAT

MODELS = {
    "regressor": ("--target y --drop grade --log load,y", "--indices --interval 0.9"),
    "classifier": ("--target grade --drop y", "--indices"),
}

if __name__ == "__main__":
    folder = Path(__file__).parent / "stored" / f"format_{FORMAT}"
    folder.mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    random = np.random.default_rng(0)
    span, load = random.uniform(1, 3, (2, 40)).round(3)
    alloy = random.choice(["brass", "steel", "tin"], 40)
    y = (load**2 * (1 + np.square(span - 2) + (alloy == "tin"))).round(3)
    grade = np.where(y > np.median(y), "high", "low")
    table = pd.DataFrame({"span": span, "load": load, "alloy": alloy, "y": y, "grade": grade})
    table.to_csv("table.csv", index=False)
    for name, (fit, predict) in MODELS.items():
        assert main(f"fit table.csv {fit} --effort quick --jobs 1 -o {name}.fewdim".split()) == 0
        assert main(f"predict {name}.fewdim table.csv {predict} -o {name}.csv".split()) == 0
