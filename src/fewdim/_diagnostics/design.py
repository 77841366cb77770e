"""Designs that cannot answer: inputs that depend on each other, or are varied too little."""

from collections.abc import Iterator, Sequence

import numpy as np

from fewdim._diagnostics.observed import Observed
from fewdim._fit.clusters import n_levels, standardized
from fewdim._math.arrays import Array
from fewdim._model.finding import Finding
from fewdim._text.wording import counted, named

# The most numeric inputs that are checked. The time grows with their square.
MOST_INPUTS = 300
# A direction of the standardised inputs is thin if its standard deviation is under this share of
# the least that independent inputs give, 1 - sqrt(d / n). A pair then correlates by 0.999.
THIN = 0.03
# Rows beyond one for each input. With fewer, chance alone gives thin directions.
SPARE_ROWS = 4
# The least standard deviation of a dependence, which allows for single precision.
EXACT = 1e-6
# An input is named if its squared part in the dependences is this share of the largest.
INVOLVED = 0.01
# If two inputs would be moved together in this many rows by chance, none is by design: e^-10.
EXPECTED_TOGETHER = 10
# The importance from which an input's unseen curvature is worth a finding.
MATTERS = 0.05


class DesignMatrix:
    """The distinct, complete rows of the numeric inputs that vary, without the rows `left_out`.

    If it is `unlogged`, it lacks the logarithms that the fit chose.
    """

    def __init__(
        self, observed: Observed, left_out: Sequence[int] = (), unlogged: bool = False
    ) -> None:
        inputs = list(observed.numeric_inputs())
        inputs = inputs if len(inputs) <= MOST_INPUTS else []
        places = np.array([at for _, at in inputs], dtype=np.intp)
        rows = np.setdiff1d(observed.judged, left_out)
        if unlogged and inputs:
            X = observed.encoder.unlogged(observed.values[rows])[:, places]
        else:
            X = observed.values[np.ix_(rows, places)]
        X = X[~np.isnan(X).any(axis=1)].astype(np.float64)
        X = X[list({row.tobytes(): at for at, row in enumerate(X)}.values())]
        varies = (X[:1] != X).any(axis=0)
        self.X, self.places = X[:, varies], places[varies]
        self.names = np.array([column.name for column, _ in inputs], dtype=object)[varies]
        self.is_binary = n_levels(self.X) == 2
        self.n_encoded = len(observed.encoder.owners)


def dependences(design: DesignMatrix) -> tuple[Array, list[Finding]]:
    """The linear dependences among the inputs, and a finding if there are any.

    They are the rows of A, of shape (k, encoded columns + 1). On the training rows, each entry of
    ``A @ [x, 1]`` has mean 0 and a standard deviation of at most 1.
    """
    (n, d), none = design.X.shape, np.zeros((0, design.n_encoded + 1))
    if d < 2 or n < d + SPARE_ROWS:
        return none, []
    Z, mean, scale = standardized(design.X)
    variances, directions = np.linalg.eigh(Z.T @ Z / n)
    spreads = np.sqrt(np.maximum(variances, EXACT**2))
    if not (thin := spreads < THIN * (1 - np.sqrt(d / n))).any():
        return none, []
    normals = directions[:, thin].T / spreads[thin, None] / scale
    A = np.zeros((len(normals), design.n_encoded + 1))
    A[:, design.places], A[:, -1] = normals, -normals @ mean
    parts = np.square(directions[:, thin]).sum(axis=1)
    involved = parts >= INVOLVED * parts.max()
    if np.isin(design.X[:, involved], (0, 1)).all() and _spell_categories(design.X[:, involved]):
        return A, []
    names, total = tuple(design.names[involved]), design.X[:, involved].sum(axis=1)
    if len(A) == 1 and np.std(total / scale[involved].min()) < THIN * np.sqrt(len(names)):
        how = f"always sum to about {total.mean():.3g}"
    else:
        how = f"move together, in {counted(len(A), 'linear relation')}"
    message = (
        f"The inputs {named(names)} {how}. The rows cannot tell their effects apart, so their "
        "importances are not unique, and a prediction holds only for rows that do the same. "
        "Suggestions keep to it. If they can vary separately, add such rows."
    )
    return A, [Finding("dependent_inputs", message, columns=names)]


def poor_design(design: DesignMatrix, importances: dict[str, float]) -> Iterator[Finding]:
    """Findings on the interactions and the curvature that the rows cannot show."""
    if not design.X.size:
        return
    if names := tuple(design.names[_never_moved_together(design)]):
        message = (
            f"The inputs {named(names)} are never varied together, so the rows cannot show how "
            "they interact, and neither can the score. Add rows that change several at once."
        )
        yield Finding("poor_design", message, columns=names)
    # A column of 0 and 1 is taken for a switch, which has nothing between its values.
    two_levels = design.is_binary & ~np.isin(design.X, (0, 1)).all(axis=0)
    if names := tuple(name for name in design.names[two_levels] if importances[name] >= MATTERS):
        message = (
            f"The rows hold only two values of {named(names)}, so they cannot show curvature "
            "between them. Add a third value, or if there can be none, declare a category "
            "(--categorical, or categorical_features)."
        )
        yield Finding("poor_design", message, columns=names)


def _spell_categories(X: Array) -> bool:
    """Whether columns of 0 and 1 could be indicators: each has another that it never meets."""
    return bool((X.T @ X == 0).any(axis=1).all())


def _never_moved_together(design: DesignMatrix) -> Array:
    """(d,) the inputs with a partner, such that no row has both off their commonest values.

    It counts if that holds for every pair, or if chance cannot explain it. Two columns of two
    values each do not count, since a category's indicators are like that.
    """
    commonest = [v[c.argmax()] for v, c in (np.unique(x, return_counts=True) for x in design.X.T)]
    moved = np.not_equal(design.X, commonest).astype(np.float64)
    together, counts = moved.T @ moved, moved.sum(axis=0)
    is_clear = np.outer(counts, counts) / len(moved) >= EXPECTED_TOGETHER
    is_clear |= moved.sum(axis=1).max() <= 1
    both_binary = np.outer(design.is_binary, design.is_binary)
    return np.asarray(((together == 0) & is_clear & ~both_binary).any(axis=1))
