"""The gradient covariance of a ReLU network under Gaussian inputs, in closed form."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from scipy.special import ndtr, owens_t

from fewdim._math.arrays import Array, finite_array
from fewdim._math.cost import LEAST_ROUNDINGS, length, truncated_svd
from fewdim._math.network import Network

EPS = np.finfo(np.float64).eps
# A covariance may miss symmetry or definiteness by this much: it may have been held in float32.
COVARIANCE_SLACK = 1e-6
# Beyond this many standard deviations, the normal cdf is exactly 0 or 1 in float64.
CERTAIN = 40.0


def covariance_root(network: Network, mean: ArrayLike, cov: ArrayLike) -> Array:
    """B with at least d rows and ``B^T B = C = M^T A M``, summed over outputs.

    M has the rows ``a_k w_k``, and ``A_kl`` is the chance that units k and l are both on. The root
    is taken within the span of M, so that directions outside it come out zero and not 1e-8.
    """
    if network.softness.any():
        raise ValueError(
            "The closed form is for ReLU units, but this network has soft kinks. "
            "Use ActiveSubspace.from_network with a Gaussian sample."
        )
    units, d = network.W.shape
    mean, cov = finite_array(mean, "mean", 1), finite_array(cov, "cov", 2)
    if mean.shape != (d,) or cov.shape != (d, d):
        raise ValueError(
            f"mean and cov must have shapes {(d,)} and {(d, d)}, "
            f"but have {mean.shape} and {cov.shape}."
        )
    A = both_on(network.W @ mean + network.b, _noise_weights(network.W, cov))
    blocks = [np.zeros((d, d))]
    for a in np.atleast_2d(network.a.T):
        U, s, Vt = truncated_svd((a * (A.diagonal() > 0))[:, None] * network.W)
        values, vectors = np.linalg.eigh(U.T @ A @ U)
        real = values > max(units, LEAST_ROUNDINGS) * EPS
        blocks.append((vectors[:, real] * np.sqrt(values[real])).T * s @ Vt)
    return np.vstack(blocks)


def both_on(centres: Array, Z: Array) -> Array:
    """``A_kl = Prob(z_k > 0 and z_l > 0)`` for ``z = centres + Z x``, x standard normal.

    With ``h = centres / sd``, correlations r, the normal cdf F and Owen's function T,
    ``A_kl = (F(h_k) + F(h_l)) / 2 - T_kl - T_lk - (1/2 if h_k h_l < 0)``, where
    ``T_kl = T(h_k, (h_l - r h_k) / (h_k sqrt(1 - r^2)))``.

    Parameters
    ----------
    centres : array of shape (K,)
    Z : array of shape (K, d)
    """
    sd = length(Z)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        h = np.where(sd > 0, centres / sd, np.where(centres > 0, CERTAIN, -CERTAIN))
        h, u = h.clip(-CERTAIN, CERTAIN)[:, None], Z / np.where(sd > 0, sd, np.inf)[:, None]
        k = h.T
        # 1 - r and 1 + r come from differences, or parallel units would lose half their digits.
        below, above = cdist(u, u, "sqeuclidean") / 2, cdist(u, -u, "sqeuclidean") / 2
        sine = np.sqrt(below * above)
        rise = np.where(below < above, k - h + below * h, k + h - above * h)  # k - r h
        # At h = 0 take the limit from above, along h = k if k is 0 too.
        at_zero = np.where(k == 0, np.sqrt(below / above), np.sign(k) * np.inf)
        T = owens_t(h, np.where(h == 0, at_zero, rise / h / sine))
    F_h, F_k = ndtr(h), ndtr(k)
    certain = np.abs(h) == CERTAIN
    A: Array = np.select(
        [certain | certain.T, below == 0, above == 0],
        [F_h * F_k, np.minimum(F_h, F_k), np.maximum(F_h - ndtr(-k), 0)],
        (F_h + F_k) / 2 - T - T.T - ((h < 0) != (k < 0)) / 2,
    )
    return A


def _noise_weights(W: Array, cov: Array) -> Array:
    """Z with ``Z Z^T = W cov W^T``. It uses correlations, so the inputs' units do not matter."""
    sd = np.sqrt(np.abs(cov.diagonal()))
    divisor = np.where(sd > 0, sd, 1.0)
    correlation = cov / divisor / divisor[:, None]
    values, vectors = np.linalg.eigh(correlation)
    asymmetry = np.abs(correlation - correlation.T).max()
    if max(asymmetry, -values[0] / len(cov)) > COVARIANCE_SLACK:
        raise ValueError("cov must be symmetric and positive semi-definite.")
    rounding = max(len(cov), LEAST_ROUNDINGS) * EPS
    Z = W * sd @ (vectors * np.sqrt(np.where(values > rounding * values[-1], values, 0)))
    Z[length(Z) <= rounding * length(W * sd)] = 0
    return np.asarray(Z)
