"""Store small model files with their answers, for test_stored.py.

After raising the format version to N, run ``python tests/files/store_model.py N``. A file that is
already in the folder is kept, since it stands for what users of that format have on their disks.

For each model NAME, the folder gets the model `NAME.fewdim`, and `NAME.json` with the
model's answers for the first rows of a table, in Python and on the command line.
"""

import argparse
import io
import json
import os
from contextlib import redirect_stdout, suppress
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import fewdim
from fewdim._cli.main import main

ATTRIBUTES = [
    *("rank_", "components_", "loadings_", "mean_", "scale_", "cv_score_", "rank_scores_"),
    *("rank_scores_se_", "feature_importances_", "output_scores_", "output_importances_"),
    *("best_params_", "n_features_in_", "feature_names_in_", "encoded_names_", "classes_"),
    *("subspace_.singular_values", "subspace_.basis"),
]

# The rows that answers are kept for.
ROWS = 6

NUMBERS = ["span", "load", "angle"]

# For each model: its table, and the flags of `fewdim fit`.
COMMANDS = {
    "regressor": ("table.csv", "--target y --drop grade --log load,y"),
    "classifier": ("table.csv", "--target grade --drop y"),
    "categories": (
        "runs.csv",
        "--target mass --inputs span,load,alloy,finish,coated --log load,mass",
    ),
    "outputs": (
        "runs.csv",
        "--target mass --target lift --inputs span,load,angle --log span,mass",
    ),
    "gradients": (
        "runs.csv",
        "--target drag --inputs span,load,angle --log load --gradients slopes.csv "
        "--weights weight --groups batch",
    ),
    "three_classes": ("runs.csv", "--target size --inputs span,load,alloy --log load"),
    "rank_0": ("runs.csv", "--target noise --inputs span,load,finish --rank 0"),
    "no_header": ("no_header.csv", "--target 3 --log 1"),
    "imputing": ("runs.csv", "--target mass --inputs span,load,weight --log auto --impute --na 3"),
    "numbered_levels": ("runs.csv", "--target drag --inputs span,weight --categorical weight"),
    "counts": ("runs.csv", "--target weight --inputs span,alloy --loss poisson --rank 1"),
    "robust": ("runs.csv", "--target mass --inputs span,load --loss huber"),
    "curve": ("curves.csv", "--target t* --inputs span,load,angle"),
    "count_curve": ("curves.csv", "--target n* --inputs span,load,angle --loss poisson"),
    "neighbours": ("curves.csv", "--target t5 --inputs span,load,bent --impute"),
}


