"""The changes in the unknown inputs that the measurements cannot see.

Let J be the slopes of the whitened residuals, for steps of one standard deviation of the prior.
Along a singular vector of J with the value s, the measurements divide the prior's spread by
``sqrt(1 + s^2)``. So where s is under 1, they say less than the prior did. The model's inactive
directions have s = 0, and so have all but N directions when only N values were measured.

Slopes do not show what curvature or a bound determines, so the posterior must be wide there too.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.linalg import qr
from scipy.sparse.csgraph import connected_components

from fewdim._math.arrays import Array
from fewdim._space.domain import Domain
from fewdim._text.wording import named

# A slope is a difference over this much of the prior's probability, to each side.
STEP = 0.01
# A direction with less of the prior's variance than this is held by an equality.
HELD = 1e-9
# This is added to a standard deviation that divides, since a held input has none.
LEAST_SPREAD = HELD**3
# A direction is determined after all if the posterior has under this share of the prior's spread.
NARROWED = 0.25
# An input with a smaller weight than this in a direction is not named as part of it.
NOTABLE = 0.2


def undetermined(
    residuals: Callable[[Array], Array], domain: Domain, prior: Array, posterior: Array
) -> pd.DataFrame:
    """A row for each such direction at a typical row of the posterior. Both samples are (n, k).

    A choice has no direction, and is left out.
    """
    inputs = np.flatnonzero(~domain.unordered & (np.ptp(prior, axis=0) > 0))
    names = [domain.names[at] for at in inputs]
    if not names:
        return pd.DataFrame()

    def places(U: Array) -> Array:
        logged = [item.kind == "log" for item in domain.free]
        return np.where(logged, U, domain.values(U))[:, inputs]

    offsets = (posterior - np.median(posterior, axis=0)) / (posterior.std(axis=0) + LEAST_SPREAD)
    u = posterior[np.square(offsets).sum(axis=1).argmin()]
    counts = np.array([item.count for item in domain.free])
    steps = np.diag(np.maximum(STEP, 1 / counts))[inputs]
    above, below, sample = (u + steps).clip(0, 1), (u - steps).clip(0, 1), places(prior)
    unit = sample.std(axis=0) + LEAST_SPREAD
    lengths = np.diagonal(places(above) - places(below)) / unit
    J = (residuals(above) - residuals(below)).T / np.where(lengths > 0, lengths, np.inf)
    correlation = np.atleast_2d(np.corrcoef(sample.T)) if domain.constrained else np.eye(len(names))
    variances, axes = np.linalg.eigh(np.nan_to_num(correlation))
    L = axes[:, variances > HELD] * np.sqrt(variances[variances > HELD])
    # The rows of zeros complete the basis when there are fewer measurements than inputs.
    _, singular, Vt = np.linalg.svd(np.vstack([J @ L, 0 * L]), full_matrices=False)
    flat, found = Vt[singular < 1], places(posterior) / unit
    along = (found - found.mean(axis=0)) @ np.linalg.pinv(L).T @ flat.T
    left, turned = np.linalg.eigh(along.T @ along / len(along))
    return pd.DataFrame(_simplest(turned.T[left > NARROWED**2] @ flat @ L.T), columns=names)


def _simplest(V: Array) -> Array:
    """Unit rows with the span of V's, each with an input that the others leave alone."""
    if not len(V):
        return V
    pivots = np.sort(qr(V, mode="r", pivoting=True)[1][: len(V)])
    V = np.linalg.solve(V[:, pivots], V)
    return np.asarray(V / np.linalg.norm(V, axis=1, keepdims=True))


def in_words(directions: pd.DataFrame) -> str:
    """What the directions leave open, as one or more sentences."""
    involved = (directions.abs() >= np.minimum(NOTABLE, directions.abs().max(axis=1).min())).values
    groups = connected_components(involved.T @ involved, directed=False)[1]
    alone, sentences = [], []
    for group in np.unique(groups[involved.any(axis=0)]):
        names = list(directions.columns[groups == group])
        if len(names) == 1:
            alone += names
        else:
            sentences.append(
                f"The measurements determine {named(names)} only in combination: a change in one "
                "can make up for a change in another."
            )
    if alone:
        sentences.insert(0, f"The measurements say less than the space does about {named(alone)}.")
    return " ".join(sentences)
