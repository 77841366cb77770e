"""Inputs that were computed from the target and other inputs, such as a yield for each gram.

Such a column and its partners give the target back by a simple formula. So do the inputs of a
simple simulator, but those were set freely, while a computed column follows the other inputs.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import fdtrc
from scipy.stats import rankdata

from fewdim._diagnostics.observed import Observed
from fewdim._fit.clusters import evenly, n_levels
from fewdim._fit.drift import converges
from fewdim._math.arrays import Array

# The rows that are searched, the fewest that say anything, and the most inputs and targets.
SEARCHED_ROWS, FEWEST_ROWS, MOST_INPUTS, MOST_TARGETS = 300, 16, 40, 3
# The other inputs that a formula may take, and the rows that each term of a regression needs.
MOST_PARTNERS, ROWS_PER_TERM = 3, 2
# A formula is exact if the column divides the error of most rows by this, to allow for rounding.
EXACT, MOST = 15.0, 0.85
# Errors under this share of a column's spread are round-off.
ROUND_OFF = 1e-9
# The share of a column that others must explain to count, and the chance that luck may have had.
FOLLOWS, LUCK = 0.1, 1e-3
# A column is searched if luck would make it follow the others less often than this.
SOME_LUCK = 0.01
# Its partners were set freely if they follow those others by under this share as much.
FREELY = 1 / 3

#: From the response (n,) and the arguments (..., n, k), the two sides of a linear regression.
Form = Callable[[Array, Array], tuple[Array, Array]]


def computed_from_target(
    observed: Observed, suspects: list[str]
) -> Iterator[tuple[str, str, list[str]]]:
    """The names of each such input among `suspects`, of its target and of its partners."""
    rows = observed.judged[~np.isnan(observed.values[observed.judged]).any(axis=1)]
    rows, inputs = rows[evenly(len(rows), SEARCHED_ROWS)], list(observed.numeric_inputs())
    if len(rows) < FEWEST_ROWS or not 2 <= len(observed.encoder.inputs) <= MOST_INPUTS:
        return
    names, places = [column.name for column, _ in inputs], [at for _, at in inputs]
    X = np.array([observed.as_given(*item, is_target=False)[rows] for item in inputs], float).T
    values = observed.values[rows]
    targets = list(observed.numeric_targets(np.arange(observed.Y.shape[1]) < MOST_TARGETS))
    # Each column of a formula is computed from the others. The one that follows most is named.
    formulas: dict[frozenset[int], tuple[float, int, str]] = {}
    for j in (names.index(name) for name in suspects if name in names and len(names) > 1):
        z, others = X[:, j], np.delete(np.arange(len(names)), j)
        if not _follows_any(z, X[:, others]):
            continue
        if any(EXACT**2 * _error(f, z, X[:, others]) < _error(f, z, X[:, :0]) for f in LINEAR):
            continue  # it is computed from the inputs alone, as a Reynolds number is
        for target, at in targets:
            y = observed.as_given(target, at, is_target=True)[rows].astype(np.float64)
            if (found := _partners(y, z, X[:, others])) is None:
                continue
            if converges(X[:, others], X[:, others]):
                return  # a search ties its inputs to each other
            members = frozenset([j, *others[found].tolist()])
            rest = np.delete(values, [places[k] for k in members], axis=1)
            if _is_computed(z, y, X[:, others[found]], rest):
                claim = _explained(z, rest, LUCK), j, target.name
                formulas[members] = max(claim, formulas.get(members, claim))
    named: set[int] = set()
    for members, (_, j, name) in sorted(formulas.items(), key=lambda item: item[1], reverse=True):
        if named.isdisjoint(members):
            named.add(j)
            yield names[j], name, [names[k] for k in sorted(members - {j})]


def _follows_any(z: Array, X: Array) -> bool:
    """Whether z may follow the other inputs at all. Most of a simulator's are spared the search."""
    ranks = rankdata(np.c_[z, X], axis=0)
    ranks -= ranks.mean(axis=0)
    closest = np.argsort(-np.abs(ranks[:, 0] @ ranks[:, 1:]), kind="stable")[:MOST_PARTNERS]
    return any(_explained(z, A, SOME_LUCK) > 0 for A in (X, X[:, closest]))


def _is_computed(z: Array, y: Array, partners: Array, rest: Array) -> bool:
    """Whether z follows the `rest` of the inputs as its partners do not, or those as y does not.

    The second says nothing where z and its partners share a cause that cancels in y.
    """
    freedom = max(_explained(x, rest) for x in partners.T)
    if (follows := _explained(z, rest, LUCK)) > max(freedom / FREELY, FOLLOWS):
        return True
    is_shared = follows > _explained(y, rest) and freedom > FOLLOWS
    return not is_shared and _explained(z, partners, LUCK) > _explained(y, partners) + FOLLOWS


