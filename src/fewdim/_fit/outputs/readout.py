"""Fit all the outputs on the units of several searches, with penalties chosen on held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from fewdim._fit.config import SearchConfig
from fewdim._fit.outputs.basis import Components
from fewdim._fit.outputs.ridge import PENALTIES, Ridge, unit_values, weighted_sums
from fewdim._fit.outputs.union import summed
from fewdim._fit.projection import SubspaceProjector
from fewdim._fit.validation import OutOfFold
from fewdim._math.arrays import Array, row_blocks
from fewdim._math.network import Network
from fewdim._solvers.constants import TINY
from fewdim._solvers.full_table import Block
from fewdim._solvers.problem import Dataset, Sample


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
        if not rows.whole and len(rows) == len(self.sample):
            return self.ridge
        dataset, origin = rows.dataset, self.ridge.centre
        parts = self.network, self.directions, self.components, origin
        sums = partial(_block_sums, *parts, dataset.part(rows.rows[:0]))
        if rows.whole:
            return Ridge.of_sums(rows.whole.total(sums), self.gains, origin)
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
class Validation:
    """The folds' held-out rows, and their components in each fold's own bases."""

    out_of_fold: OutOfFold
    targets: list[Array]
    config: SearchConfig

    def best_readout(self, pools: list[Pool]) -> Readout:
        """The best for these pools, one for each fold. Components match by their order."""
        out_of_fold, config = self.out_of_fold, self.config
        tests, weights = [fold.test for fold in out_of_fold.folds], out_of_fold.normalized_weights
        values = [_values(p.network, p.directions, t.X) for p, t in zip(pools, tests, strict=True)]
        folds = zip(pools, values, self.targets, tests, strict=True)
        errors = np.sum([p.ridge.errors(H, T, test.weights) for p, H, T, test in folds], axis=0)
        # The best of many penalties beats a constant by chance, as the best of many ranks does.
        luck = config.bias_over_constant / (out_of_fold.clusters.max() + 1)
        errors[-1] *= 1 - min(luck, config.max_bias_over_constant)
        # A component that the folds have too few rows to have ties everywhere, and is left out.
        penalties = PENALTIES[::-1][errors[::-1].argmin(axis=0)]

        def decoded(pool: Pool, H: Array) -> Array:
            a, c = pool.ridge.coefficients(penalties)
            return pool.components.decode(H @ a + c)

        first, second = np.concatenate(list(map(decoded, pools, values)), axis=1)
        natural, standard = (weights @ np.square(F - out_of_fold.Y) for F in (first, second))
        lost = natural > config.clear_ratio * standard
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
