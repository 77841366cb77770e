"""What weight decay charges: for given layers, for a set of units, and for a function."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fewdim._math.arrays import Array, checked_integer, finite_array, row_blocks
from fewdim._math.network import Network

# The usual rank cut allows one rounding per row, too few for a tiny matrix that is itself computed.
LEAST_ROUNDINGS = 16

# Stop once the two bounds agree to this, in the logarithm: a few thousand roundings.
GAP = 1e-12
# About 20 steps reach that gap. The bounds hold at every step, so stopping early only widens them.
MAX_STEPS = 200
# A row under this share of the longest changes no digit, and its share could underflow.
NEGLIGIBLE_ROW = 1e-30

# Kinks that agree to this are one kink, and sums that cancel to this are zero. The cost jumps when
# two opposed kinks meet, so the value matters: it is kept just above accumulated rounding.
TOLERANCE = 1e-12

# Where a soft kink's slope is sampled, in widths from its centre: it rises about evenly between.
SOFT_KNOTS = np.array([-4.0, -1.5, -0.5, 0.0, 0.5, 1.5, 4.0])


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


@dataclass(frozen=True, eq=False)
class CanonicalForm:
    """``f(x) = sum_j c_j sqrt((u_j . x + beta_j)^2 + tau_j^2) / 2 + v . x + constant``.

    The J kinks are distinct, and no ``c_j`` is zero.

    Attributes
    ----------
    u : array of shape (J, d)
        Unit normals.
    beta, tau, c : arrays of shape (J,)
        Offsets, softnesses and weights.
    v : array of shape (d,)
        The linear part, or zero if that is round-off.
    e : array of shape (d,)
        The shortest ``2 v - sum_j t_j c_j u_j`` with each ``|t_j| <= 1``. Sharing a kink between
        its two orientations gives that much slope for nothing; the rest costs ``|e|``.
    """

    u: Array
    beta: Array
    tau: Array
    c: Array
    v: Array
    e: Array

    @property
    def rows(self) -> Array:
        """N, whose rows are ``c_j u_j``."""
        return np.asarray(self.c[:, None] * self.u)

    @property
    def rank(self) -> int:
        """The rank of f, which is that of N with e."""
        return len(truncated_svd(np.vstack([self.rows, self.e]))[1])

    def bends(self) -> Array:
        """Rows that any network equal to f must pay for: N itself, unless soft kinks overlap.

        Parallel soft kinks of opposite signs cancel in part. They become one row, whose length is
        the total variation of their slope over some knots, and so at most the true one.
        """
        soft = np.flatnonzero(self.tau)
        if not soft.size:
            return self.rows
        leaders, signs = _groups(self.u[soft], np.empty((len(soft), 0)))
        lengths = np.abs(self.c)
        for leader in np.flatnonzero(np.bincount(leaders) > 1):
            members = leaders == leader
            group = soft[members]
            if np.ptp(np.sign(self.c[group])):
                beta = signs[members] * self.beta[group]
                lengths[group] = 0
                lengths[group[0]] = _slope_variation(self.c[group], beta, self.tau[group])
        return np.asarray(lengths[:, None] * self.u)


def canonical_form(network: Network) -> CanonicalForm:
    """Merge the units that share a kink, by ``relu(z) = (|z| + z) / 2``."""
    if not isinstance(network, Network):
        raise ValueError(
            f"Expected a Network, but got {type(network).__name__}. Pass a fitted model's "
            "network_, or a PyTorch network's to_network()."
        )
    if network.c.size != 1:
        raise ValueError(
            f"The cost is defined for one output, but this network has {network.c.size}. "
            "Take output j with Network(net.W, net.b, net.a[:, j], net.c[j])."
        )
    a, norms = network.a.ravel(), length(network.W)
    live = a * norms != 0
    a, norms = a[live], norms[live]
    u = network.W[live] / norms[:, None]
    beta, tau, weights = network.b[live] / norms, network.softness[live] / norms, a * norms

    leaders, signs = _groups(u, np.column_stack([beta, tau]))
    distinct, group = np.unique(leaders, return_inverse=True)
    u, beta, tau = u[distinct], beta[distinct], tau[distinct]
    # f's kinks have weights c, and its linear part is 2 v = slopes @ u.
    c, slopes, sizes = (
        np.bincount(group, terms, len(u)).astype(float)
        for terms in (weights, signs * weights, np.abs(weights))
    )
    c[np.abs(c) <= TOLERANCE * sizes] = 0
    slopes[np.abs(slopes) <= TOLERANCE * sizes] = 0
    kept, e = c != 0, _leftover(u, np.abs(c), slopes)
    v = slopes @ u / 2 * (length(slopes @ u) > TOLERANCE * np.abs(slopes).sum())
    return CanonicalForm(u[kept], beta[kept], tau[kept], c[kept], v, e)


def length(rows: Array) -> Array:
    """Euclidean norms along the last axis, safe for weights that decay has taken under 1e-160."""
    return np.asarray(np.hypot.reduce(rows, axis=-1, initial=0.0))


def _groups(u: Array, place: Array) -> tuple[Array, Array]:
    """For each kink, the index of the one that stands for it, and the sign between their normals.

    `place` holds no columns, to compare normals alone, or the offset and the softness.
    """
    # Equal kinks have nearly equal keys, so only neighbours in the keys' order are compared.
    probe = np.cos(np.arange(u.shape[1]))
    keys = np.abs(u @ probe + np.arcsinh(place[:, :1]).sum(axis=1))
    order = np.argsort(keys)
    reach = 2 * TOLERANCE * (len(probe) + 1)
    ends = np.searchsorted(keys[order], keys[order] + reach, side="right")
    leaders, signs = np.arange(len(u)), np.ones(len(u))
    for start in np.flatnonzero(ends > np.arange(len(u)) + 1):
        leader, near = order[start], order[start + 1 : ends[start]]
        if leaders[leader] != leader:
            continue
        sign = np.where(u[near] @ u[leader] < 0, -1.0, 1.0)[:, None]
        turned = np.hstack([sign * place[near, :1], place[near, 1:]])
        same = (np.abs(sign * u[near] - u[leader]) <= TOLERANCE).all(axis=1)
        same &= np.isclose(turned, place[leader], rtol=TOLERANCE, atol=0).all(axis=1)
        leaders[near[same]], signs[near[same]] = leader, sign[same, 0]
    return leaders, signs


def _leftover(u: Array, room: Array, slopes: Array) -> Array:
    """The shortest ``(slopes - t) @ u`` over ``|t_j| <= room_j``."""
    excess = slopes - np.clip(slopes, -room, room)
    if not excess.any():
        return np.zeros(u.shape[1])
    scale = np.abs(slopes).sum() + room.sum()
    e, rows = slopes @ u / scale, (room / scale)[room > 0, None] * u[room > 0]
    if len(rows):
        # Loaded only here: few networks need it, and it is slow to import.
        from scipy.optimize import lsq_linear

        t = lsq_linear(rows.T, e, (-1, 1), method="bvls", tol=1e-15, max_iter=20 * len(rows)).x
        e = e - np.clip(t, -1, 1) @ rows
    return np.asarray(scale * e) if length(e) > TOLERANCE else np.zeros_like(e)


def _slope_variation(c: Array, beta: Array, tau: Array) -> float:
    """How far the slope of ``sum_j c_j sqrt((s + beta_j)^2 + tau_j^2) / 2`` travels, from below."""
    knots = np.sort(SOFT_KNOTS[:, None] * tau - beta, axis=None)
    slopes = [np.array([-c.sum()])]
    for block in row_blocks(len(knots), len(c)):
        z = knots[block, None] + beta
        slopes.append(z / np.hypot(z, tau) @ c)
    return float(np.abs(np.diff(np.concatenate([*slopes, [c.sum()]]))).sum() / 2)


def representation_cost(network: Network, depth: int) -> Bounds:
    """Certified bounds on ``R_L(f)``: the least cost of any network of depth L equal to f.

    This is the poster's equation (4), for the function f that `network` computes on all of R^d.
    The bounds agree to about 12 digits unless units with opposite signs of ``a`` share a
    hyperplane, and for ReLU units they always agree at depth 2.

    Parameters
    ----------
    network : Network
        With one output.
    depth : int
        The poster's L, from 2.

    Returns
    -------
    bounds
        A pair, with the fields ``lower`` and ``upper``.

    Notes
    -----
    The cost jumps where units cancel or the rank falls. Hyperplanes that agree to 1e-12 count as
    one, and directions of the weights at the level of float64 rounding count as absent.
    Rounding in float32 weights is far above that level, so at great depth it counts as rank. If f
    need only be matched on a bounded region, only ``upper`` holds. The time grows quickly with the
    number of inputs.

    A soft unit is an average of infinitely many parallel ReLUs, which costs what one sharp unit
    does. For a network with soft kinks, the bounds are on that cost at unlimited width. They also
    part when soft units of opposite signs are parallel, since those cancel in part.

    Examples
    --------
    >>> network = Network(W=[[1, 0], [0, 8]], b=[0, 0], a=[1, 1], c=0)
    >>> round(representation_cost(network, depth=3).upper, 9)
    5.0
    """
    return form_cost(canonical_form(network), checked_depth(depth))


def form_cost(form: CanonicalForm, depth: int) -> Bounds:
    """``max(Phi_L(N) + |e'|^(2/L), R_2^(2/L)) <= R_L <= Phi_L(N with the row e)``.

    Here ``R_2 = sum_j |c_j| + |e|``, and e' is the part of e outside the span of N. Any network
    equal to f has N's rows, and others that carry e'. Its matrix is block triangular, so by Weyl's
    inequality it costs at least what the two diagonal blocks do.
    """
    N, bends, e = form.rows, form.bends(), form.e
    upper = least_cost(np.vstack([N, e]), depth)
    if not e.any() and not form.tau.any():
        return upper
    by_blocks = least_cost(bends, depth).lower + _length_outside(e, N) ** (2 / depth)
    by_lemma = max(_shallow_bound(bends, form.v, along) for along in (e, form.v)) ** (2 / depth)
    return Bounds(min(max(by_blocks, by_lemma), upper.upper), upper.upper)


def _length_outside(e: Array, N: Array) -> float:
    """The length of the part of e outside the span of N's rows, or 0 if that is round-off."""
    span = truncated_svd(N)[2]
    outside = float(length(e - span @ e @ span))
    return outside if outside > TOLERANCE * (length(N).sum() + length(e)) else 0.0


def _shallow_bound(bends: Array, v: Array, along: Array) -> float:
    """``R_2 >= 2 v . z + sum_j (|N_j| - |N_j . z|)`` for any ``|z| <= 1``, here the unit `along`.

    It is tight along e, and it holds whether or not the search for e converged.
    """
    z = along / length(along) if along.any() else along
    return max(0.0, float(2 * v @ z + (length(bends) - np.abs(bends @ z)).sum()))
