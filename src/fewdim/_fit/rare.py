"""Give each rare category of a streamed table its own place along the model's directions.

A category of a few rows in a million hardly moves the mean loss, so the search switches it off
however large its effect. But the sample holds many of its rows, and they show the effect.
"""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import minimize

from fewdim._fit.config import SearchConfig
from fewdim._fit.projection import SubspaceProjector
from fewdim._math.arrays import Array, row_blocks
from fewdim._math.network import Network
from fewdim._solvers.constants import TINY
from fewdim._solvers.problem import Sample

# A category with more than this share of the weight has enough held-out rows for the search.
RARE_SHARE = 0.01
# The prior standard deviation of a shift, in those of a standardised input. It keeps the shift
# finite where all of a category's rows are of one class.
SHIFT_SCALE = 5.0
# By chance, a shift gains about one dispersion for each direction. This much more is no chance
# even among a thousand categories.
LEAST_GAIN = 25.0


def with_rare_categories(
    network: Network, rank: int, sample: Sample, config: SearchConfig
) -> Network:
    """`network`, with its first `rank` indices shifted for the rare categories.

    The rows in no such category keep their values, and the network keeps its rank.
    """
    if not (rare := list(_rare_indicators(sample))):
        return network
    dataset, projector = sample.dataset, SubspaceProjector(network, sample, config, rank)
    link, basis = projector.link(rank), projector.subspace.basis[:, :rank]
    blocks = (sample.rows[rows] for rows in row_blocks(len(sample), dataset.n_inputs))
    Z = np.concatenate([dataset.inputs(rows) @ basis for rows in blocks])
    noise = 1.0 if dataset.loss.is_classification else sample.mean_loss(link.predict(Z))
    W, b = network.W.copy(), network.b.copy()
    for j, usual, rows in rare:
        own = Sample(dataset, sample.rows[rows], sample.weights[rows])
        shift = _shift(link, Z[rows], own, noise)
        Z[rows] += shift
        # The shift is multiplied by (x - usual) / (1 - 2 usual), which is 1 in these rows only.
        step = link.W @ shift / (1 - 2 * usual)
        W[:, j] += step / dataset.inverse_scale[j]
        b += step * (dataset.mean[j] - usual)
    return Network(W, b, network.a, network.c, softness=network.softness)


def _rare_indicators(sample: Sample) -> Iterator[tuple[int, int, Array]]:
    """Each column of 0s and 1s of which one is rare, its usual value, and the other's rows."""
    dataset = sample.dataset
    shares = np.minimum(dataset.mean, 1 - dataset.mean)
    for j in np.flatnonzero((shares > 0) & (shares < RARE_SHARE) & dataset.varies).tolist():
        values, usual = dataset.X[sample.rows, j], round(dataset.mean[j])
        if np.isin(values, (0, 1)).all():
            yield j, usual, np.flatnonzero(values != usual)


def _shift(link: Network, Z: Array, own: Sample, noise: float) -> Array:
    """The s of least ``n mean loss(link(Z + s)) / noise + |s / SHIFT_SCALE|^2``, or else 0.

    n is the effective number of rows. The gain is judged against the rows' own remaining loss if
    that exceeds `noise`, so that a noisier category gets no shift by chance.
    """
    weights, loss, none = own.normalized_weights, own.dataset.loss, np.zeros(Z.shape[1])
    n, noise = 1 / (weights @ weights), max(noise, TINY)

    def objective(s: Array) -> tuple[float, Array]:
        F = link.predict(Z + s)
        slope = np.einsum("n,no,nor->r", weights, loss.residual(F, own.Y), link.gradient(Z + s))
        value = n * own.mean_loss(F) / noise + s @ s / SHIFT_SCALE**2
        return value, 2 * (s / SHIFT_SCALE**2 - n * slope / noise)

    shift = np.asarray(minimize(objective, none, jac=True, method="L-BFGS-B").x)
    before, after = (own.mean_loss(link.predict(Z + s)) for s in (none, shift))
    return shift if n * (before - after) > (len(shift) + LEAST_GAIN) * max(noise, after) else none
