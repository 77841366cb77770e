"""A matrix as a product of linear layers, and the weight decay that those layers pay."""

from collections.abc import Sequence
from itertools import pairwise
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from fewdim._math.arrays import Array, finite_array

# The usual rank cut allows one rounding per row, too few for a tiny matrix that is itself computed.
LEAST_ROUNDINGS = 16


def layer_cost(layers: Sequence[ArrayLike], a: ArrayLike) -> float:
    """``C_L = (|a|^2 + |W_1|_F^2 + ... + |W_{L-1}|_F^2) / L``, the poster's equation (3).

    Parameters
    ----------
    layers : sequence of L - 1 matrices
        ``W_1, ..., W_{L-1}``, the one nearest the input first.
    a : array of shape (K,) or (K, outputs)
        The output weights. Biases cost nothing.
    """
    matrices = [finite_array(W, f"layers[{i}]", 2) for i, W in enumerate(layers)]
    if not matrices:
        raise ValueError("layers must hold at least one matrix.")
    weights = [*matrices, np.atleast_2d(finite_array(a, "a", 1, 2).T)]
    if any(len(first) != second.shape[1] for first, second in pairwise(weights)):
        raise ValueError(
            f"Layers of shapes {[W.shape for W in matrices]} and a of shape {np.shape(a)} do not "
            "chain. Give the layer nearest the input first, each of shape (outputs, inputs)."
        )
    return float(sum((W**2).sum() for W in weights) / len(weights))


def balanced_factors(W: ArrayLike, depth: int) -> list[Array]:
    """The L - 1 linear layers with product W that have the least sum of squares.

    With the thin SVD ``W = U S V^T`` and ``T = S^(1/(L-1))`` they are ``T V^T, T, ..., T, U T``,
    and their squares sum to ``(L - 1) sum_j s_j^(2/(L-1))``.

    Parameters
    ----------
    W : array of shape (K, d)
    depth : int
        The poster's L, from 2.

    Returns
    -------
    list of L - 1 matrices
        The one nearest the input first. Their inner width is the rank of W.
    """
    W, L = finite_array(W, "W", 2), checked_depth(depth)
    if L == 2:
        return [W.copy()]
    U, s, Vt = truncated_svd(W)
    t = s ** (1 / (L - 1))
    return [t[:, None] * Vt, *(np.diag(t) for _ in range(L - 3)), U * t]


def truncated_svd(A: Array) -> tuple[Array, Array, Array]:
    """The thin SVD without the singular values that are round-off.

    Depth takes high roots of singular values, which would turn 1e-16 into a number near 1.
    """
    U, s, Vt = np.linalg.svd(A, full_matrices=False)
    real = s > max(*A.shape, LEAST_ROUNDINGS) * np.finfo(np.float64).eps * s.max(initial=0)
    return U[:, real], s[real], Vt[real]


def checked_depth(depth: int) -> int:
    """The poster's L, refused unless it is an integer from 2."""
    return checked_integer(depth, "depth", 2)


def checked_integer(value: object, name: str, least: int) -> int:
    """`value` as an int, refused unless it is an integer from `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be an integer from {least}, but is {value!r}.")
    return int(value)
