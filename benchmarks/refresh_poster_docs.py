"""Rewrite the fast solver's results, the table and the first two figures of docs/poster.md.

Run it after changing the solver or the estimator's defaults:

    python benchmarks/refresh_poster_docs.py

The recipe's results are read from docs/poster/exact.csv. To renew them, replace that file and
figure3.png by the table.csv and figure3.png of `fewdim reproduce --exact`.
"""

import shutil
import tempfile
from pathlib import Path

import pandas as pd

from fewdim._poster import experiment

DOCS = Path(__file__).resolve().parents[1] / "docs"
START, END = "<!-- errors: start -->", "<!-- errors: end -->"
COPIED = {"table.csv": "fast.csv", "figure1.png": "figure1.png", "figure2.png": "figure2.png"}


def error_table(exact, fast):
    """The test errors in Markdown, from two tables that are indexed by r, n and the model."""
    sources = fast.published_test_mse, exact.test_mse, fast.test_mse
    lines = [
        "| r, n | Poster, L = 2 / 4 | Recipe, L = 2 / 4 | Fast, L = 2 / 4 | Defaults |",
        "|---|---|---|---|---|",
    ]
    for r, n in experiment.SETTINGS:
        pairs = [f"{errors[r, n, 'L=2']:.3g} / {errors[r, n, 'L=4']:.3g}" for errors in sources]
        lines.append(f"| {r}, {n} | {' | '.join(pairs)} | {fast.test_mse[r, n, 'defaults']:.3g} |")
    return "\n".join(lines)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        experiment.reproduce(Path(folder), exact=False, progress=lambda *_: None)
        for name, copy in COPIED.items():
            shutil.copy(Path(folder, name), DOCS / "poster" / copy)
    exact, fast = (
        pd.read_csv(DOCS / "poster" / name, index_col=["r", "n", "model"])
        for name in ("exact.csv", "fast.csv")
    )
    results = error_table(exact, fast)
    page = DOCS / "poster.md"
    before, rest = page.read_text(encoding="utf-8").split(START)
    page.write_text(f"{before}{START}\n\n{results}\n\n{END}{rest.split(END)[1]}", encoding="utf-8")
    print(results)


if __name__ == "__main__":
    main()
