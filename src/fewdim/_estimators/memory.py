"""Refuse a fit that cannot fit in memory, before it allocates any."""

import math
from numbers import Integral
from typing import Any

from fewdim._fit.config import EFFORTS
from fewdim._memory import require_memory

# Counts of float64 arrays alive at once, rounded up from measured fits.
ARRAYS_PER_ROW, COPIES_OF_Y, COPIES_OF_ROWS_IN_USE = 16, 4, 2
# Networks alive at once, each of `width` rows of weights, and square matrices of the width.
NETWORKS, SQUARES = 200, 8


def check_memory(X: Any, y: Any, width: Any, with_gradients: bool) -> None:
    """Raise a MemoryError with the estimate if the fit needs more memory than is free.

    Only shapes are read. Input without one, such as a list, is in memory already in a larger form.
    """
    if len(getattr(X, "shape", ())) != 2:
        return
    (n, d), outputs = X.shape, math.prod(getattr(y, "shape", ())[1:])
    config = EFFORTS["normal"]
    K = int(width) if isinstance(width, Integral) else config.width
    numbers = n * (ARRAYS_PER_ROW + COPIES_OF_Y * outputs * (1 + d * with_gradients))
    numbers += COPIES_OF_ROWS_IN_USE * min(n, config.max_train_rows + config.max_test_rows) * d
    numbers += COPIES_OF_Y * min(n, config.projection_rows) * outputs * max(min(d, NETWORKS), K)
    numbers += NETWORKS * K * (d + outputs) + SQUARES * K * K
    types = getattr(X, "dtypes", [getattr(X, "dtype", None)])
    if set(map(str, set(types))) not in ({"float32"}, {"float64"}):
        numbers += n * d  # it has to be converted
    require_memory(
        8 * numbers,
        f"A fit of {n:,} rows, {d:,} inputs and {outputs:,} output{'s' * (outputs != 1)} at "
        f"width {K:,}",
    )
