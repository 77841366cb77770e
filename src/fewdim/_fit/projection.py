"""Project a network onto its leading directions, and drop what it does not need."""

import numpy as np

from fewdim._fit.config import SearchConfig
from fewdim._math.arrays import Array
from fewdim._math.network import Network
from fewdim._math.subspace import ActiveSubspace, with_fixed_signs
from fewdim._solvers.constants import TINY
from fewdim._solvers.layers import units
from fewdim._solvers.problem import Sample

# The subspace keeps this many leading directions, unless more are asked for.
DIRECTIONS = 64
# In a regression on the indices, a direction with under this share of their variance counts as 0.
COLLINEAR = 1e-10
# Units whose weights agree to this many decimals are merged.
SAME_UNIT_DIGITS = 7
# Units are pruned if together they move the prediction by under this fraction of its error.
PRUNE_TOLERANCE = 0.01
# A projection is harmless if it adds under this fraction of the held-out loss to the training loss.
PROJECTION_TOLERANCE = 0.1


class SubspaceProjector:
    """A network's active subspace over a sample, and the network on its first directions.

    Given `mixes` (m, k), the subspace is that of these mixtures of the outputs.
    """

    def __init__(
        self,
        network: Network,
        sample: Sample,
        config: SearchConfig,
        min_directions: int = 1,
        mixes: Array | None = None,
    ) -> None:
        rows, weights = _places(sample.subsample(config.projection_rows))
        self.network, self._root = network, np.sqrt(weights)[:, None]
        # Gradients lie in the span of W's rows, so the work is done there and not in d dimensions.
        # Inputs that no unit uses are left out, so that their loadings are exactly zero.
        used = np.asarray(network.W.any(axis=0))
        span = np.zeros((len(used), min(used.sum(), len(network.W))))
        span[used] = (
            np.eye(len(span.T)) if used.sum() <= len(network.W) else _basis(network.W[:, used])
        )
        span = _completed(span, min_directions, sample.dataset.varies)
        X, W = rows @ span, network.W @ span
        z = X @ W.T
        H, root = units(z + network.b, network.softness)
        slopes = H / root * self._root
        outputs = network.a if mixes is None else network.a @ mixes
        G = np.concatenate([slopes @ (a[:, None] * W) for a in outputs.T])
        # With fewer rows than directions, zero rows make the SVD give all of them.
        G = np.concatenate([G, np.zeros((max(span.shape[1] - len(G), 0), span.shape[1]))])
        _, values, rotation = np.linalg.svd(G, full_matrices=False)
        kept = max(DIRECTIONS, min_directions)
        self.subspace = ActiveSubspace(values[:kept], with_fixed_signs(span @ rotation[:kept].T))
        self._indices = X @ (span.T @ self.subspace.basis)
        self._W = network.W @ self.subspace.basis
        self._mean, self._z_mean = weights @ self._indices, weights @ z
        weighted = (self._indices - self._mean).T * weights
        self._gram, self._cross = weighted @ self._indices, weighted @ z

    def link(self, rank: int) -> Network:
        """The network as a function of its first `rank` indices."""
        old = self.network
        return Network(*self._first_layer(rank), old.a, old.c, softness=old.softness)

    def _first_layer(self, rank: int) -> tuple[Array, Array]:
        """W and b, with each unit's input replaced by its linear regression on `rank` indices.

        Where the inputs are correlated, that keeps much more than dropping the others would.
        """
        W, gram = self._W[:, :rank], self._gram[:rank, :rank]
        # Only what the indices leave out is regressed, so a network of this rank stays as it is.
        ridge = (COLLINEAR * gram.trace() + TINY) * np.eye(len(gram))
        W = W + (self._cross[:rank].T - W @ gram) @ np.linalg.inv(gram + ridge)
        return W, self.network.b + self._z_mean - W @ self._mean[:rank]

    def prune(self, rank: int, loss: float) -> Network:
        """`link` without duplicate units, and without those that matter little beside `loss`."""
        link, tolerance = self.link(rank), PRUNE_TOLERANCE * loss**0.5
        keys = np.c_[link.W, link.b, link.softness].round(SAME_UNIT_DIGITS)
        _, first, kind = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        a = np.zeros((len(first), link.c.size))
        np.add.at(a, kind.ravel(), link.a)
        W, b, softness = link.W[first], link.b[first], link.softness[first]

        H = units(self._indices[:, :rank] @ W.T + b, softness)[0]
        weights = self._root[:, 0] ** 2
        mean = weights @ H
        sizes = np.sqrt(weights @ np.square(H - mean)) * np.linalg.norm(a, axis=1)
        order = np.argsort(sizes, kind="stable")
        dead, live = np.split(order, [np.searchsorted(sizes[order].cumsum(), tolerance)])
        return Network(
            W[live], b[live], a[live], link.c + mean[dead] @ a[dead], softness=softness[live]
        )

    def predict(self, rank: int, X: Array) -> Array:
        """The values of `link` at scaled rows X."""
        (W, b), old = self._first_layer(rank), self.network
        z = X @ self.subspace.basis[:, :rank] @ W.T + b
        return np.asarray(units(z, old.softness)[0] @ old.a + old.c)

    def drop_weak_inputs(self, budget: float, min_inputs: int) -> Network:
        """Drop the weakest inputs, while their mean squared derivatives sum to under `budget`."""
        activity = np.square(self.subspace.basis * self.subspace.singular_values).sum(axis=1)
        order = np.argsort(activity, kind="stable")[: len(activity) - min_inputs]
        W = self.network.W.copy()
        W[:, order[activity[order].cumsum() <= budget]] = 0
        old = self.network
        return Network(W, old.b, old.a, old.c, softness=old.softness)


def on_inputs(link: Network, subspace: ActiveSubspace) -> Network:
    """A network on a subspace's first indices, as one on the scaled inputs."""
    W = link.W @ subspace.basis[:, : link.W.shape[1]].T
    return Network(W, link.b, link.a, link.c, softness=link.softness)


def _places(sample: Sample) -> tuple[Array, Array]:
    """Scaled inputs where the model will be asked, and weights that sum to 1.

    A few costly rows cannot show every direction that cheap ones have taught, so those count too.
    """
    if (cheap := sample.dataset.cheap) is None:
        return sample.X, sample.normalized_weights
    weights = np.r_[len(sample) * sample.normalized_weights, np.ones(len(cheap.X))]
    return np.concatenate([sample.X, cheap.X]), weights / weights.sum()


def _basis(W: Array) -> Array:
    """Orthonormal columns that span W's rows."""
    return np.asarray(np.linalg.qr(W.T)[0])


def _completed(span: Array, columns: int, varies: Array) -> Array:
    """`span` with further orthonormal columns, up to `columns`, along inputs that vary if any."""
    while span.shape[1] < min(columns, len(span)):
        outside = 1 - (span * span).sum(axis=1)
        j = np.argmax(outside * np.where(varies, 1, COLLINEAR))
        new = -span @ span[j]
        new[j] += 1
        span = np.c_[span, new / np.linalg.norm(new)]
    return span
