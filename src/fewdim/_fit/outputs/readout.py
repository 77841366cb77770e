"""Fit the outputs' principal components on the units of several searches, by ridge regression.

With the units' centred values H (n, K), each times its gain, a component t gets the weights

    a = (H^T H + penalty I)^-1 H^T t.

Each component has a penalty of its own, chosen on held-out rows, so the noise in the weak ones is
shrunk away. One eigendecomposition serves every component and every penalty.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from fewdim._fit.outputs.searcher import summed
from fewdim._fit.projection import SubspaceProjector
from fewdim._fit.rank import luck
from fewdim._fit.validation import CLEAR_RATIO, OutOfFold
from fewdim._math.arrays import Array, row_blocks
from fewdim._math.network import Network
from fewdim._math.subspace import principal_axes
from fewdim._solvers.constants import TINY
from fewdim._solvers.layers import units
from fewdim._solvers.problem import Block, Dataset, Sample

# The components that a basis keeps. A few directions do not give more shapes than these.
MOST_COMPONENTS = 128
# They are taken from as many rows as this many multiplications allow, but at least the second.
OPERATIONS, LEAST_ROWS = 10**9, 1000
# For units whose variances sum to about 1: from near round-off, to one that leaves a constant.
PENALTIES = np.r_[np.logspace(-12, 0, 19), np.inf]


def centred_rows(sample: Sample) -> tuple[Array, Array]:
    """The outputs' mean (m,), and rows A (n, m) such that ``A^T A`` is their covariance."""
    some = sample.subsample(max(OPERATIONS // sample.dataset.Y.shape[1] ** 2, LEAST_ROWS))
    mean = some.normalized_weights @ some.Y
    return mean, np.sqrt(some.normalized_weights)[:, None] * (some.Y - mean)


class Basis(NamedTuple):
    """Centred rows times `encoder` (m, k) are components, and `decoder` (k, m) takes those back."""

    encoder: Array
    decoder: Array

    @classmethod
    def principal(cls, rows: Array, scale: Array) -> Self:
        """That of centred `rows`, each column times its scale. Zeros fill k up to its limit."""
        count = min(len(scale), MOST_COMPONENTS)
        axes = principal_axes(rows * scale)[1][:, :count]
        axes = np.pad(axes, ((0, 0), (0, count - axes.shape[1])))
        return cls(scale[:, None] * axes, axes.T / np.where(scale > 0, scale, np.inf))


@dataclass(frozen=True)
class Components:
    """The outputs in two bases side by side, which makes 2 k components.

    The natural one suits a curve, whose large values matter most and whose noise is even. The
    standardised one serves the outputs that the first loses, such as those in a far smaller unit.
    """

    mean: Array
    natural: Basis
    standard: Basis

    @classmethod
    def of(cls, sample: Sample, scale: Array) -> Self:
        """`scale` (m,) takes the sample's standardised outputs to their natural sizes."""
        mean, rows = centred_rows(sample)
        return cls(mean, *(Basis.principal(rows, s) for s in (scale / scale.max(), scale > 0)))

    def encode(self, Y: Array) -> Array:
        centred = Y - self.mean
        return np.hstack([centred @ self.natural.encoder, centred @ self.standard.encoder])

    def decode(self, T: Array) -> Array:
        """(2, n, m) the outputs from each basis alone."""
        first, second = np.hsplit(T, 2)
        both = [first @ self.natural.decoder, second @ self.standard.decoder]
        return np.asarray(np.array(both) + self.mean)

    def decoder(self, lost: Array) -> Array:
        """(2 k, m), by which the outputs marked `lost` come from the standardised basis."""
        return np.vstack([self.natural.decoder * ~lost, self.standard.decoder * lost])


@dataclass(frozen=True)
class Ridge:
    """The regressions of k targets on K units, in p eigenvectors of the units' covariance."""

    #: (K,) and (k,): the means of the units and of the targets.
    centre: Array
    mean: Array
    #: (p,), (K, p) and (p, k): the weights are ``axes @ (pulls / (values + penalty))``.
    values: Array
    axes: Array
    pulls: Array

    @classmethod
    def of(cls, H: Array, gains: Array, T: Array, weights: Array) -> Self:
        """From the units' values H (n, K), the targets T (n, k), and weights that sum to 1."""
        centre, mean, root = weights @ H, weights @ T, np.sqrt(weights)[:, None]
        A, B = root * (H - centre) * gains, root * (T - mean)
        if len(A) < len(gains):
            values, vectors = np.linalg.eigh(A @ A.T)
            axes, pulls = A.T @ vectors, vectors.T @ B
        else:
            values, axes = np.linalg.eigh(A.T @ A)
            pulls = axes.T @ (A.T @ B)
        return cls(centre, mean, np.abs(values), gains[:, None] * axes, pulls)

    @classmethod
    def of_sums(cls, sums: Array, gains: Array, origin: Array) -> Self:
        """The same from `weighted_sums`, added over any number of blocks of rows."""
        K, means = len(gains), sums[0, 1:] / sums[0, 0]
        covariances = (sums[1:, 1:] / sums[0, 0] - np.outer(means[:K], means)) * gains[:, None]
        values, axes = np.linalg.eigh(covariances[:, :K] * gains)
        pulls = axes.T @ covariances[:, K:]
        return cls(origin + means[:K], means[K:], np.abs(values), gains[:, None] * axes, pulls)

    def errors(self, H: Array, T: Array, weights: Array) -> Array:
        """(penalties, k): the weighted squared errors on other rows, under each of `PENALTIES`."""
        along = (H - self.centre) @ self.axes
        misses = (along / (self.values + p) @ self.pulls + self.mean - T for p in PENALTIES)
        return np.array([weights @ np.square(miss) for miss in misses])

    def coefficients(self, penalties: Array) -> tuple[Array, Array]:
        """The weights (K, k) and the intercepts (k,), with a penalty for each target."""
        a = self.axes @ (self.pulls / (self.values[:, None] + penalties))
        return a, self.mean - self.centre @ a


def weighted_sums(H: Array, T: Array, weights: Array, origin: Array) -> Array:
    """``[1, H - origin]^T diag(weights) [1, H - origin, T]``. A central origin saves digits."""
    A = np.c_[np.ones(len(H)), H - origin]
    return np.asarray((A.T * weights) @ np.c_[A, T])


def unit_values(network: Network, Z: Array) -> Array:
    return units(Z @ network.W.T + network.b, network.softness)[0]


@dataclass(frozen=True)
class Readout:
    """Each component's penalty, the outputs that take the standardised basis, and held-out ones."""

    penalties: Array
    lost: Array
    F: Array


@dataclass(frozen=True)
class Pool:
    """Units, to be fitted to the components T of a sample. They see ``x @ directions``, or x.

    A unit's gain is the root of its output weights' length. Splitting a unit in two then changes
    no fit, so a fold's ensemble and the refit's larger one take the same penalties.
    """

    network: Network
    gains: Array
    sample: Sample
    components: Components
    T: Array
    directions: Array | None = None

    @classmethod
    def of(cls, networks: Sequence[Network], sample: Sample, components: Components) -> Self:
        gains = []
        for network in networks:
            sizes, H = np.linalg.norm(network.a, axis=1), unit_values(network, sample.X)
            variances = sample.normalized_weights @ np.square(H - sample.normalized_weights @ H)
            gains.append(np.sqrt(sizes / (sizes @ variances + TINY)))
        network = summed(networks, [np.zeros((network.c.size, 0)) for network in networks])
        return cls(network, np.concatenate(gains), sample, components, components.encode(sample.Y))

    def projected(self, projector: SubspaceProjector, rank: int) -> Self:
        """These units on the first `rank` directions, by a projector of a network that has them."""
        link = summed([projector.link(rank)], [np.zeros((projector.network.c.size, 0))])
        return replace(self, network=link, directions=projector.subspace.basis[:, :rank])

    @cached_property
    def ridge(self) -> Ridge:
        H = _values(self.network, self.directions, self.sample.X)
        return Ridge.of(H, self.gains, self.T, self.sample.normalized_weights)

    def ridge_on(self, rows: Sample) -> Ridge:
        """On all of `rows`, or of the streamed table behind them, in one pass."""
        if not rows.full_table and len(rows) == len(self.sample):
            return self.ridge
        dataset, origin = rows.dataset, self.ridge.centre
        parts = self.network, self.directions, self.components, origin
        sums = partial(_block_sums, *parts, dataset.part(rows.rows[:0]))
        if rows.full_table:
            return Ridge.of_sums(rows.full_table.total(sums), self.gains, origin)
        total = sum(
            sums((dataset.X[rows.rows[at]], dataset.Y[rows.rows[at]], rows.weights[at]))
            for at in row_blocks(len(rows), dataset.n_inputs + dataset.Y.shape[1])
        )
        return Ridge.of_sums(np.asarray(total), self.gains, origin)

    def fitted(self, readout: Readout, ridge: Ridge | None = None) -> Network:
        """The network for all the outputs, with the components folded into its last layer."""
        a, c = (ridge or self.ridge).coefficients(readout.penalties)
        decoder, old = self.components.decoder(readout.lost), self.network
        c = c @ decoder + self.components.mean
        return Network(old.W, old.b, a @ decoder, c, softness=old.softness)


@dataclass(frozen=True)
class ReadoutValidation:
    """The folds' held-out rows, and their components in each fold's own bases."""

    out_of_fold: OutOfFold
    targets: list[Array]

    def best_readout(self, pools: list[Pool]) -> Readout:
        """The best for these pools, one for each fold. Components match by their order."""
        out_of_fold = self.out_of_fold
        tests, weights = [fold.test for fold in out_of_fold.folds], out_of_fold.normalized_weights
        values = [_values(p.network, p.directions, t.X) for p, t in zip(pools, tests, strict=True)]
        folds = zip(pools, values, self.targets, tests, strict=True)
        errors = np.sum([p.ridge.errors(H, T, test.weights) for p, H, T, test in folds], axis=0)
        # The best of many penalties beats a constant by chance, as the best of many ranks does.
        errors[-1] /= 1 + luck(out_of_fold.n_clusters)
        # A component that the folds have too few rows to have ties everywhere, and is left out.
        penalties = PENALTIES[::-1][errors[::-1].argmin(axis=0)]

        def decoded(pool: Pool, H: Array) -> Array:
            a, c = pool.ridge.coefficients(penalties)
            return pool.components.decode(H @ a + c)

        first, second = np.concatenate(list(map(decoded, pools, values)), axis=1)
        natural, standard = (weights @ np.square(F - out_of_fold.Y) for F in (first, second))
        lost = natural > CLEAR_RATIO * standard
        return Readout(penalties, lost, np.asarray(np.where(lost, second, first)))


def _values(network: Network, directions: Array | None, X: Array) -> Array:
    return unit_values(network, X if directions is None else X @ directions)


def _block_sums(
    network: Network,
    directions: Array | None,
    components: Components,
    origin: Array,
    no_rows: Dataset,
    block: Block,
) -> Array:
    (X, Y, weights), total = block, np.zeros(1)
    for rows in row_blocks(len(X), len(origin)):
        H = _values(network, directions, replace(no_rows, X=X).inputs(rows))
        total = total + weighted_sums(H, components.encode(Y[rows]), weights[rows], origin)
    return total
