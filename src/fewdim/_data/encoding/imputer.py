"""Filling in missing inputs from the other inputs of their row."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fewdim._math.arrays import Array, row_blocks
from fewdim._sampling.microaggregation import microaggregated

# Principal components that the regression keeps, so that nothing grows with d squared.
COMPONENTS = 32
# The components are taken from at most this many entries of X: 40 MB, and plenty for a covariance.
ENTRIES = 5 * 10**6
# Neighbours are sought among so many rows that comparing all their pairs takes this many entries:
# about 1,100 rows of 8 inputs, in a tenth of a second.
PAIR_ENTRIES = 10**7
# Rows whose mean squared difference is under this, in standard deviations, are equally near.
NEAR = 0.02
# The priors that are tried, from one that trusts any neighbour to one that trusts only copies.
PRIORS = np.logspace(0, 8, 9)[:, None]
# Neighbours are used for a column only if they remove this share of its error on these folds.
LEAST_GAIN, FOLDS = 0.1, 5


@dataclass(frozen=True, eq=False)
class Imputer:
    """Ridge regression of each encoded column on the others, corrected by the nearest rows.

    Let z be a standardised row with 0 in its missing cells, and ``V diag(s) V^T`` the covariance of
    such rows. With the ridge p, its inverse is proportional to ``I - A A^T``, where
    ``A = V diag(s / (s + p))^(1/2)`` is `factors`, of shape (d, components). So regression gives

        z_j = (z A A^T)_j / (1 - |A_j|^2) / (the share of rows that have column j).

    The last term undoes the zeros that column j itself had. `gain` holds both divisors.

    Sweeps and series repeat most of a row, which no regression sees. So that estimate r_j becomes

        (prior_j r_j + sum_k u_k z_kj) / (prior_j + sum_k u_k),      u_k = 1 / (D_k + NEAR)^4,

    over the `neighbours` k that have column j, where D_k is the mean squared difference from the
    row. `neighbours` has shape (K, d), and each stands for a few rows. K is 0 where they help no
    column. In a file of format 2 they are rows, with NaN in their missing cells.
    """

    mean: Array
    scale: Array
    factors: Array
    gain: Array
    neighbours: Array
    priors: Array

    @classmethod
    def learn(cls, X: Array, weights: Array) -> Self:
        """From X (n, d) with NaN in its missing cells. Each column has a value of some weight."""
        (n, d), rows = X.shape, np.flatnonzero(weights)

        def column_sums(centre: Array | float, power: int) -> Array:
            terms = (weights[r] @ np.nan_to_num((X[r] - centre) ** power) for r in row_blocks(n, d))
            return np.asarray(sum(terms))

        present = np.asarray(sum(weights[r] @ ~np.isnan(X[r]) for r in row_blocks(n, d)))
        mean = column_sums(0.0, 1) / present
        spread = np.sqrt(column_sums(mean, 2) / present)
        # A constant column has the round-off of its mean for a spread.
        scale = np.where(spread > n * np.spacing(np.abs(mean)), spread, 1.0)

        rows = _thinned(rows, ENTRIES / d)
        Z, root = (X[rows] - mean) / scale, np.sqrt(weights[rows] / weights[rows].sum())[:, None]
        _, values, Vt = np.linalg.svd(root * np.nan_to_num(Z), full_matrices=False)
        variances, rest = np.split(values**2, [COMPONENTS])
        # Chance alone gives the covariance eigenvalues of about d / n.
        ridge = d / len(rows) + rest.max(initial=0)
        A = np.ascontiguousarray(Vt[:COMPONENTS].T * np.sqrt(variances / (variances + ridge)))
        own = np.square(A).sum(axis=1)
        gain = weights.sum() / present / (1 - own)

        regression = cls(mean, scale, A, gain, Z[:0], np.full(d, np.inf))
        return regression.with_neighbours(_thinned(Z, np.sqrt(PAIR_ENTRIES / d)))

    def with_neighbours(self, Z: Array) -> Self:
        """With a summary of the standardised rows Z, for the columns where that helps."""
        A, zeroed = self.factors, np.nan_to_num(Z)
        regressed = (zeroed @ A @ A.T - np.square(A).sum(axis=1) * zeroed) * self.gain
        errors = np.zeros((len(PRIORS), len(A)))
        folds = np.random.default_rng(0).permutation(len(Z)) % FOLDS
        for held in (folds == fold for fold in np.unique(folds)):
            neighbours = self._summary(Z[~held] if len(Z) > 1 else Z)
            errors += _errors(Z[held], regressed[held], neighbours)
        helps = errors.min(axis=0) < (1 - LEAST_GAIN) * np.nansum(np.square(Z - regressed), axis=0)
        priors = np.where(helps, PRIORS[errors.argmin(axis=0), 0], np.inf)
        neighbours = self._summary(Z) if helps.any() else Z[:0]
        return replace(self, neighbours=neighbours, priors=priors)

    def _summary(self, Z: Array) -> Array:
        """Of standardised rows, which first fill in each other's gaps."""
        rows = replace(self, mean=np.zeros(1), scale=np.ones(1), neighbours=Z)
        return microaggregated(replace(rows, priors=np.ones(Z.shape[1])).filled(Z))

    def filled(self, X: Array) -> Array:
        """Rows (n, d) with an estimate in place of each NaN."""
        if not np.isnan(X).any():
            return X
        Z = (X - self.mean) / self.scale
        U = _nearness(*_differences(Z, self.neighbours))
        estimate = np.nan_to_num(Z) @ self.factors @ self.factors.T * self.gain
        support, votes = U @ ~np.isnan(self.neighbours), U @ np.nan_to_num(self.neighbours)
        estimate += (votes - support * estimate) / (support + self.priors)
        return np.where(np.isnan(X), self.mean + self.scale * estimate, X)


def _differences(Z: Array, others: Array) -> tuple[Array, Array]:
    """For each pair of rows: the sum of squared differences, and the columns that both have."""
    has, others_have = 1.0 - np.isnan(Z), 1.0 - np.isnan(others)
    Z, others = np.nan_to_num(Z), np.nan_to_num(others)
    squares = (Z * Z) @ others_have.T + has @ (others * others).T - 2 * Z @ others.T
    return squares, has @ others_have.T


def _nearness(squares: Array, common: Array) -> Array:
    """The weights u. Rows with no column in common get none."""
    return np.asarray(np.square(np.square(common / (squares + NEAR * np.maximum(common, 1)))))


def _errors(Z: Array, regressed: Array, neighbours: Array) -> Array:
    """(priors, d): the sum of squared errors in filling each column of Z from its others."""
    (squares, common), errors = _differences(Z, neighbours), []
    for z, r, theirs in zip(Z.T, regressed.T, neighbours.T, strict=True):
        z, r, has = z[~np.isnan(z)], r[~np.isnan(z)], ~np.isnan(z)
        U = _nearness(squares[has] - np.square(z[:, None] - theirs), common[has] - 1)
        errors.append(
            np.square(z - (PRIORS * r + U @ theirs) / (PRIORS + U.sum(axis=1))).sum(axis=1)
        )
    return np.transpose(errors)


def _thinned(rows: Array, most: float) -> Array:
    return rows[
        np.unique(np.linspace(0, len(rows) - 1, max(int(min(most, len(rows))), 2)).astype(np.intp))
    ]
