"""Cut a network down to its first few directions."""

import numpy as np

from fewdim._math.arrays import Array
from fewdim._math.network import Network
from fewdim._math.subspace import ActiveSubspace, with_fixed_signs
from fewdim._solvers.problem import Sample

# Rows enough to average gradients over.
ROWS = 4000


class Cutter:
    """A network's active subspace over a sample, and the network on its first directions."""

    def __init__(self, network: Network, sample: Sample, least_directions: int = 0) -> None:
        sample = sample.thinned(ROWS)
        self.network, self.shares = network, sample.shares
        # Gradients lie in the span of W's rows, so the work is done there and not in d dimensions.
        # Inputs that no unit uses are left out, so that their loadings are exactly zero.
        used = np.asarray(network.W.any(axis=0))
        span = np.zeros((len(used), min(used.sum(), len(network.W))))
        span[used] = np.linalg.qr(network.W[:, used].T)[0]
        span = _completed(span, max(least_directions, 1), sample.table.gain > 0)
        X = sample.X @ span
        inside = Network(
            network.W @ span, network.b, network.a, network.c, softness=network.softness
        )
        G = inside.gradient(X) * np.sqrt(len(X) * self.shares)[:, None, None]
        G = np.concatenate([G, np.zeros((max(span.shape[1] - len(G), 0), *G.shape[1:]))])
        spectrum = ActiveSubspace.from_gradients(G)
        basis = with_fixed_signs(span @ spectrum.basis)
        self.subspace = ActiveSubspace(spectrum.singular_values * np.sqrt(len(G) / len(X)), basis)
        self.indices, self._inputs = X @ (span.T @ basis), X @ inside.W.T

    def link(self, rank: int) -> Network:
        """The network as a function of its first `rank` indices.

        Each unit's input is replaced by its linear regression on those indices. Where the inputs
        are correlated, that keeps much more than dropping the other directions would.
        """
        root = np.sqrt(self.shares)[:, None]
        design = root * np.c_[self.indices[:, :rank], np.ones(len(root))]
        # Only what the indices leave out is regressed, so a network of this rank stays as it is.
        kept = self.network.W @ self.subspace.basis[:, :rank]
        rest = self._inputs - self.indices[:, :rank] @ kept.T
        fit = np.linalg.lstsq(design, root * rest, rcond=1e-8)[0]
        old = self.network
        return Network(kept + fit[:-1].T, old.b + fit[-1], old.a, old.c, softness=old.softness)

    def predict(self, rank: int, X: Array) -> Array:
        rank = min(rank, self.subspace.basis.shape[1])
        return self.link(rank).predict(X @ self.subspace.basis[:, :rank])


def _completed(span: Array, columns: int, varies: Array) -> Array:
    """`span` with further orthonormal columns, up to `columns`, along inputs that vary if any."""
    while span.shape[1] < min(columns, len(span)):
        outside = 1 - (span * span).sum(axis=1)
        j = np.argmax(outside * np.where(varies, 1, 1e-6))
        new = -span @ span[j]
        new[j] += 1
        span = np.c_[span, new / np.linalg.norm(new)]
    return span
