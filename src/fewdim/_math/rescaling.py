"""The least cost of a set of units over their rescalings and the factorings of their weights."""

from typing import NamedTuple

import numpy as np

from fewdim._math.arrays import Array
from fewdim._math.factors import truncated_svd

# Stop once the two bounds agree to this, in the logarithm: a few thousand roundings.
GAP = 1e-12
# About 20 steps reach that gap. The bounds hold at every step, so stopping early only widens them.
MAX_STEPS = 200
# A row under this share of the longest changes no digit, and its share could underflow.
NEGLIGIBLE_ROW = 1e-30


class Bounds(NamedTuple):
    """An interval that holds a number: ``lower <= value <= upper``."""

    lower: float
    upper: float


def least_cost(M: Array, depth: int) -> Bounds:
    """Bounds on ``Phi_L(M)``, the least ``C_L`` of the units whose ``a_k w_k`` are the rows of M.

    ``Phi_L = min_p S(p)^((L-1)/L)`` over shares p > 0 that sum to 1, where ``S = sum_j s_j^q``,
    ``q = 2/(L-1)``, and ``U diag(s) V^T`` is the SVD of ``diag(p)^(-1/2) M``.

    Each step sets ``p_k ~ sqrt(p_k pi_k)``, with ``pi_k = sum_j U_kj^2 s_j^q / S``. That minimises
    a tangent that lies above S, so S never rises. And ``log S`` is convex in ``log p``, so its
    tangent gives the lower bound ``S^((L-1)/L) exp(-KL(pi, p) / L)``.

    Parameters
    ----------
    M : array of shape (K, d)
        Directions in which it is round-off are left out.
    depth : int
    """
    L, q = depth, 2 / (depth - 1)
    scale = float(np.abs(M).max(initial=0))
    if scale == 0:
        return Bounds(0.0, 0.0)
    M = M / scale
    M = M @ truncated_svd(M)[2].T
    lengths = np.linalg.norm(M, axis=1)
    kept = lengths > NEGLIGIBLE_ROW * lengths.max()
    M, p = M[kept], lengths[kept] / lengths[kept].sum()

    for _ in range(MAX_STEPS):
        B = M / np.sqrt(p)[:, None]
        _, s, Vt = np.linalg.svd(B, full_matrices=False)
        U = B @ Vt.T / s  # unlike the SVD's own U, this keeps tiny rows accurate
        S = (s**q).sum()
        pi = U**2 @ s**q
        pi /= pi.sum()
        gap = max(0.0, pi @ np.log(pi / p)) / L
        if gap < GAP:
            break
        p = np.sqrt(p * pi)
        p /= p.sum()
    upper = S ** ((L - 1) / L) * scale ** (2 / L)
    return Bounds(float(upper * np.exp(-gap)), float(upper))
