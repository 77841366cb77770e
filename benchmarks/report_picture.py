"""Redraw docs/images/report.png: python benchmarks/report_picture.py. Needs Chromium on PATH."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from fewdim._cli.main import main

ROOT = Path(__file__).parents[1]

# The top of the page, through the first row of pictures.
WINDOW = "1080,1010"

QUIET = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--hide-scrollbars",
]


def redraw(chromium, folder):
    page, shot = folder / "report.html", ROOT / "docs" / "images" / "report.png"
    table = ROOT / "examples" / "wing_weight.csv"
    if status := main(["fit", str(table), "--target", "weight", "--report", str(page), "--jobs=1"]):
        sys.exit(status)
    flags = [f"--user-data-dir={folder}/profile", f"--window-size={WINDOW}", f"--screenshot={shot}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # Chromium will not start as root otherwise
        flags.append("--no-sandbox")
    subprocess.run([chromium, *QUIET, *flags, page.as_uri()], check=True, capture_output=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        redraw(shutil.which("chromium") or sys.exit("chromium is not on PATH."), Path(temporary))
