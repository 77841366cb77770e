"""Rewrite the fast solver's table and the first two figures of docs/poster.md.

Run it after changing the solver or the estimator's defaults:

    python benchmarks/refresh_poster_docs.py
"""

import shutil
import tempfile
import time
from pathlib import Path

from joblib import cpu_count

from fewdim._poster import experiment, table

DOCS = Path(__file__).resolve().parents[1] / "docs"
START, END = "<!-- fast: start -->", "<!-- fast: end -->"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        rows = experiment.reproduce(Path(folder), exact=False, progress=lambda *_: None)
        seconds = time.perf_counter() - start
        for name in ("figure1.png", "figure2.png"):
            shutil.copy(Path(folder, name), DOCS / "poster" / name)
    cores = "one core" if cpu_count() == 1 else f"{cpu_count()} cores"
    results = f"{table.as_text(rows)}\n\nThis run took {seconds:.0f} s on {cores}."
    page = DOCS / "poster.md"
    before, rest = page.read_text(encoding="utf-8").split(START)
    page.write_text(f"{before}{START}\n\n{results}\n\n{END}{rest.split(END)[1]}", encoding="utf-8")
    print(results)


if __name__ == "__main__":
    main()
