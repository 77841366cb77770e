"""A table with far more inputs than rows, in the few coordinates that a fit can use.

Weight decay keeps a network's weights in the span of the rows, so n rows need only n coordinates.
Gates act on single inputs, though, so the inputs that screening picks keep a coordinate each. The
new coordinates are those inputs, and then the principal components of all the others. That is a
rotation, which changes no objective without gates.
"""

from dataclasses import dataclass, replace

import numpy as np

from fewdim._fit.config import SearchConfig
from fewdim._fit.folds import compact_folds
from fewdim._math.arrays import Array
from fewdim._math.network import Network
from fewdim._math.subspace import ROUND_OFF
from fewdim._solvers.problem import Dataset, Fold, Sample
from fewdim._solvers.screening import promising_inputs

# Each fold's gates choose among this many inputs.
SCREENED_INPUTS = 96


@dataclass(frozen=True)
class Compression:
    """The rows and folds to search on, and the way back to the table's own inputs."""

    all_rows: Sample
    folds: list[Fold]
    #: The inputs that keep a coordinate, or None if nothing was compressed.
    kept: Array | None = None
    #: (n, d) and (components, n): the components' directions are ``mixes @ others``.
    others: Array | None = None
    mixes: Array | None = None

    def expanded(self, network: Network) -> Network:
        """A network on the new coordinates, as one on the scaled inputs."""
        if self.kept is None or self.others is None or self.mixes is None:
            return network
        W = network.W[:, len(self.kept) :] @ self.mixes @ self.others
        W[:, self.kept] = network.W[:, : len(self.kept)]
        return Network(W, network.b, network.a, network.c, softness=network.softness)


def compress(
    all_rows: Sample,
    folds: list[Fold],
    rank: int,
    config: SearchConfig,
    count: int = SCREENED_INPUTS,
) -> Compression:
    """Compress the table if that at least halves its width, and leaves room for `rank`.

    Each fold screens `count` inputs on its own training rows, and its gates may open only those, so
    the held-out rows choose nothing. Given gradients, cheap runs and the rest of a streamed table
    reach outside the rows' span, and prevent this. Without compression, the folds still leave
    behind the rows that none of them uses.
    """
    dataset = all_rows.dataset
    width = len(all_rows) + count * len(folds)
    reaches_out = dataset.G is not None or all_rows.full_table or dataset.cheap
    if dataset.n_inputs < 2 * width or rank > count or reaches_out:
        return Compression(all_rows, compact_folds(folds, config))
    picks = [promising_inputs(fold.train, count) for fold in folds]
    kept, rows = np.unique(picks), np.sort(all_rows.rows)
    others = dataset.inputs(rows)
    total_variance, own = float(np.vdot(others, others)) / len(rows), others[:, kept]
    others[:, kept] = 0
    variances, P = np.linalg.eigh(others @ others.T)
    real = variances > ROUND_OFF * variances[-1]
    S, P = np.sqrt(variances[real]), P[:, real]
    X = np.hstack([own, P * S])
    # An inverse scale of 0 marks a constant input, which then gets no weight.
    zeros, scales = np.zeros(X.shape[1]), np.r_[dataset.varies[kept], np.ones(len(S))]
    small = Dataset(X, zeros, scales, dataset.Y[rows], dataset.loss, total_variance=total_variance)

    def moved(sample: Sample, gated: Array | None = None) -> Sample:
        return Sample(small, np.searchsorted(rows, sample.rows), sample.weights, gated)

    def gated(picked: Array) -> Array:
        return np.pad(np.isin(kept, picked) & dataset.varies[kept], (0, len(S)))

    folds = [
        replace(fold, train=moved(fold.train, gated(picked)), test=moved(fold.test))
        for fold, picked in zip(folds, picks, strict=True)
    ]
    return Compression(moved(all_rows), folds, kept, others, (P / S).T)
