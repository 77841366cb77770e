"""Loading matplotlib to draw into files, which needs no backend."""

import os
import sys
from contextlib import suppress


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
