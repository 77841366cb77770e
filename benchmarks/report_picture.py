"""Redraw docs/images/report.png: python benchmarks/report_picture.py. Needs Chromium on PATH."""

import shutil
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from fewdim._cli.main import main

ROOT = Path(__file__).parents[1]
WIDTH = 1080


def redraw(chromium, page):
    """The top of the page, through the first row of sliders."""
    table = ROOT / "examples" / "wing_weight.csv"
    if status := main(["fit", str(table), "--target", "weight", "--report", str(page), "--jobs=1"]):
        sys.exit(status)
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=chromium).new_page()
        tab.set_viewport_size({"width": WIDTH, "height": 2 * WIDTH})
        tab.goto(page.as_uri())
        tab.wait_for_selector(".control .line[d]", state="attached")
        box = tab.locator(".control").first.bounding_box()
        top = {"x": 0, "y": 0, "width": WIDTH, "height": box["y"] + box["height"] + 16}
        tab.screenshot(path=ROOT / "docs" / "images" / "report.png", clip=top)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        redraw(
            shutil.which("chromium") or sys.exit("chromium is not on PATH."), Path(folder, "r.html")
        )