def _sum(y: Array, A: Array) -> tuple[Array, Array]:
    return y, A


def _product(y: Array, A: Array) -> tuple[Array, Array]:
    with np.errstate(divide="ignore"):
        return np.log(np.abs(y)), np.log(np.abs(A))


def _mixture(y: Array, A: Array) -> tuple[Array, Array]:
    """Sums of products and ratios with the first argument, which allow any origin of the units."""
    with np.errstate(all="ignore"):
        first, rest = A[..., :1], A[..., 1:]
        inverses = np.where((rest != 0).all(axis=-2, keepdims=True), 1 / rest, 0)
        return y, np.concatenate([A, first * rest, first * inverses, inverses], axis=-1)


LINEAR: tuple[Form, ...] = (_sum, _product)


def _partners(y: Array, z: Array, X: Array) -> list[int] | None:
    """The fewest columns of X with which z gives y exactly, by forward selection in each form."""
    paths: dict[Form, list[int]] = {form: [] for form in (*LINEAR, _mixture)}
    for _ in range(min(MOST_PARTNERS, X.shape[1])):
        for form, path in paths.items():
            left = [k for k in range(X.shape[1]) if k not in path]
            trials = np.c_[z, X].T[[[0, *np.add([*path, k], 1)] for k in left]].mT
            error = (errors := _errors(form, y, trials)).min()
            path.append(left[errors.argmin()])
            if EXACT * error < min(_error(form, y, A) for A in (X[:, path], z[:, None])):
                return path
    return None


def _error(form: Form, y: Array, A: Array) -> float:
    return float(_errors(form, y, A[None])[0])


def _errors(form: Form, y: Array, trials: Array) -> Array:
    """For each of the arguments (trials, n, k): the error that MOST rows keep within.

    It is over the response's spread, and infinite where too few rows are finite.
    """
    response, terms = form(y, trials)
    both = np.concatenate([np.broadcast_to(response, (len(terms), 1, len(y))), terms.mT], axis=1)
    used = np.isfinite(both).all(axis=1, keepdims=True)
    n, both = used.sum(axis=(1, 2)), np.where(used, both, 0)
    both /= np.maximum(np.abs(both).max(axis=2, keepdims=True), np.finfo(float).tiny)
    counts = np.maximum(n, 1)
    both = (both - both.sum(axis=2, keepdims=True) / counts[:, None, None]) * used
    response, terms = both[:, 0], both[:, 1:]
    U, values, _ = np.linalg.svd(terms.mT, full_matrices=False)
    U *= (values > len(y) * np.finfo(float).eps * values[:, :1])[:, None]
    errors = np.abs(response - (U @ (U.mT @ response[..., None]))[..., 0])
    ranked = np.sort(np.where(used[:, 0], errors, errors.max()), axis=1)
    below, share = np.divmod(MOST * (counts - 1), 1)
    ends = np.take_along_axis(ranked, below.astype(np.intp)[:, None] + [0, 1], axis=1)
    quantiles = (1 - share) * ends[:, 0] + share * ends[:, 1]
    spreads = np.sqrt(np.vecdot(response, response) / counts)
    relative = np.maximum(quantiles / np.where(spreads > 0, spreads, 1), ROUND_OFF)
    return np.where(n < max(ROWS_PER_TERM * both.shape[1], FEWEST_ROWS), np.inf, relative)


def _explained(x: Array, A: Array, luck: float = np.inf) -> float:
    """The adjusted R² of x's ranks on A's, with or without squares, if it is rarer than `luck`."""
    n, best = len(x), 0.0
    ranks = rankdata(x) / n - (n + 1) / (2 * n)
    R = rankdata(A, axis=0) / n - (n + 1) / (2 * n)
    for terms in (R, np.c_[R, np.square(R[:, n_levels(R) > 2])]):
        terms = terms - terms.mean(axis=0)
        slopes, _, k, _ = np.linalg.lstsq(terms, ranks, rcond=None)
        if not 0 < k < n - 1 or not ranks.any():
            continue
        left = max(np.square(ranks - terms @ slopes).sum() / (ranks @ ranks), ROUND_OFF)
        if fdtrc(k, n - k - 1, (1 - left) / k / (left / (n - k - 1))) < luck:
            best = max(best, 1 - left * (n - 1) / (n - k - 1))
    return best
