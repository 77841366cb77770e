"""Each input's share of the variance of a model's predictions on a table's rows.

An input's effect is ``T_j = E (f(x) - f(x'))^2 / 2``, where x is a row of the table and x' is x
with input j taken from another row. Its share is ``T_j / sum(T)``. For independent inputs these
are the total Sobol indices, scaled to sum to 1.

Swapping one of two inputs that move together makes rows that never occur, where large slopes that
should cancel do not. So such *tied* inputs are swapped together, and they divide the effect of
that in proportion to their own.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.stats.qmc import Sobol

from fewdim._math.arrays import Array
from fewdim._model.fitted import FittedModel
from fewdim._questions.anova import total_effect

# Pairs of rows behind an effect, which give a share to about a hundredth.
PAIRS = 2048
# The steepest inputs get all the pairs. The rest get as many again between them, but at least this.
FULLY_MEASURED, FEWEST_PAIRS = 32, 16
# Inputs are tied from this correlation, at which each holds about two thirds of the other.
TIED = 0.8
# They are also tied if, with all the other inputs held, each holds nine tenths of the other. Chance
# does not give that, once there are this many more rows than columns.
PARTIALLY_TIED, SPARE_ROWS = 0.95, 20
# Keeps the correlations invertible, as those of a category's indicators are not.
JITTER = 1e-6
# The steepest encoded columns, among which ties are sought. The time grows with their square.
MOST_TIED = 1000


@dataclass(frozen=True)
class Effects:
    """The effects T, of shape (inputs, outputs), and the positions of the inputs in each tie."""

    values: Array
    ties: list[Array]


def effects(
    fitted: FittedModel, X: Array, weights: Array, respond: Callable[[Array], Array]
) -> Effects:
    """The effects on encoded rows X (n, d), for `respond` from indices to values (n, outputs)."""
    numeric, owners = fitted.numeric, fitted.encoder.owners
    Z, components = numeric.indices(X), numeric.components
    levels = Sobol(2, scramble=False).random(PAIRS) + 0.5 / PAIRS
    rows, partners = at_quantiles(Z[:, 0], weights, levels).T
    F = respond(Z)[rows]

    def effect(inputs: Array, count: int = PAIRS) -> Array:
        columns = np.flatnonzero(np.isin(owners, inputs))
        steps = X[np.ix_(partners[:count], columns)] - X[np.ix_(rows[:count], columns)]
        swapped = respond(Z[rows[:count]] + steps @ components[:, columns].T)
        return total_effect((swapped - F[:count]).T)

    activity = numeric.importances * X.var(axis=0) / numeric.scale**2
    steepness = np.bincount(owners, activity)
    order = np.argsort(-steepness, kind="stable")[: np.count_nonzero(steepness)]
    T = np.zeros((len(steepness), F.shape[1]))
    few = max(PAIRS * FULLY_MEASURED // max(len(order), FULLY_MEASURED), FEWEST_PAIRS)
    for place, j in enumerate(order):
        T[j] = effect(j, PAIRS if place < FULLY_MEASURED else few)
    ties = _ties(fitted, X, np.argsort(-activity, kind="stable")[:MOST_TIED])
    for tie in ties:
        T[tie] *= effect(tie) / np.maximum(T[tie].sum(axis=0), np.finfo(float).tiny)
    return Effects(T, ties)


def at_quantiles(key: Array, weights: Array, levels: Array) -> Array:
    """The rows at these `levels` of the weighted distribution of `key`, whatever their order."""
    order = np.argsort(key, kind="stable")
    return np.asarray(order[np.searchsorted(weights[order].cumsum(), levels * weights.sum())])


def _ties(fitted: FittedModel, X: Array, columns: Array) -> list[Array]:
    """Sets of inputs that chains of high correlations join, or a dependence that the fit found."""
    encoder = fitted.encoder
    columns = columns[(np.ptp(X, axis=0)[columns] > 0) & (columns < len(encoder.value_names))]
    inputs, owner = np.unique(encoder.owners[columns], return_inverse=True)
    joined = np.zeros((len(inputs), len(inputs)), dtype=bool)
    if len(inputs) > 1:
        first, second = np.nonzero(_move_together(X[:, columns]))
        joined[owner[first], owner[second]] = True
    for finding in fitted.diagnostics:
        if finding.code == "dependent_inputs":
            named = np.isin(np.array(encoder.input_names)[inputs], finding.columns)
            joined[np.ix_(named, named)] = True
    labels = connected_components(joined, directed=False)[1]
    return [inputs[labels == label] for label in np.flatnonzero(np.bincount(labels) > 1)]


def _move_together(X: Array) -> Array:
    """(d, d) by the correlations R, or the partial ones ``-P_ij / sqrt(P_ii P_jj)``, P = R^-1."""
    (n, d), R = X.shape, np.corrcoef(X.T)
    together = np.abs(R) >= TIED
    if n >= d + SPARE_ROWS:
        P = np.linalg.inv(R + JITTER * np.eye(d))
        together |= np.abs(P) >= PARTIALLY_TIED * np.sqrt(np.outer(P.diagonal(), P.diagonal()))
    return np.asarray(together)