def write_tables():
    random = np.random.default_rng(0)
    span, load = random.uniform(1, 3, (2, 40)).round(3)
    alloy = random.choice(["brass", "steel", "tin"], 40)
    y = (load**2 * (1 + np.square(span - 2) + (alloy == "tin"))).round(3)
    grade = np.where(y > np.median(y), "high", "low")
    table = pd.DataFrame({"span": span, "load": load, "alloy": alloy, "y": y, "grade": grade})

    angle = random.uniform(-1, 1, 40).round(3)
    finish = random.choice(["matt", "gloss"], 40)
    coated = random.choice(["TRUE", "FALSE"], 40)
    runs = table[["span", "load", "alloy"]].assign(
        angle=angle,
        finish=finish,
        coated=coated,
        mass=y * (1 + 0.5 * (finish == "matt")) * (1 + 0.3 * (coated == "TRUE")),
        lift=np.abs(angle) - span + 0.02 * random.normal(size=40),
        drag=np.square(span - angle) + load,
        size=np.array(["small", "medium", "large"])[np.argsort(np.argsort(y)) * 3 // 40],
        noise=random.normal(size=40),
        weight=random.integers(1, 4, 40),
        batch=[f"b{row // 4}" for row in range(40)],
    )
    slopes = pd.DataFrame({"span": 2 * (span - angle), "load": 1.0, "angle": 2 * (angle - span)})
    times = np.linspace(0, 1, 12)
    curves = runs[NUMBERS].assign(
        bent=np.where(np.arange(40) % 5 == 1, np.nan, np.square(span - 2)),
        **{f"t{k}": load * np.exp(-span * t) for k, t in enumerate(times)},
        **{f"n{k}": random.poisson(4 * load * np.exp(-t)) for k, t in enumerate(times)},
    )
    tables = {
        "table.csv": table,
        "curves.csv": curves,
        "runs.csv": runs,
        "slopes.csv": slopes,
        "no_header.csv": runs[[*NUMBERS, "drag"]],
    }
    for name, frame in tables.items():
        if not Path(name).exists():
            frame.round(6).to_csv(name, index=False, header=name != "no_header.csv")


def write_models():
    for name, (table, flags) in COMMANDS.items():
        if not Path(f"{name}.fewdim").exists():
            printed(f"fit {table} {flags} --effort quick --jobs 1 -o {name}.fewdim")

    runs = pd.read_csv("runs.csv")
    X, labels = runs[NUMBERS], runs["size"].map({"small": -1, "medium": 5, "large": 20})
    fits = {
        "python_array": (fewdim.MultiIndexRegressor, X.to_numpy(), runs.drag.to_numpy()),
        "python_frame": (fewdim.MultiIndexRegressor, X, runs[["lift", "drag"]]),
        "python_labels": (fewdim.MultiIndexClassifier, X, labels),
        "python_encoded": (
            partial(fewdim.MultiIndexRegressor, log_features=["load"], log_target=True),
            runs[["span", "load", "alloy"]],
            runs.mass,
        ),
    }
    for name, (estimator, inputs, y) in fits.items():
        if not Path(f"{name}.fewdim").exists():
            estimator(effort="quick", cv=3, random_state=1).fit(inputs, y).save(f"{name}.fewdim")
    if not Path("default_effort.fewdim").exists():
        fewdim.MultiIndexRegressor(random_state=1).fit(X, runs.drag).save("default_effort.fewdim")


def write_answers():
    # For each model: the table that it is asked about, and the columns that Python passes to it.
    asked = {name: (table, None) for name, (table, _) in COMMANDS.items()} | {
        "no_header": ("no_header.csv", [0, 1, 2]),
        "python_array": ("no_header.csv", [0, 1, 2]),
        "python_frame": ("runs.csv", NUMBERS),
        "python_labels": ("runs.csv", NUMBERS),
        "python_encoded": ("runs.csv", ["span", "load", "alloy"]),
        "default_effort": ("runs.csv", NUMBERS),
    }
    for name, (table, columns) in asked.items():
        if Path(f"{name}.json").exists():
            continue
        model = fewdim.load(f"{name}.fewdim")
        header = table != "no_header.csv"
        flags = "--indices" if hasattr(model, "classes_") else "--indices --interval 0.9"
        command = f"predict {name}.fewdim {table} {flags}"
        question = {"table": table, "header": header, "columns": columns, "rows": ROWS}
        stored = {
            "question": question,
            "command": command,
            "printed": printed(command).splitlines()[: 1 + ROWS],
            "type": "MultiIndexClassifier" if hasattr(model, "classes_") else "MultiIndexRegressor",
            "params": model.get_params(),
            **answers(model, asked_rows(Path(), **question)),
        }
        lines = [f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in stored.items()]
        Path(f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")

    # The whole output for the table that the first two models share.
    for name, flags in {"regressor": "--indices --interval 0.9", "classifier": "--indices"}.items():
        if not Path(f"{name}.csv").exists():
            printed(f"predict {name}.fewdim table.csv {flags} -o {name}.csv")


def asked_rows(folder, table, header, columns, rows):
    """A table's first rows: a frame if it has a header, and otherwise an array."""
    frame = pd.read_csv(folder / table, header=0 if header else None, nrows=rows)
    frame = frame if columns is None else frame[columns]
    return frame if header else frame.to_numpy()


def answers(model, X):
    """All that a model says about itself and about rows X, as plain data."""
    indices = model.transform(X)
    found = {
        "predict": model.predict(X),
        "transform": indices,
        "link": model.link(indices),
        "predict_gradient": model.predict_gradient(X),
        "get_feature_names_out": model.get_feature_names_out(),
        "network_.predict": model.network_.predict(model.mean_ + np.diag(model.scale_)),
    }
    if hasattr(model, "classes_"):
        found["predict_proba"] = model.predict_proba(X)
    else:
        found["predict_interval"] = model.predict_interval(X)
        found["predict_interval at 0.5"] = model.predict_interval(X, 0.5)
        with suppress(ValueError):  # format 1 has none of these
            found["std"] = model.predict(X, return_std=True)[1]
            found["extrapolates"] = model.extrapolates(X)
            found["summary"] = model.summary().to_numpy()
            found["sample_y"] = model.sample_y(X, 2, random_state=0)
    for name in ATTRIBUTES:
        owner, _, field = name.rpartition(".")
        found[name] = getattr(getattr(model, owner) if owner else model, field, None)
    return json.loads(json.dumps(found, default=lambda array: array.tolist()))


def printed(command):
    """What a command writes to standard output."""
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), encoding="utf-8")) as output:
        assert main(command.split()) == 0, command
    output.seek(0)
    return output.read()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("format", type=int, help="the format version that fewdim now writes")
    folder = Path(__file__).parent / "stored" / f"format_{parser.parse_args().format}"
    folder.mkdir(parents=True, exist_ok=True)
    os.chdir(folder)  # a model records its table's path, which must not be this machine's
    write_tables()
    write_models()
    write_answers()
