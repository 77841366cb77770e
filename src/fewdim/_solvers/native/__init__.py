"""The compiled solver. An install without a C compiler lacks it, and numpy then takes its place."""

import warnings
from functools import cache

try:
    from fewdim._solvers.native import _native
except ImportError:
    solver = None
else:
    solver = _native


@cache
def warn_if_missing() -> None:
    """Warn once in a process."""
    if solver is None:
        warnings.warn(
            "Fits are slower than they could be, because this install of fewdim lacks its compiled "
            "solver. Install fewdim again where there are a C compiler and Python's headers.",
            stacklevel=2,
        )
