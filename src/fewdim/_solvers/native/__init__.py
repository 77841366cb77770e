"""The compiled solver. An install without a C compiler lacks it, and numpy then takes its place."""

import warnings
from functools import cache

try:
    from fewdim._solvers.native import _native
except (ImportError, TypeError, ValueError):
    # Cython raises the last two if scipy's BLAS has other signatures than it was built against, as
    # with 64-bit integers, or if a type has another size.
    solver = None
else:
    solver = _native


@cache
def warn_if_missing() -> None:
    """Warn once in a process."""
    if solver is None:
        warnings.warn(
            "Fits are slower than they could be, because this install of fewdim lacks its compiled "
            "solver, or has one that does not suit this scipy. Install fewdim again where there "
            "are a C compiler and Python's headers.",
            stacklevel=2,
        )
