"""Values of the target that lie far from what the other rows predict.

Such a value need not stand apart in its column, which is all that `outliers` looks at.
"""

from collections.abc import Iterator

import numpy as np

from fewdim._data.encoding.frames import rows_text
from fewdim._diagnostics.observed import Observed
from fewdim._diagnostics.outliers import ROBUST_LOSS
from fewdim._fit.huber.judge import REJECTION, robust_scale
from fewdim._fit.scaling import mean_and_spread
from fewdim._math.arrays import Array
from fewdim._model.finding import Finding
from fewdim._text.wording import counted, named

# Gross errors are reported if they take this much from the held-out R². Most fits without noise
# have a few errors far larger than the rest, which do no harm.
COSTLY = 0.25
# Fewer held-out rows say little about the scale of the errors.
LEAST_ROWS = 30


def gross_errors(observed: Observed, held_out: Array, known: list[int]) -> Iterator[Finding]:
    """A finding if a few held-out errors spoil a fit of least squares.

    `held_out` (n, outputs) is NaN on the rows that were never held out. The `known` rows have a
    finding already.
    """
    if observed.is_classification or observed.has_counts or observed.rejected is not None:
        return
    rows = np.flatnonzero((observed.weights > 0) & ~np.isnan(held_out[:, 0]))
    if len(rows) < LEAST_ROWS:
        return
    Y, F, weights = observed.Y[rows], held_out[rows], observed.weights[rows]
    spread = mean_and_spread(observed.Y, rows, weights)[1]
    errors = (Y - F) / np.where(spread > 0, spread, np.inf)
    costs = weights[:, None] / weights.sum() * errors**2
    if costs.sum(axis=0).mean() < COSTLY:
        return
    gross = _are_gross(Y, F)
    if known:
        # A spoiled fit misses good values too, so a value must also be far from the median.
        gross &= _are_gross(Y, np.median(Y, axis=0)) & ~np.isin(rows, known)[:, None]
    if (cost := (costs * gross).sum(axis=0).mean()) < COSTLY:
        return
    at = rows[gross.any(axis=1)]
    names = tuple(observed.target_names[k] for k in np.flatnonzero(gross.any(axis=0)))
    message = (
        f"The other rows predict {counted(int(gross.sum()), 'value')} of {named(names)} very "
        f"badly, on {rows_text(observed.index, at)}, and that takes {cost:.2f} from the held-out "
        f"R². Look there for failed runs or mistakes. Or {ROBUST_LOSS}"
    )
    yield Finding("outliers", message, tuple(at.tolist()), names)


def _are_gross(Y: Array, F: Array) -> Array:
    """(n, m) the errors that Huber's loss would reject, less those of a merely skewed target.

    A target that is never negative often has a long tail, so it is judged on a logarithmic scale.
    One that mostly has a single value is not judged at all.
    """
    low, median, high = np.quantile(Y, [0.25, 0.5, 0.75], axis=0)
    positive = Y.min(axis=0) >= 0
    unit = np.where(positive & (median > 0), median, np.inf)
    Y, F = (np.where(positive, np.log1p(np.maximum(A, 0) / unit), A) for A in (Y, F))
    errors = Y - F - np.median(Y - F, axis=0)
    return np.asarray((np.abs(errors) > REJECTION * robust_scale(errors)) & (high > low))
