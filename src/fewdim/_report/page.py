"""What every page shares: its template, its file, and the loading of matplotlib."""

import base64
import hashlib
import math
import os
import re
import sys
from contextlib import suppress
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

import jinja2

from fewdim._data.writing import replacing

# Controls, marks that reorder a line, and halves of characters, which UTF-8 cannot hold.
_UNSHOWN = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def filled(template: str, is_scripted: bool = False, **content: object) -> str:
    """The page from a template that extends ``page.html``. A user's text stays text in it."""
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("fewdim._report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: _UNSHOWN.sub("\ufffd", value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters["number"] = number
    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    # The page allows only the script that has this hash, so no other text in it can run.
    script = files("fewdim._report").joinpath("page.js").read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    own = {
        "version": version("fewdim"),
        "is_scripted": is_scripted,
        "script": script,
        "script_hash": digest,
    }
    return pages.get_template(template).render(content | own)


def number(value: float) -> str:
    """With all of its digits, as the script reads it. A missing one is empty."""
    if math.isnan(value):
        return ""
    return repr(float(value)).removesuffix(".0").replace("inf", "Infinity")


def write_page(path: Path, page: str) -> None:
    with replacing(path) as file:
        file.write(page.encode())


def load_matplotlib() -> None:
    """Import it even if MPLBACKEND names a missing package, as it may in a notebook's shell."""
    if "matplotlib" in sys.modules or not os.environ.get("MPLBACKEND"):
        return
    backend = os.environ.pop("MPLBACKEND")
    try:
        import matplotlib
    finally:
        os.environ["MPLBACKEND"] = backend
    with suppress(ValueError):
        matplotlib.rcParams["backend"] = backend
